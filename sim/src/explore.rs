//! Every interleaving within bounds.

use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use strum::VariantArray;

use crate::action::{Action, ClientVerb, Config, Opening, ProcessVerb, Server, WorldVerb};
use crate::check::Violation;
use crate::script::Script;
use crate::setup::Setup;
use crate::world::World;

/// How much may happen on one path.
#[derive(Clone, Copy, Debug, Hash, clap::Args)]
pub struct Bounds {
    /// Sessions, each of which acquires once and may close at any point
    #[arg(long, default_value_t = 3)]
    pub sessions: u8,
    /// Server names to choose from
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=3))]
    pub names: u8,
    /// Configs to choose from
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..=7))]
    pub configs: u8,
    /// Faults: a crash, a restart, a drain, a cancel, the daemon's death, or time passing until
    /// the next deadline, which is how a start hangs and a close is ignored
    #[arg(long, default_value_t = 2)]
    pub faults: u8,
    /// Calls, among all sessions
    #[arg(long, default_value_t = 0)]
    pub calls: u8,
}

/// What an exploration saw.
#[derive(Clone, Debug, Default)]
pub struct Exploration {
    /// Distinct states.
    pub states: usize,
    /// Steps taken between them.
    pub transitions: u64,
    /// The length of the longest path.
    pub depth: usize,
    /// The first path that broke a promise.
    pub failure: Option<(Script, Violation)>,
}

impl Bounds {
    /// Each action that `world` allows within these bounds, with the bounds that are left after it.
    fn enabled(self, world: &World) -> Vec<(Action, Self)> {
        let servers = || Server::VARIANTS.iter().copied().take(self.names.into());
        let mut free = Vec::new();
        let mut faults = vec![
            Action::World(WorldVerb::Drain),
            Action::World(WorldVerb::KillDaemon),
        ];
        let (mut opens, mut calls) = (Vec::new(), Vec::new());
        faults.extend(servers().map(|server| Action::Restart(server, None)));
        faults.extend(world.time_to_deadline().map(Action::Wait));
        // Sessions differ only in their labels, so they open in one order.
        for server in servers() {
            let open = |&config| {
                Action::Open(
                    self.sessions,
                    Opening {
                        session: self.sessions,
                        server,
                        config,
                        ..Opening::default()
                    },
                )
            };
            // So do the configs of a name, so each is first used after the one before it.
            let configs = Config::VARIANTS.iter().take(self.configs.into());
            opens.extend(configs.take(world.configs_used(server) + 1).map(open));
        }
        for client in world.clients() {
            let act = |verb| Action::Client(client, verb, 0);
            free.extend([
                Action::Close(client),
                act(ClientVerb::Send),
                act(ClientVerb::Receive),
            ]);
            calls.push(act(ClientVerb::Call));
            faults.push(act(ClientVerb::Cancel));
        }
        for process in world.processes() {
            let act = |verb| Action::Process(process, verb, 0);
            free.extend([ProcessVerb::Start, ProcessVerb::Read, ProcessVerb::Report].map(act));
            free.extend(
                (0..=u8::MAX)
                    .take(world.job_count(process))
                    .map(|pick| Action::Process(process, ProcessVerb::Reply, pick)),
            );
            match world.is_ending(process) {
                true => free.push(act(ProcessVerb::Exit)),
                false => faults.push(act(ProcessVerb::Crash)),
            }
        }
        let groups = [
            (free, Some(self)),
            (
                opens,
                self.sessions
                    .checked_sub(1)
                    .map(|sessions| Self { sessions, ..self }),
            ),
            (
                calls,
                self.calls
                    .checked_sub(1)
                    .map(|calls| Self { calls, ..self }),
            ),
            (
                faults,
                self.faults
                    .checked_sub(1)
                    .map(|faults| Self { faults, ..self }),
            ),
        ];
        let within = groups.into_iter().flat_map(|(actions, left)| {
            actions
                .into_iter()
                .filter_map(move |action| Some((action, left?)))
        });
        within.filter(|(action, _)| world.allows(*action)).collect()
    }
}

/// Visits every state within `bounds`. Where all sessions have opened and the processes are at rest, it
/// checks both endings too.
///
/// States are told apart by a 64-bit hash.
pub fn explore(setup: Setup, bounds: Bounds) -> Exploration {
    let mut search = Search {
        seen: HashSet::default(),
        path: Vec::new(),
        found: Exploration::default(),
    };
    let outcome = search.visit(&World::new(setup), bounds);
    Exploration {
        states: search.seen.len(),
        failure: outcome.err().map(|violation| {
            (
                Script {
                    setup,
                    actions: search.path,
                },
                violation,
            )
        }),
        ..search.found
    }
}

struct Search {
    seen: HashSet<u64, FixedState>,
    path: Vec<Action>,
    found: Exploration,
}

impl Search {
    fn visit(&mut self, world: &World, bounds: Bounds) -> Result<(), Violation> {
        if !self
            .seen
            .insert(FixedState::default().hash_one((world, bounds)))
        {
            return Ok(());
        }
        self.found.depth = self.found.depth.max(self.path.len());
        let enabled = bounds.enabled(world);
        let is_at_rest = bounds.sessions == 0
            && !enabled.iter().any(|(action, left)| {
                matches!(action, Action::Process(..)) && left.faults == bounds.faults
            });
        for (action, left) in enabled {
            let next = self.take(world, action)?;
            self.visit(&next, left)?;
            self.path.pop();
        }
        for ending in [WorldVerb::FinishIdle, WorldVerb::FinishDrain]
            .into_iter()
            .filter(|_| is_at_rest)
        {
            self.take(world, Action::World(ending))?;
            self.path.pop();
        }
        Ok(())
    }

    fn take(&mut self, world: &World, action: Action) -> Result<World, Violation> {
        self.found.transitions += 1;
        self.path.push(action);
        let mut next = world.clone();
        next.apply(action).map(|()| next)
    }
}
