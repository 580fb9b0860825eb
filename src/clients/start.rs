//! Turns a configured server into what the pool is asked for.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use mcpool_core::Transport;
use mcpool_driver::remote::{CERTIFICATE_VARIABLES, PROXY_VARIABLES};

use super::{Entry, Source, own_file, wrapped};
use crate::cli::Run;
use crate::control::Hello;
use crate::platform::files::real_path;
use crate::sharing::{Environment, Surroundings, listed};
use crate::{hello, remote};

/// What a configured server inherits. The less it is, the more clients share a process.
#[rustfmt::skip]
const BASE_ENVIRONMENT: &[&str] = &[
    "HOME", "PATH", "USER", "LOGNAME", "SHELL", "LANG", "LC_ALL", "TZ", "TMPDIR", "MCPOOL_HOME",
];

/// Counts the entries that led to a process, since a script can hide a loop from the reader.
const DEPTH: &str = "MCPOOL_DEPTH";
const MAX_DEPTH: usize = 4;
const ENDLESS: &str = "its command leads back to `mcpool run`; give the server's own command";

/// How to start or reach `entry` for a session in `surroundings`.
///
/// `options` are those of `mcpool run`, and go before the entry's own.
pub fn hello(entry: &Entry, options: &Run, surroundings: &Surroundings) -> Result<Hello> {
    let mut here = surroundings.clone();
    let depth = here.env.get(DEPTH);
    let depth = depth.and_then(|depth| depth.to_str()?.parse().ok());
    let depth: usize = depth.unwrap_or(0);
    ensure!(
        depth < MAX_DEPTH,
        "cannot start `{}`: {ENDLESS}",
        entry.name
    );
    here.env
        .insert(DEPTH.into(), (depth + 1).to_string().into());
    let hello = follow(entry, options.clone(), here, Vec::new(), 0);
    let mut hello = hello.with_context(|| format!("cannot start `{}`", entry.name))?;
    let limit = (entry.server.as_ref().ok()).and_then(|server| server.discovery_timeout_ms);
    hello.start_timeout = limit.map(Duration::from_millis);
    Ok(hello)
}

/// The same for `mcpool run [--config FILE] NAME`.
pub fn hello_by_name(name: &str, options: &Run) -> Result<Hello> {
    let surroundings = Surroundings::current()?;
    let entry = find(name, options.config.as_deref(), &surroundings)?;
    hello(&entry, options, &surroundings)
}

fn find(name: &str, file: Option<&Path>, surroundings: &Surroundings) -> Result<Entry> {
    let source = match file {
        Some(file) => Source::at(&surroundings.cwd.join(file)),
        None => own_file()?,
    };
    let path = source.path.display();
    if file.is_none() && !source.path.exists() {
        bail!(
            "there is no {path} to find `{name}` in; name a file with --config, \
             or put a command after `--`"
        );
    }
    let entries = source.servers(surroundings)?;
    let names: Vec<_> = entries.iter().map(|entry| &*entry.name).collect();
    match entries.iter().find(|entry| entry.name == name) {
        Some(entry) if entry.enabled => Ok(entry.clone()),
        Some(_) => bail!("`{name}` is disabled in {path}; enable it there"),
        None if names.is_empty() => bail!("{path} has no servers"),
        None => bail!("{path} has no server `{name}`; it has {}", names.join(", ")),
    }
}

/// Sees through entries that are `mcpool run` lines themselves. `hops` of them led here, and
/// `passed` names the variables that they set.
fn follow(
    entry: &Entry,
    mut run: Run,
    mut here: Surroundings,
    mut passed: Vec<String>,
    hops: usize,
) -> Result<Hello> {
    ensure!(hops < MAX_DEPTH, ENDLESS);
    let server = entry.server.as_ref().map_err(Clone::clone)?;
    run.name.get_or_insert_with(|| entry.name.clone());
    run.scope = run.scope.or(entry.scope);
    narrow(&mut run, &server.include_tools, &server.exclude_tools);
    if server.transport != Some(Transport::Stdio) {
        return remote::hello(server, &run, &here);
    }

    let pairs = server.env.iter();
    here.env
        .extend(pairs.map(|(name, value)| (name.into(), value.into())));
    passed.extend(server.env.keys().cloned());
    if let Some(cwd) = &server.cwd {
        let real = real_path(cwd.as_ref());
        here.cwd = real.with_context(|| format!("its `cwd`, {cwd}, cannot be used"))?;
        // A global server runs in the home only for want of a folder of its own.
        here.home = here.cwd.clone();
    }
    let words: Vec<_> = server.command.iter().chain(&server.args).cloned().collect();
    run.command = words.iter().map(OsString::from).collect();
    while let Some(inner) = wrapped(&texts(&run.command)) {
        let inner = inner.map_err(|why| anyhow!("its `mcpool run` line is wrong: {why}"))?;
        run.scope = run.scope.or(inner.scope);
        run.serial |= inner.serial;
        run.keep_warm |= inner.keep_warm;
        run.keep_env.extend(inner.keep_env);
        run.drop_env.extend(inner.drop_env);
        narrow(&mut run, &inner.include_tools, &inner.exclude_tools);
        if let Some(name) = &inner.server {
            let entry = find(name, inner.config.as_deref(), &here)?;
            return follow(&entry, run, here, passed, hops + 1);
        }
        if let Some(server) = inner.address.server()? {
            return remote::hello(&server, &run, &here);
        }
        if inner.command.is_empty() {
            break;
        }
        run.command = inner.command;
    }

    here.env = short_environment(here.env, &passed, &run.keep_env);
    // What an entry sets is meant, even if it looks like noise.
    passed.retain(|name| !name.contains('*') && !listed(&run.drop_env, name.as_ref()));
    run.keep_env.extend(passed);
    let mut hello = hello::for_command(&run, &here)?;
    hello.launch.timeout = server.timeout.map(Duration::from_millis);
    Ok(hello)
}

fn texts(words: &[OsString]) -> Vec<String> {
    let texts = words.iter().map(|word| word.to_string_lossy().into());
    texts.collect()
}

fn short_environment(mut env: Environment, passed: &[String], kept: &[String]) -> Environment {
    let system = env.system();
    env.retain(|name| {
        name == DEPTH
            || passed
                .iter()
                .any(|passed| system.same_name(name.as_encoded_bytes(), passed.as_bytes()))
            || listed(BASE_ENVIRONMENT, name)
            // Without these, nothing can be downloaded on many company networks.
            || listed(&PROXY_VARIABLES, name)
            || listed(&CERTIFICATE_VARIABLES, name)
            || listed(system.base_variables(), name)
            || listed(kept, name)
    });
    env
}

/// Adds a filter. A tool must pass all of them.
fn narrow(run: &mut Run, include: &Option<Vec<String>>, exclude: &[String]) {
    run.exclude_tools.extend_from_slice(exclude);
    match (&mut run.include_tools, include) {
        (Some(names), Some(include)) => {
            let filter = mcpool_core::Filter::new(Some(include), &[]);
            names.retain(|name| filter.accepts(name.split('(').next().unwrap_or(name).trim()));
        }
        (names @ None, _) => names.clone_from(include),
        (Some(_), None) => {}
    }
}
