//! What is known of each list, and the sessions that wait for it.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;

use super::admission::invalid_params;
use super::list_changes::{News, REST};
use super::list_fetches::Fetch;
use super::{Command, ListKind, Listing, METHOD_NOT_FOUND, Router, Stage, reply};
use crate::message::{Answer, Message, RawId, json};
use crate::{ClientId, Time};

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct List {
    pub(super) last: Option<Arc<Listing>>,
    /// The error that the last fetch ended in.
    pub(super) refusal: Option<Answer>,
    /// No change has been announced since `last` was fetched, and the server would announce one.
    pub(super) is_current: bool,
    pub(super) fetch: Option<Box<Fetch>>,
    /// A fetch waits for the server to apply its roots.
    pub(super) is_deferred: bool,
    pub(super) published_at: Option<Time>,
    pub(super) waiters: Vec<Waiter>,
    /// Why sessions may have to be told, when the next fetch ends.
    pub(super) news: Option<News>,
    pub(super) fruitless: u8,
    pub(super) refresh_at: Option<Time>,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Waiter {
    pub(super) client: ClientId,
    pub(super) id: RawId,
    pub(super) request: Message,
    pub(super) deadline: Option<Time>,
}

impl List {
    pub(super) fn is_awaited(&self) -> bool {
        !self.waiters.is_empty()
    }

    pub(super) fn is_awaited_by(&self, client: ClientId) -> bool {
        self.waiters.iter().any(|waiter| waiter.client == client)
    }

    pub(super) fn is_being_fetched(&self) -> bool {
        self.fetch.is_some() || self.is_deferred
    }

    /// The server has new roots, which the list may depend on.
    pub(super) fn doubt(&mut self) {
        self.is_current = false;
    }

    pub(super) fn earliest_deadline(&self) -> Option<Time> {
        self.waiters.first().and_then(|waiter| waiter.deadline)
    }

    pub(super) fn is_unknown(&self) -> bool {
        self.last.is_none() && self.refusal.is_none()
    }

    /// The refusal, if it says that there is no such list. Any other may pass.
    pub(super) fn lasting_refusal(&self) -> Option<Answer> {
        let is_lasting = |it: &Answer| matches!(it, Answer::Forwarded(error) if error.get(&["code"]) == Some(METHOD_NOT_FOUND));
        self.refusal.clone().filter(is_lasting)
    }

    /// A new process may list something else.
    pub(super) fn reconnect(&mut self) {
        self.refusal = None;
        self.news = self
            .news
            .or(self.last.is_some().then_some(News::NewProcess));
    }

    /// So may a new session, though a fetch that is under way goes on.
    pub(super) fn renew(&mut self) {
        self.is_current = false;
        self.reconnect();
    }

    pub(super) fn disconnect(&mut self) {
        *self = Self {
            last: self.last.take(),
            refusal: self.refusal.take(),
            waiters: take(&mut self.waiters),
            news: self.news,
            ..Self::default()
        };
    }
}

impl Router {
    /// The list as it was last fetched.
    pub fn listing(&self, kind: ListKind) -> Option<&Arc<Listing>> {
        self.lists[kind as usize].last.as_ref()
    }

    pub(super) fn list(&mut self, kind: ListKind) -> &mut List {
        &mut self.lists[kind as usize]
    }

    pub(super) fn announces_changes(&self, kind: ListKind) -> bool {
        self.capability(kind)
            .and_then(|it| json::get(it, &["listChanged"]))
            == Some("true")
    }

    pub(super) fn capability(&self, kind: ListKind) -> Option<&str> {
        let capability = json::get(
            self.greeting.as_ref()?,
            &["capabilities", kind.capability()],
        );
        capability.filter(|capability| *capability != "null")
    }

    pub(super) fn request_list(
        &mut self,
        client: ClientId,
        kind: ListKind,
        request: &Message,
        deadline: Option<Time>,
        out: &mut Vec<Command>,
    ) {
        if request
            .get(&["cursor"])
            .is_some_and(|cursor| !matches!(cursor, "null" | "\"\""))
        {
            let answer = invalid_params("unknown cursor: the whole list comes in one page");
            return reply(client, request.id(), answer, out);
        }
        let waiter = Waiter {
            client,
            id: request.id(),
            request: request.clone(),
            deadline,
        };
        let is_parked = self.is_parked();
        let list = self.list(kind);
        if let Some(refusal) = list.lasting_refusal().filter(|_| is_parked) {
            return reply(client, waiter.id, refusal, out);
        }
        let is_known = list.is_current || is_parked && list.refusal.is_none();
        match list.last.clone().filter(|_| is_known) {
            Some(listing) => self.hand_over(kind, &listing, waiter, out),
            None => {
                list.waiters.push(waiter);
                self.demand(out);
                self.fetch(kind, out);
            }
        }
    }

    pub(super) fn hand_over(
        &mut self,
        kind: ListKind,
        listing: &Listing,
        waiter: Waiter,
        out: &mut Vec<Command>,
    ) {
        let filter = self.seat(waiter.client).filter.clone();
        self.mark_seen(waiter.client, kind, listing.digest(&filter), out);
        reply(
            waiter.client,
            waiter.id,
            Answer::Result(listing.result(&filter)),
            out,
        );
    }

    /// A fetch that loses its last waiter is given up, or a hung one would hang all that follow.
    pub(super) fn remove_list_waiters(
        &mut self,
        matches: impl Fn(&Waiter) -> bool,
        out: &mut Vec<Command>,
    ) -> Vec<Waiter> {
        let mut removed = Vec::new();
        for kind in ListKind::ALL {
            let (now, is_running) = (self.now, self.stage == Stage::Running);
            let list = self.list(kind);
            let was_awaited = list.is_awaited();
            removed.extend(list.waiters.extract_if(.., |waiter| matches(waiter)));
            if is_running
                && was_awaited
                && !list.is_awaited()
                && let Some(fetch) = list.fetch.take()
            {
                list.refresh_at = list.news.map(|_| now + REST);
                self.abandon(fetch.request, None, out);
            }
        }
        removed
    }
}
