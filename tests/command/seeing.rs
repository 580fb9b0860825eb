//! What `status` measures, `top`, progress, help, completions and `trace`.

use mcpool_core::pool::record::Record;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::{tests, wait_for, wait_until};
use crate::harness::{NAME, Terminal, World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        status_measures_whole_trees_and_subtracts_the_pool,
        a_parked_server_counts_with_the_memory_that_it_had,
        status_fits_the_terminal_and_obeys_no_color,
        asking_for_the_status_keeps_no_daemon_alive,
        top_needs_a_terminal,
        top_follows_the_pool_restarts_and_shows_logs,
        top_restores_the_terminal_however_it_ends,
        progress_shows_on_a_terminal_and_is_wiped,
        help_has_examples_and_a_wrong_command_line_exits_with_2,
        completions_offer_only_what_is_public,
        a_long_trace_replays_and_holds_no_secret,
    ]
}

#[track_caller]
fn number(value: &Value) -> i64 {
    value.as_i64().expect("a number")
}

fn await_parked(world: &World, name: &str) -> Value {
    wait_for("the server to be parked", || {
        let status = world.status();
        let entry = &status["byName"][name]["entrySummary"][0];
        (entry["state"] == "parked" && entry["pid"].is_null()).then_some(status)
    })
}

fn status_measures_whole_trees_and_subtracts_the_pool() {
    let world = World::new();
    let (mut first, second) = world.launch().flags(&["--stubborn"]).pair();
    first.call("echo", json!({}));
    let status = wait_for("the server, its child and its orphan", || {
        Some(world.status()).filter(|s| s["byName"][NAME]["entrySummary"][0]["processes"] == 3)
    });
    let (entry, memory) = (
        &status["byName"][NAME]["entrySummary"][0],
        &status["memory"],
    );
    assert_eq!(
        (&status["sessions"], &entry["calls"]),
        (&json!(2), &json!(3))
    );
    let (used, saved) = (number(&entry["memoryBytes"]), number(&entry["savedBytes"]));
    assert!(0 < saved && saved <= used, "{status}");
    assert_eq!(memory["serversBytes"], used);
    assert!(number(&memory["poolBytes"]) > 100_000, "{status}");
    assert_eq!(memory["savedBytes"], saved - number(&memory["poolBytes"]));

    second.shim().kill();
    wait_until("one session", || world.status()["sessions"] == 1);
    assert_contains(&world.run(&["status"]), "Nothing saved");
}

fn a_parked_server_counts_with_the_memory_that_it_had() {
    let world = World::new().with_settings("drain_ms = 50");
    let launch = world.launch().scope("session");
    let mut first = launch.open();
    first.tools();
    await_parked(&world, NAME);
    let _second = launch.open();
    world.await_refs(&[1, 1]);
    assert_eq!(world.fixture.journal().spawns().len(), 1);
    for entry in world.entries() {
        assert_eq!(entry["memoryBytes"], json!(null));
        let saved = number(&entry["savedBytes"]);
        assert!(0 < saved && saved <= number(&entry["parkedMemoryBytes"]));
    }
    assert_contains(&world.run(&["status"]), "0 running, 2 parked");
    first.call("echo", json!({}));
    let woken = world.entries().remove(0);
    assert_eq!(woken["parkedMemoryBytes"], json!(null));
    assert_eq!(woken["savedBytes"], 0);
}

fn status_fits_the_terminal_and_obeys_no_color() {
    for no_color in ["", "1"] {
        let world = World::new().with_env("NO_COLOR", no_color);
        let name = "long".repeat(30);
        let _clients = ["a", "b"].map(|t| world.launch().name(&name).env("TENANT", t).open());
        let mut terminal = Terminal::start(&world, &["status"], 80);
        assert!(terminal.await_exit().success());
        let screen = terminal.screen();
        assert_contains(&screen, "differ in TENANT");
        assert!(screen.lines().all(|l| l.chars().count() <= 80), "{screen}");
        assert_eq!(terminal.output.contains(&0x1b), no_color.is_empty());
    }
}

fn asking_for_the_status_keeps_no_daemon_alive() {
    let world = World::new().with_settings("drain_ms = 0");
    let client = world.launch().open();
    let daemon = world.daemon();
    let mut top = Terminal::start(&world, &["top"], 80);
    top.await_text(NAME);
    client.shim().kill();
    wait_until("the daemon to leave", || world.status()["daemon"].is_null());
    daemon.await_exit();
    top.await_text("No daemon is running");
}

fn top_needs_a_terminal() {
    let output = World::new().attempt(&["top"]);
    assert_eq!((output.status.code(), &*output.stdout), (Some(1), ""));
    assert_contains(&output.stderr, "needs a terminal");
}

fn top_follows_the_pool_restarts_and_shows_logs() {
    let world = World::new();
    let mut top = Terminal::start(&world, &["top"], 80);
    top.await_text("No daemon is running");
    assert!(!world.pool_home().join("daemon.lock").exists());
    let mut client = world.launch().open();
    let old = client.server();
    top.await_text(&format!("> {NAME}"));
    top.press("r");
    top.await_text("y/n");
    top.press("y");
    top.await_text("Restarted");
    assert!(!old.is_alive());
    top.press("l");
    top.await_text("started as process");
    client.call("stderr", json!({"text": "\u{1b}[2J later words"}));
    top.await_text(r"\u{1b}[2J later words");
}

fn top_restores_the_terminal_however_it_ends() {
    let world = World::new();
    let signals = [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT];
    for ending in signals.map(Err).into_iter().chain([Ok("q"), Ok("\u{3}")]) {
        let mut top = Terminal::start(&world, &["top"], 80);
        top.await_text("No daemon is running");
        assert!(!top.is_normal());
        match ending {
            Ok(key) => top.press(key),
            Err(signal) => top.process().signal(signal),
        }
        assert!(top.await_exit().success(), "{ending:?}");
        assert!(top.is_normal(), "{ending:?}");
    }
    let mut top = Terminal::start(&world, &["top"], 80);
    top.await_text("No daemon is running");
    let process = top.process();
    drop(top);
    process.await_exit();
}

fn progress_shows_on_a_terminal_and_is_wiped() {
    let world = World::new();
    let _client = world.launch().flags(&["--stubborn"]).open();
    let mut stop = Terminal::start(&world, &["stop"], 80);
    assert!(stop.await_exit().success());
    assert_contains(&String::from_utf8_lossy(&stop.output), "Stopping");
    assert!(stop.screen().starts_with("Stopped"), "{}", stop.screen());
    assert_eq!(world.attempt(&["stop"]).stderr, "");
}

fn help_has_examples_and_a_wrong_command_line_exits_with_2() {
    let world = World::new();
    assert_contains(&world.run(&["--help"]), "Exit codes:");
    for command in [
        "run",
        "status",
        "top",
        "restart",
        "logs",
        "doctor",
        "completions",
    ] {
        let help = world.run(&[command, "--help"]);
        assert_contains(&help, &format!("Examples:\n  mcpool {command}"));
        let output = world.attempt(&[command, "--no-such-flag"]);
        assert_eq!(output.status.code(), Some(2));
        assert_contains(&output.stderr, &format!("Usage: mcpool {command}"));
    }
}

fn completions_offer_only_what_is_public() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = world.run(&["completions", shell]);
        assert_contains(&script, "keep-warm");
        assert!(!script.contains("demo-server"), "{shell}");
    }
    let mut bash = world.command("bash");
    bash.arg("-s");
    let script = world.run(&["completions", "bash"])
        + "COMP_WORDS=(mcpool resta); COMP_CWORD=1; _mcpool mcpool resta mcpool; echo $COMPREPLY";
    assert_eq!(world.finish(bash, &script).stdout, "restart\n");
}

fn a_long_trace_replays_and_holds_no_secret() {
    let world = World::new().with_settings("drain_ms = 50");
    let launch = world.launch().env("TOKEN", "hush-variable");
    let mut client = launch.open();
    client.call("echo", json!({}));
    let trace = || Record::parse(&world.run(&["trace"])).unwrap();
    let first = trace().steps()[0].clone();
    for round in 0.. {
        if trace().steps()[0] != first {
            break;
        }
        assert!(round < 50, "the record grows without bound");
        let sessions: Vec<_> = (0..40).map(|_| launch.spawn()).collect();
        for mut session in sessions {
            session.handshake();
        }
    }

    client.call("echo", json!({"text": "hush-payload"}));
    client.call("stderr", json!({"text": "hush-stderr"}));
    let crash = client.begin("exit", json!({}));
    client.pool_error(crash);
    client.call("echo", json!({}));
    world.run(&["restart", NAME]);
    let mut unused = world.launch().name("unused").open();
    unused.tools();
    await_parked(&world, "unused");
    unused.call("echo", json!({}));

    let text = world.run(&["trace"]);
    let record = Record::parse(&text).unwrap();
    assert!(record.steps().len() >= 1024);
    assert!(record.checkpoint().snapshot().total > 0, "it began empty");
    assert_eq!(record.replay().difference, None);
    let steps: String = record.steps().iter().map(|s| format!("{s}\n")).collect();
    for word in [" lost ", " restart ", "parked"] {
        assert_contains(&steps, word);
    }
    let program = &world.fixture.argv(&[])[0];
    for secret in ["hush", "TOKEN", program, "jsonrpc"] {
        assert!(!text.contains(secret), "{secret} is in the trace");
    }
}
