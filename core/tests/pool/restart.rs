//! Restarting by name.

use crate::scene::{A, A2, B, PRIVATE, Scene};

const RESTART: &str = r#"restart ticket=1 name="a""#;
const BEGAN: &str = "restart-began entries=1; close restart; emit disconnected";
const NOT_RUNNING: &str = r#"restart-skipped reason="not_running""#;

#[test]
fn the_old_process_goes_first_and_leases_and_index_stay() {
    for target in [A, PRIVATE] {
        Scene::holding(target)
            .on(RESTART, BEGAN)
            .wait(45)
            .on("gone spawn=1", "spawn entry=1 index=0")
            .wait(800)
            .on(
                "connected spawn=2",
                "emit reconnected generation=1; restarted took=0.845",
            )
            .has_no_timer();
    }
}

#[test]
fn concurrent_restarts_share_one_attempt() {
    Scene::holding(A)
        .on(RESTART, BEGAN)
        .on(r#"restart ticket=2 name="a""#, "restart-began")
        .on("gone spawn=1", "spawn")
        .on(r#"restart ticket=3 name="a""#, "restart-began")
        .on(
            "connected spawn=2",
            "emit; restarted ticket=1; restarted ticket=2; restarted ticket=3",
        );
}

#[test]
fn it_touches_every_entry_of_the_name_or_one_by_index() {
    let several = || {
        let mut scene = Scene::holding(A);
        scene.start(2, A2).start(3, &B.replace("\"b\"", "\"a::b\""));
        scene
    };
    several().on(
        RESTART,
        "restart-began entries=2; close entry=1; emit; close entry=2; emit",
    );
    several().on(
        &format!("{RESTART} index=1"),
        "restart-began entries=1; close entry=2; emit",
    );
    several().on(&format!("{RESTART} index=2"), NOT_RUNNING);
    Scene::idle()
        .after(30_000, "close")
        .on(RESTART, NOT_RUNNING);
}

#[test]
fn an_idle_entry_has_no_idle_timer_while_it_restarts_and_gets_it_back() {
    Scene::idle()
        .wait(29_000)
        .on(RESTART, BEGAN)
        .on("gone spawn=1", "spawn")
        .wait(2_000)
        .on("timer", "")
        .on("connected spawn=2", "emit reconnected; restarted")
        .after(30_000, "close unused");
}

#[test]
fn a_failed_restart_is_terminal() {
    Scene::holding(A)
        .on(RESTART, BEGAN)
        .on("gone spawn=1", "spawn")
        .on(
            "gone spawn=2",
            "close; emit failed; detach; restart-failed; remove",
        )
        .is_empty();
}

#[test]
fn it_replaces_a_start_or_a_wait_that_is_under_way() {
    Scene::new()
        .acquire(1, A, "spawn")
        .on(RESTART, "restart-began; close restart")
        .on("gone spawn=1", "spawn")
        .on("connected spawn=2", "grant; restarted generation=0");
    Scene::crashed().on(RESTART, "restart-began; spawn");
}

#[test]
fn it_outlives_the_last_session_only_if_the_entry_is_shared() {
    Scene::holding(A)
        .on(RESTART, BEGAN)
        .release(1, "")
        .on("gone spawn=1", "spawn");
    Scene::holding(PRIVATE)
        .on(RESTART, BEGAN)
        .release(1, "emit failed")
        .on("gone spawn=1", "restart-failed; remove");
}

#[test]
fn a_configured_name_with_no_entry_is_started() {
    let configured = format!("{RESTART} configured {A}");
    Scene::new()
        .on(&configured, "spawn key=1; restart-began entries=1")
        .on("connected spawn=1", "restarted")
        .after(30_000, "close unused");
    Scene::holding(A2).on(&configured, BEGAN);
    Scene::new()
        .on(RESTART, NOT_RUNNING)
        .on(&format!("{RESTART} index=0 configured {A}"), NOT_RUNNING)
        .on(&format!("{RESTART} configured {B}"), NOT_RUNNING);
}

#[test]
fn a_disabled_name_is_torn_down() {
    Scene::holding(A).acquire(2, A2, "spawn").start(3, B).on(
        &format!("{RESTART} disabled"),
        r#"close entry=1 disabled; emit failed; detach lease=1;
           refuse lease=2 disabled; close entry=2 disabled; restart-skipped reason="disabled""#,
    );
}
