//! What a server is told about its client.

use alloc::string::String;

use crate::message::meta::{CAPABILITIES, CLIENT_INFO, VERSION, prepend};
use crate::message::{Text, json};

/// What a server learns of its client. Servers act on all of it, so all of it is in the key.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Profile {
    /// The era. A server that has both keeps to the one that it is first spoken to in.
    pub era: Era,
    /// The protocol version to offer in a handshake.
    pub version: Text,
    /// The client's capabilities, as canonical JSON.
    pub capabilities: Text,
    /// The client's `clientInfo`, as JSON. A shared process is told the pool's instead.
    pub client_info: Option<Text>,
    /// The answer to the server's `roots/list`.
    pub roots: Roots,
}

impl Profile {
    /// The last protocol version that has a handshake.
    pub(crate) const LATEST_HANDSHAKE: &str = "2025-11-25";

    /// The version in the pool's own requests of the stateless era.
    pub const STATELESS: &str = "2026-07-28";

    /// This profile in `era`.
    pub fn in_era(self, era: Era) -> Self {
        Self { era, ..self }
    }

    /// What the server is told the client is. No one client's name would be true of a shared one.
    pub(crate) fn client_info(&self) -> &str {
        const POOL: &str = concat!(
            r#"{"name":"mcpool","version":""#,
            env!("CARGO_PKG_VERSION"),
            r#""}"#
        );
        self.client_info.as_deref().unwrap_or(POOL)
    }

    /// The members of `_meta` that say all this in the stateless era.
    pub(crate) fn meta(&self) -> String {
        let (version, capabilities, info) =
            (Self::STATELESS, &self.capabilities, self.client_info());
        alloc::format!(
            r#""{VERSION}":"{version}","{CAPABILITIES}":{capabilities},"{CLIENT_INFO}":{info}"#
        )
    }

    /// `params`, a JSON object, as a request of this era needs them.
    pub(crate) fn params(&self, params: &str) -> String {
        match self.era {
            Era::Handshake => params.into(),
            Era::Stateless => prepend(
                &alloc::format!(r#""_meta":{{{}}}"#, self.meta()),
                Some(params),
            ),
        }
    }

    /// The profile of a client with these `capabilities` (a JSON object) and `roots`.
    pub fn new(capabilities: &str, roots: Roots) -> Self {
        Self {
            capabilities: json::canonical(capabilities).into(),
            roots,
            ..Self::default()
        }
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            era: Era::Handshake,
            version: Text::from_static(Self::LATEST_HANDSHAKE),
            capabilities: Text::from_static("{}"),
            client_info: None,
            roots: Roots::Undeclared,
        }
    }
}

/// The two ways in which revisions of MCP set up a conversation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Era {
    /// Up to 2025-11-25: `initialize` opens a session.
    #[default]
    Handshake,
    /// From 2026-07-28: each request says all that the server needs to know.
    Stateless,
}

/// A client's roots.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Roots {
    /// The client does not have the capability.
    Undeclared,
    /// The client cannot be asked yet. A process with this key is not sent `initialized`.
    Pending,
    /// The client answered with an error, or not in time.
    Unavailable,
    /// The client's `roots` array, as canonical JSON.
    Known(Text),
}

impl Roots {
    /// The roots in `array`, a JSON array of `{"uri": …}` objects.
    pub fn known(array: &str) -> Self {
        Self::Known(json::canonical(array).into())
    }
}
