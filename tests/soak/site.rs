//! The daemon, `mcpool serve` and their servers, and what they use.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{PATIENCE, Process, wait_until};
use crate::harness::World;
use crate::host::Host;

/// The server whose config each reload changes.
pub const CHANGING: &str = "changing";
/// The server that ignores EOF and SIGTERM, and has descendants that do too.
pub const STUBBORN: &str = "stubborn";
/// The server of the stateless era's sessions.
pub const MODERN: &str = "modern";
/// The server of which each session has its own.
pub const PRIVATE: &str = "private";
/// The server with nothing special about it.
pub const PLAIN: &str = "plain";

const DRAIN: (&str, &str) = ("MCPOOL_DRAIN_MS", "1000");
/// Longer than the drain delay, and than the pause before memory is given back.
const STILLNESS: Duration = Duration::from_millis(2500);
/// What a process may gain as its tables fill and its heap fragments.
const SLACK_KIB: u64 = 1024;

pub struct Site {
    pub world: World,
    pub host: Host,
    serve: Process,
    reloads: usize,
    daemons_killed: usize,
    /// Daemons and what they had started, as last seen.
    seen: Vec<Process>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Holdings {
    kib: u64,
    descriptors: usize,
}

/// What the pool's processes hold.
#[derive(Debug, PartialEq)]
pub struct Usage {
    daemon: Holdings,
    serve: Holdings,
    largest_shim: Holdings,
    /// Servers and their descendants, less those that a pool has under it.
    orphans: Vec<Process>,
    /// Servers, their descendants and keepers, under both pools.
    processes: usize,
}

impl Holdings {
    fn largest(processes: &[Process]) -> Self {
        processes
            .iter()
            .fold(Self::default(), |most, process| Self {
                kib: most.kib.max(process.memory() >> 10),
                descriptors: most.descriptors.max(process.descriptors()),
            })
    }

    fn is_within(self, earlier: Self) -> bool {
        self.kib <= earlier.kib + SLACK_KIB && self.descriptors <= earlier.descriptors
    }
}

impl Site {
    pub fn new() -> Self {
        let host = Host::new();
        configure(&host, 0);
        let host = host.start(&[], &[DRAIN]);
        Self {
            serve: Process::current().descendants()[0],
            world: World::new().with_env(DRAIN.0, DRAIN.1),
            host,
            reloads: 0,
            daemons_killed: 0,
            seen: Vec::new(),
        }
    }

    pub fn reload(&mut self) {
        let done = self.host.log().matches("reloaded the config").count();
        self.reloads += 1;
        configure(&self.host, self.reloads);
        self.host.await_log("reloaded the config", done + 1);
    }

    pub fn kill_daemon(&mut self) {
        self.note_daemon().kill();
        self.daemons_killed += 1;
    }

    fn note_daemon(&mut self) -> Process {
        let daemon = self.world.daemon();
        self.seen.push(daemon);
        self.seen.extend(daemon.descendants());
        daemon
    }

    /// Every server and descendant that has ever run, and the keepers that were seen.
    fn started(&self) -> Vec<Process> {
        let journals = [&self.world.fixture, &self.host.fixture].map(|it| it.journal());
        let lists = journals
            .iter()
            .flat_map(|it| [it.spawns(), it.descendants()]);
        lists.flatten().chain(self.seen.iter().copied()).collect()
    }

    /// Waits until the usage has stopped changing, has no orphan, and is `wanted`.
    pub fn await_usage(&self, shims: &[Process], wanted: impl Fn(&Usage) -> bool) -> Usage {
        let (daemon, started) = (self.world.daemon(), self.started());
        let measure = || {
            let mut pooled = [daemon, self.serve].map(Process::descendants).concat();
            pooled.retain(|it| it.is_alive());
            let is_orphan = |it: &Process| it.is_alive() && *it != daemon && !pooled.contains(it);
            Usage {
                daemon: Holdings::largest(&[daemon]),
                serve: Holdings::largest(&[self.serve]),
                largest_shim: Holdings::largest(shims),
                orphans: started.iter().copied().filter(is_orphan).collect(),
                processes: pooled.len(),
            }
        };
        let (deadline, mut last) = (Instant::now() + PATIENCE, measure());
        loop {
            std::thread::sleep(STILLNESS);
            let usage = measure();
            if usage == last && usage.orphans.is_empty() && wanted(&usage) {
                return usage;
            }
            assert!(Instant::now() < deadline, "too much is held: {usage:?}");
            last = usage;
        }
    }

    /// Waits until no more is held than `earlier`.
    pub fn await_usage_of(&self, earlier: &Usage, shims: &[Process]) -> Usage {
        self.await_usage(shims, |now| {
            now.daemon.is_within(earlier.daemon)
                && now.serve.is_within(earlier.serve)
                && now.largest_shim.is_within(earlier.largest_shim)
                && now.processes <= earlier.processes
        })
    }

    /// Notes what must be gone after [`Site::stop`], while the daemon still has sessions.
    pub fn note_processes(&mut self) {
        self.note_daemon();
        self.seen.extend(self.serve.descendants());
    }

    pub fn stop(mut self) {
        self.world.attempt(&["stop"]);
        assert!(self.host.stop(Signal::TERM).success());
        // The fixture is still there, so its processes do not end by themselves.
        let started = self.started();
        wait_until("every process to end", || {
            !started.iter().any(|it| it.is_alive())
        });
        assert_eq!(self.world.shim_stderr(), "", "a shim complained");
        // Shims hide a daemon's crash as well as they hide its killing.
        let files = self.world.pool_files().into_iter();
        let logs: String = files.flat_map(std::fs::read_to_string).collect();
        let start = concat!("daemon ", env!("CARGO_PKG_VERSION"), " started");
        let daemons = logs.matches(start).count();
        assert_eq!(daemons, self.daemons_killed + 1, "a daemon ended by itself");
        println!("{} processes were watched, and none is left", started.len());
    }
}

/// The flags of the fixture for each server.
pub fn flags(server: &str) -> &'static [&'static str] {
    match server {
        STUBBORN => &["--stubborn"],
        MODERN => &["--eras=both"],
        CHANGING => &["--string-ids", "--id-last"],
        _ => &[],
    }
}

fn configure(host: &Host, revision: usize) {
    let servers = [PLAIN, MODERN, STUBBORN, CHANGING].map(|name| {
        let revision = if name == CHANGING { revision } else { 0 };
        let fields = json!({"args": flags(name), "env": {"REVISION": revision.to_string()}});
        (name, host.server(fields))
    });
    host.configure(servers.into_iter().collect());
}
