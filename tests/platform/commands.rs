//! The commands other than `run`.

use std::fs::read_to_string;
use std::io::Write;
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::server::GREETING;
use crate::session::{Running, Session, hello, lines};
use crate::system::{DESKTOP_CONFIG, Process, THROUGH_A_SHELL};
use crate::wait::{PATIENCE, wait_until};
use crate::world::World;

pub fn install_wraps_a_shell_line_that_works_and_uninstall_restores_it() {
    let world = World::new();
    let words = [THROUGH_A_SHELL, &["specimen", "two words"]].concat();
    let entry = json!({"command": words[0], "args": words[1..]});
    let original = format!("{:#}\n", json!({"mcpServers": {"notes": entry}})).replace('\n', "\r\n");
    let file = world.write(DESKTOP_CONFIG, &original);

    world.output(&["install", "--yes", "--share", "notes"]);
    let installed = read_to_string(&file).unwrap();
    assert!(!installed.contains(r"\\?"), "{installed}");
    let config: Value = serde_json::from_str(&installed).unwrap();
    let entry = &config["mcpServers"]["notes"];
    let args: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap();
    let open = || {
        Session::open(
            world
                .command(entry["command"].as_str().unwrap())
                .args(&args),
        )
    };
    let (mut first, mut second) = (open(), open());
    assert_eq!(first.server(), second.server());
    assert_eq!(first.call("whoami")["args"], json!(["two words"]));
    assert!(
        world
            .output(&["install", "--yes"])
            .contains("Nothing to change")
    );

    world.output(&["uninstall", "--yes"]);
    assert_eq!(read_to_string(&file).unwrap(), original);
    assert_eq!(file.parent().unwrap().read_dir().unwrap().count(), 1);
}

pub fn status_logs_and_doctor_see_the_pool() {
    let world = World::new();
    let mut session = Session::open(&mut world.shim(&[]));
    let before = session.server();
    let status = world.status();
    let entry = &status["byName"]["specimen"]["entrySummary"][0];
    assert!(entry["memoryBytes"].as_u64() > Some(0), "{status}");
    wait_until("the server's stderr to be logged", || {
        world.output(&["logs", "specimen"]).contains(GREETING)
    });
    assert!(world.output(&["doctor"]).contains("answers on its socket"));
    world.output(&["restart", "specimen"]);
    assert_ne!(session.server(), before);
}

pub fn the_demo_measures_both_sides() {
    let world = World::new();
    for command in [&[][..], &["--", "specimen"]] {
        let report = world.output(&[&["demo", "--sessions", "3"], command].concat());
        let row = report
            .lines()
            .find(|row| row.contains("Copies of the server"));
        let words: Vec<_> = row.unwrap_or(&report).split_whitespace().collect();
        assert!(words.ends_with(&["3", "1"]), "{report}");
    }
    assert_eq!(world.home().join("tmp").read_dir().unwrap().count(), 0);
}

/// The whole response to a POST.
fn post(address: &str, path: &str, headers: &str, method: &str, params: Value) -> String {
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string();
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n{headers}\
         Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.write_all(request.as_bytes()).unwrap();
    std::io::read_to_string(socket).unwrap()
}

pub fn serve_needs_its_token_and_follows_its_config() {
    let world = World::new();
    let configure = |name: &str| {
        world.write(
            "etc/servers.json",
            json!({"mcpServers": {name: {"command": "specimen"}}}),
        );
    };
    configure("old");
    let mut command = world.mcpool(&["serve", "--config", "etc/servers.json"]);
    command
        .args(["--listen", "127.0.0.1:0"])
        .stderr(Stdio::piped());
    let mut serve = Running(command.spawn().unwrap());
    let stderr = lines(serve.0.stderr.take().unwrap());
    let after = |words: &str| loop {
        if let Some((_, rest)) = stderr
            .recv_timeout(PATIENCE)
            .expect(words)
            .split_once(words)
        {
            break rest.to_owned();
        }
    };
    let stored: Value =
        serde_json::from_str(&read_to_string(after("the token is in ")).unwrap()).unwrap();
    let address = after("listening on http://");
    let token = format!(
        "Authorization: Bearer {}\r\n",
        stored["token"].as_str().unwrap()
    );
    assert!(post(&address, "/mcp/old", "", "initialize", hello()).starts_with("HTTP/1.1 401"));

    configure("fresh");
    after("reloaded the config");
    let servers = [(); 2].map(|()| {
        let welcome = post(&address, "/mcp/fresh", &token, "initialize", hello());
        let session = welcome
            .lines()
            .find(|line| line.starts_with("mcp-session-id:"));
        let headers = format!("{token}{}\r\n", session.expect(&welcome));
        let response = post(
            &address,
            "/mcp/fresh",
            &headers,
            "tools/call",
            json!({"name": "whoami"}),
        );
        let reply = response
            .lines()
            .find_map(|line| Some(&line[line.find('{')?..]));
        let reply: Value = serde_json::from_str(reply.expect(&response)).unwrap();
        Process::of(&reply["result"]["structuredContent"]["pid"])
    });
    assert_eq!(servers[0], servers[1]);
    drop(serve);
    servers[0].await_end();
}
