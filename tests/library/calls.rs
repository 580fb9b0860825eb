//! Calls on a lease.

use std::time::Duration;

use mcpool_smol::CallError;
use rmcp::model::{CallToolRequestParams, ReadResourceRequestParams};
use serde_json::{Value, json};

use crate::fixture::TOOL_FAILED;
use crate::world::*;

on_both_runtimes![
    each_reply_reaches_its_own_caller,
    a_raw_call_keeps_the_bytes,
    bad_params_never_reach_the_server,
    a_servers_error_is_typed,
    progress_reaches_its_own_call_before_the_result,
    dropping_a_call_cancels_it_and_harms_nobody,
    releasing_a_lease_fails_and_cancels_its_calls,
    a_call_times_out_after_ten_minutes_or_as_configured,
    an_oversize_message_fails_its_call_alone,
];

pub fn params(name: &str, arguments: Value) -> CallToolRequestParams {
    serde_json::from_value(json!({"name": name, "arguments": arguments})).unwrap()
}

fn each_reply_reaches_its_own_caller(world: &World) {
    let (pool, config) = (world.pool(), world.config(&["--string-ids"]));
    let held = [(); 2].map(|()| join(&pool, "echo", &config));
    std::thread::scope(|scope| {
        for (thread, (_, lease)) in held.iter().chain(&held).enumerate() {
            scope.spawn(move || {
                let tags = (0..100).map(|call| json!({"tag": [thread, call]}));
                let calls = tags.map(|tag| {
                    let mut call = Box::pin(lease.call_tool(params("echo", tag.clone())));
                    let early = smol::block_on(smol::future::poll_once(&mut call));
                    (tag, early, call)
                });
                for (tag, early, call) in calls.collect::<Vec<_>>() {
                    let result = early.unwrap_or_else(|| wait(call)).unwrap();
                    assert_eq!(result.structured_content, Some(tag));
                }
            });
        }
    });
}

fn a_raw_call_keeps_the_bytes(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let odd = r#"{"z":1.10, "a":123456789012345678901234567890,"s":"\ud800"}"#;
    assert_eq!(&*wait(lease.call_raw("fixture/mirror", odd)).unwrap(), odd);
    let on_lines = wait(lease.call_raw("fixture/mirror", "\n{\n}\n")).unwrap();
    assert_eq!(&*on_lines, "{ }");
}

fn bad_params_never_reach_the_server(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    for params in ["", "{", "7", r#"{},"id":1"#, r#"{},"x":1"#, "{}}\n{"] {
        let error = wait(lease.call_raw("fixture/mirror", params)).unwrap_err();
        assert!(matches!(
            error,
            CallError::Parse(_) | CallError::InvalidRequest(_)
        ));
    }
    whoami(&lease);
    assert!(world.journal().received("fixture/mirror").is_empty());
    assert!(
        world
            .journal()
            .received("notifications/cancelled")
            .is_empty()
    );
}

fn a_servers_error_is_typed(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let Err(CallError::Server(error)) = wait(lease.call_tool(params("fail", json!({})))) else {
        panic!("the server's error was lost")
    };
    assert_eq!(
        (&*error.server, i64::from(error.code), &*error.message),
        ("echo", TOOL_FAILED, "the tool failed")
    );
    let read = lease.read_resource(ReadResourceRequestParams::new("fixture://notes"));
    assert_eq!(wait(read).unwrap_err().code(), -32601);
    assert_eq!(world.journal().received("resources/read").len(), 1);
}

fn progress_reaches_its_own_call_before_the_result(world: &World) {
    let pool = world.pool();
    let [a, b] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    let calls = [(&a.1, "one"), (&a.1, "two"), (&b.1, "three")].map(|(lease, message)| {
        begin(async move {
            let (params, mut heard) = (json!({"message": message, "gate": "go"}), Vec::new());
            let hear = |it: rmcp::model::ProgressNotificationParam| heard.extend(it.message);
            let call = lease.call_tool_with_progress(self::params("progress", params), hear);
            call.await.unwrap();
            assert_eq!(heard, [message]);
        })
    });
    world.open("go");
    calls.into_iter().for_each(wait);
    let mut notifications = a.1.notifications();
    let own_token = r#"{"name":"progress","_meta":{"progressToken":1}}"#;
    wait(a.1.call_raw("tools/call", own_token)).unwrap();
    let notice = notifications.try_recv().unwrap();
    assert!(notice.params().unwrap().contains(r#""progressToken":1"#));
}

fn dropping_a_call_cancels_it_and_harms_nobody(world: &World) {
    let pool = world.pool();
    let [(_a, lease), (_b, other)] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    let dropped = begin(lease.call_tool(params("echo", json!({"gate": "late"}))));
    let kept = begin(tool(&other, "echo", json!({"gate": "late", "kept": true})));
    let sent = world.await_received("tools/call", 2);
    drop(dropped);
    let cancels = world.await_received("notifications/cancelled", 1);
    assert_eq!(cancels[0]["params"]["requestId"], sent[0]["id"]);
    world.open("late");
    assert_eq!(wait(kept).unwrap()["kept"], true);
    assert_eq!([server(&lease)], *world.journal().spawns());
    assert_eq!(world.journal().received("notifications/cancelled").len(), 1);
}

fn releasing_a_lease_fails_and_cancels_its_calls(world: &World) {
    let pool = world.pool();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let held = || params("echo", json!({"gate": "never"}));
    let plain = begin(lease.call_tool(held()));
    let followed = begin(lease.call_tool_with_progress(held(), drop));
    lease.release();
    assert_eq!(wait(plain), Err(CallError::Released));
    assert_eq!(wait(followed), Err(CallError::Released));
    world.await_received("notifications/cancelled", 2);
}

fn a_call_times_out_after_ten_minutes_or_as_configured(world: &World) {
    for (timeout, seconds) in [(json!(null), 600), (json!(90_000), 90)] {
        let (builder, clock) = world.clocked();
        let (pool, after) = (builder.build(), Duration::from_secs(seconds));
        let (_session, lease) = join(
            &pool,
            "echo",
            &world.config_with(json!({"timeout": timeout})),
        );
        let call = begin(tool(&lease, "echo", json!({"gate": "never"})));
        clock.advance(after);
        let server = "echo".into();
        assert_eq!(wait(call), Err(CallError::TimedOut { server, after }));
    }
}

fn an_oversize_message_fails_its_call_alone(world: &World) {
    let pool = world.builder().max_message_bytes(10_000).build();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let (reply, request) = (json!({"bytes": 20_000}), json!({"x": "x".repeat(20_000)}));
    for (name, arguments) in [("big", reply), ("whoami", request)] {
        let call = wait(tool(&lease, name, arguments));
        assert!(matches!(
            call,
            Err(CallError::TooLarge { limit: 10_000, .. })
        ));
    }
    assert_eq!([server(&lease)], *world.journal().spawns());
}
