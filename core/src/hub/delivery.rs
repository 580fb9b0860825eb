//! Lines on their way to a client: batches are gathered, and a stalled reader is bounded.

use alloc::vec::Vec;

use super::{Command, Hub};
use crate::message::{Answer, Delivery, Invalid, Message, RawId, owed_id};
use crate::{CallError, ClientId};

/// Room past the limit for errors, which are small. A client that fills this too is closed.
const ROOM_FOR_ERRORS: usize = 32 << 20;

#[derive(Clone, Hash)]
pub(super) struct Batch {
    owed: Vec<RawId>,
    answers: Vec<(RawId, Answer)>,
    bytes: usize,
}

impl Batch {
    /// `None` if no member gets a reply.
    pub(super) fn of(members: &[Result<Message, Invalid>]) -> Option<Self> {
        let owed: Vec<_> = members.iter().filter_map(owed_id).collect();
        (!owed.is_empty()).then_some(Self {
            owed,
            answers: Vec::new(),
            bytes: 0,
        })
    }
}

impl Hub {
    pub(super) fn note_backlog(&mut self, id: ClientId, bytes: usize) {
        if let Some(relay) = self
            .clients
            .get_mut(&id)
            .and_then(|client| client.relay.as_mut())
        {
            relay.backlog = bytes;
        }
    }

    pub(super) fn deliver(&mut self, id: ClientId, delivery: Delivery, out: &mut Vec<Command>) {
        match delivery {
            Delivery::Reply(request, answer) => self.conclude(id, request, Some(answer), out),
            Delivery::Notice(_) if !self.has_room(id, delivery.size()) => {}
            delivery => self.emit(id, delivery, out),
        }
    }

    /// A request is over: it has an answer, or was cancelled.
    pub(super) fn conclude(
        &mut self,
        id: ClientId,
        request: RawId,
        answer: Option<Answer>,
        out: &mut Vec<Command>,
    ) {
        let size = answer.as_ref().map_or(0, Answer::payload_size);
        let limit = self.options.max_backlog_bytes;
        let answer = match answer {
            Some(_) if size > 0 && !self.has_room(id, size) => {
                Some(Answer::Failed(CallError::Overloaded {
                    limit,
                    of: "bytes of replies that it has not read",
                }))
            }
            answer => answer,
        };
        let client = self
            .clients
            .get_mut(&id)
            .expect("a client's seats go before it does");
        client.open_requests -= 1;
        if !client.former.is_empty() {
            self.to_advance.push_back(id);
        }
        let place = client
            .batches
            .iter()
            .enumerate()
            .find_map(|(batch, Batch { owed, .. })| {
                Some((batch, owed.iter().position(|owed| *owed == request)?))
            });
        let Some((at, member)) = place else {
            return answer
                .into_iter()
                .for_each(|answer| self.emit(id, Delivery::Reply(request.clone(), answer), out));
        };
        let batch = &mut client.batches[at];
        batch.owed.swap_remove(member);
        batch.bytes += answer.as_ref().map_or(0, Answer::payload_size);
        batch.answers.extend(answer.map(|answer| (request, answer)));
        if batch.owed.is_empty() {
            let answers = client.batches.remove(at).answers;
            if !answers.is_empty() {
                self.emit(id, Delivery::Batch(answers), out);
            }
        }
    }

    /// A client that has read everything always has room for one message.
    fn has_room(&self, id: ClientId, size: usize) -> bool {
        let client = &self.clients[&id];
        let gathered: usize = client.batches.iter().map(|batch| batch.bytes).sum();
        let kept = gathered + client.relay.as_ref().map_or(0, |relay| relay.backlog);
        kept == 0 || kept + size <= self.options.max_backlog_bytes
    }

    fn emit(&mut self, id: ClientId, delivery: Delivery, out: &mut Vec<Command>) {
        let most = self
            .options
            .max_backlog_bytes
            .max(self.options.max_message_bytes)
            + ROOM_FOR_ERRORS;
        if let Some(relay) = &mut self.client(id).relay {
            relay.backlog += delivery.size();
            if relay.backlog > most && !core::mem::replace(&mut relay.has_stopped_reading, true) {
                self.to_advance.push_back(id);
            }
        }
        out.push(Command::ToClient(id, delivery));
    }
}
