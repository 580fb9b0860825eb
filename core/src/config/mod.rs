//! A server's config, and its split into what is shared and what belongs to one lease.

mod launch;
mod oauth;
mod os_bytes;
mod view;

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

pub use launch::{Launch, Transport};
pub use oauth::OAuthConfig;
pub use os_bytes::OsBytes;
pub use view::{Filter, SessionView};

/// One entry of an `mcpServers` object. Absent and `null` fields are the same.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerConfig {
    /// The transport. Without it, the first of `httpUrl`, `url` and `tcp` that is set decides.
    #[serde(rename = "type")]
    pub transport: Option<Transport>,
    /// The program of a stdio server. It is never split on spaces.
    pub command: Option<String>,
    /// The program's arguments.
    #[serde(deserialize_with = "null_as_default")]
    pub args: Vec<String>,
    /// The program's working directory.
    pub cwd: Option<String>,
    /// Variables set on top of the host's environment.
    #[serde(deserialize_with = "null_as_default")]
    pub env: BTreeMap<String, String>,
    /// The address of a remote server.
    pub url: Option<String>,
    /// The address of a Streamable HTTP server.
    pub http_url: Option<String>,
    /// The address of a WebSocket server.
    pub tcp: Option<String>,
    /// Headers sent to a remote server.
    #[serde(deserialize_with = "null_as_default")]
    pub headers: BTreeMap<String, String>,
    /// How long a call may take, in milliseconds. The default is 10 minutes.
    pub timeout: Option<u64>,
    /// How to sign in to a remote server.
    pub oauth: Option<OAuthConfig>,
    /// The only tools and prompts that the lease sees. `None` accepts all.
    pub include_tools: Option<Vec<String>>,
    /// Tools and prompts that the lease never sees.
    #[serde(deserialize_with = "null_as_default")]
    pub exclude_tools: Vec<String>,
    /// Whether the host trusts this server's tools. The pool only carries it.
    pub trust: Option<bool>,
    /// The host's description of the server.
    pub description: Option<String>,
    /// The host's extension that supplied this config.
    pub extension_name: Option<String>,
    /// How long connecting and discovery may take, clamped to 0.1–300 s.
    pub discovery_timeout_ms: Option<u64>,
    /// `"session"` gives each lease a server of its own, as a browser needs. Any other shares.
    pub scope: Option<String>,
}

impl ServerConfig {
    /// How long a call may take when the config does not say.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

    /// A stdio server.
    pub fn stdio(
        command: impl Into<String>,
        args: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            command: Some(command.into()),
            args: args.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }

    /// Whether its [`scope`](Self::scope) forbids sharing.
    pub fn is_private(&self) -> bool {
        self.scope.as_deref() == Some("session")
    }

    /// Separates what decides sharing from what belongs to one lease.
    pub fn split(&self) -> (Launch, SessionView) {
        // No `..` here: a new field must not compile until it is put on one side or the other.
        let Self {
            transport,
            command,
            args,
            cwd,
            env,
            url,
            http_url,
            tcp,
            headers,
            timeout,
            oauth,
            include_tools,
            exclude_tools,
            trust,
            description,
            extension_name,
            discovery_timeout_ms,
            // It decides whether the key is used at all.
            scope: _,
        } = self;
        let bytes = |text: &String| OsBytes::from(text.as_str());
        let pairs = |map: &BTreeMap<String, String>| {
            let pair = |(name, value)| (bytes(name), bytes(value));
            map.iter().map(pair).collect()
        };
        let launch = Launch {
            transport: transport.unwrap_or(match (http_url, url, tcp) {
                (Some(_), _, _) => Transport::Http,
                (_, Some(_), _) => Transport::Sse,
                (_, _, Some(_)) => Transport::Websocket,
                _ => Transport::Stdio,
            }),
            command: command.as_ref().map(bytes),
            args: args.iter().map(bytes).collect(),
            cwd: cwd.as_ref().map(bytes),
            env: pairs(env),
            noise: Vec::new(),
            umask: None,
            stamps: Vec::new(),
            url: url.as_ref().map(bytes),
            http_url: http_url.as_ref().map(bytes),
            tcp: tcp.as_ref().map(bytes),
            headers: pairs(headers),
            timeout: Some(timeout.map_or(Self::DEFAULT_TIMEOUT, Duration::from_millis)),
            oauth: oauth.as_ref().map(|oauth| oauth.canonical().into()),
        };
        let view = SessionView {
            filter: Filter::new(include_tools.as_deref(), exclude_tools),
            trust: *trust,
            description: description.clone(),
            extension_name: extension_name.clone(),
            discovery_timeout: discovery_timeout_ms.map(Duration::from_millis),
        };
        (launch, view)
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (launch, view) = self.split();
        let mut shown = formatter.debug_tuple("ServerConfig");
        shown.field(&launch).field(&view).finish()
    }
}

fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
