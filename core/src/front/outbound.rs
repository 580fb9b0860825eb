//! The hub's messages on their way to one of a guest's responses.

use alloc::vec::Vec;
use core::mem::take;

use super::classify::stateless_status;
use super::guest::{Guest, Request, Waiting};
use super::inbound::reread;
use super::{Command, Response, StreamId};
use crate::message::{Answer, Delivery, Frame, Kind, Message, RawId, meta};

/// How many messages wait for a stream. Beyond that the oldest go, notices first.
pub(super) const MAX_WAITING: usize = 256;
/// A larger notice does not wait.
const MAX_WAITING_NOTICE_BYTES: usize = 16 << 10;
const SUBSCRIPTION: [&str; 2] = ["_meta", meta::SUBSCRIPTION];

impl Guest {
    pub(super) fn deliver(&mut self, delivery: Delivery, out: &mut Vec<Command>) {
        let is_kept = match delivery {
            Delivery::Reply(id, answer) => self.reply(&id, answer, out),
            Delivery::Batch(answers) => self.reply_to_batch(answers, out),
            Delivery::Request(..) => !self.is_stateless() && self.send_soon(delivery, out),
            Delivery::Notice(frame) => {
                reread(&frame).is_some_and(|notice| self.notify(&notice, out))
            }
        };
        // The hub counts all that it gives as unread, until it is told otherwise.
        if !is_kept {
            self.report_backlog(out);
        }
    }

    fn reply(&mut self, id: &RawId, mut answer: Answer, out: &mut Vec<Command>) -> bool {
        let Some(request) = self.retire(id) else {
            return false;
        };
        self.is_established |= match &answer {
            Answer::Forwarded(reply) => reply.kind() == Kind::Success,
            Answer::Result(_) => true,
            Answer::Failed(_) => false,
        } && self.streams.contains_key(&request.stream);
        if request.listens
            && let Answer::Forwarded(reply) = &mut answer
            && let Some(restored) = reread(&reply.with_subscription(request.id.clone()))
        {
            *reply = restored;
        }
        let status = match self.is_stateless() {
            true => stateless_status(&answer),
            false => 200,
        };
        self.answer(
            request.stream,
            status,
            Delivery::Reply(request.id, answer),
            out,
        )
    }

    fn reply_to_batch(&mut self, answers: Vec<(RawId, Answer)>, out: &mut Vec<Command>) -> bool {
        let mut stream = None;
        let restore = |(id, answer)| {
            let request = self.retire(&id)?;
            stream = Some(request.stream);
            Some((request.id, answer))
        };
        let answers = answers.into_iter().filter_map(restore).collect();
        stream.is_some_and(|stream| self.answer(stream, 200, Delivery::Batch(answers), out))
    }

    fn notify(&mut self, notice: &Message, out: &mut Vec<Command>) -> bool {
        let (frame, method) = (Frame::of(notice), notice.method());
        let raw_token =
            (method == "notifications/progress").then(|| notice.get(&["progressToken"]));
        if let Some(raw_token) = raw_token.flatten()
            && let Some(id) = self.tokens.get(&RawId::from_json(raw_token))
            && let Request {
                stream,
                token: Some(token),
                ..
            } = &self.requests[id]
        {
            let (stream, frame) = (*stream, frame.patch(Some(raw_token), token.theirs.clone()));
            return self.send_on(stream, Delivery::Notice(frame), out);
        }
        if self.is_stateless() {
            return self.notify_holder(notice, out);
        }
        let is_about_a_call = matches!(
            &*method,
            "notifications/message"
                | "notifications/cancelled"
                | "notifications/elicitation/complete"
        );
        let delivery = Delivery::Notice(frame);
        match self.standing {
            _ if is_about_a_call => self.send_soon(delivery, out),
            Some(standing) => self.send_on(standing, delivery, out),
            None => self.keep(delivery, false),
        }
    }

    /// Several programs may be one holder, so a notice whose request is in doubt is dropped.
    fn notify_holder(&mut self, notice: &Message, out: &mut Vec<Command>) -> bool {
        let frame = Frame::of(notice);
        if let Some(cancelled) = notice.cancels() {
            // This is how a server on stdio ends a subscription.
            if self.requests.get(&cancelled).is_some_and(|it| it.listens)
                && let Some(request) = self.retire(&cancelled)
            {
                self.end_if_settled(request.stream, out);
            }
            return false;
        }
        let addressed = match notice.get(&SUBSCRIPTION) {
            Some(raw) => (self.requests.get(&RawId::from_json(raw)))
                .map(|request| (request.stream, frame.patch(Some(raw), request.id.clone()))),
            None => {
                let mut calls = self.requests.values().filter(|request| !request.listens);
                let is_welcome = |request: &&Request| match &*notice.method() {
                    "notifications/message" => request.takes_logs,
                    "notifications/progress" => false,
                    _ => true,
                };
                let sole = calls
                    .next()
                    .filter(|_| calls.next().is_none() && self.in_doubt_until.is_none());
                sole.filter(is_welcome)
                    .map(|request| (request.stream, frame))
            }
        };
        addressed.is_some_and(|(stream, frame)| self.send_on(stream, Delivery::Notice(frame), out))
    }

    /// For what most likely belongs to a call. If several are open, nothing says which.
    fn send_soon(&mut self, delivery: Delivery, out: &mut Vec<Command>) -> bool {
        let mut posts = (self.streams.iter().rev())
            .filter(|(_, stream)| stream.owed > 0 && stream.takes_events())
            .map(|(id, _)| *id);
        let chosen = match (posts.next(), posts.next()) {
            (Some(only), None) => Some(only),
            (newest, _) => self.standing.or(newest),
        };
        match chosen {
            Some(stream) => self.send_on(stream, delivery, out),
            None => {
                let is_urgent = matches!(delivery, Delivery::Request(..));
                self.keep(delivery, is_urgent)
            }
        }
    }

    fn send_on(&mut self, id: StreamId, delivery: Delivery, out: &mut Vec<Command>) -> bool {
        self.streams.get(&id).is_some_and(|it| it.takes_events())
            && self.respond(id, Response::Event(delivery), out)
    }

    /// Says whether everything was kept.
    fn keep(&mut self, delivery: Delivery, is_urgent: bool) -> bool {
        let size = delivery.size();
        let waiting = Waiting {
            delivery,
            is_urgent,
        };
        if (!is_urgent && size > MAX_WAITING_NOTICE_BYTES) || self.waiting.contains(&waiting) {
            return false;
        }
        self.backlog += size;
        self.waiting.push_back(waiting);
        if self.waiting.len() <= MAX_WAITING {
            return true;
        }
        let oldest = self.waiting.iter().position(|waiting| !waiting.is_urgent);
        let dropped = self.waiting.remove(oldest.unwrap_or(0));
        self.backlog -= dropped.map_or(0, |dropped| dropped.delivery.size());
        false
    }

    /// Gives a new stream what has waited for one like it.
    pub(super) fn flush(&mut self, id: StreamId, out: &mut Vec<Command>) {
        let takes_all = self.standing == Some(id);
        let may_go = |waiting: &Waiting| takes_all || waiting.is_urgent;
        if !self.waiting.iter().any(may_go) || !self.streams[&id].takes_events() {
            return;
        }
        let (going, staying) = take(&mut self.waiting).into_iter().partition(may_go);
        self.waiting = staying;
        for Waiting { delivery, .. } in going {
            self.backlog -= delivery.size();
            self.respond(id, Response::Event(delivery), out);
        }
    }
}
