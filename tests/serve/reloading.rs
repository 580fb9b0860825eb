//! The config changes while sessions are open.

use std::fs;
use std::os::unix::fs::symlink;

use libtest_mimic::Trial;
use serde_json::json;

use crate::fixture::tests;
use crate::harness::{Host, call, initialize, request};

const RELOADED: &str = "reloaded the config";

pub fn tests() -> Vec<Trial> {
    tests![
        only_changed_servers_are_touched,
        a_broken_file_or_entry_keeps_the_old_config,
        a_new_filter_needs_no_new_session,
        a_linked_config_is_followed,
        a_restart_reads_the_file_of_variables_again,
    ]
}

fn only_changed_servers_are_touched() {
    let host = Host::new();
    let plain = host.server(json!({}));
    host.configure(json!({"same": plain, "changed": plain, "gone": plain}));
    let host = host.start(&[], &[]);
    let [same, changed, gone] = ["same", "changed", "gone"].map(|name| host.session(name));
    let pending = same.begin(call("whoami", json!({"gate": "g"})));
    let pid = same.whoami()["pid"].take();
    let other = host.server(json!({"env": {"MODE": "new"}}));
    host.configure(json!({"added": plain, "changed": other, "same": plain}));
    host.await_log(RELOADED, 1);
    host.fixture.open("g");
    assert_eq!(pending.response().answer()["pid"], pid);
    assert_eq!(host.session("same").whoami()["pid"], pid);
    changed
        .send(request("ping", json!({})))
        .expect_refusal(404, "session has ended");
    assert_eq!(host.session("changed").whoami()["env"]["MODE"], "new");
    gone.send(initialize(json!({})))
        .expect_refusal(404, "no server");
    host.session("added");
}

fn a_broken_file_or_entry_keeps_the_old_config() {
    let host = Host::running();
    let session = host.session("a");
    let pid = session.whoami()["pid"].take();
    let expect_kept = |times| {
        host.await_log("last good config stays", times);
        assert!(session.whoami()["pid"] == pid && host.session("a").whoami()["pid"] == pid);
    };
    for (times, text) in (1..).zip([r#"{"mcpServers": {"a": ]"#, "", r#"{"mcpServers": {"#]) {
        host.save_config(text);
        expect_kept(times);
    }
    fs::remove_file(host.path("servers.json")).unwrap();
    expect_kept(4);
    host.configure(json!({"a": {"command": 7}, "b": {"command": 7}, "c": host.server(json!({}))}));
    expect_kept(5);
    host.request("POST /mcp/b")
        .send(initialize(json!({})))
        .expect_refusal(503, "line 1");
    assert!(host.workspace()["byName"]["b"]["error"].is_string());
    host.session("c");
}

fn a_new_filter_needs_no_new_session() {
    let host = Host::running();
    let session = host.session("a");
    let pid = session.whoami()["pid"].take();
    host.configure(json!({"a": host.server(json!({"excludeTools": ["echo"]}))}));
    host.await_log(RELOADED, 1);
    session
        .send(call("echo", json!({})))
        .expect_refusal(200, "filter");
    assert_eq!(session.whoami()["pid"], pid);
}

fn a_linked_config_is_followed() {
    let host = Host::new();
    let real = host.path("elsewhere/real.json");
    fs::create_dir(host.path("elsewhere")).unwrap();
    fs::rename(host.path("servers.json"), &real).unwrap();
    symlink(&real, host.path("servers.json")).unwrap();
    let host = host.start(&[], &[]);
    fs::write(
        &real,
        json!({"mcpServers": {"b": host.server(json!({}))}}).to_string(),
    )
    .unwrap();
    host.await_log(RELOADED, 1);
    host.session("b");
}

fn a_restart_reads_the_file_of_variables_again() {
    let host = Host::new();
    fs::write(host.path("vars"), "TOKEN=old$1").unwrap();
    host.configure(
        json!({"a": host.server(json!({"envFile": host.path("vars")})), "b": {"command": 7}}),
    );
    let host = host.start(&[], &[]);
    assert_eq!(host.session("a").whoami()["env"]["TOKEN"], "old$1");
    fs::write(host.path("vars"), "TOKEN=new").unwrap();
    let restart = |name| {
        host.request(&format!("POST /workspace/mcp/{name}/restart"))
            .send("")
    };
    assert_eq!(restart("a").status, 200);
    assert_eq!(host.session("a").whoami()["env"]["TOKEN"], "new");
    restart("b").expect_refusal(503, "line 1");

    let session = host.session("a");
    fs::write(host.path("vars"), "TOKEN=newer").unwrap();
    assert_eq!(restart("absent").json()["skipped"], true);
    fs::write(host.path("vars"), "stray").unwrap();
    restart("a").expect_refusal(503, "NAME=value");
    assert_eq!(session.whoami()["env"]["TOKEN"], "new");
}
