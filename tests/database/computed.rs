//! `source_query` and `column_expressions`.

use std::path::Path;

use query_connector::Start;
use serde_json::json;
use tests::{Database, Dbms, Ran};

use crate::scene::Scene;
use crate::site::THREE;

on!(all: a_query_is_read_like_a_view, a_masked_value_never_leaves_the_database);
on!(all: a_hidden_column_that_is_renamed_and_replaced_does_not_land);
on!(all: a_new_column_that_is_generated_from_a_masked_one_does_not_land);
on!(servers: a_query_gives_the_types_that_its_table_does, a_query_reads_the_schema_that_is_named);

const SECRETS: &str = "INSERT INTO t VALUES (1, 'a-SECRET', '2025-01-01'), \
    (2, 'b-SECRET', '2025-01-02'), (3, 'test-SECRET', '2025-01-03')";

fn a_query_is_read_like_a_view(dbms: Dbms) {
    let query =
        "WITH names AS (SELECT * FROM u) SELECT t.id, name, ts FROM t JOIN names USING (v); -- end";
    let mut scene = Scene::new(dbms, "SCD_TYPE_1")
        .set(json!({"source_table": null, "source_query": query, "row_filter": "id < 3"}));
    scene.sql(THREE).sql("CREATE TABLE u (v varchar(9), name text)");
    scene.sql("INSERT INTO u VALUES ('a', 'ant'), ('b', 'bee'), ('c', 'cat')");
    scene.refuses("CANNOT_INGEST_TABLE_WITHOUT_PRIMARY_KEY", &["primary_keys"]);
    scene.config["primary_keys"] = json!(["id"]);
    assert_eq!(scene.run(), [2, 0, 0]);
    scene.sql("UPDATE u SET name = 'ape' WHERE v = 'a'").sql("DELETE FROM u WHERE v = 'b'");
    assert_eq!(scene.run(), [0, 1, 1]);

    scene.config["sweep_interval"] = "1d".into();
    scene.config["source_query"] = "SELECT id, v AS name, ts FROM t".into();
    assert_eq!(scene.run(), [1, 1, 0], "another query is compared at once");
    assert_eq!(scene.rows("id, name"), ["1 a", "2 b"]);
    scene.config["source_query"] = "SELECT id, nmae, ts FROM t".into();
    scene.refuses("QUERY_FAILED", &["nmae"]);
}

fn a_query_reads_the_schema_that_is_named(dbms: Dbms) {
    let query =
        json!({"source_table": null, "source_query": "SELECT * FROM t", "primary_keys": ["id"]});
    let mut scene = Scene::new(dbms, "SCD_TYPE_1").set(query);
    let user = scene.db.name.clone();
    let other = format!("{user}_2");
    scene.sql(THREE).sql(&format!("CREATE SCHEMA {other}"));
    scene
        .sql(&format!("CREATE TABLE {other}.t AS SELECT id, 'other' AS v, ts FROM t WHERE id = 1"));
    if dbms == Dbms::MariaDb {
        scene.sql(&format!("GRANT SELECT ON {other}.* TO {user}"));
    }
    scene.config["source_schema"] = "nowhere".into();
    scene.refuses("TABLE_NOT_FOUND", &["source_schema"]);
    scene.config["source_schema"] = other.clone().into();
    scene.run();
    assert_eq!(scene.rows("id, v"), ["1 other"]);

    scene.sql(&format!("ALTER TABLE {other}.t RENAME TO away")).refuses("QUERY_FAILED", &[]);
    let away = if dbms == Dbms::Postgres { format!("{other}.away") } else { "away".to_owned() };
    scene.sql(&format!("CREATE TABLE {other}.t AS SELECT * FROM {away}"));

    let mut scene = scene.set(json!({"source_schema": null}));
    scene.refuses("POSITION_MISMATCH", &["--resync"]);
    if dbms == Dbms::Postgres {
        for parameter in ["currentSchema=", "options=-csearch_path%3D"] {
            scene.config["url"] = format!("{}?{parameter}{other}", scene.db.url).into();
            assert_eq!(scene.run(), [0, 0, 0], "{parameter}");
        }
    }
}

fn a_new_column_that_is_generated_from_a_masked_one_does_not_land(dbms: Dbms) {
    let mut scene =
        Scene::new(dbms, "SCD_TYPE_1").set(json!({"column_expressions": {"v": "substr(v, 1, 1)"}}));
    let kind = if dbms == Dbms::Postgres { "STORED" } else { "VIRTUAL" };
    scene.sql(SECRETS).run();
    scene.sql(&format!("ALTER TABLE t ADD twice int GENERATED ALWAYS AS (id * 2) {kind}")).run();
    scene.sql(&format!("ALTER TABLE t ADD loud text GENERATED ALWAYS AS (upper(v)) {kind}"));
    scene.refuses("COLUMN_HELD_BACK", &["\"loud\""]);
    scene.config["exclude_columns"] = json!(["loud"]);
    scene.run();
    assert!(!has_secret(&scene.table()));
}

fn a_hidden_column_that_is_renamed_and_replaced_does_not_land(dbms: Dbms) {
    for (settings, code) in [
        (json!({"column_expressions": {"v": "substr(v, 1, 1)"}}), "COMPUTED_COLUMN_RENAMED"),
        (json!({"exclude_columns": ["v"]}), "EXCLUDED_COLUMN_RENAMED"),
    ] {
        let mut scene = Scene::new(dbms, "SCD_TYPE_1").set(settings);
        scene.sql(SECRETS).run();
        scene.sql("ALTER TABLE t ADD note text").run();
        scene.sql("ALTER TABLE t RENAME COLUMN v TO old; ALTER TABLE t ADD v text");
        scene.refuses(code, &["\"old\""]);
        assert_eq!(scene.try_run(Start::FullRefresh).unwrap_err().code(), code);
        let mut scene =
            scene.set(json!({"exclude_columns": ["old", "v"], "column_expressions": null}));
        scene.run();
        assert!(!has_secret(&scene.table()));
    }
}

#[test]
fn an_excluded_column_that_is_renamed_and_moved_does_not_land() {
    let mut scene = Scene::new(Dbms::MariaDb, "SCD_TYPE_1").set(json!({"exclude_columns": ["v"]}));
    scene.sql(SECRETS).run();
    scene.sql("ALTER TABLE t ADD age int AFTER id, CHANGE v tax text AFTER ts");
    scene.refuses("EXCLUDED_COLUMN_RENAMED", &["\"age\", \"tax\""]);
    assert_eq!(scene.try_run(Start::Resync).unwrap_err().code(), "EXCLUDED_COLUMN_RENAMED");
    std::fs::remove_dir_all(scene.table()).unwrap();
    scene.refuses("COLUMN_NOT_FOUND", &["exclude_columns"]);
    scene.config["exclude_columns"] = json!(["tax"]);
    scene.run();
    assert!(!has_secret(&scene.table()));
}

#[test]
fn a_column_that_is_only_added_before_a_masked_one_lands_with_a_resync() {
    let mut scene = Scene::new(Dbms::MariaDb, "SCD_TYPE_1")
        .set(json!({"column_expressions": {"v": "left(v, 1)"}}));
    scene.sql(SECRETS).run();
    scene.sql("ALTER TABLE t ADD n int DEFAULT 7 AFTER id");
    scene.refuses("COMPUTED_COLUMN_RENAMED", &["--resync"]);
    scene.run_from(Start::Resync);
    assert_eq!(scene.rows("n, v"), ["7 a", "7 b", "7 t"]);
}

fn a_query_gives_the_types_that_its_table_does(dbms: Dbms) {
    query_types(Database::new(dbms));
}

pub fn query_types(mut db: Database) {
    let own = match db.dbms {
        Dbms::Postgres => {
            "a int[], b bytea, c money, d jsonb, e uuid, f numeric, g inet, h timestamptz"
        }
        _ => {
            "a int unsigned, b blob, c bit(1), d json, e enum('x'), f bigint unsigned, g time, h datetime"
        }
    };
    db.run(&format!(
        "CREATE TABLE t (id int PRIMARY KEY, s smallint, n decimal(9,2), r real, y boolean, \
         day date, ts timestamp NULL, v varchar(9), {own})"
    ));
    let mut scene = Scene::of(db).set(json!({"primary_keys": ["id"]}));
    scene.sql("INSERT INTO t (id, n, y, ts) VALUES (1, -1234567.89, true, '2025-01-01')");
    let schema = |scene: &Scene| {
        let source = scene.source(Start::Normal).unwrap();
        tests::block_on(source.preview(&Default::default())).unwrap().layout.schema
    };
    let of_table = schema(&scene);
    let scene = scene.set(json!({"source_table": null, "source_query": "SELECT * FROM t"}));
    assert_eq!(schema(&scene), of_table);
}

#[test]
fn row_security_that_narrows_a_query_stops_the_run() {
    let settings = json!({"source_table": null, "source_query": "TABLE t", "primary_keys": ["id"]});
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1").set(settings);
    scene.sql(THREE).run();
    scene.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY").refuses("VIEW_NARROWED", &[]);
}

fn has_secret(path: &Path) -> bool {
    if path.is_dir() {
        return path.read_dir().unwrap().any(|entry| has_secret(&entry.unwrap().path()));
    }
    String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains("SECRET")
}

fn a_masked_value_never_leaves_the_database(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_2").set(json!({
        "column_expressions": {"vv": "substr(v, 1, 1)"},
        "row_filter": "v NOT LIKE 'test-%'",
        "deletion_condition": "v LIKE '%-gone'",
    }));
    scene.sql(SECRETS).refuses("COLUMN_NOT_FOUND", &["vv", "column_expressions"]);
    scene.config["column_expressions"] = json!({"V": "substr(vv, 1, 1)"});
    scene.refuses("QUERY_FAILED", &["vv", "column_expressions"]);
    scene.config["column_expressions"] = json!({"V": "substr(v, 1, 1)"});
    assert_eq!(scene.run(), [2, 0, 0]);

    scene.sql("UPDATE t SET v = 'c-SECRET' WHERE id = 1");
    scene.sql("UPDATE t SET v = 'b-SECRET-gone' WHERE id = 2");
    for subcommand in ["check", "status", "verify"] {
        let ran = Ran::of(scene.weir(subcommand).arg("-vv"));
        assert_eq!(ran.status.success(), subcommand != "verify", "{ran:?}");
        assert!(!format!("{ran:?}").contains("SECRET"), "{ran:?}");
    }
    assert_eq!(scene.run(), [0, 1, 1]);
    scene.config["sweep_interval"] = "1d".into();
    scene.config["column_expressions"] = json!({"v": "upper(substr(v, 1, 1))"});
    assert_eq!(scene.run(), [0, 1, 0], "another expression is compared at once");
    assert_eq!(scene.rows("id, v"), ["1 C", "1 a", "1 c", "2 b"]);
    assert!(!has_secret(&scene.table()));
}

#[test]
fn an_expression_that_fails_on_a_value_does_not_show_it() {
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1")
        .set(json!({"column_expressions": {"v": "v::int"}}));
    let error = scene.sql(SECRETS).refuses("QUERY_FAILED", &["withheld"]);
    assert!(!format!("{error:?}").contains("SECRET"), "{error:?}");
}

#[test]
fn a_mask_stops_the_run_where_the_originals_would_stay_or_land() {
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_2");
    scene.sql(SECRETS).run();
    scene.config["column_expressions"] = json!({"v": "left(v, 1)"});
    scene.refuses("ORIGINAL_VALUES_KEPT", &["--full-refresh"]);
    scene.run_from(Start::FullRefresh);
    assert_eq!(scene.rows("v"), ["a", "b", "t"]);

    scene.sql("ALTER TABLE t RENAME v TO w").refuses("COLUMN_NOT_FOUND", &[]);
    scene.sql("ALTER TABLE t ADD v text").refuses("COMPUTED_COLUMN_RENAMED", &["\"w\""]);
}

#[test]
fn keys_that_a_mask_makes_equal_stop_the_run() {
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1")
        .set(json!({"column_expressions": {"id": "md5((id % 10)::text)"}}));
    assert_eq!(scene.sql(THREE).run(), [3, 0, 0]);
    assert_eq!(scene.sql("DELETE FROM t WHERE id = 2").run(), [0, 0, 1]);
    scene.sql("INSERT INTO t VALUES (11, 'k', '2025-02-01')").refuses("DUPLICATE_KEY", &[]);
}
