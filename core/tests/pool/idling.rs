//! When an entry with no session closes.

use std::time::Duration;

use mcpool_core::pool::Options;

use crate::scene::{A, PRIVATE, Scene};

/// Idle from now, with a drain delay of 30 s and a `max_idle` of 40 s.
fn idle_with_a_short_limit() -> Scene {
    let mut scene = Scene::with(Options {
        max_idle: Duration::from_secs(40),
        ..Options::default()
    });
    scene.start(1, A).release(1, "");
    scene
}

#[test]
fn an_idle_entry_closes_after_the_drain_delay() {
    Scene::idle()
        .after(30_000, "close unused")
        .on("gone spawn=1", "remove")
        .is_empty();
}

#[test]
fn an_attach_cancels_the_close() {
    Scene::idle()
        .wait(29_999)
        .acquire(2, A, "grant entry=1")
        .has_no_timer();
}

#[test]
fn some_entries_close_with_their_last_lease() {
    Scene::holding(PRIVATE).release(1, "close unused");
    Scene::holding(A).on("release lease=1 linger=false", "close unused");
    Scene::with(Options {
        drain_delay: Duration::ZERO,
        ..Options::default()
    })
    .start(1, A)
    .release(1, "close unused");
}

#[test]
fn churn_does_not_outlast_max_idle() {
    let mut scene = Scene::idle();
    for _ in 0..14 {
        scene
            .wait(10_000)
            .acquire(2, A, "grant")
            .wait(10_000)
            .release(2, "");
    }
    scene.after(20_000, "close unused");
}

#[test]
fn max_idle_waits_for_the_session_and_only_a_long_use_clears_it() {
    idle_with_a_short_limit()
        .wait(20_000)
        .acquire(2, A, "grant")
        .wait(30_000)
        .on("timer", "")
        .release(2, "close unused");
    idle_with_a_short_limit()
        .wait(20_000)
        .acquire(2, A, "grant")
        .wait(30_000)
        .acquire(3, A, "grant")
        .release(2, "")
        .wait(1)
        .release(3, "")
        .after(30_000, "close unused");
}

#[test]
fn a_closing_entry_takes_no_attach_and_its_end_leaves_its_successor_alone() {
    Scene::idle()
        .after(30_000, "close")
        .start(2, A)
        .on("retire entry=1", "")
        .on("gone spawn=1", "remove entry=1")
        .acquire(3, A, "grant entry=2");
}

#[test]
fn a_close_that_is_ignored_becomes_a_kill_and_the_entry_counts_until_it_is_gone() {
    let mut scene = Scene::idle();
    scene
        .after(30_000, "close")
        .after(5_000, "kill spawn=1")
        .after(2_000, "")
        .has_no_timer();
    assert_eq!(scene.pool.snapshot().subprocess_count, 1);
    scene.on("gone spawn=1", "remove").is_empty();
}
