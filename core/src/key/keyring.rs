//! The keys that are in use, by number.

use alloc::sync::Arc;
use core::hash::BuildHasher;

use foldhash::fast::FixedState;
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
    by_hash: Table<u64, SmallVec<[KeyId; 1]>>,
}

#[derive(Clone, Hash)]
struct Held {
    key: Arc<Key>,
    hash: u64,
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
        self.intern_as(self.hash(&key), key)
    }

    /// It only finds candidates, so it can be much cheaper than a fingerprint.
    fn hash(&self, key: &Key) -> u64 {
        FixedState::with_seed(u128::from_le_bytes(self.secret) as u64).hash_one(key)
    }

    fn intern_as(&mut self, hash: u64, key: Key) -> KeyId {
        if let Some(id) = self.find_as(hash, &key) {
            return self.hold(id);
        }
        let id = KeyId(next(&mut self.last_id));
        self.keys.insert(
            id,
            Held {
                hash,
                fingerprint: Fingerprint::of(&self.secret, &key),
                key: Arc::new(key),
                holders: 1,
            },
        );
        self.by_hash.entry(hash).or_default().push(id);
        id
    }

    pub(crate) fn find(&self, key: &Key) -> Option<KeyId> {
        self.find_as(self.hash(key), key)
    }

    fn find_as(&self, hash: u64, key: &Key) -> Option<KeyId> {
        let mut candidates = self.by_hash.get(&hash)?.iter().copied();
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
        let hash = held.hash;
        self.keys.remove(&id);
        let sharers = self.by_hash.entry(hash).or_default();
        sharers.retain(|other| *other != id);
        if sharers.is_empty() {
            self.by_hash.remove(&hash);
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
    fn a_collision_does_not_share() {
        let mut keyring = Keyring::default();
        let first = keyring.intern_as(7, key("one"));
        let second = keyring.intern_as(7, key("two"));
        assert_ne!(first, second);
        keyring.release(first);
        assert_eq!(keyring.intern_as(7, key("two")), second);
    }
}
