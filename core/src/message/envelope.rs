//! Finds the few fields that routing needs, and checks that a line is JSON-RPC.

use alloc::borrow::Cow;

use alloc::string::ToString;
use alloc::vec::Vec;
use core::ops::Range;

use bytes::Bytes;
use serde::de::IgnoredAny;

use super::json::{OtherCase, Unusable};
use super::skim::Skimmer;
use super::{Answer, Frame, RawId, Text, json};
use crate::CallError;

/// Larger batches are refused.
const MAX_BATCH: usize = 4096;

/// One line of input.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Incoming {
    /// One message.
    One(Message),
    /// An array of messages, which is never empty.
    Batch(Vec<Result<Message, Invalid>>),
    /// Anything else.
    Invalid(Invalid),
}

/// Input that is not a JSON-RPC message, or is too large.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Invalid {
    /// What is wrong.
    pub error: CallError,
    /// The id that it seems to have, so that a call can fail and need not hang.
    pub id: Option<RawId>,
    /// Whether it seems to be a reply.
    pub is_reply: bool,
    /// Whether it seems to be a request or a notification.
    pub has_method: bool,
    /// The line, unless it was too large to keep.
    pub bytes: Bytes,
}

/// The four shapes of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// A method and an id.
    Request,
    /// A method and no id.
    Notification,
    /// A reply with a `result`.
    Success,
    /// A reply with an `error`.
    Failure,
}

/// A valid message: its text, and where its fields are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Message {
    text: Text,
    kind: Kind,
    id: Span,
    method: Span,
    /// `params`, `result` or `error`.
    body: Span,
}

/// A place in a message's text. An absent field has an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    /// Where `part`, a slice of `whole`, lies. The framer keeps lines far below 4 GiB.
    pub(super) fn of(whole: &str, part: &str) -> Self {
        let start = part.as_ptr().addr() - whole.as_ptr().addr();
        Self {
            start: start as u32,
            end: (start + part.len()) as u32,
        }
    }

    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Incoming {
    /// Reads one line, or one HTTP body.
    pub fn parse(line: impl Into<Bytes>) -> Self {
        let line: Bytes = line.into();
        let Ok(text) = Text::try_from(line.clone()) else {
            return Self::Invalid(Invalid::new(
                line,
                CallError::Parse("it is not UTF-8".into()),
            ));
        };
        let text = on_one_line(text);
        if !text.trim_ascii_start().starts_with('[') {
            return Message::parse(text).map_or_else(Self::Invalid, Self::One);
        }
        let error = match json::elements(&text) {
            Ok(elements) if (1..=MAX_BATCH).contains(&elements.len()) => {
                let parse = |element| Message::parse(text.slice_ref(element));
                return Self::Batch(elements.into_iter().map(parse).collect());
            }
            Ok(_) => CallError::InvalidRequest("a batch must hold from 1 to 4096 messages"),
            Err(error) => CallError::Parse(error.to_string()),
        };
        Self::Invalid(Invalid::new(line, error))
    }
}

impl Invalid {
    fn new(bytes: Bytes, error: CallError) -> Self {
        let mut skimmer = Skimmer::default();
        skimmer.feed(&bytes);
        Self {
            bytes,
            ..skimmer.finish(error)
        }
    }

    /// If it seems to be a reply, an error to send in its place, so that the asker does not hang.
    pub(crate) fn as_failed_reply(&self) -> Option<Message> {
        let answer = Answer::Failed(CallError::BadReply(self.error.to_string()));
        let id = self.id.as_ref().filter(|_| self.is_reply)?;
        Message::parse(Frame::reply(id, &answer).render().into()).ok()
    }

    /// The id for the error that its sender gets. A reply's id is not the sender's own.
    pub fn error_id(&self) -> RawId {
        self.id
            .clone()
            .filter(|_| !self.is_reply)
            .unwrap_or(RawId::NULL)
    }
}

/// The id under which a client's message must be answered, if it must.
pub(crate) fn owed_id(message: &Result<Message, Invalid>) -> Option<RawId> {
    match message {
        Ok(message) => (message.kind == Kind::Request).then(|| message.id()),
        Err(invalid) => Some(invalid.error_id()),
    }
}

impl Message {
    fn parse(text: Text) -> Result<Self, Invalid> {
        match Self::locate(&text) {
            Ok((kind, fields)) => {
                let [id, method, body] = fields
                    .map(|field| field.map_or(Span::default(), |field| Span::of(&text, field)));
                Ok(Self {
                    text,
                    kind,
                    id,
                    method,
                    body,
                })
            }
            Err(error) => Err(Invalid::new(text.into_bytes(), error)),
        }
    }

    /// A request with these raw `params`, which must be a JSON object or array.
    pub fn request(id: &RawId, method: &str, params: Option<&str>) -> Result<Self, Invalid> {
        let (id, method) = (id.as_json(), json::quote(method));
        let (label, params) = params.map_or(("", ""), |params| (r#","params":"#, params));
        let text = [
            r#"{"jsonrpc":"2.0","id":"#,
            id,
            r#","method":"#,
            &method,
            label,
            params,
            "}",
        ]
        .concat();
        Self::parse(on_one_line(text.into()))
    }

    fn locate(text: &str) -> Result<(Kind, [Option<&str>; 3]), CallError> {
        let invalid = CallError::InvalidRequest;
        let names = ["jsonrpc", "id", "method", "params", "result", "error"];
        let [version, id, method, params, result, error] =
            json::check_and_pick(text, names, OtherCase::IsAmbiguous).map_err(|error| {
                // Asked again, so that the error never quotes the text.
                match (error, serde_json::from_str::<IgnoredAny>(text)) {
                    (_, Err(error)) => CallError::Parse(error.to_string()),
                    (Unusable::NotAnObject, _) => invalid("a message must be a JSON object"),
                    (Unusable::Ambiguous, _) => {
                        invalid("a JSON-RPC field is repeated, or is not in lower case")
                    }
                }
            })?;
        if version.and_then(json::string).as_deref() != Some("2.0") {
            return Err(invalid(r#"a message needs "jsonrpc":"2.0""#));
        }
        let Some(method) = method else {
            // Some servers send both fields, with the unused one null.
            return match (result, error.filter(|error| *error != "null")) {
                (_, Some(_)) => Ok((Kind::Failure, [id, None, error])),
                (Some(_), None) => Ok((Kind::Success, [id, None, result])),
                (None, None) => Err(invalid("a message needs a method, a result or an error")),
            };
        };
        if json::string(method).is_none() {
            return Err(invalid("the method must be a string"));
        }
        if params.is_some_and(|params| !params.starts_with(['{', '[', 'n'])) {
            return Err(invalid("params must be an object or an array"));
        }
        match id {
            None => Ok((Kind::Notification, [None, Some(method), params])),
            Some(raw) if is_id(raw) => Ok((Kind::Request, [id, Some(method), params])),
            Some(_) => Err(invalid(
                "an id must be a string or a number, of at most 4096 bytes",
            )),
        }
    }

    /// The message as it was written.
    pub fn text(&self) -> &Text {
        &self.text
    }

    /// Its shape.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its id, or null if it has none.
    pub fn id(&self) -> RawId {
        self.raw_id().map_or(RawId::NULL, RawId::from_json)
    }

    pub(crate) fn raw_id(&self) -> Option<&str> {
        Some(&self.text[self.id.range()]).filter(|id| !id.is_empty())
    }

    /// Its method, or nothing if it is a reply.
    pub fn method(&self) -> Cow<'_, str> {
        json::string(&self.text[self.method.range()]).unwrap_or_default()
    }

    /// Its `params`, `result` or `error` as JSON, or nothing.
    pub fn body(&self) -> &str {
        &self.text[self.body.range()]
    }

    /// The raw value at `path` inside the body.
    pub fn get(&self, path: &[&str]) -> Option<&str> {
        json::get(self.body(), path)
    }

    /// The string at `path` inside the body.
    pub fn get_string(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        json::get_string(self.body(), path)
    }

    /// The id that this message cancels, if it is a cancel and names exactly one.
    pub fn cancels(&self) -> Option<RawId> {
        let is_cancel =
            self.kind == Kind::Notification && self.method() == "notifications/cancelled";
        let ids = is_cancel.then(|| json::pick(self.body(), ["requestId"], OtherCase::IsAmbiguous));
        let [id] = ids?.ok()?;
        id.map(RawId::from_json)
    }
}

/// Whether a valid JSON value may be an id.
pub(super) fn is_id(raw: &str) -> bool {
    raw.len() <= RawId::MAX_LEN && raw.starts_with(|first| matches!(first, '"' | '-' | '0'..='9'))
}

/// In valid JSON a line break is only white space, but a server would read two messages.
fn on_one_line(text: Text) -> Text {
    let has_break = memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some();
    if has_break && serde_json::from_str::<IgnoredAny>(&text).is_ok() {
        return text.replace(['\n', '\r'], " ").into();
    }
    text
}
