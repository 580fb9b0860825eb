//! Most servers are never called. One that has only described itself is stopped, and its
//! sessions are answered from memory until the first call.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::cache::Cache;
use super::{Command, Company, ListKind, Listing, Router, Stage};
use crate::Time;
use crate::message::{Answer, Text, json};

/// The shortest wait before a server that was busy is looked at again.
const LOOK_AGAIN: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Parking {
    pub(super) at: Option<Time>,
    /// The lists have been fetched for the memory.
    is_prepared: bool,
    /// Something would be lost, or the user said no.
    pub(super) is_forbidden: bool,
}

/// All that a parked server is answered from.
#[derive(Clone, Debug, Hash)]
pub struct Memory {
    greeting: Text,
    lists: [(Option<Arc<Listing>>, Option<Answer>); 4],
    cache: Cache,
}

impl Router {
    /// Whether the server is stopped, and answered for from memory.
    pub fn is_parked(&self) -> bool {
        self.stage == Stage::Parked
    }

    /// The memory of a parked server, for another entry that would start the same one.
    pub fn memory(&self) -> Option<Memory> {
        Some(Memory {
            greeting: self.greeting.clone().filter(|_| self.is_parked())?,
            lists: self
                .lists
                .each_ref()
                .map(|list| (list.last.clone(), list.refusal.clone())),
            cache: self.cache.clone(),
        })
    }

    pub(super) fn inherit(&mut self, memory: Memory) {
        if self.stage == Stage::Closed {
            for (list, remembered) in self.lists.iter_mut().zip(memory.lists) {
                (list.last, list.refusal) = remembered;
            }
            (self.stage, self.greeting, self.cache) =
                (Stage::Parked, Some(memory.greeting), memory.cache);
        }
    }

    /// The server has begun to serve.
    pub(super) fn plan_parking(&mut self) {
        let experimental = self
            .greeting
            .as_ref()
            .and_then(|it| json::get(it, &["capabilities", "experimental"]));
        // There is no telling what such a server does unasked.
        self.parking.is_forbidden |=
            experimental.is_some_and(|it| !matches!(&*json::canonical(it), "{}" | "null"));
        self.parking.is_prepared = false;
        self.parking.at = self.options.park_after.map(|delay| self.now + delay);
    }

    pub(super) fn keep_warm(&mut self, out: &mut Vec<Command>) {
        self.parking.is_forbidden = true;
        if self.is_parked() {
            out.push(Command::Demand);
        }
    }

    pub(super) fn consider_parking(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        let is_due = self.parking.at.take_if(|at| *at <= now).is_some();
        if !is_due
            || self.parking.is_forbidden
            || self.callers != Company::Nobody
            || self.seats.is_empty()
        {
            return;
        }
        let is_subscribed = !self.subscriptions.is_empty()
            || self
                .listeners
                .values()
                .any(|it| *it != super::Listener::Pool);
        if !is_subscribed
            && !core::mem::replace(&mut self.parking.is_prepared, true)
            && !self.is_stateless()
        {
            for kind in ListKind::ALL {
                if self.capability(kind).is_some() && self.lists[kind as usize].is_unknown() {
                    self.fetch(kind, out);
                }
            }
            self.parking.at = Some(now + LOOK_AGAIN);
        }
        let is_busy = self.open_calls > 0
            || self
                .lists
                .iter()
                .any(|list| list.is_being_fetched() || list.refresh_at.is_some())
            || self.seats.values().any(|seat| !seat.lane.is_empty());
        if is_subscribed || is_busy {
            let again = self.options.park_after.unwrap_or_default().max(LOOK_AGAIN);
            self.parking.at.get_or_insert(now + again);
        } else {
            self.parking.at = None;
            out.push(Command::Parkable);
        }
    }
}
