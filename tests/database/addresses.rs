//! A pipeline whose `url` comes to name another server or file.

use std::path::Path;
use std::process::Command;

use query_connector::Start;
use serde_json::json;
use tests::{Dbms, Ran};

use crate::scene::{Scene, rows};

on!(servers: a_database_that_has_moved_is_followed, other_rows_at_another_address_stop_the_run);

const ROWS: &str = "INSERT INTO t VALUES (1, 'eu', '2025-01-01'), (2, 'eu', '2025-01-02'),
    (3, 'eu', '2025-01-03'), (4, 'eu', '2025-01-04')";

fn a_database_that_has_moved_is_followed(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_1");
    scene.sql(ROWS).run();
    scene.sql("INSERT INTO t VALUES (0, 'backdated', '2020-01-01')");
    let _proxy = scene.behind_proxy();
    assert_eq!(scene.run(), [1, 0, 0]);
    assert_eq!(scene.sql("UPDATE t SET v = 'all'").run(), [0, 5, 0]);
}

fn other_rows_at_another_address_stop_the_run(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_1");
    scene.sql(ROWS).run();
    scene.sql("UPDATE t SET v = 'us' WHERE id = 1");
    let proxy = scene.behind_proxy();
    scene.refuses("SOURCE_CHANGED", &[&proxy.address().to_string(), "--resync"]);
    assert_eq!(scene.run_from(Start::Resync), [0, 1, 0]);
}

#[test]
fn a_second_file_does_not_replace_the_rows_of_the_first() {
    for (columns, settings) in [
        ("id int PRIMARY KEY", json!({})),
        ("id int PRIMARY KEY", json!({"scd_type": "SCD_TYPE_2"})),
        ("id int PRIMARY KEY", json!({"hard_deletes": false})),
        ("id int PRIMARY KEY", json!({"scd_type": "APPEND_ONLY"})),
        ("id int", json!({"cursor_column": null})),
    ] {
        let columns = format!("{columns}, v text, ts TIMESTAMPTZ");
        let mut scene = Scene::with(Dbms::Sqlite, &columns).set(settings);
        scene.sql(ROWS).run();
        let mut other = Scene::with(Dbms::Sqlite, &columns);
        other.sql(&ROWS.replace("eu", "us"));
        scene.config["url"] = other.db.url.clone().into();
        scene.refuses("SOURCE_CHANGED", &["a `name` and a destination of its own"]);
        Ran::of(scene.weir("verify").arg("--repair")).failed(1, &["SOURCE_CHANGED"]);
        let checked = Ran::of(&mut scene.weir("check")).succeeded();
        assert!(checked.stdout.contains("so a run stops if they differ"), "{checked:?}");
        assert_eq!(scene.rows("v"), ["eu"; 4]);
    }
}

#[test]
fn a_table_with_no_key_is_followed_from_a_copy_of_its_file() {
    let columns = "id int, v text, ts TIMESTAMPTZ";
    let mut scene = Scene::with(Dbms::Sqlite, columns).set(json!({"cursor_column": null}));
    scene.sql(ROWS).run();
    let mut copy = Scene::with(Dbms::Sqlite, columns);
    scene.config["url"] = copy.sql(ROWS).db.url.clone().into();
    scene.run();
    copy.sql("UPDATE t SET v = 'new'");
    scene.run();
    assert_eq!(scene.rows("id, v"), ["1 new", "2 new", "3 new", "4 new"]);
}

#[test]
fn a_project_from_init_reads_its_own_file_after_it_is_moved() {
    let root = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| root.path().join(name));
    let sql = |folder: &Path, sql| {
        rusqlite::Connection::open(folder.join("shop.db")).unwrap().execute_batch(sql).unwrap();
    };
    let weir = |folder: &Path, arguments: &[&str]| {
        Ran::of(Command::new(tests::weir()).current_dir(folder).args(arguments)).succeeded();
    };
    std::fs::create_dir(&old).unwrap();
    sql(&old, "CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')");
    weir(&old, &["init", "sqlite:shop.db"]);
    weir(&old, &["run", "weir.yaml"]);
    std::fs::rename(&old, &new).unwrap();
    sql(&new, "UPDATE t SET v = 'new'");
    weir(&new, &["run", "weir.yaml"]);
    assert_eq!(rows(&new.join("lake/t"), "v", "true"), ["new"]);
}

#[test]
fn a_file_of_the_same_name_in_another_folder_is_another_database() {
    let mut scene = Scene::new(Dbms::Sqlite, "SCD_TYPE_1");
    let mut other = Scene::new(Dbms::Sqlite, "SCD_TYPE_1");
    scene.sql(ROWS);
    other.sql(&ROWS.replace("eu", "us"));
    let root = tempfile::tempdir().unwrap();
    let [eu, us] = ["eu", "us"].map(|name| root.path().join(name).join("shop.db"));
    for (source, file) in [(&mut scene, &eu), (&mut other, &us)] {
        std::fs::create_dir(file.parent().unwrap()).unwrap();
        source.sql(&format!("VACUUM INTO '{}'", file.display()));
    }
    scene.config["url"] = format!("sqlite:{}", eu.display()).into();
    scene.run();
    std::fs::remove_file(&eu).unwrap();
    scene.config["url"] = format!("sqlite:{}", us.display()).into();
    scene.refuses("SOURCE_CHANGED", &["us/shop.db"]);
}

#[test]
fn another_server_with_a_lower_cursor_is_not_taken_for_a_reset() {
    let mut scene = Scene::new(Dbms::Postgres, "APPEND_ONLY");
    scene.sql(ROWS).run();
    scene.sql("CREATE TABLE u (LIKE t INCLUDING ALL); DROP TABLE t; ALTER TABLE u RENAME TO t");
    scene.sql("INSERT INTO t VALUES (1, 'us', '2020-01-01')");
    let _proxy = scene.behind_proxy();
    scene.refuses("SOURCE_CHANGED", &["a destination of its own"]);
}
