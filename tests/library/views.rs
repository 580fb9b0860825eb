//! What each lease sees, and `Session::sync`.

use std::collections::BTreeMap;

use mcpool_smol::{AcquireError, CallError, Filter, ServerConfig, SessionView, Synced};
use rmcp::model::GetPromptRequestParams;
use serde_json::{Value, json};

use crate::fixture::TOOLS;
use crate::world::*;

on_both_runtimes![
    each_lease_has_its_own_filter_on_lists_and_calls,
    lists_are_kept_current_for_those_who_see_the_change,
    a_view_changes_with_no_reconnect,
    sync_keeps_releases_and_acquires,
    sync_starts_servers_in_parallel,
    a_later_sync_overtakes_an_earlier_one,
];

fn kinds(report: BTreeMap<String, Synced>) -> Value {
    let kind = |synced| match synced {
        Synced::Acquired(_) => "acquired",
        Synced::Kept(_) => "kept",
        Synced::Released => "released",
        Synced::Failed(_) => "failed",
    };
    report
        .into_iter()
        .map(|(name, synced)| (name, kind(synced)))
        .collect()
}

fn each_lease_has_its_own_filter_on_lists_and_calls(world: &World) {
    let pool = world.pool();
    let [(_a, narrow), (_b, blind), (_c, open)] = [
        json!({"includeTools": ["echo(text)", "big", "greet"], "excludeTools": ["big", "ech"]}),
        json!({"includeTools": []}),
        json!({}),
    ]
    .map(|fields| join(&pool, "echo", &world.config_with(fields)));
    assert_eq!(tool_names(&narrow), ["echo"]);
    assert_eq!(json!(narrow.prompts()), json!([{"name": "greet"}]));
    assert!(blind.tools().is_empty() && blind.prompts().is_empty());
    assert_eq!(blind.resources()[0].uri, "fixture://notes");
    assert_eq!(tool_names(&open), TOOLS);
    let call = wait(tool(&narrow, "big", json!({})));
    assert!(matches!(call, Err(CallError::InvalidParams(_))));
    let prompt = |name| wait(narrow.get_prompt(GetPromptRequestParams::new(name)));
    assert!(matches!(prompt("review"), Err(CallError::InvalidParams(_))));
    assert_eq!(prompt("greet").unwrap().description.unwrap(), "greet");
    assert!(world.journal().received("tools/call").is_empty());
    assert_eq!(world.journal().received("tools/list").len(), 1);
}

fn lists_are_kept_current_for_those_who_see_the_change(world: &World) {
    let pool = world.pool();
    let [(_a, open), (_b, narrow)] = [json!({}), json!({"excludeTools": ["new"]})]
        .map(|fields| join(&pool, "echo", &world.config_with(fields)));
    let (mut told, mut untold) = (open.notifications(), narrow.notifications());
    let mut events = pool.entry_events();
    wait(tool(&narrow, "add_tool", json!({"name": "new"}))).unwrap();
    let notice = wait(told.recv()).unwrap();
    assert_eq!(notice.method(), "notifications/tools/list_changed");
    assert_eq!(next_event(&mut events)["kind"], "toolsChanged");
    assert_eq!(tool_names(&open).pop().unwrap(), "new");
    assert_eq!(tool_names(&narrow), TOOLS);
    assert!(untold.try_recv().is_none());
}

fn a_view_changes_with_no_reconnect(world: &World) {
    let pool = world.pool();
    let [(_a, lease), (_b, other)] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    lease.set_view(SessionView {
        filter: Filter::new(Some(&["whoami".into()]), &[]),
        trust: Some(true),
        ..lease.view()
    });
    assert_eq!(tool_names(&lease), ["whoami"]);
    wait(tool(&lease, "echo", json!({}))).unwrap_err();
    assert_eq!((lease.view().trust, other.view().trust), (Some(true), None));
    assert_eq!([server(&lease)], *world.journal().spawns());
}

fn sync_keeps_releases_and_acquires(world: &World) {
    let (pool, plain) = (world.pool(), world.config(&[]));
    let (session, by_hand) = join(&pool, "removed", &plain);
    let flaky = world.config(&["--fail-unless=fixed"]);
    let file = json!({"same": plain, "changed": plain, "removed": plain, "flaky": flaky});
    let mut servers: BTreeMap<String, ServerConfig> = serde_json::from_value(file).unwrap();
    assert_eq!(
        kinds(wait(session.sync(&servers))),
        json!({"same": "acquired", "changed": "acquired", "removed": "acquired", "flaky": "failed"})
    );
    assert!(session.lease("flaky").is_none());
    let before = ["same", "changed", "removed"].map(|name| session.lease(name).unwrap());
    let open = begin(tool(&before[0], "echo", json!({"gate": "fixed"})));
    servers.remove("removed");
    servers.insert("changed".into(), world.config(&["other"]));
    let refiltered = json!({"includeTools": ["echo"], "trust": true});
    servers.insert("same".into(), world.config_with(refiltered));
    world.open("fixed");
    assert_eq!(
        kinds(wait(session.sync(&servers))),
        json!({"same": "kept", "changed": "acquired", "removed": "released", "flaky": "acquired"})
    );
    wait(open).unwrap();
    assert_eq!(
        before.each_ref().map(|it| it.is_active()),
        [true, false, false]
    );
    assert_eq!(tool_names(&before[0]), ["echo"]);
    assert_eq!(before[0].view().trust, Some(true));
    let leases = session.leases();
    let names: Vec<_> = leases.iter().map(|lease| lease.name()).collect();
    assert_eq!(names, ["changed", "flaky", "same"]);
    assert!(by_hand.is_active());
    drop(pool);
    let report = wait(session.sync(&servers));
    assert!(matches!(
        report["same"],
        Synced::Failed(AcquireError::Draining)
    ));
}

fn sync_starts_servers_in_parallel(world: &World) {
    let pool = world.pool();
    let session = pool.session();
    let servers = ["a", "b"].map(|name| (name, world.config(&[&format!("--start-gate={name}")])));
    let sync = begin(session.sync(servers));
    for gate in ["b", "a"] {
        world.await_held(gate);
        world.open(gate);
    }
    assert_eq!(kinds(wait(sync)), json!({"a": "acquired", "b": "acquired"}));
}

fn a_later_sync_overtakes_an_earlier_one(world: &World) {
    let (pool, config) = (world.pool(), world.config(&["--start-gate=go"]));
    let session = pool.session();
    let earlier = begin(session.sync([("a", &config), ("b", &config)]));
    let later = begin(session.sync([("a", &config)]));
    world.open("go");
    assert_eq!(kinds(wait(later)), json!({"a": "kept", "b": "released"}));
    assert_eq!(
        kinds(wait(earlier)),
        json!({"a": "acquired", "b": "released"})
    );
    assert_eq!(session.leases().len(), 1);
}
