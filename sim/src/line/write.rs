//! The lines that the fakes write.

use super::{Id, Tag, text};
use crate::action::{Process, Root};

pub(crate) const WITH_ID: &str = r#"{"jsonrpc":"2.0","id":"#;
pub(crate) const NOTICE: &str = r#"{"jsonrpc":"2.0","method":"notifications/"#;
/// What marks a request as one of the stateless era, as a member of its `_meta`.
pub(crate) const STATELESS: &str = r#""io.modelcontextprotocol/protocolVersion":"2026-07-28""#;

/// A notice for the listen request that has this id and tag.
pub(crate) fn on_stream(method: &str, id: Id, tag: Tag) -> String {
    text![
        NOTICE,
        method,
        r#"","params":{"_meta":{"io.modelcontextprotocol/subscriptionId":"#,
        id,
        r#"},"for":"#,
        tag,
        "}}"
    ]
}

pub(crate) fn listen(id: Id, tag: Tag) -> String {
    request(
        id,
        "subscriptions/listen",
        &text![r#"{"_meta":{"#, STATELESS, r#"},"for":"#, tag, "}"],
    )
}

/// `1.10` would not survive a round trip through a JSON model.
pub(crate) fn call(id: Id, tool: &str, tag: Tag, is_stateless: bool) -> String {
    text![
        WITH_ID,
        id,
        r#","method":"tools/call","params":{"name":""#,
        tool,
        r#"","_meta":{"#,
        if is_stateless { STATELESS } else { "" },
        if is_stateless { "," } else { "" },
        r#""progressToken":"#,
        id,
        r#"},"for":"#,
        tag,
        r#","x":1.10}}"#
    ]
}

pub(crate) fn result(id: Id, tag: Tag, by: Process) -> String {
    text![
        WITH_ID,
        id,
        r#","result":{"for":"#,
        tag,
        r#","by":"#,
        u64::from(by),
        r#","x":1.10}}"#
    ]
}

pub(crate) fn progress(token: Id, tag: Tag) -> String {
    text![
        NOTICE,
        r#"progress","params":{"progressToken":"#,
        token,
        r#","for":"#,
        tag,
        "}}"
    ]
}

pub(crate) fn request(id: Id, method: &str, params: &str) -> String {
    text![
        WITH_ID,
        id,
        r#","method":""#,
        method,
        r#"","params":"#,
        params,
        "}"
    ]
}

pub(crate) fn cancel(id: Id) -> String {
    text![NOTICE, r#"cancelled","params":{"requestId":"#, id, "}}"]
}

impl Root {
    pub(crate) fn array(self) -> &'static str {
        match self {
            Self::RootX => r#"[{"uri":"file:///x"}]"#,
            Self::RootY => r#"[{"uri":"file:///y"}]"#,
        }
    }
}
