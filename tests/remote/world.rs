//! The command, in a scratch home.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::mock::PATIENCE;

pub struct World(TempDir);

impl World {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn home(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mcpool"));
        command.args(args).env_clear();
        command.envs(["HOME", "USERPROFILE"].map(|name| (name, self.home())));
        command.envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)));
        command.current_dir(self.home());
        command
    }

    /// Starts `mcpool run --name web --url URL OPTIONS`.
    pub fn run(&self, url: &str, options: &[&str], env: &[(&str, &str)]) -> Process {
        let mut command = self.command(&["run", "--name", "web", "--url", url]);
        Process::start(command.args(options).envs(env.iter().copied()))
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command(&["stop"]).output();
    }
}

/// A running `mcpool`, which is killed on drop.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut child, (sender, lines)) = (command.spawn().unwrap(), channel());
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        std::thread::spawn(move || output.try_for_each(|line| sender.send(line.ok()?).ok()));
        Self { child, lines }
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("a line")
    }

    pub fn succeeds(mut self) -> bool {
        self.child.wait().unwrap().success()
    }

    pub fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.child.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    #[track_caller]
    pub fn receive(&self) -> Value {
        serde_json::from_str(&self.line()).unwrap()
    }

    pub fn ask(&self, method: &str, params: Value) {
        self.send(json!({"id": 1, "method": method, "params": params}));
    }

    /// Does the handshake, and gives the reply.
    pub fn initialize(&self) -> Value {
        let info = json!({"name": "test", "version": "1"});
        let capabilities = json!({"elicitation": {}});
        self.ask(
            "initialize",
            json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info}),
        );
        let reply = self.receive();
        if reply.get("result").is_some() {
            self.send(json!({"method": "notifications/initialized"}));
        }
        reply
    }

    pub fn begin_call(&self, tool: &str) {
        self.ask("tools/call", json!({"name": tool}));
    }

    #[track_caller]
    pub fn call(&self, tool: &str) -> Value {
        self.begin_call(tool);
        self.receive()
    }

    /// Does the handshake and a call, which must work.
    #[track_caller]
    pub fn working(self) -> Self {
        expect_result(&self.initialize());
        expect_result(&self.call("echo"));
        self
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

#[track_caller]
pub fn expect_result(reply: &Value) {
    assert!(reply.get("result").is_some(), "{reply}");
}

#[track_caller]
pub fn expect_error(reply: &Value, text: &str) {
    let message = reply["error"]["message"].as_str().unwrap_or_default();
    assert!(message.contains(text), "{reply}");
}
