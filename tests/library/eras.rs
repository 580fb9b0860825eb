//! Typed calls against servers of either era, and parking.

use std::time::Duration;

use mcpool_smol::rmcp::model::CallToolRequestParams;
use mcpool_smol::{Era, SessionOptions};
use serde_json::json;

use crate::fixture::wait_until;
use crate::world::*;

on_both_runtimes![
    a_lease_gets_whichever_era_its_server_has,
    a_typed_call_answers_the_questions_in_its_result,
    a_parked_server_keeps_its_lists_and_starts_for_a_call,
];

fn params(name: &'static str) -> CallToolRequestParams {
    let arguments = serde_json::from_value(
        json!({"message": "state", "requestedSchema": {"type": "object", "properties": {}}}),
    )
    .unwrap();
    CallToolRequestParams::new(name).with_arguments(arguments)
}

fn a_lease_gets_whichever_era_its_server_has(world: &World) {
    for (preferred, flags, expected) in [
        (Era::Handshake, &["--eras=both"][..], Era::Handshake),
        (Era::Handshake, &["--eras=stateless"], Era::Stateless),
        (Era::Stateless, &["--eras=both"], Era::Stateless),
        (Era::Stateless, &[], Era::Handshake),
        (Era::Stateless, &["--probe=exit"], Era::Handshake),
    ] {
        let pool = world.builder().preferred_era(preferred).build();
        let [(_a, first), (_b, second)] =
            [(); 2].map(|()| join(&pool, "echo", &world.config(flags)));
        assert_eq!(
            first.connection().unwrap().era,
            expected,
            "{preferred:?} {flags:?}"
        );
        assert!(tool_names(&first).contains(&"echo".into()));
        let result = wait(second.call_tool(params("echo"))).unwrap();
        assert_eq!(result.structured_content.unwrap()["message"], "state");
        assert_eq!(server(&first), server(&second));
        wait(pool.drain_all());
    }
}

fn a_typed_call_answers_the_questions_in_its_result(world: &World) {
    let (pool, config) = (world.pool(), world.config(&["--eras=stateless"]));
    let decline =
        |_: &str, _| async { Ok(serde_json::from_value(json!({"action": "decline"})).unwrap()) };
    let session = pool.session_with(SessionOptions::new().on_elicitation(decline));
    let lease = wait(session.acquire("echo", &config)).unwrap();
    let plain = wait(lease.call_tool(params("confirm")));
    let followed = wait(lease.call_tool_with_progress(params("confirm"), |_| {}));
    for result in [plain, followed] {
        assert_eq!(
            result.unwrap().structured_content,
            Some(json!(["state", {"sure": {"action": "decline"}}]))
        );
    }
    let (_session, mute) = join(&pool, "echo", &config);
    let error = wait(mute.call_tool(params("confirm"))).unwrap_err();
    assert!(error.to_string().contains("no handler"), "{error}");
}

fn a_parked_server_keeps_its_lists_and_starts_for_a_call(world: &World) {
    let pool = world
        .builder()
        .parking(true)
        .drain_delay(Duration::from_millis(50))
        .build();
    let (_session, lease) = join(&pool, "echo", &world.config(&[]));
    let tools = tool_names(&lease);
    wait_until("the server to be parked", || {
        pool.snapshot().subprocess_count == 0
    });
    let (_later, later) = join(&pool, "echo", &world.config(&[]));
    assert_eq!(
        (tool_names(&lease), tool_names(&later)),
        (tools.clone(), tools)
    );
    assert_eq!(world.journal().spawns().len(), 1);
    assert_eq!(server(&lease), server(&later));
    assert_eq!(world.journal().spawns().len(), 2);
}
