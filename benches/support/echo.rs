//! An MCP server that costs next to nothing, and the exact results to expect from it.
//!
//! It searches for the few members that it needs instead of parsing. Its results are compact with
//! sorted keys, so they come out the same from a pool that parses them and writes them again.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::{Value, json};

use super::Result;
use super::lines::Lines;

/// The first argument that makes a benchmark's executable this server.
pub const ROLE: &str = "echo-server";

/// The result of `tools/list`, up to its closing brace.
pub const TOOLS: &str = r#"{"tools":[{"inputSchema":{"type":"object"},"name":"echo"},{"inputSchema":{"type":"object"},"name":"large"},{"inputSchema":{"type":"object"},"name":"deep"}]"#;

/// A second argument: it speaks the stateless era.
pub const STATELESS: &str = "stateless";
/// A second argument: it lists [`MANY`] tools.
pub const MANY_TOOLS: &str = "many-tools";
/// How many tools make a long list.
pub const MANY: usize = 2000;

/// The whole result of `initialize`.
pub const INITIALIZED: &str = r#"{"capabilities":{"resources":{"subscribe":true},"tools":{"listChanged":true}},"protocolVersion":"2025-11-25","serverInfo":{"name":"echo","version":"1"}}"#;
const DISCOVERED: &str = r#"{"capabilities":{"tools":{}},"supportedVersions":["2026-07-28"]"#;

/// What [`Tool::Touch`] sends.
pub const UPDATED: &str = r#"{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"echo:///watched"}}"#;

/// One megabyte of the inside of a JSON string: 80-byte lines, with the escapes that real text has.
pub static MEGABYTE: LazyLock<String> =
    LazyLock::new(|| format!("{}\\n", "lorem ipsum, ".repeat(6)).repeat(12_500));

static LARGE: LazyLock<[String; 2]> =
    LazyLock::new(|| AROUND_TEXT.map(|(open, close)| format!(",{open}{}{close}]", *MEGABYTE)));
static HUGE: LazyLock<String> =
    LazyLock::new(|| LARGE[0].strip_suffix(']').unwrap_or_default().repeat(50) + "]");
static DEEP: LazyLock<String> = LazyLock::new(|| format!(r#"],"structuredContent":{}"#, tree(11)));

/// The order of the keys in a result's text blocks.
#[derive(Clone, Copy)]
pub enum Order {
    /// As the server writes them.
    Sorted,
    /// As a peer with typed models writes them again.
    TypeFirst,
}

/// What comes before and after a block's text, in each [`Order`].
const AROUND_TEXT: [(&str, &str); 2] = [
    (r#"{"text":""#, r#"","type":"text"}"#),
    (r#"{"type":"text","text":""#, r#""}"#),
];

/// Every tool takes `tag` and `pad`, and starts its result with the tag and the length of the pad.
#[derive(Clone, Copy)]
pub enum Tool {
    /// Adds nothing.
    Echo,
    /// Adds a megabyte of text.
    Large,
    /// Adds a tree of 4,095 objects, 24 JSON levels deep.
    Deep,
    /// Adds 50 megabytes of text.
    Huge,
    /// Adds nothing, and then sends [`UPDATED`].
    Touch,
}

impl Tool {
    /// The name to call it by.
    pub fn name(self) -> &'static str {
        match self {
            Self::Echo => "echo",
            Self::Large => "large",
            Self::Deep => "deep",
            Self::Huge => "huge",
            Self::Touch => "touch",
        }
    }

    /// The constant part of the result, from [`write_head`] up to its closing brace.
    pub fn tail(self, order: Order) -> &'static [u8] {
        match self {
            Self::Echo | Self::Touch => b"]",
            Self::Huge => HUGE.as_bytes(),
            Self::Large => LARGE[order as usize].as_bytes(),
            Self::Deep => DEEP.as_bytes(),
        }
    }
}

/// The start of a result that lists these of the [`MANY`] tools, at 0.5 kB each.
pub fn long_list(numbers: impl Iterator<Item = usize>) -> String {
    let text = json!({"type": "string", "description": "lorem ipsum, ".repeat(6)});
    let schema = json!({"type": "object", "properties": {"path": text, "query": text}});
    let about = "dolor sit amet, ".repeat(12);
    let tool = |number| json!({"name": format!("tool{number}"), "description": about, "inputSchema": schema});
    format!(r#"{{"tools":{}"#, Value::from_iter(numbers.map(tool)))
}

fn tree(depth: u32) -> Value {
    let children = if depth == 0 {
        vec![]
    } else {
        vec![tree(depth - 1); 2]
    };
    json!({ "children": children, "depth": depth, "label": "node", "open": true })
}

/// Writes the part of a result that depends on the call.
pub fn write_head(
    out: &mut Vec<u8>,
    tag: &[u8],
    pad_length: usize,
    order: Order,
) -> io::Result<()> {
    let (open, close) = AROUND_TEXT[order as usize];
    write!(out, r#"{{"content":[{open}"#)?;
    out.extend_from_slice(tag);
    write!(out, " {pad_length}{close}")
}

/// Finds a member by name in compact JSON that has it only once.
#[derive(Clone)]
pub struct Member(Finder<'static>);

impl Member {
    /// Prepares the search.
    pub fn new(name: &str) -> Self {
        Self(Finder::new(&format!("\"{name}\":")).into_owned())
    }

    /// Everything from the member's value to the end of the message.
    pub fn onward<'a>(&self, message: &'a [u8]) -> Option<&'a [u8]> {
        Some(&message[self.0.find(message)? + self.0.needle().len()..])
    }

    /// The JSON of a number, or of a string without commas or braces.
    pub fn scalar<'a>(&self, message: &'a [u8]) -> Option<&'a [u8]> {
        let rest = self.onward(message)?;
        Some(&rest[..memchr::memchr2(b',', b'}', rest)?])
    }

    /// The inside of a string without quotes in it.
    fn string<'a>(&self, message: &'a [u8]) -> Option<&'a [u8]> {
        let rest = self.onward(message)?.strip_prefix(b"\"")?;
        Some(&rest[..memchr::memchr(b'"', rest)?])
    }
}

/// Standard input and output without the standard library's buffers.
pub fn raw_stdio() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    Ok((input.into(), output.into()))
}

/// Serves standard input until it ends, with one write for all the requests of one read.
pub fn serve() -> Result<()> {
    let (input, mut output) = raw_stdio()?;
    let flavour = std::env::args().nth(2).unwrap_or_default();
    let (end, list_end) = match &*flavour {
        STATELESS => (
            r#","resultType":"complete"}"#,
            r#","ttlMs":0,"cacheScope":"private""#,
        ),
        _ => ("}", ""),
    };
    let tools = match &*flavour {
        MANY_TOOLS => long_list(0..MANY),
        _ => TOOLS.into(),
    };
    let [id, method, name, tag, pad] = ["id", "method", "name", "tag", "pad"].map(Member::new);
    let (mut lines, mut out) = (Lines::default(), Vec::new());
    while lines.fill(&input)? {
        while let Some(line) = lines.take() {
            let Some(id) = id.scalar(line) else { continue };
            out.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
            out.extend_from_slice(id);
            match method.string(line).ok_or("a request has no method")? {
                b"tools/call" => {
                    let name = name.string(line);
                    let tool = [Tool::Echo, Tool::Large, Tool::Deep, Tool::Huge, Tool::Touch]
                        .into_iter()
                        .find(|tool| name == Some(tool.name().as_bytes()))
                        .ok_or("a call names an unknown tool")?;
                    let (tag, pad) = tag
                        .string(line)
                        .zip(pad.string(line))
                        .ok_or("a call lacks its tag or pad")?;
                    out.extend_from_slice(br#","result":"#);
                    write_head(&mut out, tag, pad.len(), Order::Sorted)?;
                    out.extend_from_slice(tool.tail(Order::Sorted));
                    out.extend_from_slice(end.as_bytes());
                    if let Tool::Touch = tool {
                        writeln!(out, "}}\n{UPDATED}")?;
                        continue;
                    }
                }
                b"initialize" => write!(out, r#","result":{INITIALIZED}"#)?,
                b"server/discover" if flavour == STATELESS => {
                    write!(out, r#","result":{DISCOVERED}{list_end}{end}"#)?
                }
                b"tools/list" => write!(out, r#","result":{tools}{list_end}{end}"#)?,
                b"resources/list" => out.extend_from_slice(br#","result":{"resources":[]}"#),
                b"ping" | b"resources/subscribe" => out.extend_from_slice(br#","result":{}"#),
                _ => {
                    out.extend_from_slice(br#","error":{"code":-32601,"message":"no such method"}"#)
                }
            }
            out.extend_from_slice(b"}\n");
        }
        output.write_all(&out)?;
        out.clear();
    }
    Ok(())
}
