//! A task belongs to the session that made it.

use alloc::collections::{BTreeMap, VecDeque};
use alloc::format;
use alloc::vec::Vec;

use super::admission::{Admission, invalid_params};
use super::{Call, Command, Effect, Errand, Router};
use crate::ClientId;
use crate::message::{Answer, Message, RawId, Text, json};

/// The key in `_meta` by which a message names its task.
pub(super) const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";
/// The extension by which a request of the stateless era lets the server answer with a task.
pub(super) const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
/// Past this many, a session's oldest task is forgotten.
const MAX_TASKS: usize = 4096;

#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Tasks {
    owners: BTreeMap<Text, ClientId>,
    /// Each client's tasks, oldest first, with the request that made each.
    made: BTreeMap<ClientId, VecDeque<(Text, u64)>>,
    /// A request's progress token stays valid for as long as its task does.
    progress: BTreeMap<u64, (ClientId, RawId)>,
}

impl Tasks {
    /// The owner of the task with this raw id.
    pub(super) fn owner(&self, task: Option<&str>) -> Option<ClientId> {
        self.owners.get(&*json::string(task?)?).copied()
    }

    pub(super) fn progress_owner(&self, upstream: u64) -> Option<(ClientId, RawId)> {
        self.progress.get(&upstream).cloned()
    }

    pub(super) fn any_of(&self, client: ClientId) -> bool {
        self.made.contains_key(&client)
    }

    pub(super) fn record(&mut self, call: &Call, upstream: u64, reply: &Message) {
        // The stateless era's extension puts the task's fields in the result itself.
        let is_flat = || reply.get(&["resultType"]) == Some(r#""task""#);
        let flat = || reply.get_string(&["taskId"]).filter(|_| is_flat());
        let Some(task) = reply.get_string(&["task", "taskId"]).or_else(flat) else {
            return;
        };
        let task = Text::from(task.into_owned());
        self.owners.insert(task.clone(), call.client);
        self.progress.extend(
            call.progress_token
                .clone()
                .map(|token| (upstream, (call.client, token))),
        );
        let made = self.made.entry(call.client).or_default();
        made.push_back((task, upstream));
        if made.len() > MAX_TASKS
            && let Some((task, upstream)) = made.pop_front()
        {
            self.forget(call.client, &task, upstream);
        }
    }

    /// Says whether the task was still the client's: a server may reuse an id.
    fn forget(&mut self, client: ClientId, task: &Text, upstream: u64) -> bool {
        self.progress.remove(&upstream);
        self.owners.get(task) == Some(&client) && self.owners.remove(task).is_some()
    }
}

impl Router {
    /// Whether `request` is about a task that the client made here.
    pub(crate) fn has_task_for(&self, client: ClientId, request: &Message) -> bool {
        request.method().starts_with("tasks/")
            && self.tasks.owner(request.get(&["taskId"])) == Some(client)
    }

    /// Another session's task looks the same as one that does not exist.
    pub(super) fn check_task(&self, client: ClientId, task: Option<&str>) -> Admission {
        match task {
            Some(id) if self.tasks.owner(task).or(self.only_client()) != Some(client) => {
                Err(invalid_params(format!("task {id} was not found")))
            }
            _ => Ok(Effect::None),
        }
    }

    /// A reply to `tasks/list`, less the tasks of others.
    pub(super) fn own_tasks(&self, client: ClientId, reply: Message) -> Answer {
        if self.only_client().is_some() {
            return Answer::Forwarded(reply);
        }
        let mut tasks = reply
            .get(&["tasks"])
            .and_then(|array| json::elements(array).ok())
            .unwrap_or_default();
        tasks.retain(|task| self.tasks.owner(json::get(task, &["taskId"])) == Some(client));
        let tasks = format!("[{}]", tasks.join(","));
        let result = json::rewrite(reply.body(), |key, value| {
            Some(if key == "tasks" { &tasks } else { value })
        });
        Answer::Result(result.into())
    }

    pub(super) fn cancel_tasks_of(&mut self, client: ClientId, out: &mut Vec<Command>) {
        for (task, upstream) in self.tasks.made.remove(&client).unwrap_or_default() {
            if self.tasks.forget(client, &task, upstream) {
                let params = format!(r#"{{"taskId":{}}}"#, json::quote(&task));
                self.send_errand(Errand::Tidy, "tasks/cancel", &params, out);
            }
        }
    }
}
