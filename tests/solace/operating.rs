//! `weir check`, `status`, `verify`, `show` and `--metrics` on queue pipelines.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::Signal;
use solace_testkit::{Exchange, Refusal};
use tests::{Ran, Running, wait_for, weir};

use crate::certificates::Authority;
use crate::pipeline::{Pipeline, QUEUE};

#[track_caller]
fn assert_check_fails(pipeline: &Pipeline, parts: &[&str]) {
    let text = Ran::of(&mut pipeline.command("check")).failed(1, &[]).stdout;
    let has_all =
        |line: &str| parts.iter().chain(&["FAIL", "Cure:"]).all(|part| line.contains(part));
    assert!(text.lines().any(has_all), "no line has {parts:?}:\n{text}");
}

#[test]
fn the_commands_describe_a_queue_and_take_nothing_off_it() {
    let pipeline = Pipeline::new("");
    pipeline.publish(0..3);
    Ran::of(&mut pipeline.command("check")).succeeded();
    assert!(!pipeline.table().exists() && pipeline.broker.queue(QUEUE).delivered == 0);
    pipeline.drain();

    pipeline.publish(3..5);
    let status = Ran::of(&mut pipeline.command("status")).succeeded().stdout;
    assert!(
        ["rmid1:", "3 rows", "2 messages"].iter().all(|part| status.contains(part)),
        "{status}"
    );
    assert_eq!(pipeline.depth(), 2);
    let verified = Ran::of(&mut pipeline.command("verify")).succeeded().stdout;
    assert!(verified.contains("no id occurs twice in 3 rows"), "{verified}");
    let shown = Ran::of(Command::new(weir()).arg("show").arg(pipeline.table())).succeeded().stdout;
    assert!(shown.contains("Payload") && shown.contains("shop/new"), "{shown}");
}

#[test]
fn verify_lists_an_id_that_occurs_twice() {
    let pipeline = Pipeline::new(", atLeastOnce: true");
    pipeline.publish(0..1);
    pipeline.broker.lose_consumer_acks(true);
    pipeline.run_once().succeeded();
    pipeline.depth();
    pipeline.broker.lose_consumer_acks(false);
    pipeline.drain();
    let text = Ran::of(&mut pipeline.command("verify")).failed(1, &[]).stdout;
    assert!(text.contains("repeated: rmid1:") && text.contains("atLeastOnce"), "{text}");
}

#[test]
fn check_names_a_queue_without_consume_permission() {
    let pipeline = Pipeline::new("");
    pipeline.broker.refuse(Exchange::Bind, Refusal::PERMISSION_NOT_ALLOWED);
    assert_check_fails(&pipeline, &["orders", "consume"]);
}

#[test]
fn check_names_an_expired_token() {
    let ca = Authority::new();
    let options = format!(
        ", solace.apiProperties.OAUTH2_ACCESS_TOKEN: stale, solace.apiProperties.SSL_TRUST_STORE: {:?}",
        ca.folder.path()
    );
    assert_check_fails(
        &Pipeline::on(ca.broker().oauth(|_| false), &options),
        &["token", "expired"],
    );
}

/// Starts `weir run --metrics`, and gives a function that gets a path from it.
fn serving(pipeline: &Pipeline) -> (Running, impl Fn(&str) -> String + use<>) {
    let running = Running::start(pipeline.command("run").args(["--metrics", "127.0.0.1:0"]));
    let address = || {
        let (_, log) = running.printed();
        Some(log.split_once("http://")?.1.split_once('/')?.0.to_owned())
    };
    wait_for("the metrics' address", || address().is_some());
    let address = address().unwrap();
    let get = move |path: &str| {
        let mut socket = TcpStream::connect(&address).unwrap();
        let mut answer = String::new();
        write!(socket, "GET {path} HTTP/1.1\r\nhost: weir\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer
    };
    (running, get)
}

#[test]
fn metrics_count_rows_and_a_standby_consumer_is_ready() {
    let pipeline = Pipeline::new(", connectRetries: -1");
    pipeline.broker.go_down();
    let (active, from_active) = serving(&pipeline);
    assert!(from_active("/live").contains("200 OK") && from_active("/ready").contains("503"));
    pipeline.broker.come_back().unwrap();
    pipeline.publish(0..3);
    let inserted = "weir_rows_inserted_total{pipeline=\"orders\",table=\"orders\"} 3\n";
    wait_for("three rows", || from_active("/metrics").contains(inserted));

    let delays = "weir_event_delay_seconds_count{pipeline=\"orders\",table=\"orders\"} ";
    assert!(from_active("/metrics").contains(delays));

    pipeline.broker.go_down();
    wait_for("a reconnect to show", || from_active("/ready").contains("503"));
    // Longer than a consumer waits before it says that it is on standby.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(!active.printed().1.contains("standby"), "{:?}", active.printed());
    pipeline.broker.come_back().unwrap();
    wait_for("its end to show", || from_active("/ready").contains("200 OK"));

    let (standby, from_standby) = serving(&pipeline);
    wait_for("it to say so", || standby.printed().1.contains("is on standby"));
    wait_for("a ready standby", || from_standby("/ready").contains("200 OK"));
    assert!(
        from_standby("/metrics")
            .contains("weir_rows_read_total{pipeline=\"orders\",table=\"orders\"} 0\n")
    );
    for running in [standby, active] {
        running.stop(Signal::TERM).succeeded();
    }
}

#[test]
fn a_user_who_is_not_root_runs_a_file_in_a_read_only_folder() {
    let pipeline = Pipeline::new("");
    let own = tempfile::tempdir().unwrap();
    let permit = |path: &std::path::Path, mode| {
        std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
    };
    pipeline.edit("lake/orders", &format!("{:?}", own.path().join("orders")));
    pipeline.publish(0..3);
    // The build's folder may be closed to other users.
    let binary = own.path().join("weir");
    let library = own.path().join("libsolclient.so");
    std::fs::copy(solace_session::library::cached_path().unwrap(), &library).unwrap();
    Ran::of(Command::new("cp").arg(weir()).arg(&binary)).succeeded();
    permit(own.path(), 0o777);
    permit(pipeline.folder.path(), 0o555);
    for arguments in [&["check"][..], &["run", "--once"], &["status"], &["verify"]] {
        let mut command = Command::new(&binary);
        command.args(arguments).arg(pipeline.file()).current_dir(pipeline.folder.path());
        command.env_clear().env("WEIR_SOLCLIENT", &library);
        if rustix::process::geteuid().is_root() {
            command.uid(65534).gid(65534);
        }
        Ran::of(&mut command).succeeded();
    }
    permit(pipeline.folder.path(), 0o755);
    assert_eq!(pipeline.depth(), 0);
}

#[test]
fn a_run_names_an_lvq_without_acl_rights_and_loses_nothing() {
    let pipeline = Pipeline::new(", lvq.name: state");
    pipeline.edit("delta:", "parquet:");
    pipeline.publish(0..3);
    pipeline.broker.refuse(Exchange::Publish, Refusal::PUBLISH_ACL_DENIED);
    pipeline.run_once().failed(1, &["ACL", "help:", "weir/checkpoint/orders"]);
    assert_eq!(pipeline.depth(), 3);
}
