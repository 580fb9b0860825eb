//! A hash map that keeps the reducers deterministic.

use alloc::vec::Vec;
use core::hash::{BuildHasher, Hash, Hasher};
use core::ops::{Deref, DerefMut};

use foldhash::fast::FixedState;
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

/// A map with a fixed seed, for look-ups whose cost must not grow with the pool.
///
/// Its order depends on its history, so anything that outputs in order uses `sorted_keys`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Table<K: Eq + Hash, V>(HashMap<K, V, FixedState>);

impl<K: Ord + Hash + Clone, V> Table<K, V> {
    pub(crate) fn sorted_keys(&self) -> Vec<K> {
        let mut keys: Vec<K> = self.0.keys().cloned().collect();
        keys.sort_unstable();
        keys
    }
}

impl<K: Eq + Hash, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Eq + Hash, V> Deref for Table<K, V> {
    type Target = HashMap<K, V, FixedState>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Eq + Hash, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// Equal contents hash alike in any order, which lets the simulator recognise a state.
impl<K: Eq + Hash, V: Hash> Hash for Table<K, V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let rows = foldhash::quality::FixedState::default();
        let hashes = self.0.iter().map(|row| rows.hash_one(row));
        state.write_u64(hashes.fold(0, u64::wrapping_add));
    }
}
