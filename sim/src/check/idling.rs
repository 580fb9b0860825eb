//! No process is closed too early or too late.

use mcpool_core::pool::{ConnectionStatus, EntryState};

use super::{Ledger, Verdict};
use crate::action::{Millis, Process, Server};
use crate::fact::{Fact, Input, Status};
use crate::line::Id;
use crate::setup::{Setting, Switch};

const WEDGED_AFTER: Millis = 30_000;

#[derive(Clone, Default, Hash)]
pub(super) struct Checker {
    clocks: Vec<Clock>,
    /// Pings that have not been answered, with when each was sent.
    pings: Vec<(Process, u64, Millis)>,
    /// The processes that a timer closed in this step.
    expired: Vec<Process>,
}

/// The idle clock of a pooled entry that has been up.
#[derive(Clone, Hash)]
struct Clock {
    entry: (Server, u32),
    first_up: Millis,
    /// While an entry reconnects, acquires wait unseen. From then on only bounds are known.
    is_exact: bool,
    first_idle: Option<Millis>,
    in_use_since: Option<Millis>,
    idle_since: Option<Millis>,
}

impl Clock {
    /// The earliest and the latest moment to close, if it is idle.
    fn window(&self, ledger: &Ledger) -> Option<(Millis, Millis)> {
        let delayed = self.idle_since? + ledger.setup.get(Setting::DrainDelay);
        let capped = |from| delayed.min(from + ledger.setup.get(Setting::MaxIdle));
        Some(match self.first_idle.filter(|_| self.is_exact) {
            Some(first_idle) => (capped(first_idle), capped(first_idle)),
            None => (capped(self.first_up), delayed),
        })
    }

    fn fall_idle(&mut self, ledger: &Ledger) {
        let stretch = self
            .in_use_since
            .take()
            .map_or(0, |since| ledger.now - since);
        if stretch > ledger.setup.get(Setting::DrainDelay) {
            self.first_idle = None;
        }
        self.first_idle.get_or_insert(ledger.now);
        self.idle_since.get_or_insert(ledger.now);
    }
}

impl Checker {
    #[inline]
    pub fn check(&mut self, ledger: &Ledger, fact: &Fact) -> Verdict {
        match *fact {
            Fact::ToServer(process, line) if line.method == "ping" => {
                self.pings
                    .extend(Id::read(line.id).map(|id| (process, id.number, ledger.now)));
            }
            Fact::Input(Input::FromServer(process, Some(id))) => {
                self.pings.retain(|ping| (ping.0, ping.1) != (process, id))
            }
            Fact::Close(process) => {
                self.check_close(ledger, process)?;
                self.pings.retain(|ping| ping.0 != process);
                if ledger.input == Input::Timer {
                    self.expired.push(process);
                }
            }
            Fact::Status(status) => {
                self.check_expired(status)?;
                self.check_status(ledger, status)?;
            }
            Fact::DaemonDied => *self = Self::default(),
            _ => {}
        }
        Ok(())
    }

    fn check_close(&mut self, ledger: &Ledger, process: Process) -> Verdict {
        let record = ledger.process(process);
        let server = record.server;
        let is_ordered =
            matches!(ledger.input, Input::Restart(_, restarted) if restarted == server);
        let is_overdue =
            |ping: &(_, _, Millis)| ping.0 == process && ledger.now - ping.2 >= WEDGED_AFTER;
        let is_wedged = ledger.input == Input::Timer && self.pings.iter().any(is_overdue);
        if record.is_lost
            || ledger.is_draining
            || is_ordered
            || is_wedged
            || !ledger.is_settled(server)
        {
            return Ok(());
        }
        let Some(index) = record.entry else {
            let is_due = ledger.now - record.spawned_at >= ledger.setup.get(Setting::StartTimeout);
            require!(
                ledger.input != Input::Timer || is_due,
                "p{process} was closed while it had time to start"
            );
            return Ok(());
        };
        let mut users = ledger.at_hub().filter(|(_, user)| {
            (user.opening.server, user.seat) == (server, Some(index))
                && ledger.input != Input::CloseSession(user.opening.session)
        });
        if let Some((client, _)) = users.next() {
            // It may have been parked, which only the status shows.
            if ledger.setup.has(Switch::Parking) && ledger.input == Input::Timer {
                return Ok(());
            }
            return Err(format!("p{process} was closed while c{client} used it"));
        }
        if let Some(clock) = self
            .clocks
            .iter_mut()
            .find(|clock| clock.entry == (server, index))
        {
            clock.fall_idle(ledger);
            let early_by = clock
                .window(ledger)
                .map_or(0, |(earliest, _)| earliest.saturating_sub(ledger.now));
            require!(
                early_by == 0,
                "p{process} was closed {early_by} ms too early"
            );
        }
        Ok(())
    }

    /// Unlike the clocks, this holds even while a name's clients move between entries.
    fn check_expired(&mut self, status: &Status) -> Verdict {
        for process in self.expired.drain(..) {
            for (server, entry) in status.entries().filter(|(_, it)| it.pid == Some(process)) {
                require!(
                    entry.state != EntryState::Closing || entry.refs == 0,
                    "a timer closed entry {} of {server}, which has sessions",
                    entry.entry_index
                );
            }
        }
        Ok(())
    }

    fn check_status(&mut self, ledger: &Ledger, status: &Status) -> Verdict {
        let wakes_by = |latest| {
            status
                .next_deadline
                .is_some_and(|deadline| deadline <= latest)
        };
        let is_in_time =
            |latest| wakes_by(latest) && (ledger.input != Input::Timer || ledger.now < latest);
        for record in ledger
            .present()
            .filter(|record| !record.is_closed && record.entry.is_none())
        {
            let process = record.process;
            let is_up = status.entries().any(|(_, entry)| {
                entry.pid == Some(process) && entry.status == ConnectionStatus::Connected
            });
            let latest = record.spawned_at + ledger.setup.get(Setting::StartTimeout);
            require!(
                is_up || is_in_time(latest),
                "the start of p{process} does not time out when it should"
            );
        }
        for (server, entry) in status
            .entries()
            .filter(|(server, _)| ledger.is_settled(*server))
        {
            let (index, is_up) = (
                entry.entry_index,
                entry.status == ConnectionStatus::Connected,
            );
            require!(
                entry.pooled || !is_up || entry.refs > 0,
                "unpooled entry {index} of {server} outlives its lease"
            );
            if is_up
                && entry.pooled
                && self
                    .clocks
                    .iter()
                    .all(|clock| clock.entry != (server, index))
            {
                self.clocks.push(Clock {
                    entry: (server, index),
                    first_up: ledger.now,
                    is_exact: true,
                    first_idle: None,
                    in_use_since: None,
                    idle_since: None,
                });
            }
            let Some(clock) = self
                .clocks
                .iter_mut()
                .find(|clock| clock.entry == (server, index))
            else {
                continue;
            };
            if !is_up {
                (clock.is_exact, clock.idle_since) = (false, None);
            } else if entry.refs > 0 {
                clock.in_use_since.get_or_insert(ledger.now);
                clock.idle_since = None;
            } else {
                clock.fall_idle(ledger);
                let closes = clock
                    .window(ledger)
                    .is_some_and(|(_, latest)| is_in_time(latest));
                require!(
                    closes,
                    "idle entry {index} of {server} does not close when it should"
                );
            }
        }
        self.clocks.retain(|clock| {
            status
                .entries()
                .any(|(server, entry)| (server, entry.entry_index) == clock.entry)
        });
        Ok(())
    }
}
