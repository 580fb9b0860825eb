//! A task belongs to the session that made it.

use serde_json::{Value, json};

use crate::fixture::tests;
use crate::harness::{Client, World, notice};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        only_its_owner_can_use_a_task,
        each_session_lists_only_its_own_tasks,
        a_status_notice_goes_to_the_tasks_owner,
        a_request_that_names_its_task_goes_to_the_tasks_owner,
    ]
}

#[track_caller]
fn create(client: &mut Client) -> Value {
    client.succeed(
        "tools/call",
        json!({"name": "echo", "task": {"ttl": 60000}}),
    )["task"]
        .take()
}

fn only_its_owner_can_use_a_task() {
    let world = World::new();
    let (mut owner, mut other) = world.launch().pair();
    let params = json!({"taskId": create(&mut owner)["taskId"]});
    for method in ["tasks/get", "tasks/result", "tasks/cancel"] {
        assert_eq!(other.fail(method, params.clone()), -32602, "{method}");
        owner.succeed(method, params.clone());
        assert_eq!(
            world.fixture.journal().received(method).len(),
            1,
            "{method}"
        );
    }
}

fn each_session_lists_only_its_own_tasks() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let tasks = [create(&mut first), create(&mut second)];
    for (client, task) in [&mut first, &mut second].into_iter().zip(tasks) {
        assert_eq!(
            client.succeed("tasks/list", json!({}))["tasks"],
            json!([task])
        );
    }
}

fn a_status_notice_goes_to_the_tasks_owner() {
    let world = World::new();
    let (mut owner, mut other) = world.launch().pair();
    let task = create(&mut owner);
    other.emit(&[notice("notifications/tasks/status", task.clone())]);
    assert_eq!(owner.receive("notifications/tasks/status")["params"], task);
    other.assert_quiet();
}

fn a_request_that_names_its_task_goes_to_the_tasks_owner() {
    let world = World::new();
    let (mut owner, mut other) = world
        .launch()
        .scope("project")
        .capability("elicitation")
        .pair();
    let related =
        json!({"io.modelcontextprotocol/related-task": {"taskId": create(&mut owner)["taskId"]}});
    let params = json!({"message": "Go on?", "_meta": related});
    other.begin(
        "ask",
        json!({"method": "elicitation/create", "params": params}),
    );
    assert_eq!(owner.receive("elicitation/create")["params"], params);
    other.assert_quiet();
}
