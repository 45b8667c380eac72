//! A connection that breaks at each step of a pass in turn.

use query_connector::Start;
use tests::Dbms;

use crate::scene::Scene;

on!(servers: a_pass_is_whole_or_can_be_tried_again);

fn a_pass_is_whole_or_can_be_tried_again(dbms: Dbms) {
    let mut scene = Scene::new(dbms, "SCD_TYPE_1");
    let proxy = scene.behind_proxy();
    scene.sql("INSERT INTO t VALUES (-1, 'first', now())").run();
    let mut failures = Vec::new();
    for step in 0.. {
        scene.sql(&format!("INSERT INTO t VALUES ({step}, 'new', now())"));
        proxy.cut_at_steps([step]);
        let changes = scene.try_run(Start::Normal).unwrap_or_else(|error| {
            if !error.is_retryable() {
                failures.push(format!("cut at {step}: {error:?}"));
            }
            scene.try_run(Start::Normal).unwrap()
        });
        assert_eq!([changes.inserted, changes.updated, changes.deleted], [1, 0, 0], "at {step}");
        if proxy.faults() <= step {
            assert!(step >= 10, "a login and a query take more than {step} steps");
            assert_eq!(scene.rows("id").len(), step + 2);
            break;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
