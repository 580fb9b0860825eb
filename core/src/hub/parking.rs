//! A private server that is parked for one session need not be started for the next.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::{Command, Hub};
use crate::pool::{Acquire, EntryInfo};
use crate::router::{self, Memory};
use crate::{ClientId, EntryId, KeyId, LeaseId, Roots, SpawnId};

impl Hub {
    /// The entry and process id of a spawn that is being closed in order to park its server.
    pub fn parking(&self, spawn: SpawnId) -> Option<(&EntryInfo, u32)> {
        let upstream = &self.upstreams[self.spawns.get(&spawn)?];
        let pid = upstream.pid.filter(|_| upstream.router.is_parked())?;
        Some((&upstream.info, pid))
    }

    /// The parked entries that describe the client's server, though their roots may be others.
    pub(super) fn parked_kin(&self, id: ClientId) -> impl Iterator<Item = EntryId> {
        let client = &self.clients[&id];
        let key = self.keys.get(client.key);
        let entries = self
            .pool
            .entries_of(&key.name)
            .take_while(|_| self.options.park && !client.sharing.keep_warm);
        entries.filter(move |entry| {
            let upstream = &self.upstreams[entry];
            upstream.router.is_parked() && self.keys.get(upstream.key).is_like(key)
        })
    }

    /// What a new entry for the client could be answered from, in place of starting a process.
    pub(super) fn memory_for(&self, id: ClientId, acquire: &Acquire) -> Option<Box<Memory>> {
        let roots = &self.keys.get(acquire.target.key).profile.roots;
        if *roots == Roots::Pending || acquire.adopt.is_some() {
            return None;
        }
        let mut kin = self.parked_kin(id).map(|entry| &self.upstreams[&entry]);
        kin.find(|upstream| self.keys.get(upstream.key).profile.roots == *roots)?
            .router
            .memory()
            .map(Box::new)
    }

    pub(super) fn inherit(
        &mut self,
        info: EntryInfo,
        lease: LeaseId,
        key: KeyId,
        out: &mut Vec<Command>,
    ) {
        let entry = info.id;
        let upstream = self.new_upstream(info, key);
        self.upstreams.insert(entry, upstream);
        let memory = self
            .leases
            .get(&lease)
            .copied()
            .and_then(|id| self.client(id).inheritance.take());
        if let Some(memory) = memory {
            self.route(entry, router::Event::Inherit(memory), out);
        }
    }
}
