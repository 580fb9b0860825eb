//! Sampling and elicitation, whose requests do not name the call behind them.

use serde_json::{Value, json};

use crate::fixture::{tests, wait_until};
use crate::harness::{Client, Launch, World};

const ELICIT: &str = "elicitation/create";
const SAMPLE: &str = "sampling/createMessage";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_request_reaches_its_caller_once_the_busy_session_drops_out,
        a_server_that_has_asked_reaches_its_caller_while_another_stays_busy,
        the_only_session_that_ever_called_keeps_the_process,
        others_leave_a_process_that_its_caller_keeps,
        a_later_daemon_remembers_that_the_server_asks,
        an_explicit_scope_keeps_an_asking_server_shared,
        only_the_session_that_was_asked_can_answer,
        a_request_is_refused_when_a_candidates_call_fails,
        a_request_is_refused_when_two_candidates_remain,
        a_cancelled_calls_request_does_not_go_to_the_session_that_is_busy,
    ]
}

fn launch(world: &World) -> Launch<'_> {
    world
        .launch()
        .capability("elicitation")
        .capability("sampling")
}

/// Begins a call that asks, and returns its id once the server has written its request.
#[track_caller]
fn begin_asking(world: &World, client: &mut Client, method: &str) -> u64 {
    let before = world.fixture.journal().asked();
    let id = client.begin(
        "ask",
        json!({"method": method, "params": {"message": "Go on?"}}),
    );
    wait_until("the server to ask", || {
        world.fixture.journal().asked() > before
    });
    id
}

fn acceptance(request: &Value, who: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": request["id"], "result": {"action": "accept", "content": {"who": who}}})
}

/// Answers the server's request, and asserts that the answer comes back from the call.
#[track_caller]
fn accept(client: &mut Client, call: u64, method: &str) {
    let request = client.receive(method);
    assert_eq!(request["params"], json!({"message": "Go on?"}));
    client.send(acceptance(&request, "caller"));
    assert_eq!(client.answer(call)["result"]["content"]["who"], "caller");
}

#[track_caller]
fn ask(world: &World, client: &mut Client, method: &str) {
    let call = begin_asking(world, client, method);
    accept(client, call, method);
}

#[track_caller]
fn assert_server_was_refused(client: &mut Client, call: u64) {
    let reply = client.answer(call);
    assert!(
        reply["error"]["message"].is_string(),
        "the server got {reply}"
    );
    client.assert_quiet();
}

fn a_request_reaches_its_caller_once_the_busy_session_drops_out() {
    let world = World::new();
    let (mut caller, mut busy) = launch(&world).pair();
    let held = world.hold(&mut busy, "busy");
    let call = begin_asking(&world, &mut caller, ELICIT);
    world.fixture.open("busy");
    busy.answer(held);
    accept(&mut caller, call, ELICIT);
    busy.assert_quiet();
}

fn a_server_that_has_asked_reaches_its_caller_while_another_stays_busy() {
    let world = World::new();
    let (mut caller, mut busy) = launch(&world).pair();
    ask(&world, &mut caller, ELICIT);
    world.hold(&mut busy, "never");
    ask(&world, &mut caller, ELICIT);
    assert_ne!(caller.server(), busy.server());
    busy.assert_quiet();
}

fn the_only_session_that_ever_called_keeps_the_process() {
    let world = World::new();
    let (mut caller, mut idle) = (launch(&world).open(), launch(&world).open());
    let server = caller.server();
    world.await_refs(&[2]);
    ask(&world, &mut caller, SAMPLE);
    assert_ne!(idle.server(), server);
    assert_eq!(caller.server(), server);
    idle.assert_quiet();
}

fn others_leave_a_process_that_its_caller_keeps() {
    let world = World::new();
    let (mut caller, mut idle) = (launch(&world).open(), launch(&world).open());
    ask(&world, &mut caller, ELICIT);
    let server = caller.server();
    idle.succeed("resources/list", json!({}));
    let journal = world.fixture.journal();
    assert_eq!(journal.received("resources/list").len(), 1);
    assert!(journal.by(server).received("resources/list").is_empty());
}

fn a_later_daemon_remembers_that_the_server_asks() {
    let world = World::new();
    let mut caller = launch(&world).open();
    ask(&world, &mut caller, ELICIT);
    let daemon = world.daemon();
    world.run(&["stop"]);
    daemon.await_exit();
    let (mut first, mut second) = (launch(&world).open(), launch(&world).open());
    assert_ne!(first.server(), second.server());
}

fn an_explicit_scope_keeps_an_asking_server_shared() {
    let world = World::new();
    let (mut first, mut second) = launch(&world).scope("project").pair();
    ask(&world, &mut first, ELICIT);
    ask(&world, &mut second, SAMPLE);
    assert_eq!(first.server(), second.server());
    assert_eq!(world.fixture.journal().spawns().len(), 1);
}

fn only_the_session_that_was_asked_can_answer() {
    let world = World::new();
    let (mut caller, mut other) = launch(&world).scope("project").pair();
    let call = begin_asking(&world, &mut caller, ELICIT);
    let request = caller.receive(ELICIT);
    other.send(acceptance(&request, "other"));
    other.whoami();
    caller.send(acceptance(&request, "caller"));
    assert_eq!(caller.answer(call)["result"]["content"]["who"], "caller");
}

fn a_request_is_refused_when_a_candidates_call_fails() {
    let world = World::new();
    let (mut caller, mut busy) = launch(&world).scope("project").pair();
    let failing = busy.begin("fail", json!({"gate": "busy"}));
    world.fixture.await_held("busy");
    let call = begin_asking(&world, &mut caller, ELICIT);
    world.fixture.open("busy");
    busy.error(failing);
    assert_server_was_refused(&mut caller, call);
    busy.assert_quiet();
}

fn a_request_is_refused_when_two_candidates_remain() {
    let world = World::new();
    let (mut caller, mut busy) = launch(&world).scope("project").pair();
    world.hold(&mut busy, "never");
    let call = begin_asking(&world, &mut caller, ELICIT);
    assert_server_was_refused(&mut caller, call);
    busy.assert_quiet();
}

fn a_cancelled_calls_request_does_not_go_to_the_session_that_is_busy() {
    let world = World::new();
    let (mut caller, mut busy) = launch(&world).scope("project").pair();
    let call = caller.begin("ask", json!({"method": ELICIT, "gate": "ask"}));
    world.fixture.await_held("ask");
    caller.cancel(call);
    world.fixture.await_received("notifications/cancelled", 1);
    let held = world.hold(&mut busy, "busy");
    world.fixture.open("ask");
    wait_until("the server to ask", || world.fixture.journal().asked() == 1);
    world.fixture.open("busy");
    busy.answer(held);
    wait_until("the server to be refused", || {
        world
            .fixture
            .journal()
            .lines()
            .iter()
            .any(|line| line.contains(r#""error""#))
    });
    busy.assert_quiet();
    caller.assert_quiet();
}
