//! Counts what a run has done, and how often it reached the states in which races hide.

use mcpool_core::hub::EntryEventKind;
use mcpool_core::pool::BudgetEvent;
use mcpool_core::{AcquireError, Cause};
use strum::{Display, EnumString, VariantArray};

use crate::action::words;
use crate::check::{Ledger, Progress};
use crate::fact::{Fact, Input};
use crate::line::Line;
use crate::setup::Switch;

words! {
    /// A state that random runs must go on reaching, or they test less than they seem to.
    #[expect(missing_docs, reason = "each name says what was reached")]
    enum Rare {
        SessionClosedWhileAcquiring,
        AcquireDropped,
        AcquireBesideClosingProcess,
        StartTimedOut,
        StartSucceededAfterClose,
        OldProcessGoneAfterNewOne,
        CloseIgnored,
        DrainDuringStart,
        DrainDuringRestart,
        DrainGaveUp,
        RestartsOverlapped,
        BudgetWarned,
        BudgetRefused,
        Reconnected,
        Evicted,
        Wedged,
        CallInterrupted,
        CallTimedOut,
        ReplyToCancelledCall,
        ToolsChangeAnnounced,
        UpdateDelivered,
        ElicitationDelivered,
        ElicitationRefused,
        ClientMoved,
        LobbyAdopted,
        RootsChangedInPlace,
        Resumed,
        StateLost,
        Parked,
        AnsweredFromMemory,
        FellBack,
        UpdateOnStream,
    }
}

/// The totals of one or more runs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Actions applied.
    pub steps: u64,
    /// Inputs to the hub and the shims.
    pub events: u64,
    /// A hash of every action, command and line.
    pub digest: u64,
    reached: [u64; Rare::VARIANTS.len()],
}

impl Tally {
    /// Each rare state, with how often it was reached.
    pub fn rare_states(&self) -> impl Iterator<Item = (Rare, u64)> {
        Rare::VARIANTS.iter().copied().zip(self.reached)
    }

    /// Adds a later run.
    pub fn add(&mut self, run: &Self) {
        self.steps += run.steps;
        self.events += run.events;
        self.digest = self.digest.rotate_left(5).wrapping_add(run.digest);
        self.reached
            .iter_mut()
            .zip(run.reached)
            .for_each(|(total, count)| *total += count);
    }

    pub(crate) fn count(&mut self, ledger: &Ledger, fact: &Fact) {
        if let Some(rare) = classify(ledger, fact) {
            self.reached[rare as usize] += 1;
        }
    }
}

fn classify(ledger: &Ledger, fact: &Fact) -> Option<Rare> {
    let is_acquiring = |client| !ledger.is_daemon() && !ledger.client(client).is_ready;
    Some(match *fact {
        Fact::Input(input) => return classify_input(ledger, input),
        Fact::Ended(client, AcquireError::SessionClosed)
            if is_acquiring(client) && matches!(ledger.input, Input::CloseSession(_)) =>
        {
            Rare::SessionClosedWhileAcquiring
        }
        Fact::Close(process)
            if ledger.input == Input::Timer && ledger.process(process).entry.is_none() =>
        {
            Rare::StartTimedOut
        }
        Fact::Close(process)
            if ledger.input == Input::Timer
                && ledger.at_hub().any(|(_, user)| {
                    user.opening.server == ledger.process(process).server
                        && user.seat == ledger.process(process).entry
                })
                && !ledger.process(process).was_called =>
        {
            Rare::Parked
        }
        Fact::Kill(_) => Rare::CloseIgnored,
        Fact::Drained(_, report) if !report.errors.is_empty() => Rare::DrainGaveUp,
        Fact::Budget(BudgetEvent::Warning { .. }) => Rare::BudgetWarned,
        Fact::Budget(BudgetEvent::RefusedBatch { .. }) => Rare::BudgetRefused,
        Fact::Entry(_, event) => match event.kind {
            EntryEventKind::Reconnected => Rare::Reconnected,
            EntryEventKind::Failed { .. } => Rare::Evicted,
            EntryEventKind::Disconnected {
                reason: Cause::Wedged,
            } => Rare::Wedged,
            _ => return None,
        },
        Fact::Received(_, line)
            if line
                .edition
                .is_some_and(|(by, _)| ledger.present().all(|record| record.process != by))
                && ledger.setup.has(Switch::Parking) =>
        {
            Rare::AnsweredFromMemory
        }
        Fact::Received(_, line) => match (line.code, line.method) {
            (Some(-32601), _) => Rare::FellBack,
            (_, "notifications/resources/updated") if line.is_on_stream => Rare::UpdateOnStream,
            (Some(-31001), _) => Rare::CallInterrupted,
            (Some(-31003), _) => Rare::StateLost,
            (Some(-31004), _) => Rare::CallTimedOut,
            (_, "notifications/tools/list_changed") => Rare::ToolsChangeAnnounced,
            (_, "notifications/resources/updated") => Rare::UpdateDelivered,
            (_, "elicitation/create") => Rare::ElicitationDelivered,
            _ => return None,
        },
        Fact::ToServer(_, &Line { code, method, .. }) => match method {
            "" if code == Some(-31008) && matches!(ledger.input, Input::Timer) => {
                Rare::ElicitationRefused
            }
            "notifications/initialized" if matches!(ledger.input, Input::FromClient(_)) => {
                Rare::LobbyAdopted
            }
            "notifications/roots/list_changed" => Rare::RootsChangedInPlace,
            _ => return None,
        },
        Fact::Status(status)
            if status.seats.iter().any(|(client, index)| {
                ledger
                    .client(*client)
                    .seat
                    .is_some_and(|before| before != *index)
            }) =>
        {
            Rare::ClientMoved
        }
        _ => return None,
    })
}

fn classify_input(ledger: &Ledger, input: Input) -> Option<Rare> {
    let of = |server| {
        ledger
            .present()
            .filter(move |record| record.server == server)
    };
    let (rare, is_reached) = match input {
        Input::Release(client) => (
            Rare::AcquireDropped,
            !ledger.is_daemon() && !ledger.client(client).is_ready,
        ),
        Input::Open { resumes: true, .. } => (Rare::Resumed, true),
        Input::Open { client, .. } => (
            Rare::AcquireBesideClosingProcess,
            of(ledger.client(client).opening.server).any(|record| record.is_closed),
        ),
        Input::Spawned(process) => (
            Rare::StartSucceededAfterClose,
            ledger.process(process).is_closed,
        ),
        Input::Gone(process) => {
            let old = ledger.process(process);
            (
                Rare::OldProcessGoneAfterNewOne,
                of(old.server).any(|new| new.process > process && new.config == old.config),
            )
        }
        Input::Drain(_) if !ledger.restarts.is_empty() => (Rare::DrainDuringRestart, true),
        Input::Drain(_) => (
            Rare::DrainDuringStart,
            ledger
                .present()
                .any(|record| record.entry.is_none() && !record.is_closed),
        ),
        Input::Restart(_, server) => (
            Rare::RestartsOverlapped,
            ledger.restarts.iter().any(|(_, other)| *other == server),
        ),
        Input::FromServer(process, Some(id)) => {
            let call = ledger
                .process(process)
                .calls
                .iter()
                .find(|(other, _)| *other == id);
            (
                Rare::ReplyToCancelledCall,
                call.is_some_and(|(_, tag)| ledger.request(*tag).progress == Progress::Cancelled),
            )
        }
        _ => return None,
    };
    is_reached.then_some(rare)
}
