//! Servers whose source shows how widely they can be shared.

use std::ffi::OsString;
use std::path::Path;

use super::Scope::{self, Global, Project, Session};
use super::launch::{Launch, Target, package_name, split_option};
use crate::platform::System;

/// What a server needs beyond its scope.
#[derive(Clone, Copy)]
enum Caveat {
    None,
    /// It rewrites a file on each call, with no lock.
    Serial,
    /// It is private unless one of these follows it, as `--flag` or `--flag=value`.
    PrivateWithout(&'static [&'static str]),
}

/// Each server's packages, executables and images, between spaces.
#[rustfmt::skip]
const SERVERS: &[(Scope, Caveat, &str)] = &[
    (Session, Caveat::None, "@playwright/mcp playwright-mcp mcp-server-playwright playwright/mcp \
        mcp/playwright @executeautomation/playwright-mcp-server playwright-mcp-server"),
    (Session, Caveat::None, "@modelcontextprotocol/server-puppeteer mcp-server-puppeteer \
        puppeteer-mcp-server mcp/puppeteer"),
    (Session, Caveat::None, "chrome-devtools-mcp"),
    (Session, Caveat::None, "@modelcontextprotocol/server-sequential-thinking \
        mcp-server-sequential-thinking mcp/sequentialthinking"),
    (Session, Caveat::None, "@wonderwhy-er/desktop-commander desktop-commander \
        mcp/desktop-commander"),
    (Session, Caveat::None, "mcp-server-kubernetes kubernetes-mcp-server mcp/kubernetes"),
    (Project, Caveat::PrivateWithout(&["--project", "--project-from-cwd"]),
        "serena serena-agent serena-mcp-server oraios/serena"),
    (Project, Caveat::PrivateWithout(&["--access-mode=restricted"]),
        "postgres-mcp crystaldba/postgres-mcp"),
    (Project, Caveat::None, "@modelcontextprotocol/server-filesystem mcp-server-filesystem \
        mcp/filesystem"),
    (Project, Caveat::None, "mcp-server-git mcp/git"),
    (Project, Caveat::None, "figma-developer-mcp"),
    (Project, Caveat::None, "mcp-atlassian sooperset/mcp-atlassian mcp/atlassian"),
    (Project, Caveat::None, "firecrawl-mcp mcp/firecrawl"),
    (Project, Caveat::Serial, "@modelcontextprotocol/server-memory mcp-server-memory mcp/memory"),
    (Global, Caveat::None, "@upstash/context7-mcp context7-mcp mcp/context7"),
    (Global, Caveat::None, "github-mcp-server github/github-mcp-server \
        @modelcontextprotocol/server-github mcp-server-github mcp/github"),
    (Global, Caveat::None, "mcp-server-fetch mcp/fetch"),
    (Global, Caveat::None, "mcp-server-time mcp/time"),
    (Global, Caveat::None, "@supabase/mcp-server-supabase mcp-server-supabase"),
    (Global, Caveat::None, "@notionhq/notion-mcp-server notion-mcp-server mcp/notion"),
    (Global, Caveat::None, "awslabs.aws-api-mcp-server awslabs.aws-api-mcp-server.server"),
];

/// A server that was recognised.
pub(super) struct Known {
    /// The name that it was recognised by.
    pub package: &'static str,
    pub scope: Scope,
    pub serial: bool,
    /// Whether the command starts it. A mere mention may be a wrapper's or another server's argument.
    pub is_certain: bool,
}

impl Known {
    /// Whether it can be shared, if that is known. A mention is enough to keep a server private.
    pub fn is_shareable(&self) -> Option<bool> {
        (self.is_certain || self.scope == Session).then_some(self.scope != Session)
    }
}

/// Looks for a known server anywhere in the command. Of several, the narrowest scope wins.
pub(super) fn recognise(launch: &Launch) -> Option<Known> {
    let target = match &launch.target {
        Target::Package(name) | Target::Module(name) => Some(name.clone()),
        Target::Program(file) => {
            installed_package(launch.system, file).or_else(|| launch.system.program_name(file))
        }
        Target::Script(file) => installed_package(launch.system, file),
        Target::Project | Target::Unknown => None,
    };
    // Flags before the package are the launcher's: `uv run --project` pins nothing in Serena.
    let target_at = (launch.words.iter()).position(|w| Some(w) == launch.target_word.as_ref());
    let server_args = &launch.words[target_at.unwrap_or(0)..];

    let mentioned = launch.words.iter().skip(1).filter_map(|word| {
        let word = split_option(word).1.to_str()?;
        let known = look_up(package_name(word)?, server_args)?;
        (!launch.directory.join(word).exists()).then_some(known)
    });
    let started = target.and_then(|name| look_up(&name, server_args));
    let is_certain = started.is_some() && !has_flag(&launch.words, "--entrypoint");
    let narrowest = (started.into_iter().chain(mentioned)).min_by_key(|known| known.scope)?;
    Some(Known {
        is_certain,
        ..narrowest
    })
}

fn look_up(name: &str, args: &[OsString]) -> Option<Known> {
    // PyPI ignores case, and a module has underscores where its package has hyphens.
    let name = name.to_ascii_lowercase().replace('_', "-");
    let name = name.trim_end_matches(".exe");
    let mut candidates = SERVERS.iter().filter(|server| server.2.contains(name));
    candidates.find_map(|&(scope, caveat, packages)| {
        let package = packages.split(' ').find(|package| *package == name)?;
        let scope = match caveat {
            Caveat::PrivateWithout(flags) if !flags.iter().any(|f| has_flag(args, f)) => Session,
            _ => scope,
        };
        let serial = matches!(caveat, Caveat::Serial);
        Some(Known {
            package,
            scope,
            serial,
            is_certain: true,
        })
    })
}

fn has_flag(args: &[OsString], wanted: &str) -> bool {
    args.iter()
        .enumerate()
        .any(|(at, arg)| match wanted.split_once('=') {
            Some((flag, value)) => {
                arg == wanted || (arg == flag && args.get(at + 1).is_some_and(|next| next == value))
            }
            None => arg.to_string_lossy().split('=').next() == Some(wanted),
        })
}

/// The package that a file belongs to, going by where npm and pip install them.
pub(super) fn installed_package(system: System, file: &Path) -> Option<String> {
    let folder = file.parent().and_then(Path::file_name);
    let folder = folder.and_then(|name| name.to_str());
    let path = file.to_str()?.replace(std::path::is_separator, "/");
    match path.rsplit_once("node_modules/") {
        Some((_, inside)) if folder != Some(".bin") => {
            let slashes = usize::from(inside.starts_with('@'));
            let end = inside.match_indices('/').nth(slashes);
            Some(inside[..end.map_or(inside.len(), |(at, _)| at)].into())
        }
        _ if matches!(folder, Some("bin" | ".bin")) && file.extension().is_none() => {
            system.program_name(file)
        }
        _ => None,
    }
}
