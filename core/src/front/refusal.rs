//! An HTTP error, whose body is a JSON-RPC error.

use alloc::format;
use alloc::string::{String, ToString};

use crate::CallError;
use crate::message::{RawId, json};

/// Outside the range that JSON-RPC reserves, like the pool's other codes.
const REFUSED: i32 = -31010;

/// Why an HTTP request does not reach a server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The HTTP status.
    pub status: u16,
    pub(super) code: i32,
    pub(super) id: RawId,
    pub(super) message: String,
    /// JSON.
    pub(super) data: Option<String>,
}

impl Refusal {
    /// A refusal with the pool's own code. `message` names the cause and the remedy.
    pub fn new(status: u16, message: impl ToString) -> Self {
        Self {
            status,
            code: REFUSED,
            id: RawId::NULL,
            message: message.to_string(),
            data: None,
        }
    }

    /// The status 404, which tells a client to begin a new session.
    pub fn unknown_session() -> Self {
        Self::new(
            404,
            "the session has ended or expired. Send initialize to begin another",
        )
    }

    /// The refusal that has this error's code and text.
    pub fn of(status: u16, error: &CallError) -> Self {
        Self::new(status, error).coded(error.code())
    }

    pub(super) fn coded(self, code: i32) -> Self {
        Self { code, ..self }
    }

    pub(super) fn answering(self, id: RawId) -> Self {
        Self { id, ..self }
    }

    /// The response's body.
    pub fn render(&self) -> String {
        let (id, code, message) = (self.id.as_json(), self.code, json::quote(&self.message));
        let data = (self.data.as_ref())
            .map(|data| format!(r#","data":{data}"#))
            .unwrap_or_default();
        format!(
            r#"{{"jsonrpc":"2.0","id":{id},"error":{{"code":{code},"message":{message}{data}}}}}"#
        )
    }
}
