//! The checkpoint store in a last-value queue.

use checkpoint::CheckpointStore;
use connector_core::{Options, Position};
use solace_source::LvqStore;
use solace_testkit::{Broker, Exchange, Message, Queue, Refusal};

use crate::pipeline::Pipeline;
use crate::session_login::login;

const NAMED: [(&str, &str); 3] =
    [("lvq.name", "state"), ("lvq.topic", "state/topic"), ("lvq.waitTimeout", "2s")];

fn store(broker: &Broker, pipeline: &str, settings: &[(&str, &str)]) -> LvqStore {
    LvqStore::new(login(broker), pipeline, Options::from_iter(settings.iter().copied())).unwrap()
}

fn at(step: u32) -> Position {
    Position::new("the test", 1, &step).unwrap()
}

/// A broker with a queue that an administrator made, where clients may neither create nor subscribe.
fn administered(queue: Queue) -> Broker {
    let broker = Broker::builder().queue(queue).start().unwrap();
    broker.refuse(Exchange::Provision, Refusal::PERMISSION_NOT_ALLOWED);
    broker.refuse(Exchange::QueueSubscription, Refusal::PERMISSION_NOT_ALLOWED);
    broker
}

fn proper() -> Queue {
    Queue::new("state").last_value().subscribe("state/topic")
}

#[tokio::test]
async fn each_pipeline_gets_a_queue_of_its_own() {
    let broker = Broker::builder().start().unwrap();
    for (pipeline, step) in [("orders", 1), ("a/b *", 2)] {
        let mut store = store(&broker, pipeline, &[]);
        assert_eq!((store.load().await.unwrap(), store.load().await.unwrap()), (None, None));
        store.save(&at(0)).await.unwrap();
        store.save(&at(step)).await.unwrap();
    }
    for _ in 0..2 {
        assert_eq!(store(&broker, "orders", &[]).load().await.unwrap(), Some(at(1)));
    }
    assert_eq!(broker.queue("weir.checkpoint.a%2Fb%20%2A").depth, 1);
}

#[tokio::test]
async fn an_administrators_queue_needs_no_rights_and_refuses_another_pipeline() {
    let broker = administered(proper());
    let mut own = store(&broker, "orders", &NAMED);
    assert_eq!(own.load().await.unwrap(), None);
    own.save(&at(1)).await.unwrap();
    assert_eq!(store(&broker, "orders", &NAMED).load().await.unwrap(), Some(at(1)));
    assert_eq!(
        store(&broker, "users", &NAMED).load().await.unwrap_err().code(),
        "CHECKPOINT_MISMATCH"
    );

    broker.publish("state/topic", &Message::xml(r#"[{"partitionId":"1","messageIDs":"x"}]"#));
    assert!(own.load().await.unwrap_err().to_string().contains("Solace's Spark connector"));
    let missing = store(&broker, "orders", &[]).load().await.unwrap_err();
    assert!(missing.help().unwrap().contains("Have an administrator create"), "{missing:?}");
}

#[tokio::test]
async fn a_queue_that_would_not_keep_the_checkpoint_fails_the_first_save() {
    let ordinary = administered(Queue::new("state").subscribe("state/topic"));
    let mut first = store(&ordinary, "orders", &NAMED);
    first.load().await.unwrap();
    first.save(&at(1)).await.unwrap();
    let denied = administered(proper());
    denied.refuse(Exchange::Publish, Refusal::PUBLISH_ACL_DENIED);
    for (broker, cure) in [
        (ordinary, "quota 0"),
        (administered(Queue::new("state").last_value()), "subscribe"),
        (denied, "ACL"),
    ] {
        let mut store = store(&broker, "orders", &NAMED);
        store.load().await.unwrap();
        let error = store.save(&at(2)).await.unwrap_err();
        assert!(error.help().unwrap().contains(cure), "{error:?}");
    }
}

#[tokio::test]
async fn a_slow_answer_is_never_overwritten_as_if_it_were_a_first_start() {
    let broker = administered(proper());
    broker.publish(
        "state/topic",
        &Message::binary(checkpoint::Checkpoint::new("orders", &at(1)).encode().unwrap()),
    );
    broker.hold_deliveries("state", true);
    let strict = [&NAMED[..], &[("lvq.whenEmpty", "stop")]].concat();
    assert_eq!(store(&broker, "orders", &strict).load().await.unwrap_err().code(), "LVQ_EMPTY");

    let mut late = store(&broker, "orders", &NAMED);
    assert_eq!(late.load().await.unwrap(), None);
    broker.hold_deliveries("state", false);
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(late.save(&at(0)).await.unwrap_err().code(), "LVQ_SLOW");
    assert_eq!(late.load().await.unwrap(), Some(at(1)));
}

#[tokio::test]
async fn after_a_reconnect_the_first_save_looks_at_an_empty_queue_again() {
    for (is_slow, expected) in [(false, None), (true, Some("LVQ_SLOW"))] {
        let broker = administered(proper());
        let mut store = store(&broker, "orders", &NAMED);
        broker.hold_deliveries("state", is_slow);
        assert_eq!(store.load().await.unwrap(), None);
        let logins = broker.logins();
        broker.drop_connections();
        tests::wait_for("the reconnect", || broker.logins() > logins);
        if is_slow {
            broker.publish("state/topic", &Message::binary("a checkpoint"));
            broker.hold_deliveries("state", false);
        }
        assert_eq!(store.save(&at(1)).await.err().map(|error| error.code()), expected);
    }
}

#[test]
fn a_pipeline_says_so_when_its_queue_was_emptied() {
    let pipeline = Pipeline::new("");
    pipeline.edit(
        "delta: {path: lake/orders}",
        "parquet: {path: out}\ncheckpoint: {lvq: {waitTimeout: 2s}}",
    );
    pipeline.publish(0..3);
    pipeline.drain();
    assert!(!pipeline.run_once().succeeded().stderr.contains("warning"));
    pipeline.broker.purge("weir.checkpoint.orders");
    let said = pipeline.run_once().succeeded().stderr;
    assert!(
        said.contains("warning")
            && said.contains("someone emptied it")
            && !pipeline.folder.path().join(".weir").exists(),
        "{said}"
    );
}
