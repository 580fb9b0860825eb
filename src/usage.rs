//! What a daemon's processes use, from one reading of the process table.

use std::collections::HashMap;
use std::io;
use std::iter::Sum;

use mcpool_driver::process::{Memory, ProcessTable};
use serde::{Deserialize, Serialize};

use crate::platform::process::HAS_KEEPERS;

/// What some processes use together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub processes: u64,
    /// Proportional set size.
    pub bytes: u64,
    /// What one more copy would add: code and other files are in memory only once.
    pub copy_bytes: u64,
}

impl Usage {
    /// Nothing, if the process has ended.
    pub fn of(pid: u32) -> Self {
        Memory::read(pid).map_or_else(Self::default, |memory| Self {
            processes: 1,
            bytes: memory.proportional,
            copy_bytes: memory.anonymous,
        })
    }
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            processes: sum.processes + part.processes,
            bytes: sum.bytes + part.bytes,
            copy_bytes: sum.copy_bytes + part.copy_bytes,
        })
    }
}

/// A daemon's descendants. Each child is a keeper, with all of one server's processes below it, or
/// on a system with no keepers is the server itself.
pub struct Family {
    keeper_of: HashMap<u32, u32>,
    kept: HashMap<u32, Vec<u32>>,
}

impl Family {
    /// Those of the daemon with this process id.
    pub fn read(daemon: u32) -> io::Result<Self> {
        let (mut keeper_of, mut kept) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for process in ProcessTable::read()?.tree(daemon) {
            if process.ppid == daemon {
                keeper_of.insert(process.pid, process.pid);
                let tree = kept.entry(process.pid).or_default();
                tree.extend((!HAS_KEEPERS).then_some(process.pid));
            } else if let Some(&keeper) = keeper_of.get(&process.ppid) {
                keeper_of.insert(process.pid, keeper);
                kept.entry(keeper).or_default().push(process.pid);
            }
        }
        Ok(Self { keeper_of, kept })
    }

    /// The keepers' process ids.
    pub fn keepers(&self) -> Vec<u32> {
        self.kept.keys().copied().filter(|_| HAS_KEEPERS).collect()
    }

    /// What a server and all that it has started use, unless they have gone.
    pub fn server(&self, pid: u32) -> Option<Usage> {
        let tree = &self.kept[self.keeper_of.get(&pid)?];
        let usage: Usage = tree.iter().copied().map(Usage::of).sum();
        (usage.processes > 0).then_some(usage)
    }
}
