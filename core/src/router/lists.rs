//! Fetches each list once for everyone, and tells the sessions whose view of it changed.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use super::calls::invalid_params;
use super::listing::Pages;
use super::startup::describe_refusal;
use super::{Command, Errand, ListKind, Listing, Router, Stage, notify, reply};
use crate::message::{Answer, Frame, Kind, Message, RawId, json};
use crate::{CallError, Cause, ClientId, Filter, Time};

/// Some servers announce a change whenever they are listed. After this many fetches in a row
/// that were overtaken, found nothing new or came in a rush, a notice is acted on only after `REST`.
const MAX_FRUITLESS: u8 = 3;
const REST: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct List {
    pub(super) last: Option<Arc<Listing>>,
    /// The error that the last fetch ended in.
    pub(super) refusal: Option<Answer>,
    /// No change has been announced since `last` was fetched, and the server would announce one.
    is_current: bool,
    fetch: Option<Box<Fetch>>,
    /// A fetch waits for the server to apply its roots.
    is_deferred: bool,
    published_at: Option<Time>,
    waiters: Vec<Waiter>,
    /// Why sessions may have to be told, when the next fetch ends.
    news: Option<News>,
    fruitless: u8,
    pub(super) refresh_at: Option<Time>,
}

#[derive(Clone, Debug, Hash)]
struct Fetch {
    request: u64,
    pages: Pages,
    is_overtaken: bool,
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Waiter {
    pub(super) client: ClientId,
    pub(super) id: RawId,
    pub(super) request: Message,
    pub(super) deadline: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum News {
    /// Sessions knew the list from another process.
    NewProcess,
    Announced,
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
        let is_lasting = |it: &Answer| matches!(it, Answer::Forwarded(error) if error.get(&["code"]) == Some("-32601"));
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

    fn list(&mut self, kind: ListKind) -> &mut List {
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

    fn hand_over(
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

    fn mark_seen(&mut self, client: ClientId, kind: ListKind, digest: u64, out: &mut Vec<Command>) {
        if self.seat(client).interests.seen[kind as usize].replace(digest) != Some(digest) {
            out.push(Command::InterestsChanged(client));
        }
    }

    /// Begins a fetch, unless one is under way or must wait for a connection.
    pub(super) fn fetch(&mut self, kind: ListKind, out: &mut Vec<Command>) {
        // Until then it would list what its arguments allow. Tools hold no data, and a client
        // waits for them before it shows anything.
        if self.roots.deadline().is_some() && kind != ListKind::Tools {
            self.list(kind).is_deferred = true;
        } else if self.is_initialized() && self.list(kind).fetch.is_none() {
            let request = self.send_errand(Errand::Page(kind), kind.method(), "{}", out);
            let list = self.list(kind);
            list.refresh_at = None;
            list.fetch = Some(Box::new(Fetch {
                request,
                pages: Pages::default(),
                is_overtaken: false,
            }));
        }
    }

    pub(super) fn fetch_deferred_lists(&mut self, out: &mut Vec<Command>) {
        for kind in ListKind::ALL {
            if take(&mut self.list(kind).is_deferred) {
                self.fetch(kind, out);
            }
        }
    }

    pub(super) fn fetch_needed_lists(&mut self, out: &mut Vec<Command>) {
        for kind in ListKind::ALL {
            let discovers = self.options.discover
                && kind != ListKind::Templates
                && self.capability(kind).is_some();
            let list = self.list(kind);
            if discovers || list.news.is_some() || list.is_awaited() {
                self.fetch(kind, out);
            }
        }
    }

    /// Says whether `method` announces a change of lists.
    pub(super) fn hear_changes(&mut self, method: &str, out: &mut Vec<Command>) -> bool {
        let capability = method
            .strip_prefix("notifications/")
            .and_then(|rest| rest.strip_suffix("/list_changed"));
        let kinds = ListKind::ALL
            .into_iter()
            .filter(|kind| Some(kind.capability()) == capability);
        kinds.map(|kind| self.hear_change(kind, out)).count() > 0
    }

    fn hear_change(&mut self, kind: ListKind, out: &mut Vec<Command>) {
        let (now, is_initialized) = (self.now, self.is_initialized());
        let list = self.list(kind);
        // Templates share the notice of resources, and matter only to those who have listed them.
        if !is_initialized
            || kind == ListKind::Templates && list.last.is_none() && list.fetch.is_none()
        {
            return;
        }
        (list.is_current, list.news) = (false, Some(News::Announced));
        match &mut list.fetch {
            Some(fetch) => fetch.is_overtaken = true,
            None if list.fruitless >= MAX_FRUITLESS => {
                list.refresh_at = list.refresh_at.or(Some(now + REST))
            }
            None => self.fetch(kind, out),
        }
    }

    pub(super) fn refresh_due_lists(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        for kind in ListKind::ALL {
            if self
                .list(kind)
                .refresh_at
                .take_if(|at| *at <= now)
                .is_some()
            {
                self.fetch(kind, out);
            }
        }
    }

    pub(super) fn take_page(
        &mut self,
        kind: ListKind,
        outcome: Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        let max_bytes = self.options.max_list_bytes;
        let list = self.list(kind);
        let mut fetch = list
            .fetch
            .take()
            .expect("a page is asked for only during a fetch");
        if fetch.is_overtaken && list.fruitless < MAX_FRUITLESS {
            list.fruitless += 1;
            return self.fetch(kind, out);
        }
        match outcome {
            Ok(page) if page.kind() == Kind::Success => {
                match fetch.pages.add(kind, &page, max_bytes) {
                    Ok(Some(cursor)) => {
                        let params = format!(r#"{{"cursor":{cursor}}}"#);
                        fetch.request =
                            self.send_errand(Errand::Page(kind), kind.method(), &params, out);
                        self.list(kind).fetch = Some(fetch);
                    }
                    Ok(None) => self.publish(kind, *fetch, out),
                    Err(error) => self.fail_fetch(kind, Err(error), out),
                }
            }
            refusal => self.fail_fetch(kind, refusal, out),
        }
    }

    fn publish(&mut self, kind: ListKind, fetch: Fetch, out: &mut Vec<Command>) {
        let listing = Arc::new(fetch.pages.join(kind));
        let announces = self.announces_changes(kind);
        let now = self.now;
        let list = self.list(kind);
        list.refusal = None;
        let before = list.last.replace(listing.clone());
        let everything = Filter::default();
        let is_same = before.as_ref().map(|before| before.digest(&everything))
            == Some(listing.digest(&everything));
        // A list whose order varies would otherwise look new for ever.
        let is_echo = list
            .published_at
            .replace(now)
            .is_some_and(|last| now.since(last) < REST);
        let is_fruitless =
            fetch.is_overtaken || (is_same || is_echo) && list.news == Some(News::Announced);
        list.fruitless = if is_fruitless {
            (list.fruitless + 1).min(MAX_FRUITLESS)
        } else {
            0
        };
        list.is_current = announces && !fetch.is_overtaken;
        let (news, waiters) = (list.news.take(), take(&mut list.waiters));
        if !is_same && before.is_some() {
            out.push(Command::ListChanged(kind));
        }
        for client in news.map(|_| self.seats.sorted_keys()).unwrap_or_default() {
            let seat = &self.seats[&client];
            let known = seat.interests.seen[kind as usize]
                .or(before.as_ref().map(|it| it.digest(&seat.filter)));
            if known.is_some() || news == Some(News::Announced) {
                self.tell_if_changed(client, kind, known, out);
            }
        }
        for waiter in waiters {
            self.hand_over(kind, &listing, waiter, out);
        }
        if fetch.is_overtaken {
            self.hear_change(kind, out);
        }
        self.finish_discovery(out);
    }

    fn fail_fetch(
        &mut self,
        kind: ListKind,
        outcome: Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        // Servers often advertise prompts or resources that they cannot list. Tools are the point.
        let is_missing = outcome
            .as_ref()
            .is_ok_and(|reply| reply.get(&["code"]) == Some("-32601"));
        if self.stage == Stage::Discovery && kind == ListKind::Tools && !is_missing {
            return out.push(Command::Broken(Cause::Refused(describe_refusal(&outcome))));
        }
        let answer = outcome.map_or_else(Answer::Failed, Answer::Forwarded);
        let list = self.list(kind);
        list.refusal = Some(answer.clone());
        // The pool cannot tell whose view changed, so each session is left to look for itself.
        let news = list.news.take();
        let was_announced = news == Some(News::Announced) && list.fruitless < MAX_FRUITLESS;
        list.fruitless = (list.fruitless + 1).min(MAX_FRUITLESS);
        for waiter in take(&mut list.waiters) {
            reply(waiter.client, waiter.id, answer.clone(), out);
        }
        for client in news.map(|_| self.seats.sorted_keys()).unwrap_or_default() {
            // Forgetting what it knew means that a list which keeps failing causes one notice only.
            let knew_it = self.seat(client).interests.seen[kind as usize]
                .take()
                .is_some();
            if knew_it || was_announced {
                notify(client, change_notice(kind), out);
            }
        }
        self.finish_discovery(out);
    }

    fn tell_if_changed(
        &mut self,
        client: ClientId,
        kind: ListKind,
        known: Option<u64>,
        out: &mut Vec<Command>,
    ) {
        let current = self
            .listing(kind)
            .map(|listing| listing.digest(&self.seats[&client].filter));
        if let Some(digest) = current.filter(|_| current != known) {
            // In this order, a daemon that dies in between causes a second notice, not none.
            notify(client, change_notice(kind), out);
            self.mark_seen(client, kind, digest, out);
        }
    }

    /// A client that has joined may know the lists from another process.
    pub(super) fn compare_lists(&mut self, client: ClientId, out: &mut Vec<Command>) {
        for kind in ListKind::ALL {
            let known @ Some(_) = self.seat(client).interests.seen[kind as usize] else {
                continue;
            };
            let is_parked = self.is_parked();
            let list = self.list(kind);
            if list.is_current || is_parked {
                self.tell_if_changed(client, kind, known, out);
            } else {
                list.news = list.news.max(Some(News::NewProcess));
                self.fetch(kind, out);
            }
        }
    }

    pub(super) fn refilter(&mut self, client: ClientId, filter: Filter, out: &mut Vec<Command>) {
        let Some(seat) = self.seats.get_mut(&client) else {
            return;
        };
        let before = replace(&mut seat.filter, filter);
        for kind in ListKind::ALL {
            let known = self.listing(kind).map(|listing| listing.digest(&before));
            self.tell_if_changed(client, kind, known, out);
        }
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

fn change_notice(kind: ListKind) -> Frame {
    Frame::notification(&format!("{}/list_changed", kind.capability()))
}
