//! A fake MCP server. To teach it a method, add a [`Request`] and its arm in `take`.

use std::collections::VecDeque;

use crate::action::{Process, ProcessVerb};
use crate::line::{self, Id, Line, NOTICE, Tag, WITH_ID, text};
use crate::setup::{Setup, Switch};

/// A line to the server, as far as it cares.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Request {
    Initialize(u64),
    Discover(u64),
    Listen(u64, Tag),
    /// The handshake is over, or the roots have changed.
    LookAtRoots,
    Call(u64, Tag),
    List {
        id: u64,
        is_second_page: bool,
    },
    Subscribe(u64, bool),
    Cancel(u64),
    /// The answer to a request of its own.
    Answer(u64),
    /// Gets an empty result.
    Other(u64),
}

impl Request {
    pub fn of(line: &Line) -> Option<Self> {
        let id = Id::read(line.id).map(|id| id.number);
        Some(match line.method {
            "tools/call" => Self::Call(id?, line.tag?),
            "server/discover" => Self::Discover(id?),
            "subscriptions/listen" => Self::Listen(id?, line.tag?),
            "initialize" => Self::Initialize(id?),
            "notifications/initialized" | "notifications/roots/list_changed" => Self::LookAtRoots,
            "tools/list" => Self::List {
                id: id?,
                is_second_page: line.has_cursor,
            },
            "resources/subscribe" => Self::Subscribe(id?, true),
            "resources/unsubscribe" => Self::Subscribe(id?, false),
            "notifications/cancelled" => Self::Cancel(line.cancels?.number),
            "" => Self::Answer(id?),
            _ => Self::Other(id?),
        })
    }
}

/// A request that waits for a step to answer it.
#[derive(Clone, Debug, Hash)]
struct Job {
    id: u64,
    work: Work,
    is_cancelled: bool,
    /// The elicitation that it waits for.
    ask: Option<u64>,
}

#[derive(Clone, Copy, Debug, Hash)]
enum Work {
    Call(Tag),
    /// A page, of the tools as they were when the request was read.
    Page {
        version: u64,
        is_second: bool,
    },
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct FakeServer {
    process: Process,
    setup: Setup,
    client_has_roots: bool,
    is_initialized: bool,
    is_subscribed: bool,
    is_stateless: bool,
    /// Open listen requests.
    streams: Vec<(u64, Tag)>,
    pub version: u64,
    last_ask: u64,
    jobs: Vec<Job>,
    last_reply: Option<(u64, Work)>,
    /// What it has written.
    pub output: VecDeque<String>,
}

impl FakeServer {
    pub fn new(process: Process, setup: Setup, client_has_roots: bool) -> Self {
        Self {
            process,
            setup,
            client_has_roots,
            is_initialized: false,
            is_subscribed: false,
            is_stateless: false,
            streams: Vec::new(),
            version: 0,
            last_ask: 0,
            jobs: Vec::new(),
            last_reply: None,
            output: VecDeque::new(),
        }
    }

    pub fn job_count(&self) -> usize {
        self.jobs.len()
    }

    pub fn take(&mut self, request: Request) {
        match request {
            Request::Initialize(id) => {
                let announces = if self.setup.has(Switch::SilentLists) {
                    "false"
                } else {
                    "true"
                };
                self.answer(id, &text![r#"{"protocolVersion":"2025-11-25","capabilities":{"tools":{"listChanged":"#, announces, "}}}"]);
            }
            Request::Discover(id) if self.setup.has(Switch::HandshakeOnly) => {
                self.say(text![
                    WITH_ID,
                    self.echo(id),
                    r#","error":{"code":-32601,"message":"no"}}"#
                ]);
            }
            Request::Discover(id) => {
                (self.is_initialized, self.is_stateless) = (true, true);
                self.answer(
                    id,
                    r#"{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}"#,
                );
            }
            Request::Listen(id, tag) => {
                self.streams.push((id, tag));
                self.say(line::on_stream(
                    "subscriptions/acknowledged",
                    self.echo(id),
                    tag,
                ));
            }
            Request::LookAtRoots => {
                self.is_initialized = true;
                if self.client_has_roots {
                    self.ask("roots/list", "{}");
                }
            }
            Request::Call(id, tag) => self.begin(id, Work::Call(tag)),
            Request::List {
                id,
                is_second_page: is_second,
            } => {
                let page = Work::Page {
                    version: self.version,
                    is_second,
                };
                match self.setup.has(Switch::SlowLists) {
                    true => self.begin(id, page),
                    false => self.complete(id, page),
                }
            }
            Request::Subscribe(id, is_subscribed) => {
                self.is_subscribed = is_subscribed;
                self.answer(id, "{}");
            }
            Request::Cancel(id) => {
                self.streams.retain(|(other, _)| *other != id);
                self.jobs
                    .iter_mut()
                    .for_each(|job| job.is_cancelled |= job.id == id);
            }
            Request::Answer(id) => self
                .jobs
                .iter_mut()
                .for_each(|job| job.ask = job.ask.filter(|ask| *ask != id)),
            Request::Other(id) => self.answer(id, "{}"),
        }
    }

    pub fn can(&self, verb: ProcessVerb, pick: usize) -> bool {
        let job = self.jobs.get(pick);
        let call = job.filter(|job| matches!(job.work, Work::Call(_)));
        match verb {
            ProcessVerb::Reply | ProcessVerb::Fail => job.is_some(),
            ProcessVerb::Forget => job.is_some_and(|job| job.is_cancelled),
            ProcessVerb::Log | ProcessVerb::Elicit if self.is_stateless => false,
            ProcessVerb::Progress | ProcessVerb::Log => call.is_some(),
            ProcessVerb::Elicit => call.is_some_and(|job| job.ask.is_none()),
            ProcessVerb::ChangeTools => self.is_initialized,
            ProcessVerb::Update => self.is_subscribed || !self.streams.is_empty(),
            ProcessVerb::Repeat => self.last_reply.is_some(),
            ProcessVerb::Babble => true,
            _ => false,
        }
    }

    /// Does what [`can`](Self::can) allows.
    pub fn act(&mut self, verb: ProcessVerb, pick: usize) {
        let call = self.jobs.get(pick).and_then(|job| match job.work {
            Work::Call(tag) => Some((self.echo(job.id), tag)),
            Work::Page { .. } => None,
        });
        match (verb, call) {
            (ProcessVerb::Reply, _) => {
                let job = self.end(pick);
                self.complete(job.id, job.work);
            }
            (ProcessVerb::Fail, _) => {
                let id = self.end(pick).id;
                self.say(text![
                    WITH_ID,
                    self.echo(id),
                    r#","error":{"code":1,"message":"no"}}"#
                ]);
            }
            (ProcessVerb::Forget, _) => drop(self.end(pick)),
            (ProcessVerb::Progress, Some((token, tag))) => self.say(line::progress(token, tag)),
            (ProcessVerb::Log, Some((_, tag))) => {
                self.say(text![
                    NOTICE,
                    r#"message","params":{"level":"info","for":"#,
                    tag,
                    "}}"
                ]);
            }
            (ProcessVerb::Elicit, Some((_, tag))) => {
                self.jobs[pick].ask =
                    Some(self.ask("elicitation/create", &text![r#"{"for":"#, tag, "}"]));
            }
            (ProcessVerb::ChangeTools, _) => {
                self.version += 1;
                if !self.setup.has(Switch::SilentLists) && !self.is_stateless {
                    self.say(text![NOTICE, r#"tools/list_changed"}"#]);
                }
            }
            (ProcessVerb::Update, _) if self.is_stateless => {
                for (id, tag) in self.streams.clone() {
                    self.say(line::on_stream("resources/updated", self.echo(id), tag));
                }
            }
            (ProcessVerb::Update, _) => {
                self.say(text![NOTICE, r#"resources/updated","params":{"uri":"r"}}"#]);
            }
            (ProcessVerb::Repeat, _) => self
                .last_reply
                .into_iter()
                .for_each(|(id, work)| self.complete(id, work)),
            (ProcessVerb::Babble, _) => {
                self.answer(1 << 40, "{}");
                self.say("listening on stdio".into());
            }
            _ => unreachable!("the server cannot {verb}"),
        }
    }

    fn begin(&mut self, id: u64, work: Work) {
        self.jobs.push(Job {
            id,
            work,
            is_cancelled: false,
            ask: None,
        });
    }

    /// A server asks only on behalf of an open call, so the question ends with the call.
    fn end(&mut self, pick: usize) -> Job {
        let job = self.jobs.remove(pick);
        if let Some(number) = job.ask {
            self.say(line::cancel(Id {
                number,
                is_string: false,
            }));
        }
        job
    }

    fn complete(&mut self, id: u64, work: Work) {
        self.last_reply = Some((id, work));
        let (version, is_second) = match work {
            Work::Call(tag) => return self.say(line::result(self.echo(id), tag, self.process)),
            Work::Page { version, is_second } => (version, is_second),
        };
        let rest = match self.setup.has(Switch::PagedLists) && !is_second && !self.is_stateless {
            true => r#"],"nextCursor":"2"}"#,
            false => r#",{"name":"write"}]}"#,
        };
        let page = match is_second {
            true => text![r#"{"tools":[{"name":"read"}"#, rest],
            false => text![
                r#"{"tools":[{"name":"p"#,
                u64::from(self.process),
                "v",
                version,
                r#""},{"name":"read"}"#,
                rest
            ],
        };
        self.answer(id, &page);
    }

    fn ask(&mut self, method: &str, params: &str) -> u64 {
        self.last_ask += 1;
        self.say(line::request(
            Id {
                number: self.last_ask,
                is_string: false,
            },
            method,
            params,
        ));
        self.last_ask
    }

    fn echo(&self, number: u64) -> Id {
        Id {
            number,
            is_string: self.setup.has(Switch::StringIds),
        }
    }

    fn answer(&mut self, id: u64, result: &str) {
        self.say(text![WITH_ID, self.echo(id), r#","result":"#, result, "}"]);
    }

    fn say(&mut self, line: String) {
        self.output.push_back(line);
    }
}
