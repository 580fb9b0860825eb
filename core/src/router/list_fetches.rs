//! Fetches each list once for everyone, page by page.

use alloc::boxed::Box;
use alloc::format;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;

use super::list_changes::{MAX_FRUITLESS, News, REST, change_notice};
use super::listing::Pages;
use super::startup::describe_refusal;
use super::{Command, Errand, ListKind, METHOD_NOT_FOUND, Router, Stage, notify, reply};
use crate::message::{Answer, Kind, Message};
use crate::{CallError, Cause, Filter};

#[derive(Clone, Debug, Hash)]
pub(super) struct Fetch {
    pub(super) request: u64,
    pages: Pages,
    pub(super) is_overtaken: bool,
}

impl Router {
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
            .is_ok_and(|reply| reply.get(&["code"]) == Some(METHOD_NOT_FOUND));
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
}
