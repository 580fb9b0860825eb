//! Streamable HTTP in the stateless era.

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::fixture::{STATELESS, SUBSCRIPTION_ID, tests};
use crate::harness::{Host, call, request};
use crate::http::{Pending, Request};

pub fn tests() -> Vec<Trial> {
    tests![
        a_disconnect_cancels_its_call_alone,
        each_subscription_has_its_own_stream,
        a_private_server_needs_a_holder,
        a_holder_hears_once_that_its_private_server_is_gone,
        a_server_without_the_era_makes_clients_fall_back,
    ]
}

fn post_to(fields: Value) -> (Host, Request) {
    let host = Host::new();
    host.configure(json!({"a": host.server(fields)}));
    let host = host.start(&[], &[]);
    let post = host
        .request("POST /mcp/a")
        .with("mcp-protocol-version", STATELESS);
    (host, post)
}

fn begin(post: &Request, mut body: Value) -> Pending {
    let meta = &mut body["params"]["_meta"];
    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
    let mut post = post
        .clone()
        .with("mcp-method", body["method"].as_str().unwrap());
    if let Some(name) = body["params"]["name"].as_str() {
        post = post.with("mcp-name", name);
    }
    post.begin(body)
}

fn a_disconnect_cancels_its_call_alone() {
    let (host, post) = post_to(json!({"args": ["--eras=both"]}));
    let [kept, dropped] = ["kept", "dropped"].map(|gate| {
        let pending = begin(&post, call("echo", json!({"gate": gate})));
        host.fixture.await_held(gate);
        pending
    });
    drop(dropped);
    let cancels = host.fixture.await_received("notifications/cancelled", 1);
    let calls = host.fixture.journal().received("tools/call");
    assert_eq!(cancels[0]["params"]["requestId"], calls[1]["id"]);
    host.fixture.open("dropped");
    host.fixture.open("kept");
    let mut response = kept.response();
    assert_eq!(response.header("mcp-session-id"), None);
    assert_eq!(response.answer()["gate"], "kept");
}

fn each_subscription_has_its_own_stream() {
    let (_host, post) = post_to(json!({"args": ["--eras=both"]}));
    let listen = request(
        "subscriptions/listen",
        json!({"notifications": {"toolsListChanged": true}}),
    );
    let mut streams = [(); 2].map(|()| begin(&post, listen.clone()).response());
    begin(&post, call("add_tool", json!({"name": "new"})))
        .response()
        .answer();
    for stream in &mut streams {
        for method in ["subscriptions/acknowledged", "tools/list_changed"] {
            let notice = stream.json();
            assert_eq!(notice["method"], format!("notifications/{method}"));
            assert_eq!(notice["params"]["_meta"][SUBSCRIPTION_ID], 1);
        }
    }
}

fn a_private_server_needs_a_holder() {
    let (_host, post) = post_to(json!({"args": ["--eras=both"], "scope": "session"}));
    let whoami = |post| begin(&post, call("whoami", json!({}))).response();
    let pid = |holder| whoami(post.clone().with("mcpool-client", holder)).answer()["pid"].take();
    whoami(post.clone()).expect_refusal(400, "Mcpool-Client");
    assert_eq!(pid("ann"), pid("ann"));
    assert_ne!(pid("ann"), pid("bob"));
}

fn a_server_without_the_era_makes_clients_fall_back() {
    let (host, post) = post_to(json!({}));
    let mut response = begin(&post, request("server/discover", json!({}))).response();
    assert_eq!(response.json()["error"]["code"], -32601);
    assert_eq!(response.status, 404);
    host.session("a").whoami();
}

fn a_holder_hears_once_that_its_private_server_is_gone() {
    let (host, post) = post_to(json!({"args": ["--eras=both"], "scope": "session"}));
    let post = post.with("mcpool-client", "ann");
    let whoami = || begin(&post, call("whoami", json!({}))).response();
    let pid = whoami().answer()["pid"].take();
    // A reload closes a holder as its expiry does.
    let changed = json!({"args": ["--eras=both"], "scope": "session", "env": {"A": "1"}});
    host.configure(json!({"a": host.server(changed)}));
    host.await_log("reloaded the config", 1);
    assert_eq!(whoami().json()["error"]["code"], -31003);
    assert_ne!(whoami().answer()["pid"], pid);
}
