//! Servers that no session holds.

use mcpool_smol::report::EntryState;

use crate::world::*;

on_both_runtimes![
    an_idle_server_stays_for_the_drain_delay,
    churn_does_not_outlast_max_idle,
    a_long_stretch_of_use_clears_max_idle,
    a_closing_entry_is_counted_and_accepts_nobody,
    an_idle_entry_that_restarts_gets_its_timer_back,
];

fn an_idle_server_stays_for_the_drain_delay(world: &World) {
    let (builder, clock) = world.clocked();
    let pool = builder.drain_delay(2 * HOUR).max_idle(99 * HOUR).build();
    let config = world.config(&[]);
    let first = server(&join(&pool, "echo", &config).1);
    assert_eq!(entries(&pool, "echo")[0].state, EntryState::Draining);
    clock.advance(HOUR);
    let held = join(&pool, "echo", &config);
    clock.advance(5 * HOUR);
    assert_eq!(server(&held.1), first);
    drop(held);
    clock.advance(2 * HOUR);
    await_empty(world, &pool);
    assert_eq!(world.journal().input_ended(), [first]);
    let (_session, lease) = join(&pool, "echo", &config);
    assert_eq!(lease.connection().unwrap().entry_index, 1);
}

fn churn_does_not_outlast_max_idle(world: &World) {
    let (builder, clock) = world.clocked();
    let pool = builder.drain_delay(3 * HOUR).max_idle(5 * HOUR).build();
    let config = world.config(&[]);
    let first = server(&join(&pool, "echo", &config).1);
    for _ in 0..4 {
        clock.advance(HOUR);
        assert_eq!(server(&join(&pool, "echo", &config).1), first);
    }
    let held = join(&pool, "echo", &config);
    clock.advance(2 * HOUR);
    assert_eq!(server(&held.1), first);
    drop(held);
    await_empty(world, &pool);
}

fn a_long_stretch_of_use_clears_max_idle(world: &World) {
    let (builder, clock) = world.clocked();
    let pool = builder.drain_delay(HOUR).max_idle(2 * HOUR).build();
    let config = world.config(&[]);
    drop(join(&pool, "echo", &config));
    let held = join(&pool, "echo", &config);
    clock.advance(3 * HOUR);
    drop(held);
    assert_eq!(entries(&pool, "echo")[0].state, EntryState::Draining);
}

fn a_closing_entry_is_counted_and_accepts_nobody(world: &World) {
    let pool = world.builder().drain_delay(Default::default()).build();
    let config = world.config(&["--stubborn"]);
    let first = server(&join(&pool, "echo", &config).1);
    crate::fixture::wait_until("the close", || !world.journal().input_ended().is_empty());
    let (_session, lease) = join(&pool, "echo", &config);
    assert_ne!(server(&lease), first);
    let listed = entries(&pool, "echo").remove(0);
    assert!(listed.state == EntryState::Closing || !first.is_alive());
    first.await_exit();
    assert_eq!(lease.connection().unwrap().entry_index, 1);
}

fn an_idle_entry_that_restarts_gets_its_timer_back(world: &World) {
    let (builder, clock) = world.clocked();
    let pool = builder.drain_delay(HOUR).max_idle(99 * HOUR).build();
    drop(join(&pool, "echo", &world.config(&[])));
    assert!(wait(pool.restart_by_name("echo", None)).restarted());
    assert_eq!(entries(&pool, "echo")[0].state, EntryState::Draining);
    clock.advance(HOUR);
    await_empty(world, &pool);
}
