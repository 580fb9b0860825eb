//! A run's end: faults stop, and the checkers see whether everything comes right.

use mcpool_core::hub::Event;

use super::World;
use super::processes::Spawned;
use crate::action::{ClientVerb, Millis, ProcessVerb};
use crate::fact::{Fact, Input, Milestone};
use crate::setup::Setting;

/// Longer than the longest wait before a reconnect, or after a failed start.
const TIME_TO_RECOVER: Millis = 31_000;
/// Longer than the hub remembers a failed start or a cancelled call.
const TIME_TO_FORGET: Millis = 600_000;

impl World {
    pub(super) fn settle(&mut self) {
        self.empty_queues();
        while self.is_sound() && self.each_process(ProcessVerb::Start, |_| true) {
            self.empty_queues();
        }
    }

    /// Everyone does what is owed, and then `time` passes in the same way.
    fn cooperate_for(&mut self, time: Millis) {
        let until = self.now + time;
        while self.is_sound() {
            self.settle();
            let has_moved = self.each_client(ClientVerb::Answer)
                || self.each_process(ProcessVerb::Reply, |_| true)
                || self.each_process(ProcessVerb::Exit, Spawned::is_ending);
            if !has_moved && !self.fire_timer_by(until) {
                break;
            }
        }
        self.now = until;
    }

    fn have_all(&mut self, verb: ClientVerb) {
        self.each_client(verb);
        self.cooperate_for(TIME_TO_RECOVER);
    }

    pub(super) fn finish(&mut self, by_drain: bool) {
        self.is_finished = true;
        self.each_process(ProcessVerb::Wake, |_| true);
        self.cooperate_for(TIME_TO_RECOVER);
        self.observe(Fact::Reached(Milestone::Healed));

        // Twice, for a client that is told to fall back.
        self.have_all(ClientVerb::Initialize);
        self.have_all(ClientVerb::Initialize);
        self.have_all(ClientVerb::Call);
        self.observe(Fact::Reached(Milestone::Reconnected));

        self.have_all(ClientVerb::Call);
        self.each_process(ProcessVerb::Update, |_| true);
        self.have_all(ClientVerb::List);
        self.observe(Fact::Reached(Milestone::Served));

        if by_drain {
            self.drain();
            self.cooperate_for(0);
        }
        self.each_client(ClientVerb::Release);
        if !by_drain {
            self.cooperate_for(self.setup.get(Setting::DrainDelay));
        }
        self.observe(Fact::Reached(Milestone::Emptied));
        self.step(Input::Routine, Event::Configure(Default::default()));
        // A failed start is remembered for longer the longer it took.
        self.cooperate_for(self.now + TIME_TO_FORGET);
        self.observe(Fact::Reached(Milestone::Forgotten));
        self.show_status();
    }
}
