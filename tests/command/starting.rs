//! Starts that are slow or fail.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::fixture::{LAST_WORDS, tests, wait_until};
use crate::harness::{World, assert_contains, notice};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_slow_start_holds_up_no_other_server,
        a_start_goes_on_when_the_session_that_asked_has_left,
        a_start_that_times_out_leaves_no_process_or_entry,
        an_exit_at_the_start_tells_the_status_and_the_stderr,
        retries_back_off_and_sessions_in_between_get_the_last_error,
        a_session_can_try_again_once_the_cause_is_fixed,
        a_missing_program_is_named,
    ]
}

fn a_slow_start_holds_up_no_other_server() {
    let world = World::new();
    let mut slow = world.launch().flags(&["--start-gate=start"]).spawn();
    let id = slow.begin_handshake();
    world.fixture.await_held("start");
    assert_eq!(world.entries()[0]["status"], "connecting");
    world.launch().name("other").open().assert_quiet();
    world.fixture.open("start");
    slow.finish_handshake(id);
    slow.assert_quiet();
}

fn a_start_goes_on_when_the_session_that_asked_has_left() {
    let world = World::new();
    let launch = world.launch().flags(&["--start-gate=start"]);
    let mut impatient = launch.spawn();
    impatient.begin_handshake();
    let server = world.fixture.await_held("start");
    drop(impatient);
    world.await_refs(&[0]);
    world.fixture.open("start");
    assert_eq!(launch.open().server(), server);
}

fn a_start_that_times_out_leaves_no_process_or_entry() {
    let world = World::new().with_settings("start_timeout_ms = 2000");
    let mut client = world.launch().flags(&["--start-gate=never"]).spawn();
    let id = client.begin_handshake();
    let server = world.fixture.await_held("never");
    client.pool_error(id);
    server.await_exit();
    world.await_refs(&[]);
}

fn an_exit_at_the_start_tells_the_status_and_the_stderr() {
    let world = World::new();
    let mut client = world.launch().flags(&["--fail-unless=up"]).spawn();
    let message = client.failed_handshake();
    assert_contains(&message, LAST_WORDS);
    assert_contains(&message, "3");
    world.await_refs(&[]);
}

fn retries_back_off_and_sessions_in_between_get_the_last_error() {
    let world = World::new();
    let _keeps_the_daemon = world.launch().name("other").open();
    let launch = world.launch().flags(&["--fail-unless=up"]);
    let began = Instant::now();
    wait_until("a third attempt", || {
        assert_contains(&launch.spawn().failed_handshake(), LAST_WORDS);
        world.fixture.journal().spawns().len() > 3
    });
    // A lower bound, which a slow machine can only make easier: the pauses are 1 s and 2 s.
    assert!(
        began.elapsed() >= Duration::from_secs(3),
        "three starts in {:?}",
        began.elapsed()
    );
}

fn a_session_can_try_again_once_the_cause_is_fixed() {
    let world = World::new();
    let mut client = world.launch().flags(&["--fail-unless=up"]).spawn();
    client.failed_handshake();
    world.fixture.open("up");
    wait_until("a handshake to succeed", || {
        let id = client.begin_handshake();
        client.reply(id)["result"].is_object()
    });
    client.send(notice("notifications/initialized", json!({})));
    client.assert_quiet();
}

fn a_missing_program_is_named() {
    let world = World::new();
    let launch = world.launch().server(&["no-such-program"]);
    let output = world.finish(launch.command(), &launch.script(&[]));
    assert_contains(&(output.stdout + &output.stderr), "no-such-program");
}
