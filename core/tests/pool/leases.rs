//! Who shares an entry, and how leases come and go.

use mcpool_core::pool::Options;
use mcpool_core::{EntryId, KeyId, Transport};

use crate::scene::{A, A2, B, PRIVATE, Scene, over};

#[test]
fn cold_acquires_share_one_start_and_a_warm_one_attaches() {
    let mut scene = Scene::new();
    scene
        .is_empty()
        .acquire(1, A, "spawn key=1")
        .acquire(2, A, "");
    assert_eq!(scene.pool.lease_count(EntryId(1)), 2);
    scene
        .on("connected spawn=1", "grant lease=1; grant lease=2")
        .acquire(3, A, "grant lease=3 entry=1")
        .has_no_timer();
    assert_eq!(scene.pool.lease_count(EntryId(1)), 3);
}

#[test]
fn the_transport_and_the_options_decide_what_is_pooled() {
    let usual = Options::default().pooled;
    let listed = [Transport::Http, Transport::Sse, Transport::Sdk];
    for (pooled, target, shares) in [
        (usual.clone(), over("stdio"), true),
        (usual.clone(), over("websocket"), true),
        (usual.clone(), over("http"), false),
        (usual.clone(), over("sse"), false),
        (usual, PRIVATE.into(), false),
        (listed.into(), over("http"), true),
        (listed.into(), over("sse"), true),
        (listed.into(), over("sdk"), false),
        ([].into(), over("stdio"), false),
    ] {
        let mut scene = Scene::with(Options {
            pooled,
            ..Options::default()
        });
        scene.start(1, &target);
        assert_eq!(scene.pool.is_pooled(EntryId(1)), shares, "{target}");
        assert_eq!(scene.pool.has_entry_for(KeyId(1)), shares, "{target}");
        scene.acquire(
            2,
            &target,
            if shares {
                "grant entry=1"
            } else {
                "spawn entry=2"
            },
        );
    }
}

#[test]
fn a_private_entry_neither_joins_nor_unlists_the_shared_one() {
    Scene::holding(A)
        .start(2, PRIVATE)
        .release(2, "close spawn=2 unused")
        .on("gone spawn=2", "remove entry=2")
        .acquire(3, A, "grant entry=1");
}

#[test]
fn indexes_count_for_each_name_and_are_never_reused() {
    Scene::new()
        .acquire(1, A, "spawn index=0")
        .on("gone spawn=1", "close; refuse; remove")
        .acquire(2, A, "spawn index=1")
        .acquire(3, A2, "spawn index=2")
        .acquire(4, B, "spawn index=0");
}

#[test]
fn an_untrusted_workspace_starts_nothing() {
    Scene::with(Options {
        trusted: false,
        ..Options::default()
    })
    .acquire(1, A, "refuse untrusted")
    .on(
        &format!(r#"restart ticket=1 name="a" configured {A}"#),
        r#"restart-skipped reason="untrusted""#,
    )
    .is_empty();
}

#[test]
fn a_start_has_the_deadline_of_its_first_caller() {
    for (target, millis) in [
        (over("stdio"), 30_000),
        (over("websocket"), 5_000),
        (over("http"), 5_000),
        (over("sse"), 5_000),
        (format!("{A} start-timeout=0"), 100),
        (format!("{A} start-timeout=7"), 7_000),
        (format!("{A} start-timeout=301"), 300_000),
    ] {
        Scene::new()
            .acquire(1, &target, "spawn")
            .after(millis, "close timed-out");
    }
    Scene::new()
        .acquire(1, A, "spawn")
        .acquire(2, &format!("{A} start-timeout=1"), "")
        .after(30_000, "close timed-out");
}

#[test]
fn a_pooled_start_outlives_the_session_that_began_it() {
    Scene::new()
        .acquire(1, A, "spawn")
        .on("release-session session=1", "")
        .acquire(2, A, "")
        .on("connected spawn=1", "grant lease=2");
    Scene::new()
        .acquire(1, A, "spawn")
        .on("release lease=1 linger=false", "")
        .on("connected spawn=1", "")
        .after(30_000, "close unused");
}

#[test]
fn a_session_that_closes_during_its_private_start_gains_nothing() {
    Scene::new()
        .acquire(1, PRIVATE, "spawn")
        .on("release-session session=1", "close unused")
        .on("connected spawn=1", "")
        .on("gone spawn=1", "remove")
        .acquire(1, A, "refuse session-closed")
        .is_empty();
}

#[test]
fn an_abandoned_private_start_may_be_left_to_finish() {
    Scene::with(Options {
        finish_abandoned_starts: true,
        ..Options::default()
    })
    .acquire(1, PRIVATE, "spawn")
    .release(1, "")
    .on("connected spawn=1", "close unused");
}

#[test]
fn one_of_a_sessions_leases_goes_alone_and_the_rest_with_the_session() {
    Scene::holding(A)
        .on(&format!("acquire lease=2 session=1 {A}"), "grant")
        .release(1, "")
        .has_no_timer()
        .on("release-session session=1", "")
        .after(30_000, "close unused");
}

#[test]
fn repeated_and_unknown_events_do_nothing() {
    let mut scene = Scene::holding(A);
    scene
        .acquire(2, A, "grant")
        .release(2, "")
        .release(2, "")
        .acquire(1, B, "");
    for event in [
        "open-session session=1",
        "connected spawn=1",
        "release-session session=77",
        "retire entry=77",
        "demand entry=77",
        "demand entry=1",
        "gone spawn=77",
        "timer",
    ] {
        scene.on(event, "").has_no_timer();
    }
    scene
        .on("release-session session=1", "")
        .after(30_000, "close");
}

#[test]
fn a_retired_entry_takes_no_lease_and_closes_with_its_last() {
    Scene::holding(A)
        .on("retire entry=1", "")
        .acquire(2, A, "spawn entry=2")
        .release(1, "close entry=1 unused");
    Scene::idle().on("retire entry=1", "close unused");
}

#[test]
fn an_adopted_entry_changes_its_key_and_loses_its_other_leases() {
    Scene::holding(A)
        .acquire(2, A, "grant")
        .acquire(
            3,
            &format!("{A2} adopt=1"),
            "detach lease=2; rekey entry=1 key=2; grant entry=1",
        )
        .acquire(4, A2, "grant entry=1")
        .acquire(5, A, "spawn entry=2");
}

#[test]
fn only_an_entry_that_is_up_and_of_the_same_name_and_needed_is_adopted() {
    let adopting = format!("{A2} adopt=1");
    Scene::holding(B).acquire(2, &adopting, "spawn entry=2");
    Scene::crashed().acquire(2, &adopting, "spawn entry=2");
    Scene::holding(A)
        .start(2, A2)
        .acquire(3, &adopting, "grant entry=2");
}
