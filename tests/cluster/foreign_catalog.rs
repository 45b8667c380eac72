//! Spark's catalogs as a source: on the cluster, and through Weir.

use std::process::Command;

use tests::{Database, Dbms, FaultProxy, is_full_scale, weir};
use xtask::spark_server::SparkOptions;
use xtask::spark_workers::SparkWorkers;

use crate::scene::{Scene, remote, run};

#[test]
fn lakeflows_json_runs_on_two_workers_and_no_row_reaches_weir() {
    let mut database = Database::new(Dbms::Postgres);
    database.run(
        "CREATE SCHEMA depot; CREATE SCHEMA sensors;
         CREATE TABLE depot.vans (van_id int, plate text, revision int, changed_at timestamptz);
         CREATE TABLE sensors.fuel (reading_id bigserial, note text);
         INSERT INTO depot.vans VALUES (1, 'a', 1, '2025-03-01'), (2, 'b', 1, '2025-03-01');
         INSERT INTO sensors.fuel (note) VALUES ('first')",
    );
    let options = SparkOptions::from_xtask()
        .unwrap()
        .for_tiny_tables()
        .conf(
            "spark.sql.catalog.fleet_fed",
            "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog",
        )
        .conf(
            "spark.sql.catalog.fleet_fed.url",
            &format!("jdbc:postgresql://{}", database.url.rsplit('@').next().unwrap()),
        )
        .conf("spark.sql.catalog.fleet_fed.driver", "org.postgresql.Driver")
        .conf("spark.sql.catalog.fleet_fed.user", &database.name)
        .conf("spark.sql.catalog.fleet_fed.password", Database::PASSWORD);
    let (workers, options) = SparkWorkers::start(options, 2).unwrap();
    let server = options.start().unwrap();
    let scene = Scene::on(&server.remote());
    let proxy = FaultProxy::start(server.remote().trim_start_matches("sc://"));
    let mut command = Command::new(weir());
    command
        .args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/cluster/fleet.json"), "--lake"])
        .arg(scene.folder.path());
    command.arg("--connection").arg(format!("fleet_fed=sc://{}", proxy.address()));

    run(&mut command);
    let small = proxy.bytes_to_clients();
    let count = if is_full_scale() { 1_000_000 } else { 100_000 };
    database.run(&format!(
        "UPDATE depot.vans SET plate = 'c', revision = 2, changed_at = '2025-03-02' WHERE van_id = 2;
         INSERT INTO sensors.fuel (note) SELECT md5(n::text) FROM generate_series(2, {count}) AS n"
    ));
    run(&mut command);
    let large = proxy.bytes_to_clients() - small;

    let vans = format!(
        "SELECT van_id, plate, __START_AT, __END_AT FROM {}",
        scene.table("lake/history/vans")
    );
    assert_eq!(scene.sql(&vans), ["1 a 1 null", "2 b 1 2", "2 c 2 null"]);
    let fuel = format!(
        "SELECT count(*), count(DISTINCT reading_id) FROM {}",
        scene.table("lake/sensors/fuel")
    );
    assert_eq!(scene.sql(&fuel), [format!("{count} {count}")]);
    println!("bytes that reached Weir: {small} for 3 rows, {large} for {count}");
    // A tenth of what the notes alone take; the rest is Spark's reports of progress.
    assert!(large < small + 320_000, "{small} bytes, then {large}");
    assert_eq!(workers.busy(), 2);
}

#[test]
fn a_spark_table_lands_the_same_on_the_cluster_and_through_weir() {
    let scene = Scene::on(&remote());
    let table = scene.table("source");
    scene.execute(&format!(
        "CREATE TABLE {table} USING delta AS SELECT id, tinyint(1) AS n, false AS gone, map('k', id) AS m, \
         array(1.5D) AS a, TIMESTAMP '2025-03-01 09:00:00.000600Z' AS at FROM range(1, 5, 1, 1)"
    ));
    let source = format!(
        "query: {{url: '{}', source_schema: delta, source_table: '{}/source', cursor_column: at, primary_keys: [id], \
         deletion_condition: gone, hard_deletion_sync_min_interval_in_seconds: 0}}",
        scene.remote,
        scene.folder.path().display()
    );
    let mut pipelines = [
        scene.pipeline("there", &source, &scene.sink("there", "")),
        scene.pipeline("here", &source, "delta: {path: here}"),
    ];
    assert!(run(&mut pipelines[0]).contains("read 0, inserted 4"));
    assert!(run(&mut pipelines[1]).contains("read 4, inserted 4"));
    scene.execute(&format!(
        "INSERT OVERWRITE {table} SELECT id, tinyint(id), id = 3, m, a, at FROM {table} WHERE id < 4"
    ));
    for (pipeline, name) in pipelines.iter_mut().zip(["there", "here"]) {
        let said = run(pipeline);
        assert!(said.contains("inserted 0, updated 1, deleted 2"), "{said}");
        assert_eq!(
            scene.sql(&format!("SELECT id, n, m, a, unix_micros(at) FROM {}", scene.table(name))),
            [r#"1 1 {"k":1} [1.5] 1740819600000600"#, r#"2 2 {"k":2} [1.5] 1740819600000600"#]
        );
    }
}

#[test]
fn a_pass_on_the_cluster_follows_deletes_and_stops_at_too_many() {
    let scene = Scene::on(&remote());
    let table = scene.table("source");
    scene.execute(&format!(
        "CREATE TABLE {table} USING delta AS SELECT id FROM range(0, 1000, 1, 1)"
    ));
    let source = format!(
        "query: {{url: '{}', source_schema: delta, source_table: '{}/source', cursor_column: id, primary_keys: [id]}}",
        scene.remote,
        scene.folder.path().display()
    );
    let mut pipeline = scene.pipeline("t", &source, &scene.sink("t", ""));
    run(&mut pipeline);
    scene.execute(&format!("DELETE FROM {table} WHERE id < 600"));
    tests::Ran::of(&mut pipeline).failed(1, &["TOO_MANY_DELETES", "600 of 1000"]);
    scene.execute(&format!("INSERT INTO {table} SELECT id FROM range(0, 590, 1, 1)"));
    let said = run(&mut pipeline);
    assert!(said.contains("read 0, inserted 0, updated 0, deleted 10"), "{said}");
}

#[test]
fn a_query_is_masked_on_the_cluster_and_a_failure_shows_no_value() {
    let scene = Scene::on(&remote());
    let pipeline = |expression: &str| {
        let source = format!(
            "query: {{url: '{}', source_query: \"SELECT id, concat(id, '-SECRET') AS v FROM range(1, 3, 1, 1)\", \
             primary_keys: [id], row_filter: \"v LIKE '%T'\", column_expressions: {{v: '{expression}'}}}}",
            scene.remote
        );
        scene.pipeline("masked", &source, &scene.sink("masked", ""))
    };
    run(pipeline("left(v, 2)").arg("--dry-run"));
    assert_eq!(
        scene.folder.path().read_dir().unwrap().count(),
        1,
        "only the pipeline file is there"
    );
    let failed = tests::Ran::of(&mut pipeline("string(raise_error(v))")).failed(1, &["withheld"]);
    assert!(!failed.stderr.contains("SECRET"), "{failed:?}");
    run(&mut pipeline("left(v, 2)"));
    assert_eq!(scene.sql(&format!("SELECT * FROM {}", scene.table("masked"))), ["1 1-", "2 2-"]);
    let versions = scene.versions("masked");
    let said = run(pipeline("left(v, 1)").arg("--dry-run"));
    assert!(said.contains("update 2") && scene.versions("masked") == versions, "{said}");
}

#[test]
fn a_query_reads_the_schema_that_is_named() {
    let scene = Scene::on(&remote());
    let schema = format!("s_{}", uuid::Uuid::new_v4().simple());
    let place = scene.folder.path().join("schema");
    scene.execute(&format!("CREATE SCHEMA {schema} LOCATION '{}'", place.display()));
    scene.execute(&format!("CREATE VIEW {schema}.v AS SELECT 7 AS id"));
    let source = format!(
        "query: {{url: '{}', source_query: SELECT * FROM v, primary_keys: [id], \
         source_catalog: spark_catalog, source_schema: {schema}}}",
        scene.remote
    );
    run(&mut scene.pipeline("t", &source, &scene.sink("t", "")));
    assert_eq!(scene.sql(&format!("SELECT * FROM {}", scene.table("t"))), ["7"]);
}
