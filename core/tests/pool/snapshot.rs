//! What the pool shows of itself.

use mcpool_core::pool::{ConnectionStatus, EntryState, Options};
use mcpool_core::{BudgetMode, BudgetPolicy};
use serde_json::{json, to_value};

use crate::scene::{A, A2, B, Scene, over};

#[test]
fn refs_count_sessions_that_hold_a_lease() {
    let mut scene = Scene::holding(A);
    scene
        .acquire(2, A, "grant")
        .on(&format!("acquire lease=3 session=1 {A}"), "grant");
    let entry = json!({
        "entryIndex": 0, "refs": 2, "status": "connected",
        "state": "active", "generation": 0, "pooled": true, "calls": 0,
    });
    assert_eq!(
        to_value(scene.pool.snapshot()).unwrap(),
        json!({
            "total": 1, "subprocessCount": 1,
            "byName": {"a": {"status": "connected", "entryCount": 1, "entrySummary": [entry]}},
        })
    );
}

#[test]
fn each_phase_has_its_status_and_only_running_stdio_servers_are_subprocesses() {
    use {ConnectionStatus::*, EntryState::*};
    let (mut starting, mut closing) = (Scene::new(), Scene::idle());
    starting.acquire(1, A, "spawn");
    closing.after(30_000, "close");
    for (scene, expected) in [
        (starting, (Connecting, Spawning, 1)),
        (Scene::holding(&over("http")), (Connected, Active, 0)),
        (Scene::idle(), (Connected, Draining, 1)),
        (Scene::crashed(), (Connecting, Reconnecting, 0)),
        (closing, (Disconnected, Closing, 1)),
    ] {
        let snapshot = scene.pool.snapshot();
        let entry = &snapshot.by_name["a"].entry_summary[0];
        assert_eq!(
            (entry.status, entry.state, snapshot.subprocess_count),
            expected
        );
    }
}

#[test]
fn a_name_has_the_best_status_of_its_entries_and_goes_with_the_last() {
    let mut scene = Scene::new();
    scene
        .acquire(1, A, "spawn")
        .start(2, A2)
        .acquire(3, B, "spawn")
        .on("gone spawn=3", "close; refuse; remove");
    let names = scene.pool.snapshot().by_name;
    assert_eq!(names.keys().collect::<Vec<_>>(), ["a"]);
    assert_eq!(
        (names["a"].status, names["a"].entry_count),
        (ConnectionStatus::Connected, 2)
    );
}

#[test]
fn a_name_that_the_budget_refused_says_so() {
    let budget = BudgetPolicy::new(Some(0), Some(BudgetMode::Enforce)).unwrap();
    let mut scene = Scene::with(Options {
        budget,
        ..Options::default()
    });
    scene.acquire(1, A, "refuse budget; emit refused-batch");
    assert_eq!(
        to_value(&scene.pool.snapshot().by_name["a"]).unwrap(),
        json!({
            "status": "disconnected", "entryCount": 0, "entrySummary": [],
            "disabledReason": "budget", "errorKind": "budget_exhausted",
        })
    );
}
