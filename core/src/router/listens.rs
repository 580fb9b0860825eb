//! `subscriptions/listen`: a request that stays open, and names the notifications it brings.
//!
//! It is not a call. It has no timeout, takes no turn from others, and proves nothing about
//! whether the server is busy.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::vec::Vec;
use core::mem::take;

use super::{Command, ListKind, Router, notify, reply};
use crate::ids::next;
use crate::message::{Answer, Frame, Incoming, Message, RawId, issued, json, meta};
use crate::{CallError, ClientId};

/// The method.
pub const LISTEN: &str = "subscriptions/listen";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Listener {
    Client(ClientId, RawId),
    /// The pool, to keep the lists that it discovered current.
    Pool,
}

impl Listener {
    pub(super) fn is(&self, client: ClientId) -> bool {
        matches!(self, Self::Client(owner, _) if *owner == client)
    }
}

impl Router {
    pub(super) fn listen(&mut self, client: ClientId, request: &Message, out: &mut Vec<Command>) {
        let tasks = request
            .get(&["notifications", "taskIds"])
            .and_then(|array| json::elements(array).ok());
        if let Some(refusal) = tasks
            .into_iter()
            .flatten()
            .find_map(|task| self.check_task(client, Some(task)).err())
        {
            return reply(client, request.id(), refusal, out);
        }
        // A change from before the stream is never announced on it, so nothing older may be served.
        self.cache.invalidate();
        let upstream = next(&mut self.last_id);
        self.listeners
            .insert(upstream, Listener::Client(client, request.id()));
        // Its token would be taken for that of another session's call.
        let token = request.get(&["_meta", "progressToken"]);
        self.send(
            Frame::with_id(request, upstream.into()).patch(token, upstream.into()),
            out,
        );
    }

    pub(super) fn listen_for_list_changes(&mut self, out: &mut Vec<Command>) {
        if self.options.discover
            && ListKind::ALL
                .into_iter()
                .any(|kind| self.announces_changes(kind))
        {
            let upstream = next(&mut self.last_id);
            self.listeners.insert(upstream, Listener::Pool);
            let wanted = r#"{"notifications":{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}}"#;
            self.send(
                Frame::request(&upstream.into(), LISTEN, &self.key.profile.params(wanted)),
                out,
            );
        }
    }

    /// Says whether the notice belonged to a subscription, open or not.
    pub(super) fn route_to_listener(&mut self, notice: &Message, out: &mut Vec<Command>) -> bool {
        if let Some(upstream) = notice.cancels() {
            let ended = upstream
                .issued()
                .and_then(|upstream| self.listeners.remove(&upstream));
            if let Some(Listener::Client(client, id)) = &ended {
                let frame = notice.with_subscription(id.clone());
                notify(
                    *client,
                    frame.patch(notice.get(&["requestId"]), id.clone()),
                    out,
                );
                out.push(Command::Cancelled(*client, id.clone()));
            }
            return ended.is_some();
        }
        let Some(subscription) = notice.get(&["_meta", meta::SUBSCRIPTION]) else {
            return false;
        };
        let method = notice.method();
        if method.ends_with("/list_changed") || method.ends_with("/updated") {
            self.cache.invalidate();
        }
        match issued(subscription).and_then(|upstream| self.listeners.get(&upstream)) {
            Some(Listener::Client(client, id)) => {
                let (client, id) = (*client, id.clone());
                notify(client, notice.with_subscription(id.clone()), out);
                if method == "notifications/subscriptions/acknowledged" {
                    self.outdate_recalled_lists(client, &id, notice, out);
                }
            }
            Some(Listener::Pool) => {
                self.hear_changes(&method, out);
            }
            None => {}
        }
        true
    }

    /// A list from a parked server's memory may not be that of the new process, which cannot know
    /// to say so. Only the client can compare them: a list depends on the words that ask for it.
    fn outdate_recalled_lists(
        &mut self,
        client: ClientId,
        id: &RawId,
        ack: &Message,
        out: &mut Vec<Command>,
    ) {
        let recalled = &mut self.seat(client).recalled;
        let outdated: BTreeSet<_> = ListKind::ALL
            .into_iter()
            .filter(|kind| {
                let flag = format!("{}ListChanged", kind.capability());
                ack.get(&["notifications", &flag]) == Some("true")
                    && take(&mut recalled[*kind as usize])
            })
            .map(ListKind::capability)
            .collect();
        let params = format!(
            r#"{{"_meta":{{"{}":{}}}}}"#,
            meta::SUBSCRIPTION,
            id.as_json()
        );
        for list in outdated {
            let line = format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/{list}/list_changed","params":{params}}}"#
            );
            if let Incoming::One(notice) = Incoming::parse(line) {
                notify(client, Frame::of(&notice), out);
            }
        }
    }

    /// The server has answered `upstream`, which ends it if it is a subscription.
    pub(super) fn end_listen(
        &mut self,
        upstream: u64,
        outcome: Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        if let Some(Listener::Client(client, id)) = self.listeners.remove(&upstream) {
            let patched = outcome.map(|last| {
                match Incoming::parse(last.with_subscription(id.clone()).render()) {
                    Incoming::One(patched) => patched,
                    _ => last,
                }
            });
            reply(
                client,
                id,
                patched.map_or_else(Answer::Failed, Answer::Forwarded),
                out,
            );
        }
    }

    /// Ends the subscriptions that match, and returns whose they were.
    pub(super) fn stop_listening(
        &mut self,
        matches: impl Fn(&Listener) -> bool,
        out: &mut Vec<Command>,
    ) -> Vec<(ClientId, RawId)> {
        let ended: Vec<_> = self
            .listeners
            .extract_if(.., |_, listener| matches(listener))
            .collect();
        let mut owners = Vec::new();
        for (upstream, listener) in ended {
            if self.is_initialized() {
                self.send(
                    Frame::cancel(&upstream.into(), "the client no longer listens"),
                    out,
                );
            }
            if let Listener::Client(client, id) = listener {
                owners.push((client, id));
            }
        }
        owners
    }
}
