//! What is forwarded, what is patched, and what the pool answers itself.

use serde_json::{Value, json};

use crate::fixture::{TOOL_FAILED, tests};
use crate::harness::{World, assert_contains, notice, request, tool};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        bytes_arrive_unchanged_in_both_directions,
        a_client_gets_its_own_id_bytes_back,
        upstream_ids_and_tokens_are_positive_and_never_reused,
        unknown_methods_and_the_servers_errors_are_forwarded,
        a_batch_is_split_and_gathered,
        odd_batches_get_the_replies_that_json_rpc_prescribes,
        the_pool_answers_a_clients_ping,
        the_pool_answers_a_servers_ping,
        discover_is_refused_so_that_the_client_falls_back,
        an_oversize_reply_fails_that_call_alone,
        an_oversize_request_fails_that_call_alone,
    ]
}

fn bytes_arrive_unchanged_in_both_directions() {
    let world = World::new();
    let (mut client, _other) = world.launch().pair();
    let params = r#"{"z": 1.10,"a":123456789012345678901234567890,"s":"\ud800 \u00e9 é","id":7,"n":[1E5, -0]}"#;
    let line = |id: &str| {
        format!(
            r#"{{"extra":[ ],"params":{params},"id":{id},"method":"fixture/mirror", "jsonrpc":"2.0"}}"#
        )
    };
    client.send(line(r#""mine""#));
    let reply = client.take("the mirrored reply", |_| true).text;
    assert_eq!(
        reply,
        format!(r#"{{"jsonrpc":"2.0","id":"mine","result":{params}}}"#)
    );
    let journal = world.fixture.journal();
    let seen = journal.lines().pop().unwrap();
    assert!(
        (1..20).any(|id| seen == line(&id.to_string())),
        "the server saw {seen}"
    );
}

fn a_client_gets_its_own_id_bytes_back() {
    let world = World::new();
    let mut client = world.launch().open();
    let ids = [
        "0",
        "1",
        r#""1""#,
        "-7",
        r#""""#,
        r#""\u0041\"""#,
        "123456789012345678901234567890",
    ];
    for (n, id) in ids.iter().enumerate() {
        let params = tool("echo", json!({"gate": "all", "mark": format!("call-{n}")}));
        client.send(format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#
        ));
    }
    world.fixture.await_received("tools/call", ids.len());
    world.fixture.open("all");
    for (n, id) in ids.iter().enumerate() {
        let reply = client.take(id, |line| line.text.contains(&format!("call-{n}")));
        assert_contains(&reply.text, &format!(r#""id":{id},"#));
    }
}

fn upstream_ids_and_tokens_are_positive_and_never_reused() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let params = json!({"name": "echo", "_meta": {"progressToken": 0}});
    for client in [&mut first, &mut second] {
        for _ in 0..2 {
            client.send(request(0, "tools/call", params.clone()));
            client.result(0);
        }
    }
    let calls = world.fixture.journal().received("tools/call");
    for pointer in ["/id", "/params/_meta/progressToken"] {
        let numbers: Vec<_> = calls
            .iter()
            .filter_map(|call| call.pointer(pointer)?.as_u64())
            .collect();
        assert!(
            numbers.len() >= 4 && numbers[0] > 0,
            "{pointer}: {numbers:?}"
        );
        assert!(numbers.is_sorted_by(|a, b| a < b), "{pointer}: {numbers:?}");
    }
}

fn unknown_methods_and_the_servers_errors_are_forwarded() {
    let world = World::new();
    let mut client = world.launch().open();
    let id = client.request("vendor/unknown", json!({}));
    assert_eq!(
        client.error(id),
        (-32601, "the fixture has no such method".into())
    );
    assert_eq!(
        client.fail("tools/call", tool("fail", json!({}))),
        TOOL_FAILED
    );
}

fn a_batch_is_split_and_gathered() {
    let world = World::new();
    let mut client = world.launch().version("2025-03-26").open();
    client.send(json!([
        request(1, "tools/call", tool("echo", json!({"gate": "slow"}))),
        notice("notifications/cancelled", json!({"requestId": 99})),
        request(2, "tools/call", tool("echo", json!({"n": 2}))),
        request(3, "ping", json!({})),
    ]));
    world.fixture.await_received("tools/call", 2);
    client.assert_quiet();
    world.fixture.open("slow");
    let batch = client.take("the batch's reply", |_| true).json;
    let mut replies = batch.as_array().expect("one array").clone();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert!(
        replies.iter().map(|reply| &reply["id"]).eq(&[1, 2, 3]),
        "{batch}"
    );
    assert_eq!(replies[0]["result"]["structuredContent"]["gate"], "slow");
    assert_eq!(replies[1]["result"]["structuredContent"]["n"], 2);
    client.assert_quiet();
}

fn odd_batches_get_the_replies_that_json_rpc_prescribes() {
    let world = World::new();
    let mut client = world.launch().version("2025-03-26").open();
    client.send("[]");
    assert_eq!(client.error(Value::Null).0, -32600);
    client.send(r#"["2.0",1,"ping"]"#);
    let batch = client.take("three errors", |_| true).json;
    let codes = batch
        .as_array()
        .expect("one array")
        .iter()
        .map(|reply| &reply["error"]["code"]);
    assert!(codes.eq(&[-32600; 3]), "{batch}");
    client.send(json!([notice(
        "notifications/cancelled",
        json!({"requestId": 99})
    )]));
    client.assert_quiet();
}

fn the_pool_answers_a_clients_ping() {
    let world = World::new();
    let mut client = world.launch().flags(&["--ignore-pings"]).open();
    assert_eq!(client.succeed("ping", json!({})), json!({}));
    client.assert_quiet();
    assert!(world.fixture.journal().received("ping").is_empty());
}

fn the_pool_answers_a_servers_ping() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    assert_eq!(
        first.call("ask", json!({"method": "ping"}))["result"],
        json!({})
    );
    first.assert_quiet();
    second.assert_quiet();
    assert_eq!(world.fixture.journal().spawns().len(), 1);
}

fn discover_is_refused_so_that_the_client_falls_back() {
    let world = World::new();
    let mut client = world.launch().spawn();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    client.handshake();
    assert_eq!(client.fail("server/discover", json!({})), -32601);
    client.assert_quiet();
    let server = client.server();
    let journal = world.fixture.journal();
    assert_eq!(journal.received("server/discover").len(), 1);
    assert!(journal.by(server).received("server/discover").is_empty());
}

fn an_oversize_reply_fails_that_call_alone() {
    let world = World::new().with_settings("max_message_bytes = 100000");
    for flags in [&[][..], &["--id-last"]] {
        let (mut first, mut second) = world.launch().flags(flags).pair();
        let server = first.server();
        let gate = format!("held-at-{}", server.pid);
        let held = world.hold(&mut second, &gate);
        let id = first.begin("big", json!({"bytes": 777_000}));
        assert_names_size_and_limit(&first.pool_error(id));
        world.fixture.open(&gate);
        second.answer(held);
        assert_eq!(first.server(), server);
    }
}

fn an_oversize_request_fails_that_call_alone() {
    let world = World::new().with_settings("max_message_bytes = 100000");
    let (mut first, mut second) = world.launch().pair();
    let id = first.begin("echo", json!({"data": "x".repeat(777_000)}));
    assert_names_size_and_limit(&first.pool_error(id));
    first.assert_quiet();
    second.assert_quiet();
    assert!(!world.fixture.journal().lines().concat().contains("xxxx"));
}

#[track_caller]
fn assert_names_size_and_limit(message: &str) {
    let words = message.split(|c: char| !c.is_ascii_digit());
    let numbers: Vec<u64> = words.filter_map(|word| word.parse().ok()).collect();
    assert!(numbers.contains(&100_000), "no limit in {message:?}");
    assert!(
        numbers.iter().any(|size| (777_000..778_000).contains(size)),
        "no size in {message:?}"
    );
}
