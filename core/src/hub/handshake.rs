//! A relayed client's handshake, which decides its key.
//!
//! A client can be asked for its roots only after its handshake, yet the roots choose its
//! process. So its `initialize` is answered from a sibling process, or from a *lobby*: a new
//! process that is not sent `initialized` until the first client with known roots adopts it.

use alloc::vec::Vec;
use core::mem::replace;

use super::eras::TIME_TO_DISCOVER;
use super::eras::as_handshake;
use super::{Command, Hub, Sharing, Sleeper};
use crate::message::{Answer, Message, RawId, Text, json};
use crate::{CallError, ClientId, EntryId, Era, Key, KeyId, LeaseId, Profile, Roots, Time};

/// The limit on `initialize` params, which are kept for as long as the session is open.
const MAX_PARAMS: usize = 1 << 20;

/// Codex's offer to share a connection among its threads. Only its first thread makes it, which
/// would keep that thread apart from the rest, and the pool does the sharing here.
const CODEX_POOLING: &str = "codex/connection-lease";

/// What only a relayed client has.
#[derive(Clone, Default, Hash)]
pub(super) struct Relay {
    pub(super) stage: Stage,
    /// The params of its `initialize`.
    pub(super) params: Text,
    /// The result that it was given.
    pub(super) greeting: Option<Text>,
    pub(super) lobby: Option<LeaseId>,
    /// The latest `roots/list`. Its answer counts even when it is late.
    pub(super) roots_ask: Option<RawId>,
    pub(super) state: State,
    /// How many more bytes may be added to its shim's memo before a whole one is cheaper.
    pub(super) memo_room: usize,
    pub(super) backlog: usize,
    pub(super) has_stopped_reading: bool,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) enum Stage {
    #[default]
    Unopened,
    /// Its `initialize`, with this id, waits for a process.
    Greeting(RawId),
    /// It will be asked for its roots when it has finished its handshake.
    Greeted,
    AskingRoots(Time),
    Running,
    /// It needs no handshake. Until its first seat, it may have a time to fall back at.
    Stateless(Option<Time>),
}

/// The conversation state that a private process keeps for the client.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum State {
    #[default]
    None,
    Held,
    /// Gone, and the client has not been told.
    Lost,
}

impl Relay {
    pub(super) fn is_unopened(&self) -> bool {
        self.stage == Stage::Unopened
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Stateless(_))
    }

    /// Whether it opened with `server/discover`, and has no answer yet.
    pub(super) fn can_fall_back(&self) -> bool {
        matches!(self.stage, Stage::Stateless(Some(_)))
    }

    pub(super) fn is_stateless(&self) -> bool {
        matches!(self.stage, Stage::Stateless(_))
    }
}

fn profile(params: &str, sharing: Sharing) -> Option<Profile> {
    let version = json::get_string(params, &["protocolVersion"])?;
    let capabilities = json::get(params, &["capabilities"])
        .filter(|it| it.starts_with('{'))
        .unwrap_or("{}");
    let extensions = json::get(capabilities, &["extensions"]).map(|extensions| {
        json::rewrite(extensions, |name, value| {
            Some(value).filter(|_| sharing.private || name != CODEX_POOLING)
        })
    });
    let capabilities = json::rewrite(capabilities, |key, value| match key {
        "roots" if sharing.hides_roots || value == "null" => None,
        "extensions" => extensions
            .as_deref()
            .filter(|extensions| *extensions != "{}"),
        _ => Some(value),
    });
    let roots = json::get(&capabilities, &["roots"]).map_or(Roots::Undeclared, |_| Roots::Pending);
    Some(Profile {
        // Later versions have no handshake, though some clients offer them in one.
        version: Profile::LATEST_HANDSHAKE.min(&*version).into(),
        client_info: json::get(params, &["clientInfo"])
            .filter(|_| sharing.private)
            .map(Text::from),
        ..Profile::new(&capabilities, roots)
    })
}

impl Hub {
    pub(super) fn relay(&mut self, id: ClientId) -> Option<&mut Relay> {
        self.clients.get_mut(&id)?.relay.as_deref_mut()
    }

    pub(super) fn enter(&mut self, id: ClientId, stage: Stage) {
        let deadline = |stage: &Stage| match *stage {
            Stage::AskingRoots(at) => Some(at),
            Stage::Stateless(at) => at,
            _ => None,
        };
        let new = deadline(&stage);
        if let Some(relay) = self.relay(id) {
            let old = deadline(&replace(&mut relay.stage, stage));
            self.deadlines.shift(Sleeper::Client(id), old, new);
        }
    }

    pub(super) fn enter_stateless(&mut self, id: ClientId, can_fall_back: bool) {
        self.enter(
            id,
            Stage::Stateless(can_fall_back.then(|| self.now + TIME_TO_DISCOVER)),
        );
    }

    pub(super) fn change_key(&mut self, id: ClientId, key: Key) -> KeyId {
        let key = self.keys.intern(key);
        let old = replace(&mut self.client(id).key, key);
        self.keys.release(old);
        key
    }

    /// Takes the profile in `params` into the client's key, and says whether it is valid.
    pub(super) fn introduce(&mut self, id: ClientId, params: &str) -> bool {
        let client = &self.clients[&id];
        let Some(profile) = profile(params, client.sharing).filter(|_| params.len() <= MAX_PARAMS)
        else {
            return false;
        };
        let key = Key {
            profile,
            ..Key::clone(self.keys.get(client.key))
        };
        self.change_key(id, key);
        self.relay(id)
            .into_iter()
            .for_each(|relay| relay.params = params.into());
        true
    }

    pub(super) fn has_pending_roots(&self, id: ClientId) -> bool {
        self.keys.get(self.clients[&id].key).profile.roots == Roots::Pending
    }

    pub(super) fn initialize(&mut self, id: ClientId, request: &Message, out: &mut Vec<Command>) {
        let client = &self.clients[&id];
        if !client
            .relay
            .as_ref()
            .is_some_and(|relay| relay.is_unopened())
        {
            let known = client
                .relay
                .as_ref()
                .and_then(|relay| relay.greeting.as_ref());
            let known = known.or_else(|| self.upstreams[&client.latest_entry()?].router.greeting());
            let known = known.map(|known| match self.era(id) {
                Era::Handshake => known.clone(),
                Era::Stateless => as_handshake(known, &self.keys.get(client.key).name),
            });
            let again = Answer::Failed(CallError::InvalidRequest(
                "the session has already sent initialize",
            ));
            return self.conclude(
                id,
                request.id(),
                Some(known.map_or(again, Answer::Result)),
                out,
            );
        }
        if !self.introduce(id, request.body()) {
            let why = "initialize needs a protocolVersion, in params of at most 1 MiB";
            return self.fail(id, request, CallError::InvalidParams(why.into()), out);
        }
        self.enter(id, Stage::Greeting(request.id()));
        match self
            .sibling(id)
            .or_else(|| self.parked_kin(id).find(|_| self.has_pending_roots(id)))
        {
            Some(entry) => self.greet(id, entry, out),
            None => self.acquire(id, out),
        }
    }

    pub(super) fn enter_after_greeting(&mut self, id: ClientId) {
        match self.has_pending_roots(id) {
            true => self.enter(id, Stage::Greeted),
            false => self.enter(id, Stage::Running),
        }
    }

    /// A shared process that differs from the client's future one in its roots at most.
    fn sibling(&self, id: ClientId) -> Option<EntryId> {
        let client = &self.clients[&id];
        let target = self.target(client.key, client.sharing, None);
        if target.private || !self.has_pending_roots(id) {
            return None;
        }
        self.pool.entries_of(&target.name).find(|entry| {
            let upstream = &self.upstreams[entry];
            let is_kin = upstream.family == client.key && upstream.key != client.key;
            is_kin && self.pool.is_pooled(*entry) && upstream.router.greeting().is_some()
        })
    }

    pub(super) fn wait_in_lobby(
        &mut self,
        id: ClientId,
        lease: LeaseId,
        entry: EntryId,
        out: &mut Vec<Command>,
    ) {
        self.relay(id)
            .into_iter()
            .for_each(|relay| relay.lobby = Some(lease));
        self.greet(id, entry, out);
    }

    /// Answers the client's `initialize` from `entry`, if it is waiting for that.
    pub(super) fn greet(&mut self, id: ClientId, entry: EntryId, out: &mut Vec<Command>) {
        let greeting = self.upstreams[&entry].router.greeting().cloned();
        let Some(relay) = self.relay(id) else {
            return;
        };
        if relay.is_stateless() {
            return self.enter_stateless(id, false);
        }
        let Stage::Greeting(request) = relay.stage.clone() else {
            return;
        };
        let greeting = relay
            .greeting
            .insert(greeting.expect("an entry that is up has been greeted"))
            .clone();
        self.enter_after_greeting(id);
        self.remember(id, out);
        // The client may have fallen back to a process that was up before its probe began.
        self.learn_from_success(entry, out);
        self.conclude(id, request, Some(Answer::Result(greeting)), out);
        // A script may have sent everything without waiting.
        if self.client(id).open_requests > 0 {
            self.ask_for_first_roots(id, out);
        }
    }

    pub(super) fn fail_greeting(
        &mut self,
        id: ClientId,
        error: &CallError,
        out: &mut Vec<Command>,
    ) {
        if let Some(Stage::Greeting(request)) = self.relay(id).map(|relay| relay.stage.clone()) {
            self.enter(id, Stage::Unopened);
            self.conclude(id, request, Some(self.refuse_greeting(id, error)), out);
        }
    }

    pub(super) fn end_handshake(&mut self, id: ClientId) {
        self.enter(id, Stage::Unopened);
        self.leave_lobby(id, true);
    }

    pub(super) fn leave_lobby(&mut self, id: ClientId, linger: bool) {
        if let Some(lease) = self.relay(id).and_then(|relay| relay.lobby.take()) {
            self.release(lease, linger);
        }
    }

    /// The deadline of the client's stage has come.
    pub(super) fn stop_waiting(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if self.relay(id).is_some_and(|relay| relay.is_stateless()) {
            self.close_stateless(id, out);
        } else {
            self.learn_roots(id, Roots::Unavailable, out);
        }
    }
}
