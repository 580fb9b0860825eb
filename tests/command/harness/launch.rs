//! How one session is started.

use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::wire::{Roots, Wire};
use super::world::MCPOOL;
use super::{Client, NAME, World, notice, request};
use crate::fixture::STATELESS;

/// A `mcpool run` command line, and the client that will speak to it.
#[derive(Clone)]
pub struct Launch<'w> {
    world: &'w World,
    /// What stands before `run`. Empty to start the server with no pool.
    program: Vec<OsString>,
    name: Option<String>,
    options: Vec<String>,
    server: Vec<String>,
    env: Vec<(String, OsString)>,
    cwd: Option<PathBuf>,
    hello: Value,
    roots: Option<Roots>,
}

impl<'w> Launch<'w> {
    pub(super) fn new(world: &'w World) -> Self {
        Self {
            world,
            program: vec![MCPOOL.into()],
            name: Some(NAME.into()),
            options: Vec::new(),
            server: world.fixture.argv(&[]),
            env: Vec::new(),
            cwd: None,
            hello: json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {},
                "clientInfo": {"name": "test-client", "version": "1"},
            }),
            roots: None,
        }
    }

    /// Starts the server itself, with no pool.
    pub fn direct(mut self) -> Self {
        self.program.clear();
        self
    }

    /// Runs another copy of `mcpool`.
    pub fn program(mut self, path: &Path) -> Self {
        self.program = vec![path.into()];
        self
    }

    /// Runs the shim under a command such as `unshare`.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.program.splice(..0, wrapper.iter().map(OsString::from));
        self
    }

    /// Sets `--name`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Leaves `--name` out.
    pub fn unnamed(mut self) -> Self {
        self.name = None;
        self
    }

    /// Adds options of `mcpool run`.
    pub fn options(mut self, options: &[&str]) -> Self {
        self.options
            .extend(options.iter().map(|&option| option.into()));
        self
    }

    /// Sets `--scope`.
    pub fn scope(self, scope: &str) -> Self {
        self.options(&["--scope", scope])
    }

    /// Adds arguments of the server.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.server.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    /// Replaces the server's command.
    pub fn server(mut self, argv: &[&str]) -> Self {
        self.server.clear();
        self.flags(argv)
    }

    /// Sets a variable for this session.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().into()));
        self
    }

    /// Sets this session's working directory.
    pub fn cwd(mut self, dir: &Path) -> Self {
        self.cwd = Some(dir.into());
        self
    }

    /// Offers another protocol version.
    pub fn version(mut self, version: &str) -> Self {
        self.hello["protocolVersion"] = version.into();
        self
    }

    /// Declares a capability.
    pub fn capability(mut self, name: &str) -> Self {
        self.hello["capabilities"][name] = json!({});
        self
    }

    /// Declares an extension.
    pub fn extension(mut self, name: &str) -> Self {
        self.hello["capabilities"]["extensions"][name] = json!({});
        self
    }

    /// Declares roots, and answers for them like this.
    pub fn roots(mut self, roots: Roots) -> Self {
        self.hello["capabilities"]["roots"] = json!({"listChanged": true});
        self.roots = Some(roots);
        self
    }

    /// The command, with stdin and stdout left to the caller.
    pub fn command(&self) -> Command {
        let mut argv = self.program.clone();
        if !argv.is_empty() {
            argv.push("run".into());
            argv.extend(
                self.name
                    .iter()
                    .flat_map(|name| ["--name".into(), name.into()]),
            );
            argv.extend(self.options.iter().map(OsString::from));
            argv.push("--".into());
        }
        argv.extend(self.server.iter().map(OsString::from));
        let mut command = self.world.command(&argv[0]);
        command.args(&argv[1..]).envs(self.env.iter().cloned());
        command.stderr(self.world.shim_stderr_file());
        if let Some(cwd) = &self.cwd {
            command.current_dir(cwd);
        }
        command
    }

    /// The lines of a handshake with id 0, followed by these messages.
    pub fn script(&self, messages: &[Value]) -> String {
        let handshake = [
            request(0, "initialize", self.hello.clone()),
            notice("notifications/initialized", json!({})),
        ];
        handshake
            .iter()
            .chain(messages)
            .map(|message| format!("{message}\n"))
            .collect()
    }

    /// Starts a session on pipes, and sends nothing.
    pub fn spawn(&self) -> Client {
        let mut child = self
            .command()
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (reader, writer) = (child.stdout.take().unwrap(), child.stdin.take().unwrap());
        Client::new(
            child,
            Wire::new(reader, writer, self.roots),
            self.hello.clone(),
        )
    }

    /// Starts a session with one socket as both stdin and stdout, and sends nothing.
    pub fn spawn_on_socket(&self) -> Client {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let theirs = OwnedFd::from(theirs);
        let child = self
            .command()
            .stdin(theirs.try_clone().unwrap())
            .stdout(theirs)
            .spawn()
            .unwrap();
        let wire = Wire::new(ours.try_clone().unwrap(), ours, self.roots);
        Client::new(child, wire, self.hello.clone())
    }

    /// Starts a session and does the handshake. Unless direct or under a wrapper, it must be pooled.
    #[track_caller]
    pub fn open(&self) -> Client {
        let mut client = self.spawn();
        client.handshake();
        // A shim that finds no daemon runs the server itself, and many tests would pass that way.
        if self.program.len() == 1 {
            let servers = self.world.fixture.journal().spawns();
            assert!(
                !servers.contains(&client.shim()),
                "the shim bypassed the pool"
            );
        }
        client
    }

    /// Starts a session of the stateless era, and sends nothing.
    pub fn spawn_stateless(&self) -> Client {
        let mut client = self.spawn();
        client.set_stateless(true);
        client
    }

    /// Starts a session of the stateless era, whose `server/discover` must succeed.
    #[track_caller]
    pub fn discover(&self) -> Client {
        let mut client = self.spawn_stateless();
        let result = client.succeed("server/discover", json!({}));
        assert_eq!(result["supportedVersions"], json!([STATELESS]));
        client
    }

    /// Opens two sessions, and asserts that they share a process.
    #[track_caller]
    pub fn pair(&self) -> (Client, Client) {
        let (mut first, mut second) = (self.open(), self.open());
        assert_eq!(first.server(), second.server(), "the sessions do not share");
        (first, second)
    }
}
