//! Keeps a server's credentials out of what is shown of its output.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;

use memchr::memmem;

use crate::message::json;
use crate::{Launch, OsBytes};

/// Shorter values, such as `1` or `true`, turn up in ordinary text all the time.
const SHORTEST: usize = 6;

/// Every other variable counts as a secret. These stay, or no stack trace would be readable.
const HARMLESS_VARIABLES: &[&str] = &[
    "_",
    "CLAUDE_PROJECT_DIR",
    "HOME",
    "HOSTNAME",
    "INIT_CWD",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "OLDPWD",
    "PATH",
    "PWD",
    "SHELL",
    "TERM",
    "TMPDIR",
    "USER",
    "VIRTUAL_ENV",
];

/// Words that mark the value of a command-line option as a secret.
const SECRET_OPTIONS: &[&str] = &[
    "auth",
    "credential",
    "header",
    "key",
    "pass",
    "secret",
    "token",
];

/// The values to hide in a server's output, longest first, each with what is shown in its place.
#[derive(Default, Hash)]
pub struct Secrets(Vec<(String, String)>);

impl Secrets {
    /// The secrets of a server that gets `host_env` beneath its own variables.
    pub fn of(launch: &Launch, host_env: &[(OsBytes, OsBytes)]) -> Self {
        let mut secrets = Self::default();
        for (name, value) in launch.env.iter().chain(host_env).chain(&launch.headers) {
            let name = name.lossy();
            if !HARMLESS_VARIABLES.contains(&&*name) {
                secrets.add(&value.lossy(), &name);
            }
        }
        let (mut follows_secret_option, mut is_operand) = (false, true);
        for argument in launch.args.iter().map(OsBytes::lossy) {
            let (option, value) = argument.split_once('=').unwrap_or((&argument, ""));
            let lowercase = option.to_ascii_lowercase();
            let is_secret = SECRET_OPTIONS.iter().any(|word| lowercase.contains(word));
            if follows_secret_option {
                secrets.add(&argument, "argument");
            } else if is_secret {
                secrets.add(value, "argument");
            }
            follows_secret_option = is_secret && option.starts_with('-') && value.is_empty();
            secrets.add_url_parts(&argument, "argument");
            // The program's own operand comes first, or after `-y`.
            if !(is_operand && is_plain_word(&argument)) {
                secrets.add_words(&argument);
            }
            is_operand &= matches!(&*argument, "-y" | "--yes");
        }
        for url in [&launch.url, &launch.http_url, &launch.tcp]
            .into_iter()
            .flatten()
        {
            secrets.add(&url.lossy(), "url");
        }
        if let Some(secret) = launch
            .oauth
            .as_ref()
            .and_then(|oauth| oauth.client_secret.as_ref())
        {
            secrets.add(secret, "clientSecret");
        }
        secrets.0.sort_by_key(|(value, _)| Reverse(value.len()));
        secrets
    }

    /// Output is redacted a line at a time, and servers print parts of values, so parts count too.
    fn add(&mut self, value: &str, label: &str) {
        for line in value.lines() {
            self.add_whole(line, label);
            for (_, rest) in ["Bearer ", "Basic "]
                .into_iter()
                .filter_map(|scheme| line.split_once(scheme))
            {
                self.add_whole(
                    rest.split(['"', '\'', ',', ' ']).next().unwrap_or(rest),
                    label,
                );
            }
            // Some servers take their headers as one JSON object.
            let _ = json::members(line, |_, member| {
                self.add_whole(&json::string(member).unwrap_or_default(), label);
            });
            self.add_url_parts(line, label);
        }
    }

    /// An argument may be a shell line, JSON or a connection string, with a secret in any word.
    fn add_words(&mut self, argument: &str) {
        let is_separator = |c: char| c.is_whitespace() || "\"'=;,&{}[]()".contains(c);
        for word in argument.split(is_separator) {
            let rest = &argument[word.as_ptr().addr() - argument.as_ptr().addr() + word.len()..];
            let is_key = word.ends_with(':')
                || rest.starts_with("\":")
                || rest.strip_prefix('=').is_some_and(|value| {
                    !value.starts_with(|c| c == '=' || char::is_whitespace(c)) && !value.is_empty()
                });
            if word.contains("://") {
                self.add_url_parts(word, "argument");
            } else if !is_key && !is_harmless(word) {
                self.add_whole(word, "argument");
            }
        }
    }

    fn add_url_parts(&mut self, text: &str, label: &str) {
        let Some((_, rest)) = text.split_once("://") else {
            return;
        };
        if let Some((user, _)) = rest.rsplit_once('@') {
            self.add_whole(user, label);
            self.add_whole(
                user.split_once(':').map_or("", |(_, password)| password),
                label,
            );
        }
        // Some services put a key in the path.
        let path = rest
            .split(['?', '#', ' '])
            .next()
            .unwrap_or(rest)
            .split('/')
            .skip(1);
        for segment in path.filter(|segment| !is_plain_word(segment)) {
            self.add_whole(segment, label);
        }
        if let Some((_, query)) = rest.split_once('?') {
            for (_, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
                self.add_whole(value, label);
            }
        }
    }

    fn add_whole(&mut self, value: &str, label: &str) {
        let value = value.trim();
        if value.len() >= SHORTEST {
            let (quoted, shown) = (json::quote(value), format!("${{{label}}}"));
            let escaped = &quoted[1..quoted.len() - 1];
            self.0
                .extend((escaped != value).then(|| (escaped.into(), shown.clone())));
            self.0.push((value.into(), shown));
        }
    }

    /// `text` with each secret replaced by `${NAME}`.
    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut text = Cow::Borrowed(text);
        for (value, label) in &self.0 {
            if memmem::find(text.as_bytes(), value.as_bytes()).is_some() {
                text = Cow::Owned(text.replace(value, label));
            }
        }
        text
    }

    /// How much text must be kept back for a secret not to be cut in two.
    pub(crate) fn longest(&self) -> usize {
        self.0.first().map_or(0, |(value, _)| value.len())
    }
}

fn is_plain_word(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
}

/// Whether a word is an option, a variable's name, a path or a package, which errors need.
fn is_harmless(word: &str) -> bool {
    let only = |marks: &str, letters: fn(&char) -> bool| {
        (word.chars()).all(|c| letters(&c) || c.is_ascii_digit() || marks.contains(c))
    };
    let has_extension =
        (word.rsplit_once('.')).is_some_and(|(_, end)| end.len() <= 4 && is_plain_word(end));
    let is_package = word.contains("mcp") || word.contains('/') || has_extension;
    word.strip_prefix("--").is_some_and(is_plain_word)
        || ["/", "./", "../", "~/"]
            .iter()
            .any(|start| word.starts_with(start))
        || matches!(word.get(1..3), Some(":\\" | ":/"))
        || (word.contains('_') && only("_$", char::is_ascii_uppercase))
        || (is_package && only("-_./@:", char::is_ascii_lowercase))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ServerConfig;

    #[test]
    fn hides_variables_options_and_url_passwords_but_not_paths() {
        let arguments = [
            "/home/me/s.js",
            "--api-key",
            "k-123456",
            "pg://me:hunter22@db/x",
        ];
        let mut config = ServerConfig::stdio("node", arguments);
        config.env.insert("HOME".into(), "/home/me".into());
        config
            .env
            .insert("PEM".into(), "first-line\nsecond-line".into());
        let secrets = Secrets::of(&config.split().0, &[]);
        assert_eq!(
            secrets.redact("/home/me/s.js k-123456 hunter22 second-line"),
            "/home/me/s.js ${argument} ${argument} ${PEM}"
        );
    }

    #[test]
    fn hides_a_secret_in_any_word_of_any_argument() {
        let kept =
            "weather @acme/db-tools@1.2 server.js /home/me/data --api-key API_KEY Password apiKey";
        for argument in [
            "Zq7hunter",
            "exec srv --api-key Zq7hunter",
            "API_KEY=Zq7hunter exec srv",
            "--pat=Zq7hunter",
            r#"{"apiKey":"Zq7hunter"}"#,
            "Server=db;User Id=sa;Password=Zq7hunter;",
            "Zq7hunter==",
            "https://example.test/s/Zq7hunter/mcp",
        ] {
            let arguments = ["-y"]
                .into_iter()
                .chain(kept.split(' ').take(4))
                .chain(["-p", argument]);
            let secrets = Secrets::of(&ServerConfig::stdio("npx", arguments).split().0, &[]);
            assert_eq!(
                secrets.redact("bad: Zq7hunter"),
                "bad: ${argument}",
                "{argument}"
            );
            assert_eq!(secrets.redact(kept), kept, "{argument}");
        }
    }

    #[test]
    fn hides_values_inside_json_and_values_that_are_printed_as_json() {
        let mut config = ServerConfig::stdio("node", ["server.js"]);
        let headers = r#"{"Authorization": "Bearer ntn_123456", "X-Key": "key-654321"}"#;
        config.env.insert("HEADERS".into(), headers.into());
        config.env.insert("PASSWORD".into(), r#"hun"ter22"#.into());
        let secrets = Secrets::of(&config.split().0, &[]);
        assert_eq!(
            secrets.redact(r#"ntn_123456 key-654321 hun\"ter22"#),
            "${HEADERS} ${HEADERS} ${PASSWORD}"
        );
    }
}
