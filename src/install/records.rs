//! Which entries `install` has wrapped. No command, argument or variable is stored.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::edit::Args;
use super::files;
use crate::clients::same_file;
use crate::home::Home;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Records {
    version: u32,
    #[serde(default)]
    entries: Vec<Record>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    file: PathBuf,
    keys: Vec<String>,
    args: Args,
}

fn path(home: &Home) -> PathBuf {
    home.path().join("installs.json")
}

impl Records {
    pub(super) fn load(home: &Home) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }

        let path = path(home);
        let unreadable = || {
            let path = path.display();
            format!("cannot read {path}; remove it, and wrapped entries are known by their form")
        };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let (version, entries) = (VERSION, Vec::new());
                return Ok(Self { version, entries });
            }
            bytes => bytes.with_context(unreadable)?,
        };
        let Versioned { version } = serde_json::from_slice(&bytes).with_context(unreadable)?;
        ensure!(
            version == VERSION,
            "{} has format version {version}, and this mcpool reads {VERSION}; upgrade mcpool",
            path.display()
        );
        serde_json::from_slice(&bytes).with_context(unreadable)
    }

    pub(super) fn save(&self, home: &Home) -> Result<()> {
        let path = path(home);
        files::write_private(&path, &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// What the entry had for `args`, if it was wrapped by `install`.
    pub(super) fn get(&self, file: &Path, keys: &[String]) -> Option<Args> {
        let mut records = self.entries.iter();
        let record = records.find(|record| record.is(file, keys));
        record.map(|record| record.args)
    }

    pub(super) fn insert(&mut self, file: &Path, keys: &[String], args: Args) {
        self.entries.retain(|record| !record.is(file, keys));
        let (file, keys) = (file.into(), keys.into());
        self.entries.push(Record { file, keys, args });
    }

    /// Forgets a file's entries, all but those that `keep` names.
    pub(super) fn forget(&mut self, file: &Path, keep: impl Fn(&[String]) -> bool) {
        (self.entries).retain(|record| !same_file(&record.file, file) || keep(&record.keys));
    }

    /// The files with wrapped entries, each once.
    pub(super) fn files(&self) -> Vec<&Path> {
        let mut files: Vec<_> = self.entries.iter().map(|record| &*record.file).collect();
        files.sort();
        files.dedup();
        files
    }
}

impl Record {
    fn is(&self, file: &Path, keys: &[String]) -> bool {
        self.keys == keys && same_file(&self.file, file)
    }
}
