//! Many sessions, one process.

use serde_json::json;

use crate::fixture::tests;
use crate::harness::{NAME, World};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        fifty_shims_make_one_daemon_one_spawn_and_one_handshake,
        a_later_session_gets_the_same_handshake,
        the_version_is_the_servers_and_not_the_one_offered,
        killing_a_shim_releases_only_its_session,
        an_idle_server_with_an_explicit_scope_is_handed_on,
        an_idle_server_that_was_never_called_is_handed_on,
        reconnecting_to_a_server_that_was_called_gives_a_fresh_one,
        calls_of_two_sessions_run_side_by_side,
        a_serial_server_gets_one_call_at_a_time,
    ]
}

fn fifty_shims_make_one_daemon_one_spawn_and_one_handshake() {
    let world = World::new();
    let mut clients: Vec<_> = (0..50).map(|_| world.launch().spawn()).collect();
    let ids: Vec<_> = clients
        .iter_mut()
        .map(|client| client.begin_handshake())
        .collect();
    for (n, (client, id)) in clients.iter_mut().zip(ids).enumerate() {
        assert_eq!(client.finish_handshake(id)["serverInfo"]["name"], "fixture");
        assert_eq!(client.call("echo", json!({"n": n})), json!({"n": n}));
    }
    // The daemon that answers `status` has all fifty, so no other has any.
    world.await_refs(&[50]);
    let journal = world.fixture.journal();
    assert_eq!(journal.spawns().len(), 1);
    let handshakes = journal.received("initialize");
    assert_eq!(handshakes.len(), 1);
    assert_eq!(handshakes[0]["params"]["clientInfo"]["name"], "mcpool");
    assert_eq!(journal.received("notifications/initialized").len(), 1);
}

fn a_later_session_gets_the_same_handshake() {
    let world = World::new();
    let (mut first, mut second) = (world.launch().spawn(), world.launch().spawn());
    assert_eq!(first.handshake(), second.handshake());
}

fn the_version_is_the_servers_and_not_the_one_offered() {
    let world = World::new();
    let launch = world.launch().version("2026-07-28");
    for mut client in [launch.spawn(), launch.spawn()] {
        assert_eq!(client.handshake()["protocolVersion"], "2025-11-25");
    }
}

fn killing_a_shim_releases_only_its_session() {
    let world = World::new();
    let (first, mut second) = world.launch().pair();
    let server = second.server();
    world.await_refs(&[2]);
    drop(first);
    world.await_refs(&[1]);
    assert_eq!(second.server(), server);
}

fn an_idle_server_with_an_explicit_scope_is_handed_on() {
    let world = World::new().with_env("MCPOOL_DRAIN_MS", "200000");
    let launch = world.launch().scope("project");
    let server = launch.open().server();
    world.await_refs(&[0]);
    assert_eq!(launch.open().server(), server);
}

fn an_idle_server_that_was_never_called_is_handed_on() {
    let world = World::new().with_env("MCPOOL_DRAIN_MS", "200000");
    world.launch().open().tools();
    world.await_refs(&[0]);
    let server = world.launch().open().server();
    assert_eq!(world.fixture.journal().spawns(), [server]);
}

fn reconnecting_to_a_server_that_was_called_gives_a_fresh_one() {
    let world = World::new().with_env("MCPOOL_DRAIN_MS", "200000");
    let server = world.launch().open().server();
    server.await_exit();
    assert_ne!(world.launch().open().server(), server);
}

fn calls_of_two_sessions_run_side_by_side() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    world.hold(&mut first, "first");
    assert_eq!(second.whoami()["held"], 1);
}

fn a_serial_server_gets_one_call_at_a_time() {
    let world = World::new();
    let (mut first, mut second) = world.launch().options(&["--serial"]).pair();
    let held = world.hold(&mut first, "first");
    let queued = second.begin("whoami", json!({}));
    // Two trips through the daemon, so that it has had the queued call for a while.
    second.succeed("ping", json!({}));
    assert_eq!(world.status()["byName"][NAME]["entryCount"], 1);
    world.fixture.open("first");
    first.answer(held);
    assert_eq!(second.answer(queued)["held"], 0);
}
