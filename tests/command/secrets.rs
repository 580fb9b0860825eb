//! The values of a server's variables appear in no status, log, error or stored file.

use serde_json::json;

use crate::fixture::{LAST_WORDS, tests};
use crate::harness::{NAME, World, assert_contains};

const SECRET: &str = "s3cr3t-4f9a17c2";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_secret_that_a_running_server_prints_is_masked,
        a_secret_in_a_failed_starts_stderr_is_masked,
        a_secret_in_the_arguments_is_neither_shown_nor_stored,
    ]
}

#[track_caller]
fn assert_nowhere(world: &World) {
    for args in [
        &["status"][..],
        &["status", "--json"],
        &["logs"],
        &["restart", NAME],
        &["stop"],
    ] {
        let output = world.attempt(args);
        assert!(
            !format!("{output:?}").contains(SECRET),
            "{args:?}: {output:?}"
        );
    }
    assert!(!world.shim_stderr().contains(SECRET));
    for path in world.pool_files().into_iter().filter(|path| path.is_file()) {
        let bytes = std::fs::read(&path).unwrap_or_default();
        assert!(
            !String::from_utf8_lossy(&bytes).contains(SECRET),
            "{path:?}"
        );
    }
}

fn a_secret_that_a_running_server_prints_is_masked() {
    let world = World::new();
    let mut client = world.launch().env("API_TOKEN", SECRET).open();
    let _apart = world
        .launch()
        .env("API_TOKEN", format!("{SECRET}-2"))
        .open();
    client.call("stderr", json!({"text": format!("{SECRET} on stderr")}));
    client.emit(&[json!(format!("{SECRET} on stdout"))]);
    world.await_logged("on stderr");
    world.await_logged("on stdout");
    let id = client.begin("exit", json!({}));
    assert!(!client.pool_error(id).contains(SECRET));
    assert_nowhere(&world);
}

fn a_secret_in_a_failed_starts_stderr_is_masked() {
    let world = World::new();
    let mut client = world
        .launch()
        .flags(&["--fail-unless=up"])
        .env("FIXTURE_SECRET", SECRET)
        .spawn();
    let message = client.failed_handshake();
    assert_contains(&message, &format!("{LAST_WORDS} ${{FIXTURE_SECRET}}"));
    assert!(!message.contains(SECRET));
    assert_nowhere(&world);
}

fn a_secret_in_the_arguments_is_neither_shown_nor_stored() {
    let world = World::new();
    let launch = world.launch().capability("elicitation");
    let mut client = launch.clone().flags(&["--token", SECRET]).open();
    let _apart = launch.flags(&["--token", "another"]).open();
    // A server that asks is remembered on disk.
    client.begin("ask", json!({"method": "elicitation/create"}));
    client.receive("elicitation/create");
    assert_nowhere(&world);
}
