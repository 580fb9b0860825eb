//! One session, which checks everything that it receives against what it has asked.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::fixture::{Process, STATELESS, wait_for};
use crate::harness::{Client, request, tool};
use crate::http::{Pending, Request};
use crate::site::{CHANGING, MODERN, PRIVATE, Site, flags};

/// The pool's codes for a call that was interrupted, found no server, or lost its state.
const FAULT_CODES: [i64; 3] = [-31001, -31002, -31003];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Shim,
    Http,
}

/// How calls have ended.
#[derive(Debug, Default)]
pub struct Tally {
    pub succeeded: u64,
    pub failed: u64,
    /// Open when their own session was killed.
    pub abandoned: u64,
}

enum Line {
    Shim(Client),
    Http(Request, Vec<(u64, Pending)>),
}

struct Call {
    params: Value,
    has_progressed: bool,
}

pub struct Session {
    pub way: Way,
    pub server: &'static str,
    /// No other session, past or present, has it.
    name: String,
    line: Line,
    /// Every session counts from 1, so ids and progress tokens collide all the time.
    last_id: u64,
    open: BTreeMap<u64, Call>,
    /// A reload has ended it.
    is_retired: bool,
}

impl Session {
    pub fn join(site: &Site, way: Way, server: &'static str, name: String) -> Self {
        let line = match way {
            Way::Shim => {
                let scope = if server == PRIVATE {
                    "session"
                } else {
                    "project"
                };
                let launch = site.world.launch().name(server).scope(scope);
                let launch = launch.flags(flags(server));
                let mut client = launch.spawn();
                client.set_stateless(server == MODERN);
                if server != MODERN {
                    client.handshake();
                }
                Line::Shim(client)
            }
            Way::Http if server == MODERN => {
                let post = site.host.request(&format!("POST /mcp/{server}"));
                let post = post.with("mcp-protocol-version", STATELESS);
                Line::Http(post.with("mcp-method", "tools/call"), Vec::new())
            }
            Way::Http => Line::Http(site.host.session(server), Vec::new()),
        };
        Self {
            way,
            server,
            name,
            line,
            last_id: 0,
            open: BTreeMap::new(),
            is_retired: false,
        }
    }

    pub fn shim(&self) -> Option<Process> {
        match &self.line {
            Line::Shim(client) => Some(client.shim()),
            Line::Http(..) => None,
        }
    }

    /// Sends a call that no other is like, and waits for nothing.
    pub fn begin(&mut self, name: &str, mut arguments: Value) {
        self.last_id += 1;
        let id = self.last_id;
        arguments["message"] = format!("call {id} of {}", self.name).into();
        let mut params = tool(name, arguments);
        params["_meta"] = json!({"progressToken": id});
        match &mut self.line {
            Line::Shim(client) => client.request_as(id, "tools/call", params.clone()),
            Line::Http(post, pending) => {
                let mut post = post.clone();
                if self.server == MODERN {
                    let meta = &mut params["_meta"];
                    meta["io.modelcontextprotocol/protocolVersion"] = STATELESS.into();
                    meta["io.modelcontextprotocol/clientCapabilities"] = json!({});
                    post = post.with("mcp-name", name);
                }
                pending.push((id, post.begin(request(id, "tools/call", params.clone()))));
            }
        }
        let has_progressed = false;
        self.open.insert(
            id,
            Call {
                params,
                has_progressed,
            },
        );
    }

    /// Reads nothing more until it is settled. Over HTTP that is always so.
    pub fn stop_reading(&self) {
        if let Line::Shim(client) = &self.line {
            client.set_stalled(true);
        }
    }

    /// Notes that a reload has changed its server, if it has.
    pub fn note_reload(&mut self) {
        self.is_retired |= self.way == Way::Http && self.server == CHANGING;
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired
    }

    /// Reads until every call has its reply, and returns the last answer if it is one.
    pub fn settle(&mut self, tally: &mut Tally) -> Option<Value> {
        let mut answer = None;
        while !self.open.is_empty() {
            let messages = match &mut self.line {
                Line::Shim(client) => {
                    client.set_stalled(false);
                    let what = format!("{} got replies to {:?}", self.name, self.open.keys());
                    vec![client.take(&what, |_| true).json]
                }
                Line::Http(_, pending) => {
                    let (id, pending) = pending.remove(0);
                    let mut response = pending.response();
                    if response.status == 404 && self.is_retired {
                        response.expect_refusal(404, "session has ended");
                        self.open.remove(&id);
                        tally.failed += 1;
                        continue;
                    }
                    let messages: Vec<Value> = match response.header("content-length") {
                        Some(_) => vec![response.json()],
                        None => std::iter::from_fn(|| response.next_text())
                            .map(|text| serde_json::from_str(&text).unwrap())
                            .collect(),
                    };
                    let is_answered = messages.last().is_some_and(|last| last["id"] == id);
                    assert!(
                        is_answered && messages.iter().all(|it| call_of(it) == Some(id)),
                        "call {id} of {} got {:.600}",
                        self.name,
                        json!(messages).to_string()
                    );
                    messages
                }
            };
            for message in messages {
                answer = self.check(message, tally);
            }
        }
        answer
    }

    fn check(&mut self, mut message: Value, tally: &mut Tally) -> Option<Value> {
        let wrong =
            |how: &str| -> ! { panic!("{} got {how}: {:.600}", self.name, message.to_string()) };
        let Some((id, call)) = call_of(&message).and_then(|id| Some((id, self.open.get_mut(&id)?)))
        else {
            wrong("a message for no open call");
        };
        let (name, arguments) = (&call.params["name"], &call.params["arguments"]);
        if message["method"] == "notifications/progress" {
            if message["params"]["message"] != arguments["message"] || call.has_progressed {
                wrong("progress that is another call's, or repeated");
            }
            call.has_progressed = true;
            return None;
        }
        if let Some(code) = message["error"]["code"].as_i64() {
            if !FAULT_CODES.contains(&code) {
                wrong("an error that no fault explains");
            }
            self.open.remove(&id);
            tally.failed += 1;
            return None;
        }
        let answer = &message["result"]["structuredContent"];
        if !(answer == arguments || name == "whoami" && answer["pid"].is_u64()) {
            wrong("another call's reply");
        }
        if name == "progress" && !call.has_progressed {
            wrong("a reply without its progress");
        }
        self.open.remove(&id);
        tally.succeeded += 1;
        Some(message["result"]["structuredContent"].take())
    }

    /// Calls until a call works, and returns the process that answered.
    pub fn reach_server(&mut self, tally: &mut Tally) -> Process {
        self.settle(tally);
        wait_for(&format!("a call of {} to work", self.name), || {
            self.begin("whoami", json!({}));
            Process::find(self.settle(tally)?["pid"].as_u64()? as u32)
        })
    }

    /// Sends SIGKILL to its shim, or drops its connections and deletes it.
    pub fn kill(self, tally: &mut Tally) {
        tally.abandoned += self.open.len() as u64;
        if let Line::Http(post, pending) = self.line
            && self.server != MODERN
        {
            drop(pending);
            let status = post.using("DELETE").send("").status;
            assert!(status < 300 || self.is_retired, "DELETE got {status}");
        }
    }
}

fn call_of(message: &Value) -> Option<u64> {
    let token = &message["params"]["progressToken"];
    message.get("id").unwrap_or(token).as_u64()
}
