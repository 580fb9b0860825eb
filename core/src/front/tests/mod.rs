//! A front with one server, driven and shown as text.

mod classifying;
mod lifetimes;
mod routing;

use alloc::string::{String, ToString};
use alloc::vec::Vec;
use alloc::{format, vec};
use core::time::Duration;

use super::outbound::MAX_WAITING;
use super::*;
use crate::message::{Answer, Delivery, Frame, Incoming, Message, RawId};

const IDLE: Duration = Duration::from_secs(600);
const KEY: SessionKey = SessionKey(7);
const GUEST: GuestId = GuestId(1);
const META: &str = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}"#;

/// A front with one server, whose commands are shown as text with `'` for `"` and no `jsonrpc`.
struct Rig {
    front: Front,
    now: Time,
    sender: Sender,
    parameters: Vec<(String, String)>,
    backlog: usize,
}

fn json(text: &str) -> String {
    let text = text.replace('\'', "\"").replace("META", META);
    let start = r#"{"jsonrpc":"2.0","#;
    (text.replace(r#"{"id""#, &format!(r#"{start}"id""#)))
        .replace(r#"{"method""#, &format!(r#"{start}"method""#))
}

fn message(text: &str) -> Message {
    let Incoming::One(message) = Incoming::parse(json(text)) else {
        panic!("{text} is no message");
    };
    message
}

fn success(id: &str, result: &str) -> (RawId, Answer) {
    (RawId::from_json(&json(id)), Answer::Result(result.into()))
}

impl Rig {
    fn new(sender: Sender) -> Self {
        let options = Options {
            max_guests: 2,
            idle: IDLE,
        };
        Self {
            front: Front::new(options),
            now: Time::ZERO,
            sender,
            parameters: Vec::new(),
            backlog: 0,
        }
    }

    fn session() -> Self {
        let mut rig = Self::new(Sender::New(KEY));
        rig.post(0, "{'id':0,'method':'initialize'}");
        rig.reply("0", "{}");
        rig.close(0);
        Self {
            sender: Sender::Session(KEY),
            ..rig
        }
    }

    fn holder() -> Self {
        Self::new(Sender::Holder("".into()))
    }

    fn step(&mut self, event: Event) -> Vec<String> {
        let mut out = Vec::new();
        self.front.step(self.now, event, &mut out);
        let show = |command| {
            let text = match command {
                Command::Respond(StreamId(id), response) => match response {
                    Response::Json(status, body) => format!("{id} {status} {}", body.render()),
                    Response::Event(body) => format!("{id} event {}", body.render()),
                    Response::Refused(refusal) => format!("{id} refused {}", refusal.status),
                    other => format!("{id} {other:?}"),
                },
                Command::Hub(_, Order::Backlog(bytes)) => {
                    self.backlog = bytes;
                    return None;
                }
                Command::Hub(_, Order::Send(Incoming::One(it))) => format!("hub {}", it.text()),
                Command::Hub(_, Order::Send(_)) => "hub batch".to_string(),
                Command::Hub(GuestId(id), Order::Open(name, None)) => {
                    format!("Open({name:?}) {id}")
                }
                Command::Hub(GuestId(id), order) => format!("{order:?} {id}"),
            };
            Some(text.replace(r#""jsonrpc":"2.0","#, "").replace('"', "'"))
        };
        out.into_iter().filter_map(show).collect()
    }

    fn post_accepting(&mut self, stream: u64, accept: Accept, body: &str) -> Vec<String> {
        let (sender, body) = (self.sender.clone(), Incoming::parse(json(body)));
        let post = Post {
            server: "s".into(),
            sender,
            accept,
            parameters: self.parameters.clone(),
            body,
        };
        self.step(Event::Post(StreamId(stream), post))
    }

    fn post(&mut self, stream: u64, body: &str) -> Vec<String> {
        self.post_accepting(stream, Accept::Either, body)
    }

    fn get(&mut self, stream: u64) -> Vec<String> {
        self.step(Event::Get(StreamId(stream), "s".into(), KEY))
    }

    fn close(&mut self, stream: u64) -> Vec<String> {
        self.step(Event::Closed(StreamId(stream)))
    }

    fn reply(&mut self, id: &str, result: &str) -> Vec<String> {
        let (id, answer) = success(id, result);
        self.step(Event::FromHub(GUEST, Delivery::Reply(id, answer)))
    }

    fn notice(&mut self, method: &str, params: &str) -> Vec<String> {
        let notice = message(&format!(
            "{{'method':'notifications/{method}','params':{params}}}"
        ));
        self.step(Event::FromHub(GUEST, Delivery::Notice(Frame::of(&notice))))
    }

    fn ask(&mut self) -> Vec<String> {
        let ask = message("{'id':'q','method':'roots/list'}");
        self.step(Event::FromHub(
            GUEST,
            Delivery::Request(ask.id(), Frame::of(&ask)),
        ))
    }

    /// Lets time pass, firing only the timers that the front asks for.
    fn wait(&mut self, duration: Duration) -> Vec<String> {
        let (end, mut shown) = (self.now + duration, Vec::new());
        while let Some(deadline) = self.front.next_deadline().filter(|at| *at <= end) {
            self.now = deadline;
            shown.extend(self.step(Event::Timer));
        }
        self.now = end;
        shown
    }
}
