//! `status`, `restart`, `stop` and `logs`.

use std::fs::{self, File};

use serde_json::json;

use crate::fixture::{tests, wait_until};
use crate::harness::{NAME, World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        with_no_daemon_nothing_starts_one,
        status_shows_each_entry,
        the_default_name_comes_from_the_package_and_not_from_npx,
        restart_replaces_the_process_and_keeps_sessions_and_index,
        restart_takes_every_entry_of_a_name_or_one_by_index,
        restarting_what_does_not_exist_fails_and_names_it,
        logs_show_a_servers_stderr_by_name_and_after_the_daemon_has_gone,
        logs_can_be_followed,
        control_characters_never_reach_the_terminal,
    ]
}

fn with_no_daemon_nothing_starts_one() {
    let world = World::new();
    world.run(&["status"]);
    world.run(&["stop"]);
    world.attempt(&["logs"]);
    let status = world.status();
    assert_eq!(status.get("daemon"), Some(&json!(null)));
    assert_eq!(status["total"], 0);
    assert_eq!(status["subprocessCount"], 0);
    assert_eq!(status["byName"], json!({}));
}

fn status_shows_each_entry() {
    let world = World::new();
    let (mut first, _second) = world.launch().pair();
    let mut apart = world.launch().env("TENANT", "other").open();
    let servers = [first.server(), apart.server()];
    let status = world.status();
    assert_eq!(status["total"], 2);
    assert_eq!(status["subprocessCount"], 2);
    assert_eq!(status["byName"][NAME]["entryCount"], 2);
    for (index, refs) in [(0, 2), (1, 1)] {
        let entry = &status["byName"][NAME]["entrySummary"][index];
        assert_eq!(entry["entryIndex"], index);
        assert_eq!(entry["refs"], refs);
        assert_eq!(entry["status"], "connected");
        assert_eq!(entry["pid"], servers[index].pid);
    }
    assert!(world.daemon().descendants().contains(&servers[0]));
    assert_contains(&world.run(&["status"]), NAME);
}

fn the_default_name_comes_from_the_package_and_not_from_npx() {
    let world = World::new();
    let npx = world.dir("bin").join("npx");
    // A shell under that name, running a script that is named like a package.
    std::os::unix::fs::symlink("/bin/sh", &npx).unwrap();
    let script = format!("exec '{}'\n", world.fixture.argv(&[]).join("' '"));
    fs::write(world.dir("project").join("weather@1.2.3"), script).unwrap();
    let _client = world
        .launch()
        .unnamed()
        .server(&[npx.to_str().unwrap(), "weather@1.2.3"])
        .open();
    let status = world.status();
    assert_eq!(status["byName"]["weather"]["entryCount"], 1, "{status}");
}

fn restart_replaces_the_process_and_keeps_sessions_and_index() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let (old, before) = (first.server(), world.entries().remove(0));
    let held = world.hold(&mut first, "never");
    let report = world.json(&["restart", NAME, "--json"]);
    assert_eq!(report["restarted"], true, "{report}");
    assert!(report["durationMs"].is_u64(), "{report}");
    assert!(!old.is_alive());
    first.pool_error(held);
    assert_eq!(first.server(), second.server());
    let after = world.entries().remove(0);
    assert_eq!(after["entryIndex"], before["entryIndex"]);
    assert_eq!(after["refs"], 2);
    assert!(after["generation"].as_u64().unwrap() > before["generation"].as_u64().unwrap());
}

fn restart_takes_every_entry_of_a_name_or_one_by_index() {
    let world = World::new();
    let mut clients = ["a", "b"].map(|tenant| world.launch().env("TENANT", tenant).open());
    let mut longer_name = world.launch().name(&format!("{NAME}::more")).open();
    let bystander = longer_name.server();
    let [a, b] = clients.each_mut().map(|client| client.server());
    assert_eq!(
        world.json(&["restart", NAME, "--entry", "1", "--json"])["restarted"],
        true
    );
    assert_eq!(clients[0].server(), a);
    assert_ne!(clients[1].server(), b);

    let report = world.json(&["restart", NAME, "--json"]);
    for index in 0..2 {
        assert_eq!(report["entries"][index]["entryIndex"], index, "{report}");
        assert_eq!(report["entries"][index]["restarted"], true, "{report}");
    }
    assert_ne!(clients[0].server(), a);
    assert_eq!(longer_name.server(), bystander);
}

fn restarting_what_does_not_exist_fails_and_names_it() {
    let world = World::new();
    let mut client = world.launch().open();
    let server = client.server();
    for (args, culprit) in [
        (&["restart", "unknown"][..], "unknown"),
        (&["restart", NAME, "--entry", "41"], "41"),
    ] {
        let output = world.attempt(args);
        assert!(!output.status.success(), "{output:?}");
        assert_contains(&(output.stdout + &output.stderr), culprit);
    }
    assert_eq!(client.server(), server);
}

fn logs_show_a_servers_stderr_by_name_and_after_the_daemon_has_gone() {
    let world = World::new();
    let (mut wanted, mut other) = (world.launch().open(), world.launch().name("other").open());
    wanted.call("stderr", json!({"text": "first words"}));
    other.call("stderr", json!({"text": "second words"}));
    world.await_logged("first words");
    world.await_logged("second words");
    world.run(&["stop"]);
    let log = world.run(&["logs", NAME]);
    assert_contains(&log, "first words");
    assert!(!log.contains("second words"), "{log}");
}

fn logs_can_be_followed() {
    let world = World::new();
    let mut client = world.launch().open();
    let seen = world.dir("output").join("followed");
    let mut follower = world.start(
        world
            .mcpool(&["logs", "-f"])
            .stdout(File::create(&seen).unwrap()),
    );
    for text in ["earlier words", "later words"] {
        client.call("stderr", json!({"text": text}));
        wait_until(text, || fs::read_to_string(&seen).unwrap().contains(text));
    }
    follower.kill().unwrap();
    follower.wait().unwrap();
}

fn control_characters_never_reach_the_terminal() {
    let world = World::new();
    let mut client = world.launch().env("ODD\u{1b}[2J", "1").open();
    let _apart = world.launch().open();
    client.call("stderr", json!({"text": "\u{1b}]0;title\u{7} on stderr"}));
    client.emit(&[json!("\u{1b}[2J on stdout")]);
    world.await_logged("on stderr");
    for text in [world.await_logged("on stdout"), world.run(&["status"])] {
        assert!(!text.contains(['\u{1b}', '\u{7}']), "{text:?}");
    }
}
