/* The least that a program can do with Solace's C library, as a ceiling for Weir.
 *
 *     bare receive HOST QUEUE COUNT         reads each payload's first byte, and acks it
 *     bare hold HOST QUEUE COUNT            the same, but acks 5,000 at a time, as after a commit
 *     bare publish HOST TOPIC COUNT BYTES   publishes persistent messages, and waits for their acks
 */
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct event { unsigned kind; };
struct callbacks {
  void *unused[2];
  void (*on_event)(void *, struct event *, void *);
  void *event_user;
  unsigned (*on_message)(void *, void *, void *);
  void *message_user;
};
struct destination { int kind; const char *name; };

int solClient_initialize(unsigned, const char **);
int solClient_context_create(const char **, void **, void *, size_t);
int solClient_session_create(const char **, void *, void **, struct callbacks *, size_t);
int solClient_session_connect(void *);
int solClient_session_disconnect(void *);
int solClient_session_createFlow(const char **, void *, void **, struct callbacks *, size_t);
int solClient_session_sendMsg(void *, void *);
int solClient_flow_sendAck(void *, uint64_t);
int solClient_flow_destroy(void **);
int solClient_msg_alloc(void **);
int solClient_msg_getMsgId(void *, uint64_t *);
int solClient_msg_getBinaryAttachmentPtr(void *, void **, uint32_t *);
int solClient_msg_setBinaryAttachmentPtr(void *, void *, uint32_t);
int solClient_msg_setDestination(void *, struct destination *, size_t);
int solClient_msg_setDeliveryMode(void *, uint32_t);

enum { LOG_ERROR = 3, ACKNOWLEDGEMENT = 6, PERSISTENT = 0x10, BATCH = 5000 };

#define MUST(call) do { if (call) { fputs(#call " failed\n", stderr); exit(1); } } while (0)

static long left, held, batch = 1;
static uint64_t ids[BATCH];
static sem_t done;
static volatile char seen;

static void count(void) {
  if (--left == 0) sem_post(&done);
}

static void on_session_event(void *session, struct event *event, void *user) {
  if (event->kind == ACKNOWLEDGEMENT) count();
}

static void on_flow_event(void *flow, struct event *event, void *user) {}

static unsigned on_message(void *flow, void *message, void *user) {
  void *payload;
  uint32_t bytes;
  MUST(solClient_msg_getBinaryAttachmentPtr(message, &payload, &bytes));
  seen = *(char *)payload;
  MUST(solClient_msg_getMsgId(message, &ids[held++]));
  if (held == batch || left == 1) {
    for (long at = 0; at < held; at++) MUST(solClient_flow_sendAck(flow, ids[at]));
    held = 0;
  }
  count();
  return 0;
}

int main(int argc, char **argv) {
  MUST(argc < 5);
  long total = left = atol(argv[4]);
  const char *threaded[] = {"CONTEXT_CREATE_THREAD", "1", NULL};
  const char *login[] = {"SESSION_HOST", argv[2], "SESSION_VPN_NAME", "default", "SESSION_USERNAME", "bench",
                         "SESSION_PUB_WINDOW_SIZE", "255", NULL};
  struct callbacks on_session = {.on_event = on_session_event, .on_message = on_message};
  void *context, *session, *context_callbacks[3] = {0};
  MUST(sem_init(&done, 0, 0));
  MUST(solClient_initialize(LOG_ERROR, NULL));
  MUST(solClient_context_create(threaded, &context, context_callbacks, sizeof context_callbacks));
  MUST(solClient_session_create(login, context, &session, &on_session, sizeof on_session));
  MUST(solClient_session_connect(session));

  if (strcmp(argv[1], "publish") != 0) {
    if (strcmp(argv[1], "hold") == 0) batch = BATCH;
    const char *bind[] = {"FLOW_BIND_ENTITY_ID", "2", "FLOW_BIND_NAME", argv[3], "FLOW_ACKMODE", "2", NULL};
    struct callbacks on_flow = {.on_event = on_flow_event, .on_message = on_message};
    void *flow;
    MUST(solClient_session_createFlow(bind, session, &flow, &on_flow, sizeof on_flow));
    MUST(sem_wait(&done));
    MUST(solClient_flow_destroy(&flow));
  } else {
    MUST(argc < 6);
    uint32_t bytes = atoi(argv[5]);
    struct destination topic = {0, argv[3]};
    void *message, *payload = calloc(bytes, 1);
    MUST(solClient_msg_alloc(&message));
    MUST(solClient_msg_setDestination(message, &topic, sizeof topic));
    MUST(solClient_msg_setDeliveryMode(message, PERSISTENT));
    MUST(solClient_msg_setBinaryAttachmentPtr(message, payload, bytes));
    while (total--) MUST(solClient_session_sendMsg(session, message));
    MUST(sem_wait(&done));
  }
  return solClient_session_disconnect(session);
}
