//! The `_meta` fields that replace the handshake in the stateless era.

use alloc::format;
use alloc::string::String;

use super::{Frame, Kind, Message, RawId, json};

/// The protocol version of a request.
pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
/// The capabilities of a request's sender.
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// The name and version of a request's sender.
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
/// The least severe logs that a request wants.
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
/// The id of the `subscriptions/listen` request that a message belongs to.
pub const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

/// `object` with `members`, which are JSON without braces, in front of its own.
pub(crate) fn prepend(members: &str, object: Option<&str>) -> String {
    let rest = object
        .and_then(|object| object.strip_prefix('{'))
        .map_or("}", str::trim_ascii_start);
    format!("{{{members}{}{rest}", if rest == "}" { "" } else { "," })
}

impl Message {
    /// Whether it is a request of the stateless era.
    pub fn is_stateless(&self) -> bool {
        self.kind() == Kind::Request && self.get(&["_meta", VERSION]).is_some()
    }

    /// This request with `members` added to its `_meta`.
    pub(crate) fn with_meta(&self, members: &str) -> Option<Self> {
        let meta = prepend(members, self.get(&["_meta"]));
        let rest = json::rewrite(self.body(), |key, value| {
            Some(value).filter(|_| key != "_meta")
        });
        let params = prepend(&format!(r#""_meta":{meta}"#), Some(&rest));
        Self::request(&self.id(), &self.method(), Some(&params)).ok()
    }

    /// This message with its subscription id, if it has one, replaced.
    pub(crate) fn with_subscription(&self, id: RawId) -> Frame {
        Frame::of(self).patch(self.get(&["_meta", SUBSCRIPTION]), id)
    }
}
