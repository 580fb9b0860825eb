//! The parts that this binary plays when it is started again.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio, exit};

use mcpool_core::OsBytes;
use mcpool_driver::process::{self, ProcessInfo, Recipe};
use mcpool_driver::{os_bytes, os_string};
use serde::{Deserialize, Serialize};

use crate::support::Wire;

/// What a process was started with.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub pid: u32,
    pub cwd: std::path::PathBuf,
    args: Vec<OsBytes>,
    pub env: Vec<(String, String)>,
}

impl Start {
    /// Reads the line of the `report` role.
    pub async fn read(stdout: &Wire) -> Self {
        let bytes: Vec<_> = stdout.line().await.chars().map(|it| it as u8).collect();
        let start = serde_json::from_slice(&bytes);
        start.unwrap_or_else(|_| panic!("not a report: {}", bytes.escape_ascii()))
    }

    pub fn args(&self) -> Vec<OsString> {
        self.args.iter().map(os_string).collect()
    }

    /// The value of each variable that has this name in any case.
    pub fn values(&self, name: &str) -> Vec<&str> {
        let pairs = self.env.iter().filter(|it| it.0.eq_ignore_ascii_case(name));
        pairs.map(|it| &*it.1).collect()
    }
}

pub fn role(name: &str) -> Recipe {
    Recipe {
        program: std::env::current_exe().unwrap().into(),
        args: vec!["--role".into(), name.into()],
        ..Recipe::default()
    }
}

pub fn command(name: &str) -> Command {
    let Recipe { program, args, .. } = role(name);
    let mut command = Command::new(program);
    command.args(args);
    command
}

/// The row of the process whose id is the next line.
pub async fn next_process(stdout: &Wire) -> ProcessInfo {
    let pid = stdout.line().await.parse().unwrap();
    ProcessInfo::read(pid).unwrap().unwrap()
}

pub fn runs(process: &ProcessInfo) -> bool {
    ProcessInfo::read(process.pid).unwrap() == Some(*process)
}

pub fn play_if_asked() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_none_or(|it| it != "--role") {
        return;
    }
    let echo = || io::copy(&mut io::stdin(), &mut Unbuffered).unwrap();
    match args.next().unwrap().to_str().unwrap() {
        "report" => {
            let start = Start {
                pid: std::process::id(),
                cwd: std::env::current_dir().unwrap(),
                args: args.map(os_bytes).collect(),
                env: std::env::vars().collect(),
            };
            println!("{}", serde_json::to_string(&start).unwrap());
            echo();
            println!("done");
            exit(7);
        }
        "echo" => drop(echo()),
        // Prints the ids of an orphan, a child and itself. Any input makes it crash.
        "stubborn" => {
            command("orphan-maker").status().unwrap();
            start_sleeper();
            println!("{}", std::process::id());
            if io::stdin().lines().next().is_some() {
                exit(3);
            }
            sleep();
        }
        "orphan-maker" => start_sleeper(),
        "sleeper" => {
            eprintln!("ready");
            sleep();
        }
        // Detaches a `report` that has our input and our stderr, and not our stdout.
        "detacher" => {
            use std::os::windows::io::AsHandle;
            let stdin = io::stdin().as_handle().try_clone_to_owned().unwrap();
            let stderr = io::stderr().as_handle().try_clone_to_owned().unwrap();
            process::detach(&role("report"), [Some(stdin), Some(stderr), None]).unwrap();
        }
        other => panic!("unknown role {other}"),
    }
    exit(0);
}

struct Unbuffered;

impl io::Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write_all(bytes)?;
        self.flush().map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

#[expect(clippy::zombie_processes, reason = "ending it is the job's task")]
fn start_sleeper() {
    let mut sleeper = command("sleeper").stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(sleeper.stderr.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    println!("{}", sleeper.id());
}

/// Not for ever, so that a failing test leaves nothing.
fn sleep() {
    std::thread::sleep(std::time::Duration::from_secs(300));
}
