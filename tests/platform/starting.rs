//! How a server is started, with the daemon and without.

use std::path::Path;
use std::process::Stdio;

use serde_json::json;

use crate::server::{self, EXIT_CODE};
use crate::session::{Session, lines};
use crate::wait::{PATIENCE, wait_for};
use crate::world::World;

pub fn a_script_on_the_path_gets_awkward_arguments_as_text() {
    let world = World::new();
    // Wine's `cmd` has its own rules for `%`, under which no escape works.
    let is_wine = cfg!(windows) && std::env::var_os("WINECONFIGDIR").is_some();
    let variable = if is_wine { "PATH" } else { "%PATH%" };
    let awkward = [
        "two words",
        "",
        "a&b|c",
        "<in>out",
        "^(é);",
        "$HOME",
        variable,
        "!x!",
        "--key=x,y",
        r"C:\a b\",
    ];
    for disabled in ["0", "1"] {
        let mut shim = world.mcpool(&["run", "--", "specimen"]);
        let mut session = Session::open(shim.args(awkward).env("MCPOOL_DISABLE", disabled));
        assert_eq!(session.call("whoami")["args"], json!(awkward));
        if disabled == "0" {
            assert!(world.status()["byName"]["specimen"].is_object());
        }
    }
}

pub fn a_configured_server_gets_a_plain_folder_and_a_short_environment() {
    let world = World::new();
    let [program, argument] = server::argv();
    let entry =
        json!({"command": program, "args": [argument], "cwd": "bin", "env": {"myKey": "1"}});
    world.write("servers.json", json!({"mcpServers": {"own": entry}}));
    let mut shim = world.mcpool(&["run", "--config", "servers.json", "own"]);
    let seen = Session::open(shim.env("UNRELATED", "1")).call("whoami");

    let cwd = Path::new(seen["cwd"].as_str().unwrap());
    assert_eq!(
        cwd.canonicalize().unwrap(),
        world.home().join("bin").canonicalize().unwrap()
    );
    assert!(!seen.to_string().contains(r"\\\\?\\"), "{seen}");
    assert_eq!(seen["env"]["myKey"], "1");
    assert!(seen["env"]["UNRELATED"].is_null());
    assert_eq!(seen["env"]["USERPROFILE"].is_string(), cfg!(windows));
}

pub fn replies_outlast_the_end_of_input() {
    let world = World::new();
    let mut session = Session::open(&mut world.shim(&[]));
    let arguments = json!({"text": "x".repeat(300_000)});
    let id = session.begin("echo", arguments.clone());
    session.shim.0.stdin = None;
    assert!(session.result(id)["structuredContent"] == arguments);
    assert!(wait_for("the shim to exit", || session.shim.0.try_wait().unwrap()).success());
}

pub fn a_daemon_that_cannot_start_is_explained_and_done_without() {
    let world = World::new();
    Session::open(&mut world.shim(&[])).call("echo");
    world.output(&["stop"]);
    // A folder in the socket's place, under each name that it has.
    for name in ["daemon.sock", "daemon.pipe"] {
        let path = world.home().join(".mcpool").join(name);
        let _ = std::fs::remove_file(&path);
        std::fs::create_dir(path).unwrap();
    }
    let mut session = Session::open(world.shim(&[]).stderr(Stdio::piped()));
    let stderr = lines(session.shim.0.stderr.take().unwrap());
    let why = stderr.recv_timeout(PATIENCE).unwrap();
    assert!(why.contains("directly") && why.contains("daemon."), "{why}");
    session.call("echo");
}

pub fn a_direct_server_gives_its_exit_code_and_ends_with_its_shim() {
    let world = World::new();
    let open = || Session::open(world.shim(&[]).env("MCPOOL_DISABLE", "1"));
    let (mut exiting, mut killed) = (open(), open());
    exiting.begin("exit", json!({}));
    let status = wait_for("the shim to exit", || exiting.shim.0.try_wait().unwrap());
    assert_eq!(status.code(), Some(EXIT_CODE));

    let server = killed.server();
    // Its input stays open, so the end of that is not what ends it.
    killed.shim.0.kill().unwrap();
    server.await_end();
    assert!(world.status()["daemon"].is_null());
}

pub fn a_filter_holds_with_no_daemon() {
    let world = World::new();
    let mut shim = world.shim(&["--include-tools", "whoami"]);
    let mut session = Session::open(shim.env("MCPOOL_DISABLE", "1"));
    let server = session.server();
    let id = session.begin("echo", json!({}));
    assert!(session.reply(id)["error"].is_object());
    assert!(world.status()["daemon"].is_null());
    drop(session);
    server.await_end();
}
