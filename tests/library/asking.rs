//! A session's roots, and its answers to sampling and elicitation.

use std::future::pending;

use mcpool_smol::{Lease, NoRoots, Pool, Root, Session, SessionOptions};
use rmcp::ErrorData;
use serde_json::{Value, json};

use crate::fixture::wait_until;
use crate::world::*;

on_both_runtimes![
    sessions_share_only_with_equal_roots,
    changed_roots_move_a_sharer_and_are_told_to_an_owner,
    a_server_that_asks_reaches_its_caller_and_stops_being_shared,
    a_host_may_insist_on_sharing,
    a_handler_that_is_missing_fails_or_panics_is_an_error_for_the_server,
    a_handler_is_dropped_with_its_lease,
];

/// How the URI of a path from [`root`] goes on after `file:`.
const DRIVE: &str = if cfg!(windows) { "///C:/" } else { "///" };

fn root(path: &str) -> [Root; 1] {
    [Root::from_path(format!("{}{path}", DRIVE.trim_matches('/'))).unwrap()]
}

fn join_with(world: &World, pool: &Pool, options: SessionOptions) -> (Session, Lease) {
    let session = pool.session_with(options);
    let lease = wait(session.acquire("echo", &world.config(&[]))).unwrap();
    (session, lease)
}

fn sampler(model: &'static str) -> SessionOptions {
    SessionOptions::new().on_sampling(move |server, _| {
        let content = json!({"type": "text", "text": server});
        let result = json!({"model": model, "role": "assistant", "content": content});
        async move { Ok(serde_json::from_value(result).unwrap()) }
    })
}

fn sample(lease: &Lease) -> Value {
    let params = json!({"messages": [], "maxTokens": 1});
    let ask = json!({"method": "sampling/createMessage", "params": params});
    wait(tool(lease, "ask", ask)).unwrap()
}

fn elicit(message: &str) -> Value {
    let schema = json!({"type": "object", "properties": {}});
    json!({"method": "elicitation/create", "params": {"message": message, "requestedSchema": schema}})
}

fn sessions_share_only_with_equal_roots(world: &World) {
    let pool = world.builder().roots(root("/my work#1")).build();
    let [plain, same, other] = [None, Some("/my work#1"), Some("/other")].map(|path| {
        let options = path.map(|path| SessionOptions::new().roots(root(path)));
        join_with(world, &pool, options.unwrap_or_default())
    });
    assert_eq!(server(&plain.1), server(&same.1));
    for (lease, uri) in [
        (&plain.1, "file:///my%20work%231"),
        (&other.1, "file:///other"),
    ] {
        wait_until("the roots to arrive", || {
            whoami(lease)["roots"] == json!([uri.replace("///", DRIVE)])
        });
    }
    assert_eq!(world.pool().session().set_roots(root("/a")), Err(NoRoots));
}

fn changed_roots_move_a_sharer_and_are_told_to_an_owner(world: &World) {
    let pool = world.builder().roots(root("/a")).build();
    let [(mover, moved), (_b, stays)] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    let shared = server(&stays);
    mover.set_roots(root("/b")).unwrap();
    let own = server(&moved);
    assert_ne!(own, shared);
    assert_eq!(moved.connection().unwrap().pid, Some(own.pid));
    mover.set_roots(root("/c")).unwrap();
    let later = wait(mover.acquire("another", &world.config(&[]))).unwrap();
    for (lease, uri) in [
        (&moved, "file:///c"),
        (&later, "file:///c"),
        (&stays, "file:///a"),
    ] {
        wait_until("the roots to arrive", || {
            whoami(lease)["roots"] == json!([uri.replace("///", DRIVE)])
        });
    }
    assert_eq!((server(&moved), server(&stays)), (own, shared));
}

fn a_server_that_asks_reaches_its_caller_and_stops_being_shared(world: &World) {
    let pool = world.pool();
    let [a, b] = ["a", "b"].map(|model| join_with(world, &pool, sampler(model)));
    assert_eq!(server(&a.1), server(&b.1));
    let reply = sample(&a.1);
    assert_eq!(reply["result"]["model"], "a");
    assert_eq!(reply["result"]["content"]["text"], "echo");
    assert_eq!(sample(&b.1)["result"]["model"], "b");
    assert_ne!(server(&a.1), server(&b.1));
    let declared = &world.journal().received("initialize")[0]["params"]["capabilities"];
    assert_eq!(*declared, json!({"sampling": {}}));
}

fn a_host_may_insist_on_sharing(world: &World) {
    let pool = world.builder().always_share("echo").build();
    let held = ["a", "b"].map(|model| (model, join_with(world, &pool, sampler(model))));
    for (model, (_, lease)) in &held {
        assert_eq!(sample(lease)["result"]["model"], *model);
    }
    assert_eq!(world.journal().spawns().len(), 1);
}

fn a_handler_that_is_missing_fails_or_panics_is_an_error_for_the_server(world: &World) {
    let options = SessionOptions::new().on_elicitation(|_, params| async move {
        match json!(params)["message"].as_str().unwrap() {
            "fail" => Err(ErrorData::internal_error("nobody is there", None)),
            "panic" => std::panic::resume_unwind(Box::new(())),
            _ => Ok(serde_json::from_value(json!({"action": "decline"})).unwrap()),
        }
    });
    let pool = world.pool();
    let (_session, lease) = join_with(world, &pool, options);
    let ask = |arguments| wait(tool(&lease, "ask", arguments)).unwrap();
    assert_eq!(sample(&lease)["error"]["code"], -32601);
    assert_eq!(ask(elicit("fail"))["error"]["message"], "nobody is there");
    assert!(
        ask(elicit("panic"))["error"]
            .to_string()
            .contains("panicked")
    );
    let unreadable = json!({"method": "elicitation/create", "params": {}});
    assert_eq!(ask(unreadable)["error"]["code"], -32602);
    assert_eq!(ask(elicit("well?"))["result"]["action"], "decline");
}

fn a_handler_is_dropped_with_its_lease(world: &World) {
    let (began, handlers) = smol::channel::unbounded();
    let pool = world.pool();
    // Its drop uses the pool, which must not be locked then.
    let bystander = pool.session();
    let options = SessionOptions::new().on_elicitation(move |_, _| {
        let ((alive, dropped), bystander) = (smol::channel::bounded::<()>(1), bystander.clone());
        began.try_send(dropped).unwrap();
        async move {
            let _held = (bystander, alive);
            pending().await
        }
    });
    let (session, lease) = join_with(world, &pool, options);
    let call = begin(tool(&lease, "ask", elicit("well?")));
    let dropped = wait(handlers.recv()).unwrap();
    drop(session);
    wait(dropped.recv()).unwrap_err();
    wait(call).unwrap_err();
}
