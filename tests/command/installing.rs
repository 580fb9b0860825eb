//! `mcpool install` and `uninstall`, on files in a scratch home.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::configs::{put, specimen};
use crate::fixture::{PATIENCE, tests};
use crate::harness::{MCPOOL, NAME, World, assert_contains};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        all_ten_clients_are_wrapped_once_and_restored,
        only_known_or_chosen_servers_are_shared,
        a_wrapped_entry_runs_through_the_pool,
        nothing_is_written_without_a_yes,
        a_projects_file_is_changed_only_when_named,
        mode_and_symlinks_are_kept_and_a_backup_is_private,
        a_change_made_while_it_asks_is_not_overwritten,
        uninstall_keeps_later_edits_and_the_users_own_wrappers,
        what_cannot_be_wrapped_is_left_with_a_reason,
        a_moved_program_is_followed,
        records_of_another_version_are_refused,
        sigkill_leaves_the_old_file_or_the_new,
    ]
}

const TIME: &str = r#"{"command": "uvx", "args": ["mcp-server-time"]}"#;

fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn servers(path: &Path) -> Value {
    serde_json::from_str::<Value>(&read(path)).unwrap()["mcpServers"].take()
}

/// Writes Cursor's file, and returns its path and text.
fn cursor(world: &World, servers: impl std::fmt::Display) -> (PathBuf, String) {
    let text = format!(r#"{{"theme": "dark", "mcpServers": {servers}}}"#);
    (put(&world.dir("home"), ".cursor/mcp.json", &text), text)
}

fn one_server(world: &World) -> (PathBuf, String) {
    cursor(world, format!(r#"{{"time": {TIME}}}"#))
}

fn all_ten_clients_are_wrapped_once_and_restored() {
    let world = World::new();
    let under = |key: &str| format!("{{\r\n  // mine\r\n  \"{key}\": {{\"t\": {TIME},}}\r\n}}");
    let apps = if cfg!(target_os = "macos") {
        "Library/Application Support"
    } else {
        ".config"
    };
    let files = [
        (
            ".claude.json",
            format!(r#"{{"projects": {{"/p": {}}}}}"#, under("mcpServers")),
        ),
        (
            &format!("{apps}/Claude/claude_desktop_config.json"),
            under("mcpServers"),
        ),
        (".cursor/mcp.json", under("mcpServers")),
        (
            &format!("{apps}/Code/User/profiles/-1a/mcp.json"),
            under("servers"),
        ),
        (
            ".codex/config.toml",
            "[mcp_servers.t]\ncommand = 'x' # mine".into(),
        ),
        (".gemini/settings.json", under("mcpServers")),
        (".qwen/settings.json", under("mcpServers")),
        (
            ".config/opencode/opencode.jsonc",
            r#"{"mcp": {"t": {"command": ["x"]}}}"#.into(),
        ),
        (".config/zed/settings.json", under("context_servers")),
        (".codeium/windsurf/mcp_config.json", under("mcpServers")),
    ];
    let paths = files
        .each_ref()
        .map(|(path, text)| put(&world.dir("home"), path, text));
    let texts = || paths.each_ref().map(|path| read(path));
    let original = texts();

    assert_contains(
        &world.run(&["install", "--dry-run"]),
        "10 servers in 10 files",
    );
    world.run(&["install", "--yes", "--client", "zed"]);
    assert_eq!(
        texts().iter().filter(|text| text.contains(MCPOOL)).count(),
        1
    );
    world.run(&["install", "--yes"]);
    let listing = world.json(&["list", "--json"]);
    let pooled = |file: &&Value| file["servers"][0]["pooled"] == true;
    assert_eq!(
        listing["files"]
            .as_array()
            .unwrap()
            .iter()
            .filter(pooled)
            .count(),
        10
    );

    let (installed, stored) = (texts(), world.pool_files());
    assert_contains(&world.run(&["install", "--yes"]), "Nothing to change");
    assert_eq!((texts(), world.pool_files()), (installed, stored));
    world.run(&["uninstall", "--yes"]);
    assert_eq!(texts(), original);
}

fn only_known_or_chosen_servers_are_shared() {
    let world = World::new();
    let browser = r#"{"command": "npx", "args": ["@playwright/mcp@latest"]}"#;
    let mine = r#"{"command": "${env:BIN}", "args": ["${env:KEY}"], "env": {"A": "b"}}"#;
    let (file, _) = cursor(
        &world,
        format!(r#"{{"t": {TIME}, "b": {browser}, "m": {mine}}}"#),
    );
    world.run(&["install", "--yes"]);
    let mine = |scope| {
        let args = [
            "run",
            "--name",
            "m",
            "--scope",
            scope,
            "--",
            "${env:BIN}",
            "${env:KEY}",
        ];
        json!({"command": MCPOOL, "args": args, "env": {"A": "b"}})
    };
    let installed = servers(&file);
    assert_eq!(
        installed["t"]["args"],
        json!(["run", "--name", "t", "--", "uvx", "mcp-server-time"])
    );
    assert_eq!(installed["b"]["args"][4], "session");
    assert_eq!(installed["m"], mine("session"));

    assert_contains(
        &world
            .attempt(&["install", "--yes", "--share", "typo"])
            .stderr,
        "no server `typo`",
    );
    world.run(&["install", "--yes", "--share", "m"]);
    world.run(&["install", "--yes"]);
    assert_eq!(servers(&file)["m"], mine("project"));
}

fn a_wrapped_entry_runs_through_the_pool() {
    let world = World::new();
    let (file, _) = cursor(&world, json!({NAME: specimen(&world, json!({}))}));
    world.run(&["install", "--yes", "--share", NAME]);
    let entry = &servers(&file)[NAME];
    let words = [&entry["command"]]
        .into_iter()
        .chain(entry["args"].as_array().unwrap());
    let words: Vec<_> = words.map(|word| word.as_str().unwrap()).collect();
    let _sessions = world.launch().direct().server(&words).pair();
    world.await_refs(&[2]);
}

fn nothing_is_written_without_a_yes() {
    let world = World::new();
    let (file, original) = one_server(&world);
    let stored = world.pool_files();
    let diff = world.run(&["install", "--dry-run", "--yes"]);
    assert_contains(&diff, "- uvx mcp-server-time\n");
    assert_contains(
        &diff,
        &format!("+ {MCPOOL} run --name time -- uvx mcp-server-time\n"),
    );
    assert_contains(&world.attempt(&["install"]).stderr, "--yes");
    for answer in ["n\n", "\n"] {
        assert!(
            !world
                .finish(world.mcpool(&["install"]), answer)
                .status
                .success()
        );
    }
    assert_eq!((read(&file), world.pool_files()), (original, stored));
    assert!(
        world
            .finish(world.mcpool(&["install"]), "Y\n")
            .status
            .success()
    );
    assert_eq!(servers(&file)["time"]["command"], MCPOOL);
}

fn a_projects_file_is_changed_only_when_named() {
    let world = World::new();
    let original = format!(r#"{{"mcpServers": {{"t": {TIME}}}}}"#);
    let file = put(&world.dir("project"), ".mcp.json", &original);
    world.run(&["install", "--yes"]);
    assert_eq!(read(&file), original);
    world.run(&["install", "--yes", "--config", ".mcp.json"]);
    assert_contains(
        &world.run(&["uninstall", "--yes"]),
        ".mcp.json uses mcpool too",
    );
    assert_eq!(servers(&file)["t"]["command"], MCPOOL);
    world.run(&["uninstall", "--yes", "--config", ".mcp.json"]);
    assert_eq!(read(&file), original);
    assert!(!world.run(&["uninstall", "--yes"]).contains(".mcp.json"));
}

fn mode_and_symlinks_are_kept_and_a_backup_is_private() {
    let world = World::new();
    let (link, original) = one_server(&world);
    let real = world.dir("dotfiles").join("cursor.json");
    fs::rename(&link, &real).unwrap();
    symlink(&real, &link).unwrap();
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;

    fs::set_permissions(&real, Permissions::from_mode(0o440)).unwrap();
    assert_contains(&world.attempt(&["install", "--yes"]).stderr, "read-only");
    fs::set_permissions(&real, Permissions::from_mode(0o640)).unwrap();
    world.run(&["install", "--yes"]);
    assert!(link.is_symlink());
    assert_eq!(
        (mode(&real), &servers(&real)["time"]["command"]),
        (0o640, &json!(MCPOOL))
    );
    assert_eq!(world.dir("dotfiles").read_dir().unwrap().count(), 1);
    let mut stored = world.pool_files().into_iter();
    assert_eq!(
        mode(&stored.find(|file| read(file) == original).unwrap()),
        0o600
    );
}

fn a_change_made_while_it_asks_is_not_overwritten() {
    for (from, to, goes_ahead) in [("dark", "light", true), ("uvx", "pipx", false)] {
        let world = World::new();
        let (file, original) = one_server(&world);
        let mut command = world.mcpool(&["install"]);
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = world.start(&mut command);
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        stdout.read_until(b'?', &mut Vec::new()).unwrap();
        fs::write(&file, original.replace(from, to)).unwrap();
        child.stdin.take().unwrap().write_all(b"y\n").unwrap();
        assert_eq!(child.wait().unwrap().success(), goes_ahead);
        assert_contains(&read(&file), to);
        assert_eq!(read(&file).contains(MCPOOL), goes_ahead);
    }
}

fn uninstall_keeps_later_edits_and_the_users_own_wrappers() {
    let world = World::new();
    let own = r#"{"command": "mcpool", "args": ["run", "--", "x"]}"#;
    let tuned = json!({"command": MCPOOL, "args": ["run", "--name", "n", "--serial", "--", "x"]});
    let (file, original) = cursor(
        &world,
        format!(r#"{{"time": {TIME}, "own": {own}, "tuned": {tuned}}}"#),
    );
    world.run(&["install", "--yes"]);
    let installed = read(&file);

    let filtered = installed.replacen(r#""--","#, r#""--exclude-tools", "rm", "--","#, 1);
    fs::write(&file, &filtered).unwrap();
    assert_contains(&world.run(&["uninstall", "--yes"]), "would be exposed");
    assert_eq!(read(&file), filtered);

    let edit = |text: &str| {
        let text = text
            .replace("dark", "light")
            .replace(r#""time":"#, r#""clock":"#);
        text.replace("uvx", "/bin/uvx")
            .replace(r#"-time""#, r#"-time", /* new */ "-v""#)
    };
    fs::write(&file, edit(&installed)).unwrap();
    world.run(&["uninstall", "--yes"]);
    assert_eq!(read(&file), edit(&original));
}

fn what_cannot_be_wrapped_is_left_with_a_reason() {
    let world = World::new();
    let left = json!({
        "boxed": {"command": "x", "sandboxEnabled": true},
        "broken": {"command": 7},
        "line": {"command": "npx -y pkg"},
        "remote": {"url": "https://example.invalid/mcp"},
    });
    let mut all = left.clone();
    all["good"] = json!({"command": "x"});
    let (file, _) = cursor(&world, all);
    let cut_short = put(&world.dir("home"), ".claude.json", "{");
    let output = world.attempt(&["install", "--yes"]);
    assert_eq!(output.status.code(), Some(1));
    assert_contains(&output.stderr, ".claude.json: line 1");
    assert_eq!(read(&cut_short), "{");
    assert_eq!(servers(&file)["good"]["command"], MCPOOL);
    for (name, entry) in left.as_object().unwrap() {
        assert_eq!(servers(&file)[name], *entry);
        assert_contains(&output.stdout, &format!("{name}: left as it is: "));
    }
}

fn a_moved_program_is_followed() {
    let world = World::new();
    let (file, original) = one_server(&world);
    world.run(&["install", "--yes"]);
    let link = world.dir("bin").join("mcpool");
    symlink(MCPOOL, &link).unwrap();
    let world = world.with_env("PATH", link.parent().unwrap());
    world.run(&["install", "--yes"]);
    assert_eq!(servers(&file)["time"]["command"], json!(link));
    world.run(&["uninstall", "--yes"]);
    assert_eq!(read(&file), original);
}

fn records_of_another_version_are_refused() {
    let world = World::new();
    let (file, original) = one_server(&world);
    world.run(&["install", "--yes"]);
    let records = put(
        world.pool_home(),
        "installs.json",
        json!({"version": 2, "entries": 0}),
    );
    assert_contains(
        &world.attempt(&["uninstall", "--yes"]).stderr,
        "format version 2",
    );
    fs::remove_file(records).unwrap();
    world.run(&["uninstall", "--yes"]);
    assert_eq!(read(&file), original);
}

/// Kills `install` as soon as each of its writes shows, with a file big enough to take a while.
fn sigkill_leaves_the_old_file_or_the_new() {
    let world = World::new();
    let entry = json!({"command": "x", "description": "y".repeat(1 << 20)});
    let (file, original) = cursor(&world, json!({"t": entry}));
    world.run(&["install", "--yes"]);
    let installed = read(&file);
    world.run(&["uninstall", "--yes"]);

    let folder = file.parent().unwrap();
    let sizes = || -> Vec<_> {
        let beside = folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path());
        let files = world.pool_files().into_iter().chain(beside);
        files
            .map(|file| (file.metadata().map(|file| file.len()).ok(), file))
            .collect()
    };
    for changes in 1..=10 {
        let mut seen = sizes();
        let mut child = world.start(world.mcpool(&["install", "--yes"]).stdout(Stdio::null()));
        let (started, mut left) = (std::time::Instant::now(), changes);
        while left > 0 && child.try_wait().unwrap().is_none() {
            assert!(started.elapsed() < PATIENCE, "install hangs");
            let now = sizes();
            left -= usize::from(now != seen);
            seen = now;
        }
        child.kill().unwrap();
        child.wait().unwrap();
        let text = read(&file);
        assert!(
            text == original || text == installed,
            "a torn file after {changes} changes"
        );
        world.run(&["uninstall", "--yes"]);
        assert!(
            read(&file) == original,
            "not restored after {changes} changes"
        );
    }
    world.run(&["install", "--yes"]);
    assert_eq!(folder.read_dir().unwrap().count(), 1, "a draft is left");
}
