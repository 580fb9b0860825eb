//! Keeps a server's credentials out of what is shown of its output.

mod words;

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
        let arguments: Vec<_> = launch.args.iter().map(OsBytes::lossy).collect();
        let mut follows_secret_option = false;
        for argument in &arguments {
            let (option, value) = argument.split_once('=').unwrap_or((argument, ""));
            let is_secret = words::names_a_secret(option) && !option.contains(' ');
            if follows_secret_option {
                secrets.add(argument, "argument");
            } else if is_secret {
                secrets.add(value, "argument");
            }
            follows_secret_option = is_secret && option.starts_with('-') && value.is_empty();
            // A comma may be in a password, or between two addresses.
            let words = argument.split([' ', '\n', '"', '\'']);
            for word in words.flat_map(|word| word.split([',', ';']).chain([word])) {
                secrets.add_url_parts(word, "argument");
            }
        }
        for word in words::suspects(arguments.iter().map(|it| &**it)) {
            secrets.add_whole(word, "argument");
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
        // Some services put a key in the path.
        let path = rest
            .split(['?', '#', ' '])
            .next()
            .unwrap_or(rest)
            .split('/')
            .skip(1);
        for segment in path.filter(|segment| !segment.split('.').all(words::is_readable)) {
            self.add_whole(segment, label);
        }
        if let Some((_, query)) = rest.split_once('?') {
            for pair in query.split('&') {
                self.add_whole(pair.split_once('=').map_or(pair, |(_, value)| value), label);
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
    fn hides_a_secret_in_any_word_of_any_argument() {
        for (arguments, secret) in [
            (&["Zq7hunter"][..], "Zq7hunter"),
            (&["-p", "letmein"], "letmein"),
            (&["-c", "./run.sh Zq7hunter"], "Zq7hunter"),
            (&["-c", "x -H 'Authorization: Bearer letmein'"], "letmein"),
            (&["redis://:letmein@a,redis://:other1@b"], "letmein"),
            (&["--user", "admin:letmein"], "letmein"),
            (&["--header", "X-Api-Key:letmein"], "letmein"),
            (&["--db", "sa/secretpw3@db:1521/orcl"], "secretpw3"),
            (&["-c", "exec srv --api-key mcp_live_key"], "mcp_live_key"),
            (&["-c", "/opt/srv --pat letmein"], "letmein"),
            (&["-c", "API_KEY=SK_LIVE_ABC exec srv"], "SK_LIVE_ABC"),
            (&[r#"{"apiKey": "letmein"}"#], "letmein"),
            (&["Server=db;User Id=sa;Password=letmein;"], "letmein"),
            (&["c2VjcmV0U0VD=="], "c2VjcmV0U0VD"),
            (&["https://example.test/s/Zq7hunter/mcp"], "Zq7hunter"),
            (&["https://example.test/mcp?letmein"], "letmein"),
        ] {
            let config = ServerConfig::stdio("x", arguments.iter().copied());
            let secrets = Secrets::of(&config.split().0, &[]);
            assert_eq!(secrets.redact(secret), "${argument}", "{arguments:?}");
        }
    }

    #[test]
    fn keeps_what_an_error_needs() {
        let arguments = [
            "@upstash/context7-mcp@1.2",
            "@modelcontextprotocol/server-filesystem",
            "--browserUrl",
            "chrome",
            "weather_server",
            "build/Index.js",
            "/Users/me/Application Support/s3.js",
            r"C:\Program Files\nodejs\node.exe",
            "docker run -e GITHUB_PERSONAL_ACCESS_TOKEN ghcr.io/github/github-mcp-server:v1",
            "python3 -m serena --host localhost",
        ];
        let secrets = Secrets::of(&ServerConfig::stdio("x", arguments).split().0, &[]);
        assert_eq!(secrets.redact(&arguments.join(" ")), arguments.join(" "));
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
