//! The command, in a scratch home.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::server;
use crate::system::{Process, write_script};

/// A user's home, with a script `specimen` on the `PATH`. Dropping it stops its pool.
pub struct World {
    root: TempDir,
    /// The pool's home, if not the default.
    pub pool_home: Option<PathBuf>,
}

impl World {
    pub fn new() -> Self {
        // Many a Windows user's name has a space.
        let root = TempDir::with_prefix("mcpool é ").unwrap();
        for folder in ["bin", "tmp"] {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        write_script(&root.path().join("bin").join("specimen"), &server::argv());
        Self {
            root,
            pool_home: None,
        }
    }

    pub fn home(&self) -> &Path {
        self.root.path()
    }

    /// Writes a file in the home.
    pub fn write(&self, name: &str, text: impl ToString) -> PathBuf {
        let path = self.home().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text.to_string()).unwrap();
        path
    }

    /// A program as a client would start it.
    pub fn command(&self, program: &str) -> Command {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = [self.home().join("bin")]
            .into_iter()
            .chain(std::env::split_paths(&inherited));
        let mut command = Command::new(program);
        command
            .current_dir(self.home())
            .env_clear()
            .env("PATH", std::env::join_paths(path).unwrap())
            .envs(["HOME", "USERPROFILE"].map(|name| (name, self.home())))
            .envs(["TMPDIR", "TMP"].map(|name| (name, self.home().join("tmp"))))
            .env("APPDATA", self.home().join("AppData").join("Roaming"))
            .env("LOCALAPPDATA", self.home().join("AppData").join("Local"))
            .envs(std::env::var_os("SystemRoot").map(|root| ("SystemRoot", root)))
            .envs(self.pool_home.as_ref().map(|home| ("MCPOOL_HOME", home)));
        command
    }

    pub fn mcpool(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_mcpool"));
        command.args(args);
        command
    }

    /// `mcpool run OPTIONS -- SERVER`.
    pub fn shim(&self, options: &[&str]) -> Command {
        let mut command = self.mcpool(&["run", "--name", "specimen"]);
        command.args(options).arg("--").args(server::argv());
        command
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub fn output(&self, args: &[&str]) -> String {
        let output = self.mcpool(args).output().unwrap();
        assert!(output.status.success(), "{args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.output(&["status", "--json"])).unwrap()
    }

    #[track_caller]
    pub fn daemon(&self) -> Process {
        Process::of(&self.status()["daemon"]["pid"])
    }
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(logs) = self.mcpool(&["logs"]).output()
        {
            eprintln!("{}", String::from_utf8_lossy(&logs.stdout));
        }
        let _ = self.mcpool(&["stop"]).output();
    }
}
