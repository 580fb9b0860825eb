//! Checks a router's output: each request ends once, and each message reaches only its owner.
//!
//! Every request carries a mark, which the server copies into what it says about that request.

use std::collections::{BTreeMap, BTreeSet};

use mcpool_core::ClientId;
use mcpool_core::message::{Answer, Delivery};
use mcpool_core::router::{Command, LISTEN};
use serde_json::Value;

pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Default)]
pub struct Ledger {
    /// Each client, and whether its filter leaves out `hidden`.
    pub seated: BTreeMap<ClientId, bool>,
    pub is_stateless: bool,
    pub is_open: bool,
    pub is_broken: bool,
    pub is_parkable: bool,
    /// By mark: who asked, and under which id.
    requests: Vec<(ClientId, Value)>,
    /// By mark.
    methods: Vec<&'static str>,
    /// One for each request that has not ended.
    owed: Vec<(ClientId, Value)>,
    answered: BTreeSet<usize>,
    /// By the id that the server saw: the mark, unless the request is the pool's own.
    sent: BTreeMap<u64, Option<usize>>,
    last_ask: u64,
    /// The server's open requests, and the client that was given each.
    asks: BTreeMap<u64, Option<ClientId>>,
}

fn read(json: &str) -> Value {
    serde_json::from_str(json).expect("the router writes JSON")
}

fn mark_of(body: &Value) -> Option<usize> {
    body["mark"].as_u64().map(|mark| mark as usize)
}

impl Ledger {
    pub fn open(&mut self, client: ClientId, id: Value, method: &'static str) -> usize {
        self.methods.push(method);
        if self.seated.contains_key(&client) {
            self.owed.push((client, id.clone()));
        }
        self.requests.push((client, id));
        self.requests.len() - 1
    }

    /// The id and mark of a request that the server was sent.
    pub fn recent(&self, back: u8) -> (u64, Option<usize>) {
        let request = self.sent.iter().nth_back(back.into());
        request.map_or((0, None), |(id, mark)| (*id, *mark))
    }

    /// A new id for a request of the server's.
    pub fn ask(&mut self) -> u64 {
        self.last_ask += 1;
        self.asks.insert(self.last_ask, None);
        self.last_ask
    }

    pub fn leave(&mut self, client: ClientId, is_told: bool) {
        self.seated.remove(&client);
        let lost = self
            .owed
            .extract_if(.., |(owner, _)| *owner == client)
            .count();
        assert!(!is_told || lost == 0, "{lost} requests got no error");
    }

    pub fn close(&mut self) {
        self.is_open = false;
        self.asks.clear();
    }

    /// Only a subscription has no timeout.
    pub fn assert_settled(&self) {
        for owed in &self.owed {
            let mut requests = self.requests.iter().zip(&self.methods);
            assert!(
                requests.any(|it| it == (owed, &LISTEN)),
                "{owed:?} never ended"
            );
        }
    }

    pub fn check(&mut self, commands: Vec<Command>) {
        for command in commands {
            match command {
                Command::Send(frame) => self.check_sent(&read(&frame.render())),
                Command::Deliver(client, delivery) => self.check_delivered(client, &delivery),
                Command::Cancelled(client, id) => self.end(client, read(id.as_json())),
                Command::Broken(_) => self.is_broken = true,
                Command::Parkable => self.is_parkable = true,
                _ => {}
            }
        }
    }

    fn end(&mut self, client: ClientId, id: Value) {
        let request = (client, id);
        let at = self.owed.iter().position(|owed| *owed == request);
        self.owed
            .swap_remove(at.expect("only an open request ends"));
    }

    fn check_sent(&mut self, message: &Value) {
        assert!(self.is_open, "{message} was sent on no connection");
        let params = &message["params"];
        match (message["id"].as_u64(), message["method"].as_str()) {
            (Some(id), Some(method)) => {
                let mark = mark_of(&params["_meta"]);
                assert!(id > self.recent(0).0, "id {id} is not fresh");
                if let Some(mark) = mark {
                    assert!(
                        !self.sent.values().any(|sent| *sent == Some(mark)),
                        "a call was replayed"
                    );
                    assert_eq!(params["_meta"]["progressToken"], id);
                    let is_hidden =
                        self.seated[&self.requests[mark].0] && params["name"] == "hidden";
                    assert!(!(is_hidden && matches!(method, "tools/call" | "prompts/get")));
                }
                self.sent.insert(id, mark);
            }
            (Some(id), None) => {
                let asked = self.asks.remove(&id).expect("the server gets one answer");
                if let Some(by) = message["result"]["by"].as_u64() {
                    assert_eq!(asked, Some(ClientId(by)));
                }
            }
            (None, Some("notifications/cancelled")) => {
                let mark = self.sent[&params["requestId"].as_u64().expect("it is patched")];
                if let Some(by) = params["by"].as_u64() {
                    assert_eq!(mark.map(|mark| self.requests[mark].0), Some(ClientId(by)));
                }
            }
            _ => {}
        }
    }

    fn check_delivered(&mut self, client: ClientId, delivery: &Delivery) {
        let (filters, message) = (self.seated[&client], read(&delivery.render()));
        let params = &message["params"];
        match delivery {
            Delivery::Reply(_, answer) => {
                let request = (client, message["id"].clone());
                let result = &message["result"];
                let mark = mark_of(result).or(mark_of(&message["error"]));
                let method = mark.map_or("tools/list", |mark| self.methods[mark]);
                match (mark, answer) {
                    (Some(mark), Answer::Forwarded(_)) => {
                        assert_eq!(self.requests[mark], request);
                        assert!(self.answered.insert(mark), "a reply came twice");
                    }
                    (Some(mark), _) if method == "resources/read" => {
                        assert!(
                            self.requests[mark].0 == client || result["cacheScope"] == "public"
                        );
                    }
                    _ => {}
                }
                if filters && method == "tools/list" {
                    let mut tools = result["tools"].as_array().into_iter().flatten();
                    assert!(tools.all(|tool| tool["name"] != "hidden"));
                }
                self.end(request.0, request.1);
            }
            Delivery::Request(..) => {
                let asked = self
                    .asks
                    .get_mut(&params["ask"].as_u64().expect("it is unchanged"));
                assert_eq!(asked.expect("it is open").replace(client), None);
            }
            Delivery::Notice(_)
                if self.is_stateless
                    && params["_meta"].get(SUBSCRIPTION).is_some()
                    && message["method"] != "notifications/cancelled" =>
            {
                let mark = mark_of(params).expect("the pool's own subscription is not passed on");
                assert_eq!(
                    self.requests[mark],
                    (client, params["_meta"][SUBSCRIPTION].clone())
                );
            }
            Delivery::Notice(_) if message["method"] == "notifications/progress" => {
                let mark = mark_of(params).expect("the pool's own requests have no progress");
                assert_eq!(
                    self.requests[mark],
                    (client, params["progressToken"].clone())
                );
            }
            Delivery::Notice(_) => {}
            Delivery::Batch(_) => panic!("only the hub gathers batches"),
        }
    }
}
