//! What becomes of the reply to each request, recorded when the request is sent.

use alloc::boxed::Box;

use super::ListKind;
use super::cache::Question;
use crate::message::{RawId, Text};
use crate::{ClientId, Time};

/// What becomes of a reply.
#[derive(Clone, Debug, Hash)]
pub(super) enum Fate {
    Forward(Call),
    /// The request was cancelled. The server may still be working for this client.
    Swallow(Option<ClientId>),
    Internal(Errand),
}

/// A session's request that is at the server.
#[derive(Clone, Debug, Hash)]
pub(super) struct Call {
    pub(super) client: ClientId,
    pub(super) id: RawId,
    pub(super) progress_token: Option<RawId>,
    pub(super) deadline: Option<Time>,
    pub(super) effect: Effect,
    /// In the stateless era, only a request that asks for logs can be behind one.
    pub(super) wants_logs: bool,
}

/// What a call's reply changes here.
#[derive(Clone, Debug, Hash)]
pub(super) enum Effect {
    None,
    Subscribes(Text),
    /// Holds the level from before, in case the server refuses.
    SetsLevel(Option<u8>),
    MakesTask,
    ListsTasks,
    Answers(Box<Question>),
}

/// A request of the pool's own.
#[derive(Clone, Debug, Hash)]
pub(super) enum Errand {
    Initialize,
    Discover,
    /// A ping behind a `server/discover` that has had no answer.
    Nudge,
    Page(ListKind),
    Subscribe(Text),
    Ping,
    /// Nothing depends on the reply.
    Tidy,
}
