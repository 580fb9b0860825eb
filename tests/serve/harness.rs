//! A scratch home with a config, and `mcpool serve` running in it.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fixture::{Fixture, Process, wait_for, wait_until};
use crate::http::Request;

pub const TOKEN: &str = "a-token-for-tests";

pub struct Host {
    pub fixture: Fixture,
    home: TempDir,
    child: Option<Child>,
    address: Option<SocketAddr>,
}

impl Host {
    /// Has the fixture as server `a`, and runs nothing yet.
    pub fn new() -> Self {
        let host = Self {
            fixture: Fixture::new(),
            home: TempDir::new().unwrap(),
            child: None,
            address: None,
        };
        host.configure(json!({"a": host.server(json!({}))}));
        host
    }

    pub fn running() -> Self {
        Self::new().start(&[], &[])
    }

    /// A config entry for the fixture, with these fields too. `args` are its flags.
    pub fn server(&self, mut fields: Value) -> Value {
        let flags = fields["args"].as_array().cloned().unwrap_or_default();
        let argv = self
            .fixture
            .argv(&flags.iter().flat_map(Value::as_str).collect::<Vec<_>>());
        (fields["command"], fields["args"]) = (json!(argv[0]), json!(argv[1..]));
        fields
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Replaces the config as an editor does.
    pub fn configure(&self, servers: Value) {
        self.save_config(&json!({"mcpServers": servers}).to_string());
    }

    /// In one step, so that it makes one reload.
    pub fn save_config(&self, text: &str) {
        fs::write(self.path("new"), text).unwrap();
        fs::rename(self.path("new"), self.path("servers.json")).unwrap();
    }

    fn spawn(&mut self, args: &[&str], env: &[(&str, &str)]) -> &mut Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcpool"));
        command
            .args(["serve", "--config", "servers.json"])
            .args(args);
        if !args.contains(&"--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        command.current_dir(self.home.path()).env_clear();
        command
            .env("HOME", self.home.path())
            .env("MCPOOL_TOKEN", TOKEN);
        command.envs(env.iter().copied()).stdin(Stdio::null());
        command.stderr(File::create(self.path("log")).unwrap());
        self.child.insert(command.spawn().unwrap())
    }

    pub fn start(mut self, args: &[&str], env: &[(&str, &str)]) -> Self {
        self.spawn(args, env);
        self.address = Some(wait_for("it to listen", || {
            let exit = self.child.as_mut()?.try_wait().unwrap();
            assert!(exit.is_none(), "{}", self.log());
            self.log()
                .split_once("listening on http://")?
                .1
                .split_once('\n')?
                .0
                .parse()
                .ok()
        }));
        self
    }

    /// Expects it not to start, and to say why in these words.
    #[track_caller]
    pub fn expect_no_start(&mut self, args: &[&str], env: &[(&str, &str)], words: &str) {
        let child = self.spawn(args, env);
        let exit = wait_for("it to exit", || child.try_wait().unwrap());
        assert!(
            !exit.success() && self.log().contains(words),
            "{}",
            self.log()
        );
    }

    pub fn process(&self) -> Process {
        Process::find(self.child.as_ref().unwrap().id()).unwrap()
    }

    pub fn stop(&mut self, signal: Signal) -> ExitStatus {
        let child = self.child.as_mut().unwrap();
        kill_process(Pid::from_child(child), signal).unwrap();
        wait_for("it to exit", || child.try_wait().unwrap())
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn await_log(&self, words: &str, times: usize) {
        wait_until(words, || self.log().matches(words).count() >= times);
    }

    /// `line` is the method and the path.
    pub fn request(&self, line: &str) -> Request {
        let address = self.address.unwrap();
        (Request {
            address,
            line: line.into(),
            headers: Vec::new(),
        })
        .with("host", address)
        .with("authorization", format!("Bearer {TOKEN}"))
        .with("content-type", "application/json")
        .with("accept", "application/json, text/event-stream")
    }

    pub fn workspace(&self) -> Value {
        self.request("GET /workspace/mcp").send("").json()
    }

    pub fn session(&self, server: &str) -> Request {
        self.session_with(server, json!({}))
    }

    /// Shakes hands, and gives the POST of that session.
    pub fn session_with(&self, server: &str, capabilities: Value) -> Request {
        let post = self.request(&format!("POST /mcp/{server}"));
        let mut response = post.send(initialize(capabilities));
        let reply = response.json();
        assert_eq!(reply["result"]["serverInfo"]["name"], "fixture", "{reply}");
        let session = post.with("mcp-session-id", response.header("mcp-session-id").unwrap());
        let done = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        assert_eq!(session.send(done).status, 202);
        session
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

impl Request {
    /// The same with another method.
    pub fn using(&self, method: &str) -> Self {
        Self {
            line: self.line.replace("POST", method),
            ..self.clone()
        }
    }

    pub fn whoami(&self) -> Value {
        self.send(call("whoami", json!({}))).answer()
    }
}

pub fn initialize(capabilities: Value) -> Value {
    request(
        "initialize",
        json!({"protocolVersion": "2025-11-25", "capabilities": capabilities}),
    )
}

/// Every request has the id 1.
pub fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}

pub fn call(tool: &str, arguments: Value) -> Value {
    request(
        "tools/call",
        json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}),
    )
}
