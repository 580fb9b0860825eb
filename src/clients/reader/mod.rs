//! The one reader of every client's config file. Reading never runs anything.

mod dialects;
mod document;
mod env_file;
mod fields;
mod outline;
mod variables;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use mcpool_core::ServerConfig;

pub use dialects::Client;
pub use document::{Format, Node, Value};
pub use outline::{CommandLine, Written, outline};

use crate::sharing::{Scope, Surroundings};
use fields::Fields;
use variables::Variables;

/// Claude Code keeps its history in the same file as its servers, so files do get large.
const MAX_FILE_MIB: u64 = 64;

/// A config file, and whose it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// An absolute path.
    pub path: PathBuf,
    pub client: Client,
}

/// One server of a config file.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub enabled: bool,
    /// How widely the entry asks to be shared.
    pub scope: Option<Scope>,
    /// The only folder in which the entry counts.
    pub project: Option<PathBuf>,
    /// A stdio server's program and arguments, with no variable expanded. They may hold secrets.
    pub words: Vec<String>,
    /// Only its client can start it: in a sandbox, on another machine, or through an extension.
    pub needs_client: bool,
    /// The config, with variables expanded, its transport set, and any address in `url`.
    pub server: Result<ServerConfig, ReadError>,
}

/// What is wrong at one offset of a text.
#[derive(Debug)]
pub struct Fault {
    pub offset: usize,
    pub message: String,
}

impl Fault {
    fn at(offset: usize, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { offset, message }
    }
}

/// Why a file or an entry cannot be used. It quotes no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ReadError {
    pub path: PathBuf,
    /// The line and the column, from 1.
    pub position: Option<(usize, usize)>,
    pub message: String,
}

impl ReadError {
    /// The error without the file's path.
    pub fn within_file(&self) -> String {
        match self.position {
            Some((line, column)) => format!("line {line}, column {column}: {}", self.message),
            None => self.message.clone(),
        }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.within_file())
    }
}

impl Source {
    /// The file at `path`, in the dialect that the path suggests.
    pub fn at(path: &Path) -> Self {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        let client = Client::of(&path);
        Self { path, client }
    }

    pub fn format(&self) -> Format {
        if self.client == Client::Codex || dialects::is_toml(&self.path) {
            Format::Toml
        } else {
            Format::Json
        }
    }

    /// The file's text.
    pub fn text(&self) -> Result<String, ReadError> {
        read_text(&self.path).map_err(|error| ReadError {
            path: self.path.clone(),
            position: None,
            message: format!("cannot read it: {error}"),
        })
    }

    /// Every entry, in the order of the file. A broken one does not stop the others.
    pub fn entries(&self, surroundings: &Surroundings) -> Result<Vec<Entry>, ReadError> {
        self.parse(&self.text()?, surroundings)
    }

    /// The entries that count in the session's folder, each name once.
    pub fn servers(&self, surroundings: &Surroundings) -> Result<Vec<Entry>, ReadError> {
        let mut entries = self.entries(surroundings)?;
        let here = |folder: &PathBuf| surroundings.cwd.starts_with(folder);
        entries.retain(|entry| entry.project.as_ref().is_none_or(here));
        // The innermost project wins.
        entries.sort_by(|a, b| a.name.cmp(&b.name).then(b.project.cmp(&a.project)));
        entries.dedup_by(|a, b| a.name == b.name);
        Ok(entries)
    }

    /// [`Source::entries`], for a text that is in hand.
    pub fn parse(&self, text: &str, surroundings: &Surroundings) -> Result<Vec<Entry>, ReadError> {
        let root = Node::parse(text, self.format()).map_err(|fault| self.error(text, fault))?;
        let found = outline(&root, self.client.dialect());
        let found = found.map_err(|fault| self.error(text, fault))?;
        let entry = |written| self.entry(text, written, surroundings);
        Ok(found.iter().map(entry).collect())
    }

    fn entry(&self, text: &str, written: &Written<'_>, surroundings: &Surroundings) -> Entry {
        let dialect = self.client.dialect();
        let project = written.project.map(PathBuf::from);
        // `~/.cursor/mcp.json` is named like a project's file, and serves every project.
        let is_users =
            |folder: &PathBuf| *folder == surroundings.home || folder.ends_with(".config/opencode");
        let own = dialect.project_of(&self.path).filter(|f| !is_users(f));
        let fields = Fields {
            written,
            dialect,
            variables: Variables {
                syntaxes: dialect.variables,
                unset: dialect.unset,
                surroundings,
                workspace: (project.as_ref().or(own.as_ref())).unwrap_or(&surroundings.cwd),
                folder: self.path.parent().unwrap_or(&self.path),
            },
        };
        let (mut enabled, mut scope) = (true, None);
        let server = fields.enabled().and_then(|flag| {
            enabled = flag;
            scope = fields.scope()?;
            fields.server()
        });
        let line = written.command_line().ok().flatten();
        Entry {
            name: written.name().into(),
            enabled,
            scope,
            words: line.map(|line| line.words()).unwrap_or_default(),
            needs_client: written.confinement().is_some() || written.is_from_extension(),
            server: server.map_err(|fault| self.error(text, fault)),
            project,
        }
    }

    /// Gives a fault in `text` its line and column.
    pub fn error(&self, text: &str, fault: Fault) -> ReadError {
        let before = &text[..text.floor_char_boundary(fault.offset)];
        let before = before.trim_start_matches('\u{feff}');
        let line = before.rsplit('\n').next().unwrap_or_default();
        ReadError {
            path: self.path.clone(),
            position: Some((before.split('\n').count(), line.chars().count() + 1)),
            message: fault.message,
        }
    }
}

fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    let limit = MAX_FILE_MIB << 20;
    if File::open(path)?.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("it is over {MAX_FILE_MIB} MiB")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8; save it as that"))
}
