//! What `weir init` proposes and `weir check` advises works as it is printed.

use std::path::Path;
use std::process::Command;

use serde_json::json;
use tests::{Database, Dbms, Ran};

use crate::scene::{Scene, rows};

on!(all: init_proposes_only_a_cursor_that_follows_changes, each_cure_of_check_runs_as_printed);
on!(servers: a_misspelt_schema_fails_though_another_has_tables);

fn weir(folder: &Path, arguments: &[&str]) -> Ran {
    let mut command = Command::new(tests::weir());
    command.current_dir(folder).args(arguments).env("WEIR_DB_PASSWORD", Database::PASSWORD);
    Ran::of(&mut command).succeeded()
}

fn init_proposes_only_a_cursor_that_follows_changes(dbms: Dbms) {
    let mut db = Database::new(dbms);
    let folder = tempfile::tempdir().unwrap();
    db.run(
        "CREATE TABLE album (album_id int PRIMARY KEY, title text);
         CREATE TABLE employee (id int PRIMARY KEY, birth_date date, password_changed_at date);
         CREATE TABLE film (id int PRIMARY KEY, released date, last_update date);
         CREATE TABLE note (body text, updated_at date);
         INSERT INTO employee VALUES (1, '1962-02-18', NULL)",
    );
    let mut expected = vec!["cursor_column: \"last_update\""];
    if dbms == Dbms::MariaDb {
        db.run("CREATE TABLE stock (id int PRIMARY KEY, at datetime ON UPDATE CURRENT_TIMESTAMP)");
        expected.push("cursor_column: \"at\"");
    }
    weir(folder.path(), &["init", &db.url]);
    let text = std::fs::read_to_string(folder.path().join("weir.yaml")).unwrap();
    let cursors = text.lines().map(str::trim).filter(|line| line.starts_with("cursor_column"));
    assert_eq!(cursors.collect::<Vec<_>>(), expected, "{text}");
    assert!(text.contains("# hard_deletes: false"), "{text}");
    weir(folder.path(), &["run", "weir.yaml"]);
    assert_eq!(rows(&folder.path().join("lake/employee"), "birth_date", "true"), ["1962-02-18"]);
}

#[test]
fn init_takes_libpqs_keywords_and_keeps_no_password() {
    let mut db = Database::new(Dbms::Postgres);
    let folder = tempfile::tempdir().unwrap();
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)");
    let port = url::Url::parse(&db.url).unwrap().port().unwrap();
    let keywords =
        format!("host=127.0.0.1 port={port} user={} password={}", db.name, Database::PASSWORD);
    weir(folder.path(), &["init", &keywords]);
    assert!(!std::fs::read_to_string(folder.path().join("weir.yaml")).unwrap().contains("s3cret"));
    weir(folder.path(), &["run", "weir.yaml"]);
    assert_eq!(rows(&folder.path().join("lake/t"), "id", "true"), ["1"]);
}

fn each_cure_of_check_runs_as_printed(dbms: Dbms) {
    every_index_is_made_as_printed(Database::new(dbms));

    let mut scene = Scene::with(dbms, "id int PRIMARY KEY, deleted_at date, ts int");
    scene.sql("INSERT INTO t VALUES (1, NULL, 1), (2, '2025-01-01', 2)");
    let said = Ran::of(&mut scene.weir("check")).succeeded().stdout;
    let cure = said.lines().find_map(|line| line.split_once("If they should go, add ")).unwrap().1;
    let file = format!(
        "name: t\nsource:\n  query:\n    url: {}\n    source_table: t\n    {cure}\nsink:\n  delta: {{path: t}}\n",
        scene.db.url
    );
    std::fs::write(scene.folder.path().join("t.yaml"), file).unwrap();
    weir(scene.folder.path(), &["run", "t.yaml"]);
    assert_eq!(scene.rows("id"), ["1"]);
}

pub fn every_index_is_made_as_printed(db: Database) {
    let types = ["date", "date", "text", "varchar(2000)", "varchar(20)"];
    let tables: Vec<_> =
        (0..types.len()).map(|at| json!({"source_table": format!("t{at}")})).collect();
    let mut scene = Scene::of(db).set(json!({"source_table": null, "tables": tables}));
    for (at, declared) in types.iter().enumerate() {
        scene.sql(&format!("CREATE TABLE t{at} (id int PRIMARY KEY, ts {declared})"));
    }
    let cures = |scene: &Scene| -> Vec<String> {
        let said = Ran::of(&mut scene.weir("check")).succeeded().stdout;
        let unindexed = said.lines().filter(|line| line.contains("has no index"));
        unindexed.map(|line| line.split_once("Cure: ").unwrap().1.to_owned()).collect()
    };
    let printed = cures(&scene);
    assert_eq!(printed.len(), types.len());
    for cure in printed {
        scene.sql(&cure);
    }
    assert_eq!(cures(&scene), [""; 0]);
}

#[test]
fn files_from_init_for_two_databases_do_not_take_each_others_tables() {
    let folder = tempfile::tempdir().unwrap();
    let mut databases = [Database::new(Dbms::Sqlite), Database::new(Dbms::Sqlite)];
    for (db, file) in databases.iter_mut().zip(["eu.yaml", "us.yaml"]) {
        db.run("CREATE TABLE users (id INTEGER PRIMARY KEY); INSERT INTO users VALUES (1)");
        weir(folder.path(), &["init", &db.url, "--output", file]);
    }
    weir(folder.path(), &["run", "eu.yaml"]);
    let mut second = Command::new(tests::weir());
    second.current_dir(&folder).env("WEIR_DB_PASSWORD", Database::PASSWORD);
    Ran::of(second.args(["run", "us.yaml"])).failed(1, &["PIPELINE_MISMATCH"]);
}

fn a_misspelt_schema_fails_though_another_has_tables(dbms: Dbms) {
    let tables = json!([{"source_table": "*"}, {"source_schema": "slaes", "source_table": "*"}]);
    let scene = Scene::new(dbms, "SCD_TYPE_1").set(json!({"source_table": null, "tables": tables}));
    let ran = Ran::of(&mut scene.command()).failed(1, &["slaes", "the schema does not exist"]);
    assert!(ran.stdout.contains("t: read 0"), "{ran:?}");
}

#[test]
fn a_run_asks_for_an_index_only_once_the_table_is_large() {
    let mut scene = Scene::with(Dbms::Postgres, "id int PRIMARY KEY, ts int");
    let mut is_asked = |sql| {
        let mut command = scene.sql(sql).sql("ANALYZE t").command();
        Ran::of(&mut command).succeeded().stderr.contains("\"ts\" has no index")
    };
    assert!(!is_asked("INSERT INTO t VALUES (0, 0)"));
    assert!(is_asked("INSERT INTO t SELECT n, n FROM generate_series(1, 110000) n"));
}

#[test]
fn verify_does_not_blame_a_cursor_that_the_table_lacks() {
    let mut db = Database::new(Dbms::Postgres);
    let folder = tempfile::tempdir().unwrap();
    db.run("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)");
    weir(folder.path(), &["init", &db.url]);
    weir(folder.path(), &["run", "weir.yaml"]);
    db.run("UPDATE t SET id = 4 WHERE id = 1");
    let mut verify = Command::new(tests::weir());
    verify.current_dir(&folder).args(["verify", "weir.yaml"]);
    let said = Ran::of(verify.env("WEIR_DB_PASSWORD", Database::PASSWORD)).failed(1, &[]).stdout;
    assert!(said.contains("the next run compares") && !said.contains("advancing"), "{said}");
    weir(folder.path(), &["run", "weir.yaml"]);
    weir(folder.path(), &["verify", "weir.yaml"]);
}
