//! Everything that decides how a server is started or reached.

use alloc::borrow::Cow;
use alloc::boxed::Box;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use super::{OAuthConfig, OsBytes};

/// How a server is reached.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    /// A child process.
    #[default]
    Stdio,
    /// A WebSocket.
    #[serde(alias = "ws")]
    Websocket,
    /// Streamable HTTP.
    #[serde(alias = "streamable-http", alias = "streamableHttp")]
    Http,
    /// The legacy HTTP and server-sent events transport.
    Sse,
    /// A server inside the host process. It is never pooled.
    Sdk,
}

/// The canonical form of a server's config. Sessions share only when theirs are equal.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// How the server is reached.
    pub transport: Transport,
    /// The program.
    pub command: Option<OsBytes>,
    /// The program's arguments.
    pub args: Vec<OsBytes>,
    /// The program's working directory.
    pub cwd: Option<OsBytes>,
    /// The program's variables, sorted by name.
    pub env: Vec<(OsBytes, OsBytes)>,
    /// The variables that differ between windows and mean nothing to the server. Only a private
    /// server is given any.
    pub noise: Vec<OsBytes>,
    /// The program's file mode mask, if it is not the host's.
    pub umask: Option<u32>,
    /// A label and a modification stamp for each file whose change calls for a new process.
    pub stamps: Vec<(String, String)>,
    /// See [`ServerConfig::url`](crate::ServerConfig::url).
    pub url: Option<OsBytes>,
    /// See [`ServerConfig::http_url`](crate::ServerConfig::http_url).
    pub http_url: Option<OsBytes>,
    /// See [`ServerConfig::tcp`](crate::ServerConfig::tcp).
    pub tcp: Option<OsBytes>,
    /// Headers for a remote server, sorted by name.
    pub headers: Vec<(OsBytes, OsBytes)>,
    /// How long a call may take. `None` leaves that to the client.
    pub timeout: Option<Duration>,
    /// The OAuth identity.
    pub oauth: Option<Box<OAuthConfig>>,
}

impl Launch {
    /// Whether the two are equal but for their noise.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let quiet = |launch: &Self| {
            let mut quiet = Self {
                noise: Vec::new(),
                ..launch.clone()
            };
            quiet.env.retain(|(name, _)| !launch.noise.contains(name));
            quiet
        };
        self == other
            || self.args == other.args && self.cwd == other.cwd && quiet(self) == quiet(other)
    }

    /// The names, never the values, of what differs from `other`.
    pub(crate) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Cow<'a, str>> {
        let fields = [
            ("transport", self.transport != other.transport),
            ("command", self.command != other.command),
            ("arguments", self.args != other.args),
            ("cwd", self.cwd != other.cwd),
            ("umask", self.umask != other.umask),
            (
                "url",
                (&self.url, &self.http_url, &self.tcp) != (&other.url, &other.http_url, &other.tcp),
            ),
            ("timeout", self.timeout != other.timeout),
            ("oauth", self.oauth != other.oauth),
        ];
        let text = |name: &'a OsBytes| String::from_utf8_lossy(&name.0);
        let fields = fields.into_iter().filter(|(_, differs)| *differs);
        fields
            .map(|(label, _)| label.into())
            .chain(unmatched(&self.env, &other.env).map(text))
            .chain(unmatched(&self.headers, &other.headers).map(text))
            .chain(
                unmatched(&self.stamps, &other.stamps).map(|file| format!("{file} version").into()),
            )
    }
}

/// The names of the pairs that only one side has.
fn unmatched<'a, T: PartialEq>(a: &'a [(T, T)], b: &'a [(T, T)]) -> impl Iterator<Item = &'a T> {
    let only = |here: &'a [(T, T)], there: &'a [(T, T)]| {
        here.iter().filter(move |pair| !there.contains(pair))
    };
    only(a, b).chain(only(b, a)).map(|(name, _)| name)
}

/// Arguments and addresses carry credentials as often as variables do, so none is shown.
impl fmt::Debug for Launch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Launch")
            .field("transport", &self.transport)
            .field("command", &self.command.as_ref().map(OsBytes::lossy))
            .finish_non_exhaustive()
    }
}
