//! A guest's messages on their way to the hub.
//!
//! A reply must go to the POST that asked, yet concurrent POSTs may carry one id or one progress
//! token. The later ones then get an alias. All other messages pass with no copy.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;

use super::guest::{Guest, Request, Token};
use super::{Command, Order, Response, StreamId};
use crate::Time;
use crate::ids::next;
use crate::message::meta::LOG_LEVEL;
use crate::message::{Frame, Incoming, Kind, Message, RawId, json};
use crate::router::ABANDONED_FOR;

impl Guest {
    pub(super) fn take_post(&mut self, stream: StreamId, body: Incoming, out: &mut Vec<Command>) {
        let body = match body {
            Incoming::One(message) => self.admit(stream, message, out).map(Incoming::One),
            Incoming::Batch(members) => {
                let admit = |member| self.admit(stream, member, out).map(Ok);
                let members: Vec<_> = members.into_iter().flatten().filter_map(admit).collect();
                (!members.is_empty()).then_some(Incoming::Batch(members))
            }
            Incoming::Invalid(_) => None,
        };
        if self.streams[&stream].owed == 0 {
            self.respond(stream, Response::Empty(202), out);
        } else {
            self.flush(stream, out);
        }
        out.extend(body.map(|body| Command::Hub(self.id, Order::Send(body))));
    }

    /// The message as the hub should get it, if it should.
    fn admit(
        &mut self,
        stream: StreamId,
        message: Message,
        out: &mut Vec<Command>,
    ) -> Option<Message> {
        if message.kind() == Kind::Request {
            return Some(self.open_request(stream, message));
        }
        let Some(cancelled) = message.cancels() else {
            return Some(message);
        };
        // A cancel is advice, so one that could mean several requests is not followed.
        let mut meant = (self.requests.iter()).filter(|(_, request)| request.id == cancelled);
        let (Some((id, _)), None, true) = (meant.next(), meant.next(), self.is_established) else {
            return None;
        };
        let id = id.clone();
        let theirs = self.retire(&id)?.stream;
        if theirs != stream {
            self.end_if_settled(theirs, out);
        }
        reread(&Frame::of(&message).patch(message.get(&["requestId"]), id))
    }

    fn open_request(&mut self, stream: StreamId, message: Message) -> Message {
        let [raw_token, level] = (message.get(&["_meta"]))
            .and_then(|meta| {
                json::pick(meta, ["progressToken", LOG_LEVEL], json::OtherCase::Counts).ok()
            })
            .unwrap_or_default();
        let raw_token = raw_token.filter(|token| *token != "null" && token.len() <= RawId::MAX_LEN);
        let token = raw_token.map(RawId::from_json).map(|theirs| Token {
            ours: unused(&theirs, &self.tokens, &mut self.last_alias),
            theirs,
        });
        let theirs = message.id();
        let ours = unused(&theirs, &self.requests, &mut self.last_alias);
        let listens = message.method() == "subscriptions/listen";

        let alias = token.as_ref().filter(|token| token.ours != token.theirs);
        let renamed = (ours != theirs || alias.is_some()).then(|| {
            let mut frame = Frame::with_id(&message, ours.clone());
            if let Some(token) = alias {
                frame = frame.patch(raw_token, token.ours.clone());
            }
            reread(&frame).expect("a request is as valid under another id")
        });
        self.tokens
            .extend(token.as_ref().map(|it| (it.ours.clone(), ours.clone())));
        let request = Request {
            stream,
            id: theirs,
            token,
            listens,
            lists_tools: self.is_stateless() && message.method() == "tools/list",
            takes_logs: level.is_some() || !self.is_stateless(),
        };
        self.requests.insert(ours, request);
        self.streams.entry(stream).and_modify(|it| it.owed += 1);
        renamed.unwrap_or(message)
    }

    pub(super) fn cancel_requests_of(
        &mut self,
        stream: StreamId,
        now: Time,
        out: &mut Vec<Command>,
    ) {
        let theirs = (self.requests.iter()).filter(|(_, request)| request.stream == stream);
        for id in theirs.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            if self.retire(&id).is_some_and(|request| !request.listens) {
                self.in_doubt_until = Some(now + ABANDONED_FOR);
            }
            let cancel = Frame::cancel(&id, "the client disconnected").render();
            out.push(Command::Hub(self.id, Order::Send(Incoming::parse(cancel))));
        }
    }
}

/// `wanted`, or an alias if that is taken.
fn unused<V>(wanted: &RawId, taken: &BTreeMap<RawId, V>, last_alias: &mut u64) -> RawId {
    let mut id = wanted.clone();
    while taken.contains_key(&id) {
        id = RawId::from_json(&format!(r#""mcpool-{}""#, next(last_alias)));
    }
    id
}

/// The message that `frame` writes.
pub(super) fn reread(frame: &Frame) -> Option<Message> {
    match Incoming::parse(frame.render()) {
        Incoming::One(message) => Some(message),
        _ => None,
    }
}
