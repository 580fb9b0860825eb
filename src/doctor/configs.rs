//! Checks the clients' config files, and each command in them that goes through the pool.

use std::path::{Path, PathBuf};

use mcpool_core::{ServerConfig, Transport};

use super::{Findings, Topic};
use crate::cli::Run;
use crate::clients::{self, Client, Entry, Source};
use crate::console::text::count;
use crate::install::survives_the_move;
use crate::sharing::{self, Request, Surroundings};

pub(super) fn check(files: &[PathBuf], findings: &mut Findings) {
    let here = match Surroundings::current() {
        Ok(here) => here,
        Err(error) => return findings.error(Topic::Config, error, "run this in another folder"),
    };
    let mut sources: Vec<_> = files.iter().map(|file| Source::at(file)).collect();
    if sources.is_empty() {
        sources = clients::discover(&here);
        sources.extend(clients::own_file().ok().filter(|own| own.path.exists()));
    }
    if sources.is_empty() {
        let remedy = "to check a project's file, run `mcpool doctor --config FILE`";
        findings.note(Topic::Config, "no client's config was found", remedy);
    }
    for source in &sources {
        match source.entries(&here) {
            Ok(entries) => check_file(source, &entries, &here, findings),
            Err(error) => findings.problem(Topic::Config, error, "correct the file, or its path"),
        }
    }
}

fn check_file(source: &Source, entries: &[Entry], here: &Surroundings, findings: &mut Findings) {
    // A client keeps the entries of projects that are long gone.
    let counts =
        |entry: &&Entry| entry.enabled && entry.project.as_deref().is_none_or(Path::is_dir);
    let entries: Vec<_> = entries.iter().filter(counts).collect();
    let is_pooled = |entry: &&&Entry| {
        source.client == Client::Mcpool || clients::wrapped(&words(entry)).is_some()
    };
    let pooled: Vec<_> = entries.iter().filter(is_pooled).collect();
    let can_wrap = |entry: &&&Entry| {
        !entry.needs_client && (entry.words.first()).is_some_and(|it| survives_the_move(it))
    };
    let unpooled = entries.iter().filter(|entry| !is_pooled(entry));
    let direct = unpooled.filter(can_wrap).count();

    let (title, path) = (source.client.dialect().title, source.path.display());
    let servers = count(entries.len(), "server");
    let summary = format!("{title}, {path}: {servers}, {} pooled", pooled.len());
    if direct == 0 {
        findings.ok(Topic::Config, summary);
    } else {
        let path = path.to_string();
        let path = shlex::try_quote(&path).unwrap_or_default();
        let remedy = format!("to pool {direct} more, run `mcpool install --config {path}`");
        findings.note(Topic::Config, summary, remedy);
    }
    for entry in &entries {
        let Err(error) = &entry.server else { continue };
        let message = format!("`{}`: {error}", entry.name);
        if source.client != Client::Mcpool && entry.needs_client {
            findings.ok(Topic::Config, format!("{message}, so it is not pooled"));
        } else if source.client == Client::Mcpool || !has_variables(source, error.position) {
            findings.problem(Topic::Config, message, "correct that entry");
        } else {
            let remedy = "nothing is wrong if the client has this value when it runs";
            findings.note(Topic::Config, message, remedy);
        }
    }
    for entry in pooled {
        check_command(entry, here, findings);
    }
}

/// Whether the line at fault names a variable, which the client may know though this shell does not.
fn has_variables(source: &Source, position: Option<(usize, usize)>) -> bool {
    let text = source.text().unwrap_or_default();
    let line = position.and_then(|(line, _)| text.lines().nth(line - 1));
    line.is_some_and(is_unexpanded)
}

fn is_unexpanded(text: &str) -> bool {
    ["$", "{env:", "{file:"].iter().any(|m| text.contains(m))
}

/// An entry's command line, with its variables expanded if that is possible.
fn words(entry: &Entry) -> Vec<String> {
    match &entry.server {
        Ok(server) => server.command.iter().chain(&server.args).cloned().collect(),
        Err(_) => entry.words.clone(),
    }
}

fn check_command(entry: &Entry, here: &Surroundings, findings: &mut Findings) {
    let (name, words) = (&entry.name, words(entry));
    let mut here = here.clone();
    here.cwd = entry.project.clone().unwrap_or(here.cwd);
    let mut entry = entry.clone();
    match &entry.server {
        Ok(server) if server.transport == Some(Transport::Stdio) => {
            let pairs = server.env.iter();
            here.env.extend(pairs.map(|(k, v)| (k.into(), v.into())));
        }
        // The fault is elsewhere in the entry, and the command can be checked all the same.
        Err(_) if !words.is_empty() && !words.iter().any(|word| is_unexpanded(word)) => {
            entry.server = Ok(ServerConfig {
                transport: Some(Transport::Stdio),
                command: Some(words[0].clone()),
                args: words[1..].into(),
                ..ServerConfig::default()
            });
        }
        _ => return,
    }
    let before = findings.0.len();
    let mut options = Run::default();
    if clients::wrapped(&words).is_some() {
        // The pool never sees such an entry's own name, so any name is allowed.
        options.name = Some("server".into());
        check_wrapper(name, &words[0], &here, findings);
    }
    match clients::hello(&entry, &options, &here) {
        Err(error) => findings.error(Topic::Command, error, "correct its command"),
        Ok(_) if findings.0.len() > before => {}
        Ok(_) => findings.ok(Topic::Command, format!("`{name}`: its program is found")),
    }
}

/// Checks the `mcpool` that an entry starts.
fn check_wrapper(name: &str, program: &str, here: &Surroundings, findings: &mut Findings) {
    let this = std::env::current_exe().unwrap_or_default();
    let remedy = format!("make its command {}", this.display());
    let request = Request {
        command: vec![program.into()],
        ..Request::default()
    };
    match sharing::plan(&request, here) {
        Err(_) => {
            let message = format!("`{name}` starts {program}, which is gone or cannot be run");
            findings.problem(Topic::Command, message, remedy);
        }
        Ok(_) if Path::new(program).is_relative() => {
            let message = format!("`{name}` gives no full path to mcpool, which desktop apps need");
            findings.note(Topic::Command, message, remedy);
        }
        Ok(plan) if !clients::same_file(&plan.program, &this) => {
            let message = format!("`{name}` starts {program}, which is not this copy of mcpool");
            findings.note(Topic::Command, message, remedy);
        }
        Ok(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_install_would_leave_is_no_problem_and_is_not_offered() {
        let (source, here) = (
            Source::at(".zed/settings.json".as_ref()),
            Surroundings::current().unwrap(),
        );
        let text = r#"{"context_servers": {
            "extension": {"settings": {}},
            "sandboxed": {"command": "a", "sandboxEnabled": true},
            "unsplit": {"command": "npx -y a"}
        }}"#;
        let mut findings = Findings::default();
        let entries = source.parse(text, &here).unwrap();
        check_file(&source, &entries, &here, &mut findings);
        assert!(findings.0.iter().all(|finding| finding.remedy.is_none()));
    }
}
