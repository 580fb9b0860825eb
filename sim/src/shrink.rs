//! Makes a failing script as short and plain as it can be, failing under the same checker.

use strum::VariantArray;

use crate::action::{Action, Opening, Process, WorldVerb};
use crate::check::Violation;
use crate::script::Script;
use crate::setup::{Setting, Setup, Switch};
use crate::world::World;

/// The smallest script that was found to fail under the checker of `violation`, as `script` does.
pub fn shrink(script: &Script, violation: &Violation) -> (Script, Violation) {
    let mut best = Best {
        script: script.clone(),
        violation: violation.clone(),
        spawned: Vec::new(),
    };
    best.attempt(script.clone());
    loop {
        let before = best.script.clone();
        best.simplify_setup();
        best.remove_stretches();
        best.simplify_steps();
        if best.script == before {
            best.remove_pairs();
        }
        if best.script == before {
            return (best.script, best.violation);
        }
    }
}

struct Best {
    script: Script,
    violation: Violation,
    /// How many spawns there had been before each step, and at the end.
    spawned: Vec<Process>,
}

impl Best {
    /// Keeps `candidate` if it fails, less the steps that could not happen or were not reached.
    fn attempt(&mut self, candidate: Script) -> bool {
        let mut world = World::new(candidate.setup);
        let (mut actions, mut spawned) = (Vec::new(), vec![0]);
        for action in candidate.actions {
            if !world.allows(action) {
                continue;
            }
            let outcome = world.apply(action);
            actions.push(action);
            spawned.push(world.spawn_count());
            if let Err(violation) = outcome {
                let is_same = violation.checker == self.violation.checker;
                if is_same {
                    *self = Self {
                        script: Script {
                            actions,
                            ..candidate
                        },
                        violation,
                        spawned,
                    };
                }
                return is_same;
            }
        }
        false
    }

    fn attempt_steps(&mut self, actions: Vec<Action>) -> bool {
        self.attempt(Script {
            setup: self.script.setup,
            actions,
        })
    }

    fn len(&self) -> usize {
        self.script.actions.len()
    }

    fn simplify_setup(&mut self) {
        let attempt = |best: &mut Self, setup| {
            setup != best.script.setup
                && best.attempt(Script {
                    setup,
                    ..best.script.clone()
                })
        };
        for &switch in Switch::VARIANTS {
            attempt(self, self.script.setup.turn(switch, false));
        }
        for &setting in Setting::VARIANTS {
            attempt(
                self,
                self.script
                    .setup
                    .set(setting, Setup::default().get(setting)),
            );
        }
    }

    fn remove_stretches(&mut self) {
        let mut width = self.len().div_ceil(2);
        while width > 0 {
            let mut from = 0;
            while from + width <= self.len() {
                if !self.remove(from, from + width) {
                    from += if width > 4 { width } else { 1 };
                }
            }
            width = if width > 4 { width / 2 } else { width - 1 };
        }
    }

    fn remove(&mut self, from: usize, to: usize) -> bool {
        let actions = &self.script.actions;
        let kept = [&actions[..from], &actions[to..]].concat();
        // The spawns of the removed steps may go with them, and later ones then get lower numbers.
        let (first, last) = (self.spawned[from], self.spawned[to]);
        let renumbered = kept.iter().filter_map(|action| match *action {
            Action::Process(process, verb, pick) if process > last => {
                Some(Action::Process(process - (last - first), verb, pick))
            }
            Action::Process(process, ..) if process > first => None,
            other => Some(other),
        });
        let settled = [
            &actions[..from],
            &[Action::World(WorldVerb::Settle)],
            &actions[to..],
        ]
        .concat();
        first < last && self.attempt_steps(renumbered.collect())
            || self.attempt_steps(kept)
            || to - from > 1 && self.attempt_steps(settled)
    }

    /// Some steps can go only together, such as a hang and its wake.
    fn remove_pairs(&mut self) {
        for second in 1..self.len() {
            for first in 0..second {
                let mut actions = self.script.actions.clone();
                actions.remove(second);
                actions.remove(first);
                if self.attempt_steps(actions) {
                    return;
                }
            }
        }
    }

    fn simplify_steps(&mut self) {
        let mut at = 0;
        while let Some(&action) = self.script.actions.get(at) {
            let is_simpler = simpler(action)
                .into_iter()
                .filter(|other| *other != action)
                .any(|other| {
                    let mut actions = self.script.actions.clone();
                    actions[at] = other;
                    self.attempt_steps(actions)
                });
            at += usize::from(!is_simpler);
        }
    }
}

fn simpler(action: Action) -> Vec<Action> {
    let plain = Opening::default();
    match action {
        Action::Open(client, opening) => [
            Opening {
                session: client,
                ..opening
            },
            Opening {
                server: plain.server,
                ..opening
            },
            Opening {
                config: plain.config,
                ..opening
            },
            Opening {
                scope: plain.scope,
                ..opening
            },
            Opening {
                view: plain.view,
                ..opening
            },
            Opening {
                roots: plain.roots,
                ..opening
            },
        ]
        .map(|opening| Action::Open(client, opening))
        .into(),
        Action::Client(client, verb, _) => vec![Action::Client(client, verb, 0)],
        // `settle` names no process, so it survives the removal of earlier spawns.
        Action::Process(process, verb, _) => vec![
            Action::Process(process, verb, 0),
            Action::World(WorldVerb::Settle),
        ],
        Action::Restart(server, _) => vec![Action::Restart(server, None)],
        Action::Jump(time) => vec![Action::Wait(time)],
        _ => Vec::new(),
    }
}
