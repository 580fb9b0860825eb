//! Reads the system's process table.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};

use rustix::io::Errno;

/// One row of the process table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessInfo {
    /// The process id.
    pub pid: u32,
    /// The parent's id.
    pub ppid: u32,
    /// The process group.
    pub group: u32,
    /// The session.
    pub session: u32,
    /// When it started, in clock ticks since boot. Tells a process from a later one with its id.
    pub start_time: u64,
    /// It has ended, and waits to be reaped.
    pub zombie: bool,
}

impl ProcessInfo {
    /// The row for `pid`, or `None` if there is none that this user may see.
    pub fn read(pid: u32) -> io::Result<Option<Self>> {
        // The fields that we need come well within this, and one read returns them.
        let mut line = [0; 1024];
        match File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut line)) {
            Ok(length) => Ok(Self::parse(pid, &line[..length])),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::NotFound | ErrorKind::PermissionDenied
                ) =>
            {
                Ok(None)
            }
            Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn parse(pid: u32, line: &[u8]) -> Option<Self> {
        // The name before the last bracket may hold any bytes, brackets included.
        let after_name = line.rsplit(|byte| *byte == b')').next()?;
        let fields: Vec<_> = str::from_utf8(after_name)
            .ok()?
            .split_whitespace()
            .take(20)
            .collect();
        let [state, ppid, group, session, .., threads, _, start_time] =
            *fields.first_chunk::<20>()?;
        Some(Self {
            pid,
            ppid: ppid.parse().ok()?,
            group: group.parse().ok()?,
            session: session.parse().ok()?,
            start_time: start_time.parse().ok()?,
            // A process whose main thread alone has ended shows as `Z` too.
            zombie: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
        })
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
        for entry in fs::read_dir("/proc")? {
            if let Some(pid) = entry?
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok())
            {
                processes.extend(ProcessInfo::read(pid)?);
            }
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
    pub(super) fn walk(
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
    pub proportional: u64,
    /// The part of that which no file backs. A second copy of the program would need this again.
    pub anonymous: u64,
}

impl Memory {
    /// `None` if the process has ended or belongs to another user.
    pub fn read(pid: u32) -> Option<Self> {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        let bytes = |label| {
            let field = rollup.lines().find_map(|line| line.strip_prefix(label))?;
            Some(field.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
        };
        Some(Self {
            proportional: bytes("Pss:")?,
            anonymous: bytes("Pss_Anon:").unwrap_or(0),
        })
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

    fn parse(state: &str, threads: u32) -> ProcessInfo {
        let rest = format!(" {state} 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 4242 1 2\n");
        ProcessInfo::parse(5, &[b"5 (a) Z 1 (\xff)", rest.as_bytes()].concat()).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let expected = ProcessInfo {
            pid: 5,
            ppid: 7,
            group: 8,
            session: 9,
            start_time: 4242,
            zombie: false,
        };
        assert_eq!(parse("S", 1), expected);
    }

    #[test]
    fn a_process_runs_while_any_thread_does() {
        assert!(parse("Z", 1).zombie);
        assert!(!parse("Z", 2).zombie);
    }

    #[test]
    fn this_process_has_memory() {
        assert!(tree_memory(std::process::id()).unwrap() > 100_000);
    }
}
