//! Qwen Code's pool, run by `tests/outside/clients/qwen.ts`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::support::{Result, echo};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub fn install() -> Result<()> {
    let script = Path::new(REPOSITORY).join("tests/outside/install");
    let mut command = Command::new(script);
    command.arg("qwen").stdout(std::io::stderr());
    match command.status()?.success() {
        true => Ok(()),
        false => Err("Qwen Code did not install; leave it out with --sides".into()),
    }
}

fn outside() -> PathBuf {
    Path::new(REPOSITORY).join(env::var_os("MCPOOL_OUTSIDE").unwrap_or(".outside".into()))
}

pub fn run(scenario: &str, window: Duration) -> Result<f64> {
    let home = tempfile::tempdir()?;
    figure(
        Command::new(outside().join("conda/bin/node"))
            .args(["--expose-gc", "--no-warnings"])
            .arg(Path::new(REPOSITORY).join("tests/outside/clients/qwen.ts"))
            .arg(outside().join("qwen/node_modules/@qwen-code/qwen-code/chunks"))
            .args([scenario, &window.as_millis().to_string()])
            .arg(env::current_exe()?)
            .arg(echo::ROLE)
            .env_clear()
            .env("HOME", home.path())
            .current_dir(home.path()),
    )
}

/// The one number that `command` prints.
pub fn figure(command: &mut Command) -> Result<f64> {
    let output = command.stderr(Stdio::inherit()).output()?;
    if !output.status.success() {
        return Err(format!("{:?} ended with {}", command.get_program(), output.status).into());
    }
    Ok(String::from_utf8(output.stdout)?.trim().parse()?)
}
