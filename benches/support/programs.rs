//! Finds, starts and ends the programs that are timed.

use std::ffi::OsStr;
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, io};

use rustix::fs::{Advice, fadvise};
use serde_json::Value;

use super::Result;
use super::http::TOKEN;
use super::load::PATIENCE;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// The config file in a scratch home.
pub const SERVERS: &str = "servers.json";

/// A child process that is killed when dropped, so that a failed run leaves nothing.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Installs a group of outside software, unless it is there already.
pub fn install(group: &str) -> Result<()> {
    let script = Path::new(REPOSITORY).join("tests/outside/install");
    if !Command::new(script).arg(group).status()?.success() {
        return Err(format!("`tests/outside/install {group}` failed").into());
    }
    Ok(())
}

/// Builds the peers unless they are there already.
pub fn install_peers() -> Result<()> {
    install("peers").map_err(|error| format!("{error}; leave the peers out with --sides").into())
}

/// The mcpool to time.
pub fn mcpool() -> Result<PathBuf> {
    let chosen = env::var_os("MCPOOL_BIN").unwrap_or_else(|| env!("CARGO_BIN_EXE_mcpool").into());
    Ok(std::path::absolute(chosen)?)
}

/// One of an installed peer's programs.
pub fn peer(package: &str, program: &str) -> PathBuf {
    outside(package).join("bin").join(program)
}

/// Takes the programs of all sides out of the page cache, as a reboot does.
///
/// Linux keeps a file that has just been written in large blocks, and maps each block whole. Memory
/// would otherwise depend on when a program was built.
pub fn evict_from_cache() -> Result<()> {
    let peers = [
        ("rmcp-mux", "rmcp-mux"),
        ("rmcp-mux", "rmcp-mux-proxy"),
        ("mcp-proxy", "mcp-proxy"),
    ];
    let peers = peers.map(|(package, program)| peer(package, program));
    for program in peers
        .into_iter()
        .chain([mcpool()?])
        .filter(|path| path.exists())
    {
        let file = File::open(program)?;
        file.sync_all()?;
        fadvise(&file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

/// A path among the installed outside software.
pub fn outside(path: &str) -> PathBuf {
    let outside = env::var_os("MCPOOL_OUTSIDE").unwrap_or_else(|| ".outside".into());
    Path::new(REPOSITORY).join(outside).join(path)
}

/// A command that runs in a scratch home, with nothing else in its environment.
pub fn at_home(program: impl AsRef<OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(home)
        .env_clear()
        .env("HOME", home)
        .env("MCPOOL_HOME", home.join("pool"));
    command
}

/// Runs mcpool in a scratch home, and gives its output.
pub fn run_mcpool(home: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let output = at_home(mcpool()?, home).args(arguments).output()?;
    if !output.status.success() {
        return Err(format!("mcpool {arguments:?}: {}", output.stderr.escape_ascii()).into());
    }
    Ok(output.stdout)
}

/// The pid of a home's daemon, which must have this many entries.
///
/// A shim that cannot use the daemon runs the server itself, which would time a direct pipe.
pub fn daemon_of(home: &Path, entries: usize) -> Result<u32> {
    let status: Value = serde_json::from_slice(&run_mcpool(home, &["status", "--json"])?)?;
    match status["daemon"]["pid"].as_u64() {
        Some(pid) if status["total"] == entries => Ok(pid.try_into()?),
        _ => Err(format!("the sessions do not share {entries} servers: {status}").into()),
    }
}

/// Stops a home's daemon, if it has one.
pub fn stop_daemon(home: &Path) {
    if let Err(error) = run_mcpool(home, &["stop"]) {
        eprintln!("{error}");
    }
}

/// Starts `mcpool serve` for the home's `servers.json`, and waits until it listens.
pub fn serve(home: &Path) -> Result<(Running, SocketAddr)> {
    let (mut command, address) = (at_home(mcpool()?, home), free_address()?);
    command.args([
        "serve",
        "--config",
        SERVERS,
        "--listen",
        &address.to_string(),
    ]);
    command.env("MCPOOL_TOKEN", TOKEN).stderr(Stdio::null());
    Ok((start_listener(command, address)?, address))
}

/// A port on loopback that nothing listens on.
pub fn free_address() -> io::Result<SocketAddr> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()
}

/// Starts a program, and waits until it listens on `address`.
pub fn start_listener(mut command: Command, address: SocketAddr) -> Result<Running> {
    let running = Running(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
    await_listening(|| TcpStream::connect(address))?;
    Ok(running)
}

/// Tries to connect until that works.
pub fn await_listening<T>(connect: impl Fn() -> io::Result<T>) -> Result<()> {
    let began = Instant::now();
    while let Err(error) = connect() {
        if began.elapsed() > Duration::try_from(PATIENCE)? {
            return Err(format!("it does not listen: {error}").into());
        }
        sleep(Duration::from_millis(2));
    }
    Ok(())
}
