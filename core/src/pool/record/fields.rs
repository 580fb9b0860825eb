//! The parts of a trace's line: words, and `key=value` fields whose values are JSON or seconds.

use alloc::format;
use alloc::string::{String, ToString};
use core::fmt::{self, Write};
use core::str::FromStr;
use core::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Time;

/// `text`, with JSON escapes for all that could end a line or steer a terminal.
pub(super) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if matches!(character, ' '..='~') || character.is_alphanumeric() {
            shown.push(character);
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                write!(shown, "\\u{unit:04x}").expect("a string takes any text");
            }
        }
    }
    shown
}

fn json(value: &impl Serialize) -> String {
    printable(&serde_json::to_string(value).expect("the pool's state is plain data"))
}

/// A duration, written as seconds with no loss.
pub(super) struct Seconds(pub(super) Duration);

impl Seconds {
    pub(super) fn at(time: Time) -> Self {
        Self(time.since(Time::ZERO))
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let exact = format!("{}.{:09}", self.0.as_secs(), self.0.subsec_nanos());
        formatter.write_str(exact.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl FromStr for Seconds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let is_plain = fraction.len() <= 9 && fraction.bytes().all(|byte| byte.is_ascii_digit());
        match (whole.parse(), format!("{fraction:0<9}").parse()) {
            (Ok(seconds), Ok(nanos)) if is_plain => Ok(Self(Duration::new(seconds, nanos))),
            _ => Err(format!(
                "`{text}` is not a time. Write seconds, with up to 9 decimals"
            )),
        }
    }
}

/// A line being written.
pub(super) struct Line(pub(super) String);

impl Line {
    pub(super) fn new(verb: &str) -> Self {
        Self(verb.into())
    }

    pub(super) fn word(mut self, word: &str) -> Self {
        self.0.extend([" ", word]);
        self
    }

    pub(super) fn value(self, value: &impl Serialize) -> Self {
        self.word(&json(value))
    }

    pub(super) fn field(self, key: &str, value: &impl Serialize) -> Self {
        self.word(&format!("{key}={}", json(value)))
    }

    pub(super) fn optional(self, key: &str, value: Option<impl Serialize>) -> Self {
        value
            .iter()
            .fold(self, |line, value| line.field(key, value))
    }

    pub(super) fn seconds(self, key: &str, value: Option<Duration>) -> Self {
        match value {
            Some(value) => self.word(&format!("{key}={}", Seconds(value))),
            None => self,
        }
    }
}

/// What is left of a line being read. Fields come in the order in which they are written.
pub(super) struct Fields<'a>(&'a str);

impl<'a> Fields<'a> {
    pub(super) fn new(line: &'a str) -> Self {
        Self(line)
    }

    pub(super) fn word(&mut self) -> &'a str {
        let (word, rest) = self.0.split_once(' ').unwrap_or((self.0, ""));
        self.0 = rest.trim_start();
        word
    }

    pub(super) fn value<T: DeserializeOwned>(&mut self) -> Result<T, String> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter();
        let value = values.next().ok_or("a value is missing")?;
        let value = value.map_err(|error| {
            // The position would be counted from the value, not from the trace.
            let message = error.to_string();
            let problem = message.rsplit_once(" at line ");
            String::from(problem.map_or(&*message, |(problem, _)| problem))
        })?;
        self.0 = self.0[values.byte_offset()..].trim_start();
        Ok(value)
    }

    /// Moves past `key=`, if that comes next.
    fn takes(&mut self, key: &str) -> bool {
        let rest = self.0.strip_prefix(key);
        let value = rest.and_then(|rest| rest.strip_prefix('='));
        self.0 = value.unwrap_or(self.0);
        value.is_some()
    }

    pub(super) fn optional<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, String> {
        let value = self.takes(key).then(|| self.value()).transpose();
        value.map_err(|problem| format!("`{key}` cannot be read: {problem}"))
    }

    pub(super) fn field<T: DeserializeOwned>(&mut self, key: &str) -> Result<T, String> {
        self.optional(key)?.ok_or_else(|| self.missing(key))
    }

    pub(super) fn optional_seconds(&mut self, key: &str) -> Result<Option<Duration>, String> {
        let seconds = self.takes(key).then(|| self.word().parse::<Seconds>());
        Ok(seconds.transpose()?.map(|seconds| seconds.0))
    }

    pub(super) fn seconds(&mut self, key: &str) -> Result<Duration, String> {
        self.optional_seconds(key)?.ok_or_else(|| self.missing(key))
    }

    fn missing(&mut self, key: &str) -> String {
        match self.word() {
            "" => format!("expected `{key}=` before the end of the line"),
            found => format!("expected `{key}=`, and found `{found}`"),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn end(mut self) -> Result<(), String> {
        match self.word() {
            "" => Ok(()),
            found => Err(format!("expected the end of the line, and found `{found}`")),
        }
    }
}
