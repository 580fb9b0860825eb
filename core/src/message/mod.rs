//! JSON-RPC messages as bytes: cut into lines, read in place, and forwarded with patches.

mod envelope;
mod frame;
mod framer;
pub(crate) mod json;
pub mod meta;
pub mod mirror;
mod scan;
mod skim;

use alloc::borrow::Cow;
use core::fmt;

use smol_str::SmolStr;

pub(crate) use envelope::owed_id;
pub use envelope::{Incoming, Invalid, Kind, Message};
pub use frame::{Answer, Delivery, Frame, Sink};
pub use framer::{Framer, Line};

/// UTF-8 text that shares its buffer.
pub type Text = bytestring::ByteString;

/// A request id or progress token, exactly as its sender wrote it: `1` is not `"1"`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RawId(SmolStr);

impl RawId {
    /// The id of an error about a message whose own id is not known.
    pub const NULL: Self = Self(SmolStr::new_inline("null"));

    /// Longer ids are refused, since each is kept for as long as its call is open.
    pub const MAX_LEN: usize = 4096;

    /// `json` must be one JSON value.
    pub(crate) fn from_json(json: &str) -> Self {
        Self(SmolStr::new(json))
    }

    /// The id as JSON.
    pub fn as_json(&self) -> &str {
        &self.0
    }

    /// The number in an id that was issued as one. Some servers return `"7"` or `7.0` for `7`.
    pub fn issued(&self) -> Option<u64> {
        issued(&self.0)
    }
}

/// See [`RawId::issued`].
pub(crate) fn issued(json: &str) -> Option<u64> {
    if let Ok(number) = json.parse() {
        return Some(number);
    }
    let text = json::string(json).unwrap_or(Cow::Borrowed(json));
    let number: f64 = text.parse().ok()?;
    Some(number as u64).filter(|whole| *whole as f64 == number)
}

impl From<u64> for RawId {
    fn from(number: u64) -> Self {
        Self(SmolStr::new_inline(itoa::Buffer::new().format(number)))
    }
}

impl fmt::Debug for RawId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
