//! The keys that are in use, by number.

use alloc::sync::Arc;

use smallvec::SmallVec;

use super::{Fingerprint, Key};
use crate::KeyId;
use crate::ids::next;
use crate::table::Table;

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
    use crate::{Profile, ServerConfig};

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
}
