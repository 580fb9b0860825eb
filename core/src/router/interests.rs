//! What a session has set up, as it comes to a connection and leaves it.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::replace;

use serde::{Deserialize, Serialize};

use super::{Command, ListKind, Router};
use crate::ClientId;

/// What a session has set up, which follows it to another process or another daemon.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Interests {
    pub(super) subscriptions: BTreeSet<String>,
    pub(super) level: Option<u8>,
    /// A digest of each list as the session last knew it.
    pub(super) seen: [Option<u64>; 4],
}

impl Interests {
    pub(super) const NONE: Self = Self {
        subscriptions: BTreeSet::new(),
        level: None,
        seen: [None; 4],
    };

    /// Whether the session waits for updates, and so needs a server even while it is silent.
    pub(crate) fn has_subscriptions(&self) -> bool {
        !self.subscriptions.is_empty()
    }

    pub(crate) fn set_subscribed(&mut self, uri: String, is_subscribed: bool) {
        match is_subscribed {
            true => self.subscriptions.insert(uri),
            false => self.subscriptions.remove(&uri),
        };
    }
}

impl Router {
    /// What the client has set up here.
    pub(crate) fn interests(&self, client: ClientId) -> Interests {
        let Some(seat) = self.seats.get(&client) else {
            return Interests::default();
        };
        let mut interests = seat.interests.clone();
        for kind in ListKind::ALL.into_iter().filter(|_| self.options.discover) {
            let current = self
                .listing(kind)
                .map(|listing| listing.digest(&seat.filter));
            interests.seen[kind as usize] = current.or(interests.seen[kind as usize]);
        }
        interests
    }

    pub(crate) fn is_subscribed(&self, client: ClientId, uri: &str) -> bool {
        (self.seats.get(&client)).is_some_and(|seat| seat.interests.subscriptions.contains(uri))
    }

    pub(super) fn add_interests(&mut self, client: ClientId, out: &mut Vec<Command>) {
        let interests = self.seat(client).interests.clone();
        *self.levels.count(interests.level) += 1;
        self.sync_level(out);
        self.add_subscriber(client, interests.subscriptions, out);
    }

    pub(super) fn remove_interests(
        &mut self,
        client: ClientId,
        interests: Interests,
        out: &mut Vec<Command>,
    ) {
        *self.levels.count(interests.level) -= 1;
        self.sync_level(out);
        self.remove_subscriber(client, interests.subscriptions, out);
    }

    /// The client is back from another process, where it may have changed its mind.
    pub(super) fn replace_interests(
        &mut self,
        client: ClientId,
        interests: Interests,
        out: &mut Vec<Command>,
    ) {
        let seat = self.seat(client);
        let mut before = replace(&mut seat.interests, interests);
        before
            .subscriptions
            .retain(|uri| !seat.interests.subscriptions.contains(uri));
        self.add_interests(client, out);
        self.remove_interests(client, before, out);
        self.compare_lists(client, out);
    }

    pub(super) fn restore_interests(&mut self, out: &mut Vec<Command>) {
        self.levels.at_server = None;
        self.sync_level(out);
        self.restore_subscriptions(out);
    }
}
