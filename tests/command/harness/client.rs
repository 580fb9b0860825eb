//! A scripted MCP client that owns the process it talks to.

use std::fmt::Display;
use std::process::{Child, ExitStatus};
use std::sync::mpsc::RecvTimeoutError;
use std::time::Instant;

use serde_json::{Value, json};

use super::wire::{Line, Roots, Wire};
use super::{NAME, assert_contains, names, notice, request, tool};
use crate::fixture::{PATIENCE, Process, STATELESS, SUBSCRIPTION_ID, wait_for};

/// Above any id that a test writes by hand.
const FIRST_ID: u64 = 1000;

/// One session. Dropping it sends SIGKILL to its shim.
pub struct Client {
    child: Child,
    wire: Wire,
    /// Lines that have arrived and that the test has not asked for.
    unclaimed: Vec<Line>,
    next_id: u64,
    hello: Value,
    /// What each request carries in `_meta`, in the stateless era.
    meta: Option<Value>,
}

impl Client {
    pub(super) fn new(child: Child, wire: Wire, hello: Value) -> Self {
        Self {
            child,
            wire,
            unclaimed: Vec::new(),
            next_id: FIRST_ID,
            hello,
            meta: None,
        }
    }

    /// The process at the other end of the client's pipes.
    pub fn shim(&self) -> Process {
        Process::find(self.child.id()).unwrap()
    }

    /// Writes these bytes, with no newline added.
    pub fn write(&self, bytes: &[u8]) {
        self.wire.write(bytes.to_vec());
    }

    /// Writes one line.
    pub fn send(&self, line: impl Display) {
        self.write(format!("{line}\n").as_bytes());
    }

    /// Sends a request and returns its id.
    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.request_as(self.next_id, method, params);
        self.next_id
    }

    /// Sends a request with this id.
    pub fn request_as(&self, id: impl Into<Value>, method: &str, mut params: Value) {
        for (key, value) in self.meta.iter().filter_map(Value::as_object).flatten() {
            params["_meta"][key] = value.clone();
        }
        self.send(request(id, method, params));
    }

    /// Makes the requests that follow ones of the stateless era, or of the handshake era again.
    pub fn set_stateless(&mut self, stateless: bool) {
        self.meta = stateless.then(|| {
            json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": self.hello["capabilities"],
                "io.modelcontextprotocol/clientInfo": self.hello["clientInfo"],
            })
        });
    }

    /// Opens a subscription with this id, and takes its acknowledgement.
    #[track_caller]
    pub fn listen(&mut self, id: impl Into<Value>, wanted: Value) {
        let id = id.into();
        self.request_as(
            id.clone(),
            "subscriptions/listen",
            json!({"notifications": wanted}),
        );
        let ack = self.receive("notifications/subscriptions/acknowledged");
        assert_eq!(
            ack["params"],
            json!({"_meta": {SUBSCRIPTION_ID: id}, "notifications": wanted})
        );
    }

    /// Sends a tool call and returns its id.
    pub fn begin(&mut self, name: &str, arguments: Value) -> u64 {
        self.request("tools/call", tool(name, arguments))
    }

    /// Sends `initialize` and returns its id.
    pub fn begin_handshake(&mut self) -> u64 {
        self.request("initialize", self.hello.clone())
    }

    /// Takes the result of `initialize`, and sends `initialized`.
    #[track_caller]
    pub fn finish_handshake(&mut self, id: u64) -> Value {
        let result = self.result(id);
        self.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        result
    }

    /// Does the whole handshake and returns its result.
    #[track_caller]
    pub fn handshake(&mut self) -> Value {
        let id = self.begin_handshake();
        self.finish_handshake(id)
    }

    /// Sends `initialize`, and returns the message of the error that it must get.
    #[track_caller]
    pub fn failed_handshake(&mut self) -> String {
        let id = self.begin_handshake();
        self.pool_error(id)
    }

    /// Cancels a request.
    pub fn cancel(&self, id: u64) {
        self.send(notice("notifications/cancelled", json!({"requestId": id})));
    }

    /// Changes the client's roots and announces it.
    pub fn change_roots(&self, roots: Roots) {
        self.wire.set_roots(roots);
        self.send(notice("notifications/roots/list_changed", json!({})));
    }

    /// Stops reading after the next line, or reads again.
    pub fn set_stalled(&self, stalled: bool) {
        self.wire.set_stalled(stalled);
    }

    /// Closes the shim's stdin, after what was sent.
    pub fn close_input(&self) {
        self.wire.close();
    }

    /// Waits for the shim to exit by itself.
    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        wait_for("the shim to exit", || self.child.try_wait().unwrap())
    }

    /// Takes the first line, old or new, that is `wanted`.
    #[track_caller]
    pub fn take(&mut self, what: &str, wanted: impl Fn(&Line) -> bool) -> Line {
        if let Some(index) = self.unclaimed.iter().position(&wanted) {
            return self.unclaimed.remove(index);
        }
        let deadline = Instant::now() + PATIENCE;
        let cause = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match self.wire.incoming.recv_timeout(left) {
                Ok(line) if wanted(&line) => return line,
                Ok(line) => self.unclaimed.push(line),
                Err(RecvTimeoutError::Timeout) => break "time ran out",
                Err(RecvTimeoutError::Disconnected) => break "stdout closed",
            }
        };
        panic!(
            "{cause} before {what}; unclaimed:\n{}",
            self.describe_unclaimed()
        )
    }

    /// Takes a request or notice of this method.
    #[track_caller]
    pub fn receive(&mut self, method: &str) -> Value {
        self.take(method, |line| line.json["method"] == method).json
    }

    /// Takes the whole reply to a request.
    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Value {
        let id = id.into();
        let answers =
            |Line { json, .. }: &Line| json.get("id") == Some(&id) && json["method"].is_null();
        self.take(&format!("the reply to {id}"), answers).json
    }

    /// Takes a reply that must be a result.
    #[track_caller]
    pub fn result(&mut self, id: impl Into<Value>) -> Value {
        let mut reply = self.reply(id);
        assert!(reply["result"].is_object(), "not a result: {reply}");
        reply["result"].take()
    }

    /// Takes what a tool answered.
    #[track_caller]
    pub fn answer(&mut self, id: impl Into<Value>) -> Value {
        self.result(id)["structuredContent"].take()
    }

    /// Takes a reply that must be an error, and returns its code and message.
    #[track_caller]
    pub fn error(&mut self, id: impl Into<Value>) -> (i64, String) {
        let reply = self.reply(id);
        let error = &reply["error"];
        match (error["code"].as_i64(), error["message"].as_str()) {
            (Some(code), Some(message)) => (code, message.into()),
            _ => panic!("not an error: {:.300}", reply.to_string()),
        }
    }

    /// Takes a reply that must be an error of the pool's own, and returns its message.
    #[track_caller]
    pub fn pool_error(&mut self, id: u64) -> String {
        let (code, message) = self.error(id);
        assert!(
            !(-32768..=-32000).contains(&code),
            "reserved code {code}: {message}"
        );
        // Limits and a shutdown are about the session or the pool, not about one server.
        if !message.contains("over the limit") && !message.contains("pool is shutting down") {
            assert_contains(&message, NAME);
        }
        message
    }

    /// Sends a request and returns its result.
    #[track_caller]
    pub fn succeed(&mut self, method: &str, params: Value) -> Value {
        let id = self.request(method, params);
        self.result(id)
    }

    /// Sends a request and returns the code of its error.
    #[track_caller]
    pub fn fail(&mut self, method: &str, params: Value) -> i64 {
        let id = self.request(method, params);
        self.error(id).0
    }

    /// Calls a tool and returns its answer.
    #[track_caller]
    pub fn call(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.begin(name, arguments);
        self.answer(id)
    }

    /// Has the server print these lines during a call.
    #[track_caller]
    pub fn emit(&mut self, lines: &[Value]) {
        self.call("emit", json!({"lines": lines}));
    }

    /// How the server sees itself.
    #[track_caller]
    pub fn whoami(&mut self) -> Value {
        self.call("whoami", json!({}))
    }

    /// The process that answers this session's calls. Finding out is itself a call.
    #[track_caller]
    pub fn server(&mut self) -> Process {
        let pid = self.whoami()["pid"].as_u64().unwrap();
        Process::find(pid as u32).expect("the server ended right after it answered")
    }

    /// The names in a `tools/list`, which must be a single page.
    #[track_caller]
    pub fn tools(&mut self) -> Vec<String> {
        let list = self.succeed("tools/list", json!({}));
        assert!(list["nextCursor"].is_null(), "more than one page: {list}");
        names(&list["tools"])
    }

    /// Asserts that a call works, and that nothing unclaimed arrived ahead of its reply.
    #[track_caller]
    pub fn assert_quiet(&mut self) {
        self.whoami();
        assert!(
            self.unclaimed.is_empty(),
            "unexpected:\n{}",
            self.describe_unclaimed()
        );
    }

    fn describe_unclaimed(&self) -> String {
        let lines = self.unclaimed.iter().take(20);
        lines.map(|line| format!("{:.300}\n", line.text)).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
