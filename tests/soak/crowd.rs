//! All the sessions, and the rounds in which they call and something goes wrong.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::json;

use crate::fixture::Process;
use crate::session::{Session, Tally, Way};
use crate::site::{CHANGING, MODERN, PLAIN, PRIVATE, STUBBORN, Site};

/// How many sessions there are of each kind: 200 in all.
const SEATS: [(usize, Way, &str); 9] = [
    (42, Way::Shim, PLAIN),
    (25, Way::Shim, MODERN),
    (25, Way::Shim, CHANGING),
    (5, Way::Shim, STUBBORN),
    (3, Way::Shim, PRIVATE),
    (50, Way::Http, PLAIN),
    (25, Way::Http, MODERN),
    (20, Way::Http, CHANGING),
    (5, Way::Http, STUBBORN),
];
/// How many calls a round makes before its fault, and again after it.
const CALLS: usize = 50;
/// A few of these fill every buffer between the daemon and a reader that has stopped.
const LARGE_BYTES: usize = 300_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    KillDaemon,
    KillDaemonsServer,
    KillServesServer,
    KillSessions,
    StopReaders,
    RestartInDaemon,
    RestartInServe,
    Reload,
}

impl Fault {
    pub const ALL: [Self; 8] = [
        Self::KillDaemon,
        Self::KillDaemonsServer,
        Self::KillServesServer,
        Self::KillSessions,
        Self::StopReaders,
        Self::RestartInDaemon,
        Self::RestartInServe,
        Self::Reload,
    ];

    fn way(self) -> Way {
        match self {
            Self::KillServesServer | Self::RestartInServe => Way::Http,
            _ => Way::Shim,
        }
    }
}

pub struct Crowd {
    pub random: Rng,
    sessions: Vec<Session>,
    /// The seats whose readers have stopped, and the round in which each goes on.
    stopped: BTreeMap<usize, u64>,
    round: u64,
    joined: u64,
    faults: BTreeMap<Fault, u64>,
    tally: Tally,
}

impl Crowd {
    pub fn new(site: &Site, seed: u64) -> Self {
        let mut crowd = Self {
            random: Rng::with_seed(seed),
            sessions: Vec::new(),
            stopped: BTreeMap::new(),
            round: 0,
            joined: 0,
            faults: BTreeMap::new(),
            tally: Tally::default(),
        };
        for (count, way, server) in SEATS {
            for _ in 0..count {
                let session = crowd.join(site, way, server);
                crowd.sessions.push(session);
            }
        }
        crowd
    }

    fn join(&mut self, site: &Site, way: Way, server: &'static str) -> Session {
        self.joined += 1;
        let name = format!("session {} ({way:?}, {server})", self.joined);
        Session::join(site, way, server, name)
    }

    fn replace(&mut self, site: &Site, seat: usize) {
        let Session { way, server, .. } = self.sessions[seat];
        let new = self.join(site, way, server);
        std::mem::replace(&mut self.sessions[seat], new).kill(&mut self.tally);
        self.stopped.remove(&seat);
    }

    fn pick(&mut self, is_wanted: impl Fn(&Session) -> bool) -> usize {
        loop {
            let seat = self.random.usize(..self.sessions.len());
            if is_wanted(&self.sessions[seat]) {
                return seat;
            }
        }
    }

    /// Calls are made before and after the fault, and some are held at a gate across it.
    pub fn round(&mut self, site: &mut Site, fault: Fault) {
        self.round += 1;
        *self.faults.entry(fault).or_default() += 1;
        let gate = format!("round-{}", self.round);
        let target = self.pick(|it| it.way == fault.way());
        let name = self.sessions[target].server;
        let server = self.sessions[target].reach_server(&mut self.tally);
        self.stopped.remove(&target);

        self.call(&gate);
        match fault {
            Fault::KillDaemon => site.kill_daemon(),
            Fault::KillDaemonsServer | Fault::KillServesServer => server.kill(),
            Fault::KillSessions => self.kill_sessions(site, &gate),
            Fault::StopReaders => self.stop_readers(),
            Fault::RestartInDaemon => drop(site.world.run(&["restart", name])),
            Fault::RestartInServe => {
                let line = format!("POST /workspace/mcp/{name}/restart");
                assert_eq!(site.host.request(&line).send("").status, 200);
            }
            Fault::Reload => {
                site.reload();
                self.sessions.iter_mut().for_each(Session::note_reload);
            }
        }
        self.call(&gate);

        site.world.fixture.open(&gate);
        site.host.fixture.open(&gate);
        self.stopped.retain(|_, until| *until > self.round);
        for seat in 0..self.sessions.len() {
            if self.sessions[seat].is_retired() {
                self.sessions[seat].settle(&mut self.tally);
                self.replace(site, seat);
            } else if !self.stopped.contains_key(&seat) {
                self.sessions[seat].settle(&mut self.tally);
            }
        }
    }

    fn call(&mut self, gate: &str) {
        for _ in 0..CALLS {
            let (tool, arguments) = match self.random.u8(..100) {
                0 => ("echo", json!({"data": "x".repeat(LARGE_BYTES)})),
                1..10 => ("progress", json!({"gate": gate})),
                10..20 => ("progress", json!({"linger": gate})),
                20..40 => ("progress", json!({})),
                _ => ("echo", json!({})),
            };
            let seat = self.pick(|_| true);
            self.sessions[seat].begin(tool, arguments);
        }
    }

    fn kill_sessions(&mut self, site: &Site, gate: &str) {
        // Those that have stopped reading leave the most behind.
        let mut seats: Vec<_> = self.stopped.keys().copied().take(1).collect();
        seats.extend((0..8).map(|_| self.pick(|_| true)));
        for seat in seats {
            self.sessions[seat].begin("progress", json!({"gate": gate}));
            self.replace(site, seat);
        }
    }

    fn stop_readers(&mut self) {
        for way in [Way::Shim, Way::Http] {
            let seat = self.pick(|it| it.way == way);
            self.sessions[seat].stop_reading();
            for _ in 0..5 {
                self.sessions[seat].begin("echo", json!({"data": "x".repeat(LARGE_BYTES)}));
            }
            self.stopped
                .insert(seat, self.round + self.random.u64(1..8));
        }
    }

    /// Has every session make a call that works. A stray reply would come ahead of that call's.
    pub fn call_the_roll(&mut self) {
        self.stopped.clear();
        for session in &mut self.sessions {
            session.reach_server(&mut self.tally);
        }
    }

    pub fn shims(&self) -> Vec<Process> {
        self.sessions.iter().filter_map(Session::shim).collect()
    }

    /// Ends every session, and gives how often each fault happened and how the calls ended.
    pub fn leave(self) -> (BTreeMap<Fault, u64>, Tally) {
        (self.faults, self.tally)
    }
}
