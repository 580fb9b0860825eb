//! Reads the lines that the fakes get. It shares no code with the core's reader, and knows only the
//! shapes that occur here.

use super::{Id, Tag};
use crate::action::{Process, Root};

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
