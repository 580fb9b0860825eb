//! Tells a POST's era from its headers and body, and checks what that era demands of both.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::Refusal;
use crate::message::meta::{CAPABILITIES, VERSION};
use crate::message::mirror::{Parameters, named_by};
use crate::message::{Answer, Incoming, Kind, Message, json};
use crate::{CallError, Profile};

const HANDSHAKE_VERSIONS: [&str; 5] = [
    "2025-11-25",
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
    "2024-10-07",
];
const HANDSHAKE_METHODS: [&str; 5] = [
    "initialize",
    "ping",
    "logging/setLevel",
    "resources/subscribe",
    "resources/unsubscribe",
];
const STATELESS_VERSION: &str = Profile::STATELESS;

const HEADER_MISMATCH: i32 = -32020;
const UNSUPPORTED_VERSION: i32 = -32022;

/// The headers that MCP defines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headers<'a> {
    /// Whether there is an `Mcp-Session-Id`.
    pub has_session: bool,
    /// `MCP-Protocol-Version`.
    pub version: Option<&'a str>,
    /// `Mcp-Method`.
    pub method: Option<&'a str>,
    /// `Mcp-Name`.
    pub name: Option<&'a str>,
}

/// What a POST is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The beginning of a session.
    Initialize,
    /// Part of the session that it names.
    Session,
    /// A request of the stateless era.
    Stateless,
    /// A notification of the stateless era. It has no request to be about, and is dropped.
    Stray,
}

/// Decides what a POST is, or why it is refused.
pub fn classify(headers: Headers<'_>, body: &Incoming) -> Result<Class, Refusal> {
    let invalid = match body {
        Incoming::One(_) => None,
        Incoming::Invalid(invalid) => Some(invalid),
        Incoming::Batch(members) => members.iter().find_map(|member| member.as_ref().err()),
    };
    if let Some(invalid) = invalid {
        return Err(Refusal::of(400, &invalid.error).answering(invalid.error_id()));
    }
    let may_shake_hands = (headers.version).is_none_or(|it| HANDSHAKE_VERSIONS.contains(&it));
    let no_session = || {
        let why = "the header Mcp-Session-Id is missing. Send initialize first, to get one";
        Refusal::new(400, why)
    };
    let message = match body {
        Incoming::One(message) if message.kind() == Kind::Request => message,
        _ if headers.has_session && may_shake_hands => return Ok(Class::Session),
        _ if may_shake_hands => return Err(no_session()),
        Incoming::One(message)
            if message.kind() == Kind::Notification
                && headers.version == Some(STATELESS_VERSION) =>
        {
            return Ok(Class::Stray);
        }
        _ => {
            let why = "this MCP-Protocol-Version is unknown, or takes one request in a POST";
            return Err(Refusal::of(400, &CallError::InvalidRequest(why)));
        }
    };
    let method = message.method();
    if headers.has_session && may_shake_hands && method != "initialize" {
        return Ok(Class::Session);
    }
    let [version, capabilities] = (message.get(&["_meta"]))
        .and_then(|meta| json::pick(meta, [VERSION, CAPABILITIES], json::OtherCase::Counts).ok())
        .unwrap_or_default();
    match version {
        // Some clients offer the stateless version in a handshake, with its header.
        None if method == "initialize" => Ok(Class::Initialize),
        None if may_shake_hands => Err(no_session()),
        _ => check_stateless(headers, message, version, capabilities).map(|()| Class::Stateless),
    }
    .map_err(|refusal| refusal.answering(message.id()))
}

fn check_stateless(
    headers: Headers<'_>,
    request: &Message,
    version: Option<&str>,
    capabilities: Option<&str>,
) -> Result<(), Refusal> {
    let Some(version) = (version.and_then(json::string))
        .filter(|_| capabilities.is_some_and(|it| it.starts_with('{')))
    else {
        let why = format!("params._meta needs {VERSION} and {CAPABILITIES}");
        return Err(Refusal::of(400, &CallError::InvalidParams(why)));
    };
    mirrors("MCP-Protocol-Version", headers.version, &version)?;
    if version != STATELESS_VERSION {
        let requested = json::quote(&version);
        let data = format!(r#"{{"supported":["{STATELESS_VERSION}"],"requested":{requested}}}"#);
        let why = format!("unsupported protocol version. Use {STATELESS_VERSION}, or initialize");
        return Err(Refusal {
            data: Some(data),
            ..Refusal::new(400, why).coded(UNSUPPORTED_VERSION)
        });
    }
    let method = request.method();
    mirrors("Mcp-Method", headers.method, &method)?;
    if HANDSHAKE_METHODS.contains(&&*method) {
        let error = CallError::MethodNotFound("it belongs to the versions with a handshake");
        return Err(Refusal::of(404, &error));
    }
    // A request without the field is the server's to refuse.
    let name = named_by(&method).and_then(|field| request.get_string(&[field]));
    name.map_or(Ok(()), |name| {
        mirrors("Mcp-Name", headers.name.and_then(decode).as_deref(), &name)
    })
}

/// Checks a request's `Mcp-Param-*` headers against the arguments that they repeat.
pub(super) fn check_parameters(
    known: &Parameters,
    given: &[(String, String)],
    request: &Message,
) -> Result<(), Refusal> {
    for (header, wanted) in known.of(request) {
        let mut values = given.iter().filter(|(name, _)| name == header);
        let is_mirrored = match (wanted, values.next(), values.next()) {
            (None, None, _) => true,
            (Some(wanted), Some((_, value)), None) => decode(value).is_some_and(|value| {
                // An integer may be written as 42.0.
                let whole = (value.split_once('.')).filter(|(whole, fraction)| {
                    whole.parse::<i64>().is_ok() && fraction.bytes().all(|digit| digit == b'0')
                });
                value == wanted || whole.is_some_and(|(whole, _)| whole == wanted)
            }),
            _ => false,
        };
        if !is_mirrored {
            return Err(mismatch(header).answering(request.id()));
        }
    }
    Ok(())
}

fn mirrors(header: &str, value: Option<&str>, body: &str) -> Result<(), Refusal> {
    (value == Some(body))
        .then_some(())
        .ok_or_else(|| mismatch(header))
}

fn mismatch(header: &str) -> Refusal {
    let why = format!("the header {header} is missing, or differs from the body. Make it the same");
    Refusal::new(400, why).coded(HEADER_MISMATCH)
}

/// The text of a header that may be in Base64.
fn decode(value: &str) -> Option<Cow<'_, str>> {
    match (value.strip_prefix("=?base64?")).and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(Cow::Borrowed(value)),
    }
}

/// The stateless era gives some JSON-RPC errors an HTTP status of their own.
pub(super) fn stateless_status(answer: &Answer) -> u16 {
    let code = match answer {
        Answer::Forwarded(reply) if reply.kind() == Kind::Failure => {
            reply.get(&["code"]).and_then(|code| code.parse().ok())
        }
        Answer::Failed(error) => Some(error.code()),
        _ => None,
    };
    match code {
        Some(-32601) => 404,
        Some(-32022..=-32020) => 400,
        _ => 200,
    }
}
