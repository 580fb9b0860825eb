//! Finds, starts and ends the programs that are timed.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, io};

use super::Result;
use super::load::PATIENCE;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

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
