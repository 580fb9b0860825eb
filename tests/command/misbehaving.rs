//! Running servers that break the protocol's rules.

use serde_json::json;

use crate::fixture::{BANNER, PATIENCE, TOOLS, tests, wait_until, wait_within};
use crate::harness::{World, request, tool};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        only_a_server_that_ignores_the_probe_with_no_open_call_is_replaced,
        text_on_stdout_goes_to_the_log_and_to_no_session,
        a_flood_on_stderr_blocks_nothing,
        the_reply_and_progress_of_a_cancelled_call_are_swallowed,
        ids_returned_as_strings_still_match,
        replies_that_match_nothing_are_dropped,
        a_very_large_result_arrives_whole,
        large_messages_in_both_directions_at_once_do_not_deadlock,
    ]
}

fn only_a_server_that_ignores_the_probe_with_no_open_call_is_replaced() {
    let world = World::new();
    let deaf = || world.launch().flags(&["--ignore-pings"]);
    // The wedged one is probed last, so the others' probes have run out when its own has.
    let mut clients = [
        deaf().name("busy").open(),
        world.launch().name("healthy").open(),
        deaf().open(),
    ];
    let servers = clients.each_mut().map(|client| client.server());
    let open = world.hold(&mut clients[0], "busy");
    for (n, client) in clients.iter_mut().enumerate() {
        let id = world.hold(client, &format!("never-{n}"));
        client.cancel(id);
        world
            .fixture
            .await_received("notifications/cancelled", n + 1);
    }
    let [busy, healthy, wedged] = &mut clients;
    wait_within(PATIENCE * 3, "the wedged server to end", || {
        (!servers[2].is_alive()).then_some(())
    });
    assert_ne!(wedged.server(), servers[2]);
    assert_eq!(healthy.server(), servers[1]);
    world.fixture.open("busy");
    assert_eq!(busy.answer(open)["gate"], "busy");
}

fn text_on_stdout_goes_to_the_log_and_to_no_session() {
    let world = World::new();
    let (mut first, mut second) = world.launch().flags(&["--banner"]).pair();
    first.emit(&[
        json!(""),
        json!("{broken"),
        json!(42),
        json!([1]),
        json!({"level": "info", "msg": "a JSON log"}),
    ]);
    first.assert_quiet();
    second.assert_quiet();
    for text in [BANNER, "{broken", "a JSON log"] {
        world.await_logged(text);
    }
}

fn a_flood_on_stderr_blocks_nothing() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    first.call("stderr", json!({"text": "x".repeat(99), "times": 40_000}));
    second.assert_quiet();
    first.assert_quiet();
}

fn the_reply_and_progress_of_a_cancelled_call_are_swallowed() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let server = second.server();
    let mut params = tool("progress", json!({"gate": "late"}));
    params["_meta"] = json!({"progressToken": 1});
    first.send(request(1, "tools/call", params));
    world.fixture.await_held("late");
    first.cancel(1);
    world.fixture.await_received("notifications/cancelled", 1);
    // The id is free again, and the late reply must not be taken for this call's.
    first.send(request(
        1,
        "tools/call",
        tool("echo", json!({"gate": "reused"})),
    ));
    world.fixture.await_held("reused");
    world.fixture.open("late");
    wait_until("the late reply", || second.whoami()["held"] == 1);
    world.fixture.open("reused");
    assert_eq!(first.answer(1), json!({"gate": "reused"}));
    first.assert_quiet();
    second.assert_quiet();
    assert_eq!(second.server(), server);
}

fn ids_returned_as_strings_still_match() {
    let world = World::new();
    let (mut first, mut second) = world.launch().flags(&["--string-ids", "--id-last"]).pair();
    assert_eq!(first.tools(), TOOLS);
    second.assert_quiet();
}

fn replies_that_match_nothing_are_dropped() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let held = world.hold(&mut second, "held");
    let answered = world.fixture.journal().received("tools/call")[0]["id"].clone();
    let ids = [
        json!(held),
        answered,
        json!(0),
        json!(-1),
        json!(1.5),
        json!("other"),
        json!(null),
    ];
    first.emit(&ids.map(|id| json!({"jsonrpc": "2.0", "id": id, "result": {}})));
    first.assert_quiet();
    second.assert_quiet();
    world.fixture.open("held");
    assert_eq!(second.answer(held)["gate"], "held");
}

fn a_very_large_result_arrives_whole() {
    let world = World::new();
    let mut client = world.launch().open();
    let answer = client.call("big", json!({"bytes": 16_000_000}));
    assert!(answer["data"] == "x".repeat(16_000_000));
}

fn large_messages_in_both_directions_at_once_do_not_deadlock() {
    let world = World::new();
    let mut client = world.launch().open();
    let arguments = json!({"data": "é".repeat(300_000)});
    let ids: Vec<_> = (0..6)
        .map(|_| client.begin("echo", arguments.clone()))
        .collect();
    for id in ids {
        assert!(client.answer(id) == arguments);
    }
}
