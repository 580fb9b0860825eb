//! The limit on server names.

use std::time::Duration;

use mcpool_smol::{AcquireError, BudgetMode, BudgetPolicy, MissingLimit, Pool, Synced};
use serde_json::json;

use crate::world::*;

on_both_runtimes![
    a_slot_is_a_name_and_an_enforced_budget_refuses,
    a_limit_alone_warns_once_and_rearms,
    one_sync_makes_one_batch_of_refusals,
    two_failed_starts_of_one_name_give_back_its_slot,
];

fn limited(world: &World, limit: u32, mode: Option<BudgetMode>) -> Pool {
    let budget = BudgetPolicy::new(Some(limit), mode).unwrap();
    let builder = world.builder().drain_delay(Duration::ZERO);
    builder.budget(budget).build()
}

fn a_slot_is_a_name_and_an_enforced_budget_refuses(world: &World) {
    let enforce = Some(BudgetMode::Enforce);
    assert_eq!(BudgetPolicy::new(None, enforce), Err(MissingLimit));
    let (pool, config) = (limited(world, 1, enforce), world.config(&[]));
    let held = [&config, &world.config(&["other"])].map(|config| join(&pool, "a", config));
    assert_eq!(
        wait(pool.session().acquire("b", &config)).unwrap_err(),
        AcquireError::BudgetExhausted {
            server: "b".into(),
            limit: 1,
            reserved: 1
        }
    );
    assert_eq!(
        json!(pool.budget()),
        json!({"mode": "enforce", "limit": 1, "reserved": ["a"], "refused": ["b"]})
    );
    let refused = &json!(pool.snapshot())["byName"]["b"];
    assert_eq!(refused["disabledReason"], "budget");
    assert_eq!(refused["errorKind"], "budget_exhausted");
    pool.configure([("b", Some(&config))]);
    assert_eq!(
        json!(wait(pool.restart_by_name("b", None))),
        json!({"restarted": false, "skipped": true, "reason": "budget_would_exceed"})
    );
    drop(held);
    await_empty(world, &pool);
    assert!(join(&pool, "b", &config).1.is_active());
}

fn a_limit_alone_warns_once_and_rearms(world: &World) {
    let (pool, config) = (limited(world, 2, None), world.config(&[]));
    let mut events = pool.budget_events();
    for _ in 0..2 {
        drop(["a", "b", "c"].map(|name| join(&pool, name, &config)));
        assert_eq!(
            json!([events.try_recv(), events.try_recv()]),
            json!([{"kind": "budget_warning", "reserved": 2, "limit": 2}, null])
        );
        await_empty(world, &pool);
    }
}

fn one_sync_makes_one_batch_of_refusals(world: &World) {
    let pool = limited(world, 1, Some(BudgetMode::Enforce));
    let (mut events, session, config) = (pool.budget_events(), pool.session(), world.config(&[]));
    let report = wait(session.sync(["a", "b", "c", "c"].map(|name| (name, &config))));
    assert!(matches!(report["a"], Synced::Acquired(_)));
    assert!(matches!(
        report["c"],
        Synced::Failed(AcquireError::BudgetExhausted { .. })
    ));
    assert_eq!(json!(events.try_recv())["kind"], "budget_warning");
    assert_eq!(
        json!([events.try_recv(), events.try_recv()]),
        json!([{"kind": "refused_batch", "servers": ["b", "c"], "reserved": 1, "limit": 1}, null])
    );
}

fn two_failed_starts_of_one_name_give_back_its_slot(world: &World) {
    let pool = limited(world, 1, Some(BudgetMode::Enforce));
    let session = pool.session();
    let [first, second] = ["--start-gate=first", "--start-gate=second"]
        .map(|gate| world.config(&[gate, "--fail-unless=never"]));
    let acquires = [&first, &second].map(|config| begin(session.acquire("a", config)));
    for (gate, acquire) in ["first", "second"].into_iter().zip(acquires) {
        assert_eq!(pool.budget().reserved.len(), 1);
        world.open(gate);
        wait(acquire).unwrap_err();
    }
    await_empty(world, &pool);
}
