//! `weir run` into Spark: transforms, settings, changing columns and other formats.

use tests::{Database, Dbms, Ran};

use crate::scene::{Scene, remote, run};

fn customers() -> (Database, String) {
    let mut database = Database::new(Dbms::Postgres);
    database.run(
        "CREATE TABLE t (id int PRIMARY KEY, code text, gone boolean, at timestamp);
         INSERT INTO t VALUES (1, '7', false, '2025-03-09 02:30:00.000001'), (2, 'x', false, '2025-03-09')",
    );
    let source = format!("query: {{url: '{}', source_table: t, cursor_column: at", database.url);
    (database, source)
}

#[test]
fn a_transform_joins_a_table_under_the_sessions_settings() {
    let scene = Scene::on(&remote());
    let (mut database, source) = customers();
    let source = format!("{source}, deletion_condition: gone}}");
    let transform = "SELECT b.id, int(code) AS n, name FROM batch AS b JOIN names USING (id)";
    let names = format!("names_{}", fastrand::u64(..));
    scene.execute(&format!(
        "CREATE VIEW {names} AS SELECT * FROM VALUES (1, 'one'), (2, 'two') AS v (id, name)"
    ));
    let pipeline = |ansi: bool| {
        let more = format!(
            ", transform: '{}', conf: {{spark.sql.ansi.enabled: {ansi}}}",
            transform.replace("names", &names)
        );
        scene.pipeline("t", &source, &scene.sink("t", &more))
    };
    Ran::of(&mut pipeline(true)).failed(1, &["CAST_INVALID_INPUT"]);
    run(&mut pipeline(false));
    let all = format!("SELECT * FROM {}", scene.table("t"));
    assert_eq!(scene.sql(&all), ["1 7 one", "2 null two"]);
    database.run("UPDATE t SET gone = id = 1, code = '8', at = '2025-03-10'");
    assert!(run(&mut pipeline(true)).contains("inserted 0, updated 1, deleted 1"));
    assert_eq!(scene.sql(&all), ["2 8 two"]);
}

#[test]
fn a_table_gains_columns_and_a_full_refresh_retypes_them() {
    let scene = Scene::on(&remote());
    let (mut database, source) = customers();
    let mut pipeline = scene.pipeline("t", &format!("{source}}}"), &scene.sink("t", ""));
    let all = format!("SELECT id, at, n FROM {}", scene.table("t"));
    run(&mut pipeline);
    database.run("ALTER TABLE t ADD n int; UPDATE t SET n = 5 WHERE id = 1");
    run(&mut pipeline);
    assert_eq!(scene.sql(&all), ["1 2025-03-09T02:30:00.000001 5", "2 2025-03-09T00:00:00 null"]);
    database.run("ALTER TABLE t ALTER n TYPE boolean USING n > 0; DELETE FROM t WHERE id = 2");
    Ran::of(&mut pipeline).failed(1, &["INCOMPATIBLE_COLUMN_TYPE_CHANGE"]);
    run(pipeline.arg("--full-refresh"));
    assert_eq!(scene.sql(&all), ["1 2025-03-09T02:30:00.000001 true"]);
}

#[test]
fn another_format_is_at_least_once_and_says_so() {
    let scene = Scene::on(&remote());
    let (_database, source) = customers();
    let table = format!("plain_{}", fastrand::u64(..));
    let sink = format!("spark: {{remote: '{}', table: {table}, format: parquet}}", scene.remote);
    Ran::of(&mut scene.pipeline("t", &format!("{source}}}"), &sink)).failed(1, &["by key"]);
    let mut appending = scene.pipeline("t", &format!("{source}, scd_type: APPEND_ONLY}}"), &sink);
    assert!(Ran::of(&mut appending).succeeded().stderr.contains("at-least-once"));
    run(&mut appending);
    assert_eq!(scene.sql(&format!("SELECT id FROM {table}")), ["1", "2"]);
}

#[test]
fn a_table_that_something_else_filled_is_refused_until_it_is_adopted() {
    let scene = Scene::on(&remote());
    let (_database, source) = customers();
    let source = format!("{source}, include_columns: [id]}}");
    let sink = scene.sink("t", "");
    let table = scene.table("t");
    scene.execute(&format!(
        "CREATE TABLE {table} USING delta AS SELECT 9 AS id, timestamp_ntz '2020-01-01' AS at"
    ));
    let mut pipeline = scene.pipeline("t", &source, &sink);
    let ids = format!("SELECT id FROM {table}");
    Ran::of(&mut pipeline).failed(1, &["FOREIGN_ROWS", "--adopt"]);
    assert_eq!(scene.sql(&ids), ["9"]);
    run(pipeline.arg("--adopt"));
    assert_eq!(scene.sql(&ids), ["1", "2", "9"]);
    let mut renamed = scene.pipeline("renamed", &source, &sink);
    Ran::of(&mut renamed).failed(1, &["PIPELINE_MISMATCH"]);
    Ran::of(renamed.arg("--dry-run")).failed(1, &["PIPELINE_MISMATCH"]);
}

#[test]
fn a_transformed_table_follows_its_source_and_a_full_refresh_retypes_it() {
    let scene = Scene::on(&remote());
    let (mut database, source) = customers();
    let sink = scene.sink("t", ", transform: 'SELECT id, code FROM batch WHERE NOT gone'");
    let source = format!("{source}, sweep_interval: 0}}");
    let mut pipeline = scene.pipeline("t", &source, &sink);
    let all = format!("SELECT * FROM {}", scene.table("t"));
    run(&mut pipeline);
    database.run(
        "DELETE FROM t WHERE id = 1; UPDATE t SET gone = true WHERE id = 2;
         INSERT INTO t VALUES (3, '3', false, '2020-01-01')",
    );
    assert!(run(&mut pipeline).contains("inserted 1, updated 0, deleted 2"));
    assert_eq!(scene.sql(&all), ["3 3"]);
    database
        .run("DELETE FROM t WHERE id = 2; ALTER TABLE t ALTER code TYPE int USING code::int + 1");
    Ran::of(&mut pipeline).failed(1, &["INCOMPATIBLE_COLUMN_TYPE_CHANGE", "--full-refresh"]);
    let refreshed = run(scene.pipeline("t", &source, &sink).arg("--full-refresh"));
    assert!(refreshed.contains("inserted 1, updated 0, deleted 1"), "{refreshed}");
    assert_eq!(scene.sql(&format!("SELECT code + 1 FROM ({all})")), ["5"]);
    assert!(run(&mut pipeline).contains("inserted 0, updated 0, deleted 0"));
}

#[test]
fn a_transformed_table_gets_no_row_twice_however_full_the_lookback() {
    let scene = Scene::on(&remote());
    let (mut database, source) = customers();
    database
        .run("INSERT INTO t SELECT n, 'x', false, '2025-03-10' FROM generate_series(3, 5000) n");
    let sink = scene.sink("t", ", transform: 'SELECT id FROM batch'");
    let mut pipeline = scene.pipeline("t", &format!("{source}, scd_type: APPEND_ONLY}}"), &sink);
    run(&mut pipeline);
    database.run("INSERT INTO t VALUES (5001, 'x', false, '2025-03-10')");
    run(&mut pipeline);
    let counts = format!("SELECT count(*), count(DISTINCT id) FROM {}", scene.table("t"));
    assert_eq!(scene.sql(&counts), ["5001 5001"]);
}

#[test]
fn renamed_excluded_and_dropped_columns_leave_no_stale_value() {
    let scene = Scene::on(&remote());
    let (mut database, source) = customers();
    let table = scene.table("t");
    let sink = scene.sink("t", "");
    database
        .run("ALTER TABLE t ADD email text DEFAULT 'a@example.com', ADD note text DEFAULT 'old'");
    scene.execute(&format!(
        "CREATE TABLE {table} (id int, code string, own string, at timestamp_ntz) USING delta PARTITIONED BY (code)"
    ));
    run(&mut scene.pipeline("t", &format!("{source}}}"), &sink));
    scene.execute(&format!("UPDATE {table} SET own = 'mine'"));
    database.run(
        "ALTER TABLE t RENAME code TO label; ALTER TABLE t DROP note, ADD code int;
         UPDATE t SET code = 5 WHERE id = 1",
    );
    let source = format!("{source}, exclude_columns: [email]}}");
    let ran = Ran::of(&mut scene.pipeline("t", &source, &sink)).succeeded();
    assert!(ran.stdout.contains("updated 1") && ran.stderr.contains("VACUUM"), "{ran:?}");
    assert_eq!(
        scene.sql(&format!("SELECT * EXCEPT (at, gone) FROM {table}")),
        ["1 7 mine null 5", "2 x mine old null"]
    );
    assert!(scene.folder.path().join("t/label=7").is_dir(), "it is still partitioned");

    database.run("UPDATE t SET label = '8' WHERE id = 1");
    run(scene.pipeline("t", &source, &sink).arg("--full-refresh"));
    assert!(scene.folder.path().join("t/label=8").is_dir(), "also with the source's columns");
}
