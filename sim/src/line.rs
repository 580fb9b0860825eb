//! The lines that the fakes write, and a reader for those that they get.
//!
//! Each payload names the request that it belongs to, so a checker can tell whose it is. The reader
//! shares no code with the core's, and knows only the shapes that occur here.

use std::fmt;

use crate::action::{Client, Process, Root};

/// Joins pieces of text, several times faster than `format!`.
macro_rules! text {
    ($($piece:expr),* $(,)?) => {{
        let mut text = String::with_capacity(192);
        $($crate::line::Piece::push_to($piece, &mut text);)*
        text
    }};
}
pub(crate) use text;

/// Something that [`text!`] can append.
pub(crate) trait Piece {
    fn push_to(self, text: &mut String);
}

impl Piece for &str {
    fn push_to(self, text: &mut String) {
        text.push_str(self);
    }
}

impl Piece for u64 {
    fn push_to(self, text: &mut String) {
        text.push_str(itoa::Buffer::new().format(self));
    }
}

/// An id or token, as a number or as a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    pub number: u64,
    pub is_string: bool,
}

impl Id {
    /// Every client uses the same ids and tokens, and every other one is a string.
    pub fn of_request(request: usize) -> Self {
        Self {
            number: request as u64 / 2,
            is_string: request % 2 == 1,
        }
    }

    pub fn request(self) -> usize {
        self.number as usize * 2 + usize::from(self.is_string)
    }

    pub fn read(json: &str) -> Option<Self> {
        let number = json.trim_matches('"').parse().ok()?;
        Some(Self {
            number,
            is_string: json.starts_with('"'),
        })
    }
}

impl Piece for Id {
    fn push_to(self, text: &mut String) {
        text.extend(self.is_string.then_some('"'));
        self.number.push_to(text);
        text.extend(self.is_string.then_some('"'));
    }
}

/// One request of one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Tag {
    pub client: Client,
    pub request: usize,
}

impl Piece for Tag {
    fn push_to(self, text: &mut String) {
        (self.request as u64 * 256 + u64::from(self.client)).push_to(text);
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "c{}.{}", self.client, self.request)
    }
}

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

/// The fields of one message.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// As JSON, or empty.
    pub id: &'a str,
    /// Empty for a reply.
    pub method: &'a str,
    /// The error's code, if it is one.
    pub code: Option<i64>,
    pub tag: Option<Tag>,
    /// The process that made a result.
    pub by: Option<Process>,
    /// The request that a cancel names.
    pub cancels: Option<Id>,
    pub root: Option<Root>,
    pub has_cursor: bool,
    pub is_stateless: bool,
    /// It belongs to a listen request.
    pub is_on_stream: bool,
    /// The process and version of a list of tools, if the filter lets that through.
    pub edition: Option<(Process, u64)>,
    pub names_read: bool,
    pub names_write: bool,
}

impl<'a> Line<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut line = Self {
            text,
            ..Self::default()
        };
        let bytes = text.as_bytes();
        let quote_from =
            |from: usize| Some(from + bytes.get(from..)?.iter().position(|byte| *byte == b'"')?);
        let mut at = 0;
        while let Some(open) = quote_from(at)
            && let Some(close) = quote_from(open + 1)
        {
            at = close + 1;
            if &text[open + 1..close] == "message" {
                break;
            }
            let start = at + 1;
            let end = match bytes.get(at..=start) {
                Some(b":\"") => quote_from(start + 1).map(|end| end + 1),
                Some([b':', b'-' | b'0'..=b'9']) => {
                    let length = bytes[start..]
                        .iter()
                        .position(|byte| matches!(byte, b',' | b'}'));
                    length.map(|length| start + length)
                }
                _ => None,
            };
            if let Some(end) = end {
                line.take(&text[open + 1..close], &text[start..end]);
                at = end;
            }
        }
        line
    }

    fn take(&mut self, key: &str, value: &'a str) {
        match (key, value) {
            ("id", _) => self.id = value,
            ("method", _) => self.method = value.trim_matches('"'),
            ("code", _) => self.code = value.parse().ok(),
            ("for", _) => {
                let tag = |number: usize| Tag {
                    client: number as u8,
                    request: number / 256,
                };
                self.tag = value.parse().ok().map(tag);
            }
            ("by", _) => self.by = value.parse().ok(),
            ("requestId", _) => self.cancels = Id::read(value),
            ("io.modelcontextprotocol/protocolVersion", _) => self.is_stateless = true,
            ("io.modelcontextprotocol/subscriptionId", _) => self.is_on_stream = true,
            ("cursor", _) => self.has_cursor = true,
            ("uri", r#""file:///x""#) => self.root = Some(Root::RootX),
            ("uri", r#""file:///y""#) => self.root = Some(Root::RootY),
            ("name", r#""read""#) => self.names_read = true,
            ("name", r#""write""#) => self.names_write = true,
            ("name", _) => self.edition = edition(value),
            _ => {}
        }
    }

    /// The messages of a line that may be a batch.
    pub fn members(text: &'a str) -> impl Iterator<Item = Self> {
        let batch = text
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'));
        let mut rest = Some(batch.unwrap_or(text));
        std::iter::from_fn(move || {
            let text = rest?;
            let end = batch.and_then(|_| text.find(r#",{"jsonrpc""#));
            rest = end.map(|end| &text[end + 1..]);
            Some(Self::read(&text[..end.unwrap_or(text.len())]))
        })
    }

    /// The number of the client's request that this answers, if it is a reply.
    pub fn answers(&self) -> Option<usize> {
        self.method
            .is_empty()
            .then(|| Id::read(self.id).map(Id::request))?
    }
}

fn edition(name: &str) -> Option<(Process, u64)> {
    let (process, version) = name.trim_matches('"').strip_prefix('p')?.split_once('v')?;
    Some((process.parse().ok()?, version.parse().ok()?))
}
