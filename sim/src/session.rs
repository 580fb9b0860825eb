//! A fake MCP client. To teach it a request, add a [`Kind`] and its arm in `request`.

use crate::action::{Client, Opening, Root};
use crate::line::{self, Id, Line, NOTICE, STATELESS, Tag, WITH_ID, text};

/// What a client can request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum Kind {
    Initialize,
    Call,
    CallWrite,
    List,
    Subscribe,
    Unsubscribe,
    /// What subscribing is in the stateless era. It stays open.
    Listen,
    Ping,
    Garbled,
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct FakeSession {
    client: Client,
    pub opening: Opening,
    sent: usize,
    /// Requests that it still waits for, other than `initialize`.
    pub open: Vec<usize>,
    /// Its `initialize`, while that is unanswered.
    greeting: Option<usize>,
    is_initialized: bool,
    /// It opens with `server/discover`, and has not been told to fall back.
    pub is_stateless: bool,
    /// Elicitations on its screen, by their ids as JSON.
    pub asks: Vec<(String, Tag)>,
}

impl FakeSession {
    pub fn new(client: Client, opening: Opening, is_stateless: bool) -> Self {
        Self {
            is_stateless,
            client,
            opening,
            sent: 0,
            open: Vec::new(),
            greeting: None,
            is_initialized: false,
            asks: Vec::new(),
        }
    }

    pub fn needs_handshake(&self) -> bool {
        !self.is_initialized && self.greeting.is_none()
    }

    pub fn capabilities(&self) -> &'static str {
        self.opening.roots.map_or("{}", |_| r#"{"roots":{}}"#)
    }

    pub fn request(&mut self, kind: Kind) -> (Tag, String) {
        let tag = Tag {
            client: self.client,
            request: self.sent,
        };
        let id = Id::of_request(self.sent);
        self.sent += 1;
        match kind {
            Kind::Initialize => self.greeting = Some(tag.request),
            _ => self.open.push(tag.request),
        }
        let meta = || text![r#"{"_meta":{"#, STATELESS, "}}"];
        let line = match kind {
            Kind::Initialize if self.is_stateless => line::request(id, "server/discover", &meta()),
            Kind::List if self.is_stateless => line::request(id, "tools/list", &meta()),
            Kind::Listen => line::listen(id, tag),
            Kind::Initialize => {
                let params = text![
                    r#"{"protocolVersion":"2025-11-25","capabilities":"#,
                    self.capabilities(),
                    "}"
                ];
                line::request(id, "initialize", &params)
            }
            Kind::Call => line::call(id, "read", tag, self.is_stateless),
            Kind::CallWrite => line::call(id, "write", tag, self.is_stateless),
            Kind::List => line::request(id, "tools/list", "{}"),
            Kind::Subscribe => line::request(id, "resources/subscribe", r#"{"uri":"r"}"#),
            Kind::Unsubscribe => line::request(id, "resources/unsubscribe", r#"{"uri":"r"}"#),
            Kind::Ping => line::request(id, "ping", "{}"),
            Kind::Garbled => text![WITH_ID, id, r#","method":7}"#],
        };
        (tag, line)
    }

    pub fn cancel(&mut self, pick: usize) -> (Tag, String) {
        let request = self.open.remove(pick);
        (
            Tag {
                client: self.client,
                request,
            },
            line::cancel(Id::of_request(request)),
        )
    }

    pub fn answer(&mut self, pick: usize) -> String {
        let (id, tag) = self.asks.remove(pick);
        text![WITH_ID, &*id, r#","result":{"for":"#, tag, "}}"]
    }

    pub fn change_roots(&mut self) -> Root {
        let root = match self.opening.roots {
            Some(Root::RootX) => Root::RootY,
            _ => Root::RootX,
        };
        *self.opening.roots.insert(root)
    }

    /// Reads a message, and returns what it writes at once in reply.
    pub fn take(&mut self, line: &Line) -> Option<String> {
        match line.method {
            "" if line.answers() == self.greeting => {
                self.greeting = None;
                self.is_initialized = line.code.is_none();
                self.is_stateless &= line.code != Some(-32601);
                return (self.is_initialized && !self.is_stateless)
                    .then(|| text![NOTICE, r#"initialized"}"#]);
            }
            "" => {
                let answered = line.answers();
                self.open.retain(|request| Some(*request) != answered);
            }
            "roots/list" => {
                return Some(text![
                    WITH_ID,
                    line.id,
                    r#","result":{"roots":"#,
                    self.opening.roots?.array(),
                    "}}"
                ]);
            }
            "elicitation/create" => self.asks.push((line.id.into(), line.tag?)),
            "notifications/cancelled" => self.asks.retain(|(id, _)| !line.text.contains(id)),
            _ => {}
        }
        None
    }
}
