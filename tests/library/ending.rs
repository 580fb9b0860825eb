//! Draining and dropping a pool.

use std::time::Duration;

use mcpool_smol::{AcquireError, CallError, Keeper};
use serde_json::json;

use crate::fixture::{Process, wait_for};
use crate::world::*;

on_both_runtimes![
    a_drain_fails_waiters_and_refuses_everything,
    what_outlasts_the_drain_timeout_is_killed,
    a_drain_ends_a_servers_descendants,
    dropping_the_pool_ends_servers_that_are_still_held,
    a_crashed_servers_descendants_go_too,
];

const DRAINING: CallError = CallError::Unavailable(AcquireError::Draining);

/// Those descendants of the one `--stubborn` server that must end with it: its child, and where the
/// system can find it, the grandchild that has left its session.
pub fn within_reach(world: &World, keeper: bool) -> Vec<Process> {
    let mut found = wait_for("the server's descendants", || {
        Some(world.journal().descendants()).filter(|found| found.len() == 2)
    });
    if cfg!(target_os = "macos") || cfg!(target_os = "linux") && !keeper {
        let session = world.journal().spawns()[0].session();
        found.retain(|process| process.session() == session);
        assert_eq!(found.len(), 1);
    }
    found
}

fn a_drain_fails_waiters_and_refuses_everything(world: &World) {
    let (pool, hung) = (world.pool(), world.config(&["--start-gate=hung"]));
    let (session, lease) = join(&pool, "up", &world.config(&[]));
    let call = begin(tool(&lease, "echo", json!({"gate": "never"})));
    let acquire = begin(session.acquire("starting", &hung));
    world.await_held("hung");
    let report = wait(pool.drain_all());
    assert_eq!(
        json!(report),
        json!({"drained": 2, "forced": 0, "errors": []})
    );
    assert!(!world.journal().spawns().into_iter().any(Process::is_alive));
    assert!(
        wait(call)
            .unwrap_err()
            .to_string()
            .contains("shutting down")
    );
    assert_eq!(wait(acquire).unwrap_err(), AcquireError::Draining);
    let late = wait(pool.session().acquire("up", &world.config(&[])));
    assert_eq!(late.unwrap_err(), AcquireError::Draining);
    assert!(!wait(pool.restart_by_name("up", None)).restarted());
    assert_eq!(wait(tool(&lease, "echo", json!({}))), Err(DRAINING));
}

fn what_outlasts_the_drain_timeout_is_killed(world: &World) {
    let builder = world.builder().drain_timeout(Duration::ZERO);
    let pool = builder.keeper(Keeper::this_program()).build();
    let (_session, lease) = join(&pool, "echo", &world.config(&["--stubborn"]));
    let tree = [within_reach(world, true), vec![server(&lease)]].concat();
    let report = wait(pool.drain_all());
    // On a loaded machine the kill can take so long that the entry is reported as an error.
    let killed = report.forced as usize + report.errors.len();
    assert_eq!((report.drained, killed), (0, 1));
    assert!(report.forced == 0 || !tree.iter().any(|process| process.is_alive()));
    tree.into_iter().for_each(Process::await_exit);
}

fn a_drain_ends_a_servers_descendants(world: &World) {
    let pool = world.builder().keeper(Keeper::this_program()).build();
    let (_session, lease) = join(&pool, "echo", &world.config(&["--stubborn"]));
    let tree = [within_reach(world, true), vec![server(&lease)]].concat();
    assert_eq!(wait(pool.drain_all()).drained, 1);
    assert!(!tree.into_iter().any(Process::is_alive));
}

fn dropping_the_pool_ends_servers_that_are_still_held(world: &World) {
    for (gate, keeper) in [("bare", Keeper::None), ("kept", Keeper::this_program())] {
        let pool = world.builder().keeper(keeper).build();
        let (session, lease) = join(&pool, "up", &world.config(&["--stubborn"]));
        let hung = world.config(&[&format!("--start-gate={gate}")]);
        let call = begin(tool(&lease, "echo", json!({"gate": "never"})));
        let acquire = begin(session.acquire("starting", &hung));
        world.await_held(gate);
        drop(pool);
        wait(call).unwrap_err();
        assert_eq!(wait(acquire).unwrap_err(), AcquireError::Draining);
        let servers = world.journal().spawns();
        servers.into_iter().for_each(Process::await_exit);
        assert_eq!(wait(tool(&lease, "echo", json!({}))), Err(DRAINING));
        let late = wait(session.acquire("starting", &hung));
        assert_eq!(late.unwrap_err(), AcquireError::Draining);
    }
}

fn a_crashed_servers_descendants_go_too(world: &World) {
    let pool = world.builder().keeper(Keeper::this_program()).build();
    let (_session, lease) = join(&pool, "echo", &world.config(&["--stubborn"]));
    let orphans = within_reach(world, true);
    server(&lease).kill();
    orphans.into_iter().for_each(Process::await_exit);
}
