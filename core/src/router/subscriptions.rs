//! One subscription to a resource at the server, for all the sessions that want its updates.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use super::admission::{Admission, invalid_params};
use super::{Command, Effect, Errand, Router, notify};
use crate::ClientId;
use crate::message::{Answer, Frame, Message, Text, json};

const MAX_SUBSCRIPTIONS: usize = 10_000;
const MAX_URI: usize = 16 << 10;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Subscription {
    clients: BTreeSet<ClientId>,
    /// The server has accepted it, so further sessions need not ask.
    is_confirmed: bool,
}

impl Router {
    pub(super) fn add_subscriber(
        &mut self,
        client: ClientId,
        uris: BTreeSet<String>,
        out: &mut Vec<Command>,
    ) {
        for uri in uris.into_iter().map(Text::from) {
            let clients = &mut self.subscriptions.entry(uri.clone()).or_default().clients;
            clients.insert(client);
            if clients.len() == 1 && self.is_initialized() {
                self.send_subscribe(uri, out);
            }
        }
    }

    pub(super) fn remove_subscriber(
        &mut self,
        client: ClientId,
        uris: BTreeSet<String>,
        out: &mut Vec<Command>,
    ) {
        for uri in uris {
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

    pub(super) fn restore_subscriptions(&mut self, out: &mut Vec<Command>) {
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
        let uri = Text::from(uri.into_owned());
        out.push(Command::SubscriptionChanged(client, uri.clone()));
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
        out.push(Command::SubscriptionChanged(client, uri.to_string().into()));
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
        out.push(Command::SubscriptionChanged(client, uri.to_string().into()));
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
}

fn uri_params(uri: &str) -> String {
    format!(r#"{{"uri":{}}}"#, json::quote(uri))
}
