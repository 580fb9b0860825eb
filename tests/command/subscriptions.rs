//! Resource subscriptions and log levels: one upstream setting, and a view for each session.

use serde_json::{Value, json};

use crate::fixture::{Process, tests, wait_until};
use crate::harness::{Client, World, notice};

const UPDATED: &str = "notifications/resources/updated";
const LOG: &str = "notifications/message";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        an_update_goes_only_to_its_subscribers,
        subscriptions_are_counted_by_uri,
        the_server_logs_at_the_most_verbose_level_wanted,
        a_log_notice_goes_to_the_sole_caller_at_its_own_level,
        a_log_notice_during_two_sessions_calls_goes_to_the_pools_log,
        level_and_subscriptions_are_restored_after_the_server_dies,
        level_and_subscriptions_are_restored_after_the_daemon_dies,
        the_most_subscriptions_can_be_made_at_once_and_outlast_the_daemon,
    ]
}

fn notes() -> Value {
    json!({"uri": "fixture://notes"})
}

fn log(level: &str, data: &str) -> Value {
    notice(LOG, json!({"level": level, "data": data}))
}

#[track_caller]
fn await_upstream_level(world: &World, server: Process, level: &str) {
    wait_until(&format!("the server's level to be {level}"), || {
        let last = world
            .fixture
            .journal()
            .by(server)
            .received("logging/setLevel")
            .pop();
        last.is_some_and(|request| request["params"]["level"] == level)
    });
}

fn an_update_goes_only_to_its_subscribers() {
    let world = World::new();
    let (mut subscriber, mut other) = world.launch().pair();
    subscriber.succeed("resources/subscribe", notes());
    other.succeed("resources/subscribe", json!({"uri": "fixture://other"}));
    other.emit(&[notice(UPDATED, notes())]);
    assert_eq!(subscriber.receive(UPDATED)["params"], notes());
    other.assert_quiet();
}

fn subscriptions_are_counted_by_uri() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    first.succeed("resources/subscribe", notes());
    second.succeed("resources/subscribe", notes());
    for _ in 0..2 {
        first.succeed("resources/unsubscribe", notes());
    }
    first.emit(&[notice(UPDATED, notes())]);
    second.receive(UPDATED);
    first.assert_quiet();
    let journal = world.fixture.journal();
    assert_eq!(journal.received("resources/subscribe").len(), 1);
    assert!(journal.received("resources/unsubscribe").is_empty());
    drop(second);
    assert_eq!(
        world.fixture.await_received("resources/unsubscribe", 1)[0]["params"],
        notes()
    );
}

fn the_server_logs_at_the_most_verbose_level_wanted() {
    let world = World::new();
    let (mut terse, mut verbose) = world.launch().pair();
    verbose.succeed("logging/setLevel", json!({"level": "debug"}));
    terse.succeed("logging/setLevel", json!({"level": "error"}));
    let server = terse.server();
    await_upstream_level(&world, server, "debug");
    drop(verbose);
    await_upstream_level(&world, server, "error");
}

fn a_log_notice_goes_to_the_sole_caller_at_its_own_level() {
    let world = World::new();
    let (mut terse, mut verbose) = world.launch().pair();
    verbose.succeed("logging/setLevel", json!({"level": "debug"}));
    terse.succeed("logging/setLevel", json!({"level": "error"}));
    terse.emit(&[log("info", "chatter"), log("critical", "for terse")]);
    assert_eq!(terse.receive(LOG)["params"]["data"], "for terse");
    verbose.emit(&[log("debug", "for verbose")]);
    assert_eq!(verbose.receive(LOG)["params"]["data"], "for verbose");
    terse.assert_quiet();
    verbose.assert_quiet();
}

fn a_log_notice_during_two_sessions_calls_goes_to_the_pools_log() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    world.hold(&mut second, "busy");
    first.emit(&[log("error", "whose is this")]);
    world.await_logged("whose is this");
    first.assert_quiet();
    second.assert_quiet();
}

fn level_and_subscriptions_are_restored_after_the_server_dies() {
    assert_restored_after_killing(|_, client| client.server());
}

fn level_and_subscriptions_are_restored_after_the_daemon_dies() {
    assert_restored_after_killing(|world, _| world.daemon());
}

fn assert_restored_after_killing(victim: fn(&World, &mut Client) -> Process) {
    let world = World::new();
    let (mut client, mut other) = world.launch().pair();
    other.succeed("logging/setLevel", json!({"level": "error"}));
    client.succeed("logging/setLevel", json!({"level": "warning"}));
    client.succeed("resources/subscribe", notes());
    client.succeed("resources/subscribe", json!({"uri": "fixture://dropped"}));
    client.succeed("resources/unsubscribe", json!({"uri": "fixture://dropped"}));
    let held = world.hold(&mut client, "never");
    victim(&world, &mut client).kill();
    client.pool_error(held);

    let server = client.server();
    await_upstream_level(&world, server, "warning");
    let subscribed = || {
        world
            .fixture
            .journal()
            .by(server)
            .received("resources/subscribe")
    };
    wait_until("the subscription", || !subscribed().is_empty());
    client.emit(&[notice(UPDATED, notes())]);
    client.receive(UPDATED);
    client.assert_quiet();
    assert!(
        subscribed()
            .iter()
            .map(|request| &request["params"])
            .eq([&notes()])
    );
}

fn the_most_subscriptions_can_be_made_at_once_and_outlast_the_daemon() {
    let world = World::new();
    let (mut client, mut other) = world.launch().pair();
    let uri = |number: usize| json!({"uri": format!("fixture://a/project/of/files/{number}")});
    // Replies wait meanwhile, so all that the daemon sends counts against the session's backlog.
    client.set_stalled(true);
    let ids: Vec<_> = (0..10_000)
        .map(|number| client.request("resources/subscribe", uri(number)))
        .collect();
    world
        .fixture
        .await_received("resources/subscribe", ids.len());
    client.set_stalled(false);
    for id in ids {
        client.result(id);
    }
    client.succeed("resources/unsubscribe", uri(7));

    world.daemon().kill();
    assert_eq!(client.server(), other.server());
    other.emit(&[notice(UPDATED, uri(7)), notice(UPDATED, uri(9_999))]);
    assert_eq!(client.receive(UPDATED)["params"], uri(9_999));
    client.assert_quiet();
}
