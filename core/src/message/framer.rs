//! Cuts a byte stream into lines, in bounded memory.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::mem::take;

use bytes::Bytes;

use super::skim::Skimmer;
use super::{Incoming, Invalid};
use crate::CallError;

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// A line is taken to be endless once it is this many times the limit, and `MIN_ENDLESS` bytes.
const ENDLESS_FACTOR: usize = 16;
const MIN_ENDLESS: usize = 64 << 20;

/// Reads newline-delimited JSON-RPC. Between lines it holds no buffer.
#[derive(Clone, Debug, Hash)]
pub struct Framer {
    limit: usize,
    partial: Vec<u8>,
    /// A line that passed the limit: its size so far, and what is known of it.
    oversize: Option<Box<(usize, Skimmer)>>,
    /// The current line has been refused without waiting for its end.
    is_endless: bool,
}

/// A line that has been cut out and not yet read, so that a host can read a long one elsewhere.
#[derive(Clone, Debug)]
pub struct Line {
    content: Result<Bytes, Box<Invalid>>,
    /// Its stream ended before its line break.
    is_unfinished: bool,
}

impl Line {
    fn new(content: Result<Bytes, Box<Invalid>>) -> Self {
        Self {
            content,
            is_unfinished: false,
        }
    }

    /// How many bytes [`parse`](Self::parse) will read.
    pub fn size(&self) -> usize {
        self.content.as_ref().map_or(0, Bytes::len)
    }

    /// Reads it.
    pub fn parse(self) -> Incoming {
        let refuse = |invalid: Box<_>| Incoming::Invalid(*invalid);
        let mut incoming = self.content.map_or_else(refuse, Incoming::parse);
        if let (true, Incoming::Invalid(cut)) = (self.is_unfinished, &mut incoming) {
            cut.id = None;
        }
        incoming
    }
}

impl From<Bytes> for Line {
    fn from(whole: Bytes) -> Self {
        Self::new(Ok(whole))
    }
}

impl Framer {
    /// The highest limit on a line.
    pub const MAX_LIMIT: usize = 1 << 30;

    /// A framer that refuses lines of more than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self {
            limit: limit.min(Self::MAX_LIMIT),
            partial: Vec::new(),
            oversize: None,
            is_endless: false,
        }
    }

    /// Takes the next bytes, and calls `emit` for each line that they complete.
    ///
    /// A line that seems endless is refused at once, and the rest of it is skipped.
    pub fn push(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Line)) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.append(&bytes[..end]);
            self.finish(&mut emit);
            bytes = &bytes[end + 1..];
        }
        self.append(bytes);
        let endless = self.limit.saturating_mul(ENDLESS_FACTOR).max(MIN_ENDLESS);
        if self.oversize.as_ref().is_some_and(|it| it.0 >= endless) {
            self.finish(emit);
            self.is_endless = true;
        }
    }

    /// Whether the current line is so far over the limit that its end is no longer waited for.
    pub fn is_endless(&self) -> bool {
        self.is_endless
    }

    /// Ends the current line. Call it at the end of input, for a last line with no line break.
    pub fn finish(&mut self, mut emit: impl FnMut(Line)) {
        self.is_endless = false;
        if let Some(oversize) = self.oversize.take() {
            let (size, skimmer) = *oversize;
            let error = CallError::TooLarge {
                size,
                limit: self.limit,
            };
            return emit(Line::new(Err(skimmer.finish(error).into())));
        }
        let mut line = Bytes::from(take(&mut self.partial));
        if line.starts_with(BYTE_ORDER_MARK) {
            line = line.slice(BYTE_ORDER_MARK.len()..);
        }
        line.truncate(line.trim_ascii_end().len());
        if !line.is_empty() {
            emit(line.into());
        }
    }

    /// [`finish`](Self::finish) for a writer that may have died in the middle of a line. Such a
    /// line answers no call: that was interrupted, and not answered badly.
    pub fn hang_up(&mut self, mut emit: impl FnMut(Line)) {
        self.finish(|line| {
            emit(Line {
                is_unfinished: true,
                ..line
            })
        });
    }

    fn append(&mut self, bytes: &[u8]) {
        if self.is_endless {
            return;
        }
        if self.oversize.is_none() && self.partial.len() + bytes.len() > self.limit {
            let mut skimmer = Skimmer::default();
            skimmer.feed(&self.partial);
            self.oversize = Some(Box::new((take(&mut self.partial).len(), skimmer)));
        }
        match &mut self.oversize {
            Some(oversize) => {
                oversize.0 = oversize.0.saturating_add(bytes.len());
                oversize.1.feed(bytes);
            }
            None => self.partial.extend_from_slice(bytes),
        }
    }
}
