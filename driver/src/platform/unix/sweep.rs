//! Finds a server's descendants and signals them, safe against the reuse of process ids.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Instant;

use rustix::io::Errno;
use rustix::process::{Pid, Signal};

use super::handle::{await_exit, block_until_exit, number};
use crate::platform::os;
use crate::process::{Clock, KILL_PATIENCE, ProcessInfo, ProcessTable, SweepResult};

const MAX_PROCESSES: usize = 256;
const MAX_LEVELS: usize = 8;

/// Process id and start time.
type Identity = (u32, u64);

fn identity(process: &ProcessInfo) -> Identity {
    (process.pid, process.start_time)
}

/// Follows one server's tree through its closing.
pub(super) struct Sweep {
    /// Leads the tree's group or session, and is itself spared. It is this process or an unreaped
    /// child, so its id cannot pass to another group or session.
    anchor: u32,
    server: Option<u32>,
    /// Everything seen so far, so that an orphan is still known as part of the tree.
    seen: HashSet<Identity>,
    signalled: HashSet<Identity>,
    running: Vec<ProcessInfo>,
    error: Option<String>,
    cut_short: bool,
}

impl Sweep {
    pub fn new(anchor: Pid) -> Self {
        Self {
            anchor: number(anchor),
            server: None,
            seen: HashSet::new(),
            signalled: HashSet::new(),
            running: Vec::new(),
            error: None,
            cut_short: false,
        }
    }

    /// Names the server, to leave it out of the counts.
    pub fn set_server(&mut self, server: u32) {
        self.server = Some(server);
    }

    /// Follows an unreaped child, wherever it moves.
    pub fn follow(&mut self, child: Pid) -> io::Result<()> {
        self.seen
            .extend(ProcessInfo::read(number(child))?.as_ref().map(identity));
        Ok(())
    }

    /// Takes a snapshot, and says whether any of the tree still runs.
    pub fn look(&mut self) -> bool {
        match ProcessTable::read() {
            Ok(table) => self.look_in(&table),
            Err(error) => {
                self.error = Some(format!("cannot read the process table: {error}"));
                self.survivor();
            }
        }
        !self.running.is_empty()
    }

    fn look_in(&mut self, table: &ProcessTable) {
        let is_root = |process: &ProcessInfo| {
            process.group == self.anchor
                || process.session == self.anchor
                || self.seen.contains(&identity(process))
        };
        // One more, for the anchor.
        let (mut running, cut_short) = table.walk(is_root, MAX_PROCESSES + 1, MAX_LEVELS);
        running.retain(|process| process.pid != self.anchor);
        self.cut_short |= cut_short || running.len() > MAX_PROCESSES;
        running.truncate(MAX_PROCESSES);
        self.seen.extend(running.iter().map(identity));
        self.running = running;
    }

    /// Signals what the last snapshot found.
    pub fn signal(&mut self, signal: Signal) {
        for process in &self.running {
            let send = |(pid, exit)| os::signal(pid, &exit, signal);
            match pin(process).and_then(|pinned| pinned.map(send).transpose()) {
                Ok(Some(())) => drop(self.signalled.insert(identity(process))),
                Err(error) if Errno::from_io_error(&error) != Some(Errno::SRCH) => {
                    self.error = Some(format!("cannot signal process {}: {error}", process.pid));
                }
                _ => {}
            }
        }
    }

    /// The exit descriptor of one process of the last snapshot that still runs.
    fn survivor(&mut self) -> Option<OwnedFd> {
        while let Some(process) = self.running.last() {
            if let Ok(Some((_, exit))) = pin(process) {
                return Some(exit);
            }
            self.running.pop();
        }
        None
    }

    /// Waits for what the last snapshot found to end.
    pub async fn ended(&mut self, clock: &Clock) {
        while let Some(exit) = self.survivor() {
            await_exit(clock, exit).await;
        }
    }

    /// Kills until a snapshot finds nothing: a process may fork between snapshot and signal.
    pub async fn kill(&mut self, clock: &Clock) {
        let deadline = clock.now() + KILL_PATIENCE;
        while self.kill_once(clock.now() < deadline) {
            clock.until(deadline, self.ended(clock)).await;
        }
    }

    /// [`kill`](Self::kill), for where there is no runtime.
    pub fn kill_blocking(&mut self) {
        let deadline = Instant::now() + KILL_PATIENCE;
        while self.kill_once(Instant::now() < deadline) {
            while self
                .survivor()
                .is_some_and(|exit| block_until_exit(&exit, deadline))
            {}
        }
    }

    /// Says whether to wait and try again.
    fn kill_once(&mut self, in_time: bool) -> bool {
        if !self.look() {
            return false;
        }
        self.signal(Signal::KILL);
        if !in_time {
            let (count, example) = (self.running.len(), self.running[0].pid);
            self.error.get_or_insert_with(|| {
                format!("{count} processes outlived SIGKILL, such as {example}")
            });
        }
        in_time
    }

    /// Corrects the outcome, for a caller that knows for certain whether anything is left.
    pub fn settle(&mut self, nothing_left: bool) {
        if nothing_left {
            (self.error, self.cut_short) = (None, false);
        } else {
            self.error
                .get_or_insert_with(|| "a descendant outlived SIGKILL".into());
        }
    }

    pub fn result(&self) -> SweepResult {
        let count = |set: &HashSet<Identity>| {
            set.iter()
                .filter(|(pid, _)| Some(*pid) != self.server)
                .count()
        };
        let cut_short = || {
            format!("the sweep was cut short at {MAX_PROCESSES} processes or {MAX_LEVELS} levels")
        };
        SweepResult {
            found: count(&self.seen),
            signalled: count(&self.signalled),
            error: self
                .error
                .clone()
                .or_else(|| self.cut_short.then(cut_short)),
        }
    }
}

/// The id and exit descriptor of `process`, unless it has ended. Checking after opening proves whose it is.
fn pin(process: &ProcessInfo) -> io::Result<Option<(Pid, OwnedFd)>> {
    let pid = Pid::from_raw(process.pid.cast_signed()).ok_or(Errno::SRCH)?;
    let exit = os::watch_exit(pid);
    match ProcessInfo::read(process.pid)? {
        Some(now) if now.start_time == process.start_time && !now.zombie => Ok(Some((pid, exit?))),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANCHOR: u32 = 10;

    /// A process in a session of its own, so that only its parent ties it to a tree.
    fn row(pid: u32, ppid: u32) -> ProcessInfo {
        ProcessInfo {
            pid,
            ppid,
            group: pid,
            session: pid,
            start_time: 50,
            zombie: false,
        }
    }

    fn look(sweep: &mut Sweep, rows: impl IntoIterator<Item = ProcessInfo>) -> Vec<u32> {
        sweep.look_in(&ProcessTable {
            processes: rows.into_iter().collect(),
        });
        sweep.running.iter().map(|process| process.pid).collect()
    }

    fn sweep() -> Sweep {
        Sweep::new(Pid::from_raw(ANCHOR.cast_signed()).unwrap())
    }

    #[test]
    fn stops_at_256_processes() {
        for (children, cut_short) in [(256, false), (257, true), (1000, true)] {
            let mut sweep = sweep();
            let rows = (100..100 + children).map(|pid| row(pid, ANCHOR));
            assert_eq!(look(&mut sweep, rows.chain([row(ANCHOR, 1)])).len(), 256);
            assert_eq!(sweep.result().error.is_some(), cut_short);
        }
    }

    #[test]
    fn stops_at_8_levels() {
        for (levels, cut_short) in [(8, false), (9, true)] {
            let mut sweep = sweep();
            let rows = (ANCHOR..=ANCHOR + levels).map(|pid| row(pid, pid - 1));
            assert_eq!(look(&mut sweep, rows), Vec::from_iter(11..=18));
            assert_eq!(sweep.result().error.is_some(), cut_short);
        }
    }

    #[test]
    fn walks_breadth_first_and_round_a_cycle_once() {
        let rows = [
            row(ANCHOR, 13),
            row(13, 11),
            row(11, ANCHOR),
            row(12, ANCHOR),
            row(99, 1),
        ];
        assert_eq!(look(&mut sweep(), rows), [11, 12, 13]);
    }

    #[test]
    fn remembers_orphans_but_not_their_ids() {
        let mut sweep = sweep();
        look(
            &mut sweep,
            [row(ANCHOR, 1), row(11, ANCHOR), row(12, ANCHOR)],
        );
        let stranger = ProcessInfo {
            start_time: 51,
            ..row(12, 1)
        };
        assert_eq!(look(&mut sweep, [row(11, 1), stranger]), [11]);
    }

    #[test]
    fn a_process_older_than_its_parent_is_a_stranger() {
        let older = ProcessInfo {
            start_time: 49,
            ..row(11, ANCHOR)
        };
        assert_eq!(
            look(&mut sweep(), [row(ANCHOR, 1), older, row(12, ANCHOR)]),
            [12]
        );
    }

    #[test]
    fn a_reused_id_is_not_pinned() {
        let this = ProcessInfo::read(std::process::id()).unwrap().unwrap();
        assert!(pin(&this).unwrap().is_some());
        let earlier = ProcessInfo {
            start_time: this.start_time - 1,
            ..this
        };
        assert!(pin(&earlier).unwrap().is_none());
    }
}
