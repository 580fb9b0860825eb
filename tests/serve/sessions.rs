//! Streamable HTTP in the handshake era.

use libtest_mimic::Trial;
use serde_json::json;

use crate::fixture::{tests, wait_until};
use crate::harness::{Host, call, initialize, request};

pub fn tests() -> Vec<Trial> {
    tests![
        sessions_share_a_process_and_bytes_pass_unchanged,
        concurrent_posts_with_one_id_get_their_own_messages,
        a_server_request_comes_on_its_call,
        roots_are_asked_for_on_the_first_call,
        list_changes_come_on_the_get_stream,
        a_cancel_ends_its_post,
        a_client_that_stops_reading_stalls_no_other,
        sessions_end_by_delete_or_by_idling,
        a_failed_start_is_an_error_and_leaves_no_session,
    ]
}

fn sessions_share_a_process_and_bytes_pass_unchanged() {
    let host = Host::running();
    let (ann, bob) = (host.session("a"), host.session("a"));
    assert_eq!(ann.whoami()["pid"], bob.whoami()["pid"]);
    let params = r#"{"z":1.10,"a":123456789012345678901234567890,"s":"\ud800"}"#;
    let mut response = ann.send(format!(
        "{{\"jsonrpc\":\"2.0\",\n\"id\":\"1\",\"method\":\"fixture/mirror\",\"params\":{params}}}"
    ));
    assert_eq!(response.header("content-type"), Some("application/json"));
    assert_eq!(
        response.text(),
        format!(r#"{{"jsonrpc":"2.0","id":"1","result":{params}}}"#)
    );
    let batch = json!([call("echo", json!({"n": 1})), request("ping", json!({}))]);
    assert_eq!(bob.send(batch).json().as_array().unwrap().len(), 2);
}

fn concurrent_posts_with_one_id_get_their_own_messages() {
    let host = Host::running();
    let sessions = [host.session("a"), host.session("a")];
    let begin = |(name, session): (_, &crate::http::Request)| {
        let pending = session.begin(call("progress", json!({"gate": name, "message": name})));
        host.fixture.await_held(name);
        (name, pending)
    };
    let names = ["p", "q", "r", "s", "t"].into_iter();
    let open: Vec<_> = names.zip(sessions.iter().cycle()).map(begin).collect();
    for (name, pending) in open.into_iter().rev() {
        host.fixture.open(name);
        let mut response = pending.response();
        assert_eq!(response.header("content-type"), Some("text/event-stream"));
        assert_eq!(
            response.json()["params"],
            json!({"progressToken": 1, "progress": 1, "message": name})
        );
        let reply = response.json();
        assert!(
            reply["id"] == 1 && reply["result"]["structuredContent"]["message"] == name,
            "{reply}"
        );
        assert_eq!(response.next_text(), None);
    }
}

fn a_server_request_comes_on_its_call() {
    let host = Host::running();
    let session = host.session_with("a", json!({"elicitation": {}}));
    let mut response = session.send(call(
        "ask",
        json!({"method": "elicitation/create", "params": {}}),
    ));
    let ask = response.json();
    assert_eq!(ask["method"], "elicitation/create");
    let answer = json!({"jsonrpc": "2.0", "id": ask["id"], "result": {"action": "decline"}});
    assert_eq!(session.send(answer).status, 202);
    assert_eq!(response.answer()["result"]["action"], "decline");
}

fn roots_are_asked_for_on_the_first_call() {
    let host = Host::running();
    let session = host.session_with("a", json!({"roots": {}}));
    let mut response = session.send(call("echo", json!({})));
    let ask = response.json();
    assert_eq!(ask["method"], "roots/list");
    session.send(
        json!({"jsonrpc": "2.0", "id": ask["id"], "result": {"roots": [{"uri": "file:///r"}]}}),
    );
    response.answer();
    assert_eq!(session.whoami()["roots"], json!(["file:///r"]));
}

fn list_changes_come_on_the_get_stream() {
    let host = Host::running();
    let (early, late) = (host.session("a"), host.session("a"));
    for session in [&early, &late] {
        session.send(request("tools/list", json!({}))).json();
    }
    let mut stream = early.using("GET").send("");
    late.send(call("add_tool", json!({"name": "new"}))).answer();
    assert_eq!(stream.json()["method"], "notifications/tools/list_changed");
    assert_eq!(
        late.using("GET").send("").json()["method"],
        "notifications/tools/list_changed"
    );
}

fn a_cancel_ends_its_post() {
    let host = Host::running();
    let session = host.session("a");
    let pending = session.begin(call("echo", json!({"gate": "g"})));
    host.fixture.await_held("g");
    session.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    assert_eq!(pending.response().next_text(), None);
    host.fixture.await_received("notifications/cancelled", 1);
}

fn a_client_that_stops_reading_stalls_no_other() {
    let host = Host::new();
    std::fs::create_dir(host.path(".mcpool")).unwrap();
    std::fs::write(host.path(".mcpool/config.toml"), "max_backlog_bytes = 1024").unwrap();
    let host = host.start(&[], &[]);
    let (stalled, other) = (host.session("a"), host.session("a"));
    let mut unread = stalled.send(call("big", json!({"bytes": 16_000_000})));
    let echo = || stalled.send(call("echo", json!({}))).json();
    assert_eq!(echo()["error"]["code"], -31006);
    other.whoami();
    assert!(unread.text().len() > 16_000_000);
    wait_until("the backlog to clear", || echo()["result"].is_object());
}

fn sessions_end_by_delete_or_by_idling() {
    let host = Host::new().start(&["--session-idle-ms", "3000"], &[("MCPOOL_DRAIN_MS", "0")]);
    let listening = host.session("a");
    let mut stream = listening.using("GET").send("");
    let abandoned = host.session("a");
    let refs = || host.workspace()["byName"]["a"]["entrySummary"][0]["refs"].take();
    wait_until("a session to expire", || refs() == 1);
    assert_eq!(abandoned.send(request("ping", json!({}))).status, 404);
    listening.whoami();
    assert_eq!(listening.using("DELETE").send("").status, 200);
    assert_eq!(stream.next_text(), None);
    assert_eq!(listening.send(request("ping", json!({}))).status, 404);
    wait_until("the server to close", || host.workspace()["total"] == 0);
}

fn a_failed_start_is_an_error_and_leaves_no_session() {
    let host = Host::new();
    host.configure(json!({"a": host.server(json!({"args": ["--fail-unless=never"]}))}));
    let host = host.start(&[], &[]);
    host.request("POST /mcp/a")
        .send(initialize(json!({})))
        .expect_refusal(200, "failed to start");
    let metrics = || host.request("GET /metrics").send("").text();
    wait_until("the session to go", || {
        metrics().contains("mcpool_sessions{server=\"a\"} 0")
    });
}
