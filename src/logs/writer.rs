//! Appends to the logs, in bounded space and time.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use mcpool_driver::create_private_folder;

use super::{Header, VERSION, current_files, file_name, older};
use crate::home::Home;
use crate::platform::files::{append_private, facts};
use crate::terminal::printable;

/// A file is rotated before it would pass this size.
pub(super) const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// Logs kept on disk. Past this, the one that has been silent longest goes.
pub(super) const MAX_LOGS: usize = 128;

const MAX_OPEN_FILES: usize = 32;

/// How much of the end of one text is kept. Even as empty lines, this fits in a file.
const MAX_TEXT_BYTES: usize = 20 * 1024;

/// A log that has taken this much within a second is flooded.
const FLOOD_BYTES: u64 = 2 * MAX_FILE_BYTES;

/// How much of the end of one text is kept in a flood: a server's last words matter most.
const FLOODED_TEXT_BYTES: usize = 512;

/// Writes the logs of one pool. Each call is one `write`, so a crash loses nothing.
pub struct LogWriter {
    folder: PathBuf,
    open: BTreeMap<String, OpenLog>,
    /// How many texts could not be written since the last note of it, and why the first was not.
    lost: Option<(u64, io::Error)>,
}

struct OpenLog {
    file: File,
    second_began: Instant,
    bytes_this_second: u64,
}

impl LogWriter {
    /// Creates nothing until the first line.
    pub fn new(home: &Home) -> Self {
        Self {
            folder: home.logs_dir(),
            open: BTreeMap::new(),
            lost: None,
        }
    }

    /// Logs one or more lines, which must be free of secrets, for `server` or else for the pool.
    ///
    /// Only the end of a long text is kept, with a note of how much is missing. What cannot be
    /// written is lost: a full disk must not disturb the sessions. The pool's log says so once
    /// writing works again.
    pub fn write(&mut self, server: Option<&str>, entry_index: Option<u32>, text: &str) {
        if let Err(error) = self.try_write(server, entry_index, text) {
            self.lost.get_or_insert((0, error)).0 += 1;
        } else if let Some((count, error)) = &self.lost {
            let note = format!("log entries were lost, {count} in all: {error}");
            if self.try_write(None, None, &note).is_ok() {
                self.lost = None;
            }
        }
    }

    fn try_write(
        &mut self,
        server: Option<&str>,
        entry: Option<u32>,
        text: &str,
    ) -> io::Result<()> {
        let name = file_name(server);
        let path = self.folder.join(&name);
        let mut log = match self.open.remove(&name) {
            Some(log) => log,
            None => OpenLog {
                file: open(&self.folder, &path, server)?,
                second_began: Instant::now(),
                bytes_this_second: 0,
            },
        };
        if log.second_began.elapsed() >= Duration::from_secs(1) {
            (log.second_began, log.bytes_this_second) = (Instant::now(), 0);
        }
        let flooded = log.bytes_this_second > FLOOD_BYTES;
        let lines = stamped(
            text,
            entry,
            if flooded {
                FLOODED_TEXT_BYTES
            } else {
                MAX_TEXT_BYTES
            },
        );
        log.bytes_this_second += lines.len() as u64;

        let state = facts(&log.file)?;
        if state.is_deleted {
            log.file = open(&self.folder, &path, server)?;
        } else if state.len + lines.len() as u64 > MAX_FILE_BYTES {
            // Renaming over a file makes ext4 write the data out first.
            let _ = fs::remove_file(older(&path));
            fs::rename(&path, older(&path))?;
            log.file = open(&self.folder, &path, server)?;
        }
        append(&mut log.file, lines.as_bytes())?;

        if self.open.len() >= MAX_OPEN_FILES {
            self.open.pop_first();
        }
        self.open.insert(name, log);
        Ok(())
    }
}

/// The last `limit` bytes of `text`, with the time and entry before each line.
fn stamped(text: &str, entry: Option<u32>, limit: usize) -> String {
    let time = humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH));
    let prefix = match entry {
        Some(index) => format!("{time} #{index} "),
        None => format!("{time} "),
    };
    let start = text.ceil_char_boundary(text.len().saturating_sub(limit));
    let mut lines = String::with_capacity(2 * (text.len() - start) + prefix.len());
    if start > 0 {
        lines.push_str(&format!("{prefix}[mcpool: {start} bytes left out]\n"));
    }
    for line in text[start..].lines() {
        lines.extend([prefix.as_str(), &printable(line), "\n"]);
    }
    lines
}

fn open(folder: &Path, path: &Path, server: Option<&str>) -> io::Result<File> {
    create_private_folder(folder)?;
    if !path.exists() {
        make_room(folder);
    }
    let mut file = append_private(path)?;
    if file.metadata()?.len() == 0 {
        let header = Header {
            version: VERSION,
            server: server.map(Into::into),
        };
        append(
            &mut file,
            (serde_json::to_string(&header)? + "\n").as_bytes(),
        )?;
    }
    Ok(file)
}

/// Writes all of `bytes` or none, so that a full disk leaves no half line.
fn append(file: &mut File, bytes: &[u8]) -> io::Result<()> {
    let written = file.write(bytes)?;
    if written < bytes.len() {
        file.set_len(file.metadata()?.len().saturating_sub(written as u64))?;
        return Err(io::ErrorKind::StorageFull.into());
    }
    Ok(())
}

fn make_room(folder: &Path) {
    let mut logs = current_files(folder);
    if logs.len() >= MAX_LOGS {
        logs.sort_by_cached_key(|log| log.metadata().and_then(|log| log.modified()).ok());
        for log in &logs[..=logs.len() - MAX_LOGS] {
            let _ = fs::remove_file(older(log));
            let _ = fs::remove_file(log);
        }
    }
}
