//! What is sent: the original bytes plus patches, never a re-encoding.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use smallvec::SmallVec;

use super::envelope::Span;
use super::{Message, RawId, Text, json};
use crate::CallError;

/// Takes the pieces of an outgoing message, in order.
pub trait Sink {
    /// A short piece.
    fn copy(&mut self, piece: &str);

    /// A slice of `whole`, which may be large, and may be kept without a copy.
    fn share(&mut self, whole: &Text, piece: &str) {
        let _ = whole;
        self.copy(piece);
    }
}

impl Sink for String {
    fn copy(&mut self, piece: &str) {
        self.push_str(piece);
    }
}

/// Counts the bytes.
impl Sink for usize {
    fn copy(&mut self, piece: &str) {
        *self += piece.len();
    }
}

/// One message, with some of its values replaced.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    text: Text,
    patches: SmallVec<[(Span, RawId); 2]>,
}

impl Frame {
    /// `message`, unchanged.
    pub(crate) fn of(message: &Message) -> Self {
        Self {
            text: message.text().clone(),
            patches: SmallVec::new(),
        }
    }

    /// `message` under another id.
    pub(crate) fn with_id(message: &Message, id: RawId) -> Self {
        Self::of(message).patch(message.raw_id(), id)
    }

    /// Replaces `value`, a slice of the message's text, if it is there.
    pub(crate) fn patch(mut self, value: Option<&str>, replacement: RawId) -> Self {
        if let Some(value) = value {
            let span = Span::of(&self.text, value);
            let at = self.patches.partition_point(|(other, _)| *other < span);
            self.patches.insert(at, (span, replacement));
        }
        self
    }

    /// A request of the pool's own. `method` needs no escaping, and `params` is JSON.
    pub(crate) fn request(id: &RawId, method: &str, params: &str) -> Self {
        let id = id.as_json();
        format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#).into()
    }

    /// A notification with no parameters.
    pub(crate) fn notification(method: &str) -> Self {
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/{method}"}}"#).into()
    }

    /// A cancel of request `id`.
    pub(crate) fn cancel(id: &RawId, reason: &str) -> Self {
        let params = format!(r#"{{"requestId":{},"reason":"{reason}"}}"#, id.as_json());
        format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{params}}}"#)
            .into()
    }

    /// The reply to request `id`.
    pub fn reply(id: &RawId, answer: &Answer) -> Self {
        match answer {
            Answer::Forwarded(message) => Self::with_id(message, id.clone()),
            _ => {
                let mut text = String::new();
                answer.write(id, &mut text);
                text.into()
            }
        }
    }

    /// Writes the message, without a line break.
    pub fn write(&self, sink: &mut impl Sink) {
        let mut from = 0;
        for (span, replacement) in &self.patches {
            sink.share(&self.text, &self.text[from..span.range().start]);
            sink.copy(replacement.as_json());
            from = span.range().end;
        }
        sink.share(&self.text, &self.text[from..]);
    }

    /// How many bytes [`write`](Self::write) writes.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.write(&mut size);
        size
    }

    /// The message as one string.
    pub fn render(&self) -> String {
        let mut text = String::with_capacity(self.size());
        self.write(&mut text);
        text
    }
}

impl From<String> for Frame {
    fn from(text: String) -> Self {
        Self {
            text: text.into(),
            patches: SmallVec::new(),
        }
    }
}

/// The answer to a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Answer {
    /// The other side's reply, a result or an error, still under the id that it was sent with.
    Forwarded(Message),
    /// A `result` from the pool's memory, as JSON.
    Result(Text),
    /// An error of the pool's.
    Failed(CallError),
}

impl Answer {
    /// The result `{}`.
    pub(crate) fn empty() -> Self {
        Self::Result(Text::from_static("{}"))
    }

    /// The size of what the other side sent. The pool's errors are small, and count as nothing.
    pub(crate) fn payload_size(&self) -> usize {
        match self {
            Self::Forwarded(message) => message.text().len(),
            Self::Result(result) => result.len(),
            Self::Failed(_) => 0,
        }
    }

    fn write(&self, id: &RawId, sink: &mut impl Sink) {
        if let Self::Forwarded(message) = self {
            let (text, old) = (
                message.text(),
                message.raw_id().expect("a reply is routed by its id"),
            );
            let old = Span::of(text, old).range();
            sink.share(text, &text[..old.start]);
            sink.copy(id.as_json());
            return sink.share(text, &text[old.end..]);
        }
        sink.copy(r#"{"jsonrpc":"2.0","id":"#);
        sink.copy(id.as_json());
        if let Self::Result(result) = self {
            sink.copy(r#","result":"#);
            sink.share(result, result);
        } else if let Self::Failed(error) = self {
            sink.copy(r#","error":{"code":"#);
            sink.copy(itoa::Buffer::new().format(error.code()));
            sink.copy(r#","message":"#);
            sink.copy(&json::quote(&error.to_string()));
            sink.copy("}");
        }
        sink.copy("}");
    }
}

/// One line for a session.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Delivery {
    /// The answer to its request with this id.
    Reply(RawId, Answer),
    /// The answers to a batch.
    Batch(Vec<(RawId, Answer)>),
    /// A request that it must answer under this id.
    Request(RawId, Frame),
    /// A notification.
    Notice(Frame),
}

impl Delivery {
    /// Writes the line, without a line break.
    pub fn write(&self, sink: &mut impl Sink) {
        match self {
            Self::Reply(id, answer) => answer.write(id, sink),
            Self::Request(_, frame) | Self::Notice(frame) => frame.write(sink),
            Self::Batch(answers) => {
                for (at, (id, answer)) in answers.iter().enumerate() {
                    sink.copy(if at == 0 { "[" } else { "," });
                    answer.write(id, sink);
                }
                sink.copy("]");
            }
        }
    }

    /// How many bytes [`write`](Self::write) writes.
    pub fn size(&self) -> usize {
        let mut size = 0;
        self.write(&mut size);
        size
    }

    /// The line as one string.
    pub fn render(&self) -> String {
        let mut text = String::with_capacity(match self {
            // Its exact size would cost as much as writing it.
            Self::Reply(_, Answer::Failed(_)) => 256,
            _ => self.size(),
        });
        self.write(&mut text);
        text
    }
}
