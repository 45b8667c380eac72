//! Rows that leave the source leave the destination, unless that would be a surprise.

use std::process::Command;

use query_connector::Start;
use serde_json::json;
use tests::{Dbms, Ran};

use crate::scene::Scene;
use crate::site::{NOTHING, Site, THREE, Target, numbered, truncate};

on!(all:
    deletes_key_changes_and_reloads_are_followed,
    a_row_that_leaves_the_filter_goes,
    a_table_made_anew_from_an_older_dump_is_followed,
    a_mass_delete_stops_until_a_resync,
    rows_are_kept_and_counted_when_deletes_are_off,
    a_table_with_no_key_is_not_emptied_by_surprise,
    rows_deleted_from_the_destination_come_back
);

const KEYED: [(&str, Target); 3] =
    [("SCD_TYPE_1", Target::Delta), ("SCD_TYPE_2", Target::Delta), ("SCD_TYPE_1", Target::Topic)];

fn deletes_key_changes_and_reloads_are_followed(dbms: Dbms) {
    for (mode, target) in KEYED {
        let mut site = Site::new(dbms, mode, target);
        site.sql(THREE).weir("run", &[]).succeeded();
        // As many rows come as go, so a count of the source alone shows nothing.
        site.sql("DELETE FROM t WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2");
        site.sql("INSERT INTO t VALUES (4, 'd', '2025-01-04')").weir("run", &[]).succeeded();
        assert_eq!(site.rows(&["id", "v"]), ["3 c", "4 d", "9 b"], "{mode} {target:?}");
        site.sql(truncate(dbms)).sql("INSERT INTO t VALUES (9, 'new', '2024-01-01')");
        site.weir("run", &[]).succeeded();
        assert_eq!(site.rows(&["id", "v"]), ["9 new"], "{mode} {target:?}");
        site.weir("verify", &[]).succeeded();
    }
}

#[test]
fn a_key_that_changes_only_its_letter_case_is_not_doubled() {
    let mut scene = Scene::with(Dbms::MariaDb, "id varchar(9) PRIMARY KEY, ts TIMESTAMPTZ");
    scene.sql("INSERT INTO t VALUES ('bob', '2025-01-01')").run();
    scene.sql("UPDATE t SET id = 'Bob', ts = '2025-01-02'").run();
    assert_eq!(scene.rows("id"), ["Bob"]);
}

fn a_row_that_leaves_the_filter_goes(dbms: Dbms) {
    for interval in [json!(null), json!(0)] {
        let mut scene = Scene::new(dbms, "SCD_TYPE_1").set(json!({
            "row_filter": "v <> 'closed'", "hard_deletion_sync_min_interval_in_seconds": interval,
        }));
        scene.sql(THREE).run();
        assert_eq!(scene.sql("UPDATE t SET v = 'closed' WHERE id = 2").run(), [0, 0, 1]);
        assert_eq!(scene.rows("id"), ["1", "3"]);
    }
}

fn remake(scene: &mut Scene) {
    let ts = if scene.db.dbms == Dbms::MariaDb { "timestamp(6) NULL" } else { "timestamptz" };
    scene.sql(&format!("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v text, ts {ts})"));
    scene.sql("INSERT INTO t VALUES (1, 'a', '2025-01-01'), (2, 'reused', '2025-02-01')");
}

fn a_table_made_anew_from_an_older_dump_is_followed(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_1");
    scene.sql(THREE).run();
    remake(&mut scene);
    assert_eq!(scene.run(), [0, 1, 1]);
    assert_eq!(scene.rows("id, v"), ["1 a", "2 reused"]);
}

#[test]
fn with_deletes_off_a_table_made_anew_stops_the_run() {
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1").set(json!({"hard_deletes": false}));
    scene.sql(THREE).run();
    remake(&mut scene);
    scene.refuses("SOURCE_RESET", &["made anew", "--resync"]);
    assert_eq!(scene.run_from(Start::Resync), [0, 1, 0]);
    assert_eq!(scene.rows("id, v"), ["1 a", "2 reused", "3 c"]);
}

#[test]
fn a_deleted_newest_row_and_a_new_partition_are_no_reset() {
    for settings in [json!({}), json!({"hard_deletes": false}), json!({"scd_type": "APPEND_ONLY"})]
    {
        let mut scene = Scene::of(tests::Database::new(Dbms::Postgres)).set(settings.clone());
        scene.sql(
            "CREATE TABLE t (id int PRIMARY KEY, v text, ts timestamptz) PARTITION BY RANGE (id);
             CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
        );
        scene.sql(THREE).run();
        scene.sql("DELETE FROM t WHERE id = 3");
        scene.sql("CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)");
        assert_eq!(scene.run(), [0, 0, u64::from(settings == json!({}))], "{settings}");
    }
}

fn a_mass_delete_stops_until_a_resync(dbms: Dbms) {
    for target in [Target::Delta, Target::Topic] {
        let mut site = Site::new(dbms, "SCD_TYPE_1", target);
        site.set("deletion_condition", json!("v = 'gone'")).set("sweep_interval", json!(0));
        site.sql(&numbered(1, 1000, "2025-01-01")).run();
        site.sql("DELETE FROM t WHERE id <= 501; INSERT INTO t VALUES (2000, 'new', '2025-01-02')");
        site.stops(&["TOO_MANY_DELETES", "501 of 1000", "--resync"]);
        site.weir("verify", &["--repair"]).failed(1, &["TOO_MANY_DELETES", "--resync"]);
        assert_eq!(site.rows(&["id"]).len(), 1000);
        site.run_with(&["--resync"]);
        assert_eq!(site.rows(&["id"]).len(), 500);

        // Soft deletes count too, also in a pass that reads only by the cursor.
        site.set("max_deletes", json!(9)).set("sweep_interval", json!("1d"));
        site.sql("UPDATE t SET v = 'gone', ts = '2025-02-01' WHERE id BETWEEN 991 AND 1000");
        site.stops(&["TOO_MANY_DELETES", "10 of 500"]);
        site.set("max_deletes", json!("2%")).run();
        assert_eq!(site.rows(&["id"]).len(), 490);
    }
}

/// A change that is too large to hold in memory reaches the sink before the guard is asked.
#[test]
fn a_mass_delete_beside_a_large_update_changes_nothing() {
    let mut site = Site::new(Dbms::Postgres, "SCD_TYPE_1", Target::Delta);
    site.set("sweep_interval", json!(0));
    site.sql(&numbered(1, 1000, "2025-01-01")).run();
    let before = site.rows(&["id", "v"]);
    site.sql(
        "DELETE FROM t WHERE id <= 501;
         INSERT INTO t SELECT n, repeat(md5(n::text), 30), '2025-01-02'
         FROM generate_series(2001, 22000) n",
    );
    site.stops(&["TOO_MANY_DELETES", "501 of 1000"]);
    assert_eq!(site.rows(&["id", "v"]), before);
    site.set("max_deletes", json!(501)).run();
    assert_eq!(site.rows(&["id"]).len(), 20_499);
}

fn rows_are_kept_and_counted_when_deletes_are_off(dbms: Dbms) {
    for target in [Target::Delta, Target::Topic] {
        let mut site = Site::new(dbms, "SCD_TYPE_1", target);
        site.set("hard_deletes", json!(false)).sql(THREE).run();
        site.sql("DELETE FROM t WHERE id < 3");
        for (subcommand, arguments) in [
            ("run", &[][..]),
            ("run", &[]),
            ("run", &["--resync"]),
            ("status", &[]),
            ("verify", &[]),
        ] {
            let said = site.weir(subcommand, arguments).succeeded().stdout;
            assert!(said.contains("keeps 2 rows that the source no longer has"), "{said}");
        }
        assert_eq!(site.rows(&["id"]), ["1", "2", "3"]);
        let said = site.set("hard_deletes", json!(true)).weir("run", &[]).succeeded().stdout;
        assert_eq!((site.rows(&["id"]), said.contains("keeps")), (vec!["3".to_owned()], false));
    }
}

#[test]
fn a_lakeflow_file_keeps_deleted_rows_and_says_how_many() {
    let mut scene = Scene::new(Dbms::Sqlite, "SCD_TYPE_1");
    let file = scene.folder.path().join("lakeflow.json");
    let pipeline = json!({"name": "p", "ingestion_definition": {"connection_name": "c", "objects": [
        {"table": {"source_table": "t", "table_configuration": {
            "query_based_connector_config": {"cursor_columns": ["ts"]},
        }}},
    ]}});
    std::fs::write(&file, pipeline.to_string()).unwrap();
    let connection = format!("c={}", scene.db.url);
    let weir = |arguments: &[&str]| {
        let mut command = Command::new(tests::weir());
        command.arg(arguments[0]).arg(&file).args(["--connection", &connection]);
        Ran::of(command.args(&arguments[1..])).succeeded().stdout
    };
    scene.sql(THREE);
    weir(&["run"]);
    scene.sql("DELETE FROM t WHERE id = 1");
    for subcommand in ["run", "status"] {
        let said = weir(&[subcommand]);
        assert!(said.contains("keeps 1 row that the source no longer has"), "{said}");
    }
    assert!(weir(&["run", "--resync"]).contains("deleted 1"));
}

fn a_table_with_no_key_is_not_emptied_by_surprise(dbms: Dbms) {
    let mut scene =
        Scene::with(dbms, "id int, v text, ts TIMESTAMPTZ").set(json!({"cursor_column": null}));
    scene.sql(&numbered(1, 1000, "2025-01-01")).run();
    scene.sql("DELETE FROM t WHERE id > 1").refuses("TOO_MANY_DELETES", &["999 of 1000"]);
    scene.run_from(Start::Resync);
    assert_eq!(scene.rows("id"), ["1"]);
}

fn rows_deleted_from_the_destination_come_back(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_1");
    scene.sql(THREE).run();
    let script = "import sys, deltalake; deltalake.DeltaTable(sys.argv[1]).delete('id = 1')";
    let mut python = Command::new(tests::from_xtask("WEIR_TEST_PYTHON"));
    Ran::of(python.args(["-c", script]).arg(scene.table())).succeeded();
    assert_eq!(scene.sql("INSERT INTO t VALUES (4, 'd', '2025-01-04')").run(), [2, 0, 0]);
    let mut python = Command::new(tests::from_xtask("WEIR_TEST_PYTHON"));
    Ran::of(python.args(["-c", &script.replace("id = 1", "id = 4")]).arg(scene.table()))
        .succeeded();
    assert_eq!(scene.sql("UPDATE t SET v = v WHERE id = 4").run(), [1, 0, 0]);
}

#[test]
fn row_security_that_hides_rows_stops_the_run_check_and_verify() {
    for (mode, cursor, key, target) in [
        ("SCD_TYPE_1", json!(null), "PRIMARY KEY", Target::Delta),
        ("SCD_TYPE_1", json!(null), "", Target::Delta),
        ("SCD_TYPE_1", json!("ts"), "PRIMARY KEY", Target::Topic),
        ("APPEND_ONLY", json!("ts"), "PRIMARY KEY", Target::Parquet),
    ] {
        let scene = Scene::with(Dbms::Postgres, &format!("id int {key}, v text, ts TIMESTAMPTZ"));
        let mut site =
            Site::of(scene.set(json!({"scd_type": mode, "cursor_column": cursor})), target);
        site.sql(THREE).run();
        site.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
            .stops(&["VIEW_NARROWED", "row security"]);
        assert!(site.weir("check", &[]).failed(1, &[]).stdout.contains("row security"));
        site.weir("verify", &[]).failed(1, &["row security"]);

        site.sql("CREATE POLICY some_rows ON t USING (id > 1)").stops(&["VIEW_NARROWED"]);
        site.run_with(&["--resync"]);
        let kept: &[_] = if mode == "APPEND_ONLY" { &["1", "2", "3"] } else { &["2", "3"] };
        assert_eq!(site.rows(&["id"]), kept);
        assert_eq!(site.run(), NOTHING);
    }
}

#[test]
fn a_role_that_was_always_filtered_keeps_working() {
    let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1");
    scene.sql(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t USING (id > 1)",
    );
    assert_eq!(scene.sql(THREE).run(), [2, 0, 0]);
    assert_eq!(scene.sql("DELETE FROM t WHERE id = 2").run(), [0, 0, 1]);
    assert_eq!(scene.sql("ALTER POLICY some_rows ON t USING (true)").run(), [1, 0, 0]);
}

#[test]
fn a_policy_that_narrows_with_no_edit_stops_the_run() {
    for (policy, narrowing) in [
        (
            "ok(id)",
            "CREATE OR REPLACE FUNCTION ok(int) RETURNS boolean LANGUAGE sql AS 'SELECT $1 > 1'",
        ),
        ("id > current_setting('app.least')::int", "ALTER ROLE reader SET app.least = 1"),
        ("EXISTS (SELECT FROM allowed)", "DELETE FROM allowed"),
    ] {
        let mut scene = Scene::new(Dbms::Postgres, "SCD_TYPE_1");
        let role = scene.db.name.clone();
        scene.sql(&format!(
            "CREATE FUNCTION ok(int) RETURNS boolean LANGUAGE sql AS 'SELECT true';
             CREATE TABLE allowed AS SELECT 1 AS one; ALTER ROLE {role} SET app.least = 0;
             ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t USING ({policy})"
        ));
        assert_eq!(scene.sql(THREE).run(), [3, 0, 0]);
        scene.sql(&narrowing.replace("reader", &role)).refuses("VIEW_NARROWED", &["--resync"]);
    }
}
