//! `mcpool list` and `mcpool run NAME`: each client's files, read as that client reads them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::fixture::tests;
use crate::harness::{Launch, MCPOOL, NAME, World, assert_contains, names};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        every_clients_spelling_starts_the_same_process,
        variables_are_expanded_as_each_client_does,
        remote_entries_get_their_transport_and_timeout,
        an_untidy_file_reads_like_a_clean_one,
        a_broken_file_gets_its_line_and_column,
        a_broken_entry_does_not_stop_the_others,
        list_shows_no_secret_and_runs_nothing,
        a_configured_server_gets_a_short_environment,
        an_entrys_folder_file_of_variables_scope_and_filter_hold,
        a_projects_entry_wins_in_that_project,
        only_the_pools_own_file_is_read_unnamed,
        an_entrys_limit_on_its_start_holds,
        a_clients_other_settings_are_not_taken_for_servers,
        half_an_emoji_elsewhere_in_the_file_is_no_fault,
        a_wrapped_entry_is_seen_through,
        an_entry_that_leads_back_to_itself_is_an_error,
    ]
}

/// Writes a file under `folder`, and returns its path.
pub fn put(folder: &Path, path: &str, text: impl ToString) -> PathBuf {
    let path = folder.join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text.to_string()).unwrap();
    path
}

/// An entry for the fixture server, with `more` fields.
pub fn specimen(world: &World, more: Value) -> Value {
    let argv = world.fixture.argv(&[]);
    let mut entry = json!({"command": argv[0], "args": argv[1..]});
    (entry.as_object_mut().unwrap()).extend(more.as_object().unwrap().clone());
    entry
}

fn by_name<'w>(world: &'w World, file: &Path) -> Launch<'w> {
    let options = ["--config", file.to_str().unwrap(), NAME];
    world.launch().unnamed().options(&options).server(&[])
}

fn listed(world: &World, path: &str, text: impl ToString) -> Value {
    put(&world.dir("project"), path, text);
    world.json(&["list", "--config", path, "--json"])["files"][0]["servers"].take()
}

#[track_caller]
fn refusal(world: &World, args: &[&str]) -> String {
    let output = world.attempt(args);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    output.stderr
}

fn every_clients_spelling_starts_the_same_process() {
    let world = World::new();
    let argv = world.fixture.argv(&[]);
    let (program, args) = (json!(argv[0]), json!(argv[1..]));
    let entry = specimen(&world, json!({"env": {"N": "1"}}));
    let plain = json!({"mcpServers": {NAME: entry}}).to_string();
    let numeric = specimen(&world, json!({"type": "stdio", "env": {"N": 1, "M": null}}));
    let local = json!({"type": "local", "command": argv, "environment": {"N": "1"}});
    let nested = json!({"command": {"path": program, "args": args, "env": {"N": "1"}}});
    let toml = format!("[mcp_servers.{NAME}]\ncommand = {program}\nargs = {args}\nenv.N = '1'");
    let files = [
        ("claude-code", ".mcp.json", plain.clone()),
        (
            "claude-desktop",
            "claude_desktop_config.json",
            plain.clone(),
        ),
        ("cursor", ".cursor/mcp.json", plain.clone()),
        ("gemini", ".gemini/settings.json", plain.clone()),
        ("qwen", ".qwen/settings.json", plain.clone()),
        ("windsurf", "windsurf/mcp_config.json", plain),
        (
            "vscode",
            ".vscode/mcp.json",
            json!({"servers": {NAME: numeric}}).to_string(),
        ),
        ("codex", ".codex/config.toml", toml),
        (
            "opencode",
            "opencode.json",
            json!({"mcp": {NAME: local}}).to_string(),
        ),
        (
            "opencode",
            "opencode.jsonc",
            json!({"mcp": {"timeout": {}, "servers": {NAME: local}}}).to_string(),
        ),
        (
            "zed",
            ".zed/settings.json",
            json!({"context_servers": {NAME: nested}}).to_string(),
        ),
    ];
    let mut sessions = Vec::new();
    for (client, path, text) in &files {
        let file = put(&world.dir("project"), path, text);
        let listing = world.json(&["list", "--config", path, "--json"]);
        assert_eq!(listing["files"][0]["client"], *client);
        assert_eq!(names(&listing["files"][0]["servers"]), [NAME]);
        sessions.push(by_name(&world, &file).env("WINDOW_OF", client).open());
        assert_eq!(sessions.last_mut().unwrap().whoami()["env"]["N"], "1");
    }
    world.await_refs(&[files.len() as u64]);
}

fn variables_are_expanded_as_each_client_does() {
    let world = World::new().with_env("V", "$W").with_env("W", "w");
    let (project, home) = (world.dir("other"), world.dir("home"));
    put(&project, "key", " k\n");
    let folders = format!("{} {}", project.display(), home.display());
    for (path, written, meant) in [
        (".mcp.json", "${V} ${U:-d} $V ${env:V}", "$W d $V ${env:V}"),
        (".gemini/settings.json", "$V/${W} pa$U $1", "$W/w pa$U $1"),
        (".cursor/mcp.json", "${env:V}${env:U} ${V}", "$W ${V}"),
        (
            ".vscode/mcp.json",
            "${workspaceFolder} ${userHome}",
            &folders,
        ),
        ("opencode.json", "{env:W} {file:key} {}", "w k {}"),
        ("claude_desktop_config.json", "${V} $V", "${V} $V"),
        ("any.json", "${W} ${env:W}", "w w"),
    ] {
        let entry = specimen(&world, json!({"env": {"X": written}}));
        let file = put(&project, path, json!({NAME: entry}));
        assert_eq!(by_name(&world, &file).open().whoami()["env"]["X"], meant);
    }
}

fn remote_entries_get_their_transport_and_timeout() {
    let world = World::new().with_env("T", "token");
    let url = "https://example.invalid/mcp";
    for (path, entry, transport, timeout) in [
        (
            ".mcp.json",
            json!({"type": "sse", "url": url, "timeout": 5}),
            "sse",
            json!(5),
        ),
        (
            ".mcp.json",
            json!({"type": "ws", "url": url}),
            "websocket",
            json!(null),
        ),
        (
            ".gemini/settings.json",
            json!({"url": url}),
            "http",
            json!(null),
        ),
        (
            ".qwen/settings.json",
            json!({"url": url}),
            "sse",
            json!(null),
        ),
        (
            ".qwen/settings.json",
            json!({"httpUrl": url}),
            "http",
            json!(null),
        ),
        (
            ".qwen/settings.json",
            json!({"tcp": url}),
            "websocket",
            json!(null),
        ),
        (
            ".zed/settings.json",
            json!({"url": url, "timeout": 1.5}),
            "http",
            json!(1500),
        ),
        (
            "mcp_config.json",
            json!({"serverUrl": url}),
            "http",
            json!(null),
        ),
    ] {
        let server = &listed(&world, path, json!({"r": entry}))[0];
        let read = (&server["transport"], &server["url"], &server["timeoutMs"]);
        assert_eq!(read, (&json!(transport), &json!(url), &timeout), "{path}");
    }
    let toml = format!(
        "[mcp_servers.r]\nurl = '{url}'\nbearer_token_env_var = 'T'\ntool_timeout_sec = 2\n\
         http_headers.A = 'a'\nenv_http_headers = {{ B = 'T', C = 'UNSET' }}"
    );
    let server = &listed(&world, ".codex/config.toml", toml)[0];
    assert_eq!(server["headers"], json!(["A", "Authorization", "B"]));
    assert_eq!(server["timeoutMs"], 2000);
}

fn an_untidy_file_reads_like_a_clean_one() {
    let world = World::new();
    let entry = r#""a/b.c": {"command": "npx", "args": ["-y", "pkg"]}"#;
    let clean = listed(
        &world,
        ".mcp.json",
        format!(r#"{{"mcpServers": {{{entry}}}}}"#),
    );
    assert_eq!(clean[0]["command"], json!(["npx", "-y", "pkg"]));
    for text in [
        format!("\u{feff}{{\r\n// note\r\n\"mcpServers\": {{{entry}, /* x */}},\r\n}}"),
        format!(r#"{{"$schema": "s", {entry}}}"#),
        format!(r#"{{"servers": {{{entry}}}, "inputs": []}}"#),
        format!(r#"{{"mcpServers": {{"//": "note", "a/b.c": {{"command": "old"}}, {entry}}}}}"#),
        format!(
            "{{{}}}",
            entry.replace('}', r#", "autoApprove": [], "env": null}"#)
        ),
    ] {
        assert_eq!(listed(&world, ".mcp.json", &text), clean, "{text}");
    }
    let toml = "\u{feff}# note\r\n[mcp_servers.'a/b.c']\r\ncommand='npx'\r\nargs=['-y','pkg',]";
    assert_eq!(listed(&world, "c.TOML", toml), clean);
    assert_eq!(listed(&world, ".mcp.json", ""), json!([]));
    let settings = json!({"ui": {}, "hook": {"command": "x"}, "mcp": {"allowed": []}});
    assert_eq!(listed(&world, ".gemini/settings.json", settings), json!([]));
}

fn a_broken_file_gets_its_line_and_column() {
    let world = World::new();
    for (path, text, place) in [
        ("a.json", "{\n \"é\": 1 \"hunter2\"}", "line 2, column 8"),
        ("b.json", "\u{feff}[]", "line 1, column 1"),
        ("c.json", "{\"mcpServers\":\n []}", "line 2, column 2"),
        ("d.json", "{\"mcpServers\": {}\n", "line 1, column 1"),
        (
            "e.toml",
            "[mcp_servers.a]\nkey = hunter2",
            "line 2, column 7",
        ),
    ] {
        put(&world.dir("project"), path, text);
        let error = refusal(&world, &["list", "--config", path]);
        assert_contains(&error, &format!("{path}: {place}"));
        assert!(!error.contains("hunter2"), "{error}");
    }
}

fn a_broken_entry_does_not_stop_the_others() {
    let world = World::new();
    let text = format!(
        r#"{{"servers": {{
"args": {{"command": "x", "args": "-y"}},
"asks": {{"command": "x", "env": {{"K": "${{input:key}}"}}}},
"boxed": {{"command": "x", "sandboxEnabled": true}},
"off": {{"command": "x", "disabled": true}},
"{NAME}": {}}}}}"#,
        specimen(&world, json!({}))
    );
    let servers = listed(&world, ".vscode/mcp.json", text);
    assert_eq!(servers[0]["error"]["line"], 2);
    assert_eq!(servers[0]["error"]["column"], 34);
    for (name, why) in [
        ("args", "line 2, column 34: `args` must be a list"),
        ("asks", "${input:key}"),
        ("boxed", "sandbox"),
        ("off", "is disabled"),
        ("none", "it has args, asks, boxed, off, specimen"),
    ] {
        assert_contains(
            &refusal(&world, &["run", "--config", ".vscode/mcp.json", name]),
            why,
        );
    }
    by_name(&world, Path::new(".vscode/mcp.json")).pair();
}

fn list_shows_no_secret_and_runs_nothing() {
    let world = World::new().with_env("T", "hunter2");
    let args = [
        "-y",
        "pkg",
        "hunter2",
        "-p",
        "hunter2",
        "-phunter2",
        "--key=hunter2",
        "K=hunter2",
        "${T}",
        "${U:-hunter2}",
        "pg://me:hunter2@db/x",
        "pg://hunter2/x@db",
        "/hunter2",
        "--hunter2",
        "sqlserver://db:1433,password=hunter2",
        "-e",
        "hunter2=",
        "--name",
        "hunter2",
    ];
    let servers = json!({"mcpServers": {
        "a\u{1b}[2J": {"command": "npx", "args": args, "env": {"K": "hunter2"}},
        "line": {"command": "npx pkg --key hunter2"},
        "shell": {"command": "sh", "args": ["-c", "K=hunter2 x"]},
        "remote": {"url": "https://example.invalid/hunter2?k=hunter2", "headers": {"H": "hunter2"}},
        NAME: specimen(&world, json!({})),
    }});
    put(&world.dir("home"), ".claude.json", servers);
    for args in [
        &["list"][..],
        &["list", "--json"],
        &["install", "--dry-run"],
    ] {
        let output = world.run(args);
        assert!(
            !output.contains("hunter2") && !output.contains('\u{1b}'),
            "{output}"
        );
        assert_contains(&output, "pkg");
    }
    assert!(world.fixture.journal().spawns().is_empty());
}

fn a_configured_server_gets_a_short_environment() {
    let world = World::new()
        .with_env("AWS_PROFILE", "p")
        .with_env("KEPT", "k");
    let entry = specimen(&world, json!({"env": {"TERM": "dumb"}}));
    let file = put(&world.dir("project"), "c.json", json!({NAME: entry}));
    let launch = by_name(&world, &file).options(&["--keep-env", "KEPT"]);
    for disabled in ["0", "1"] {
        let mut session = launch.clone().env("MCPOOL_DISABLE", disabled).spawn();
        session.handshake();
        let env = session.whoami()["env"].take();
        let read = ["AWS_PROFILE", "KEPT", "TERM", "HOME"].map(|name| env[name].as_str());
        assert_eq!(
            read,
            [None, Some("k"), Some("dumb"), world.dir("home").to_str()]
        );
    }
}

fn an_entrys_folder_file_of_variables_scope_and_filter_hold() {
    let world = World::new();
    put(&world.dir("other/sub"), "vars", "A=file\nB='from file'\n");
    let more = json!({
        "cwd": "sub", "envFile": "sub/vars", "env": {"A": "entry"}, "scope": "session",
        "includeTools": ["whoami", "echo", "big"], "excludeTools": ["big"],
    });
    let file = put(
        &world.dir("other"),
        ".cursor/mcp.json",
        json!({NAME: specimen(&world, more)}),
    );
    let launch = by_name(&world, &file).options(&["--include-tools", "whoami,big,ask"]);
    let (mut first, mut second) = (launch.open(), launch.open());
    let seen = first.whoami();
    assert_eq!(seen["cwd"], json!(world.dir("other/sub")));
    assert_eq!(
        [&seen["env"]["A"], &seen["env"]["B"]],
        ["entry", "from file"]
    );
    assert_eq!(first.tools(), ["whoami"]);
    assert_ne!(first.server(), second.server());
}

fn a_projects_entry_wins_in_that_project() {
    let world = World::new();
    let servers =
        |mark| json!({"mcpServers": {NAME: specimen(&world, json!({"env": {"M": mark}}))}});
    let mut config = servers("user");
    config["projects"] = json!({world.dir("other").to_str().unwrap(): servers("project")});
    let launch = by_name(&world, &put(&world.dir("home"), ".claude.json", config));
    assert_eq!(launch.open().whoami()["env"]["M"], "user");
    assert_eq!(
        launch.cwd(&world.dir("other")).open().whoami()["env"]["M"],
        "project"
    );
}

fn only_the_pools_own_file_is_read_unnamed() {
    let world = World::new();
    let config = json!({"mcpServers": {NAME: specimen(&world, json!({}))}});
    for path in [".mcp.json", "servers.json"] {
        put(&world.dir("project"), path, &config);
    }
    assert_contains(&refusal(&world, &["run", NAME]), "--config");
    put(world.pool_home(), "servers.json", config);
    world.launch().unnamed().options(&[NAME]).server(&[]).pair();
    assert_contains(&world.run(&["list"]), "specimen  pooled");
}

fn an_entrys_limit_on_its_start_holds() {
    let world = World::new();
    let args = &world.fixture.argv(&["--start-gate=never"])[1..];
    let entry = specimen(&world, json!({"args": args, "discoveryTimeoutMs": 200}));
    let file = put(&world.dir("project"), "a.json", json!({NAME: entry}));
    let message = by_name(&world, &file).spawn().failed_handshake();
    assert_contains(&message, "did not answer in time");
}

fn a_wrapped_entry_is_seen_through() {
    let world = World::new();
    let own = put(
        world.pool_home(),
        "servers.json",
        json!({NAME: specimen(&world, json!({}))}),
    );
    let front = ["run", "--exclude-tools", "big", "--"].map(String::from);
    let args = [&front[..], &world.fixture.argv(&[])].concat();
    let wrapped = json!({NAME: {"command": MCPOOL, "args": args}});
    let named = json!({NAME: {"command": "mcpool", "args": ["run", NAME]}});
    let files = [("a.json", wrapped), ("b.json", named)];
    let [wrapped, named] = files.map(|(path, text)| put(&world.dir("project"), path, text));
    let mut sessions = [wrapped, named, own].map(|file| by_name(&world, &file).open());
    assert!(!sessions[0].tools().contains(&"big".into()));
    assert!(sessions[1].tools().contains(&"big".into()));
    world.await_refs(&[3]);
    assert_eq!(world.status()["subprocessCount"], 1);
}

fn an_entry_that_leads_back_to_itself_is_an_error() {
    let world = World::new();
    let servers = json!({
        "open": {"command": "mcpool", "args": ["run", "open"]},
        NAME: {"command": "sh", "args": ["-c", "exec \"$0\" run specimen", MCPOOL]},
    });
    let file = put(world.pool_home(), "servers.json", servers);
    assert_contains(&refusal(&world, &["run", "open"]), "leads back");
    assert_contains(
        &by_name(&world, &file).spawn().failed_handshake(),
        "leads back",
    );
}

fn half_an_emoji_elsewhere_in_the_file_is_no_fault() {
    let text = r#"{"history": ["\ud83d cut", "\\\udc00"], "mcpServers": {"\ud83d\ude00 \\ud83d": {"command": "x"}}}"#;
    assert_eq!(
        names(&listed(&World::new(), ".claude.json", text)),
        [r"😀 \ud83d"]
    );
}

fn a_clients_other_settings_are_not_taken_for_servers() {
    let world = World::new();
    for (path, settings) in [
        (
            "opencode.json",
            json!({"$schema": "s", "enterprise": {"url": "https://example.invalid"}}),
        ),
        (
            ".claude.json",
            json!({"statusLine": {"type": "command", "command": "x"}}),
        ),
        (
            ".gemini/settings.json",
            json!({"theme": "dark", "editor": {"command": "x"}}),
        ),
    ] {
        assert_eq!(listed(&world, path, settings), json!([]), "{path}");
    }
    let bare = json!({"tools": {"command": "x"}});
    assert_eq!(names(&listed(&world, ".mcp.json", bare)), ["tools"]);
}
