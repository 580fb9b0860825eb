//! Servers that die, and the events that say so.

use std::time::Duration;

use mcpool_smol::report::Cause;
use mcpool_smol::{AcquireError, Builder, CallError, EntryOptions, Pool, Transport};
use serde_json::json;

use crate::fixture::wait_until;
use crate::world::*;

on_both_runtimes![
    open_calls_are_interrupted_and_a_new_call_reconnects,
    an_entry_reconnects_by_itself_and_health_restores_its_attempts,
    with_no_attempt_left_failed_comes_before_the_lease_ends,
    an_idle_server_that_dies_is_evicted,
    a_slow_or_dead_subscriber_harms_no_other,
];

/// How the end of a server that a test has killed is worded. Windows has only exit codes.
const KILLED: &str = match cfg!(windows) {
    true => "the server exited with status",
    false => "the server was killed by signal 9",
};

fn reconnecting(builder: Builder, reconnect_attempts: u32) -> Pool {
    let options = EntryOptions {
        reconnect_attempts,
        reconnect_delay: HOUR,
        ..EntryOptions::for_transport(Transport::Stdio)
    };
    builder.entry_options(Transport::Stdio, options).build()
}

fn open_calls_are_interrupted_and_a_new_call_reconnects(world: &World) {
    let pool = reconnecting(world.builder(), 1);
    let mut events = pool.entry_events();
    let [(_a, waiter), (_b, other)] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    let open = begin(tool(&waiter, "echo", json!({"gate": "never"})));
    world.await_held("never").kill();
    let Err(CallError::Interrupted(failure)) = wait(open) else {
        panic!("the call was not interrupted")
    };
    assert_eq!(
        (&*failure.server, failure.entry_index, failure.generation),
        ("echo", 0, 0)
    );
    let reason = failure.cause.to_string();
    assert!(matches!(failure.cause, Cause::Exited(_)) && reason.starts_with(KILLED));
    let new = server(&other);
    assert_eq!(server(&waiter), new);
    assert_eq!(world.journal().by(new).received("tools/call").len(), 2);
    assert_eq!(
        [(); 2].map(|()| next_event(&mut events)),
        [
            json!({"serverName": "echo", "entryIndex": 0, "generation": 0, "kind": "disconnected",
                   "reason": reason}),
            json!({"serverName": "echo", "entryIndex": 0, "generation": 1, "kind": "reconnected"}),
        ]
    );
}

fn an_entry_reconnects_by_itself_and_health_restores_its_attempts(world: &World) {
    let (builder, clock) = world.clocked();
    let pool = reconnecting(builder, 1);
    let mut events = pool.entry_events();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    for _ in 0..2 {
        server(&lease).kill();
        assert_eq!(next_event(&mut events)["kind"], "disconnected");
        wait_until("the close", || entries(&pool, "echo")[0].pid.is_none());
        clock.advance(HOUR);
        assert_eq!(next_event(&mut events)["kind"], "reconnected");
        clock.advance(Duration::from_secs(60));
    }
    assert_eq!(lease.connection().unwrap().generation, 2);
}

fn with_no_attempt_left_failed_comes_before_the_lease_ends(world: &World) {
    let (pool, config) = (reconnecting(world.builder(), 0), world.config(&[]));
    let mut events = pool.entry_events();
    let (session, lease) = join(&pool, "echo", &config);
    let mut notifications = lease.notifications();
    server(&lease).kill();
    assert!(wait(notifications.recv()).is_none());
    let last = json!(std::iter::from_fn(|| events.try_recv()).last());
    assert_eq!(last["kind"], "failed");
    assert!(last["lastError"].as_str().unwrap().contains(KILLED));
    assert!(!lease.is_active() && lease.tools().is_empty());
    let error = wait(tool(&lease, "echo", json!({}))).unwrap_err();
    assert!(matches!(
        error,
        CallError::Unavailable(AcquireError::Start(_))
    ));
    let again = wait(session.acquire("echo", &config)).unwrap();
    assert_eq!(again.connection().unwrap().entry_index, 1);
}

fn an_idle_server_that_dies_is_evicted(world: &World) {
    let pool = world.builder().drain_delay(HOUR).build();
    let idle = server(&join(&pool, "echo", &world.config(&[])).1);
    idle.kill();
    await_empty(world, &pool);
    assert_eq!(world.journal().spawns(), [idle]);
}

fn a_slow_or_dead_subscriber_harms_no_other(world: &World) {
    let budget = mcpool_smol::BudgetPolicy::new(Some(0), Some(mcpool_smol::BudgetMode::Enforce));
    let pool = world.builder().budget(budget.unwrap()).build();
    let [mut slow, dead, mut keen] = [(); 3].map(|()| pool.budget_events());
    drop(dead);
    let (session, config) = (pool.session(), world.config(&[]));
    for name in (0..1030).map(|number| number.to_string()) {
        wait(session.acquire(&name, &config)).unwrap_err();
        assert_eq!(json!(keen.try_recv())["servers"], json!([name]));
    }
    assert_eq!((slow.missed(), keen.missed()), (6, 0));
    assert_eq!(json!(slow.try_recv())["servers"], json!(["6"]));
    drop(pool);
    assert!(wait(keen.recv()).is_none());
}
