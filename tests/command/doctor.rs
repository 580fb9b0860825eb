//! `mcpool doctor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::fixture::tests;
use crate::harness::{World, assert_contains};

const MCPOOL: &str = env!("CARGO_BIN_EXE_mcpool");

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_sound_setup_passes_and_nothing_is_started,
        each_broken_command_and_file_is_named_with_a_remedy,
        a_variable_that_only_the_client_knows_is_no_problem,
        bad_settings_and_an_exposed_home_are_problems,
        a_running_daemon_is_checked,
    ]
}

fn write(world: &World, folder: &str, file: &str, text: impl ToString) {
    let folder = world.dir(&format!("home/{folder}"));
    fs::write(folder.join(file), text.to_string()).unwrap();
}

fn wrapped(mcpool: &str, program: &str) -> Value {
    json!({"command": mcpool, "args": ["run", "--", program, "--token", "hush"]})
}

/// The findings of one level, each as its message and its remedy.
#[track_caller]
fn findings(world: &World, level: &str) -> Vec<String> {
    let (output, text) = (
        world.attempt(&["doctor", "--json"]),
        world.attempt(&["doctor"]),
    );
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    for output in [&output, &text] {
        assert_eq!(output.status.code(), Some((report["problems"] != 0).into()));
        assert!(!output.stdout.contains("hush"), "{output:?}");
    }
    assert!(!text.stdout.contains('\u{1b}'), "{text:?}");
    let all = report["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["level"] == level)
        .inspect(|finding| assert_eq!(finding["remedy"].is_null(), level == "ok"))
        .map(|finding| format!("{} {}", finding["message"], finding["remedy"]))
        .collect()
}

#[track_caller]
fn assert_findings(found: &[String], expected: &[&[&str]]) {
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for parts in expected {
        let matches = |finding: &String| parts.iter().all(|part| finding.contains(part));
        assert!(found.iter().any(matches), "{parts:?} is not in {found:#?}");
    }
}

fn a_sound_setup_passes_and_nothing_is_started() {
    let world = World::new();
    let mut args = vec!["run".to_owned(), "--".into()];
    args.extend(world.fixture.argv(&[]));
    let servers = json!({"sound": {"command": MCPOOL, "args": args}, "plain": {"command": "sh"}});
    write(
        &world,
        ".cursor",
        "mcp.json",
        json!({"mcpServers": servers}),
    );
    assert_findings(&findings(&world, "problem"), &[]);
    assert_findings(&findings(&world, "note"), &[&["Cursor", "mcpool install"]]);
    assert_contains(&findings(&world, "ok").concat(), "`sound`");
    assert_eq!(world.fixture.journal().spawns(), []);
    assert_eq!(world.pool_files(), [world.pool_home().join("config.toml")]);
}

fn each_broken_command_and_file_is_named_with_a_remedy() {
    let world = World::new();
    let servers = json!({
        "moved\u{1b}[2J": wrapped("/moved/away/mcpool", "sh"),
        "missing": wrapped(MCPOOL, "no-such-program"),
        "misspelt": {"command": MCPOOL, "args": ["run", "--scop=hush", "--", "sh"]},
        "malformed": {"command": 7},
    });
    write(
        &world,
        ".cursor",
        "mcp.json",
        json!({"mcpServers": servers}),
    );
    write(&world, ".codex", "config.toml", "\n[mcp_servers.a\n");
    assert_findings(
        &findings(&world, "problem"),
        &[
            &["/moved/away/mcpool", "make its command"],
            &["`missing`", "no-such-program", "install it"],
            &["`misspelt`", "line is wrong"],
            &["`malformed`", "line 1"],
            &["config.toml", "line 2"],
        ],
    );
    let named = world.attempt(&["doctor", "--config", "absent.json"]);
    assert_contains(&named.stdout, "absent.json");
    assert_contains(&named.stdout, "1 problem.");
}

fn a_variable_that_only_the_client_knows_is_no_problem() {
    let world = World::new();
    for (program, problems) in [("sh", 0), ("no-such-program", 1)] {
        let mut server = wrapped(MCPOOL, program);
        server["env"] = json!({"KEY": "${input:key}"});
        let config = json!({"servers": {"asks": server}});
        write(&world, ".config/Code/User", "mcp.json", config);
        assert_eq!(findings(&world, "problem").len(), problems);
    }
}

fn bad_settings_and_an_exposed_home_are_problems() {
    let world = World::new().with_settings("drain_ms = \"soon\"");
    fs::set_permissions(world.pool_home(), Permissions::from_mode(0o777)).unwrap();
    let found = findings(&world, "problem");
    assert_findings(&found, &[&["line 2", "drain_ms"], &["chmod go-w"]]);
}

fn a_running_daemon_is_checked() {
    let world = World::new();
    let _client = world.launch().open();
    let daemon = format!("process {}", world.daemon().pid);
    assert_contains(&findings(&world, "ok").concat(), &daemon);
    assert!(!findings(&world, "note").concat().contains("have changed"));
    let settings = world.pool_home().join("config.toml");
    fs::write(settings, "allow_confined = true\nbudget = 3").unwrap();
    assert_contains(&findings(&world, "note").concat(), "have changed");
    fs::set_permissions(world.socket(), Permissions::from_mode(0o666)).unwrap();
    assert_findings(&findings(&world, "problem"), &[&["chmod 600"]]);
}
