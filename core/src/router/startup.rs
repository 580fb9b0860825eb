//! A connection's beginning and end.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::{replace, take};
use core::time::Duration;

use super::{Command, Company, DISCOVER, Errand, Fate, METHOD_NOT_FOUND, Router, Stage, reply};
use crate::message::{Answer, Frame, Kind, Message, json};
use crate::{CallError, Cause, Key, Roots, Time, Transport};

/// How long `server/discover` may go unanswered before a ping shows whether the server is reading.
const NUDGE_AFTER: Duration = Duration::from_secs(1);
/// How long its answer may lag behind that ping's.
pub(super) const LAST_CHANCE: Duration = Duration::from_millis(500);
/// The error by which a server of the stateless era refuses a version.
const UNSUPPORTED_VERSION: &str = "-32022";

impl Router {
    pub(super) fn open(&mut self, out: &mut Vec<Command>) {
        if !matches!(self.stage, Stage::Closed | Stage::Parked) {
            return;
        }
        self.stage = Stage::Handshake;
        self.cache.invalidate();
        self.lists.iter_mut().for_each(|list| list.reconnect());
        if self.is_stateless() {
            self.send_errand(Errand::Discover, DISCOVER, "{}", out);
            // Over HTTP each request gets an answer of its own, in any order.
            if self.key.launch.transport != Transport::Http {
                self.silence_check = Some(self.now + NUDGE_AFTER);
            }
            return;
        }
        let profile = &self.key.profile;
        let params = format!(
            r#"{{"protocolVersion":{},"capabilities":{},"clientInfo":{}}}"#,
            json::quote(&profile.version),
            profile.capabilities,
            profile.client_info(),
        );
        self.send_errand(Errand::Initialize, "initialize", &params, out);
    }

    pub(super) fn greeted(&mut self, outcome: Result<Message, CallError>, out: &mut Vec<Command>) {
        let message = match outcome {
            Ok(message) if message.kind() == Kind::Success && message.body().starts_with('{') => {
                message
            }
            refusal => {
                let is_stateless_only = matches!(
                    code_of(&refusal),
                    Some(UNSUPPORTED_VERSION | METHOD_NOT_FOUND)
                );
                let cause = if is_stateless_only {
                    Cause::OtherEra
                } else {
                    Cause::Refused
                };
                return out.push(Command::Broken(cause(describe_refusal(&refusal))));
            }
        };
        self.greeting = Some(message.body().into());
        if self.key.profile.roots == Roots::Pending {
            self.stage = Stage::Lobby;
            return out.push(Command::Connected);
        }
        self.stage = Stage::Discovery;
        self.initialize(out);
        self.finish_discovery(out);
    }

    pub(super) fn discovered(
        &mut self,
        outcome: Result<Message, CallError>,
        out: &mut Vec<Command>,
    ) {
        self.silence_check = None;
        self.greeting = Some(match &outcome {
            Ok(reply)
                if reply.kind() == Kind::Success && reply.get(&["supportedVersions"]).is_some() =>
            {
                reply.body().into()
            }
            // It has the era, in versions other than ours. Its clients will agree on one with it.
            _ if code_of(&outcome) == Some(UNSUPPORTED_VERSION) && !self.options.discover => {
                "{}".into()
            }
            _ => return out.push(Command::Broken(Cause::OtherEra(describe_refusal(&outcome)))),
        });
        self.stage = Stage::Discovery;
        self.listen_for_list_changes(out);
        self.fetch_needed_lists(out);
        self.finish_discovery(out);
    }

    /// A server that answers a later ping, and not the probe, ignores what it does not know.
    pub(super) fn check_silence(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        if self.silence_check.take_if(|at| *at <= now).is_none() {
            return;
        }
        if take(&mut self.was_nudged) {
            out.push(Command::Broken(Cause::OtherEra(
                "it ignores server/discover".into(),
            )));
        } else {
            self.send_errand(Errand::Nudge, "ping", "{}", out);
        }
    }

    /// The server is known to be reading, so silence until `at` means that it ignores the probe.
    pub(super) fn limit_probe(&mut self, at: Time) {
        if self.is_probing() && !replace(&mut self.was_nudged, true) {
            self.silence_check = Some(at);
        }
    }

    /// Ends the handshake, and restores what sessions had set up on an earlier connection.
    fn initialize(&mut self, out: &mut Vec<Command>) {
        self.send(Frame::notification("initialized"), out);
        self.hold_for_roots(out);
        self.restore_interests(out);
        self.fetch_needed_lists(out);
    }

    /// Restores on a new HTTP session what was set up on the one that expired.
    pub(super) fn renew(&mut self, out: &mut Vec<Command>) {
        if self.is_initialized() {
            self.withdraw_asks(out);
            self.tasks = Default::default();
            self.restore_interests(out);
            self.lists.iter_mut().for_each(|list| list.renew());
            self.fetch_needed_lists(out);
        }
    }

    pub(super) fn finish_discovery(&mut self, out: &mut Vec<Command>) {
        let waits = self.options.discover && self.lists.iter().any(|list| list.is_being_fetched());
        if self.stage == Stage::Discovery && !waits {
            self.stage = Stage::Running;
            self.plan_parking();
            out.push(Command::Connected);
        }
    }

    pub(super) fn rekey(&mut self, key: Arc<Key>, out: &mut Vec<Command>) {
        self.key = key;
        if self.stage == Stage::Lobby {
            self.stage = Stage::Running;
            self.plan_parking();
            self.initialize(out);
        } else if self.is_parked() {
            // What it remembers was listed under the old roots.
            self.stage = Stage::Closed;
            self.demand(out);
        } else if self.is_initialized() && !self.is_stateless() {
            self.lists.iter_mut().for_each(|list| list.doubt());
            self.send(Frame::notification("roots/list_changed"), out);
            self.hold_for_roots(out);
        }
    }

    pub(super) fn park(&mut self, out: &mut Vec<Command>) {
        // Nothing is open, or the server would not have been parkable.
        self.close(&CallError::Released, out);
        if self.greeting.is_some() {
            self.stage = Stage::Parked;
        }
    }

    pub(super) fn close(&mut self, error: &CallError, out: &mut Vec<Command>) {
        // Requests that wait for a reconnect go on waiting when one attempt fails.
        let was_running = self.stage == Stage::Running;
        self.stage = Stage::Closed;
        for fate in take(&mut self.sent).into_values() {
            if let Fate::Forward(call) = fate {
                self.retire_call(&call, None);
                reply(call.client, call.id, Answer::Failed(error.clone()), out);
            }
        }
        for client in self.seats.sorted_keys() {
            self.seat(client).open.clear();
            if was_running {
                self.drop_waiting(client, Some(error), out);
            }
        }
        for (client, id) in self.stop_listening(|_| true, out) {
            reply(client, id, Answer::Failed(error.clone()), out);
        }
        self.withdraw_asks(out);
        self.abandoned.clear();
        self.callers = Company::Nobody;
        self.lists.iter_mut().for_each(|list| list.disconnect());
        self.roots.disconnect(was_running);
        self.tasks = Default::default();
        self.turns.disconnect();
        (
            self.probe,
            self.silence_check,
            self.was_nudged,
            self.parking.at,
        ) = (None, None, false, None);
    }
}

fn code_of(outcome: &Result<Message, CallError>) -> Option<&str> {
    outcome
        .as_ref()
        .ok()
        .filter(|reply| reply.kind() == Kind::Failure)?
        .get(&["code"])
}

/// Why a start cannot go on, given the reply that says so.
pub(super) fn describe_refusal(outcome: &Result<Message, CallError>) -> String {
    match outcome {
        Ok(message) if message.kind() == Kind::Failure => {
            let text = message.get_string(&["message"]).unwrap_or_default();
            format!("{text} (code {})", code_of(outcome).unwrap_or("none"))
        }
        Ok(_) => "its result is not what MCP describes".into(),
        Err(error) => error.to_string(),
    }
}
