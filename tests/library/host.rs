//! A host in a process of its own: how it may end, and which threads it starts.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use mcpool_smol::{Keeper, ServerConfig};
use serde_json::json;

use crate::calls::params;
use crate::ending::within_reach;
use crate::fixture::Process;
use crate::rmcp_code::{Counter, sdk_config};
use crate::world::*;

on_both_runtimes![
    a_killed_host_leaves_no_server,
    a_killed_host_with_a_keeper_leaves_nothing,
    a_host_that_exits_without_draining_leaves_no_server,
    a_host_with_a_keeper_that_exits_without_draining_leaves_nothing,
    a_tokio_runtime_is_started_only_for_an_sdk_server_on_smol if cfg!(target_os = "linux"),
];

const ROLE: &str = "library-host";

/// Holds one server and prints a line. Each line of input adds an sdk server, and the end of input
/// makes it drop the pool and exit at once.
pub fn take_role() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [role, runtime, keeper, program, args @ ..] = &*args else {
        return;
    };
    if role != ROLE {
        return;
    }
    let keeper = (keeper == "true").then(Keeper::this_program);
    let builder = builder_on(runtime).keeper(keeper.unwrap_or_default());
    let pool = builder.sdk_server("counter", Counter::default).build();
    let (_session, lease) = join(&pool, "echo", &ServerConfig::stdio(program, args));
    assert!(!lease.tools().is_empty());
    wait(lease.call_tool_with_progress(params("progress", json!({})), drop)).unwrap();
    println!("ready");
    for _ in std::io::stdin().lines() {
        drop(join(&pool, "counter", &sdk_config()));
        println!("ready");
    }
    drop(pool);
    std::process::exit(0);
}

fn start(world: &World, keeper: bool) -> Child {
    let mut host = Command::new(std::env::current_exe().unwrap())
        .args([ROLE, world.runtime, &keeper.to_string()])
        .args(world.argv(&["--stubborn"]))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    await_ready(&mut host);
    host
}

fn await_ready(host: &mut Child) {
    let mut lines = BufReader::new(host.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "ready");
}

fn ends_its_servers(world: &World, keeper: bool, kill: bool) {
    let mut host = start(world, keeper);
    let (server, tree) = (world.journal().spawns()[0], within_reach(world, keeper));
    if kill {
        host.kill().unwrap();
    }
    assert_eq!(host.wait().unwrap().success(), !kill);
    server.await_exit();
    tree.into_iter().for_each(Process::await_exit);
}

fn a_killed_host_leaves_no_server(world: &World) {
    ends_its_servers(world, false, true);
}

fn a_killed_host_with_a_keeper_leaves_nothing(world: &World) {
    ends_its_servers(world, true, true);
}

fn a_host_that_exits_without_draining_leaves_no_server(world: &World) {
    ends_its_servers(world, false, false);
}

fn a_host_with_a_keeper_that_exits_without_draining_leaves_nothing(world: &World) {
    ends_its_servers(world, true, false);
}

/// Every reactor, smol's or tokio's, has an epoll descriptor. tokio's keeps a second to it.
fn a_tokio_runtime_is_started_only_for_an_sdk_server_on_smol(world: &World) {
    let mut host = start(world, false);
    let pid = host.id();
    let reactors = || {
        let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
        let targets = descriptors.filter_map(|entry| entry.ok()?.path().read_link().ok());
        targets
            .filter(|target| target.ends_with("anon_inode:[eventpoll]"))
            .count()
    };
    let before = reactors();
    writeln!(host.stdin.as_ref().unwrap()).unwrap();
    await_ready(&mut host);
    if world.runtime == "smol" {
        assert_eq!(before, 1);
        assert!(reactors() > 1);
    } else {
        assert_eq!(reactors(), before);
    }
    host.wait().unwrap();
}
