//! One guest's open responses, and how each is written and ends.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;
use core::mem::replace;

use super::{Accept, Address, Command, GuestId, Order, Refusal, Response, StreamId};
use crate::Time;
use crate::hub::Resume;
use crate::message::{Delivery, RawId};

#[derive(Clone, Hash)]
pub(super) struct Guest {
    pub(super) id: GuestId,
    pub(super) address: Address,
    /// Whether its handshake has succeeded, or it needs none.
    pub(super) is_established: bool,
    pub(super) last_seen: Time,
    pub(super) review: Option<Time>,
    /// Set while a private server holds a holder's state.
    pub(super) resume: Option<Resume>,
    /// Until then a call that was given up may still be sending notices.
    pub(super) in_doubt_until: Option<Time>,
    pub(super) streams: BTreeMap<StreamId, Stream>,
    /// The response to its GET.
    pub(super) standing: Option<StreamId>,
    /// By the id that the hub knows, which no two share.
    pub(super) requests: BTreeMap<RawId, Request>,
    /// Each progress token that the hub knows, with the id of its request.
    pub(super) tokens: BTreeMap<RawId, RawId>,
    pub(super) last_alias: u64,
    /// Messages that have no stream to go to, oldest first.
    pub(super) waiting: VecDeque<Waiting>,
    /// The bytes that wait, or have been sent and not read.
    pub(super) backlog: usize,
}

#[derive(Clone, Hash)]
pub(super) struct Request {
    pub(super) stream: StreamId,
    /// The id as the client wrote it.
    pub(super) id: RawId,
    pub(super) token: Option<Token>,
    /// Whether it is `subscriptions/listen`, which carries only what names it.
    pub(super) listens: bool,
    /// Whether it is a holder's `tools/list`, whose result says which headers calls need.
    pub(super) lists_tools: bool,
    /// Whether log notices may go to it.
    pub(super) takes_logs: bool,
}

#[derive(Clone, Hash)]
pub(super) struct Token {
    pub(super) theirs: RawId,
    pub(super) ours: RawId,
}

#[derive(Clone, PartialEq, Hash)]
pub(super) struct Waiting {
    pub(super) delivery: Delivery,
    /// Whether the next POST may carry it, or only a GET.
    pub(super) is_urgent: bool,
}

#[derive(Clone, Hash)]
pub(super) struct Stream {
    accept: Accept,
    phase: Phase,
    /// How many of its requests are open.
    pub(super) owed: usize,
    unread: usize,
    /// Whether nothing has happened on it since the last heartbeat.
    is_quiet: bool,
}

#[derive(Clone, Copy, PartialEq, Hash)]
enum Phase {
    Unanswered,
    Streaming,
    Ended,
}

impl Stream {
    pub(super) fn new(accept: Accept) -> Self {
        Self {
            accept,
            phase: Phase::Unanswered,
            owed: 0,
            unread: 0,
            is_quiet: false,
        }
    }

    pub(super) fn takes_events(&self) -> bool {
        self.accept != Accept::Json && self.phase != Phase::Ended
    }
}

impl Guest {
    pub(super) fn new(id: GuestId, address: Address, now: Time) -> Self {
        Self {
            id,
            is_established: matches!(address, Address::Holder(..)),
            address,
            last_seen: now,
            review: None,
            resume: None,
            in_doubt_until: None,
            streams: BTreeMap::new(),
            standing: None,
            requests: BTreeMap::new(),
            tokens: BTreeMap::new(),
            last_alias: 0,
            waiting: VecDeque::new(),
            backlog: 0,
        }
    }

    pub(super) fn is_stateless(&self) -> bool {
        matches!(self.address, Address::Holder(..))
    }

    /// Forgets a request that is over.
    pub(super) fn retire(&mut self, id: &RawId) -> Option<Request> {
        let request = self.requests.remove(id)?;
        if let Some(token) = &request.token {
            self.tokens.remove(&token.ours);
        }
        if let Some(stream) = self.streams.get_mut(&request.stream) {
            stream.owed -= 1;
        }
        Some(request)
    }

    /// Every response goes out here. Says whether the stream could still take it.
    pub(super) fn respond(
        &mut self,
        id: StreamId,
        response: Response,
        out: &mut Vec<Command>,
    ) -> bool {
        let Some(stream) = (self.streams.get_mut(&id)).filter(|it| it.phase != Phase::Ended) else {
            return false;
        };
        if let Response::Json(_, delivery) | Response::Event(delivery) = &response {
            let size = delivery.size();
            stream.unread += size;
            self.backlog += size;
        }
        stream.is_quiet = false;
        stream.phase = match response {
            Response::Event(_) | Response::Heartbeat => Phase::Streaming,
            _ => Phase::Ended,
        };
        out.push(Command::Respond(id, response));
        true
    }

    /// Sends what a POST has waited for, and ends it.
    pub(super) fn answer(
        &mut self,
        id: StreamId,
        status: u16,
        reply: Delivery,
        out: &mut Vec<Command>,
    ) -> bool {
        let is_plain = self.streams.get(&id).is_some_and(|stream| {
            stream.phase == Phase::Unanswered && (stream.accept != Accept::Events || status != 200)
        });
        if is_plain {
            return self.respond(id, Response::Json(status, reply), out);
        }
        self.respond(id, Response::Event(reply), out) && self.respond(id, Response::End, out)
    }

    /// Ends a POST if all its requests were cancelled.
    pub(super) fn end_if_settled(&mut self, id: StreamId, out: &mut Vec<Command>) {
        if let Some(stream) = self.streams.get(&id).filter(|stream| stream.owed == 0) {
            let response = match stream.accept {
                Accept::Json => Response::Empty(202),
                _ => Response::End,
            };
            self.respond(id, response, out);
        }
    }

    /// The newest GET wins, since the client may have lost the older one without our knowing.
    pub(super) fn take_standing_stream(&mut self, id: StreamId, out: &mut Vec<Command>) {
        if let Some(older) = self.standing.replace(id) {
            self.respond(older, Response::End, out);
        }
        self.respond(id, Response::Heartbeat, out);
        self.flush(id, out);
    }

    pub(super) fn beat(&mut self, id: StreamId, out: &mut Vec<Command>) {
        if let Some(stream) = self.streams.get_mut(&id)
            && stream.takes_events()
            && replace(&mut stream.is_quiet, true)
            // Or comments would pile up for a client that has stopped reading.
            && stream.unread == 0
        {
            self.respond(id, Response::Heartbeat, out);
        }
    }

    pub(super) fn note_read(&mut self, id: StreamId, bytes: usize, out: &mut Vec<Command>) {
        if let Some(stream) = self.streams.get_mut(&id) {
            let bytes = bytes.min(stream.unread);
            stream.unread -= bytes;
            self.backlog -= bytes;
            self.report_backlog(out);
        }
    }

    pub(super) fn report_backlog(&self, out: &mut Vec<Command>) {
        out.push(Command::Hub(self.id, Order::Backlog(self.backlog)));
    }

    /// A disconnect cancels in the stateless era. In the other the call goes on, unheard.
    pub(super) fn lose_stream(&mut self, id: StreamId, now: Time, out: &mut Vec<Command>) {
        self.note_read(id, usize::MAX, out);
        self.standing.take_if(|standing| *standing == id);
        let was_waiting = self.streams.remove(&id).is_some_and(|it| it.owed > 0);
        if was_waiting && self.is_stateless() {
            self.cancel_requests_of(id, now, out);
        }
    }

    pub(super) fn end_streams(&mut self, out: &mut Vec<Command>) {
        for (id, stream) in core::mem::take(&mut self.streams) {
            let response = match stream.phase {
                Phase::Ended => continue,
                Phase::Streaming => Response::End,
                Phase::Unanswered => Response::Refused(Refusal::new(
                    503,
                    "the session was closed, or mcpool is stopping. Connect again",
                )),
            };
            out.push(Command::Respond(id, response));
        }
    }
}
