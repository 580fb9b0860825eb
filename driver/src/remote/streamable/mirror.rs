//! The headers in which the stateless era repeats parts of a request, for gateways to route by.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcpool_core::message::mirror::{Parameters, named_by};
use mcpool_core::message::{Incoming, Kind, Message};
use serde_json::value::RawValue;
use serde_json::{Map, json};

pub(super) const PROTOCOL_VERSION: &str = "mcp-protocol-version";
const META_PREFIX: &str = "io.modelcontextprotocol/";

/// The protocol version of a message of the stateless era.
pub(super) fn version(message: &Message) -> Option<Cow<'_, str>> {
    let is_reply = matches!(message.kind(), Kind::Success | Kind::Failure);
    let path = ["_meta", "io.modelcontextprotocol/protocolVersion"];
    (!is_reply).then(|| message.get_string(&path))?
}

/// A `tools/list` from the client that made `call`.
pub(super) fn list_request(call: &Message, cursor: Option<&str>) -> Option<Message> {
    let mut meta = Map::new();
    for name in ["protocolVersion", "clientInfo", "clientCapabilities"] {
        let name = format!("{META_PREFIX}{name}");
        if let Some(value) = call.get(&["_meta", &name]) {
            meta.insert(name, serde_json::from_str(value).ok()?);
        }
    }
    let mut list = json!({
        "jsonrpc": "2.0", "id": "mcpool-headers", "method": "tools/list", "params": {"_meta": meta},
    });
    if let Some(cursor) = cursor {
        list["params"]["cursor"] = cursor.into();
    }
    match Incoming::parse(list.to_string()) {
        Incoming::One(list) => Some(list),
        _ => None,
    }
}

/// The parameters that each tool wants repeated.
#[derive(Default)]
pub(super) struct Mirror(Parameters);

impl Mirror {
    pub(super) fn add_headers(&self, message: &Message, version: &str, headers: &mut HeaderMap) {
        let method = message.method();
        headers.insert(PROTOCOL_VERSION, encode(version));
        headers.insert("mcp-method", encode(&method));
        if let Some(name) = named_by(&method).and_then(|field| message.get_string(&[field])) {
            headers.insert("mcp-name", encode(&name));
        }
        for (header, text) in self.0.of(message) {
            if let (Ok(header), Some(text)) = (HeaderName::try_from(header), text) {
                headers.insert(header, encode(&text));
            }
        }
    }

    /// Takes in a page of tools. If some have invalid annotations, it gives the page without them,
    /// and a warning for each.
    pub(super) fn learn(&mut self, page: &Message) -> (Option<String>, Vec<String>) {
        let listed = page.get(&["tools"]).unwrap_or_default();
        let tools: Vec<&RawValue> = serde_json::from_str(listed).unwrap_or_default();
        let (mut kept, mut warnings) = (Vec::new(), Vec::new());
        for raw in tools.into_iter().map(RawValue::get) {
            match self.0.learn(raw) {
                Ok(()) => kept.push(raw),
                Err(why) => warnings.push(format!("left out {why}")),
            }
        }
        let edited = (!warnings.is_empty()).then(|| {
            let text: &str = page.text();
            let start = listed.as_ptr().addr() - text.as_ptr().addr();
            let (before, after) = (&text[..start], &text[start + listed.len()..]);
            format!("{before}[{}]{after}", kept.join(","))
        });
        (edited, warnings)
    }
}

/// `text` itself if a header can carry it, or else in the protocol's Base64 form.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = match is_plain {
        true => text.into(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    HeaderValue::try_from(text).expect("it is printable ASCII")
}
