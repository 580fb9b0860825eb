//! `mcpool list`: the configured servers as they were read.

use std::fmt::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use mcpool_core::Transport;
use serde::Serialize;

use super::{Entry, ReadError, Source, discover, own_file, shown, wrapped};
use crate::sharing::{Scope, Surroundings};
use crate::terminal::{complain, print, printable};

#[derive(Serialize)]
struct Listing {
    files: Vec<File>,
}

#[derive(Serialize)]
struct File {
    path: String,
    client: String,
    #[serde(skip)]
    title: &'static str,
    servers: Vec<Server>,
    error: Option<Problem>,
}

/// Of variables and headers there are only the names.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Server {
    name: String,
    enabled: bool,
    pooled: bool,
    project: Option<String>,
    scope: Option<Scope>,
    transport: Option<Transport>,
    command: Vec<String>,
    url: Option<String>,
    env: Vec<String>,
    headers: Vec<String>,
    timeout_ms: Option<u64>,
    include_tools: Option<Vec<String>>,
    exclude_tools: Vec<String>,
    error: Option<Problem>,
}

#[derive(Serialize)]
struct Problem {
    line: Option<usize>,
    column: Option<usize>,
    message: String,
    #[serde(skip)]
    text: String,
}

/// Prints the servers of `config`, or of all the user's files. Fails if a whole file is unreadable.
pub fn list(config: Option<&Path>, json: bool) -> Result<ExitCode> {
    let surroundings = Surroundings::current()?;
    let sources = match config {
        Some(path) => vec![Source::at(path)],
        None => {
            let own = Some(own_file()?).filter(|own| own.path.exists());
            own.into_iter().chain(discover(&surroundings)).collect()
        }
    };
    let (mut files, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for source in sources {
        let entries = source.entries(&surroundings);
        if let Err(error) = &entries {
            complain(error);
            code = ExitCode::FAILURE;
        }
        let is_own = own_file().is_ok_and(|own| own.path == source.path);
        let describe = |entry| server(entry, is_own, &surroundings);
        files.push(File {
            path: source.path.display().to_string(),
            client: source.client.id(),
            title: source.client.dialect().title,
            servers: entries.iter().flatten().map(describe).collect(),
            error: entries.as_ref().err().map(problem),
        });
    }
    if json {
        print(serde_json::to_string(&Listing { files })?)?;
    } else if files.is_empty() {
        print("Found no client's config file. Name one with --config.")?;
    } else {
        let readable = files.iter().filter(|file| file.error.is_none());
        for (index, file) in readable.enumerate() {
            let gap = if index == 0 { "" } else { "\n" };
            print(format_args!("{gap}{}", table(file)?))?;
        }
    }
    Ok(code)
}

fn problem(error: &ReadError) -> Problem {
    let (line, column) = error.position.unzip();
    Problem {
        line,
        column,
        message: error.message.clone(),
        text: error.within_file(),
    }
}

/// The entries of the pool's own file run only through the pool.
fn server(entry: &Entry, is_own: bool, surroundings: &Surroundings) -> Server {
    let wrapper = wrapped(&entry.words).and_then(Result::ok);
    let config = entry.server.clone().unwrap_or_default();
    Server {
        name: entry.name.clone(),
        enabled: entry.enabled,
        pooled: wrapper.is_some() || is_own && entry.server.is_ok(),
        project: (entry.project.as_ref()).map(|folder| folder.display().to_string()),
        scope: entry.scope.or(wrapper.and_then(|run| run.scope)),
        transport: config.transport,
        command: shown::words(&entry.words, surroundings),
        url: config.url.as_deref().map(shown::url),
        env: config.env.into_keys().collect(),
        headers: config.headers.into_keys().collect(),
        timeout_ms: config.timeout,
        include_tools: config.include_tools,
        exclude_tools: config.exclude_tools,
        error: entry.server.as_ref().err().map(problem),
    }
}

fn table(file: &File) -> Result<String> {
    let mut text = format!("{}: {}", file.title, printable(&file.path));
    if file.servers.is_empty() {
        text.push_str("\n  no servers");
    }
    let widths = file
        .servers
        .iter()
        .map(|s| printable(&s.name).chars().count());
    let width = widths.max().unwrap_or(0).min(32);
    for server in &file.servers {
        let state = match server {
            Server { enabled: false, .. } => "disabled",
            Server { pooled: true, .. } => "pooled",
            Server { error: Some(_), .. } => "error",
            Server { url: Some(_), .. } => "remote",
            _ => "direct",
        };
        let names = |label, names: &[String]| {
            (!names.is_empty()).then(|| format!("{label}: {}", names.join(", ")))
        };
        let details = [
            (!server.command.is_empty()).then(|| shown::line(&server.command)),
            server.url.clone(),
            server.error.as_ref().map(|problem| problem.text.clone()),
            names("env", &server.env),
            names("headers", &server.headers),
            names("only in", server.project.as_slice()),
        ];
        let mut label = (printable(&server.name), state);
        for detail in details.iter().flatten() {
            let (name, state) = std::mem::take(&mut label);
            write!(text, "\n  {name:width$}  {state:8}  {}", printable(detail))?;
        }
    }
    Ok(text)
}
