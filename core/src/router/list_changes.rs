//! Hears that a list has changed, and tells the sessions whose view of it did.

use alloc::format;
use alloc::vec::Vec;
use core::mem::replace;
use core::time::Duration;

use super::{Command, ListKind, Router, notify};
use crate::message::Frame;
use crate::{ClientId, Filter};

/// Some servers announce a change whenever they are listed. After this many fetches in a row
/// that were overtaken, found nothing new or came in a rush, a notice is acted on only after `REST`.
pub(super) const MAX_FRUITLESS: u8 = 3;
pub(super) const REST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum News {
    /// Sessions knew the list from another process.
    NewProcess,
    Announced,
}

impl Router {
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

    pub(super) fn hear_change(&mut self, kind: ListKind, out: &mut Vec<Command>) {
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

    pub(super) fn tell_if_changed(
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

    pub(super) fn mark_seen(
        &mut self,
        client: ClientId,
        kind: ListKind,
        digest: u64,
        out: &mut Vec<Command>,
    ) {
        if self.seat(client).interests.seen[kind as usize].replace(digest) != Some(digest) {
            out.push(Command::InterestsChanged(client));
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
}

pub(super) fn change_notice(kind: ListKind) -> Frame {
    Frame::notification(&format!("{}/list_changed", kind.capability()))
}
