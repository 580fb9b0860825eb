//! A run as people read it: as text, or as a Mermaid sequence diagram.

use std::fmt::{self, Display, Write};

use mcpool_core::Time;
use mcpool_core::hub::EntryEventKind;
use mcpool_core::pool::record::Step;

use crate::action::{Millis, Process};
use crate::fact::{Fact, Input, Status};
use crate::line::Line;

const POOL: &str = "pool";
const HOST: &str = "host";

/// What happened in each step of a run.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    rows: Vec<(Millis, Row)>,
    /// The last status that was shown.
    status: String,
}

#[derive(Clone, Debug)]
enum Row {
    Step(String),
    Arrow {
        from: String,
        to: String,
        text: String,
    },
    Note(String),
}

impl Trace {
    /// The steps of a live pool's record.
    pub(crate) fn of_record(steps: &[Step]) -> Self {
        let mut trace = Self::default();
        for step in steps {
            let now = step.at.since(Time::ZERO).as_millis() as Millis;
            let event = step.event.to_string();
            trace.arrow(now, party(&event), POOL, &event);
            for command in &step.commands {
                trace.arrow(now, POOL, party(command), command);
            }
        }
        trace
    }

    pub(crate) fn begin(&mut self, now: Millis, step: String) {
        self.rows.push((now, Row::Step(step)));
    }

    fn arrow(&mut self, now: Millis, from: impl Display, to: impl Display, text: impl Display) {
        self.rows.push((
            now,
            Row::Arrow {
                from: from.to_string(),
                to: to.to_string(),
                text: text.to_string(),
            },
        ));
    }

    fn note(&mut self, now: Millis, text: impl Display) {
        self.rows.push((now, Row::Note(text.to_string())));
    }

    pub(crate) fn add_server_line(&mut self, now: Millis, process: Process, line: &Line) {
        self.arrow(now, format!("p{process}"), POOL, describe(line));
    }

    pub(crate) fn add(&mut self, now: Millis, fact: &Fact) {
        let (c, p) = (
            |client| format!("c{client}"),
            |process| format!("p{process}"),
        );
        match *fact {
            Fact::Sent(tag, kind, _) => {
                self.arrow(now, c(tag.client), POOL, format!("{kind} {tag}"))
            }
            Fact::Cancelled(tag) => self.arrow(now, c(tag.client), POOL, format!("cancel {tag}")),
            Fact::RootsChanged(client, root) => {
                self.arrow(now, c(client), POOL, format!("has {root}"))
            }
            Fact::FilterChanged(client, view) => {
                self.arrow(now, c(client), POOL, format!("sees {view}"))
            }
            Fact::Received(client, line) => self.arrow(now, POOL, c(client), describe(line)),
            Fact::Input(Input::Open { client, resumes }) => self.arrow(
                now,
                c(client),
                POOL,
                if resumes { "resume" } else { "acquire" },
            ),
            Fact::Input(Input::Release(client)) => self.arrow(now, c(client), POOL, "release"),
            Fact::Input(Input::CloseSession(session)) => {
                self.arrow(now, HOST, POOL, format!("close session s{session}"))
            }
            Fact::Input(Input::Spawned(process)) => self.arrow(now, p(process), POOL, "started"),
            Fact::Input(Input::Lost(process)) => self.arrow(now, p(process), POOL, "lost"),
            Fact::Input(Input::Gone(process)) => self.arrow(now, p(process), POOL, "gone"),
            Fact::Input(Input::Restart(_, server)) => {
                self.arrow(now, HOST, POOL, format!("restart {server}"))
            }
            Fact::Input(Input::Drain(_)) => self.arrow(now, HOST, POOL, "drain"),
            Fact::Spawn(process, server, config, _) => {
                self.arrow(now, POOL, p(process), format!("spawn {server} {config}"))
            }
            Fact::ToServer(process, line) => self.arrow(now, POOL, p(process), describe(line)),
            Fact::Close(process) => self.arrow(now, POOL, p(process), "close"),
            Fact::Kill(process) => self.arrow(now, POOL, p(process), "kill"),
            Fact::Ready(client) => self.arrow(now, POOL, c(client), "ready"),
            Fact::Ended(client, error) => {
                self.arrow(now, POOL, c(client), format!("ended: {error}"))
            }
            Fact::Entry(server, event) => {
                let what = match &event.kind {
                    EntryEventKind::Disconnected { reason } => format!("disconnected: {reason}"),
                    EntryEventKind::Failed { .. } => "failed".into(),
                    EntryEventKind::Reconnected => "reconnected".into(),
                    _ => "changed a list".into(),
                };
                self.arrow(
                    now,
                    POOL,
                    HOST,
                    format!("{server}[{}] {what}", event.entry_index),
                );
            }
            Fact::Budget(event) => self.arrow(now, POOL, HOST, format!("budget {event:?}")),
            Fact::Asks(server) => self.note(now, format!("{server} asks, and is no longer shared")),
            Fact::Restarted(_, result) => self.arrow(
                now,
                POOL,
                HOST,
                if result.restarted() {
                    "restarted"
                } else {
                    "not restarted"
                },
            ),
            Fact::Drained(_, report) => {
                let text = format!(
                    "drained {}, forced {}, errors {}",
                    report.drained,
                    report.forced,
                    report.errors.len()
                );
                self.arrow(now, POOL, HOST, text);
            }
            Fact::Status(status) => {
                let status = summarize(status);
                if status != self.status {
                    self.note(now, &status);
                    self.status = status;
                }
            }
            Fact::DaemonDied => self.note(now, "the daemon dies"),
            Fact::Reached(milestone) => self.note(now, milestone),
            Fact::Opened(..)
            | Fact::Left(_)
            | Fact::Input(_)
            | Fact::ToClient(_)
            | Fact::ToolsChanged(..) => {}
        }
    }

    /// The trace as a Mermaid sequence diagram.
    pub fn mermaid(&self) -> String {
        let mut parties = vec![POOL];
        let mut body = String::new();
        for (_, row) in &self.rows {
            let line = match row {
                Row::Step(step) if step.starts_with("wait") || step.starts_with("jump") => {
                    format!("Note over {POOL}: {}", escape(step))
                }
                Row::Step(_) => continue,
                Row::Note(text) => format!("Note over {POOL}: {}", escape(text)),
                Row::Arrow { from, to, text } => {
                    parties.extend([from.as_str(), to]);
                    format!("{from}->>{to}: {}", escape(text))
                }
            };
            writeln!(body, "    {line}").expect("a string has room");
        }
        parties.sort_by_key(|party| {
            (
                party.starts_with('p'),
                *party != POOL,
                *party != HOST,
                party.len(),
                *party,
            )
        });
        parties.dedup();
        let parties: String = parties
            .iter()
            .map(|party| format!("    participant {party}\n"))
            .collect();
        format!("sequenceDiagram\n{parties}{body}")
    }
}

impl Display for Trace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows.iter().try_for_each(|(now, row)| {
            let time = format!("{}.{:03}", now / 1000, now % 1000);
            match row {
                Row::Step(step) => writeln!(out, "{step}"),
                Row::Arrow { from, to, text } => {
                    writeln!(out, "{time:>9}  {from:>4} -> {to:<4}  {text}")
                }
                Row::Note(text) => writeln!(out, "{time:>9}  ({text})"),
            }
        })
    }
}

/// The process that a line of a record is about, or else the host.
fn party(line: &str) -> String {
    let spawn = line
        .split(' ')
        .nth(1)
        .and_then(|field| field.strip_prefix("spawn="));
    spawn.map_or(HOST.into(), |spawn| format!("p{spawn}"))
}

/// Mermaid reads these characters as syntax, and takes them as numbered entities.
fn escape(text: &str) -> String {
    let shown = |c| match c {
        '#' | ';' | '<' | '>' | '%' => format!("#{};", u32::from(c)),
        _ => c.to_string(),
    };
    text.chars().map(shown).collect()
}

fn describe(line: &Line) -> String {
    let what = match (line.method, line.code) {
        ("", Some(code)) => format!("error {code}"),
        ("", None) if line.id.is_empty() => "a line that is not JSON".into(),
        ("", None) => "result".into(),
        (method, _) => method.trim_start_matches("notifications/").into(),
    };
    let is_list = line.method.is_empty();
    let details = [
        Some(what),
        (!line.id.is_empty()).then(|| format!("id={}", line.id)),
        line.cancels.map(|id| format!("id={}", id.number)),
        line.tag.map(|tag| format!("for {tag}")),
        line.root.map(|root| root.to_string()),
        line.edition
            .map(|(process, version)| format!("p{process}v{version}")),
        (is_list && line.names_read).then(|| "read".into()),
        line.names_write.then(|| "write".into()),
    ];
    details.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn summarize(status: &Status) -> String {
    let entries = status.entries().map(|(server, entry)| {
        format!(
            "{server}[{}] {:?} refs={}",
            entry.entry_index, entry.state, entry.refs
        )
        .to_lowercase()
    });
    let mut parts: Vec<_> = entries.collect();
    if parts.is_empty() {
        parts.push("no entry".into());
    }
    parts.extend(
        status
            .budget
            .limit
            .map(|limit| format!("slots {}/{limit}", status.budget.reserved.len())),
    );
    parts.join(", ")
}
