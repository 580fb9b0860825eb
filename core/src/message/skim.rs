//! Finds the id of a message that cannot be parsed or kept, in constant memory.

use alloc::vec::Vec;

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::envelope::is_id;
use super::framer::BYTE_ORDER_MARK;
use super::{Invalid, RawId};
use crate::CallError;

/// Follows strings and nesting, and reads only the outermost object's short members.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Skimmer {
    depth: usize,
    in_string: bool,
    escaped: bool,
    ended: bool,
    /// The outermost member so far, without anything nested, and cut short when long.
    member: Vec<u8>,
    id: Option<RawId>,
    has_version: bool,
    has_method: bool,
    has_outcome: bool,
    has_foreign_member: bool,
}

impl Skimmer {
    pub(super) fn feed(&mut self, mut bytes: &[u8]) {
        while !self.ended
            && let Some((&byte, rest)) = bytes.split_first()
        {
            bytes = rest;
            if self.in_string {
                self.keep(byte);
                self.in_string = self.escaped || byte != b'"';
                self.escaped = !self.escaped && byte == b'\\';
                if self.in_string && !self.escaped && self.depth > 1 {
                    bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
                }
                continue;
            }
            match (byte, self.depth) {
                (b'{', 0) => self.depth = 1,
                (_, 0) if BYTE_ORDER_MARK.contains(&byte) => {}
                // Text before the object is a log line that happens to quote a message.
                (_, 0) => self.ended = !byte.is_ascii_whitespace(),
                (b'{' | b'[', _) => self.depth += 1,
                (b',', 1) => self.end_member(),
                (b'}' | b']', 1) => self.ended = true,
                (b'}' | b']', _) => self.depth -= 1,
                _ => {
                    self.in_string = byte == b'"';
                    self.keep(byte);
                }
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth == 1 && self.member.len() < 2 * RawId::MAX_LEN {
            self.member.push(byte);
        }
    }

    fn end_member(&mut self) {
        let mut parts = self
            .member
            .splitn(2, |byte| *byte == b':')
            .map(<[u8]>::trim_ascii);
        match (parts.next().unwrap_or_default(), parts.next()) {
            (b"\"jsonrpc\"", _) => self.has_version = true,
            (b"\"method\"", _) => self.has_method = true,
            (b"\"result\"" | b"\"error\"", _) => self.has_outcome = true,
            (b"\"id\"", Some(value)) => {
                let is_valid =
                    |raw: &&str| is_id(raw) && serde_json::from_str::<IgnoredAny>(raw).is_ok();
                self.id = str::from_utf8(value)
                    .ok()
                    .filter(is_valid)
                    .map(RawId::from_json);
            }
            (b"", _) => {}
            _ => self.has_foreign_member = true,
        }
        self.member.clear();
    }

    pub(super) fn finish(mut self, error: CallError) -> Invalid {
        // A line that was cut short may have lost the last digits of its id.
        if !self.ended && self.member.trim_ascii_start().starts_with(b"\"id\"") {
            self.member.clear();
        }
        self.end_member();
        // An id and a result prove nothing beside other members: JSON log lines have them too.
        let is_ours = self.has_version || self.has_outcome && !self.has_foreign_member;
        let is_reply = is_ours && self.has_outcome && !self.has_method;
        let id = self.id.filter(|_| is_ours || self.has_method);
        Invalid {
            error,
            id,
            is_reply,
            has_method: self.has_method,
            bytes: Bytes::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::message::Incoming;

    #[test]
    fn a_reply_without_its_version_is_told_from_a_log_line() {
        for (line, id) in [
            (r#"{"id":5,"result":{"level":1}}"#, Some(5)),
            (r#"{"error":{"code":1},"id":5}"#, Some(5)),
            (r#"{"id":5,"result":"ok","level":"info"}"#, None),
            (r#"{"id":5}"#, None),
        ] {
            let Incoming::Invalid(invalid) = Incoming::parse(line) else {
                panic!("{line} was taken as valid");
            };
            let stand_in = invalid.as_failed_reply().map(|reply| reply.id());
            assert_eq!(
                [invalid.id, stand_in],
                [id, id].map(|id| id.map(Into::into)),
                "{line}"
            );
        }
    }
}
