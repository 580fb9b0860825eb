//! What a session has asked to hear: resource updates, and logs from some level up.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::replace;

use serde::{Deserialize, Serialize};

use super::calls::{Admission, invalid_params};
use super::{Command, Effect, Errand, ListKind, Router, notify};
use crate::ClientId;
use crate::message::{Answer, Frame, Message, RawId, Text, json};

/// From most to least verbose, as JSON.
const LEVELS: [&str; 8] = [
    r#""debug""#,
    r#""info""#,
    r#""notice""#,
    r#""warning""#,
    r#""error""#,
    r#""critical""#,
    r#""alert""#,
    r#""emergency""#,
];
/// What a session that never set a level is taken to want, so that another's cannot silence it.
const USUAL_LEVEL: u8 = 1;
const MAX_SUBSCRIPTIONS: usize = 10_000;
const MAX_URI: usize = 16 << 10;

/// What a session has set up, which follows it to another process or another daemon.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Interests {
    subscriptions: BTreeSet<String>,
    level: Option<u8>,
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
    pub fn has_subscriptions(&self) -> bool {
        !self.subscriptions.is_empty()
    }
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Subscription {
    clients: BTreeSet<ClientId>,
    /// The server has accepted it, so further sessions need not ask.
    is_confirmed: bool,
}

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Levels {
    /// How many seats want each level.
    wanted: [u32; LEVELS.len()],
    unset: u32,
    at_server: Option<u8>,
}

impl Levels {
    fn count(&mut self, level: Option<u8>) -> &mut u32 {
        level
            .and_then(|level| self.wanted.get_mut(usize::from(level)))
            .unwrap_or(&mut self.unset)
    }

    /// The level that the server should have, if it needs one.
    fn needed(&self) -> Option<u8> {
        let wanted = (0..)
            .zip(self.wanted)
            .find(|(_, count)| *count > 0)
            .map(|(level, _)| level);
        let usual = wanted
            .or(self.at_server)
            .filter(|_| self.unset > 0)
            .map(|_| USUAL_LEVEL);
        wanted.into_iter().chain(usual).min()
    }
}

fn level_of(message: &Message) -> Option<u8> {
    let level = message.get(&["level"])?;
    (0..)
        .zip(LEVELS)
        .find(|(_, known)| *known == level)
        .map(|(rank, _)| rank)
}

fn uri_params(uri: &str) -> String {
    format!(r#"{{"uri":{}}}"#, json::quote(uri))
}

impl Router {
    /// What the client has set up here.
    pub fn interests(&self, client: ClientId) -> Interests {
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

    pub(super) fn add_interests(&mut self, client: ClientId, out: &mut Vec<Command>) {
        let interests = self.seat(client).interests.clone();
        *self.levels.count(interests.level) += 1;
        self.sync_level(out);
        for uri in interests.subscriptions.into_iter().map(Text::from) {
            let clients = &mut self.subscriptions.entry(uri.clone()).or_default().clients;
            clients.insert(client);
            if clients.len() == 1 && self.is_initialized() {
                self.send_subscribe(uri, out);
            }
        }
    }

    pub(super) fn remove_interests(
        &mut self,
        client: ClientId,
        interests: Interests,
        out: &mut Vec<Command>,
    ) {
        *self.levels.count(interests.level) -= 1;
        self.sync_level(out);
        for uri in interests.subscriptions {
            if !self.drop_subscriber(client, &uri) && self.is_initialized() {
                self.send_errand(
                    Errand::Tidy,
                    "resources/unsubscribe",
                    &uri_params(&uri),
                    out,
                );
            }
        }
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
        self.subscriptions
            .values_mut()
            .for_each(|subscription| subscription.is_confirmed = false);
        for uri in self.subscriptions.keys().cloned().collect::<Vec<_>>() {
            self.send_subscribe(uri, out);
        }
    }

    fn send_subscribe(&mut self, uri: Text, out: &mut Vec<Command>) {
        let params = uri_params(&uri);
        self.send_errand(Errand::Subscribe(uri), "resources/subscribe", &params, out);
    }

    /// The session counts from now, not from the reply, so another's unsubscribe cannot slip in.
    pub(super) fn subscribe(
        &mut self,
        client: ClientId,
        request: &Message,
        out: &mut Vec<Command>,
    ) -> Admission {
        let Some(uri) = request.get_string(&["uri"]) else {
            return Ok(Effect::None);
        };
        let subscriptions = &mut self.seat(client).interests.subscriptions;
        if subscriptions.len() >= MAX_SUBSCRIPTIONS || uri.len() > MAX_URI {
            return Err(invalid_params(
                "a session may subscribe to 10,000 URIs, each of up to 16 KiB",
            ));
        }
        subscriptions.insert(uri.clone().into_owned());
        out.push(Command::InterestsChanged(client));
        let uri = Text::from(uri.into_owned());
        let subscription = self.subscriptions.entry(uri.clone()).or_default();
        subscription.clients.insert(client);
        if subscription.is_confirmed {
            Err(Answer::empty())
        } else {
            Ok(Effect::Subscribes(uri))
        }
    }

    pub(super) fn unsubscribe(
        &mut self,
        client: ClientId,
        request: &Message,
        out: &mut Vec<Command>,
    ) -> Admission {
        let Some(uri) = request.get_string(&["uri"]) else {
            return Ok(Effect::None);
        };
        self.seat(client).interests.subscriptions.remove(&*uri);
        out.push(Command::InterestsChanged(client));
        if self.drop_subscriber(client, &uri) {
            Err(Answer::empty())
        } else {
            Ok(Effect::None)
        }
    }

    pub(super) fn confirm_subscription(&mut self, uri: &str) {
        if let Some(subscription) = self.subscriptions.get_mut(uri) {
            subscription.is_confirmed = true;
        }
    }

    pub(super) fn undo_subscription(
        &mut self,
        client: ClientId,
        uri: &str,
        out: &mut Vec<Command>,
    ) {
        self.seat(client).interests.subscriptions.remove(uri);
        out.push(Command::InterestsChanged(client));
        self.drop_subscriber(client, uri);
    }

    /// Says whether other subscribers remain.
    fn drop_subscriber(&mut self, client: ClientId, uri: &str) -> bool {
        let remain = self.subscriptions.get_mut(uri).is_some_and(|subscription| {
            subscription.clients.remove(&client);
            !subscription.clients.is_empty()
        });
        if !remain {
            self.subscriptions.remove(uri);
        }
        remain
    }

    /// An update may name a part of what was subscribed to. It goes to the closest match only,
    /// since it may exist only because of that subscription.
    pub(super) fn route_update(&self, notice: &Message, out: &mut Vec<Command>) {
        let uri = notice.get_string(&["uri"]).unwrap_or_default();
        let cuts = uri
            .match_indices(['/', '#', '?'])
            .flat_map(|(at, _)| [at, at + 1]);
        let wholes = cuts
            .chain([uri.len()])
            .filter_map(|end| self.subscriptions.get(&uri[..end]));
        let mut clients: BTreeSet<_> = wholes
            .last()
            .map(|closest| closest.clients.clone())
            .unwrap_or_default();
        clients.extend(
            self.only_client()
                .filter(|client| self.seats.contains_key(client)),
        );
        for client in clients {
            notify(client, Frame::of(notice), out);
        }
    }

    /// Records the session's level, and gives the one to ask of the server in its place.
    pub(super) fn set_level(
        &mut self,
        client: ClientId,
        request: &Message,
        out: &mut Vec<Command>,
    ) -> Result<(Effect, RawId), Answer> {
        let known = || {
            invalid_params(format!(
                "the log level must be one of {}",
                LEVELS.join(", ")
            ))
        };
        let level = level_of(request).ok_or_else(known)?;
        let before = self.replace_level(client, Some(level), out);
        if self.is_parked() {
            return Err(Answer::empty());
        }
        let needed = self.levels.needed().unwrap_or(level);
        self.levels.at_server = Some(needed);
        Ok((
            Effect::SetsLevel(before),
            RawId::from_json(LEVELS[usize::from(needed)]),
        ))
    }

    pub(super) fn undo_level(
        &mut self,
        client: ClientId,
        before: Option<u8>,
        out: &mut Vec<Command>,
    ) {
        self.replace_level(client, before, out);
        self.levels.at_server = None;
    }

    fn replace_level(
        &mut self,
        client: ClientId,
        level: Option<u8>,
        out: &mut Vec<Command>,
    ) -> Option<u8> {
        let before = replace(&mut self.seat(client).interests.level, level);
        *self.levels.count(before) -= 1;
        *self.levels.count(level) += 1;
        out.push(Command::InterestsChanged(client));
        before
    }

    fn sync_level(&mut self, out: &mut Vec<Command>) {
        let needed = self.levels.needed().filter(|_| self.is_initialized());
        if let Some(level) = needed.filter(|_| needed != self.levels.at_server) {
            self.levels.at_server = needed;
            let params = format!(r#"{{"level":{}}}"#, LEVELS[usize::from(level)]);
            self.send_errand(Errand::Tidy, "logging/setLevel", &params, out);
        }
    }

    pub(super) fn wants_log(&self, client: ClientId, notice: &Message) -> bool {
        let wanted = self
            .seats
            .get(&client)
            .and_then(|seat| seat.interests.level);
        wanted
            .zip(level_of(notice))
            .is_none_or(|(wanted, level)| level >= wanted)
    }
}
