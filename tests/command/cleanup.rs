//! Nothing is left running, even of a server that ignores EOF and SIGTERM and has a detached grandchild.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Process, tests, wait_for};
use crate::harness::{Client, World};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        idling_leaves_nothing_and_the_daemon_exits,
        stop_returns_only_when_everything_is_gone,
        sigterm_of_the_daemon_leaves_nothing,
        sigkill_of_the_daemon_leaves_nothing,
        a_server_that_exits_takes_its_descendants_along,
        stop_ends_a_start_that_hangs,
        a_server_gets_the_end_of_its_input_before_any_signal,
        no_idle_timer_closes_a_server_that_has_a_session,
    ]
}

/// Opens a session, and returns it with everything that the daemon has started for it.
fn open_stubborn(world: &World) -> (Client, Vec<Process>) {
    let mut client = world
        .launch()
        .scope("project")
        .flags(&["--stubborn"])
        .open();
    let mut tree = wait_for("the server's child and grandchild", || {
        Some(world.fixture.journal().descendants()).filter(|found| found.len() == 2)
    });
    tree.push(client.server());
    tree.extend(world.daemon().descendants());
    (client, tree)
}

#[track_caller]
fn await_all_gone(processes: &[Process]) {
    processes.iter().for_each(|process| process.await_exit());
}

fn idling_leaves_nothing_and_the_daemon_exits() {
    let world = World::new().with_env("MCPOOL_DRAIN_MS", "100");
    let (client, tree) = open_stubborn(&world);
    let daemon = world.daemon();
    drop(client);
    await_all_gone(&tree);
    daemon.await_exit();
    assert!(world.status()["daemon"].is_null());
}

fn stop_returns_only_when_everything_is_gone() {
    let world = World::new();
    let (_client, mut tree) = open_stubborn(&world);
    let daemon = world.daemon();
    world.run(&["stop"]);
    tree.push(daemon);
    tree.retain(|process| process.is_alive());
    assert_eq!(tree, [], "the daemon was {daemon:?}");
}

fn assert_nothing_is_left_after(signal: Signal) {
    let world = World::new();
    let (_client, tree) = open_stubborn(&world);
    let daemon = world.daemon();
    daemon.signal(signal);
    daemon.await_exit();
    await_all_gone(&tree);
}

fn sigterm_of_the_daemon_leaves_nothing() {
    assert_nothing_is_left_after(Signal::TERM);
}

fn sigkill_of_the_daemon_leaves_nothing() {
    assert_nothing_is_left_after(Signal::KILL);
}

fn a_server_that_exits_takes_its_descendants_along() {
    let world = World::new();
    let (mut client, tree) = open_stubborn(&world);
    let id = client.begin("exit", json!({}));
    client.pool_error(id);
    await_all_gone(&tree);
}

fn stop_ends_a_start_that_hangs() {
    let world = World::new();
    let mut client = world.launch().flags(&["--start-gate=never"]).spawn();
    let id = client.begin_handshake();
    let server = world.fixture.await_held("never");
    world.run(&["stop"]);
    assert!(!server.is_alive());
    client.pool_error(id);
}

fn a_server_gets_the_end_of_its_input_before_any_signal() {
    let world = World::new();
    let mut client = world.launch().open();
    let server = client.server();
    world.run(&["stop"]);
    assert_eq!(world.fixture.journal().input_ended(), [server]);
}

fn no_idle_timer_closes_a_server_that_has_a_session() {
    let world = World::new()
        .with_env("MCPOOL_DRAIN_MS", "200")
        .with_env("MCPOOL_MAX_IDLE_MS", "200");
    let mut client = world.launch().scope("project").open();
    let server = client.server();
    // Another server idling out shows that the timers have had their time.
    let other = world
        .launch()
        .name("other")
        .scope("project")
        .open()
        .server();
    other.await_exit();
    assert_eq!(client.server(), server);
}
