//! Finds whose a server's request or notice is, since it does not name the call behind it.
//!
//! On a shared process the owner is found by elimination. Where that leaves any doubt there is none:
//! a guess would leak.

use super::{Company, Errand, Fate, Router};
use crate::ClientId;
use crate::message::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Owner(ClientId),
    Several,
    Nobody,
}

impl Router {
    /// The client of a process that has only ever had one.
    pub(super) fn only_client(&self) -> Option<ClientId> {
        match self.joined {
            Company::Only(client) => Some(client),
            _ => None,
        }
    }

    /// The requests that the server may be working on, with their owners.
    pub(super) fn suspects(&self) -> impl Iterator<Item = (u64, Option<ClientId>)> {
        let ids = self.stream.map_or(0..=u64::MAX, |id| id..=id);
        self.sent.range(ids).filter_map(|(id, fate)| match fate {
            Fate::Forward(call) => Some((*id, Some(call.client))),
            Fate::Swallow(client) => Some((*id, *client)),
            Fate::Internal(Errand::Ping | Errand::Nudge) => None,
            Fate::Internal(_) => Some((*id, None)),
        })
    }

    /// The one client whose requests these all are, if it still waits for any of them.
    pub(super) fn sole_owner(
        &self,
        suspects: impl Iterator<Item = (u64, Option<ClientId>)>,
    ) -> Verdict {
        let (mut sole, mut is_waiting) = (None, false);
        for (id, owner) in suspects {
            if *sole.get_or_insert(owner) != owner {
                return Verdict::Several;
            }
            is_waiting |= matches!(self.sent.get(&id), Some(Fate::Forward(_)));
        }
        sole.flatten()
            .filter(|_| is_waiting)
            .map_or(Verdict::Nobody, Verdict::Owner)
    }

    /// The owner of a notification, if there is no doubt.
    pub(super) fn evident_owner(&self, message: &Message) -> Option<ClientId> {
        match self.first_verdict(message) {
            Verdict::Owner(client) => Some(client),
            _ => None,
        }
    }

    pub(super) fn first_verdict(&self, message: &Message) -> Verdict {
        if let Some(client) = self.only_client() {
            return Verdict::Owner(client);
        }
        match message.get(&["_meta", super::tasks::RELATED_TASK, "taskId"]) {
            None => {
                let is_log = message.method() == "notifications/message";
                let is_mute = |id: &u64| matches!(self.sent.get(id), Some(Fate::Forward(call)) if !call.wants_logs);
                self.sole_owner(self.suspects().filter(|(id, _)| !(is_log && is_mute(id))))
            }
            task => self
                .tasks
                .owner(task)
                .map_or(Verdict::Nobody, Verdict::Owner),
        }
    }
}
