//! Starts that fail, and connections that are lost.

use std::time::Duration;

use mcpool_core::Transport;
use mcpool_core::pool::{EntryOptions, Options};

use crate::scene::{A, PRIVATE, Scene, over};

const EVICTED: &str = "close lost; emit failed; detach lease=1; remove";

/// Spawn 1 crashes, and each attempt comes after its delay and fails.
#[track_caller]
fn fails_after(scene: &mut Scene, seconds: &[u64]) {
    scene.on("gone spawn=1", "close lost; emit disconnected");
    for (attempt, delay) in (1..).zip(seconds) {
        let outcome = if attempt == seconds.len() {
            EVICTED
        } else {
            "close lost"
        };
        scene
            .after(delay * 1000, "spawn entry=1")
            .on(&format!("gone spawn={}", attempt + 1), outcome);
    }
    scene.is_empty();
}

/// Has one attempt, which it has used to come back as spawn 2.
fn out_of_attempts() -> Scene {
    let once = EntryOptions {
        reconnect_attempts: 1,
        ..EntryOptions::for_transport(Transport::Stdio)
    };
    let mut scene = Scene::with(Options {
        entries: [(Transport::Stdio, once)].into(),
        ..Options::default()
    });
    scene
        .start(1, A)
        .on("gone spawn=1", "close; emit disconnected generation=0")
        .after(5_000, "spawn")
        .on("connected spawn=2", "emit reconnected index=0 generation=1");
    scene
}

#[test]
fn every_waiter_hears_of_a_failed_start_once_nothing_is_left() {
    Scene::new()
        .acquire(1, A, "spawn")
        .acquire(2, A, "")
        .on("lost spawn=1", "close lost")
        .on("lost spawn=1", "")
        .on(
            "gone spawn=1",
            "refuse lease=1 failed; refuse lease=2 failed; remove",
        )
        .is_empty();
}

#[test]
fn a_start_that_timed_out_cannot_succeed_and_holds_nobody_for_long() {
    Scene::new()
        .acquire(1, A, "spawn")
        .after(30_000, "close timed-out")
        .on("connected spawn=1", "")
        .after(500, "kill")
        .after(2_000, "refuse failed")
        .on("gone spawn=1", "remove")
        .is_empty();
}

#[test]
fn each_transport_has_its_attempts_and_delays() {
    fails_after(&mut Scene::holding(&over("stdio")), &[5, 5, 5]);
    fails_after(&mut Scene::holding(&over("websocket")), &[5, 5, 5]);
    fails_after(&mut Scene::holding(&over("http")), &[1, 2, 4, 8, 16]);
    fails_after(&mut Scene::holding(&over("sse")), &[1, 2, 4, 8, 16]);
}

#[test]
fn options_replace_them() {
    let own = EntryOptions {
        reconnect_attempts: 4,
        reconnect_delay: Duration::from_secs(2),
        max_reconnect_delay: Duration::from_secs(7),
        ..EntryOptions::for_transport(Transport::Stdio)
    };
    let mut scene = Scene::with(Options {
        entries: [(Transport::Stdio, own)].into(),
        ..Options::default()
    });
    fails_after(scene.start(1, A), &[2, 4, 7, 7]);
}

#[test]
fn a_waiting_call_brings_only_the_first_attempt_forward() {
    Scene::crashed()
        .on("demand entry=1", "spawn spawn=2")
        .on("gone spawn=2", "close")
        .on("demand entry=1", "")
        .after(5_000, "spawn");
    Scene::crashed()
        .acquire(2, A, "spawn entry=1")
        .on("connected spawn=2", "emit reconnected; grant lease=2");
}

#[test]
fn no_attempt_begins_while_the_old_process_is_there() {
    Scene::holding(A)
        .on("lost spawn=1", "close; emit disconnected")
        .on("demand entry=1", "")
        .on("gone spawn=1", "spawn")
        .on("gone spawn=1", "");
    Scene::holding(A)
        .on("lost spawn=1", "close; emit disconnected")
        .after(5_000, "kill")
        .after(2_000, "emit failed; detach")
        .on("gone spawn=1", "remove");
}

#[test]
fn a_minute_of_health_or_a_restart_restores_the_attempts() {
    out_of_attempts()
        .wait(59_999)
        .on(
            "gone spawn=2",
            "close; emit disconnected; emit failed; detach; remove",
        )
        .acquire(2, A, "spawn entry=2 index=1");
    out_of_attempts()
        .wait(60_000)
        .on("gone spawn=2", "close; emit disconnected")
        .after(5_000, "spawn");
    out_of_attempts()
        .on(r#"restart ticket=1 name="a""#, "restart-began; close; emit")
        .on("gone spawn=2", "spawn")
        .on("connected spawn=3", "emit reconnected; restarted")
        .on("gone spawn=3", "close; emit disconnected")
        .after(5_000, "spawn");
}

#[test]
fn an_entry_with_no_session_does_not_reconnect() {
    Scene::idle()
        .on("lost spawn=1", "close; emit disconnected; emit failed")
        .acquire(2, A, "spawn entry=2");
    Scene::crashed()
        .release(1, "emit failed; remove")
        .is_empty();
    Scene::holding(A)
        .on("lost spawn=1", "close; emit disconnected")
        .release(1, "emit failed")
        .on("gone spawn=1", "remove");
}

#[test]
fn an_attempt_that_loses_its_session_goes_on_only_if_it_can_be_shared() {
    Scene::crashed()
        .after(5_000, "spawn")
        .release(1, "")
        .on("connected spawn=2", "emit reconnected")
        .after(30_000, "close unused");
    Scene::holding(PRIVATE)
        .on("gone spawn=1", "close; emit disconnected")
        .after(5_000, "spawn")
        .release(1, "close unused")
        .after(5_000, "kill");
}
