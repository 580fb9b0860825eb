//! The logs of the pool and its servers.
//!
//! Each has a file in the home's `logs` folder, and one older file beside it. A file starts with
//! a JSON [`Header`]; each further line starts with a UTC time of fixed width, so that lines sort
//! by time.

mod reader;
#[cfg(test)]
mod tests;
mod writer;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use reader::{Reader, show};
pub use writer::LogWriter;

const VERSION: u32 = 1;

/// The width of `2000-01-01T00:00:00.000000Z`.
const TIME_WIDTH: usize = 27;

/// A log file's first line.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    /// `None` in the pool's own log.
    server: Option<String>,
}

impl Header {
    fn read(path: &Path) -> Option<Self> {
        let mut line = String::new();
        let file = File::open(path).ok()?.take(64 * 1024);
        BufReader::new(file).read_line(&mut line).ok()?;
        serde_json::from_str(&line)
            .ok()
            .filter(|header: &Self| header.version == VERSION)
    }
}

/// A name that is unsafe, long, or open to case folding is cut down and told apart by a hash.
fn file_name(server: Option<&str>) -> String {
    let Some(server) = server else {
        return "pool.log".into();
    };
    let safe = |c: &char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
    let plain: String = server
        .to_lowercase()
        .chars()
        .filter(safe)
        .take(64)
        .collect();
    if plain == server {
        return format!("server-{plain}.log");
    }
    let hash = siphasher::sip::SipHasher13::new().hash(server.as_bytes());
    format!("server-{plain}.{hash:016x}.log")
}

/// Where a full log is moved to.
fn older(log: &Path) -> PathBuf {
    log.with_extension("old")
}

/// The current file of each log in `folder`.
fn current_files(folder: &Path) -> Vec<PathBuf> {
    (fs::read_dir(folder).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
        .collect()
}
