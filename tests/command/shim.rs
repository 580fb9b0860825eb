//! The shim's stdio, and how it finds its daemon.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fixture::{Process, tests, wait_for};
use crate::harness::{World, request, tool};
use crate::sandbox::is_unconfined;

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        replies_still_owed_are_delivered_after_the_end_of_input,
        a_cancelled_call_is_not_owed,
        nothing_is_owed_once_stdout_has_closed,
        stdio_may_be_files_and_the_last_line_may_lack_its_newline,
        stdio_may_be_a_socket_pair,
        the_daemon_leaves_the_shims_tree_session_cwd_and_stdio,
        each_home_has_its_own_daemon_however_long_its_path,
        two_paths_to_one_home_reach_one_daemon,
        the_default_home_follows_from_the_users_home_alone
            if is_unconfined(),
        only_its_owner_can_reach_the_socket,
        deleting_the_socket_harms_neither_old_nor_new_sessions,
        replacing_the_binary_harms_neither_old_nor_new_sessions,
    ]
}

fn replies_still_owed_are_delivered_after_the_end_of_input() {
    let world = World::new();
    let launch = world.launch();
    let mut client = launch.spawn();
    let call = request(1, "tools/call", tool("echo", json!({"gate": "slow"})));
    client.write(launch.script(&[call]).as_bytes());
    client.close_input();
    world.fixture.await_held("slow");
    world.await_refs(&[1]);
    world.fixture.open("slow");
    client.result(0);
    assert_eq!(client.answer(1)["gate"], "slow");
    assert!(client.await_exit().success());
}

fn a_cancelled_call_is_not_owed() {
    let world = World::new();
    let mut client = world.launch().open();
    let id = world.hold(&mut client, "never");
    client.cancel(id);
    client.close_input();
    assert!(client.await_exit().success());
}

fn nothing_is_owed_once_stdout_has_closed() {
    let world = World::new();
    let launch = world.launch();
    let mut shim = world.start(
        launch
            .command()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped()),
    );
    let script = launch.script(&[request(
        1,
        "tools/call",
        tool("echo", json!({"gate": "never"})),
    )]);
    shim.stdin
        .take()
        .unwrap()
        .write_all(script.as_bytes())
        .unwrap();
    world.fixture.await_held("never");
    drop(shim.stdout.take());
    wait_for("the shim to exit", || shim.try_wait().unwrap());
}

fn stdio_may_be_files_and_the_last_line_may_lack_its_newline() {
    let world = World::new();
    let launch = world.launch();
    let script = launch.script(&[request(1, "tools/call", tool("echo", json!({"n": 1})))]);
    let output = world.finish(launch.command(), script.replace('\n', "\r\n").trim_end());
    assert!(output.status.success(), "{output:?}");
    let replies: Vec<Value> = output
        .stdout
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(replies.len(), 2, "{output:?}");
    assert_eq!(replies[1]["result"]["structuredContent"], json!({"n": 1}));
    let hello = &world.fixture.journal().received("initialize")[0];
    assert_eq!(hello["params"]["clientInfo"]["name"], "mcpool");
}

fn stdio_may_be_a_socket_pair() {
    let world = World::new();
    let mut client = world.launch().spawn_on_socket();
    client.handshake();
    assert_eq!(world.launch().open().server(), client.server());
    let arguments = json!({"data": "x".repeat(1_000_000)});
    assert!(client.call("echo", arguments.clone()) == arguments);
}

fn the_daemon_leaves_the_shims_tree_session_cwd_and_stdio() {
    let world = World::new();
    let mut client = world.launch().open();
    let (shim, daemon, server) = (client.shim(), world.daemon(), client.server());
    let tree = shim.descendants();
    assert!(!tree.contains(&daemon) && !tree.contains(&server));
    assert_ne!(daemon.session(), shim.session());
    let link =
        |process: Process, name: &str| fs::read_link(format!("/proc/{}/{name}", process.pid));
    assert_ne!(link(daemon, "cwd").unwrap(), world.dir("project"));
    let stdio = ["fd/0", "fd/1", "fd/2"].map(|fd| link(shim, fd).unwrap());
    for fd in fs::read_dir(format!("/proc/{}/fd", daemon.pid)).unwrap() {
        let target = fs::read_link(fd.unwrap().path()).unwrap_or_default();
        assert!(!stdio.contains(&target), "the daemon holds {target:?}");
    }
}

fn each_home_has_its_own_daemon_however_long_its_path() {
    // Far past the 108 bytes of a socket address, and different only at the very end.
    let world = World::new();
    let deep = format!("{0}/{0} é", "d".repeat(100));
    let world = world.with_pool_home(&format!("{deep}/one"));
    let (mut first, _second) = world.launch().pair();
    world.await_refs(&[2]);
    let daemon = world.daemon();
    let world = world.with_pool_home(&format!("{deep}/two"));
    assert!(world.status()["daemon"].is_null());
    assert_ne!(world.launch().open().server(), first.server());
    assert!(daemon.is_alive());
}

fn two_paths_to_one_home_reach_one_daemon() {
    let world = World::new();
    let link = world.dir("links").join("pool");
    std::os::unix::fs::symlink(world.pool_home(), &link).unwrap();
    let mut clients = [
        world.launch().open(),
        world.launch().name("other").env("MCPOOL_HOME", link).open(),
    ];
    clients.iter_mut().for_each(|client| client.assert_quiet());
    assert_eq!(world.status()["total"], 2);
}

fn the_default_home_follows_from_the_users_home_alone() {
    let world = World::new().with_default_home();
    let launch = [
        "XDG_RUNTIME_DIR",
        "XDG_STATE_HOME",
        "XDG_CONFIG_HOME",
        "TMPDIR",
    ]
    .into_iter()
    .fold(world.launch(), |launch, name| {
        launch.env(name, world.dir("elsewhere"))
    });
    let _client = launch.open();
    world.await_refs(&[1]);
    assert_ne!(fs::read_dir(world.dir("home")).unwrap().count(), 0);
    assert_eq!(fs::read_dir(world.dir("elsewhere")).unwrap().count(), 0);
}

fn only_its_owner_can_reach_the_socket() {
    let world = World::new();
    fs::set_permissions(world.pool_home(), fs::Permissions::from_mode(0o755)).unwrap();
    let _client = world.launch().open();
    let socket = world.socket();
    let mut path = socket
        .ancestors()
        .take_while(|part| part.starts_with(world.pool_home()));
    assert!(path.any(|part| part.metadata().unwrap().permissions().mode() & 0o077 == 0));
}

fn deleting_the_socket_harms_neither_old_nor_new_sessions() {
    let world = World::new();
    let (mut old, other) = world.launch().pair();
    let first_daemon = world.daemon();
    fs::remove_file(world.socket()).unwrap();
    let mut new = world.launch().open();
    let server = new.server();
    assert!(
        world
            .entries()
            .iter()
            .any(|entry| entry["pid"] == server.pid),
        "the new session is not pooled"
    );
    old.assert_quiet();
    drop((old, other, new));
    world.run(&["stop"]);
    first_daemon.await_exit();
}

fn replacing_the_binary_harms_neither_old_nor_new_sessions() {
    let world = World::new();
    let installed = world.dir("bin").join("mcpool");
    let install = || {
        let mut command = world.command("install");
        command.arg(env!("CARGO_BIN_EXE_mcpool")).arg(&installed);
        assert!(world.finish(command, "").status.success());
    };
    install();
    let launch = world.launch().program(&installed);
    let (mut old, _other) = launch.pair();
    let (daemon, server) = (world.daemon(), old.server());
    fs::remove_file(&installed).unwrap();
    install();

    assert_eq!(old.server(), server);
    // A new name, so that a daemon whose own file is gone has to start a server.
    let mut new = launch.clone().name("other").open();
    new.assert_quiet();
    assert_eq!(world.status()["byName"]["other"]["entryCount"], 1);
    // And a shim whose own file is gone has to start a daemon.
    daemon.kill();
    server.await_exit();
    old.assert_quiet();
    world.await_refs(&[1]);
}
