//! One session's connection to one server. It declares roots, as most real clients do.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::servers::Server;
use crate::support::Result;
use crate::support::lines::Lines;

const PATIENCE: Timespec = Timespec {
    tv_sec: 120,
    tv_nsec: 0,
};

/// Dropping it kills the child's process group, since npx runs the server as a grandchild.
pub struct Client {
    child: Child,
    input: ChildStdin,
    output: ChildStdout,
    lines: Lines,
    id: u64,
    root: String,
    /// The names of the server's tools.
    pub tools: Vec<Value>,
}

impl Client {
    /// Starts `command`, shakes hands and lists the tools. `root` is the session's only root.
    pub fn open(mut command: Command, root: &str) -> Result<Self> {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let (input, output) = child
            .stdin
            .take()
            .zip(child.stdout.take())
            .ok_or("no pipes")?;
        let mut client = Self {
            child,
            input,
            output,
            lines: Lines::default(),
            id: 0,
            root: root.into(),
            tools: Vec::new(),
        };
        let info = json!({"name": "bench", "version": "1"});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": info});
        client.ask("initialize", &hello)?;
        client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        let list = client.ask("tools/list", &json!({}))?;
        let tools = list["tools"].as_array().filter(|tools| !tools.is_empty());
        client.tools = tools
            .ok_or("it has no tools")?
            .iter()
            .map(|tool| tool["name"].clone())
            .collect();
        Ok(client)
    }

    /// The process at the other end of the pipes.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Makes the server's call, and checks how it ends.
    pub fn call(&mut self, server: &Server) -> Result<()> {
        let result = self.ask("tools/call", &serde_json::from_str(server.call)?)?;
        if (result["isError"] == true) != server.call_fails {
            return Err(format!("unexpected result from {}: {result}", server.name).into());
        }
        Ok(())
    }

    fn ask(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.id += 1;
        self.send(&json!({"jsonrpc": "2.0", "id": self.id, "method": method, "params": params}))?;
        loop {
            let mut message = self.receive()?;
            match message["method"].as_str() {
                Some("roots/list") => {
                    let roots = json!({"roots": [{"uri": self.root}]});
                    self.send(&json!({"jsonrpc": "2.0", "id": message["id"], "result": roots}))?;
                }
                Some(_) => {}
                None if message["id"] == self.id && message["result"].is_object() => {
                    return Ok(message["result"].take());
                }
                None => return Err(format!("wrong reply to {method}: {message}").into()),
            }
        }
    }

    fn send(&mut self, message: &Value) -> Result<()> {
        Ok(self.input.write_all(format!("{message}\n").as_bytes())?)
    }

    fn receive(&mut self) -> Result<Value> {
        loop {
            if let Some(line) = self.lines.take() {
                return Ok(serde_json::from_slice(line)?);
            }
            let ready = poll(
                &mut [PollFd::new(&self.output, PollFlags::IN)],
                Some(&PATIENCE),
            )?;
            if ready == 0 || !self.lines.fill(&mut self.output)? {
                return Err(format!("no reply to request {}", self.id).into());
            }
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
    }
}
