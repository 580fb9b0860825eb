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
        let mut follows_secret_option = false;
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
