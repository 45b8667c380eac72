//! TLS with a trust store, and logging in with a client certificate.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use connector_core::{Options, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use serde_json::json;
use solace_session::{Body, ConnectOptions, Message, Session};
use solace_testkit::{Broker, Builder, Queue};
use tempfile::TempDir;
use tests::{Ran, Running};

/// A CA, and a folder with its certificate as `ca.pem`.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub folder: TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Weir test CA");
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let authority = Self { issuer, folder: TempDir::new().unwrap() };
        authority.write("ca.pem", authority.issuer.pem());
        authority
    }

    /// A certificate for `name`, and its key, in PEM.
    pub fn issue(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()])
            .unwrap()
            .signed_by(&key, &self.issuer)
            .unwrap();
        [certificate.pem(), key.serialize_pem()]
    }

    pub fn broker(&self) -> Builder {
        Broker::builder()
            .tls(self.issue("127.0.0.1").concat())
            .queue(Queue::new("orders").subscribe("shop/>"))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.folder.path().join(name), content).unwrap();
    }

    fn openssl(&self, arguments: &str) {
        Ran::of(Command::new("openssl").args(arguments.split(' ')).current_dir(&self.folder))
            .succeeded();
    }
}

/// Logs in with `settings`, whose keys get the prefix of the API's properties.
async fn connect(broker: &Broker, folder: &Path, settings: &[(&str, &str)]) -> Result<Session> {
    let base = [
        ("host", broker.url()),
        ("vpn", "default".into()),
        ("reconnectRetries", "3".into()),
        ("reconnectRetryWaitInMillis", "50".into()),
    ];
    let settings = settings
        .iter()
        .map(|(key, value)| (format!("solace.apiProperties.{key}"), (*value).to_owned()));
    let mut options = base
        .map(|(key, value)| (key.to_owned(), value))
        .into_iter()
        .chain(settings)
        .collect::<Options>()
        .with_folder(folder);
    Session::connect(&ConnectOptions::from_options(&mut options)?).await
}

/// Publishes before and after a reconnect.
async fn publish(broker: &Broker, folder: &Path, settings: &[(&str, &str)]) -> Result<()> {
    let session = connect(broker, folder, settings).await?;
    for _ in 0..2 {
        session.publish(Message::new("shop/new", Body::Bytes(&[7; 300_000]))?).await.await?;
        broker.drop_connections();
    }
    session.close().await;
    Ok(())
}

#[tokio::test]
async fn a_trust_store_may_be_pem_der_pkcs12_or_a_folder() {
    let ca = Authority::new();
    ca.openssl("x509 -in ca.pem -outform der -out ca.der");
    ca.openssl("pkcs12 -export -nokeys -in ca.pem -out ca.p12 -passout pass:changeit");
    let broker = ca.broker().start().unwrap();
    for store in ["ca.pem", "ca.der", "ca.p12", "."] {
        let settings = [
            ("SSL_TRUST_STORE", store),
            ("SSL_TRUST_STORE_PASSWORD", "changeit"),
            ("SSL_TRUST_STORE_FORMAT", "any"),
        ];
        publish(&broker, ca.folder.path(), &settings).await.unwrap();
    }
    assert_eq!(broker.queue("orders").depth, 8);
}

#[tokio::test]
async fn the_last_bytes_that_tls_holds_arrive_with_no_more_traffic() {
    let ca = Authority::new();
    let broker = ca.broker().start().unwrap();
    let no_keep_alives = ("client_channel_properties.keepAliveIntervalInMillis", "0");
    let settings = [("SSL_TRUST_STORE", "ca.pem"), no_keep_alives];
    let session = connect(&broker, ca.folder.path(), &settings).await.unwrap();
    let mut flow = session.bind("orders").await.unwrap();
    for size in (1..200).map(|step| step * 1_009) {
        let body = vec![7; size];
        broker.publish_copies("shop/new", &solace_testkit::Message::binary(body.clone()), 3);
        for _ in 0..3 {
            let next = tokio::time::timeout(Duration::from_secs(30), flow.receive()).await;
            let (message, _) = next.expect("a message is stuck").unwrap();
            assert!(matches!(message.body(), Ok(Body::Bytes(bytes)) if bytes == body));
        }
    }
}

#[tokio::test]
async fn a_broker_is_verified_unless_the_user_says_not_to() {
    let ca = Authority::new();
    let other = Authority::new();
    let broker = ca.broker().start().unwrap();
    let misnamed = Broker::builder().tls(ca.issue("elsewhere").concat()).start().unwrap();
    let trusting = [("SSL_TRUST_STORE", "ca.pem")];
    for (broker, folder, settings) in [
        (&broker, &ca.folder, &[][..]),
        (&broker, &other.folder, &trusting),
        (&misnamed, &ca.folder, &trusting),
    ] {
        assert_eq!(
            publish(broker, folder.path(), settings).await.unwrap_err().code(),
            "UNTRUSTED_BROKER"
        );
        assert_eq!(broker.logins(), 0);
    }
    publish(&broker, ca.folder.path(), &[("SSL_VALIDATE_CERTIFICATE", "false")]).await.unwrap();
}

#[tokio::test]
async fn a_client_certificate_may_be_pem_or_pkcs12_and_jks_gets_its_conversion() {
    let ca = Authority::new();
    let [certificate, key] = ca.issue("app");
    ca.write("client.crt", &certificate);
    ca.write("client.key", &key);
    ca.write("client.pem", certificate + &key);
    ca.write("client.jks", b"\xfe\xed\xfe\xed\0\0\0\x02");
    ca.openssl(
        "pkcs12 -export -in client.crt -inkey client.key -out client.p12 -passout pass:s3cret",
    );
    ca.openssl("pkey -in client.key -aes256 -out locked.key -passout pass:s3cret");
    let broker = ca.broker().client_ca(ca.issuer.pem()).start().unwrap();
    let log_in = async |settings: &[(&str, &str)]| {
        publish(&broker, ca.folder.path(), &[settings, &[("SSL_TRUST_STORE", "ca.pem")]].concat())
            .await
    };

    log_in(&[("SSL_KEY_STORE", "client.pem")]).await.unwrap();
    let scheme = ("AUTHENTICATION_SCHEME", "AUTHENTICATION_SCHEME_CLIENT_CERTIFICATE");
    log_in(&[scheme, ("SSL_KEY_STORE", "client.p12"), ("SSL_KEY_STORE_PASSWORD", "s3cret")])
        .await
        .unwrap();
    let apart = [
        ("SSL_CLIENT_CERTIFICATE_FILE", "client.crt"),
        ("SSL_CLIENT_PRIVATE_KEY_FILE", "locked.key"),
        ("SSL_PRIVATE_KEY_PASSWORD", "s3cret"),
    ];
    log_in(&apart).await.unwrap();

    assert_eq!(log_in(&[]).await.unwrap_err().code(), "LOGIN_REFUSED");
    for (store, cure) in [
        ("client.p12", "password"),
        ("client.jks", "keytool -importkeystore"),
        ("client.crt", "key"),
        ("nowhere", "path"),
    ] {
        let error = log_in(&[("SSL_KEY_STORE", store), ("SSL_KEY_STORE_PASSWORD", "hunter2")])
            .await
            .unwrap_err();
        assert!(
            error.help().unwrap().contains(cure) && !format!("{error:?}").contains("hunter2"),
            "{error:?}"
        );
    }
}

#[test]
fn a_killed_process_leaves_no_usable_key() {
    let ca = Authority::new();
    let [certificate, key] = ca.issue("app");
    ca.write("client.pem", certificate + &key);
    ca.openssl("pkcs12 -export -in client.pem -out client.p12 -passout pass:s3cret");
    let broker = ca.broker().client_ca(ca.issuer.pem()).start().unwrap();
    let source = json!({
        "host": broker.url(), "vpn": "default", "queue": "orders",
        "solace.apiProperties.SSL_TRUST_STORE": "ca.pem",
        "solace.apiProperties.SSL_KEY_STORE": "client.p12",
        "solace.apiProperties.SSL_KEY_STORE_PASSWORD": "s3cret",
    });
    let file = json!({"name": "t", "source": {"solace": source}, "sink": {"delta": {"path": "t"}}});
    ca.write("weir.yaml", file.to_string());
    let temporary = TempDir::new().unwrap();
    let mut command = Command::new(tests::weir());
    command.args(["run", "weir.yaml"]).current_dir(&ca.folder).env("TMPDIR", temporary.path());
    broker.publish("shop/new", &solace_testkit::Message::text("two teas"));
    let running = Running::start(&mut command);
    broker.wait_until("orders", |queue| queue.depth == 0);
    running.stop(Signal::KILL);

    let folders = std::fs::read_dir(&temporary).unwrap();
    let mut keys = folders.map(|folder| folder.unwrap().path().join("client.pem"));
    let left = keys.find(|key| key.exists()).unwrap();
    for password in ["pass:", "pass:s3cret"] {
        let mut open = Command::new("openssl");
        let opened = open.args(["pkey", "-passin", password, "-in"]).arg(&left).output().unwrap();
        assert!(!opened.status.success(), "{password}");
    }
}

#[tokio::test]
async fn a_key_that_no_longer_loads_at_a_reconnect_ends_the_session() {
    let ca = Authority::new();
    let [certificate, key] = ca.issue("app");
    ca.write("client.pem", certificate.clone() + &key);
    let broker = ca.broker().client_ca(ca.issuer.pem()).start().unwrap();
    let settings = [("SSL_TRUST_STORE", "ca.pem"), ("SSL_KEY_STORE", "client.pem")];
    let session = connect(&broker, ca.folder.path(), &settings).await.unwrap();
    let mut flow = session.bind("orders").await.unwrap();
    ca.write("client.pem", certificate);
    broker.drop_connections();
    let ended = tokio::time::timeout(Duration::from_secs(120), flow.receive()).await;
    let error = ended.expect("it does not wait for ever").unwrap_err();
    assert!(error.help().unwrap().contains("key"), "{error:?}");
}
