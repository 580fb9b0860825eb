//! With no pool in between, the fixture does misbehave in the ways that the other tests rely on.

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{BANNER, LAST_WORDS, TOOLS, tests, wait_for, wait_until};
use crate::harness::{Roots, World, assert_contains, names};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_gate_holds_one_call_while_others_pass,
        it_refuses_a_second_handshake,
        it_prints_text_and_returns_ids_as_strings,
        it_pages_oddly,
        it_asks_for_roots,
        it_mirrors_bytes_that_a_json_value_cannot_hold,
        it_sends_progress_requests_and_list_changes,
        it_keeps_tasks,
        it_fails_at_the_start_with_its_secret_on_stderr,
        a_stubborn_tree_survives_eof_and_sigterm_but_not_the_fixture,
    ]
}

fn a_gate_holds_one_call_while_others_pass() {
    let world = World::new();
    let mut client = world.launch().direct().open();
    let held = world.hold(&mut client, "gate");
    assert_eq!(client.whoami()["held"], 1);
    client.assert_quiet();
    world.fixture.open("gate");
    assert_eq!(client.answer(held), json!({"gate": "gate"}));
    assert_eq!(world.fixture.journal().spawns(), [client.shim()]);
}

fn it_refuses_a_second_handshake() {
    let world = World::new();
    let mut client = world.launch().direct().open();
    let id = client.begin_handshake();
    assert_eq!(client.error(id).0, -32600);
}

fn it_prints_text_and_returns_ids_as_strings() {
    let world = World::new();
    let mut client = world
        .launch()
        .direct()
        .flags(&["--banner", "--string-ids", "--id-last"])
        .spawn();
    let id = client.begin_handshake();
    client.take("the banner", |line| line.text == BANNER);
    let reply = client.take("the reply", |line| line.json.is_object());
    assert!(
        reply.text.ends_with(&format!(r#""id":"{id}"}}"#)),
        "{}",
        reply.text
    );
}

fn it_pages_oddly() {
    let world = World::new();
    let last = TOOLS.len() - 2;
    for (style, start, next) in [
        ("overlap", 0, "1"),
        ("cycle", last, "0"),
        ("endless", 500, "502"),
    ] {
        let mut client = world
            .launch()
            .direct()
            .flags(&[&format!("--paging={style}")])
            .open();
        let page = client.succeed("tools/list", json!({"cursor": start.to_string()}));
        assert_eq!(page["nextCursor"], next, "{style}");
        let expected: Vec<_> = TOOLS.into_iter().skip(start).take(2).collect();
        assert_eq!(names(&page["tools"]), expected, "{style}");
    }
}

fn it_asks_for_roots() {
    let world = World::new();
    let mut client = world
        .launch()
        .direct()
        .roots(Roots::Are(&["file:///a"]))
        .open();
    wait_until("the roots", || {
        client.whoami()["roots"] == json!(["file:///a"])
    });
    client.change_roots(Roots::Refused);
    wait_until("the refusal", || client.whoami()["roots"] == "unavailable");
}

fn it_mirrors_bytes_that_a_json_value_cannot_hold() {
    let world = World::new();
    let mut client = world.launch().direct().open();
    let params = r#"{"z": 1.10,"s":"\ud800"}"#;
    let line = format!(r#"{{"id":1,"method":"fixture/mirror","params":{params}}}"#);
    client.send(&line);
    assert_contains(&client.take("the reply", |_| true).text, params);
    assert_eq!(world.fixture.journal().lines().pop(), Some(&*line));
}

fn it_sends_progress_requests_and_list_changes() {
    let world = World::new();
    let mut client = world.launch().direct().open();
    client.succeed(
        "tools/call",
        json!({"name": "progress", "_meta": {"progressToken": "t"}}),
    );
    assert_eq!(
        client.receive("notifications/progress")["params"]["progressToken"],
        "t"
    );
    let call = client.begin("ask", json!({"method": "ping"}));
    let reply = json!({"jsonrpc": "2.0", "id": client.receive("ping")["id"], "result": {}});
    client.send(&reply);
    assert_eq!(client.answer(call), reply);
    assert_eq!(world.fixture.journal().asked(), 1);
    client.call("add_tool", json!({"name": "new"}));
    client.receive("notifications/tools/list_changed");
    assert_eq!(client.tools().last().unwrap(), "new");
}

fn it_keeps_tasks() {
    let world = World::new();
    let mut client = world.launch().direct().open();
    let task = client.succeed("tools/call", json!({"name": "echo", "task": {}}))["task"].take();
    assert_eq!(
        client.succeed("tasks/get", json!({"taskId": task["taskId"]})),
        task
    );
    assert_eq!(
        client.succeed("tasks/list", json!({}))["tasks"],
        json!([task])
    );
}

fn it_fails_at_the_start_with_its_secret_on_stderr() {
    let world = World::new();
    let launch = world.launch().direct().flags(&["--fail-unless=up"]);
    let mut client = launch.env("FIXTURE_SECRET", "hunter22").spawn();
    assert_eq!(client.await_exit().code(), Some(3));
    assert_contains(&world.shim_stderr(), &format!("{LAST_WORDS} hunter22"));
}

fn a_stubborn_tree_survives_eof_and_sigterm_but_not_the_fixture() {
    let world = World::new();
    let mut client = world.launch().direct().flags(&["--stubborn"]).open();
    let server = client.server();
    let mut tree = wait_for("two descendants", || {
        Some(world.fixture.journal().descendants()).filter(|found| found.len() == 2)
    });
    let detached = tree
        .iter()
        .filter(|process| process.session() != server.session());
    assert_eq!(detached.count(), 1);
    assert_eq!(server.descendants().len(), 1);
    tree.push(server);
    tree.iter().for_each(|process| process.signal(Signal::TERM));
    client.assert_quiet();
    client.close_input();
    wait_until("end of input", || {
        world.fixture.journal().input_ended() == [server]
    });
    assert!(tree.iter().all(|process| process.is_alive()));
    drop(world);
    // Nobody has reaped the server yet, so this also shows that a zombie counts as gone.
    tree.iter().for_each(|process| process.await_exit());
}
