//! Notes what `status` cannot find out later: which processes are shims, and what a server used
//! before it was parked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use mcpool_core::Name;
use mcpool_core::pool::Snapshot;
use mcpool_driver::engine::{Parking, WeakEngine};
use smol::Timer;
use smol::channel::Receiver;
use smol::future::FutureExt;

use crate::control::Notes;
use crate::platform::Socket;
use crate::usage::{Family, Usage};

/// Reading a process's memory can block on that process, and must not hold up its close for long.
const WEIGHING_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Ledger {
    began: Instant,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    shims: BTreeSet<u32>,
    parked: BTreeMap<Name, BTreeMap<u32, Usage>>,
}

/// The process at the other end of a connection. It stops counting as a shim on drop.
pub(super) struct Peer<'a> {
    ledger: &'a Ledger,
    pid: Option<u32>,
    is_shim: bool,
}

impl Peer<'_> {
    pub(super) fn count_as_shim(mut self) -> Self {
        self.is_shim = (self.pid).is_some_and(|pid| self.ledger.pages().shims.insert(pid));
        self
    }
}

impl Drop for Peer<'_> {
    fn drop(&mut self) {
        if let Some(pid) = self.pid.filter(|_| self.is_shim) {
            self.ledger.pages().shims.remove(&pid);
        }
    }
}

impl Ledger {
    pub(super) fn new() -> Self {
        Self {
            began: Instant::now(),
            pages: Mutex::default(),
        }
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        mcpool_driver::lock(&self.pages)
    }

    pub(super) fn peer(&self, socket: &Socket) -> Peer<'_> {
        Peer {
            ledger: self,
            pid: socket.peer_pid(),
            is_shim: false,
        }
    }

    pub(super) fn notes(&self) -> Notes {
        let pages = self.pages();
        let parked = pages.parked.iter();
        Notes {
            uptime_ms: self.began.elapsed().as_millis() as u64,
            shims: pages.shims.iter().copied().collect(),
            parked: parked
                .map(|(name, entries)| (name.clone(), entries.clone().into_iter().collect()))
                .collect(),
        }
    }

    /// Measures each server just before it is parked, off the daemon's thread. Those that are
    /// parked together share one reading of the process table.
    pub(super) async fn weigh(self: Arc<Self>, parking: Receiver<Parking>, engine: WeakEngine) {
        while let Ok(first) = parking.recv().await {
            let mut batch = vec![first];
            batch.extend(std::iter::from_fn(|| parking.try_recv().ok()));
            let pids: Vec<_> = batch.iter().map(|server| server.pid).collect();
            let weighed = smol::unblock(move || {
                let family = Family::read(std::process::id()).ok();
                let weigh = |pid| family.as_ref()?.server(pid);
                pids.into_iter().map(weigh).collect()
            });
            let late = async {
                Timer::after(WEIGHING_PATIENCE).await;
                Vec::new()
            };
            let usages = weighed.or(late).await;
            let Some(snapshot) = engine.with(|state| state.hub().plain_snapshot()) else {
                return;
            };
            let mut pages = self.pages();
            for (server, usage) in batch.iter().zip(usages) {
                let entries = pages.parked.entry(server.server.clone()).or_default();
                entries.extend(usage.map(|usage| (server.entry_index, usage)));
            }
            pages.forget_all_but(&snapshot);
        }
    }
}

impl Pages {
    /// A name's last note stays too, for the entries that were parked from their beginning.
    fn forget_all_but(&mut self, snapshot: &Snapshot) {
        self.parked.retain(|name, entries| {
            let Some(server) = snapshot.by_name.get(name) else {
                return false;
            };
            let live = server.entry_summary.iter().map(|entry| entry.entry_index);
            let kept: BTreeSet<_> = live.chain(entries.keys().next_back().copied()).collect();
            entries.retain(|index, _| kept.contains(index));
            true
        });
    }
}
