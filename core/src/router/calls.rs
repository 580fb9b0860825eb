//! A session's requests on their way to the server, and how they end without a reply.

use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use core::time::Duration;

use super::queue::Waiting;
use super::tasks::{RELATED_TASK, TASKS_EXTENSION};
use super::{
    Call, Command, DISCOVER, Effect, Errand, Fate, LISTEN, ListKind, Listener, Router, Stage, reply,
};
use crate::ids::next;
use crate::message::json::{self, OtherCase, Unusable};
use crate::message::{Answer, Frame, Kind, Message, RawId, meta};
use crate::{CallError, ClientId, Filter, Time};

/// Some servers never answer a cancelled call, so it counts as open for only this long.
const ABANDONED_FOR: Duration = Duration::from_secs(300);

/// Whether a request may use or change a conversation's state in the server, as listing and
/// subscribing do not.
pub fn is_call(method: &str) -> bool {
    let is_setup = matches!(
        method,
        "initialize"
            | "ping"
            | DISCOVER
            | LISTEN
            | "logging/setLevel"
            | "resources/subscribe"
            | "resources/unsubscribe"
    );
    !is_setup && ListKind::listed_by(method).is_none()
}

/// What a request's reply will change, or the answer if it need not be sent.
pub(super) type Admission = Result<Effect, Answer>;

impl Router {
    pub(super) fn take_from_client(
        &mut self,
        client: ClientId,
        message: Message,
        out: &mut Vec<Command>,
    ) {
        if !self.seats.contains_key(&client) {
            return;
        }
        match message.kind() {
            Kind::Success | Kind::Failure => self.pass_answer(client, &message, out),
            Kind::Notification => match &*message.method() {
                "notifications/cancelled" => self.cancel(client, &message, out),
                "notifications/progress" => self.pass_ask_progress(client, &message, out),
                // With no id it cannot be refused, and a lax server would run it past the filter.
                "tools/call" | "prompts/get" => {}
                _ => {
                    // The server may act on it, and then holds state.
                    self.parking.is_forbidden |= self.callers == super::Company::Nobody;
                    self.demand(out);
                    self.enqueue(
                        client,
                        Waiting {
                            message,
                            deadline: None,
                        },
                        out,
                    );
                }
            },
            Kind::Request => self.take_request(client, message, out),
        }
    }

    fn take_request(&mut self, client: ClientId, request: Message, out: &mut Vec<Command>) {
        let deadline = self.key.launch.timeout.map(|timeout| self.now + timeout);
        self.timeout_check = self.timeout_check.or(deadline);
        let known = if self.is_stateless() {
            let answer = self.recall(client, &request);
            if let Some(kind) = ListKind::listed_by(&request.method()) {
                self.seat(client).recalled[kind as usize] =
                    self.is_parked() && matches!(answer, Some(Answer::Result(_)));
            }
            answer
        } else if let Some(kind) = ListKind::listed_by(&request.method()) {
            return self.request_list(client, kind, &request, deadline, out);
        } else if self.is_parked() && request.method() == "logging/setLevel" && self.logs() {
            // The level is set when the server is back, as after any reconnect.
            self.set_level(client, &request, out).err()
        } else {
            None
        };
        if let Some(answer) = known {
            return reply(client, request.id(), answer, out);
        }
        self.demand(out);
        self.enqueue(
            client,
            Waiting {
                message: request,
                deadline,
            },
            out,
        );
    }

    fn logs(&self) -> bool {
        self.greeting
            .as_ref()
            .is_some_and(|it| json::get(it, &["capabilities", "logging"]).is_some())
    }

    /// Something needs the server, so it is asked for if it is not there.
    pub(super) fn demand(&self, out: &mut Vec<Command>) {
        if matches!(self.stage, Stage::Closed | Stage::Parked) {
            out.push(Command::Demand);
        }
    }

    /// It is this message's turn.
    pub(super) fn dispatch(&mut self, client: ClientId, waiting: Waiting, out: &mut Vec<Command>) {
        let Waiting { message, deadline } = waiting;
        if message.kind() == Kind::Notification {
            return self.send(Frame::of(&message), out);
        }
        if self.is_stateless() && message.method() == LISTEN {
            return self.listen(client, &message, out);
        }
        let upstream = self.last_id + 1;
        let id = message.id();
        let (frame, call) = match self.prepare(client, &message, upstream, out) {
            Ok(prepared) => prepared,
            Err(answer) => return reply(client, id, answer, out),
        };
        next(&mut self.last_id);
        if is_call(&message.method()) {
            self.callers = self.callers.with(client);
            self.call_count += 1;
        }
        self.seat(client).open.insert((id, upstream));
        self.open_calls += 1;
        self.sent
            .insert(upstream, Fate::Forward(Call { deadline, ..call }));
        self.send(frame, out);
    }

    /// Checks a request, and patches it for the server. It sends nothing, so `upstream` stays free.
    fn prepare(
        &mut self,
        client: ClientId,
        message: &Message,
        upstream: u64,
        out: &mut Vec<Command>,
    ) -> Result<(Frame, Call), Answer> {
        let [meta, name, task, task_id] =
            pick(Some(message.body()), ["_meta", "name", "task", "taskId"])?;
        let [token, related, version, log_level, capabilities] = pick(
            meta,
            [
                "progressToken",
                RELATED_TASK,
                meta::VERSION,
                meta::LOG_LEVEL,
                meta::CAPABILITIES,
            ],
        )?;
        // A server with both eras might take it for the other one, and the process is shared.
        if self.is_stateless() && version.is_none() {
            return Err(invalid_params(format!(
                "the request needs {} in its _meta, or a session opened by initialize",
                meta::VERSION
            )));
        }
        let token = token.filter(|token| *token != "null");
        if token.is_some_and(|token| token.len() > RawId::MAX_LEN) {
            return Err(invalid_params(
                "the progress token is longer than 4096 bytes",
            ));
        }
        self.check_task(
            client,
            related.and_then(|related| json::get(related, &["taskId"])),
        )?;
        let mut frame = Frame::with_id(message, upstream.into()).patch(token, upstream.into());
        let filter = &self.seats[&client].filter;
        let effect = match &*message.method() {
            "tools/call" => check_name(filter, "tool", name)?,
            "prompts/get" => check_name(filter, "prompt", name)?,
            "completion/complete"
                if message.get_string(&["ref", "type"]).as_deref() == Some("ref/prompt") =>
            {
                check_name(filter, "prompt", message.get(&["ref", "name"]))?
            }
            method if method.starts_with("tasks/") && method != "tasks/list" => {
                self.check_task(client, task_id)?
            }
            // A server may act on it all the same, and the id that it names is not patched.
            "notifications/cancelled" => {
                return Err(Answer::Failed(CallError::InvalidRequest(
                    "a cancel must have no id",
                )));
            }
            "tasks/list" => Effect::ListsTasks,
            _ if self.is_stateless() => self
                .cache
                .question(message)
                .map_or(Effect::None, |question| Effect::Answers(question.into())),
            "resources/subscribe" => self.subscribe(client, message, out)?,
            "resources/unsubscribe" => self.unsubscribe(client, message, out)?,
            "logging/setLevel" => {
                let (effect, level) = self.set_level(client, message, out)?;
                frame = frame.patch(message.get(&["level"]), level);
                effect
            }

            _ => Effect::None,
        };
        let may_make_task = task.is_some()
            || capabilities
                .is_some_and(|it| json::get(it, &["extensions", TASKS_EXTENSION]).is_some());
        let effect = match effect {
            Effect::None if may_make_task => Effect::MakesTask,
            effect => effect,
        };
        let wants_logs = !self.is_stateless() || log_level.is_some();
        Ok((
            frame,
            Call {
                client,
                id: message.id(),
                progress_token: token.map(RawId::from_json),
                deadline: None,
                effect,
                wants_logs,
            },
        ))
    }

    /// A cancel reaches only its sender's own requests.
    fn cancel(&mut self, client: ClientId, message: &Message, out: &mut Vec<Command>) {
        let Some(id) = message.cancels() else {
            return;
        };
        let seat = self.seat(client);
        let open = seat.open.range((id.clone(), 0)..=(id.clone(), u64::MAX));
        let open: Vec<u64> = open.map(|(_, upstream)| *upstream).collect();
        let unsent = seat
            .lane
            .remove_all(|waiting| waiting.message.raw_id() == Some(id.as_json()));
        let lists =
            self.remove_list_waiters(|waiter| waiter.client == client && waiter.id == id, out);
        let listener = Listener::Client(client, id.clone());
        let listens = self.stop_listening(|other| *other == listener, out);
        for _ in 0..open.len() + unsent.len() + lists.len() + listens.len() {
            out.push(Command::Cancelled(client, id.clone()));
        }
        for upstream in open {
            let frame = Frame::of(message).patch(message.get(&["requestId"]), upstream.into());
            self.abandon(upstream, Some(frame), out);
        }
    }

    /// Cancels a request at the server, with the session's own notice if there is one.
    pub(super) fn abandon(&mut self, upstream: u64, notice: Option<Frame>, out: &mut Vec<Command>) {
        let client = match self.sent.remove(&upstream) {
            Some(Fate::Forward(call)) => {
                self.retire_call(&call, Some(upstream));
                if self.key.serial {
                    self.turns.pause_for(upstream, self.now);
                }
                Some(call.client)
            }
            Some(Fate::Internal(Errand::Page(_))) => None,
            _ => unreachable!("only open calls and page requests are abandoned"),
        };
        self.sent.insert(upstream, Fate::Swallow(client));
        self.abandoned
            .push_back((self.now + ABANDONED_FOR, upstream));
        let ours = || Frame::cancel(&upstream.into(), "the client no longer waits for it");
        self.send(notice.unwrap_or_else(ours), out);
        self.send_probe(out);
    }

    /// Takes a call off its seat. Without `upstream`, the caller clears the seat.
    pub(super) fn retire_call(&mut self, call: &Call, upstream: Option<u64>) {
        self.open_calls -= 1;
        if let Some(upstream) = upstream {
            self.seat(call.client)
                .open
                .remove(&(call.id.clone(), upstream));
        }
        self.make_room(call.client);
    }

    /// Every request has the same timeout, so one check at the oldest one's deadline is enough,
    /// and a call that is answered in time never touches a timer.
    pub(super) fn expire_calls(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        while let Some((_, upstream)) = self.abandoned.pop_front_if(|(until, _)| *until <= now) {
            self.sent.remove(&upstream);
        }
        if self.timeout_check.take_if(|at| *at <= now).is_none() {
            return;
        }
        let is_due = |deadline: Option<Time>| deadline.is_some_and(|deadline| deadline <= now);
        let mut expired = Vec::new();
        let calls = self.calls().filter(|(_, call)| is_due(call.deadline));
        for (upstream, call) in calls
            .map(|(id, call)| (id, call.clone()))
            .collect::<Vec<_>>()
        {
            self.abandon(upstream, None, out);
            expired.push((call.client, call.id));
        }
        for client in self.seats.sorted_keys() {
            let ids = self
                .seat(client)
                .lane
                .remove_all(|waiting| is_due(waiting.deadline));
            expired.extend(ids.into_iter().map(|id| (client, id)));
        }
        let waiters = self.remove_list_waiters(|waiter| is_due(waiter.deadline), out);
        expired.extend(waiters.into_iter().map(|waiter| (waiter.client, waiter.id)));
        let after = self.key.launch.timeout.unwrap_or_default();
        for (client, id) in expired {
            let error = CallError::TimedOut {
                server: self.key.name.clone(),
                after,
            };
            reply(client, id, Answer::Failed(error), out);
        }
        let sent = self.calls().map(|(_, call)| call.deadline);
        let unsent = self
            .seats
            .values()
            .map(|seat| seat.lane.earliest_deadline());
        let lists = self.lists.iter().map(|list| list.earliest_deadline());
        self.timeout_check = Time::earliest(sent.chain(unsent).chain(lists));
    }

    fn calls(&self) -> impl Iterator<Item = (u64, &Call)> {
        self.sent.iter().filter_map(|(id, fate)| match fate {
            Fate::Forward(call) => Some((*id, call)),
            _ => None,
        })
    }
}

/// Like [`json::pick`], where anything but an object has no members.
fn pick<'a, const N: usize>(
    object: Option<&'a str>,
    names: [&str; N],
) -> Result<[Option<&'a str>; N], Answer> {
    match object
        .filter(|object| object.starts_with('{'))
        .map(|object| json::pick(object, names, OtherCase::Counts))
    {
        Some(Ok(values)) => Ok(values),
        Some(Err(Unusable::Ambiguous)) => Err(invalid_params("a field of the params is repeated")),
        None | Some(Err(Unusable::NotAnObject)) => Ok([None; N]),
    }
}

fn check_name(filter: &Filter, what: &str, name: Option<&str>) -> Admission {
    if filter.is_open()
        || name
            .and_then(json::string)
            .is_some_and(|name| filter.accepts(&name))
    {
        return Ok(Effect::None);
    }
    let name = name.unwrap_or("null");
    Err(invalid_params(format!(
        "unknown {what} {name}: this session's filter leaves it out"
    )))
}

pub(super) fn invalid_params(why: impl ToString) -> Answer {
    Answer::Failed(CallError::InvalidParams(why.to_string()))
}
