//! One log level at the server, and one for each session.

use alloc::format;
use alloc::vec::Vec;
use core::mem::replace;

use super::admission::invalid_params;
use super::{Command, Effect, Errand, Router};
use crate::ClientId;
use crate::message::{Answer, Message, RawId};

/// From most to least verbose, as JSON.
const LEVELS: [&str; 8] = [
    r#""debug""#,
    r#""info""#,
    r#""notice""#,
    r#""warning""#,
    r#""error""#,
    r#""critical""#,
    r#""alert""#,
    r#""emergency""#,
];

/// What a session that never set a level is taken to want, so that another's cannot silence it.
const USUAL_LEVEL: u8 = 1;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Levels {
    /// How many seats want each level.
    wanted: [u32; LEVELS.len()],
    unset: u32,
    pub(super) at_server: Option<u8>,
}

impl Levels {
    pub(super) fn count(&mut self, level: Option<u8>) -> &mut u32 {
        level
            .and_then(|level| self.wanted.get_mut(usize::from(level)))
            .unwrap_or(&mut self.unset)
    }

    /// The level that the server should have, if it needs one.
    fn needed(&self) -> Option<u8> {
        let wanted = (0..)
            .zip(self.wanted)
            .find(|(_, count)| *count > 0)
            .map(|(level, _)| level);
        let usual = wanted
            .or(self.at_server)
            .filter(|_| self.unset > 0)
            .map(|_| USUAL_LEVEL);
        wanted.into_iter().chain(usual).min()
    }
}

fn level_of(message: &Message) -> Option<u8> {
    let level = message.get(&["level"])?;
    (0..)
        .zip(LEVELS)
        .find(|(_, known)| *known == level)
        .map(|(rank, _)| rank)
}

impl Router {
    /// Records the session's level, and gives the one to ask of the server in its place.
    pub(super) fn set_level(
        &mut self,
        client: ClientId,
        request: &Message,
        out: &mut Vec<Command>,
    ) -> Result<(Effect, RawId), Answer> {
        let known = || {
            invalid_params(format!(
                "the log level must be one of {}",
                LEVELS.join(", ")
            ))
        };
        let level = level_of(request).ok_or_else(known)?;
        let before = self.replace_level(client, Some(level), out);
        if self.is_parked() {
            return Err(Answer::empty());
        }
        let needed = self.levels.needed().unwrap_or(level);
        self.levels.at_server = Some(needed);
        Ok((
            Effect::SetsLevel(before),
            RawId::from_json(LEVELS[usize::from(needed)]),
        ))
    }

    pub(super) fn undo_level(
        &mut self,
        client: ClientId,
        before: Option<u8>,
        out: &mut Vec<Command>,
    ) {
        self.replace_level(client, before, out);
        self.levels.at_server = None;
    }

    fn replace_level(
        &mut self,
        client: ClientId,
        level: Option<u8>,
        out: &mut Vec<Command>,
    ) -> Option<u8> {
        let before = replace(&mut self.seat(client).interests.level, level);
        *self.levels.count(before) -= 1;
        *self.levels.count(level) += 1;
        out.push(Command::InterestsChanged(client));
        before
    }

    pub(super) fn sync_level(&mut self, out: &mut Vec<Command>) {
        let needed = self.levels.needed().filter(|_| self.is_initialized());
        if let Some(level) = needed.filter(|_| needed != self.levels.at_server) {
            self.levels.at_server = needed;
            let params = format!(r#"{{"level":{}}}"#, LEVELS[usize::from(level)]);
            self.send_errand(Errand::Tidy, "logging/setLevel", &params, out);
        }
    }

    pub(super) fn wants_log(&self, client: ClientId, notice: &Message) -> bool {
        let wanted = self
            .seats
            .get(&client)
            .and_then(|seat| seat.interests.level);
        wanted
            .zip(level_of(notice))
            .is_none_or(|(wanted, level)| level >= wanted)
    }
}
