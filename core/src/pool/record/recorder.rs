//! Keeping the latest events of a live pool.

use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use super::{Record, Step};
use crate::Time;
use crate::pool::{Command, Event, Pool};

/// Steps a pool, and remembers its latest events.
///
/// It keeps two stretches, each of which begins with a copy of the pool. A stretch is never
/// shorter than the pool is large, so copying costs O(1) for each event.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    events: usize,
    /// The older one first.
    stretches: Vec<Stretch>,
}

#[derive(Clone, Debug)]
struct Stretch {
    checkpoint: Pool,
    /// Each event, with how many of `commands` are its own.
    events: Vec<(Time, Event, usize)>,
    commands: Vec<Command>,
}

impl Recorder {
    /// Keeps at least the last `events` events, and at most twice as many, unless the pool has
    /// more rows than that. With 0 it keeps and allocates nothing.
    pub fn new(events: usize) -> Self {
        let stretches = Vec::new();
        Self { events, stretches }
    }

    /// [`Pool::step`], on record. Every step of `pool` must go through here.
    pub fn step(&mut self, pool: &mut Pool, now: Time, event: Event, out: &mut Vec<Command>) {
        if self.events == 0 {
            return pool.step(now, event, out);
        }
        let stretch = self.stretch_with_room(pool);
        let before = out.len();
        pool.step(now, event.clone(), out);
        stretch.events.push((now, event, out.len() - before));
        stretch.commands.extend_from_slice(&out[before..]);
    }

    fn stretch_with_room(&mut self, pool: &Pool) -> &mut Stretch {
        // The last copy's size, because a growing pool would stay ahead of its stretch for ever.
        let is_full = |last: &Stretch| last.events.len() >= self.events.max(rows(&last.checkpoint));
        if self.stretches.last().is_none_or(is_full) {
            self.stretches.drain(..self.stretches.len() / 2);
            self.stretches.push(Stretch {
                checkpoint: pool.clone(),
                events: Vec::new(),
                commands: Vec::new(),
            });
        }
        self.stretches.last_mut().expect("there is one by now")
    }

    /// What is remembered. If that is nothing, the record is `pool` as it is now.
    pub fn record(&self, pool: &Pool) -> Record {
        let mut steps = Vec::new();
        for stretch in &self.stretches {
            let mut rest = &stretch.commands[..];
            for (at, event, count) in &stretch.events {
                let (own, later) = rest.split_at(*count);
                steps.push(Step::new(*at, event.clone(), own));
                rest = later;
            }
        }
        let first = self.stretches.first();
        let checkpoint = first.map_or(pool, |stretch| &stretch.checkpoint).clone();
        Record { checkpoint, steps }
    }
}

/// What a copy of the pool costs. A table is copied whole, with the room that it has spare.
fn rows(pool: &Pool) -> usize {
    pool.entries.capacity()
        + pool.leases.capacity()
        + pool.sessions.capacity()
        + pool.names.capacity()
}

/// A record decides nothing, so it is no part of the state.
impl Hash for Recorder {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}
