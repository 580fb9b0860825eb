//! Reads the system's process table.

use std::collections::{HashMap, HashSet};
use std::io;

use crate::platform;

/// One row of the process table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessInfo {
    /// The process id.
    pub pid: u32,
    /// The parent's id. Windows does not change it when the parent ends.
    pub ppid: u32,
    /// The process group, or 0 on Windows.
    pub group: u32,
    /// The session, or 0 on Windows.
    pub session: u32,
    /// When it started, in the system's own units. Tells a process from a later one with its id.
    pub start_time: u64,
    /// It has ended, and waits to be reaped.
    pub zombie: bool,
}

impl ProcessInfo {
    /// The row for `pid`, or `None` if there is none that this user may see.
    pub fn read(pid: u32) -> io::Result<Option<Self>> {
        platform::read_process(pid)
    }
}

/// A snapshot of all the processes that this user may see.
#[derive(Clone, Debug, Default)]
pub struct ProcessTable {
    /// The rows, in no particular order.
    pub processes: Vec<ProcessInfo>,
}

impl ProcessTable {
    /// Takes a snapshot.
    pub fn read() -> io::Result<Self> {
        let mut processes = Vec::new();
        for pid in platform::process_ids()? {
            processes.extend(ProcessInfo::read(pid)?);
        }
        Ok(Self { processes })
    }

    /// `root` and all its descendants that still run, parents first.
    pub fn tree(&self, root: u32) -> Vec<ProcessInfo> {
        self.walk(|process| process.pid == root, usize::MAX, usize::MAX)
            .0
    }

    /// Walks breadth first from the roots, and lists the processes that still run. Also says
    /// whether a limit cut the walk short.
    pub(crate) fn walk(
        &self,
        is_root: impl Fn(&ProcessInfo) -> bool,
        max_processes: usize,
        max_levels: usize,
    ) -> (Vec<ProcessInfo>, bool) {
        let mut children = HashMap::<u32, Vec<&ProcessInfo>>::new();
        for process in &self.processes {
            children.entry(process.ppid).or_default().push(process);
        }
        let mut level: Vec<_> = self
            .processes
            .iter()
            .filter(|process| is_root(process))
            .collect();
        // The rows are read one by one, so a reused id can make a cycle, or a false parent.
        let mut visited: HashSet<_> = level.iter().map(|process| process.pid).collect();
        let mut found = Vec::new();
        let mut depth = 0;
        while !level.is_empty() {
            let mut next = Vec::new();
            for process in level {
                if !process.zombie {
                    if depth > max_levels || found.len() == max_processes {
                        return (found, true);
                    }
                    found.push(*process);
                }
                let children = children.get(&process.pid).into_iter().flatten();
                next.extend(children.filter(|child| {
                    child.start_time >= process.start_time && visited.insert(child.pid)
                }));
            }
            level = next;
            depth += 1;
        }
        (found, false)
    }
}

/// What a process holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Memory {
    /// Its proportional set size: its private memory, and its share of the rest.
    ///
    /// Only Linux counts shares. macOS gives its physical footprint, and Windows its private
    /// working set, both here and as [`anonymous`](Self::anonymous).
    pub proportional: u64,
    /// The part of that which no file backs. A second copy of the program would need this again.
    pub anonymous: u64,
}

impl Memory {
    /// `None` if the process has ended or belongs to another user.
    pub fn read(pid: u32) -> Option<Self> {
        platform::read_memory(pid)
    }
}

/// The [`Memory::proportional`] of `pid`.
pub fn proportional_memory(pid: u32) -> Option<u64> {
    Some(Memory::read(pid)?.proportional)
}

/// The [`proportional_memory`] of `root` and all its descendants.
pub fn tree_memory(root: u32) -> io::Result<u64> {
    let tree = ProcessTable::read()?.tree(root);
    Ok(tree
        .iter()
        .filter_map(|process| proportional_memory(process.pid))
        .sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_process_has_memory() {
        assert!(tree_memory(std::process::id()).unwrap() > 100_000);
    }
}
