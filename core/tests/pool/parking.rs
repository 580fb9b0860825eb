//! Entries that keep their sessions and have no process.

use mcpool_core::pool::{ConnectionStatus, EntryState};

use crate::scene::{A, PRIVATE, Scene};

/// Its process has been closed, and is still there.
fn parking() -> Scene {
    let mut scene = Scene::holding(A);
    scene.on("park entry=1", "close parked");
    scene
}

fn parked() -> Scene {
    let mut scene = parking();
    scene.on("gone spawn=1", "");
    scene
}

#[test]
fn a_parked_entry_grants_leases_and_keeps_its_slot() {
    for (mut scene, processes) in [(parking(), 1), (parked(), 0)] {
        scene.acquire(2, A, "grant entry=1");
        let snapshot = scene.pool.snapshot();
        let entry = &snapshot.by_name["a"].entry_summary[0];
        assert_eq!(
            (entry.status, entry.state, entry.refs),
            (ConnectionStatus::Connected, EntryState::Parked, 2)
        );
        assert_eq!(snapshot.subprocess_count, processes);
        assert_eq!(scene.pool.budget().reserved, ["a".into()].into());
    }
}

#[test]
fn only_a_call_starts_it_and_that_is_no_reconnect() {
    parked()
        .has_no_timer()
        .on("demand entry=1", "spawn index=0 generation=0")
        .acquire(2, A, "")
        .on("connected spawn=2", "grant lease=2");
    parking()
        .on("demand entry=1", "")
        .on("gone spawn=1", "spawn");
    parking()
        .wait(u64::MAX)
        .on("gone spawn=1", "")
        .has_no_timer();
}

#[test]
fn only_an_active_entry_is_parked() {
    Scene::idle()
        .on("park entry=1", "")
        .after(30_000, "close unused");
    Scene::crashed()
        .on("park entry=1", "")
        .after(5_000, "spawn");
    Scene::new().on("park entry=1", "");
}

#[test]
fn it_goes_with_its_last_session_and_has_not_failed() {
    parked().release(1, "remove").is_empty();
    parking()
        .release(1, "")
        .on("gone spawn=1", "remove")
        .is_empty();
}

#[test]
fn an_entry_may_begin_parked() {
    let acquire = |lease, target| format!("acquire-parked lease={lease} session=1 {target}");
    Scene::holding(A)
        .on(&acquire(2, A), "grant entry=1")
        .on(
            &acquire(3, PRIVATE),
            "born-parked lease=3 entry=2; grant entry=2",
        )
        .has_no_timer()
        .on("demand entry=2", "spawn")
        .on("gone spawn=2", "close; emit failed; detach lease=3; remove");
}

#[test]
fn a_restart_starts_it_and_a_drain_ends_it() {
    parked().on(r#"restart ticket=1 name="a""#, "restart-began; spawn");
    parked().on(
        "drain ticket=1 timeout=10",
        "emit failed; detach; remove; drained",
    );
}
