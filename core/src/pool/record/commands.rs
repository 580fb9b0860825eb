//! Commands as lines of a trace. A replay compares this text, so it is part of the format.

use core::fmt;

use super::fields::Line;
use crate::pool::{BudgetEvent, CloseReason, Command, EntryInfo, Notice, Refusal};

/// As a trace writes it.
impl fmt::Display for Command {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::Spawn { entry, spawn, key } => {
                let line = Line::new("spawn").field("spawn", spawn).field("key", key);
                write_entry(line, entry)
            }
            Self::Close {
                entry,
                spawn,
                reason,
            } => Line::new("close")
                .field("spawn", spawn)
                .field("entry", entry)
                .word(word_for(*reason)),
            Self::BornParked(entry, lease, key) => write_entry(
                Line::new("born-parked")
                    .field("lease", lease)
                    .field("key", key),
                entry,
            ),
            Self::Kill(spawn) => Line::new("kill").field("spawn", spawn),
            Self::Rekeyed(entry, key) => Line::new("rekey").field("entry", entry).field("key", key),
            Self::Removed(entry) => Line::new("remove").field("entry", entry),
            Self::Granted(lease, entry) => Line::new("grant")
                .field("lease", lease)
                .field("entry", entry),
            Self::Refused(lease, refusal) => {
                write_refusal(Line::new("refuse").field("lease", lease), refusal)
            }
            Self::Detached(lease) => Line::new("detach").field("lease", lease),
            Self::Emit(notice) => write_notice(Line::new("emit"), notice),
            Self::RestartBegan(ticket, entries) => Line::new("restart-began")
                .field("ticket", ticket)
                .field("entries", entries),
            Self::RestartSkipped(ticket, skip) => Line::new("restart-skipped")
                .field("ticket", ticket)
                .field("reason", skip),
            Self::Restarted {
                ticket,
                entry,
                took,
            } => {
                let verb = took.map_or("restart-failed", |_| "restarted");
                write_entry(Line::new(verb).field("ticket", ticket), entry).seconds("took", *took)
            }
            Self::Drained(ticket, report) => {
                let line = Line::new("drained")
                    .field("ticket", ticket)
                    .field("drained", &report.drained)
                    .field("forced", &report.forced);
                report.errors.iter().fold(line, |line, stuck| {
                    line.field("stuck", &(&stuck.server_name, stuck.entry_index))
                })
            }
        };
        formatter.write_str(&line.0)
    }
}

fn write_entry(line: Line, entry: &EntryInfo) -> Line {
    line.field("entry", &entry.id)
        .field("name", &entry.name)
        .field("index", &entry.index)
        .field("generation", &entry.generation)
}

fn word_for(reason: CloseReason) -> &'static str {
    match reason {
        CloseReason::Lost => "lost",
        CloseReason::TimedOut => "timed-out",
        CloseReason::Unused => "unused",
        CloseReason::Parked => "parked",
        CloseReason::Restart => "restart",
        CloseReason::Disabled => "disabled",
        CloseReason::Drain => "drain",
    }
}

fn write_refusal(line: Line, refusal: &Refusal) -> Line {
    match refusal {
        Refusal::Draining => line.word("draining"),
        Refusal::Untrusted => line.word("untrusted"),
        Refusal::SessionClosed => line.word("session-closed"),
        Refusal::Disabled => line.word("disabled"),
        Refusal::Budget { limit, reserved } => write_slots(line.word("budget"), *reserved, *limit),
        Refusal::Failed(entry) => line.word("failed").field("entry", entry),
    }
}

fn write_notice(line: Line, notice: &Notice) -> Line {
    match notice {
        Notice::Disconnected(entry) => write_entry(line.word("disconnected"), entry),
        Notice::Reconnected(entry) => write_entry(line.word("reconnected"), entry),
        Notice::Failed(entry) => write_entry(line.word("failed"), entry),
        Notice::Budget(BudgetEvent::Warning { reserved, limit }) => {
            write_slots(line.word("budget-warning"), *reserved, *limit)
        }
        Notice::Budget(BudgetEvent::RefusedBatch {
            servers,
            reserved,
            limit,
        }) => {
            let line = line.word("refused-batch").field("names", servers);
            write_slots(line, *reserved, *limit)
        }
    }
}

fn write_slots(line: Line, reserved: u32, limit: u32) -> Line {
    line.field("reserved", &reserved).field("limit", &limit)
}
