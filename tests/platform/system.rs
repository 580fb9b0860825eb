//! What the tests themselves do differently on each system.

use std::path::Path;
use std::process::Command;

use mcpool_driver::process::ProcessInfo;
use serde_json::Value;

use crate::wait::wait_until;

/// The words that have a shell run the words after them.
pub const THROUGH_A_SHELL: &[&str] = if cfg!(windows) {
    &["cmd", "/c"]
} else {
    &["env"]
};

/// Where Claude Desktop's config is, from the user's home.
pub const DESKTOP_CONFIG: &str = if cfg!(windows) {
    "AppData/Roaming/Claude/claude_desktop_config.json"
} else if cfg!(target_os = "macos") {
    "Library/Application Support/Claude/claude_desktop_config.json"
} else {
    ".config/Claude/claude_desktop_config.json"
};

/// Writes a script that runs `program` with `first` and its own arguments. As npm does, on Windows
/// it puts a `.cmd` file beside the one for `sh`.
pub fn write_script(path: &Path, [program, first]: &[String; 2]) {
    let text = format!("#!/bin/sh\n'{program}' {first} \"$@\"\n");
    // Written by another process: a file that a forking thread holds open cannot be executed.
    #[cfg(unix)]
    {
        let mut command = Command::new("sh");
        command.args(["-c", r#"printf %s "$0" >"$1" && chmod +x "$1""#, &text]);
        assert!(command.arg(path).status().unwrap().success());
    }
    #[cfg(windows)]
    std::fs::write(path, text).unwrap();
    #[cfg(windows)]
    std::fs::write(
        path.with_extension("cmd"),
        format!("@\"{program}\" {first} %*\r\n"),
    )
    .unwrap();
}

/// A process that a test has caused to start. A later one with its id is not equal to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pid: u32,
    start_time: u64,
}

impl Process {
    /// The one that now has this id.
    #[track_caller]
    pub fn of(pid: &Value) -> Self {
        let pid = pid.as_u64().expect("a process id") as u32;
        let start_time = ProcessInfo::read(pid)
            .unwrap()
            .expect("a process")
            .start_time;
        Self { pid, start_time }
    }

    pub fn is_running(self) -> bool {
        let now = ProcessInfo::read(self.pid).unwrap();
        now.is_some_and(|now| now.start_time == self.start_time && !now.zombie)
    }

    /// Ends it alone, with no chance to clean up.
    pub fn kill(self) {
        assert!(self.is_running());
        let (program, flags) = match cfg!(windows) {
            true => ("taskkill", &["/f", "/pid"][..]),
            false => ("sh", &["-c", "kill -KILL $0"][..]),
        };
        let killed = Command::new(program)
            .args(flags)
            .arg(self.pid.to_string())
            .output()
            .unwrap();
        assert!(killed.status.success(), "{killed:?}");
    }

    #[track_caller]
    pub fn await_end(self) {
        wait_until(&format!("{self:?} to end"), || !self.is_running());
    }
}
