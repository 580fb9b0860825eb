//! The shim against a daemon that answers in any order, cuts its packets anywhere, and dies.
//! Each request gets exactly one reply unless it is cancelled.

#![no_main]

use std::collections::BTreeSet;

use arbitrary::Arbitrary;
use bytes::BytesMut;
use libfuzzer_sys::fuzz_target;
use mcpool_core::CallError;
use mcpool_core::hub::Resume;
use mcpool_core::message::{Answer, Delivery, Frame, Incoming, Kind, Message, RawId};
use mcpool_core::shim::{Command, Event, Shim, wire};
use serde_json::{Value, json};

#[derive(Arbitrary, Debug)]
enum Action {
    Request {
        is_ping: bool,
    },
    Batch(u8),
    Cancel(u8),
    EndInput,
    Answer(u8),
    Ask(u8),
    Remember(String, bool),
    /// The shim reads this many of the daemon's bytes.
    Read(u8),
    Die,
}

#[derive(Default)]
struct World {
    shim: Shim,
    last_id: u64,
    owed: BTreeSet<u64>,
    cancelled: BTreeSet<u64>,
    has_input_ended: bool,
    is_dead: bool,
    /// The ids of each line that the daemon has not answered.
    at_daemon: Vec<Vec<RawId>>,
    in_flight: Vec<u8>,
    buffer: BytesMut,
    memos_in_flight: Vec<Resume>,
    memo: Option<String>,
}

fuzz_target!(|input: (Vec<Action>, &[u8])| {
    let (actions, garbage) = input;
    let mut world = World::default();
    actions.into_iter().for_each(|action| world.apply(action));
    world.apply(Action::Die);
    world.apply(Action::EndInput);
    assert!(world.owed.is_empty() && world.shim.is_done());

    let (mut buffer, mut shim) = (BytesMut::from(garbage), Shim::default());
    while let (size, before, Ok(Some(packet))) = (
        wire::packet_size(&buffer),
        buffer.len(),
        wire::read(&mut buffer),
    ) {
        assert_eq!(size, Some(before - buffer.len()));
        shim.step(Event::FromDaemon(packet), &mut Vec::new());
    }
});

impl World {
    fn apply(&mut self, action: Action) {
        match action {
            Action::Request { .. } | Action::Batch(_) | Action::Cancel(_)
                if self.has_input_ended => {}
            Action::Answer(_) | Action::Ask(_) | Action::Remember(..) if self.is_dead => {}
            Action::Request { is_ping } => {
                let request = self.request(if is_ping { "ping" } else { "tools/call" });
                self.say(&request);
            }
            Action::Batch(size) => {
                let batch = (0..=size % 3).map(|_| self.request("tools/call")).collect();
                self.say(&batch);
            }
            Action::Cancel(id) => {
                self.cancelled.extend(self.owed.take(&id.into()));
                self.say(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}));
            }
            Action::EndInput => {
                self.has_input_ended = true;
                self.step(Event::EndOfInput);
            }
            Action::Answer(which) => {
                let Some(at) = usize::from(which).checked_rem(self.at_daemon.len()) else {
                    return;
                };
                let ids = self.at_daemon.remove(at).into_iter();
                let mut answers: Vec<_> = ids.map(|id| (id, Answer::Result("{}".into()))).collect();
                let delivery = match answers.pop_if(|_| which < 128) {
                    Some((id, answer)) if answers.is_empty() => Delivery::Reply(id, answer),
                    last => Delivery::Batch(answers.into_iter().chain(last).collect()),
                };
                wire::write_delivery(&delivery, &mut self.in_flight);
            }
            Action::Ask(id) => {
                let ask = json!({"jsonrpc": "2.0", "id": id, "method": "roots/list"});
                let ask = Delivery::Request(u64::from(id).into(), Frame::from(ask.to_string()));
                wire::write_delivery(&ask, &mut self.in_flight);
            }
            Action::Remember(memo, has_state) => {
                let resume = Resume { memo, has_state };
                wire::write_resume(&resume, &mut self.in_flight);
                self.memos_in_flight.push(resume);
            }
            Action::Read(count) => {
                let count = self.in_flight.len().min(count.into());
                self.buffer.extend(self.in_flight.drain(..count));
                while let Some(packet) = wire::read(&mut self.buffer).expect("the daemon wrote it")
                {
                    if let wire::Packet::Resume(resume) = &packet {
                        assert_eq!(*resume, self.memos_in_flight.remove(0));
                        self.memo = Some(resume.memo.clone());
                    }
                    self.step(Event::FromDaemon(packet));
                }
            }
            Action::Die => {
                (
                    self.at_daemon,
                    self.in_flight,
                    self.buffer,
                    self.memos_in_flight,
                ) = Default::default();
                self.is_dead = true;
                self.step(Event::Disconnected(CallError::DaemonLost("a".into())));
                assert!(self.owed.is_empty());
            }
        }
        assert_eq!(
            self.shim.is_done(),
            self.has_input_ended && self.owed.is_empty()
        );
    }

    fn request(&mut self, method: &str) -> Value {
        self.last_id += 1;
        self.owed.insert(self.last_id);
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method})
    }

    fn say(&mut self, line: &Value) {
        self.step(Event::FromClient(Incoming::parse(line.to_string())));
    }

    fn step(&mut self, event: Event) {
        let mut out = Vec::new();
        self.shim.step(event, &mut out);
        for command in out {
            match command {
                Command::Connect(resume) => {
                    assert!(std::mem::take(&mut self.is_dead) && !self.owed.is_empty());
                    assert_eq!(resume.map(|resume| resume.memo), self.memo);
                }
                Command::ToDaemon(line) => {
                    assert!(!self.is_dead);
                    let ids = ids_of(line.as_bytes(), &[Kind::Request]);
                    self.at_daemon.extend((!ids.is_empty()).then_some(ids));
                }
                Command::ToClient(line) => {
                    let line = line.strip_suffix(b"\n").expect("it ends in a line break");
                    for id in ids_of(line, &[Kind::Success, Kind::Failure]) {
                        let id = id.issued().expect("the client's ids are numbers");
                        assert!(
                            self.owed.remove(&id) || self.cancelled.remove(&id),
                            "{id} is not owed"
                        );
                    }
                }
            }
        }
    }
}

fn ids_of(line: &[u8], kinds: &[Kind]) -> Vec<RawId> {
    let messages = match Incoming::parse(line.to_vec()) {
        Incoming::One(message) => vec![message],
        Incoming::Batch(members) => members.into_iter().map(Result::unwrap).collect(),
        Incoming::Invalid(invalid) => panic!("the shim wrote {invalid:?}"),
    };
    let wanted = messages
        .iter()
        .filter(|message| kinds.contains(&message.kind()));
    wanted.map(Message::id).collect()
}
