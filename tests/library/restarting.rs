//! `restart_by_name`.

use mcpool_smol::{AcquireError, CallError};
use serde_json::json;

use crate::world::*;

on_both_runtimes![
    leases_stay_and_concurrent_restarts_share_one_attempt,
    several_entries_are_reported_by_index,
    a_configured_name_is_started_and_a_disabled_one_torn_down,
];

fn leases_stay_and_concurrent_restarts_share_one_attempt(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&["--stubborn"]));
    let old = server(&lease);
    let restarts = [(); 2].map(|()| begin(pool.restart_by_name("echo", None)));
    crate::fixture::wait_until("a new server", || world.journal().spawns().len() == 2);
    assert!(!old.is_alive());
    for restart in restarts {
        let result = json!(wait(restart));
        let took = result["durationMs"].as_u64().unwrap();
        assert_eq!(result, json!({"restarted": true, "durationMs": took}));
    }
    assert_eq!([old, server(&lease)], *world.journal().spawns());
    let connection = lease.connection().unwrap();
    assert_eq!((connection.entry_index, connection.generation), (0, 1));
}

fn several_entries_are_reported_by_index(world: &World) {
    let pool = world.pool();
    let (_a, sound) = join(&pool, "echo", &world.config(&[]));
    world.open("healthy");
    let (_b, doomed) = join(&pool, "echo", &world.config(&["--fail-unless=healthy"]));
    let untouched = server(&doomed);
    assert!(wait(pool.restart_by_name("echo", Some(0))).restarted());
    assert_eq!(server(&doomed), untouched);
    world.shut("healthy");
    let result = json!(wait(pool.restart_by_name("echo", None)));
    let took = result["entries"][0]["durationMs"].as_u64().unwrap();
    let reason = result["entries"][1]["reason"].as_str().unwrap();
    assert_eq!(
        result,
        json!({"entries": [{"entryIndex": 0, "restarted": true, "durationMs": took},
                           {"entryIndex": 1, "restarted": false, "reason": reason}]})
    );
    assert!(sound.is_active() && !doomed.is_active());
}

fn a_configured_name_is_started_and_a_disabled_one_torn_down(world: &World) {
    let (pool, config) = (world.builder().drain_delay(HOUR).build(), world.config(&[]));
    let restart = |name| json!(wait(pool.restart_by_name(name, None)));
    assert_eq!(restart("a")["reason"], "not_running");
    pool.configure([("a", Some(&config)), ("b", Some(&config))]);
    assert_eq!(restart("a")["restarted"], true);
    let [(_a, disabled), (_b, removed)] = ["a", "b"].map(|name| join(&pool, name, &config));
    assert_eq!(world.journal().spawns().len(), 2);
    pool.configure([("a", None)]);
    for (name, lease) in [("a", disabled), ("b", removed)] {
        assert_eq!(restart(name)["reason"], "disabled");
        let disabled = CallError::Unavailable(AcquireError::Disabled(name.into()));
        assert_eq!(wait(tool(&lease, "echo", json!({}))), Err(disabled));
    }
    await_empty(world, &pool);
    assert_eq!(
        json!(pool.snapshot())["byName"]["a"]["disabledReason"],
        "config"
    );
}
