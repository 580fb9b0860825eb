//! Nothing that one session does shows in another.

use serde_json::json;

use crate::fixture::{TOOLS, tests};
use crate::harness::{World, names, notice, request, tool};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        equal_ids_and_progress_tokens_stay_apart,
        a_cancel_reaches_only_the_senders_own_call,
        a_cancel_of_no_open_call_is_not_forwarded,
        a_session_that_leaves_has_its_calls_cancelled,
        a_filter_binds_only_its_own_session,
        a_filter_sees_through_escapes_and_repeated_keys,
        a_malformed_line_gets_an_error_and_goes_no_further,
        half_a_line_from_one_session_holds_up_no_other,
        a_stalled_reader_stalls_nobody_else_and_loses_nothing,
        replies_past_a_stalled_readers_backlog_become_errors,
        a_flood_of_unanswered_calls_starves_nobody,
        bursts_from_many_sessions_each_come_back_to_their_sender,
        progress_with_an_unknown_token_reaches_nobody,
    ]
}

fn equal_ids_and_progress_tokens_stay_apart() {
    let world = World::new();
    let (first, second) = world.launch().pair();
    let mut sessions = [("first", first), ("second", second)];
    for (name, client) in &sessions {
        let mut params = tool("progress", json!({"message": name, "gate": name}));
        params["_meta"] = json!({"progressToken": "token"});
        client.send(request(1, "tools/call", params));
        world.fixture.await_held(name);
    }
    for (name, client) in sessions.iter_mut().rev() {
        world.fixture.open(name);
        let progress = client.receive("notifications/progress");
        assert_eq!(
            progress["params"],
            json!({"progressToken": "token", "progress": 1, "message": name})
        );
        assert_eq!(client.answer(1)["message"], *name);
    }
    sessions
        .iter_mut()
        .for_each(|(_, client)| client.assert_quiet());
}

fn a_cancel_reaches_only_the_senders_own_call() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let cancelled = world.hold(&mut first, "first");
    let kept = world.hold(&mut second, "second");
    assert_eq!(cancelled, kept, "the test needs equal ids");
    first.cancel(cancelled);
    first.assert_quiet();
    let cancels = world.fixture.await_received("notifications/cancelled", 1);
    let calls = world.fixture.journal().received("tools/call");
    let call = calls
        .iter()
        .find(|call| call["params"]["arguments"]["gate"] == "first");
    assert_eq!(cancels.len(), 1);
    assert_eq!(cancels[0]["params"]["requestId"], call.unwrap()["id"]);
    world.fixture.open("second");
    assert_eq!(second.answer(kept)["gate"], "second");
}

fn a_cancel_of_no_open_call_is_not_forwarded() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let finished = first.begin("echo", json!({}));
    first.answer(finished);
    second.whoami();
    let foreign = world.hold(&mut second, "second");
    let upstream = world
        .fixture
        .journal()
        .received("tools/call")
        .pop()
        .unwrap();
    for id in [finished, foreign, upstream["id"].as_u64().unwrap()] {
        first.cancel(id);
    }
    first.assert_quiet();
    assert!(
        world
            .fixture
            .journal()
            .received("notifications/cancelled")
            .is_empty()
    );
    world.fixture.open("second");
    second.answer(foreign);
}

fn a_session_that_leaves_has_its_calls_cancelled() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    world.hold(&mut first, "first");
    let call = world
        .fixture
        .journal()
        .received("tools/call")
        .pop()
        .unwrap();
    drop(first);
    let cancels = world.fixture.await_received("notifications/cancelled", 1);
    assert_eq!(cancels[0]["params"]["requestId"], call["id"]);
    world.fixture.open("first");
    second.assert_quiet();
}

fn a_filter_binds_only_its_own_session() {
    let world = World::new();
    let filter = [
        "--include-tools",
        "whoami(any),echo,big,greet",
        "--exclude-tools",
        "big",
    ];
    let mut filtered = world.launch().options(&filter).open();
    assert_eq!(filtered.tools(), ["echo", "whoami"]);
    assert_eq!(
        names(&filtered.succeed("prompts/list", json!({}))["prompts"]),
        ["greet"]
    );
    for hidden in ["big", "exit"] {
        assert_eq!(filtered.fail("tools/call", tool(hidden, json!({}))), -32602);
    }
    assert_eq!(
        filtered.fail("prompts/get", json!({"name": "review"})),
        -32602
    );

    let mut open = world.launch().open();
    assert_eq!(open.server(), filtered.server());
    assert_eq!(open.tools(), TOOLS);
    assert_eq!(open.call("big", json!({"bytes": 2}))["data"], "xx");
    open.succeed("prompts/get", json!({"name": "review"}));
}

fn a_filter_sees_through_escapes_and_repeated_keys() {
    let world = World::new();
    let mut client = world.launch().options(&["--exclude-tools", "big"]).open();
    // Like most servers, the fixture takes the last of two equal keys.
    for members in [
        r#""method":"tools/call","params":{"name":"b\u0069g"}"#,
        r#""method":"tools\/call","params":{"name":"big"}"#,
        r#""method":"tools/call","params":{"name":"echo","name":"big"}"#,
        r#""method":"other","method":"tools/call","params":{"name":"big"}"#,
    ] {
        client.send(format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#));
        let reply = client.take("a reply", |_| true).json;
        assert!(reply["error"].is_object(), "{members} got {reply}");
    }
}

fn a_malformed_line_gets_an_error_and_goes_no_further() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let held = world.hold(&mut second, "second");
    let lines: [(&[u8], i64); 7] = [
        (b"malformed", -32700),
        (br#"{"jsonrpc":"2.0","id":1,"method":"malformed""#, -32700),
        (b"\xff\xfemalformed", -32700),
        (br#""malformed""#, -32600),
        (br#"{"malformed":true}"#, -32600),
        (
            br#"{"jsonrpc":"2.0","id":null,"method":"malformed"}"#,
            -32600,
        ),
        (br#"{"jsonrpc":"2.0","id":{},"method":"malformed"}"#, -32600),
    ];
    for (line, code) in lines {
        first.write(&[line, b"\n"].concat());
        let what = format!("an error for {}", line.escape_ascii());
        let reply = first.take(&what, |_| true).json;
        assert_eq!(reply["error"]["code"], code, "{what}: {reply}");
    }
    first.assert_quiet();
    assert!(
        !world
            .fixture
            .journal()
            .lines()
            .concat()
            .contains("malformed")
    );
    world.fixture.open("second");
    second.answer(held);
    second.assert_quiet();
}

fn half_a_line_from_one_session_holds_up_no_other() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let line = format!(
        "{}\n",
        request(1, "tools/call", tool("echo", json!({"text": "whole"})))
    );
    let (head, tail) = line.as_bytes().split_at(line.len() / 2);
    first.write(head);
    second.assert_quiet();
    first.write(tail);
    assert_eq!(first.answer(1)["text"], "whole");
}

fn a_stalled_reader_stalls_nobody_else_and_loses_nothing() {
    let world = World::new();
    let (mut stalled, mut other) = world.launch().pair();
    stalled.set_stalled(true);
    let ids: Vec<_> = (0..8)
        .map(|_| stalled.begin("big", json!({"bytes": 500_000})))
        .collect();
    world.fixture.await_received("tools/call", 2 + ids.len());
    other.assert_quiet();
    stalled.set_stalled(false);
    for id in ids {
        assert_eq!(stalled.answer(id)["data"].as_str().unwrap().len(), 500_000);
    }
}

fn replies_past_a_stalled_readers_backlog_become_errors() {
    let world =
        World::new().with_settings("max_message_bytes = 1000000\nmax_backlog_bytes = 2000000");
    let (mut stalled, mut other) = world.launch().pair();
    stalled.set_stalled(true);
    let ids: Vec<_> = (0..20)
        .map(|_| stalled.begin("big", json!({"bytes": 500_000})))
        .collect();
    world.fixture.await_received("tools/call", 2 + ids.len());
    other.assert_quiet();
    stalled.set_stalled(false);
    let failed = ids
        .iter()
        .filter(|&&id| stalled.reply(id)["error"].is_object())
        .count();
    assert!(
        0 < failed && failed < ids.len(),
        "{failed} of {} failed",
        ids.len()
    );
    stalled.assert_quiet();
}

fn a_flood_of_unanswered_calls_starves_nobody() {
    let world = World::new();
    let (mut flooder, mut other) = world.launch().pair();
    let ids: Vec<_> = (0..100)
        .map(|n| flooder.begin("echo", json!({"gate": "flood", "n": n})))
        .collect();
    world.fixture.await_held("flood");
    other.assert_quiet();
    // Calls that wait for each other must not deadlock on the session's share of the server.
    world.fixture.await_received("tools/call", 3 + ids.len());
    world.fixture.open("flood");
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(flooder.answer(id)["n"], n);
    }
}

fn bursts_from_many_sessions_each_come_back_to_their_sender() {
    let world = World::new();
    let mut clients: Vec<_> = (0..4).map(|_| world.launch().open()).collect();
    for id in 0..500 {
        for (n, client) in clients.iter().enumerate() {
            client.send(request(
                id,
                "tools/call",
                tool("echo", json!({"from": [n, id]})),
            ));
        }
    }
    for (n, client) in clients.iter_mut().enumerate() {
        for id in 0..500 {
            assert_eq!(client.answer(id)["from"], json!([n, id]));
        }
        client.assert_quiet();
    }
    assert_eq!(world.fixture.journal().spawns().len(), 1);
}

fn progress_with_an_unknown_token_reaches_nobody() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    first.emit(&[notice(
        "notifications/progress",
        json!({"progressToken": 424242, "progress": 1}),
    )]);
    first.assert_quiet();
    second.assert_quiet();
}
