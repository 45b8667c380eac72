//! Several pipelines in one `weir run`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tests::{Database, Dbms, Ran, Running, wait_for};

fn write(folder: &Path, name: &str, query: Value) {
    let sink = json!({"delta": {"path": format!("lake/{name}")}});
    let file = json!({"name": name, "source": {"query": query}, "sink": sink});
    std::fs::write(folder.join(format!("{name}.yaml")), file.to_string()).unwrap();
}

fn run(folder: &Path) -> Command {
    let mut command = Command::new(tests::weir());
    command.arg("run").arg(folder);
    command
}

fn metrics(running: &Running) -> String {
    let log = running.printed().1;
    let (address, _) = log.split_once("http://").unwrap().1.split_once('/').unwrap();
    let mut socket = TcpStream::connect(address).unwrap();
    write!(socket, "GET /metrics HTTP/1.1\r\nhost: weir\r\n\r\n").unwrap();
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

/// The value of `series`, if there is one.
fn value(running: &Running, series: &str) -> Option<f64> {
    let all = metrics(running);
    all.lines().find_map(|line| line.strip_prefix(series)?.trim().parse().ok())
}

#[test]
fn pipelines_of_one_database_share_its_limit_on_connections() {
    let mut db = Database::new(Dbms::Postgres);
    // The server counts a connection until its process has gone, so its own limit has room.
    db.run(&format!("ALTER ROLE {} CONNECTION LIMIT 6", db.name));
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let folder = tempfile::tempdir().unwrap();
    for number in 0..20 {
        let query = json!({"url": db.url, "source_table": "t", "max_connections": 1});
        write(folder.path(), &format!("p{number}"), query);
    }
    let ran = Ran::of(&mut run(folder.path())).succeeded();
    assert_eq!(ran.stdout.matches("inserted 1,").count(), 20, "{ran:?}");
    assert!(!ran.stderr.contains("trying again"), "{ran:?}");
}

#[test]
fn database_that_hangs_holds_up_no_other_and_the_metrics_tell_them_apart() {
    let mut db = Database::new(Dbms::Postgres);
    db.run("CREATE TABLE \"a\"\"b\" (id int PRIMARY KEY, at timestamptz); CREATE TABLE old (at timestamptz)");
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgresql://u@{}/db?connect_timeout=3600", hanging.local_addr().unwrap());
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "dead", json!({"url": url, "tables": "*"}));
    write(folder.path(), "gone", json!({"url": "sqlite:nowhere.db", "tables": "*"}));
    write(folder.path(), "shop", json!({"url": db.url, "tables": "*", "cursor_column": "at"}));
    let arguments = ["--every", "100ms", "--metrics", "127.0.0.1:0"];
    let running = Running::start(run(folder.path()).args(arguments));
    wait_for("the first run", || running.printed().0.contains("shop: 2 tables"));

    db.run("INSERT INTO \"a\"\"b\" VALUES (1, now() - interval '1 minute'); DROP TABLE old");
    let of_table =
        |name| value(&running, &format!(r#"weir_{name}{{pipeline="shop",table="a\"b"}}"#));
    wait_for("the row", || of_table("rows_inserted_total") == Some(1.0));
    wait_for("a sweep", || of_table("last_sweep_timestamp_seconds") > Some(0.0));
    wait_for("the dropped table's metrics to go", || !metrics(&running).contains("table=\"old\""));
    assert!(of_table("event_delay_seconds_sum") >= Some(60.0), "{}", metrics(&running));
    assert!(of_table("last_success_timestamp_seconds") > Some(0.0));
    wait_for("readiness", || {
        value(&running, r#"weir_pipeline_ready{pipeline="shop"}"#) == Some(1.0)
    });
    assert_eq!(value(&running, r#"weir_pipeline_ready{pipeline="dead"}"#), Some(0.0));
    let errors =
        |name| value(&running, &format!(r#"weir_errors_total{{pipeline="{name}",table=""}}"#));
    wait_for("the error of a listing", || errors("gone") >= Some(1.0));
    assert_eq!(errors("shop"), Some(0.0));
    running.stop(Signal::TERM).failed(1, &["DATABASE_NOT_FOUND"]);
}

#[test]
fn an_idle_table_counts_as_swept_and_is_not_ready_while_it_cannot_be_listed() {
    let mut db = Database::new(Dbms::Postgres);
    db.run("CREATE SCHEMA shop; CREATE TABLE shop.t (id int PRIMARY KEY)");
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "shop", json!({"url": db.url, "source_schema": "shop", "tables": "*"}));
    let arguments = ["--every", "100ms", "--metrics", "127.0.0.1:0"];
    let running = Running::start(run(folder.path()).args(arguments));
    wait_for("the first run", || running.printed().0.contains("inserted 0"));
    let of_table = |name| value(&running, &format!(r#"weir_{name}{{pipeline="shop",table="t"}}"#));
    let loaded = of_table("last_sweep_timestamp_seconds");
    wait_for("a later check", || of_table("last_sweep_timestamp_seconds") > loaded);

    db.run("ALTER SCHEMA shop RENAME TO away");
    wait_for("a failed listing", || running.printed().1.contains("the schema does not exist"));
    wait_for("it to show", || of_table("ready") == Some(0.0));
    db.run("ALTER SCHEMA away RENAME TO shop");
    wait_for("the recovery", || running.printed().1.contains("is working again"));
    assert_eq!(of_table("ready"), Some(1.0));
    running.stop(Signal::TERM).succeeded();
}

#[test]
fn folder_with_a_mistake_runs_nothing_and_names_each_bad_file() {
    let mut db = Database::new(Dbms::Sqlite);
    db.run("CREATE TABLE t (id int PRIMARY KEY)");
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "good", json!({"url": db.url, "source_table": "t"}));
    write(folder.path(), "one", json!({"url": db.url, "source_tabel": "t"}));
    write(folder.path(), "two", json!({"source_table": "t"}));
    Ran::of(&mut run(folder.path())).failed(2, &["one.yaml:1", "two.yaml:1", "nothing was run"]);
    let checked = Ran::of(Command::new(tests::weir()).arg("check").arg(folder.path()));
    assert!(checked.failed(1, &["one.yaml:1", "two.yaml:1"]).stdout.contains("ready to run"));
    assert!(!folder.path().join("lake").exists());
}
