//! Runs that are drawn from a seed or from bytes: the setup, the mix of faults, and each step.

use strum::VariantArray;

use crate::action::{Action, Client, ClientVerb, Millis, Opening, ProcessVerb, Server, WorldVerb};
use crate::check::Violation;
use crate::rare::Tally;
use crate::script::Script;
use crate::setup::{Setting, Setup, Switch};
use crate::world::World;

const MOST_CLIENTS_AT_ONCE: usize = 5;
const LONGEST_RUN: usize = 2048;
/// Around the core's own delays, so that steps land on both sides of each.
const DURATIONS: [Millis; 12] = [
    1, 100, 250, 500, 1000, 1000, 2000, 5000, 5000, 10_000, 30_000, 300_000,
];

/// One run, and how it ended.
#[derive(Clone, Debug)]
pub struct Run {
    /// What happened.
    pub script: Script,
    /// Its totals.
    pub tally: Tally,
    /// What its last step broke.
    pub violation: Option<Violation>,
}

/// The run that `seed` draws.
pub fn run_seed(seed: u64) -> Run {
    let mut random = fastrand::Rng::with_seed(seed);
    let draws = LONGEST_RUN >> random.u32(0..6);
    run(
        &mut Choices(|bound| random.u32(0..bound as u32) as usize),
        draws,
    )
}

/// The run that takes each of its choices from the next of `bytes`, for fuzzers and property tests.
pub fn run_bytes(bytes: &[u8]) -> Run {
    let mut rest = bytes.iter();
    let mut choices = Choices(|bound: usize| {
        let width = if bound > 256 { 2 } else { 1 };
        rest.by_ref()
            .take(width)
            .fold(0, |value, byte| value << 8 | usize::from(*byte))
            % bound
    });
    run(&mut choices, LONGEST_RUN.min(bytes.len() / 4))
}

/// Gives a number below its argument.
struct Choices<F>(F);

impl<F: FnMut(usize) -> usize> Choices<F> {
    fn below(&mut self, bound: usize) -> usize {
        self.0(bound)
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    fn of<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn among<T>(&mut self, mut options: impl ExactSizeIterator<Item = T>) -> Option<T> {
        let at = self.below(options.len().max(1));
        options.nth(at)
    }

    /// Any variant once in `odds`, and otherwise the default.
    fn unusual<T: VariantArray + Copy + Default>(&mut self, odds: usize) -> T {
        if self.one_in(odds) {
            self.of(T::VARIANTS)
        } else {
            T::default()
        }
    }
}

/// A kind of step, before its subject is chosen.
#[derive(Clone, Copy)]
enum Move {
    Open,
    Close,
    Restart,
    Disable,
    Wait,
    WaitForDeadline,
    Jump,
    /// The exit of a process that was closed or has died.
    Reap,
    Client(ClientVerb),
    Process(ProcessVerb),
    World(WorldVerb),
}

/// Each move with its usual weight. Those that are not `ESSENTIAL` are left out of half the runs,
/// since a race often needs some other things not to happen.
const ESSENTIAL: &[(Move, usize)] = &[
    (Move::Open, 4),
    (Move::Reap, 4),
    (Move::Process(ProcessVerb::Start), 8),
    (Move::Process(ProcessVerb::Reply), 16),
    (Move::Client(ClientVerb::Call), 8),
    (Move::Client(ClientVerb::Initialize), 2),
    (Move::Wait, 2),
];
const QUEUED: &[(Move, usize)] = &[
    (Move::Process(ProcessVerb::Read), 32),
    (Move::Process(ProcessVerb::Report), 32),
    (Move::Client(ClientVerb::Send), 24),
    (Move::Client(ClientVerb::Receive), 24),
];
const OPTIONAL: &[(Move, usize)] = &[
    (Move::Close, 1),
    (Move::Restart, 1),
    (Move::Disable, 1),
    (Move::WaitForDeadline, 2),
    (Move::Jump, 1),
    (Move::Client(ClientVerb::CallWrite), 2),
    (Move::Client(ClientVerb::List), 3),
    (Move::Client(ClientVerb::Subscribe), 2),
    (Move::Client(ClientVerb::Unsubscribe), 1),
    (Move::Client(ClientVerb::Ping), 1),
    (Move::Client(ClientVerb::Batch), 1),
    (Move::Client(ClientVerb::Garble), 1),
    (Move::Client(ClientVerb::Cancel), 3),
    (Move::Client(ClientVerb::Answer), 3),
    (Move::Client(ClientVerb::ChangeRoots), 2),
    (Move::Client(ClientVerb::ChangeFilter), 1),
    (Move::Client(ClientVerb::Release), 2),
    (Move::Process(ProcessVerb::Fail), 2),
    (Move::Process(ProcessVerb::Forget), 2),
    (Move::Process(ProcessVerb::Progress), 4),
    (Move::Process(ProcessVerb::Log), 2),
    (Move::Process(ProcessVerb::Elicit), 2),
    (Move::Process(ProcessVerb::ChangeTools), 2),
    (Move::Process(ProcessVerb::Update), 2),
    (Move::Process(ProcessVerb::Repeat), 1),
    (Move::Process(ProcessVerb::Babble), 1),
    (Move::Process(ProcessVerb::Hang), 1),
    (Move::Process(ProcessVerb::Wake), 4),
    (Move::Process(ProcessVerb::Crash), 1),
    (Move::Process(ProcessVerb::Exit), 1),
    (Move::World(WorldVerb::Timer), 1),
    (Move::World(WorldVerb::Settle), 2),
    (Move::World(WorldVerb::Configure), 1),
    (Move::World(WorldVerb::Drain), 1),
    (Move::World(WorldVerb::KillDaemon), 1),
];

/// What one run is inclined to do.
struct Mix {
    /// Each move, as often as its weight.
    moves: Vec<Move>,
    names: usize,
    /// One opening in this many differs from the plain one, in each respect.
    odds: [usize; 4],
    opened: Client,
}

fn run(choices: &mut Choices<impl FnMut(usize) -> usize>, draws: usize) -> Run {
    let setup = draw_setup(choices);
    let mut mix = Mix::draw(choices, setup);
    let ending = Action::World(choices.of(&[WorldVerb::FinishIdle, WorldVerb::FinishDrain]));
    let (mut world, mut actions, mut violation) = (World::new(setup), Vec::new(), None);
    for left in (0..=draws).rev() {
        let action = if left == 0 {
            Some(ending)
        } else {
            mix.propose(choices, &world, left)
        };
        if let Some(action) = action.filter(|action| world.allows(*action)) {
            actions.push(action);
            violation = world.apply(action).err();
            if violation.is_some() {
                break;
            }
        }
    }
    Run {
        script: Script { setup, actions },
        tally: world.tally().clone(),
        violation,
    }
}

fn draw_setup(choices: &mut Choices<impl FnMut(usize) -> usize>) -> Setup {
    let switches = Switch::VARIANTS
        .iter()
        .fold(Setup::default(), |setup, &switch| {
            let odds = match switch {
                Switch::Daemon | Switch::Queues | Switch::Enforce => 2,
                Switch::KillSwitch => 16,
                Switch::Untrusted => 128,
                _ => 4,
            };
            setup.turn(switch, choices.one_in(odds))
        });
    switches
        .set(Setting::Budget, choices.of(&[0, 0, 0, 1, 2, 3]))
        .set(Setting::Attempts, choices.of(&[3, 0, 1]))
        .set(Setting::DrainDelay, choices.of(&[30_000, 5000, 1000, 0]))
        .set(Setting::MaxIdle, choices.of(&[300_000, 10_000, 2000, 0]))
        .set(Setting::StartTimeout, choices.of(&[30_000, 5000]))
}

impl Mix {
    fn draw(choices: &mut Choices<impl FnMut(usize) -> usize>, setup: Setup) -> Self {
        let mut moves = Vec::new();
        let queued = QUEUED.iter().filter(|_| setup.has(Switch::Queues));
        for &(kind, weight) in ESSENTIAL.iter().chain(queued) {
            moves.extend(std::iter::repeat_n(kind, weight * choices.of(&[2, 1, 4])));
        }
        for &(kind, weight) in OPTIONAL {
            moves.extend(std::iter::repeat_n(
                kind,
                weight * choices.of(&[0, 0, 1, 2]),
            ));
        }
        Self {
            moves,
            names: 1 + choices.below(Server::COUNT),
            odds: [(); 4].map(|()| choices.of(&[255, 4, 1])),
            opened: 0,
        }
    }

    fn propose(
        &mut self,
        choices: &mut Choices<impl FnMut(usize) -> usize>,
        world: &World,
        left: usize,
    ) -> Option<Action> {
        let servers = &Server::VARIANTS[..self.names];
        Some(match choices.of(&self.moves) {
            Move::Open if world.clients().len() < MOST_CLIENTS_AT_ONCE => {
                self.opened = self.opened.checked_add(1)?;
                let opening = Opening {
                    session: self.opened - u8::from(choices.one_in(4)),
                    server: choices.of(servers),
                    config: choices.unusual(self.odds[0]),
                    scope: choices.unusual(self.odds[1]),
                    view: choices.unusual(self.odds[2]),
                    roots: choices
                        .one_in(self.odds[3])
                        .then(|| choices.of(VariantArray::VARIANTS)),
                };
                Action::Open(self.opened, opening)
            }
            Move::Open => return None,
            Move::Close => Action::Close(choices.among(world.clients())?),
            Move::Restart => Action::Restart(
                choices.of(servers),
                choices.one_in(4).then(|| choices.below(3) as u32),
            ),
            Move::Disable => Action::Disable(choices.of(servers)),
            Move::Wait => Action::Wait(choices.of(&DURATIONS)),
            Move::WaitForDeadline => Action::Wait(
                world
                    .time_to_deadline()?
                    .saturating_sub(choices.of(&[0, 0, 1])),
            ),
            Move::Jump => Action::Jump(choices.of(&DURATIONS)),
            Move::Reap => {
                let process = choices
                    .among(world.processes())
                    .filter(|process| world.is_ending(*process))?;
                Action::Process(process, ProcessVerb::Exit, 0)
            }
            Move::Client(verb) => {
                let pick = if verb == ClientVerb::Cancel {
                    choices.of(&[0, 0, 1, 2])
                } else {
                    0
                };
                Action::Client(choices.among(world.clients())?, verb, pick)
            }
            Move::Process(verb) => {
                let process = choices.among(world.processes())?;
                let jobs = if verb.picks_a_request() {
                    world.job_count(process)
                } else {
                    0
                };
                Action::Process(process, verb, choices.below(jobs.clamp(1, 8)) as u8)
            }
            // Little can happen after a drain, so it comes late.
            Move::World(WorldVerb::Drain) if left > 48 => return None,
            Move::World(verb) => Action::World(verb),
        })
    }
}
