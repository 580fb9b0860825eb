//! Processes that belong to one session.

use serde_json::json;

use crate::fixture::{Process, tests, wait_until};
use crate::harness::{Client, World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        each_session_gets_its_own_process_with_its_environment_untouched,
        a_private_process_ends_with_its_session,
        a_server_known_to_hold_state_is_private_unless_a_scope_is_given,
        losing_the_process_between_calls_fails_the_next_call_once,
        losing_the_daemon_between_calls_fails_the_next_call_once,
        losing_the_process_during_a_call_costs_only_that_call,
        losing_a_process_that_was_never_called_costs_nothing,
    ]
}

#[track_caller]
fn assert_told_once_that_state_is_gone(client: &mut Client, lost: Process) {
    let id = client.begin("echo", json!({}));
    assert_contains(&client.pool_error(id), "state is gone");
    assert_ne!(client.server(), lost);
}

fn each_session_gets_its_own_process_with_its_environment_untouched() {
    let world = World::new();
    let launch = world.launch().scope("session").env("TMUX_PANE", "%7");
    let (mut first, mut second) = (launch.open(), launch.open());
    assert_ne!(first.server(), second.server());
    assert_eq!(first.whoami()["env"]["TMUX_PANE"], "%7");
    world.await_refs(&[1, 1]);
}

fn a_private_process_ends_with_its_session() {
    let world = World::new().with_env("MCPOOL_DRAIN_MS", "200000");
    let client = world.launch().scope("session").open();
    let server = world.fixture.journal().spawns()[0];
    drop(client);
    server.await_exit();
}

fn a_server_known_to_hold_state_is_private_unless_a_scope_is_given() {
    let world = World::new();
    let launch = world.launch().flags(&["@playwright/mcp@latest"]);
    let (mut first, mut second) = (launch.open(), launch.open());
    assert_ne!(first.server(), second.server());
    launch.scope("project").pair();
}

fn losing_the_process_between_calls_fails_the_next_call_once() {
    let world = World::new();
    let mut client = world.launch().scope("session").open();
    let server = client.server();
    server.kill();
    wait_until("the pool to notice", || {
        !world
            .entries()
            .iter()
            .any(|entry| entry["pid"] == server.pid && entry["status"] == "connected")
    });
    assert_told_once_that_state_is_gone(&mut client, server);
}

fn losing_the_daemon_between_calls_fails_the_next_call_once() {
    let world = World::new();
    let mut client = world.launch().scope("session").open();
    let server = client.server();
    world.daemon().kill();
    server.await_exit();
    assert_told_once_that_state_is_gone(&mut client, server);
}

fn losing_the_process_during_a_call_costs_only_that_call() {
    let world = World::new();
    let mut client = world.launch().scope("session").open();
    let id = client.begin("exit", json!({}));
    client.pool_error(id);
    client.assert_quiet();
}

fn losing_a_process_that_was_never_called_costs_nothing() {
    let world = World::new();
    let mut client = world.launch().scope("session").open();
    client.tools();
    world.daemon().kill();
    world.fixture.journal().spawns()[0].await_exit();
    client.assert_quiet();
}
