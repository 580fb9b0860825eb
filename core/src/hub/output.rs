//! What a server prints, made fit to show: bounded, and with its secrets hidden.

use alloc::string::String;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;

use crate::Cause;
use crate::secrets::Secrets;

/// How much of stderr an error carries, and how much of a stray line is logged.
const EXCERPT: usize = 2048;
/// A line of stderr that grows past this is logged in parts.
const LONGEST_LINE: usize = 16 << 10;

#[derive(Clone, Hash)]
pub(super) struct Output {
    secrets: Arc<Secrets>,
    /// The line of stderr that has not ended.
    partial: Vec<u8>,
    tail: String,
}

impl Output {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self {
            secrets: Arc::new(secrets),
            partial: Vec::new(),
            tail: String::new(),
        }
    }

    pub(super) fn clear(&mut self) {
        (self.partial, self.tail) = Default::default();
    }

    fn redact(&self, bytes: &[u8]) -> String {
        self.secrets
            .redact(&String::from_utf8_lossy(bytes))
            .into_owned()
    }

    /// Returns the lines that `bytes` completes.
    pub(super) fn take_stderr(&mut self, bytes: &[u8]) -> String {
        self.partial.extend_from_slice(bytes);
        let text = if let Some(end) = memchr::memrchr(b'\n', &self.partial) {
            let rest = self.partial.split_off(end + 1);
            let lines = core::mem::replace(&mut self.partial, rest);
            self.redact(&lines)
        } else if self.partial.len() > LONGEST_LINE + self.secrets.longest() {
            // The end may be the first half of a secret, so it waits for the second.
            let mut text = self.redact(&self.partial);
            let cut = text.floor_char_boundary(text.len().saturating_sub(self.secrets.longest()));
            self.partial = text.split_off(cut).into();
            text
        } else {
            return String::new();
        };
        self.tail = end_of(&[&self.tail, end_of(&text)].concat()).into();
        text
    }

    /// Returns a last line that had no line break.
    pub(super) fn end_stderr(&mut self) -> String {
        let partial = take(&mut self.partial);
        let text = self.redact(&partial);
        self.tail.push_str(&text);
        text
    }

    pub(super) fn stderr_tail(&self) -> String {
        end_of(&[self.tail.as_str(), &self.redact(&self.partial)].concat())
            .trim()
            .into()
    }

    /// The beginning of `text`. It is cut after redaction, or half a secret would be left.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let mut shown = self.secrets.redact(text).into_owned();
        if shown.len() > EXCERPT {
            shown.truncate(shown.floor_char_boundary(EXCERPT));
            shown.push('…');
        }
        shown
    }

    pub(super) fn redact_cause(&self, cause: Cause) -> Cause {
        match cause {
            Cause::Unreachable(text) => Cause::Unreachable(self.excerpt(&text)),
            Cause::Transport(text) => Cause::Transport(self.excerpt(&text)),
            Cause::Refused(text) => Cause::Refused(self.excerpt(&text)),
            Cause::OtherEra(text) => Cause::OtherEra(self.excerpt(&text)),
            other => other,
        }
    }
}

fn end_of(text: &str) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(EXCERPT))..]
}
