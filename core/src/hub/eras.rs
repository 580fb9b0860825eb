//! Finds out whether a server has the stateless era, without harm to one that does not.
//!
//! A probe can make a server exit, fall silent or refuse `initialize` ever after. So it goes to a
//! process of its own, and a client that falls back gets a fresh one.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::{Command, Hub};
use crate::message::{Answer, Incoming, Message, Text, json};
use crate::router::{self, DISCOVER};
use crate::{
    AcquireError, CallError, Cause, ClientId, EntryId, Era, Failure, Key, KeyId, Launch, Name,
    Phase, Profile, Time, Transport,
};

/// How long a client's `server/discover` waits. A server that is silent cannot be told from one
/// that is still being installed, so the client falls back and the start goes on.
pub(super) const TIME_TO_DISCOVER: Duration = Duration::from_secs(6);
/// Two processes that have waited for one install come up at about the same time.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(3);
/// A server that dies on a probe may have had another reason. A handshake that works settles it.
const SUSPECTED_FOR: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 4096;

/// The servers that lack the stateless era, by name and a hash of their program. One that is
/// only suspected has the time when it may be probed again.
#[derive(Clone, Default, Hash)]
pub(super) struct HandshakeOnly(BTreeMap<(Name, u64), Option<Time>>);

impl HandshakeOnly {
    /// The environment is left out, since it differs between private sessions of one server.
    /// Credentials count, since a refusal may be for them. A collision costs only a fallback.
    fn program(key: &Key) -> (Name, u64) {
        let Launch {
            command,
            args,
            cwd,
            stamps,
            url,
            http_url,
            tcp,
            headers,
            oauth,
            ..
        } = &*key.launch;
        let hasher = foldhash::quality::FixedState::default();
        (
            key.name.clone(),
            core::hash::BuildHasher::hash_one(
                &hasher,
                (
                    command, args, cwd, stamps, url, http_url, tcp, headers, oauth,
                ),
            ),
        )
    }

    pub(super) fn forget(&mut self, name: &Name) {
        self.0.retain(|(other, _), _| other != name);
    }
}

pub(super) fn is_other_era(error: &AcquireError) -> bool {
    matches!(error, AcquireError::Start(failure) if matches!(failure.cause, Cause::OtherEra(_)))
}

pub(super) fn fall_back() -> CallError {
    CallError::MethodNotFound("this server needs a handshake; send initialize")
}

/// The result of `server/discover` as one of `initialize`, for a client of the handshake era on a
/// lease, whose requests the hub completes.
pub(super) fn as_handshake(discovered: &str, name: &Name) -> Text {
    let member = |path: &[&str]| json::get(discovered, path);
    let nameless = format!(r#"{{"name":{},"version":""}}"#, json::quote(name));
    let instructions = member(&["instructions"]).map(|text| format!(r#","instructions":{text}"#));
    format!(
        r#"{{"protocolVersion":"{}","capabilities":{},"serverInfo":{}{}}}"#,
        Profile::LATEST_HANDSHAKE,
        member(&["capabilities"]).unwrap_or("{}"),
        member(&["_meta", "io.modelcontextprotocol/serverInfo"]).unwrap_or(&nameless),
        instructions.unwrap_or_default(),
    )
    .into()
}

impl Hub {
    pub(super) fn lacks_stateless_era(&self, key: KeyId) -> bool {
        let program = HandshakeOnly::program(self.keys.get(key));
        self.handshake_only
            .0
            .get(&program)
            .is_some_and(|until| until.is_none_or(|until| self.now < until))
    }

    /// Learns from a first start that failed.
    pub(super) fn learn_from_failure(&mut self, entry: EntryId, failure: &Failure) {
        let key = self.keys.get(self.upstreams[&entry].key);
        let (program, known) = (HandshakeOnly::program(key), &mut self.handshake_only.0);
        if key.profile.era == Era::Handshake {
            // The handshake fares no better, so the era was not the trouble.
            known.remove(&program);
            return;
        }
        let until = match failure.cause {
            _ if failure.phase != Phase::Handshake => return,
            Cause::OtherEra(_) => None,
            Cause::Exited(_) | Cause::Transport(_) | Cause::TimedOut
                if key.launch.transport == Transport::Stdio =>
            {
                Some(self.now + SUSPECTED_FOR)
            }
            _ => return,
        };
        if known.len() >= MAX_REMEMBERED {
            known.pop_first();
        }
        known.insert(program, until);
    }

    /// A server that is up by handshake is not slow to start, so its probe cannot take much longer.
    pub(super) fn learn_from_success(&mut self, entry: EntryId, out: &mut Vec<Command>) {
        let key = self.keys.get(self.upstreams[&entry].key);
        let program = HandshakeOnly::program(key);
        if key.profile.era == Era::Stateless {
            self.handshake_only.0.remove(&program);
            return;
        }
        if let Some(until) = self.handshake_only.0.get_mut(&program) {
            *until = None;
        }
        let is_ignored_probe = |other: &EntryId| {
            let upstream = &self.upstreams[other];
            upstream.router.is_probing()
                && self.pool.lease_count(*other) == 0
                && HandshakeOnly::program(self.keys.get(upstream.key)) == program
        };
        let probes: Vec<_> = self
            .pool
            .entries_of(&key.name)
            .filter(is_ignored_probe)
            .collect();
        for probe in probes {
            let due = self.upstreams[&probe].spawned_at + TIME_TO_DISCOVER;
            self.route(
                probe,
                router::Event::LimitProbe(due.max(self.now) + TIME_TO_CATCH_UP),
                out,
            );
        }
    }

    /// A hosted client does not mind which era it gets, so it tries the other one, once.
    pub(super) fn try_other_era(
        &mut self,
        id: ClientId,
        error: &AcquireError,
        out: &mut Vec<Command>,
    ) -> bool {
        let client = &self.clients[&id];
        let key = Arc::clone(self.keys.get(client.key));
        let is_worth_it = match key.profile.era {
            Era::Stateless => self.lacks_stateless_era(client.key),
            Era::Handshake => is_other_era(error),
        };
        if !is_worth_it || client.has_changed_era || client.luggage.is_some() {
            return false;
        }
        self.change_era(id);
        self.acquire(id, out);
        true
    }

    pub(super) fn change_era(&mut self, id: ClientId) {
        let mut key = Key::clone(self.keys.get(self.clients[&id].key));
        key.profile.era = match key.profile.era {
            Era::Stateless => Era::Handshake,
            Era::Handshake => Era::Stateless,
        };
        self.change_key(id, key);
        self.client(id).has_changed_era = true;
    }

    /// The answer to an `initialize` that has failed. A client that fell back from a slow server
    /// with no handshake needs the protocol's own error, which makes it probe again.
    pub(super) fn refuse_greeting(&self, id: ClientId, error: &CallError) -> Answer {
        if matches!(error, CallError::Unavailable(error) if is_other_era(error)) {
            let line = format!(
                r#"{{"jsonrpc":"2.0","id":0,"error":{{"code":-32022,"message":{},"data":{{"supported":["{}"],"requested":{}}}}}}}"#,
                json::quote(&error.to_string()),
                Profile::STATELESS,
                json::quote(&self.keys.get(self.clients[&id].key).profile.version),
            );
            if let Incoming::One(refusal) = Incoming::parse(line) {
                return Answer::Forwarded(refusal);
            }
        }
        Answer::Failed(error.clone())
    }

    /// A relayed client has opened with a request of the stateless era.
    pub(super) fn open_stateless(
        &mut self,
        id: ClientId,
        request: Message,
        out: &mut Vec<Command>,
    ) {
        let client = &self.clients[&id];
        // A client that does not probe may have no other era, so the server is always tried for it.
        if request.method() == DISCOVER && self.lacks_stateless_era(client.key) {
            return self.fail(id, &request, fall_back(), out);
        }
        // Version and capabilities come with each request, so they do not keep sessions apart.
        let profile = Profile::default().in_era(Era::Stateless);
        self.change_key(
            id,
            Key {
                profile,
                ..Key::clone(self.keys.get(client.key))
            },
        );
        self.enter_stateless(id, request.method() == DISCOVER);
        self.submit(id, request, out);
    }

    /// Takes a relayed client out of the stateless era, so that it can send `initialize`.
    pub(super) fn close_stateless(&mut self, id: ClientId, out: &mut Vec<Command>) {
        self.stand_up(id);
        self.abandon_state(id, out);
        let client = self.client(id);
        client.luggage = None;
        client
            .acquiring
            .take()
            .into_iter()
            .for_each(|lease| self.release(lease, true));
        self.end_handshake(id);
        self.fail_held(id, &fall_back(), out);
        self.leave_former_seats(id, out);
    }
}
