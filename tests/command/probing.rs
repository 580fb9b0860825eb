//! However a server takes `server/discover`, its sessions end up working.

use serde_json::json;

use crate::fixture::{LAST_WORDS, STATELESS, tests, wait_until};
use crate::harness::{Client, Launch, World, assert_contains};
use crate::stateless::dual;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_server_that_answers_nothing_before_initialize,
        a_deaf_server_that_is_already_running_for_others,
        a_slow_start_is_not_held_against_a_server,
        a_slow_server_with_no_handshake_names_its_version,
        a_server_that_refuses_the_probe,
        a_server_that_exits_on_the_probe,
        a_server_that_ignores_the_probe,
        a_server_that_refuses_ping_may_take_its_time_to_describe_itself,
        a_failed_start_is_not_taken_for_a_missing_era,
        a_server_that_fails_in_both_eras_is_probed_again,
        a_session_that_cannot_fall_back_is_told_why,
    ]
}

/// Opens a session as a client of both eras does, which must have to fall back.
#[track_caller]
fn fall_back(launch: &Launch) -> Client {
    let mut client = launch.spawn_stateless();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    client.set_stateless(false);
    client.handshake();
    client
}

/// The probe's process goes, no crash is counted, and later sessions cause no other probe.
#[track_caller]
fn assert_probed_once(world: &World, launch: &Launch) {
    let mut first = fall_back(launch);
    let server = first.server();
    world.await_refs(&[world
        .entries()
        .iter()
        .map(|entry| entry["refs"].as_u64().unwrap())
        .sum()]);
    assert_eq!(world.entries()[0]["generation"], 0);
    assert_eq!(fall_back(launch).server(), server);
    assert_ne!(fall_back(&launch.clone().scope("session")).server(), server);
    assert_eq!(world.fixture.journal().received("server/discover").len(), 1);
}

fn a_server_that_refuses_the_probe() {
    let world = World::new();
    assert_probed_once(&world, &world.launch());
}

fn a_server_that_exits_on_the_probe() {
    let world = World::new();
    assert_probed_once(&world, &world.launch().flags(&["--probe=exit"]));
}

fn a_server_that_ignores_the_probe() {
    let world = World::new();
    assert_probed_once(&world, &world.launch().flags(&["--probe=ignore"]));
}

fn a_server_that_answers_nothing_before_initialize() {
    let world = World::new();
    assert_probed_once(&world, &world.launch().flags(&["--probe=deaf"]));
}

fn a_deaf_server_that_is_already_running_for_others() {
    let world = World::new();
    let launch = world.launch().flags(&["--probe=deaf"]);
    let _earlier = launch.open();
    assert_probed_once(&world, &launch);
}

/// As when npx is installing it: both processes come up at about the same time.
fn a_slow_start_is_not_held_against_a_server() {
    let world = World::new();
    let launch = dual(&world).flags(&["--discover-gate=installed"]);
    let mut early = fall_back(&launch);
    world.fixture.open("installed");
    let probed = world.fixture.await_held("installed");
    assert_eq!(launch.discover().server(), probed);
    assert_ne!(early.server(), probed);
}

fn a_slow_server_with_no_handshake_names_its_version() {
    let world = World::new();
    let flags = ["--eras=stateless", "--start-gate=installed"];
    let mut client = world.launch().flags(&flags).spawn_stateless();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    client.set_stateless(false);
    let id = client.begin_handshake();
    world.fixture.open("installed");
    // This error is what makes a client of both eras probe again.
    let error = client.reply(id)["error"].take();
    assert_eq!(error["code"], -32022);
    assert_eq!(error["data"]["supported"], json!([STATELESS]));
    client.set_stateless(true);
    client.succeed("server/discover", json!({}));
    client.assert_quiet();
}

fn a_server_that_refuses_ping_may_take_its_time_to_describe_itself() {
    let world = World::new();
    let launch = dual(&world).flags(&["--discover-gate=ready"]);
    let mut client = launch.spawn_stateless();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    world.fixture.await_received("ping", 1);
    world.fixture.open("ready");
    let server = launch.discover().server();
    assert_eq!(world.fixture.journal().spawns(), [server]);
}

fn a_failed_start_is_not_taken_for_a_missing_era() {
    let world = World::new();
    let mut client = dual(&world).flags(&["--fail-unless=up"]).spawn_stateless();
    let id = client.begin("echo", json!({}));
    assert_contains(&client.pool_error(id), LAST_WORDS);
    world.fixture.open("up");
    wait_until("a call to work", || {
        let id = client.begin("echo", json!({}));
        client.reply(id)["result"].is_object()
    });
}

fn a_server_that_fails_in_both_eras_is_probed_again() {
    let world = World::new();
    let mut client = dual(&world).flags(&["--fail-unless=up"]).spawn_stateless();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    client.set_stateless(false);
    assert_contains(&client.failed_handshake(), LAST_WORDS);
    world.fixture.open("up");
    client.set_stateless(true);
    wait_until("a probe to work", || {
        let id = client.request("server/discover", json!({}));
        client.reply(id)["result"].is_object()
    });
}

fn a_session_that_cannot_fall_back_is_told_why() {
    let world = World::new();
    let mut client = world.launch().spawn_stateless();
    for _ in 0..2 {
        let id = client.begin("echo", json!({}));
        let (code, message) = client.error(id);
        assert_eq!(code, -32601);
        assert_contains(&message, "initialize");
    }
    assert!(world.fixture.journal().received("tools/call").is_empty());
}
