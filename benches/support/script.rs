//! What one session sends, and the check of each reply.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Result;
use super::echo::{self, Member, Order, Tool};

/// The params of `initialize`.
pub const HELLO: &str = r#"{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}"#;

/// The notification that ends a handshake.
pub const INITIALIZED: &[u8] = b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n";

/// What the params of each stateless call end with.
const META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}"#;

static SESSIONS: AtomicU64 = AtomicU64::new(0);

/// An era of the protocol.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    /// 2025-11-25.
    Handshake,
    /// 2026-07-28.
    Stateless,
}

/// All sessions use the same ids, and tag their calls so that a misrouted reply shows.
#[derive(Clone)]
pub struct Script {
    /// The era that it speaks.
    pub era: Era,
    session: u64,
    /// What the side puts before a tool's name.
    prefix: &'static str,
    order: Order,
    id_member: Member,
    result_member: Member,
    id: u64,
    request: Vec<u8>,
    tag: Vec<u8>,
    expected_head: Vec<u8>,
    expected_tail: &'static [u8],
}

impl Script {
    /// For a side that puts `prefix` before a tool's name, and writes results in `order`.
    pub fn new(prefix: &'static str, order: Order, era: Era) -> Self {
        Self {
            era,
            session: SESSIONS.fetch_add(1, Ordering::Relaxed),
            prefix,
            order,
            id_member: Member::new("id"),
            result_member: Member::new("result"),
            id: 0,
            request: Vec::new(),
            tag: Vec::new(),
            expected_head: Vec::new(),
            expected_tail: &[],
        }
    }

    /// The line of a call.
    pub fn call(&mut self, tool: Tool, pad: &str) -> Result<&[u8]> {
        self.begin("tools/call")?;
        self.tag.clear();
        write!(self.tag, "{}.{}", self.session, self.id)?;
        echo::write_head(&mut self.expected_head, &self.tag, pad.len(), self.order)?;
        self.expected_tail = tool.tail(self.order);
        let (prefix, name) = (self.prefix, tool.name());
        write!(
            self.request,
            r#"{{"name":"{prefix}{name}","arguments":{{"tag":""#
        )?;
        self.request.extend_from_slice(&self.tag);
        let meta = if self.era == Era::Stateless { META } else { "" };
        writeln!(self.request, r#"","pad":"{pad}"}}{meta}}}}}"#)?;
        Ok(&self.request)
    }

    /// The line of a request whose result must begin with `result`.
    pub fn ask(&mut self, method: &str, params: &str, result: &'static str) -> Result<&[u8]> {
        self.begin(method)?;
        self.expected_tail = result.as_bytes();
        writeln!(self.request, "{params}}}")?;
        Ok(&self.request)
    }

    /// Fails unless `reply` answers the last request.
    pub fn check(&self, reply: &[u8]) -> Result<()> {
        let id =
            (self.id_member.scalar(reply)).and_then(|id| str::from_utf8(id).ok()?.parse().ok());
        let tail = (self.result_member.onward(reply))
            .and_then(|result| result.strip_prefix(&self.expected_head[..]));
        if id != Some(self.id) || !tail.is_some_and(|tail| tail.starts_with(self.expected_tail)) {
            let start = reply[..reply.len().min(400)].escape_ascii();
            return Err(format!("wrong reply to request {}: {start}", self.id).into());
        }
        Ok(())
    }

    fn begin(&mut self, method: &str) -> Result<()> {
        self.id += 1;
        self.request.clear();
        self.expected_head.clear();
        let id = self.id;
        Ok(write!(
            self.request,
            r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":"#
        )?)
    }
}
