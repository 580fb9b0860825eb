//! The parts that this binary plays when it is started again, most of them hosts.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio, exit};

use mcpool_driver::process::{self, Keeper, ProcessTable};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, setsid};

use super::support::{Flavor, Setup, shell};

/// Under this name, the binary names itself as keeper and never calls `run_keeper_if_asked`.
pub const FORGETFUL: &str = "forgetful-host";

pub fn play_forgetful_host_if_asked() {
    if std::env::current_exe().is_ok_and(|path| path.ends_with(FORGETFUL)) {
        Setup::run(Flavor::Smol, Keeper::this_program(), async |setup| {
            let error = process::spawn(&setup.runtime, &setup.keeper, &shell("true"))
                .await
                .unwrap_err();
            println!("{error}");
        });
        exit(0);
    }
}

pub fn play_if_asked() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--role", "stubborn", part] => stubborn(part),
        ["--role", role, flavor, keeper, script] => {
            let flavor = if flavor == "Smol" {
                Flavor::Smol
            } else {
                Flavor::Tokio
            };
            let keeper = if keeper == "none" {
                Keeper::None
            } else {
                Keeper::this_program()
            };
            Setup::run(flavor, keeper, async |setup| {
                host(setup, role, script).await
            });
            exit(0);
        }
        _ => {}
    }
}

/// A script for a server that ignores the end of its input and SIGTERM, as do its descendants.
/// They print their pids in this order: a double-forked daemon, a `setsid` grandchild, its parent,
/// and the server.
pub fn stubborn_server() -> String {
    let program = std::env::current_exe()
        .unwrap()
        .display()
        .to_string()
        .replace('\'', r"'\''");
    format!("trap '' TERM; exec '{program}' --role stubborn server")
}

fn stubborn(part: &str) -> ! {
    // A part says that it is ready by closing its stderr.
    let start = |part| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        let mut child = command
            .args(["--role", "stubborn", part])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        io::copy(&mut child.stderr.take().unwrap(), &mut io::sink()).unwrap();
        child
    };
    match part {
        "server" => {
            start("daemon-parent").wait().unwrap();
            drop(start("child"));
        }
        "daemon-parent" => {
            drop(start("leaver"));
            exit(0);
        }
        "child" => drop(start("leaver")),
        _ => drop(setsid().unwrap()),
    }
    println!("{}", std::process::id());
    panic!(
        "{}",
        Command::new("sleep")
            .arg("300")
            .stderr(Stdio::null())
            .exec()
    );
}

async fn host(setup: &Setup, role: &str, script: &str) {
    let limit_descriptors = |current| {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(current),
                ..getrlimit(Resource::Nofile)
            },
        )
        .unwrap();
    };
    match role {
        "relay" => relay(setup, script).await,
        "raised" => {
            limit_descriptors(200);
            process::raise_descriptor_limit().unwrap();
            assert!(getrlimit(Resource::Nofile).current > Some(200));
            let _inheritable = rustix::io::dup(io::stdin()).unwrap();
            relay(setup, script).await;
        }
        "replaced" => {
            let path = std::env::current_exe().unwrap();
            fs::remove_file(&path).unwrap();
            fs::write(&path, "no longer a program").unwrap();
            relay(setup, script).await;
        }
        "cancelled" => {
            for polls in 1..=20 {
                let recipe = shell(script);
                let mut spawn = Box::pin(process::spawn(&setup.runtime, &setup.keeper, &recipe));
                for _ in 0..polls {
                    if smol::future::poll_once(&mut spawn).await.is_some() {
                        break;
                    }
                    // Only spreads the cancellations over the stages of a start.
                    smol::Timer::after(std::time::Duration::from_micros(300)).await;
                }
            }
            print_children();
        }
        "exhausted" => {
            limit_descriptors(64);
            let mut hoard: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
            // Fails at each descriptor that a start needs, in turn.
            while let Err(error) =
                process::spawn(&setup.runtime, &setup.keeper, &shell(script)).await
            {
                println!("{error}");
                hoard.pop().unwrap();
            }
            drop(hoard);
            print_children();
        }
        _ => panic!("unknown role {role}"),
    }
}

/// Starts a server and copies its output to ours.
async fn relay(setup: &Setup, script: &str) {
    let (child, stdin, stdout) = setup.spawn(&shell(script)).await;
    let mut buffer = [0; 4096];
    while let count @ 1.. = stdout.read(&mut buffer).await {
        io::stdout().write_all(&buffer[..count]).unwrap();
    }
    child.close(stdin, std::future::pending()).await;
}

/// Counts zombies too.
fn print_children() {
    let table = ProcessTable::read().unwrap();
    let children = table
        .processes
        .iter()
        .filter(|process| process.ppid == std::process::id());
    println!("{} children", children.count());
}
