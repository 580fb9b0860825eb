//! `mcpool demo`.

use crate::fixture::tests;
use crate::harness::{World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        it_needs_nothing_installed_and_leaves_the_users_pool_alone,
        it_measures_the_users_own_server_and_leaves_nothing_running,
        it_fails_and_says_why_when_the_server_does_not_start,
    ]
}

#[track_caller]
fn assert_reports_its_measures(report: &str) {
    for measure in ["process", "memory", "start"] {
        assert_contains(&report.to_lowercase(), measure);
    }
}

fn it_needs_nothing_installed_and_leaves_the_users_pool_alone() {
    let world = World::new();
    let mut client = world.launch().open();
    let (daemon, server) = (world.daemon(), client.server());
    let mut demo = world.mcpool(&["demo"]);
    demo.env("PATH", world.dir("empty"));
    let output = world.finish(demo, "");
    assert!(output.status.success(), "{output:?}");
    assert_reports_its_measures(&output.stdout);
    assert_eq!((world.daemon(), client.server()), (daemon, server));
    assert_eq!(world.status()["total"], 1);
}

fn it_measures_the_users_own_server_and_leaves_nothing_running() {
    let world = World::new();
    let mut demo = world.mcpool(&["demo", "--"]);
    demo.args(world.fixture.argv(&[]));
    let output = world.finish(demo, "");
    assert!(output.status.success(), "{output:?}");
    assert_reports_its_measures(&output.stdout);
    let spawns = world.fixture.journal().spawns();
    assert!(
        spawns.len() >= 3,
        "several without the pool and one with it, not {spawns:?}"
    );
    spawns.iter().for_each(|server| server.await_exit());
}

fn it_fails_and_says_why_when_the_server_does_not_start() {
    let world = World::new();
    let output = world.attempt(&["demo", "--", "no-such-program"]);
    assert!(!output.status.success(), "{output:?}");
    assert_contains(&output.stderr, "no-such-program");
}
