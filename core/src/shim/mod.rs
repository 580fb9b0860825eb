//! The shim's memory: what it needs to outlive the daemon.
//!
//! Clients do not restart a dead server. So the shim notes which requests are open, gives each
//! exactly one error if the daemon goes, and resumes the session with the next daemon.

pub mod wire;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::vec::Vec;
use core::mem::{replace, take};

use bytes::Bytes;

use self::wire::Packet;
use crate::CallError;
use crate::hub::Resume;
use crate::ids::next;
use crate::message::{
    Answer, Delivery, Frame, Incoming, Invalid, Kind, Message, RawId, Text, owed_id,
};
use crate::router::{LISTEN, is_call};

/// An input. Any event is legal in any state.
#[derive(Clone, Debug, Hash)]
pub enum Event {
    /// A line from the client.
    FromClient(Incoming),
    /// The client has closed the shim's input.
    EndOfInput,
    /// A packet from the daemon.
    FromDaemon(Packet),
    /// The connection to the daemon ended, or could not be made. Open requests get this error.
    Disconnected(CallError),
}

/// An output, to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Command {
    /// Connects to the daemon, starting one if need be. On failure, report `Disconnected`.
    Connect(Option<Resume>),
    /// Writes this text and a line break to the daemon.
    ToDaemon(Text),
    /// Writes these bytes, which end in a line break, to the client.
    ToClient(Bytes),
}

/// The shim's reducer. It starts out connected.
#[derive(Clone, Debug, Default, Hash)]
pub struct Shim {
    is_disconnected: bool,
    has_input_ended: bool,
    /// It has made a call since it was last told that it has no server.
    has_called: bool,
    last_number: u64,
    /// By id and order of arrival, since a client may use one id twice.
    open: BTreeMap<(RawId, u64), Open>,
    /// Requests that the client has not answered.
    asks: BTreeSet<RawId>,
    resume: Option<Resume>,
}

#[derive(Clone, Copy, Debug, Hash)]
struct Open {
    is_call: bool,
    /// It is a subscription, which has no reply to wait for.
    is_listen: bool,
    batch: Option<u64>,
}

impl Shim {
    /// Applies one event, and appends what must be done to `out`.
    pub fn step(&mut self, event: Event, out: &mut Vec<Command>) {
        match event {
            Event::FromClient(Incoming::One(message)) => self.take_one(message, out),
            Event::FromClient(Incoming::Batch(members)) => self.take_batch(members, out),
            Event::FromClient(Incoming::Invalid(invalid)) => {
                tell(
                    Delivery::Reply(invalid.error_id(), Answer::Failed(invalid.error.clone())),
                    out,
                );
                invalid
                    .as_failed_reply()
                    .into_iter()
                    .for_each(|reply| self.take_one(reply, out));
            }
            Event::EndOfInput => self.has_input_ended = true,
            Event::FromDaemon(_) if self.is_disconnected => {}
            Event::FromDaemon(Packet::Resume(resume)) => self.resume = Some(resume),
            Event::FromDaemon(Packet::Amendment(text)) => {
                if let Some(resume) = &mut self.resume {
                    resume.memo += &text;
                }
            }
            Event::FromDaemon(Packet::Line { answers, line }) => {
                if answers.is_empty() {
                    self.note_end_of_listen(&line);
                }
                self.has_called &= !says_unavailable(&line);
                for id in answers {
                    self.close(id);
                }
                out.push(Command::ToClient(line));
            }
            Event::FromDaemon(Packet::Ask { id, line }) => {
                self.asks.insert(id);
                out.extend((!self.has_input_ended).then_some(Command::ToClient(line)));
            }
            Event::Disconnected(error) => self.disconnect(&error, out),
        }
        // The client can no longer answer, and a call that waits for it would never end.
        while self.has_input_ended
            && let Some(id) = self.asks.pop_first()
        {
            let answer =
                Answer::Failed(CallError::Undeliverable("the client has closed its output"));
            out.push(Command::ToDaemon(
                Frame::reply(&id, &answer).render().into(),
            ));
        }
    }

    /// Whether the input has ended and no reply is owed.
    pub fn is_done(&self) -> bool {
        self.has_input_ended && self.open.values().all(|open| open.is_listen)
    }

    /// Whether the session would lose nothing by connecting anew: no request is open, and it has
    /// called no process that may still run.
    pub fn can_move(&self) -> bool {
        self.open.is_empty() && self.asks.is_empty() && !self.has_called
    }

    fn take_one(&mut self, message: Message, out: &mut Vec<Command>) {
        // A keep-alive must not bring back a daemon that was stopped.
        if self.is_disconnected && message.kind() == Kind::Request && message.method() == "ping" {
            return tell(Delivery::Reply(message.id(), Answer::empty()), out);
        }
        let text = message.text().clone();
        self.note(&Ok(message), None);
        self.send(text, out);
    }

    fn take_batch(&mut self, members: Vec<Result<Message, Invalid>>, out: &mut Vec<Command>) {
        let batch = next(&mut self.last_number);
        let mut line = Vec::new();
        for member in &members {
            self.note(member, Some(batch));
            line.push(if line.is_empty() { b'[' } else { b',' });
            line.extend_from_slice(member.as_ref().map_or_else(
                |invalid| &invalid.bytes,
                |message| message.text().as_bytes(),
            ));
        }
        line.push(b']');
        self.send(
            line.try_into().expect("the members were cut from one text"),
            out,
        );
    }

    fn note(&mut self, member: &Result<Message, Invalid>, batch: Option<u64>) {
        if let Some(id) = owed_id(member) {
            let is_call = member
                .as_ref()
                .is_ok_and(|request| is_call(&request.method()));
            self.has_called |= is_call;
            self.open.insert(
                (id, next(&mut self.last_number)),
                Open {
                    is_call,
                    is_listen: member
                        .as_ref()
                        .is_ok_and(|request| request.method() == LISTEN),
                    batch,
                },
            );
        } else if let Ok(message) = member {
            match message.cancels() {
                Some(id) => while self.close(id.clone()).is_some() {},
                None => drop(self.asks.remove(&message.id())),
            }
        }
    }

    /// A server may end a subscription with a cancel, and then no reply is owed for it.
    fn note_end_of_listen(&mut self, notice: &Bytes) {
        if memchr::memmem::find(notice, b"cancelled").is_some()
            && let Incoming::One(notice) =
                Incoming::parse(notice.slice_ref(notice.trim_ascii_end()))
            && let Some(id) = notice.cancels()
        {
            let same_id = (id.clone(), 0)..=(id, u64::MAX);
            self.open
                .extract_if(same_id, |_, open| open.is_listen)
                .next();
        }
    }

    fn close(&mut self, id: RawId) -> Option<Open> {
        let mut oldest = self
            .open
            .extract_if((id.clone(), 0)..=(id, u64::MAX), |_, _| true);
        oldest.next().map(|(_, open)| open)
    }

    /// Only a request is worth a daemon. Anything else was about the one that has gone.
    fn send(&mut self, line: Text, out: &mut Vec<Command>) {
        if !self.open.is_empty() && replace(&mut self.is_disconnected, false) {
            out.push(Command::Connect(self.resume.clone()));
        }
        if !self.is_disconnected {
            out.push(Command::ToDaemon(line));
        }
    }

    fn disconnect(&mut self, error: &CallError, out: &mut Vec<Command>) {
        (self.is_disconnected, self.has_called) = (true, false);
        let mut batches = BTreeMap::<_, Vec<_>>::new();
        for ((id, _), open) in take(&mut self.open) {
            // An interrupted call tells the client that its server's state is gone.
            if open.is_call
                && let Some(resume) = &mut self.resume
            {
                resume.has_state = false;
            }
            let answer = Answer::Failed(error.clone());
            match open.batch {
                Some(batch) => batches.entry(batch).or_default().push((id, answer)),
                None => tell(Delivery::Reply(id, answer), out),
            }
        }
        batches
            .into_values()
            .for_each(|answers| tell(Delivery::Batch(answers), out));
        for id in take(&mut self.asks) {
            tell(
                Delivery::Notice(Frame::cancel(&id, "the server went away")),
                out,
            );
        }
    }
}

/// Whether it is the pool's error for a server that could not be started.
fn says_unavailable(line: &[u8]) -> bool {
    // It follows the id, and a result must not be searched.
    let head = &line[..line.len().min(96)];
    memchr::memmem::find(head, br#","error":{"code":-31002,"#).is_some()
}

fn tell(delivery: Delivery, out: &mut Vec<Command>) {
    out.push(Command::ToClient((delivery.render() + "\n").into()));
}
