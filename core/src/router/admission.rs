//! Checks a session's request, and patches it for the server.

use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;

use super::tasks::{RELATED_TASK, TASKS_EXTENSION};
use super::{Call, Command, Effect, Router};
use crate::message::json::{self, OtherCase, Unusable};
use crate::message::{Answer, Frame, Message, RawId, meta};
use crate::{CallError, ClientId, Filter};

/// What a request's reply will change, or the answer if it need not be sent.
pub(super) type Admission = Result<Effect, Answer>;

impl Router {
    /// Checks a request, and patches it for the server. It sends nothing, so `upstream` stays free.
    pub(super) fn prepare(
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
