//! The daemon's status, with what everything in it costs and saves.

use std::collections::HashMap;
use std::io;

use mcpool_core::Name;
use mcpool_core::pool::{EntryState, EntrySummary};
use serde_json::{Value, json};

use crate::control::Status;
use crate::usage::{Family, Usage};

/// Shims are all alike, and so are keepers. Of more than this, a sample is measured.
const SAMPLE: usize = 64;

/// What `status` and `top` show.
#[derive(Default)]
pub struct Overview {
    pub status: Status,
    /// What each running server's process tree uses, by the server's process id.
    pub trees: HashMap<u32, Usage>,
    /// What the daemon, the keepers and the shims use.
    pub pool_bytes: u64,
}

/// What one entry costs and saves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// What it uses now, if it has a process.
    pub running: Option<Usage>,
    /// What it last used, if it is parked.
    pub parked: Option<Usage>,
    /// What a copy for each of its sessions would use, less what it uses.
    pub saved_bytes: i64,
}

impl Overview {
    /// Adds the memory of the processes that `status` names.
    pub fn measure(status: Status) -> io::Result<Self> {
        let Some(daemon) = &status.daemon else {
            return Ok(Self::default());
        };
        let family = Family::read(daemon.pid)?;
        let servers = status.pool.by_name.values();
        let trees = (servers.flat_map(|server| &server.entry_summary))
            .filter_map(|entry| Some((entry.pid?, family.server(entry.pid?)?)))
            .collect();
        let pool_bytes = Usage::of(daemon.pid).bytes
            + bytes_of_alike(&family.keepers())
            + bytes_of_alike(&status.notes.shims);
        Ok(Self {
            status,
            trees,
            pool_bytes,
        })
    }

    /// The cost of an entry of the server `name`.
    pub fn cost(&self, name: &Name, entry: &EntrySummary) -> Cost {
        let running = entry.pid.and_then(|pid| self.trees.get(&pid)).copied();
        let notes = self.status.notes.parked.get(name);
        let notes = notes.filter(|_| running.is_none() && entry.state == EntryState::Parked);
        let parked = notes.and_then(|notes| {
            // One that was answered from a parked sibling has never had a process.
            let own = notes.iter().find(|(index, _)| *index == entry.entry_index);
            Some(own.or(notes.last())?.1)
        });
        let sessions = entry.refs as i64;
        let saved_bytes = match (running, parked) {
            (Some(usage), _) if sessions == 0 => -(usage.bytes as i64),
            (Some(usage), _) => (sessions - 1) * usage.copy_bytes as i64,
            (None, Some(usage)) => sessions * usage.copy_bytes as i64,
            (None, None) => 0,
        };
        Cost {
            running,
            parked,
            saved_bytes,
        }
    }

    /// Each entry, with its server's name.
    pub fn entries(&self) -> impl Iterator<Item = (&Name, &EntrySummary)> {
        let servers = self.status.pool.by_name.iter();
        servers.flat_map(|(name, server)| server.entry_summary.iter().map(move |e| (name, e)))
    }

    /// What the servers use now.
    pub fn servers_bytes(&self) -> u64 {
        self.trees.values().map(|usage| usage.bytes).sum()
    }

    /// How much more would be in use without the pool. It is negative if the pool costs more.
    pub fn saved_bytes(&self) -> i64 {
        let costs = self.entries().map(|(name, entry)| self.cost(name, entry));
        costs.map(|cost| cost.saved_bytes).sum::<i64>() - self.pool_bytes as i64
    }

    /// What `status --json` prints.
    pub fn to_json(&self) -> serde_json::Result<Value> {
        let mut json = serde_json::to_value(&self.status)?;
        if let Some(fields) = json.as_object_mut() {
            fields.remove("notes");
        }
        for (name, server) in &self.status.pool.by_name {
            for (at, entry) in server.entry_summary.iter().enumerate() {
                let cost = self.cost(name, entry);
                let fields = &mut json["byName"][name.as_str()]["entrySummary"][at];
                fields["memoryBytes"] = json!(cost.running.map(|usage| usage.bytes));
                fields["processes"] = json!(cost.running.map_or(0, |usage| usage.processes));
                fields["parkedMemoryBytes"] = json!(cost.parked.map(|usage| usage.bytes));
                fields["savedBytes"] = json!(cost.saved_bytes);
            }
        }
        if self.status.daemon.is_some() {
            json["daemon"]["uptimeMs"] = json!(self.status.notes.uptime_ms);
        }
        json["sessions"] = json!(self.status.notes.shims.len());
        json["memory"] = json!({
            "serversBytes": self.servers_bytes(),
            "poolBytes": self.pool_bytes,
            "savedBytes": self.saved_bytes(),
        });
        Ok(json)
    }
}

fn bytes_of_alike(pids: &[u32]) -> u64 {
    let sample = pids.iter().step_by(pids.len().div_ceil(SAMPLE).max(1));
    let measured = sample.len().max(1) as u64;
    let bytes: u64 = sample.map(|pid| Usage::of(*pid).bytes).sum();
    bytes * pids.len() as u64 / measured
}
