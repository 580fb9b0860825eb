use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::Scope::{Global, Project, Session};
use super::*;

/// A home, a project called `shop`, and a `PATH` with the usual launchers.
struct Machine {
    _scratch: tempfile::TempDir,
    root: PathBuf,
    surroundings: Surroundings,
}

impl Machine {
    fn new() -> Self {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        let surroundings = Surroundings {
            env: [("PATH".into(), root.join("bin").into())]
                .into_iter()
                .collect(),
            cwd: root.join("shop"),
            home: root.join("home"),
        };
        fs::create_dir(&surroundings.cwd).unwrap();
        fs::create_dir(&surroundings.home).unwrap();
        let machine = Self {
            _scratch: scratch,
            root,
            surroundings,
        };
        let programs =
            "npx uvx uv pipx bunx pnpm npm docker node python3 env sh own github-mcp-server";
        for program in programs.split(' ') {
            machine.write(&format!("bin/{program}"), "");
        }
        machine
    }

    /// The same under the rules of Windows, with programs named as they are there.
    fn windows() -> Self {
        let mut machine = Self::new();
        machine.surroundings.env = Environment::on(System::Windows);
        machine.set("Path", machine.root.join("bin"));
        for program in "npx.cmd cmd.exe node.exe own.cmd own.exe own.js".split(' ') {
            machine.write(&format!("bin/{program}"), "");
        }
        machine
    }

    fn write(&self, path: &str, text: &str) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.surroundings.env.insert(name.into(), value.into());
    }

    fn try_plan(&self, line: &str, request: Request) -> Result<Plan, PlanError> {
        let command = shlex::Shlex::new(line).map(Into::into).collect();
        plan(&Request { command, ..request }, &self.surroundings)
    }

    fn plan(&self, line: &str) -> Plan {
        self.try_plan(line, Request::default()).unwrap()
    }

    fn scoped(&self, line: &str, scope: Scope) -> Plan {
        let request = Request {
            scope: Some(scope),
            ..Request::default()
        };
        self.try_plan(line, request).unwrap()
    }
}

#[test]
fn names_and_scopes_follow_the_package() {
    let machine = Machine::new();
    machine.write("shop/tools/notes.py", "");
    #[rustfmt::skip]
    let cases = [
        ("npx -y @playwright/mcp@latest", "playwright-mcp", Session),
        ("npx --registry https://r.test -y @upstash/context7-mcp@1 --api-key K", "context7-mcp", Global),
        ("npx -y @modelcontextprotocol/server-filesystem /data", "server-filesystem", Project),
        ("npx --odd x chrome-devtools-mcp", "chrome-devtools-mcp", Session),
        ("uvx mcp-server-time==1.2", "mcp-server-time", Global),
        ("uvx --from=mcp-server-fetch[x]>=1 fetcher", "fetcher", Project),
        ("uvx -qq --from mcp-server-time mcp-server-time.exe", "mcp-server-time.exe", Global),
        ("docker run -ie T -eU --userns keep-id mcp/time", "time", Global),
        ("uvx --from git+https://h.test/oraios/serena serena start", "serena", Session),
        ("uvx --from git+https://h.test/oraios/serena serena start --project /p", "serena", Project),
        ("uv run --project /p serena start", "serena", Session),
        ("uvx postgres-mcp --access-mode=unrestricted", "postgres-mcp", Session),
        ("uvx postgres-mcp --access-mode restricted", "postgres-mcp", Project),
        ("pipx run weather", "weather", Project),
        ("uv run -m weather.server", "weather", Project),
        ("bunx @acme/weather@2", "weather", Project),
        ("pnpm dlx weather", "weather", Project),
        ("npm run --silent serve", "shop", Project),
        ("docker run -i --rm -e T ghcr.io/github/github-mcp-server:v1", "github-mcp-server", Global),
        ("docker run -i mcr.microsoft.com/playwright/mcp", "playwright-mcp", Session),
        ("github-mcp-server stdio", "github-mcp-server", Global),
        ("node /x/node_modules/@playwright/mcp/cli.js", "playwright-mcp", Session),
        ("node /x/node_modules/.bin/mcp-server-puppeteer", "mcp-server-puppeteer", Session),
        ("node /x/weather/dist/index.js", "weather", Project),
        ("npx tsx src/server.ts", "shop", Project),
        ("python3 -u -m mcp_server_time", "mcp_server_time", Global),
        ("python3 --odd tools/notes.py", "notes", Project),
        ("uv --directory /x/weather run server.py", "weather", Project),
        ("env A=1 uvx mcp-server-time", "mcp-server-time", Global),
        ("sh -c 'cd /x/weather; A=1 exec node index.js | tee log'", "weather", Project),
        ("sh -lc 'npx -y @playwright/mcp'", "playwright-mcp", Session),
    ];
    for (line, name, scope) in cases {
        let plan = machine.plan(line);
        assert_eq!((plan.name.as_str(), plan.scope), (name, scope), "{line}");
    }
    let memory = machine.plan("npx @modelcontextprotocol/server-memory");
    assert!(memory.serial && memory.known_shareable && !memory.explicit_scope);
    assert!(
        !machine
            .scoped("npx @playwright/mcp", Project)
            .known_shareable
    );
}

#[test]
fn secrets_reach_no_name_error_or_debug_output() {
    let mut machine = Machine::new();
    machine.set("TOKEN", "hush");
    for line in [
        "own hush",
        "npx --token hush weather",
        "docker run --odd image hush",
        "docker run -e T=hush image",
        "uvx git+https://me:hush@h.test/a/b.git?t=hush",
        "npx https://h.test/hush",
        "node -e hush",
        "python3 -c hush",
        "env T=hush own",
        "sh -c 'T=$(echo hush x) own'",
        "sh -c 'T=\"a;hush\" own'",
        "'own --token hush'",
        "T=hush own",
    ] {
        let shown = format!("{:?}", machine.try_plan(line, Request::default()));
        assert!(!shown.contains("hush"), "{line}: {shown}");
    }
}

#[test]
fn data_paths_make_no_server_known() {
    let machine = Machine::new();
    machine.write("shop/mcp/time/data", "");
    for path in [
        "/home/me/git",
        "./time",
        "time",
        "/x/mcp-server-time",
        "./mcp-server-git",
        "mcp/time",
    ] {
        let plan = machine.plan(&format!("own {path}"));
        assert_eq!(
            (plan.scope, plan.known_shareable),
            (Project, false),
            "{path}"
        );
    }
}

#[test]
fn a_global_server_that_depends_on_the_folder_stays_in_it() {
    let machine = Machine::new();
    machine.write("shop/zones.json", "");
    for line in [
        "docker run --env-file /x/env mcp/time",
        "docker run -v .:/data mcp/time",
        "uvx mcp-server-time --zones=./new",
        "uvx mcp-server-time zones.json",
        "uv run mcp-server-time",
        "sh -c 'uvx mcp-server-time $CLAUDE_PROJECT_DIR'",
        r#"sh -c 'export T="$(cat token)"; exec github-mcp-server'"#,
        "env KEYS=./keys github-mcp-server",
        "docker run --mount type=bind,src=.,dst=/c mcp/time",
        "docker run --env=F=./x mcp/time",
        "docker run -v.:/c mcp/time",
        "own github-mcp-server",
    ] {
        assert_eq!(machine.plan(line).scope, Project, "{line}");
    }
    machine.write("shop/.env", "");
    assert_eq!(machine.plan("uvx mcp-server-time").scope, Project);
}

#[test]
fn a_variable_with_a_relative_path_keeps_a_server_in_its_folder() {
    let mut machine = Machine::new();
    machine.write("shop/aws/keys", "");
    machine.write("shop/token", "");
    machine.set("CLASSPATH", ".:/usr/lib");
    for (value, stays) in [
        ("./new", true),
        ("aws/keys", true),
        ("token", true),
        ("--require ./pre.js", true),
        ("aws", false),
        ("/x", false),
    ] {
        machine.set("KEYS", value);
        let line = "uvx awslabs.aws-api-mcp-server";
        for plan in [machine.plan(line), machine.scoped(line, Global)] {
            assert_eq!(plan.cwd == machine.surroundings.cwd, stays, "{value}");
        }
    }
    machine.set("PYTHONPATH", "/opt/lib:src");
    assert_eq!(machine.plan("python3 -m mcp_server_time").scope, Project);
}

#[test]
fn a_mention_of_a_known_server_can_only_narrow_the_scope() {
    let machine = Machine::new();
    for (line, shareable) in [
        ("npx -y agent --upstream mcp-server-time", None),
        ("npx -y agent -p mcp-server-time", None),
        ("docker run -i --name mcp-server-git my/stateful", None),
        ("own @playwright/mcp", Some(false)),
        ("npx -p @upstash/context7-mcp other", None),
        ("docker run --entrypoint other mcp/time", None),
        ("npx -p @upstash/context7-mcp context7-mcp", Some(true)),
    ] {
        let command: Vec<_> = line.split(' ').map(Into::into).collect();
        assert_eq!(
            identify(&command, &machine.surroundings).shareable,
            shareable,
            "{line}"
        );
        assert_eq!(
            machine.plan(line).known_shareable,
            shareable == Some(true),
            "{line}"
        );
    }
}

#[test]
fn global_plans_are_equal_across_projects() {
    let mut machine = Machine::new();
    machine.set("CLAUDE_PROJECT_DIR", "/shop");
    let first = machine.plan("uvx mcp-server-time");
    machine.surroundings.cwd = machine.root.clone();
    machine.set("CLAUDE_PROJECT_DIR", "/other");
    machine.set("npm_package_name", "other");
    assert_eq!(machine.plan("uvx mcp-server-time"), first);
    assert_eq!(first.cwd, machine.surroundings.home);
    machine.set("npm_config_registry", "https://r.test");
    assert_ne!(machine.plan("uvx mcp-server-time"), first);
}

#[test]
fn the_global_scope_breaks_no_relative_path() {
    let machine = Machine::new();
    let script = machine.write("shop/server.js", "");
    machine.write("shop/stdio", "");
    assert_eq!(machine.scoped("./server.js", Global).program, script);
    let plan = machine.scoped("node server.js stdio --also=./server.js", Global);
    let also = format!("--also={}", script.display());
    assert_eq!(
        plan.args,
        [script.as_os_str(), "stdio".as_ref(), also.as_ref()]
    );
    assert_eq!(plan.cwd, machine.surroundings.home);
    for line in ["sh -c 'node server.js'", "npm start", "uv run server.py"] {
        assert_eq!(
            machine.scoped(line, Global).cwd,
            machine.surroundings.cwd,
            "{line}"
        );
    }
}

#[test]
fn only_noise_is_left_out_and_a_private_server_keeps_it() {
    let mut machine = Machine::new();
    let quiet = machine.plan("own");
    for name in ["TERM", "KITTY_PID", "CLAUDE_CODE_SESSION_ID", "PWD"] {
        machine.set(name, "noise");
    }
    assert_eq!(machine.plan("own"), quiet);
    assert!(machine.scoped("own", Session).env == machine.surroundings.env);

    let raw = OsString::from_vec(vec![0xff]);
    for name in [
        "AWS_SESSION_TOKEN",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "TERMINUS_KEY",
    ] {
        machine.set(name, &raw);
        assert_eq!(machine.plan("own").env.get(name), Some(&raw));
    }
    let request = Request {
        keep_env: vec!["TERM".into()],
        drop_env: vec!["AWS_*".into(), "TERMINUS_KEY".into()],
        ..Request::default()
    };
    let env = machine.try_plan("own", request).unwrap().env;
    let names: Vec<_> = env.iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["CLAUDE_CODE_OAUTH_TOKEN", "PATH", "PWD", "TERM"]);
}

#[test]
fn path_folders_are_resolved_but_the_executable_is_not() {
    let mut machine = Machine::new();
    symlink("python3", machine.root.join("bin/python")).unwrap();
    let direct = machine.plan("python");
    assert_eq!(direct.program, machine.root.join("bin/python"));
    symlink("bin", machine.root.join("shell-42")).unwrap();
    machine.set("PATH", machine.root.join("shell-42"));
    assert_eq!(machine.plan("python"), direct);
}

#[test]
fn edits_to_code_change_the_plan_and_edits_to_data_do_not() {
    let machine = Machine::new();
    let line = "node --env-file=a.env --env-file b.env server.js data.json";
    machine.write("shop/server.js", "");
    for file in [
        "bin/node",
        "shop/server.js",
        "shop/.env",
        "shop/a.env",
        "shop/b.env",
        "shop/data.json",
    ] {
        let before = machine.plan(line);
        machine.write(file, "edited");
        assert_eq!(
            machine.plan(line) == before,
            file == "shop/data.json",
            "{file}"
        );
    }
    let before = machine.plan("env A=1 own");
    machine.write("bin/own", "edited");
    assert_ne!(machine.plan("env A=1 own"), before);
}

#[test]
fn bad_requests_name_the_cause() {
    let machine = Machine::new();
    let error = |line, request| machine.try_plan(line, request).unwrap_err().to_string();
    fs::write(machine.root.join("shop/plain"), "").unwrap();
    assert!(error("", Request::default()).contains("no command"));
    assert!(error("absent", Request::default()).contains("PATH"));
    assert!(error("./plain", Request::default()).contains("chmod"));
    for name in ["", "a\x1b[2J", &"n".repeat(129)] {
        let request = Request {
            name: Some(name.into()),
            ..Request::default()
        };
        assert!(error("own", request).contains("--name"));
    }
    let request = Request {
        keep_env: vec!["A=1".into()],
        ..Request::default()
    };
    assert!(error("own", request).contains("--keep-env"));
}

#[test]
fn windows_finds_programs_by_their_extensions() {
    let mut machine = Machine::windows();
    let bin = machine.root.join("bin");
    assert_eq!(machine.plan("npx x").program, bin.join("npx.cmd"));
    assert_eq!(machine.plan("npx x"), machine.plan("npx.cmd x"));
    assert_eq!(machine.plan("own").program, bin.join("own.exe"));
    machine.set("PathExt", ".JS;.CMD;.EXE");
    assert_eq!(machine.plan("own").program, bin.join("own.cmd"));
    for line in ["own.js", "uvx"] {
        let error = machine.try_plan(line, Request::default()).unwrap_err();
        assert!(matches!(error, PlanError::NotExecutable(_)), "{line}");
    }
}

#[test]
fn windows_launchers_are_seen_through() {
    let machine = Machine::windows();
    machine.write("bin/github-mcp-server.exe", "");
    #[rustfmt::skip]
    let cases = [
        ("npx.cmd -y @playwright/mcp", "playwright-mcp", Session),
        ("cmd /c npx -y @upstash/context7-mcp", "context7-mcp", Global),
        ("cmd.exe /d /s /C 'npx -y @playwright/mcp@latest'", "playwright-mcp", Session),
        ("cmd /c NPX.CMD weather", "weather", Project),
        ("cmd /c npx @upstash/context7-mcp %cd%", "context7-mcp", Project),
        (r"cmd /c 'node tools\notes.js'", "notes", Project),
        ("cmd /k hush", "cmd", Project),
        ("github-mcp-server stdio", "github-mcp-server", Global),
    ];
    for (line, name, scope) in cases {
        let plan = machine.plan(line);
        assert_eq!((plan.name.as_str(), plan.scope), (name, scope), "{line}");
    }
}

#[test]
fn only_windows_ignores_the_case_of_variables() {
    for (mut machine, ignores_case) in [(Machine::windows(), true), (Machine::new(), false)] {
        machine.set("API_KEY", "1");
        let upper = machine.plan("own");
        machine.set("Api_Key", "1");
        machine.set("wt_session", "noise");
        assert_eq!(machine.plan("own") == upper, ignores_case);
        let private = machine.scoped("own", Session).env;
        assert!(private.iter().any(|(name, _)| name == "Api_Key"));
        let request = Request {
            drop_env: vec!["api_*".into()],
            ..Request::default()
        };
        let env = machine.try_plan("own", request).unwrap().env;
        assert_eq!(env.get("API_KEY").is_none(), ignores_case);
    }
}

#[test]
fn each_system_has_its_own_noise() {
    let noise = [
        (System::MacOs, "XPC_SERVICE_NAME"),
        (System::Windows, "=C:"),
    ];
    for system in [System::Linux, System::MacOs, System::Windows] {
        let mut machine = Machine::windows();
        machine.surroundings.env = Environment::on(system);
        machine.set("PATH", machine.root.join("bin"));
        for (owner, name) in noise {
            machine.set(name, "1");
            let is_dropped = machine.plan("own").env.get(name).is_none();
            assert_eq!(is_dropped, owner == system, "{name} on {system:?}");
        }
    }
}
