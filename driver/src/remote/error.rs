//! Why a remote server could not be used.

use std::error::Error;

use http::StatusCode;

/// A failure of a remote server, or of signing in to it. None shows a path, query, header or token.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RemoteError {
    /// Its config, or a proxy or certificate variable, is unusable.
    #[error("{0}")]
    Config(String),
    /// No connection could be made, so nothing was sent.
    #[error("cannot connect to {host}: {reason}")]
    Connect {
        /// The host and port.
        host: String,
        /// What went wrong.
        reason: String,
    },
    /// The connection broke.
    #[error("the connection broke: {0}")]
    Broken(String),
    /// It answered with a status that is no success.
    #[error("the server answered HTTP {0}{advice}", advice = advice(*.0))]
    Status(StatusCode),
    /// It refused the handshake, with this reason.
    #[error("the server refused: {0}")]
    Refused(String),
    /// It does not follow its transport's rules.
    #[error("{0}")]
    Protocol(&'static str),
    /// It wants a token that only the user can get.
    #[error("the server needs a login. Run `mcpool login {}`", shell_word(.0))]
    NeedsLogin(String),
    /// Signing in, or renewing a token, failed.
    #[error("{0}")]
    OAuth(String),
}

impl RemoteError {
    /// Says why a request failed, without its address.
    pub(super) fn of_request(error: reqwest::Error) -> Self {
        let host = error.url().map(super::network::host).unwrap_or_default();
        let error = error.without_url();
        let mut root: &dyn Error = &error;
        while let Some(source) = root.source() {
            root = source;
        }
        let mut reason = root.to_string();
        if !error.is_connect() {
            return Self::Broken(reason);
        }
        if reason.contains("UnknownIssuer") {
            reason += ". To trust a private authority, name its certificate in SSL_CERT_FILE";
        }
        Self::Connect { host, reason }
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => {
            ". Only a 307 or 308 within one origin is followed; give the final address as its URL"
        }
        401 | 403 => ". Check its credentials",
        404..=406 => ". Check its URL and its transport",
        407 => ". Check the credentials in the proxy variables",
        _ => "",
    }
}

/// `name` as one argument, whatever it holds.
fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:/@".contains(c);
    let separator = if name.starts_with('-') { "-- " } else { "" };
    if !name.is_empty() && name.chars().all(is_plain) {
        return format!("{separator}{name}");
    }
    format!("{separator}'{}'", name.replace('\'', r"'\''"))
}
