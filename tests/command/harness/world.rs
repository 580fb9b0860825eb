//! One test's home, settings, daemon and servers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Client, Launch};
use crate::fixture::{Fixture, PATIENCE, Process, wait_until, wait_within};

/// The program under test.
pub const MCPOOL: &str = env!("CARGO_BIN_EXE_mcpool");
/// The server's name, unless a test gives another.
pub const NAME: &str = "specimen";

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub stdout: String,
    /// What it complained of.
    pub stderr: String,
}

/// Scratch directories and an environment of their own. Dropping it ends what ran in it.
pub struct World {
    /// The servers' journal and gates.
    pub fixture: Fixture,
    root: TempDir,
    env: BTreeMap<&'static str, OsString>,
    /// Processes to kill at the end, should `stop` not reach them.
    started: RefCell<Vec<Process>>,
}

impl World {
    /// A world with default settings.
    pub fn new() -> Self {
        let mut world = Self {
            fixture: Fixture::new(),
            root: TempDir::with_prefix("mcpool-").unwrap(),
            env: BTreeMap::from([("PATH", "/usr/bin:/bin".into())]),
            started: RefCell::default(),
        };
        world.env.insert("HOME", world.dir("home").into());
        world.with_pool_home("pool")
    }

    /// Puts the pool's home at this path under the scratch directory.
    pub fn with_pool_home(self, path: &str) -> Self {
        let home = self.dir(path);
        self.with_env("MCPOOL_HOME", home).with_settings("")
    }

    /// Leaves `MCPOOL_HOME` unset.
    pub fn with_default_home(mut self) -> Self {
        self.env.remove("MCPOOL_HOME");
        self
    }

    /// Sets a variable for every command.
    pub fn with_env(mut self, name: &'static str, value: impl AsRef<OsStr>) -> Self {
        self.env.insert(name, value.as_ref().into());
        self
    }

    /// Writes these settings, and lets shims pool even if the tests run in a container.
    pub fn with_settings(self, toml: &str) -> Self {
        self.with_only_settings(&format!("allow_confined = true\n{toml}\n"))
    }

    /// Writes exactly this `config.toml`.
    pub fn with_only_settings(self, toml: &str) -> Self {
        fs::write(self.pool_home().join("config.toml"), toml).unwrap();
        self
    }

    /// `MCPOOL_HOME`.
    pub fn pool_home(&self) -> &Path {
        Path::new(&self.env["MCPOOL_HOME"])
    }

    /// A directory under the scratch one, made if need be. `project` is the default cwd.
    pub fn dir(&self, name: &str) -> PathBuf {
        let path = self.root.path().join(name);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&path)
            .unwrap();
        path.canonicalize().unwrap()
    }

    /// Everything but directories under the pool's home.
    pub fn pool_files(&self) -> Vec<PathBuf> {
        let (mut files, mut dirs) = (Vec::new(), vec![self.pool_home().to_owned()]);
        while let Some(dir) = dirs.pop() {
            for path in fs::read_dir(dir)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_dir() { &mut dirs } else { &mut files }.push(path);
            }
        }
        files
    }

    /// The daemon's socket.
    pub fn socket(&self) -> PathBuf {
        let is_socket = |path: &PathBuf| path.metadata().is_ok_and(|m| m.file_type().is_socket());
        self.pool_files()
            .into_iter()
            .find(is_socket)
            .expect("a socket in the pool's home")
    }

    /// A command with this world's environment and nothing of the real one.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.dir("project"));
        command.stdin(Stdio::null());
        command
    }

    /// `mcpool` with these arguments.
    pub fn mcpool(&self, args: &[&str]) -> Command {
        let mut command = self.command(MCPOOL);
        command.args(args);
        command
    }

    /// Starts a command whose process is killed when the world ends.
    pub fn start(&self, command: &mut Command) -> std::process::Child {
        let child = command.spawn().unwrap();
        self.started.borrow_mut().extend(Process::find(child.id()));
        child
    }

    /// Runs a command to its end, with files as its stdin, stdout and stderr.
    #[track_caller]
    pub fn finish(&self, mut command: Command, input: &str) -> Output {
        let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
        stdin.write_all(input.as_bytes()).unwrap();
        stdin.rewind().unwrap();
        command
            .stdin(stdin)
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap());
        let mut child = self.start(&mut command);
        let what = format!("{:?} to exit", command.get_args().collect::<Vec<_>>());
        let status = wait_within(PATIENCE * 2, &what, || child.try_wait().unwrap());
        let [stdout, stderr] = [stdout, stderr].map(|mut file| {
            let mut text = String::new();
            file.rewind().unwrap();
            file.read_to_string(&mut text).unwrap();
            text
        });
        Output {
            status,
            stdout,
            stderr,
        }
    }

    /// Runs `mcpool` to its end.
    #[track_caller]
    pub fn attempt(&self, args: &[&str]) -> Output {
        self.finish(self.mcpool(args), "")
    }

    /// Runs `mcpool`, which must succeed, and returns its stdout.
    #[track_caller]
    pub fn run(&self, args: &[&str]) -> String {
        let output = self.attempt(args);
        assert!(output.status.success(), "mcpool {args:?}: {output:?}");
        output.stdout
    }

    /// Runs `mcpool`, which must print JSON.
    #[track_caller]
    pub fn json(&self, args: &[&str]) -> Value {
        let text = self.run(args);
        serde_json::from_str(&text)
            .unwrap_or_else(|error| panic!("mcpool {args:?}: {error}: {text:?}"))
    }

    /// `mcpool status --json`.
    #[track_caller]
    pub fn status(&self) -> Value {
        self.json(&["status", "--json"])
    }

    /// The summary of each entry of [`NAME`].
    #[track_caller]
    pub fn entries(&self) -> Vec<Value> {
        let status = self.status();
        status["byName"][NAME]["entrySummary"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the entries of [`NAME`] have these numbers of sessions.
    #[track_caller]
    pub fn await_refs(&self, refs: &[u64]) {
        wait_until(&format!("entries with {refs:?} sessions"), || {
            self.entries().iter().map(|entry| &entry["refs"]).eq(refs)
        });
    }

    /// Waits until `mcpool logs` shows this text, and returns the log.
    #[track_caller]
    pub fn await_logged(&self, text: &str) -> String {
        wait_within(PATIENCE, &format!("{text:?} in the log"), || {
            Some(self.run(&["logs"])).filter(|log| log.contains(text))
        })
    }

    /// The running daemon.
    #[track_caller]
    pub fn daemon(&self) -> Process {
        let daemon = daemon_in(&self.status()).expect("no daemon runs");
        self.started.borrow_mut().push(daemon);
        daemon
    }

    /// A session's command line, to be changed and started.
    pub fn launch(&self) -> Launch<'_> {
        Launch::new(self)
    }

    /// Begins an `echo` that waits at `gate`, and returns its id once the server has it.
    #[track_caller]
    pub fn hold(&self, client: &mut Client, gate: &str) -> u64 {
        let id = client.begin("echo", json!({"gate": gate}));
        self.fixture.await_held(gate);
        id
    }

    pub(super) fn shim_stderr_file(&self) -> File {
        File::options()
            .create(true)
            .append(true)
            .open(self.root.path().join("stderr"))
            .unwrap()
    }

    /// What all of this world's sessions have printed on stderr.
    pub fn shim_stderr(&self) -> String {
        fs::read_to_string(self.root.path().join("stderr")).unwrap_or_default()
    }

    fn stop_daemon(&self, failed: bool) {
        if failed {
            let log = self.attempt(&["logs"]).stdout;
            let log = &log[log.ceil_char_boundary(log.len().saturating_sub(3000))..];
            let (journal, shims) = (self.fixture.journal(), self.shim_stderr());
            eprintln!("--- journal\n{journal}--- shims' stderr\n{shims:.3000}--- log\n{log}---");
        }
        let status = serde_json::from_str(&self.attempt(&["status", "--json"]).stdout);
        if let Some(daemon) = daemon_in(&status.unwrap_or_default()) {
            self.started.borrow_mut().push(daemon);
            self.attempt(&["stop"]);
        }
    }
}

fn daemon_in(status: &Value) -> Option<Process> {
    Process::find(status["daemon"]["pid"].as_u64()? as u32)
}

impl Drop for World {
    fn drop(&mut self) {
        let failed = std::thread::panicking();
        // A panic that left this function while the test unwinds would abort the whole suite.
        let stopped = catch_unwind(AssertUnwindSafe(|| self.stop_daemon(failed)));
        for process in self.started.take() {
            process.signal(Signal::KILL);
        }
        assert!(failed || stopped.is_ok(), "the daemon could not be stopped");
    }
}
