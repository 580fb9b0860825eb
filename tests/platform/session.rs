//! An MCP client on a process's stdio.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use crate::system::Process;
use crate::wait::PATIENCE;

/// A child process, which is killed on drop.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// The lines of `output`, as they come.
pub fn lines(output: impl Read + Send + 'static) -> Receiver<String> {
    let (mut output, (sender, lines)) = (BufReader::new(output).lines(), channel());
    std::thread::spawn(move || output.try_for_each(|line| sender.send(line.ok()?).ok()));
    lines
}

/// The parameters of `initialize`.
pub fn hello() -> Value {
    let info = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info})
}

pub struct Session {
    pub shim: Running,
    lines: Receiver<String>,
    last_id: u64,
}

impl Session {
    /// Starts the command, and sends nothing.
    pub fn spawn(command: &mut Command) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = lines(child.stdout.take().unwrap());
        Self {
            shim: Running(child),
            lines,
            last_id: 0,
        }
    }

    /// Starts the command, and does the handshake.
    #[track_caller]
    pub fn open(command: &mut Command) -> Self {
        Self::spawn(command).initialized()
    }

    #[track_caller]
    pub fn initialized(mut self) -> Self {
        let id = self.request("initialize", hello());
        self.result(id);
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        self
    }

    fn send(&mut self, message: Value) {
        let stdin = self.shim.0.stdin.as_mut().unwrap();
        stdin.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let id = self.last_id;
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        id
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        let meta = json!({"progressToken": "token"});
        self.request(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": meta}),
        )
    }

    #[track_caller]
    fn receive(&self) -> Value {
        serde_json::from_str(&self.lines.recv_timeout(PATIENCE).expect("a message")).unwrap()
    }

    /// The next reply, which must be to `id`.
    #[track_caller]
    pub fn reply(&self, id: u64) -> Value {
        loop {
            let message = self.receive();
            if message["method"].is_null() {
                assert_eq!(message["id"], id, "{message}");
                return message;
            }
        }
    }

    #[track_caller]
    pub fn result(&self, id: u64) -> Value {
        let mut reply = self.reply(id);
        assert!(reply["error"].is_null(), "{reply}");
        reply["result"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str) -> Value {
        let id = self.begin(tool, json!({}));
        self.result(id)["structuredContent"].take()
    }

    /// Begins a call that is never answered, and waits until the server has it.
    #[track_caller]
    pub fn hold(&mut self) -> u64 {
        let id = self.begin("hold", json!({}));
        assert_eq!(self.receive()["method"], "notifications/progress");
        id
    }

    #[track_caller]
    pub fn server(&mut self) -> Process {
        Process::of(&self.call("whoami")["pid"])
    }
}
