//! `config.toml`, the variables that override it, and the budget.

use crate::fixture::{tests, wait_until};
use crate::harness::{World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        the_kill_switch_executes_the_server_directly,
        the_kill_switch_works_with_broken_settings,
        a_bad_variable_is_an_error_that_names_it,
        a_bad_settings_file_is_an_error_that_names_the_fault,
        enforcing_a_budget_needs_a_limit,
        bad_arguments_are_errors_that_name_the_fault,
        an_enforced_budget_counts_names_and_frees_their_slots,
        a_budget_only_warns_by_default,
    ]
}

#[track_caller]
fn assert_run_is_refused(world: &World, culprit: &str) {
    let launch = world.launch();
    let output = world.finish(launch.command(), &launch.script(&[]));
    assert!(!output.status.success(), "{culprit}: {output:?}");
    assert_contains(&output.stderr, culprit);
    assert_eq!(world.fixture.journal().spawns(), []);
}

fn the_kill_switch_executes_the_server_directly() {
    let world = World::new().with_env("MCPOOL_DISABLE", "1");
    let mut client = world.launch().env("TMUX_PANE", "%7").spawn();
    client.handshake();
    assert_eq!(client.server(), client.shim());
    assert_eq!(client.whoami()["env"]["TMUX_PANE"], "%7");
    assert!(world.status()["daemon"].is_null());
}

fn the_kill_switch_works_with_broken_settings() {
    let world = World::new()
        .with_settings("= not toml")
        .with_env("MCPOOL_DISABLE", "1");
    let mut client = world.launch().spawn();
    client.handshake();
    assert_eq!(client.server(), client.shim());
}

fn a_bad_variable_is_an_error_that_names_it() {
    for (name, value) in [
        ("MCPOOL_DRAIN_MS", "soon"),
        ("MCPOOL_MAX_IDLE_MS", "-1"),
        ("MCPOOL_TRANSPORTS", "stdio,pigeon"),
        ("MCPOOL_BUDGET", "1.5"),
        ("MCPOOL_BUDGET_MODE", "strict"),
        ("MCPOOL_DISABLE", "perhaps"),
    ] {
        assert_run_is_refused(&World::new().with_env(name, value), name);
    }
}

fn a_bad_settings_file_is_an_error_that_names_the_fault() {
    for (toml, culprit) in [
        ("max_message_bytes = \"large\"", "max_message_bytes"),
        ("max_mesage_bytes = 1000", "max_mesage_bytes"),
        ("= not toml", "config.toml"),
    ] {
        assert_run_is_refused(&World::new().with_settings(toml), culprit);
    }
}

fn enforcing_a_budget_needs_a_limit() {
    assert_run_is_refused(
        &World::new().with_env("MCPOOL_BUDGET_MODE", "enforce"),
        "enforce",
    );
}

fn bad_arguments_are_errors_that_name_the_fault() {
    let world = World::new();
    for (args, culprit) in [
        (&["run", "--scope", "galaxy", "--", "true"][..], "galaxy"),
        (&["run", "--no-such-flag", "--", "true"], "--no-such-flag"),
        (&["restart", "name", "--entry", "first"], "first"),
    ] {
        let output = world.attempt(args);
        assert!(!output.status.success(), "{args:?}");
        assert_contains(&output.stderr, culprit);
        assert_eq!(output.stdout, "");
    }
}

fn an_enforced_budget_counts_names_and_frees_their_slots() {
    let world = World::new()
        .with_env("MCPOOL_BUDGET", "2")
        .with_env("MCPOOL_BUDGET_MODE", "enforce");
    let kept = || world.launch().name("kept");
    let _two_entries_in_one_slot = (kept().open(), kept().scope("session").open());
    let leaving = world.launch().name("leaving").scope("session").open();
    let refusal = world.launch().spawn().failed_handshake();
    assert_contains(&refusal, "budget");
    assert_contains(&refusal, "2");
    assert_eq!(world.fixture.journal().spawns().len(), 3);
    drop(leaving);
    wait_until("the slot to be free", || {
        world.status()["byName"]["leaving"].is_null()
    });
    world.launch().open().assert_quiet();
}

fn a_budget_only_warns_by_default() {
    let world = World::new().with_env("MCPOOL_BUDGET", "1");
    let _first = world.launch().name("first").open();
    world.launch().open().assert_quiet();
    world.await_logged("budget");
}
