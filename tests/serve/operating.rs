//! The operator's routes, the budget, and the way out.

use std::time::{Duration, Instant};

use libtest_mimic::Trial;
use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{tests, wait_until};
use crate::harness::{Host, call, initialize};

pub fn tests() -> Vec<Trial> {
    tests![
        the_workspace_and_the_metrics_show_every_server,
        a_restart_keeps_sessions_and_starts_what_is_not_running,
        an_enforced_budget_refuses_a_further_server,
        the_kill_switch_ends_sharing,
        a_signal_drains_and_answers_open_calls,
        a_kill_leaves_no_server,
        memory_comes_back_when_connections_end_long_after_their_replies,
    ]
}

fn memory_comes_back_when_connections_end_long_after_their_replies() {
    const STILLNESS: Duration = Duration::from_secs(3);
    let host = Host::running();
    let (session, serve) = (host.session("a"), host.process());
    session.whoami();
    let before = serve.memory();
    let large = call("echo", json!({"data": "x".repeat(300_000)}));
    let pending: Vec<_> = (0..48).map(|_| session.begin(&large)).collect();
    let unread: Vec<_> = pending.into_iter().map(|it| it.response()).collect();
    assert!(unread.iter().all(|response| response.status == 200));
    let (mut last, mut since) = (0, Instant::now());
    wait_until("the burst to be over", || {
        if std::mem::replace(&mut last, serve.memory()) != last {
            since = Instant::now();
        }
        since.elapsed() > STILLNESS
    });
    drop(unread);
    wait_until("the memory to come back", || {
        serve.memory() < before + (2 << 20)
    });
}

fn three_servers() -> Host {
    let host = Host::new();
    let (plain, off) = (
        host.server(json!({})),
        host.server(json!({"disabled": true})),
    );
    host.configure(json!({"a": plain, "b/\"c": plain, "off": off}));
    host
}

fn the_workspace_and_the_metrics_show_every_server() {
    let host = three_servers().start(&["--mcp-client-budget", "5"], &[]);
    let sessions = [host.session("a"), host.session("a")];
    let pid = &sessions[0].whoami()["pid"];
    let workspace = host.workspace();
    let by_name = &workspace["byName"];
    let entry = &by_name["a"]["entrySummary"][0];
    assert!(
        entry["refs"] == 2 && entry["status"] == "connected" && entry["pid"] == *pid,
        "{entry}"
    );
    assert_eq!(
        by_name["b/\"c"],
        json!({"status": "disconnected", "entryCount": 0, "entrySummary": []})
    );
    assert_eq!(by_name["off"]["disabledReason"], "config");
    assert_eq!(workspace["subprocessCount"], 1);
    assert_eq!(
        workspace["budget"],
        json!({"mode": "warn", "limit": 5, "reserved": ["a"], "refused": []})
    );
    let metrics = host.request("GET /metrics").send("").text();
    for line in [
        r#"mcpool_sessions{server="a"} 2"#,
        r#"mcpool_server_up{server="b/\"c"} 0"#,
        r#"mcpool_calls_total{server="a",entry="0"} 1"#,
        "mcpool_budget_limit 5",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{metrics}");
    }
    host.request("POST /mcp/off")
        .send(initialize(json!({})))
        .expect_refusal(404, "enabled");
    host.session("b%2F%22c").whoami();
}

fn a_restart_keeps_sessions_and_starts_what_is_not_running() {
    let host = three_servers().start(&[], &[]);
    let restart = |rest: &str| {
        host.request(&format!("POST /workspace/mcp/{rest}"))
            .send("")
    };
    let (first, second) = (
        host.session("a"),
        host.session_with("a", json!({"sampling": {}})),
    );
    let pids = || [&first, &second].map(|session| session.whoami()["pid"].take());
    let before = pids();
    assert_eq!(restart("a/restart?entryIndex=1").json()["restarted"], true);
    assert!(pids()[0] == before[0] && pids()[1] != before[1]);
    restart("a/restart?entry=1").expect_refusal(400, "entryIndex");
    assert_eq!(restart("a/restart").json()["entries"][0]["restarted"], true);
    assert_ne!(pids()[0], before[0]);
    assert_eq!(restart("b%2F%22c/restart").json()["restarted"], true);
    assert_eq!(restart("off/restart").json()["reason"], "disabled");
}

fn an_enforced_budget_refuses_a_further_server() {
    let host = three_servers().start(
        &["--mcp-client-budget", "1", "--mcp-budget-mode", "enforce"],
        &[],
    );
    host.session("a");
    host.request("POST /mcp/b%2F%22c")
        .send(initialize(json!({})))
        .expect_refusal(200, "1 of 1 budget");
    assert_eq!(
        host.workspace()["byName"]["b/\"c"]["errorKind"],
        "budget_exhausted"
    );
    let restart = host.request("POST /workspace/mcp/b%2F%22c/restart");
    assert_eq!(restart.send("").json()["reason"], "budget_would_exceed");
}

fn the_kill_switch_ends_sharing() {
    for (switch, is_pooling) in [("0", true), ("1", false)] {
        let host = Host::new().start(&[], &[("MCPOOL_DISABLE", switch)]);
        let features = host.request("GET /capabilities").send("").json()["features"].to_string();
        for feature in ["mcp_workspace_pool", "mcp_pool_restart"] {
            assert_eq!(features.contains(feature), is_pooling);
        }
        assert_eq!(
            host.session("a").whoami()["pid"] == host.session("a").whoami()["pid"],
            is_pooling
        );
    }
}

fn a_signal_drains_and_answers_open_calls() {
    for signal in [Signal::TERM, Signal::INT] {
        let mut host = Host::running();
        let session = host.session("a");
        let mut stream = session.using("GET").send("");
        let pending = session.begin(call("echo", json!({"gate": "g"})));
        let server = host.fixture.await_held("g");
        assert!(host.stop(signal).success());
        assert!(!server.is_alive());
        pending.response().expect_refusal(200, "shutting down");
        assert_eq!(stream.next_text(), None);
    }
}

fn a_kill_leaves_no_server() {
    let mut host = Host::running();
    host.session("a").whoami();
    host.stop(Signal::KILL);
    let server = host.fixture.journal().spawns()[0];
    wait_until("the server to go", || !server.is_alive());
}
