//! `tables: "*"`, and a schema whose tables come and go.

use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};
use tests::{Database, Dbms, Ran, Running, wait_for};

use crate::scene::{Scene, rows};
use crate::site::truncate;

on!(servers: a_schema_from_init_is_followed_through_a_day_of_changes);

/// A pipeline of `tables`, whose lake is the scene's folder `t`.
fn scene(dbms: Dbms, tables: Value, names: &[&str]) -> Scene {
    let settings = json!({"source_table": null, "cursor_column": null, "tables": tables});
    let mut scene = Scene::of(Database::new(dbms)).set(settings);
    for name in names {
        create(&mut scene, name);
    }
    scene
}

fn create(scene: &mut Scene, name: &str) {
    scene.sql(&format!(
        "CREATE TABLE \"{name}\" (id int PRIMARY KEY, v text); INSERT INTO \"{name}\" VALUES (1, 'plain')"
    ));
}

fn landed(scene: &Scene) -> Vec<String> {
    let folders = scene.table().read_dir().into_iter().flatten().flatten();
    let tables = folders.filter(|folder| folder.path().join("_delta_log").exists());
    let mut names: Vec<_> =
        tables.map(|folder| folder.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn a_schema_from_init_is_followed_through_a_day_of_changes(dbms: Dbms) {
    let mut db = Database::new(dbms);
    let folder = tempfile::tempdir().unwrap();
    let weir = |arguments: &[&str]| {
        let mut command = Command::new(tests::weir());
        command.current_dir(&folder).args(arguments).env("WEIR_DB_PASSWORD", Database::PASSWORD);
        Ran::of(&mut command).succeeded()
    };
    for name in ["loans", "t", "old_name", "dropped"] {
        db.run(&format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, v text, updated_at date);
             INSERT INTO {name} VALUES (1, 'a', '2025-01-01'), (2, 'b', '2025-01-02')"
        ));
    }
    db.run("CREATE TABLE notes (id int, v text); INSERT INTO notes VALUES (1, 'a'), (1, 'a')");
    db.run("CREATE VIEW recent AS SELECT id FROM notes");
    if dbms == Dbms::Postgres {
        db.run(&format!("CREATE TABLE salaries (id int); REVOKE ALL ON salaries FROM {}", db.name));
        db.run("CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts DEFAULT");
    }
    weir(&["init", &db.url]);
    weir(&["run", "weir.yaml"]);
    for absent in ["recent", "salaries", "part"] {
        assert!(!folder.path().join("lake").join(absent).exists(), "{absent}");
    }

    db.run("DELETE FROM loans WHERE id = 1; DELETE FROM notes; INSERT INTO notes VALUES (3, 'c')");
    db.run(&format!("{}; INSERT INTO t VALUES (2, 'again', '2024-01-01')", truncate(dbms)));
    db.run("CREATE TABLE fresh (id int PRIMARY KEY, v text); INSERT INTO fresh VALUES (7, 'g')");
    db.run("ALTER TABLE old_name RENAME TO new_name; DROP TABLE dropped");
    let said = weir(&["run", "weir.yaml", "--json"]).stdout;
    let lines: Vec<Value> = said.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |table: &str| lines.iter().find(|line| line["table"] == table).unwrap();
    for (table, figure, value) in [
        ("loans", "deleted", json!(1)),
        ("t", "updated", json!(1)),
        ("fresh", "inserted", json!(1)),
        ("new_name", "inserted", json!(2)),
        ("old_name", "gone", json!(true)),
        ("dropped", "gone", json!(true)),
    ] {
        assert_eq!(of(table)[figure], value, "{said}");
    }
    let stored = |table: &str| rows(&folder.path().join("lake").join(table), "id, v", "true");
    for table in ["loans", "t", "notes", "fresh", "new_name"] {
        assert_eq!(stored(table), db.run(&format!("SELECT id, v FROM {table} ORDER BY id")));
    }
    assert_eq!(stored("dropped"), ["1 a", "2 b"]);
}

#[test]
fn a_running_pipeline_finds_a_new_table_and_reports_a_dropped_one_once() {
    let mut scene = scene(Dbms::Sqlite, json!("*"), &["first", "second"]);
    let running = Running::start(scene.command().args(["--every", "50ms"]));
    wait_for("the load", || running.printed().0.contains("2 tables"));
    create(&mut scene, "third");
    scene.sql("DROP TABLE second");
    wait_for("the report", || running.printed().0.contains("second: was dropped"));
    create(&mut scene, "zenith");
    wait_for("a further round", || running.printed().0.contains("zenith: "));
    let said = running.stop(Signal::TERM).succeeded().stdout;
    assert_eq!(said.matches("was dropped").count(), 1, "{said}");
    assert_eq!(landed(&scene), ["first", "second", "third", "zenith"]);
}

#[test]
fn a_table_takes_the_settings_of_each_item_that_matches_it() {
    let tables = json!([
        "*",
        {"source_table": "user*", "column_expressions": {"v": "'hidden'"}},
        {"source_table": "users", "destination_table": "people"},
        "orders",
    ]);
    let names = ["orders", "tmp_1", "users", "users_old"];
    let scene = scene(Dbms::Sqlite, tables, &names).set(json!({"exclude_tables": ["tmp_*"]}));
    Ran::of(&mut scene.command()).succeeded();
    assert_eq!(landed(&scene), ["orders", "people", "users_old"]);
    let values =
        landed(&scene).into_iter().flat_map(|name| rows(&scene.table().join(name), "v", "true"));
    assert_eq!(values.collect::<Vec<_>>(), ["plain", "hidden", "hidden"]);
}

#[test]
fn no_table_lands_past_its_mask_or_its_exclusion_under_another_name() {
    let masked =
        |name: &str| json!(["*", {"source_table": name, "column_expressions": {"v": "''"}}]);
    let mut renamed = scene(Dbms::Sqlite, masked("users"), &["users"]);
    renamed.sql("CREATE TABLE orders (id int PRIMARY KEY)");
    Ran::of(&mut renamed.command()).succeeded();
    renamed.sql("ALTER TABLE users RENAME TO people");
    let ran = Ran::of(&mut renamed.command()).failed(1, &["TABLE_HELD_BACK", "people", "users"]);
    assert!(ran.stdout.contains("orders: "), "{ran:?}");
    assert_eq!(landed(&renamed), ["orders", "users"]);

    let mut in_its_schema = masked("users");
    in_its_schema[1]["source_schema"] = "public".into();
    in_its_schema[1]["destination_table"] = "masked".into();
    for (dbms, tables, excluded, said) in [
        (Dbms::Sqlite, masked("usres"), json!(null), "TABLE_HELD_BACK"),
        (Dbms::Sqlite, masked("usr*"), json!(null), "TABLE_HELD_BACK"),
        (Dbms::Sqlite, masked("Users"), json!(null), "are one table"),
        (Dbms::Postgres, in_its_schema, json!(null), "are one table"),
        (Dbms::Sqlite, json!("*"), json!(["usres"]), "TABLE_HELD_BACK"),
        (Dbms::Sqlite, json!("*"), json!(["Us*"]), "TABLE_HELD_BACK"),
        (Dbms::Sqlite, json!("x*"), json!(null), "matches no table"),
    ] {
        let scene = scene(dbms, tables, &["users"]).set(json!({"exclude_tables": excluded}));
        Ran::of(&mut scene.command()).failed(1, &[said]);
        assert_eq!(landed(&scene), [""; 0], "{}", scene.config);
    }
}

#[test]
fn a_table_with_the_columns_of_a_masked_one_is_held_back() {
    for change in [
        "CREATE TABLE other AS SELECT * FROM users",
        "CREATE TABLE other (more int) INHERITS (users)",
        "ALTER TABLE users_parts DETACH PARTITION part; ALTER TABLE part RENAME TO other",
        "ALTER TABLE users_cards RENAME TO other",
        "CREATE TABLE other AS SELECT 1 AS batch, v, id FROM users; ALTER TABLE users ADD age int",
    ] {
        let mask = json!({"source_table": "users*", "column_expressions": {"v": "''"}});
        let mut scene = scene(Dbms::Postgres, json!(["*", mask]), &["users"]);
        scene.sql(
            "CREATE TABLE users_cards (number int, v text);
             CREATE TABLE users_parts (day int, v text) PARTITION BY LIST (day);
             CREATE TABLE part PARTITION OF users_parts DEFAULT",
        );
        Ran::of(&mut scene.command()).succeeded();
        scene.sql(change).sql("CREATE TABLE orders (total int, v text)");
        Ran::of(&mut scene.weir("check")).failed(1, &[]);
        Ran::of(&mut scene.command()).failed(1, &["TABLE_HELD_BACK", "resembles users"]);
        Ran::of(scene.weir("verify").arg("--repair")).failed(1, &["TABLE_HELD_BACK"]);
        assert_eq!(landed(&scene), ["orders", "users", "users_cards", "users_parts"], "{change}");

        scene.config["tables"].as_array_mut().unwrap().push("other".into());
        Ran::of(&mut scene.command()).succeeded();
        assert!(landed(&scene).contains(&"other".to_owned()));
    }
}

#[test]
fn a_copy_of_a_filtered_or_excluded_table_is_held_back_and_its_original_is_not() {
    let filtered = json!({"source_table": "docs", "row_filter": "public = 1"});
    let mut scene = scene(Dbms::Sqlite, json!(["*", filtered]), &["orders", "orders_old"])
        .set(json!({"exclude_tables": ["orders_old", "tokens"]}));
    scene.sql(
        "CREATE TABLE docs (id int, v text, public int); CREATE TABLE drafts AS SELECT * FROM docs;
         CREATE TABLE tokens (token text); CREATE TABLE tokens_bak AS SELECT * FROM tokens",
    );
    Ran::of(&mut scene.command()).failed(1, &["drafts: it is not", "tokens_bak: it is not"]);
    assert_eq!(landed(&scene), ["docs", "orders"]);
}

#[test]
fn a_narrow_backup_is_held_back_with_every_column_that_it_would_show() {
    let tables = json!([
        "*",
        {"source_table": "customer", "exclude_columns": ["email"]},
        {"source_table": "staff", "exclude_columns": ["password"]},
    ]);
    let mut scene = scene(Dbms::Sqlite, tables, &[]).set(json!({"exclude_tables": ["tag"]}));
    scene.sql(
        "CREATE TABLE customer (id int, email text);
         CREATE TABLE staff (id int, email text, password text, a int, b int, c int);
         CREATE TABLE staff_bak AS SELECT id, email, password FROM staff;
         CREATE TABLE tag (tag_id int); CREATE TABLE film_tag (film_id int, tag_id int)",
    );
    Ran::of(&mut scene.command()).failed(1, &["staff_bak: it", "[\"email\"]", "[\"password\"]"]);
    assert_eq!(landed(&scene), ["customer", "film_tag", "staff"]);
}

#[test]
fn a_masked_table_does_not_land_under_the_name_of_one_that_was_loaded() {
    let mask = json!({"source_table": "users", "column_expressions": {"v": "''"}});
    let mut scene = scene(Dbms::Sqlite, json!(["*", mask]), &["users"]);
    Ran::of(&mut scene.sql("CREATE TABLE plain (id int PRIMARY KEY)").command()).succeeded();
    scene.sql("DROP TABLE plain; ALTER TABLE users RENAME TO plain");
    Ran::of(&mut scene.command()).failed(1, &["plain: its new columns"]);
    assert_eq!(rows(&scene.table().join("plain"), "id", "true"), [""; 0]);
}

#[test]
fn an_excluded_table_that_is_renamed_does_not_land_in_a_running_pipeline() {
    let mut scene = scene(Dbms::Sqlite, json!("*"), &["orders", "secrets"])
        .set(json!({"exclude_tables": ["secrets"]}));
    let running = Running::start(scene.command().args(["--every", "50ms"]));
    wait_for("the load", || running.printed().0.contains("orders: "));
    scene.sql("ALTER TABLE secrets RENAME TO vault");
    create(&mut scene, "fresh");
    wait_for("the refusal", || running.printed().1.contains("fresh: it is not loaded"));
    scene.sql("ALTER TABLE vault RENAME TO secrets");
    wait_for("the new table", || running.printed().0.contains("fresh: "));
    wait_for("the recovery", || running.printed().1.contains("is working again"));
    let said = running.stop(Signal::TERM).succeeded().stdout;
    assert!(!said.contains("vault"), "it has no rows that stay: {said}");
    assert_eq!(landed(&scene), ["fresh", "orders"]);
}

#[test]
fn no_table_takes_rows_from_a_database_that_another_shows_to_be_the_wrong_one() {
    let mut first = scene(Dbms::Sqlite, json!("*"), &["same", "t"]);
    first.sql("CREATE TABLE empty (id int PRIMARY KEY, v text)");
    Ran::of(&mut first.command()).succeeded();
    let mut second = scene(Dbms::Sqlite, json!("*"), &["empty", "extra", "same", "t"]);
    second.sql("UPDATE t SET v = 'other'; INSERT INTO same VALUES (2, 'other')");
    first.config["url"] = second.db.url.clone().into();
    let said = ["SOURCE_CHANGED", "no table was changed"];
    Ran::of(&mut first.command()).failed(1, &said);
    Ran::of(first.command().arg("--dry-run")).failed(1, &said);
    Ran::of(first.weir("verify").arg("--repair")).failed(1, &said);
    assert_eq!(landed(&first), ["empty", "same", "t"]);
    let count = |table: &str| rows(&first.table().join(table), "id", "true").len();
    assert_eq!([count("empty"), count("same")], [0, 1]);

    Ran::of(first.command().arg("--resync")).succeeded();
    assert_eq!([count("empty"), count("same"), count("extra")], [1, 2, 1]);
}

#[test]
fn a_table_that_cannot_land_is_named_with_its_cure_and_stops_no_other() {
    let mut scene = scene(Dbms::Postgres, json!("*"), &["orders"]);
    Ran::of(&mut scene.command()).succeeded();
    for name in ["Orders", "salaries"] {
        create(&mut scene, name);
    }
    scene.sql(&format!("REVOKE ALL ON salaries FROM {}", scene.db.name));
    let ran = Ran::of(&mut scene.command()).failed(1, &["letter case", "Grant the user SELECT"]);
    assert!(ran.stdout.contains("orders: "), "{ran:?}");
    let tables = json!(["*", {"source_table": "Orders", "destination_table": "orders_2"}]);
    let scene = scene.set(json!({"tables": tables, "exclude_tables": ["salaries"]}));
    Ran::of(&mut scene.command()).succeeded();
    assert_eq!(landed(&scene), ["orders", "orders_2"]);
}
