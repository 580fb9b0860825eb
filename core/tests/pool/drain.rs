//! Closing everything.

use crate::scene::{A, A2, B, Scene};

const DRAIN: &str = "drain ticket=1 timeout=10";

#[test]
fn a_drain_is_one_way() {
    let mut scene = Scene::new();
    assert!(!scene.pool.is_draining());
    scene
        .on(DRAIN, "drained ticket=1 drained=0 forced=0")
        .acquire(1, A, "refuse draining")
        .on(
            r#"restart ticket=2 name="a""#,
            r#"restart-skipped reason="draining""#,
        )
        .on("drain ticket=3 timeout=10", "drained ticket=3");
    assert!(scene.pool.is_draining());
}

#[test]
fn it_closes_everything_under_one_deadline_and_kills_the_rest() {
    Scene::holding(A)
        .start(2, A2)
        .release(2, "")
        .acquire(3, B, "spawn")
        .on(
            DRAIN,
            "close entry=1 drain; emit failed; detach lease=1; close entry=2 drain;
             refuse lease=3 draining; close entry=3 drain",
        )
        .on("connected spawn=3", "")
        .on("gone spawn=1", "remove")
        .on("gone spawn=2", "remove")
        .after(10_000, "kill spawn=3")
        .on("gone spawn=3", "remove; drained drained=2 forced=1")
        .is_empty();
}

#[test]
fn what_outlives_the_kill_is_an_error() {
    Scene::idle()
        .on(DRAIN, "close")
        .after(10_000, "kill")
        .after(2_000, r#"drained drained=0 stuck=["a",0]"#);
}

#[test]
fn it_ends_restarts_and_reconnects() {
    Scene::holding(A)
        .on(r#"restart ticket=2 name="a""#, "restart-began; close; emit")
        .on(DRAIN, "restart-failed ticket=2; emit failed; detach")
        .on("gone spawn=1", "remove; drained drained=1");
    Scene::crashed()
        .on(DRAIN, "emit failed; detach; remove; drained drained=1")
        .is_empty();
}

#[test]
fn a_second_drain_can_only_shorten_the_deadline() {
    for (timeout, millis) in [(3, 3_000), (60, 10_000)] {
        Scene::idle()
            .on(DRAIN, "close")
            .on(&format!("drain ticket=2 timeout={timeout}"), "")
            .after(millis, "kill")
            .on("gone spawn=1", "remove; drained ticket=1; drained ticket=2");
    }
}
