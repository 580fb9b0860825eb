//! Events as lines of a trace.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use super::fields::{Fields, Line};
use crate::pool::{Acquire, Event, Standing, Status, Target};

/// As a trace writes it.
impl fmt::Display for Event {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = match self {
            Self::OpenSession(session) => Line::new("open-session").field("session", session),
            Self::Acquire(acquire) => write_acquire(Line::new("acquire"), acquire),
            Self::AcquireAll(all) => all.iter().fold(Line::new("acquire-all"), write_acquire),
            Self::Release { lease, linger } => Line::new("release")
                .field("lease", lease)
                .field("linger", linger),
            Self::ReleaseSession(session) => Line::new("release-session").field("session", session),
            Self::Retire(entry) => Line::new("retire").field("entry", entry),
            Self::Demand(entry) => Line::new("demand").field("entry", entry),
            Self::Status(spawn, Status::Connected) => Line::new("connected").field("spawn", spawn),
            Self::Status(spawn, Status::Lost) => Line::new("lost").field("spawn", spawn),
            Self::Status(spawn, Status::Gone) => Line::new("gone").field("spawn", spawn),
            Self::Restart {
                ticket,
                name,
                index,
                standing,
            } => {
                let line = Line::new("restart")
                    .field("ticket", ticket)
                    .field("name", name)
                    .optional("index", *index);
                match standing {
                    Standing::Unknown => line,
                    Standing::Disabled => line.word("disabled"),
                    Standing::Configured(target) => write_target(line.word("configured"), target),
                }
            }
            Self::Drain { ticket, timeout } => Line::new("drain")
                .field("ticket", ticket)
                .seconds("timeout", Some(*timeout)),
            Self::AcquireParked(acquire) => write_acquire(Line::new("acquire-parked"), acquire),
            Self::Park(entry) => Line::new("park").field("entry", entry),
            Self::Timer => Line::new("timer"),
        };
        formatter.write_str(&line.0)
    }
}

pub(super) fn read(fields: &mut Fields<'_>) -> Result<Event, String> {
    Ok(match fields.word() {
        "open-session" => Event::OpenSession(fields.field("session")?),
        "acquire" => Event::Acquire(read_acquire(fields)?),
        "acquire-all" => {
            let mut all = Vec::new();
            while !fields.is_empty() {
                all.push(read_acquire(fields)?);
            }
            Event::AcquireAll(all)
        }
        "release" => Event::Release {
            lease: fields.field("lease")?,
            linger: fields.field("linger")?,
        },
        "release-session" => Event::ReleaseSession(fields.field("session")?),
        "retire" => Event::Retire(fields.field("entry")?),
        "demand" => Event::Demand(fields.field("entry")?),
        "connected" => Event::Status(fields.field("spawn")?, Status::Connected),
        "lost" => Event::Status(fields.field("spawn")?, Status::Lost),
        "gone" => Event::Status(fields.field("spawn")?, Status::Gone),
        "restart" => Event::Restart {
            ticket: fields.field("ticket")?,
            name: fields.field("name")?,
            index: fields.optional("index")?,
            standing: match fields.word() {
                "" => Standing::Unknown,
                "disabled" => Standing::Disabled,
                "configured" => Standing::Configured(read_target(fields)?),
                other => {
                    return Err(format!(
                        "expected `disabled` or `configured`, and found `{other}`"
                    ));
                }
            },
        },
        "drain" => Event::Drain {
            ticket: fields.field("ticket")?,
            timeout: fields.seconds("timeout")?,
        },
        "acquire-parked" => Event::AcquireParked(read_acquire(fields)?),
        "park" => Event::Park(fields.field("entry")?),
        "timer" => Event::Timer,
        other => {
            return Err(format!(
                "`{other}` is not an event. If a newer mcpool wrote the trace, read it with that one"
            ));
        }
    })
}

fn write_acquire(line: Line, acquire: &Acquire) -> Line {
    let Acquire {
        lease,
        session,
        target,
        adopt,
    } = acquire;
    let line = line.field("lease", lease).field("session", session);
    write_target(line, target).optional("adopt", *adopt)
}

fn read_acquire(fields: &mut Fields<'_>) -> Result<Acquire, String> {
    Ok(Acquire {
        lease: fields.field("lease")?,
        session: fields.field("session")?,
        target: read_target(fields)?,
        adopt: fields.optional("adopt")?,
    })
}

fn write_target(line: Line, target: &Target) -> Line {
    let Target {
        name,
        key,
        transport,
        private,
        start_timeout,
    } = target;
    line.field("name", name)
        .field("key", key)
        .field("transport", transport)
        .optional("private", private.then_some(true))
        .seconds("start-timeout", *start_timeout)
}

fn read_target(fields: &mut Fields<'_>) -> Result<Target, String> {
    Ok(Target {
        name: fields.field("name")?,
        key: fields.field("key")?,
        transport: fields.field("transport")?,
        private: fields.optional("private")?.unwrap_or(false),
        start_timeout: fields.optional_seconds("start-timeout")?,
    })
}
