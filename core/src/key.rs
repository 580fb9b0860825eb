//! What makes two sessions' servers the same server.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::sync::Arc;
use core::fmt;
use core::hash::Hash;

use siphasher::sip128::{Hasher128, SipHasher};
use smallvec::SmallVec;

use crate::ids::next;
use crate::message::meta::{CAPABILITIES, CLIENT_INFO, VERSION, prepend};
use crate::message::{Text, json};
use crate::table::Table;
use crate::{KeyId, Launch, Name};

/// Sessions share a process only when their keys are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The server's name.
    pub name: Name,
    /// How the server is started.
    pub launch: Arc<Launch>,
    /// What the server is told about its client.
    pub profile: Profile,
    /// Whether the server gets one call at a time.
    pub serial: bool,
}

impl Key {
    /// The names, never the values, of what differs from `other`.
    pub(crate) fn differences(&self, other: &Self) -> BTreeSet<String> {
        let (ours, theirs) = (&self.profile, &other.profile);
        let mut differences = self.launch.differences(&other.launch);
        for (label, differs) in [
            (
                "protocol version",
                (ours.era, &ours.version) != (theirs.era, &theirs.version),
            ),
            (
                "client capabilities",
                ours.capabilities != theirs.capabilities,
            ),
            ("roots", ours.roots != theirs.roots),
            ("serial", self.serial != other.serial),
        ] {
            if differs {
                differences.insert(label.into());
            }
        }
        differences
    }

    /// What this key has in common with those that differ from it only in their roots.
    pub(crate) fn family(&self) -> Self {
        match self.profile.roots {
            Roots::Undeclared => self.clone(),
            _ => self.with_roots(Roots::Pending),
        }
    }

    /// Whether a server would describe itself alike under both keys, roots aside.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let profile = Profile {
            roots: other.profile.roots.clone(),
            ..self.profile.clone()
        };
        self.name == other.name && profile == other.profile && self.launch.is_like(&other.launch)
    }

    /// This key with other roots.
    pub(crate) fn with_roots(&self, roots: Roots) -> Self {
        let mut key = self.clone();
        key.profile.roots = roots;
        key
    }
}

/// What a server learns of its client. Servers act on all of it, so all of it is in the key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Profile {
    /// The era. A server that has both keeps to the one that it is first spoken to in.
    pub era: Era,
    /// The protocol version to offer in a handshake.
    pub version: Text,
    /// The client's capabilities, as canonical JSON.
    pub capabilities: Text,
    /// The client's `clientInfo`, as JSON. A shared process is told the pool's instead.
    pub client_info: Option<Text>,
    /// The answer to the server's `roots/list`.
    pub roots: Roots,
}

impl Profile {
    /// The last protocol version that has a handshake.
    pub const LATEST_HANDSHAKE: &str = "2025-11-25";

    /// The version in the pool's own requests of the stateless era.
    pub const STATELESS: &str = "2026-07-28";

    /// This profile in `era`.
    pub fn in_era(self, era: Era) -> Self {
        Self { era, ..self }
    }

    /// What the server is told the client is. No one client's name would be true of a shared one.
    pub(crate) fn client_info(&self) -> &str {
        const POOL: &str = concat!(
            r#"{"name":"mcpool","version":""#,
            env!("CARGO_PKG_VERSION"),
            r#""}"#
        );
        self.client_info.as_deref().unwrap_or(POOL)
    }

    /// The members of `_meta` that say all this in the stateless era.
    pub(crate) fn meta(&self) -> String {
        let (version, capabilities, info) =
            (Self::STATELESS, &self.capabilities, self.client_info());
        alloc::format!(
            r#""{VERSION}":"{version}","{CAPABILITIES}":{capabilities},"{CLIENT_INFO}":{info}"#
        )
    }

    /// `params`, a JSON object, as a request of this era needs them.
    pub(crate) fn params(&self, params: &str) -> String {
        match self.era {
            Era::Handshake => params.into(),
            Era::Stateless => prepend(
                &alloc::format!(r#""_meta":{{{}}}"#, self.meta()),
                Some(params),
            ),
        }
    }

    /// The profile of a client with these `capabilities` (a JSON object) and `roots`.
    pub fn new(capabilities: &str, roots: Roots) -> Self {
        Self {
            capabilities: json::canonical(capabilities).into(),
            roots,
            ..Self::default()
        }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            era: Era::Handshake,
            version: Text::from_static(Self::LATEST_HANDSHAKE),
            capabilities: Text::from_static("{}"),
            client_info: None,
            roots: Roots::Undeclared,
        }
    }
}

/// The two ways in which revisions of MCP set up a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Era {
    /// Up to 2025-11-25: `initialize` opens a session.
    #[default]
    Handshake,
    /// From 2026-07-28: each request says all that the server needs to know.
    Stateless,
}

/// A client's roots.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Roots {
    /// The client does not have the capability.
    Undeclared,
    /// The client cannot be asked yet. A process with this key is not sent `initialized`.
    Pending,
    /// The client answered with an error, or not in time.
    Unavailable,
    /// The client's `roots` array, as canonical JSON.
    Known(Text),
}

impl Roots {
    /// The roots in `array`, a JSON array of `{"uri": …}` objects.
    pub fn known(array: &str) -> Self {
        Self::Known(json::canonical(array).into())
    }
}

/// A keyed hash of a [`Key`]. It finds candidates; equality of keys decides.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u128);

impl Fingerprint {
    /// SipHash-128 of `key`, whose `Hash` encoding delimits every field.
    pub fn of(secret: &[u8; 16], key: &Key) -> Self {
        let mut hasher = SipHasher::new_with_key(secret);
        key.hash(&mut hasher);
        Self(hasher.finish128().as_u128())
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Fingerprint(..)")
    }
}

/// Names a connection: `name::fingerprint`, or `name::unpooled-N`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ConnectionId(String);

impl ConnectionId {
    pub(crate) fn pooled(name: &str, fingerprint: Fingerprint) -> Self {
        Self(alloc::format!("{name}::{:032x}", fingerprint.0))
    }

    pub(crate) fn unpooled(name: &str, number: u64) -> Self {
        Self(alloc::format!("{name}::unpooled-{number}"))
    }

    /// The whole id. It holds the fingerprint, so keep it out of logs.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The server's name, which may itself hold `::`.
    pub fn server(&self) -> &str {
        self.0.rsplit_once("::").map_or("", |(name, _)| name)
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}::..", self.server())
    }
}

/// Gives equal keys one id and one copy, for as long as anything holds them.
#[derive(Clone, Default, Hash)]
pub(crate) struct Keyring {
    secret: [u8; 16],
    last_id: u64,
    keys: Table<KeyId, Held>,
    by_fingerprint: Table<Fingerprint, SmallVec<[KeyId; 1]>>,
}

#[derive(Clone, Hash)]
struct Held {
    key: Arc<Key>,
    fingerprint: Fingerprint,
    holders: usize,
}

impl Keyring {
    pub(crate) fn new(secret: [u8; 16]) -> Self {
        Self {
            secret,
            ..Self::default()
        }
    }

    /// The id of `key`, which the caller now holds.
    pub(crate) fn intern(&mut self, key: Key) -> KeyId {
        self.intern_as(Fingerprint::of(&self.secret, &key), key)
    }

    fn intern_as(&mut self, fingerprint: Fingerprint, key: Key) -> KeyId {
        if let Some(id) = self.find_as(fingerprint, &key) {
            return self.hold(id);
        }
        let id = KeyId(next(&mut self.last_id));
        self.keys.insert(
            id,
            Held {
                key: Arc::new(key),
                fingerprint,
                holders: 1,
            },
        );
        self.by_fingerprint.entry(fingerprint).or_default().push(id);
        id
    }

    pub(crate) fn find(&self, key: &Key) -> Option<KeyId> {
        self.find_as(Fingerprint::of(&self.secret, key), key)
    }

    fn find_as(&self, fingerprint: Fingerprint, key: &Key) -> Option<KeyId> {
        let mut candidates = self.by_fingerprint.get(&fingerprint)?.iter().copied();
        candidates.find(|id| **self.get(*id) == *key)
    }

    pub(crate) fn hold(&mut self, id: KeyId) -> KeyId {
        self.keys.get_mut(&id).expect("the key is held").holders += 1;
        id
    }

    pub(crate) fn release(&mut self, id: KeyId) {
        let held = self.keys.get_mut(&id).expect("the key is held");
        held.holders -= 1;
        if held.holders > 0 {
            return;
        }
        let fingerprint = held.fingerprint;
        self.keys.remove(&id);
        let sharers = self.by_fingerprint.entry(fingerprint).or_default();
        sharers.retain(|other| *other != id);
        if sharers.is_empty() {
            self.by_fingerprint.remove(&fingerprint);
        }
    }

    pub(crate) fn get(&self, id: KeyId) -> &Arc<Key> {
        &self.keys[&id].key
    }

    pub(crate) fn fingerprint(&self, id: KeyId) -> Fingerprint {
        self.keys[&id].fingerprint
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServerConfig;

    fn key(argument: &str) -> Key {
        let launch = Arc::new(ServerConfig::stdio("server", [argument]).split().0);
        Key {
            name: "a".into(),
            launch,
            profile: Profile::default(),
            serial: false,
        }
    }

    #[test]
    fn a_fingerprint_collision_does_not_share() {
        let mut keyring = Keyring::default();
        let first = keyring.intern_as(Fingerprint(7), key("one"));
        let second = keyring.intern_as(Fingerprint(7), key("two"));
        assert_ne!(first, second);
        keyring.release(first);
        assert_eq!(keyring.intern_as(Fingerprint(7), key("two")), second);
    }

    #[test]
    fn a_connection_id_splits_at_the_last_separator() {
        assert_eq!(ConnectionId::unpooled("a::b", 3).server(), "a::b");
        assert_eq!(
            ConnectionId::unpooled("a::b", 3).as_str(),
            "a::b::unpooled-3"
        );
    }
}
