//! Command lines and addresses, fit to print.
//!
//! Any word can be a password, so a word is shown only when there is a reason to think it is not.

use std::ffi::OsString;
use std::path::Path;

use super::wrapped;
use crate::sharing::{self, Surroundings};

const HIDDEN: &str = "***";

/// Words that select what a program does.
const SUBCOMMANDS: &[&str] = &[
    "dlx", "exec", "mcp", "run", "serve", "start", "stdio", "tool", "x",
];

/// Options of `mcpool run` whose value is a label. A server's may mean anything.
const LABELS: &[&str] = &["--name", "--scope", "--transport"];

/// `words`, with each that may be a secret replaced.
pub fn words(words: &[String], surroundings: &Surroundings) -> Vec<String> {
    let inner = wrapped(words).and_then(Result::ok);
    let start = inner.map_or(0, |run| words.len() - run.command.len());
    let command: Vec<OsString> = words[start..].iter().map(Into::into).collect();
    let package = sharing::identify(&command, surroundings).package;
    let show = |(at, word): (usize, &String)| {
        let is_package = package.as_deref() == Some(word.as_ref()) && !word.contains("://");
        let is_program = (at == 0 || at == start) && !word.contains([' ', '=']);
        if is_program || is_package || is_option(word) || SUBCOMMANDS.contains(&&**word) {
            return word.clone();
        }
        let value = |option: &str, text: &str| match at < start && LABELS.contains(&option) {
            true => text.into(),
            false => value(option, text, surroundings),
        };
        match word.split_once('=').filter(|(name, _)| is_option(name)) {
            Some((option, text)) => format!("{option}={}", value(option, text)),
            None => value(&words[at.saturating_sub(1)], word),
        }
    };
    words.iter().enumerate().map(show).collect()
}

/// The same as one line, with quotes around any word that has spaces.
pub fn line(shown: &[String]) -> String {
    let quote = |word: &String| match word.is_empty() || word.contains(char::is_whitespace) {
        true => format!("\"{word}\""),
        false => word.clone(),
    };
    shown.iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The scheme and the host. Some services put a key in the path.
pub fn url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://").filter(|(scheme, _)| is_name(scheme)) else {
        return HIDDEN.into();
    };
    let (authority, path) =
        rest.split_at(rest.find(['/', '?', '#', ';', ' ']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let is_host = (host.chars()).all(|c| c.is_alphanumeric() || ".-_:[]".contains(c));
    match path {
        // The password may have a slash in it, or follow the host after a comma.
        _ if path.contains('@') || !is_host => format!("{scheme}://{HIDDEN}"),
        "" | "/" | "/mcp" | "/mcp/" | "/sse" => format!("{scheme}://{host}{path}"),
        _ => format!("{scheme}://{host}/{HIDDEN}"),
    }
}

fn value(option: &str, text: &str, surroundings: &Surroundings) -> String {
    let is_file = !text.is_empty() && surroundings.cwd.join(Path::new(text)).exists();
    if is_file || is_variable(text) {
        return text.into();
    }
    match text.split_once('=') {
        // Base64 ends in `=` too.
        Some((name, value))
            if matches!(option, "-e" | "--env") && !value.trim_matches('=').is_empty() =>
        {
            format!("{name}={HIDDEN}")
        }
        _ => url(text),
    }
}

/// `-p` and `--port`, but not `-pPASSWORD`.
fn is_option(word: &str) -> bool {
    let plain = |name: &str| name.chars().all(|c| c.is_ascii_lowercase() || c == '-');
    match word.strip_prefix("--") {
        Some(name) => plain(name),
        None => word.starts_with('-') && word.len() <= 2,
    }
}

/// One variable and nothing else. A default may be a secret.
fn is_variable(word: &str) -> bool {
    let inside = word.strip_prefix("${").or(word.strip_prefix("{env:"));
    let inside = inside.and_then(|inside| inside.strip_suffix('}'));
    inside.is_some_and(|inside| !inside.contains(":-") && inside.split(':').all(is_name))
}

fn is_name(text: &str) -> bool {
    (text.chars()).all(|c| c.is_ascii_alphanumeric() || "_+-".contains(c))
}
