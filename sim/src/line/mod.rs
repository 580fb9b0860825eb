//! What passes between the fakes and the core. Each payload names the request that it belongs to,
//! so a checker can tell whose it is.

mod read;
mod write;

use std::fmt;

use crate::action::Client;

pub(crate) use self::read::Line;
pub(crate) use self::write::{
    NOTICE, STATELESS, WITH_ID, call, cancel, listen, on_stream, progress, request, result,
};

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
