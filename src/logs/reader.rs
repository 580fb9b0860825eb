//! `mcpool logs`: reads the files, so it needs no daemon.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Header, TIME_WIDTH, current_files, file_name, older};
use crate::home::Home;
use crate::platform::files::facts;
use crate::terminal::printable;

const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

/// Why logs cannot be shown.
#[derive(Debug, thiserror::Error)]
pub enum ShowError {
    /// No server of that name has a log.
    #[error("there is no log for {name:?}; {}", choices(.known))]
    UnknownName {
        /// What was asked for.
        name: String,
        /// The servers that have one.
        known: Vec<String>,
    },
    /// Reading or printing failed.
    #[error("cannot show the logs")]
    Io(#[from] io::Error),
}

fn choices(known: &[String]) -> String {
    match known {
        [] => "no server has logged anything yet".into(),
        _ => format!("there are logs for {}", printable(&known.join(", "))),
    }
}

/// Prints one server's log, or all logs merged by time. With `follow`, goes on for ever.
pub fn show(home: &Home, name: Option<&str>, follow: bool) -> Result<(), ShowError> {
    let mut reader = Reader::new(home, name)?;
    let mut out = BufWriter::new(io::stdout().lock());
    loop {
        match reader.print_new(&mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            result => result?,
        }
        if !follow {
            if reader.tails.is_empty() {
                eprintln!("mcpool: nothing has been logged in {:?} yet", reader.folder);
            }
            return Ok(());
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}

/// Follows one log, or all.
pub struct Reader {
    folder: PathBuf,
    /// The one log to show, if not all.
    only: Option<PathBuf>,
    tails: BTreeMap<PathBuf, Tail>,
}

impl Reader {
    /// Begins at the oldest line that is kept.
    pub fn new(home: &Home, name: Option<&str>) -> Result<Self, ShowError> {
        let folder = home.logs_dir();
        let only = name.map(|name| folder.join(file_name(Some(name))));
        if let (Some(name), Some(path)) = (name, &only)
            && !path.try_exists()?
            && !older(path).exists()
        {
            let mut known: Vec<_> = (current_files(&folder).iter())
                .filter_map(|path| Header::read(path)?.server)
                .collect();
            known.sort();
            return Err(ShowError::UnknownName {
                name: name.into(),
                known,
            });
        }
        Ok(Self {
            folder,
            only,
            tails: BTreeMap::new(),
        })
    }

    /// Prints the whole lines that were logged since the last call.
    pub fn print_new(&mut self, out: &mut impl Write) -> io::Result<()> {
        let paths = match &self.only {
            Some(path) => vec![path.clone()],
            None => current_files(&self.folder),
        };
        for path in paths {
            if !self.tails.contains_key(&path)
                && let Some(header) = Header::read(&path).or_else(|| Header::read(&older(&path)))
            {
                let label = printable(header.server.as_deref().unwrap_or("mcpool")).into_owned();
                self.tails.insert(
                    path,
                    Tail {
                        label,
                        file: None,
                        unfinished: Vec::new(),
                    },
                );
            }
        }
        let mut texts = Vec::new();
        for (path, tail) in &mut self.tails {
            texts.push((tail.read_new(path)?, &tail.label));
        }
        let mut lines = Vec::new();
        for (text, label) in &texts {
            let entries = text.lines().filter(|line| !line.starts_with('{'));
            let entries = entries.filter_map(|line| line.split_at_checked(TIME_WIDTH));
            lines.extend(entries.map(|(time, rest)| (time, label, rest)));
        }
        lines.sort_by_key(|&(time, ..)| time);
        for (time, label, rest) in lines {
            writeln!(out, "{} [{label}]{}", printable(time), printable(rest))?;
        }
        Ok(())
    }
}

/// A position in one log.
struct Tail {
    label: String,
    /// Held open, so that its end can be read after it is rotated and its id is not reused.
    file: Option<File>,
    unfinished: Vec<u8>,
}

impl Tail {
    fn read_new(&mut self, path: &Path) -> io::Result<String> {
        // In this order, a rotation in between gives the same file twice rather than a gap.
        let newest = open_if_present(path)?;
        let mut unread: Vec<_> = open_if_present(&older(path))?
            .into_iter()
            .chain(newest)
            .collect();
        unread.dedup_by_key(|(id, _)| *id);

        let mut bytes = std::mem::take(&mut self.unfinished);
        if let Some(held) = &mut self.file {
            held.read_to_end(&mut bytes)?;
            let held = facts(held)?.id;
            if let Some(at) = unread.iter().position(|(id, _)| *id == held) {
                unread.drain(..=at);
            }
        }
        for (_, mut file) in unread {
            file.read_to_end(&mut bytes)?;
            self.file = Some(file);
        }
        let whole = bytes
            .iter()
            .rposition(|&byte| byte == b'\n')
            .map_or(0, |at| at + 1);
        self.unfinished = bytes.split_off(whole);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn open_if_present(path: &Path) -> io::Result<Option<((u64, u64), File)>> {
    match File::open(path) {
        Ok(file) => Ok(Some((facts(&file)?.id, file))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}
