//! The daemon is no way out of a sandbox. Cases that this system cannot set up are ignored.

use std::fs;
use std::process::{Command, Stdio};

use crate::fixture::tests;
use crate::harness::{Client, World, assert_contains};

const NEW_NAMESPACES: &[&str] = &["unshare", "--user", "--map-root-user", "--net"];
const OTHER_GROUPS: &[&str] = &["setpriv", "--groups", "54321"];
const NO_NEW_PRIVS: &[&str] = &["setpriv", "--no-new-privs"];

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_shim_in_other_namespaces_runs_its_server_itself
            if can_run(NEW_NAMESPACES),
        a_shim_with_other_groups_runs_its_server_itself
            if can_run(OTHER_GROUPS),
        a_shim_in_other_namespaces_cannot_stop_the_daemon
            if can_run(NEW_NAMESPACES),
        a_confined_shim_starts_no_daemon_and_says_why
            if can_run(NO_NEW_PRIVS),
        a_confined_shim_uses_no_running_daemon
            if is_unconfined() && can_run(NO_NEW_PRIVS),
        confined_shims_share_if_the_settings_allow_it
            if can_run(NO_NEW_PRIVS),
    ]
}

/// Whether shims pool here without `allow_confined`.
pub fn is_unconfined() -> bool {
    fs::read_to_string("/proc/self/status").is_ok_and(|status| status.contains("NoNewPrivs:\t0"))
}

fn can_run(wrapper: &[&str]) -> bool {
    let mut command = Command::new(wrapper[0]);
    command
        .args(&wrapper[1..])
        .arg("true")
        .stderr(Stdio::null());
    command.status().is_ok_and(|status| status.success())
}

#[track_caller]
fn assert_runs_directly(client: &mut Client) {
    let (shim, server) = (client.shim(), client.server());
    assert!(
        server == shim || shim.descendants().contains(&server),
        "the server is outside the sandbox"
    );
}

fn assert_refused(wrapper: &[&str], reason: &str) {
    let world = World::new();
    let mut outside = world.launch().open();
    let server = outside.server();
    let mut inside = world.launch().under(wrapper).open();
    assert_runs_directly(&mut inside);
    assert_contains(&world.shim_stderr(), reason);
    world.await_refs(&[1]);
    assert_eq!(outside.server(), server);
}

fn a_shim_in_other_namespaces_runs_its_server_itself() {
    assert_refused(NEW_NAMESPACES, "namespace");
}

fn a_shim_with_other_groups_runs_its_server_itself() {
    assert_refused(OTHER_GROUPS, "group");
}

fn a_shim_in_other_namespaces_cannot_stop_the_daemon() {
    let world = World::new();
    let mut outside = world.launch().open();
    let server = outside.server();
    let mut stop = world.command(NEW_NAMESPACES[0]);
    stop.args(&NEW_NAMESPACES[1..])
        .args([env!("CARGO_BIN_EXE_mcpool"), "stop"]);
    assert!(!world.finish(stop, "").status.success());
    assert_eq!(outside.server(), server);
}

fn a_confined_shim_starts_no_daemon_and_says_why() {
    let world = World::new().with_only_settings("");
    let mut client = world.launch().under(NO_NEW_PRIVS).open();
    assert_runs_directly(&mut client);
    assert!(world.status()["daemon"].is_null());
    assert_contains(&world.shim_stderr(), "allow_confined");
}

fn a_confined_shim_uses_no_running_daemon() {
    let world = World::new().with_only_settings("");
    let _outside = world.launch().open();
    assert_runs_directly(&mut world.launch().under(NO_NEW_PRIVS).open());
    world.await_refs(&[1]);
}

fn confined_shims_share_if_the_settings_allow_it() {
    let world = World::new().with_only_settings("allow_confined = true");
    world.launch().under(NO_NEW_PRIVS).pair();
}
