//! The headers in which the stateless era repeats parts of a request, for gateways to route by.

use std::borrow::Cow;
use std::collections::HashMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use mcpool_core::message::{Incoming, Kind, Message};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub(super) const PROTOCOL_VERSION: &str = "mcp-protocol-version";
const META_PREFIX: &str = "io.modelcontextprotocol/";
const ANNOTATION: &str = "x-mcp-header";
/// The limit on the tools whose headers are remembered.
const MAX_TOOLS: usize = 16_384;

/// The protocol version of a message of the stateless era.
pub(super) fn version(message: &Message) -> Option<Cow<'_, str>> {
    let is_reply = matches!(message.kind(), Kind::Success | Kind::Failure);
    let path = ["_meta", "io.modelcontextprotocol/protocolVersion"];
    (!is_reply).then(|| message.get_string(&path))?
}

/// A `tools/list` from the client that made `call`.
pub(super) fn list_request(call: &Message, cursor: Option<&str>) -> Option<Message> {
    let mut meta = Map::new();
    for name in ["protocolVersion", "clientInfo", "clientCapabilities"] {
        let name = format!("{META_PREFIX}{name}");
        if let Some(value) = call.get(&["_meta", &name]) {
            meta.insert(name, serde_json::from_str(value).ok()?);
        }
    }
    let mut list = json!({
        "jsonrpc": "2.0", "id": "mcpool-headers", "method": "tools/list", "params": {"_meta": meta},
    });
    if let Some(cursor) = cursor {
        list["params"]["cursor"] = cursor.into();
    }
    match Incoming::parse(list.to_string()) {
        Incoming::One(list) => Some(list),
        _ => None,
    }
}

/// A header, and the path of the argument that it repeats.
type Parameter = (HeaderName, Vec<String>);

/// The parameters that each tool wants repeated.
#[derive(Default)]
pub(super) struct Mirror(HashMap<String, Vec<Parameter>>);

impl Mirror {
    pub(super) fn add_headers(&self, message: &Message, version: &str, headers: &mut HeaderMap) {
        let method = message.method();
        headers.insert(PROTOCOL_VERSION, encode(version));
        headers.insert("mcp-method", encode(&method));
        let field = match &*method {
            "tools/call" | "prompts/get" => "name",
            "resources/read" => "uri",
            "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
            _ => return,
        };
        let Some(name) = message.get_string(&[field]) else {
            return;
        };
        headers.insert("mcp-name", encode(&name));
        let parameters = self.0.get(&*name).filter(|_| method == "tools/call");
        for (header, path) in parameters.into_iter().flatten() {
            let path = path.iter().map(String::as_str);
            let path: Vec<_> = ["arguments"].into_iter().chain(path).collect();
            let text = match message.get(&path).map(serde_json::from_str) {
                Some(Ok(Value::String(text))) => text,
                Some(Ok(Value::Bool(truth))) => truth.to_string(),
                // Through a float, so that 42.0 and 4.2e1 are written as 42.
                Some(Ok(Value::Number(number))) => match number.as_f64() {
                    Some(float) if number.is_f64() => float.to_string(),
                    _ => number.to_string(),
                },
                _ => continue,
            };
            headers.insert(header, encode(&text));
        }
    }

    /// Takes in a page of tools. If some have invalid annotations, it gives the page without them,
    /// and a warning for each.
    pub(super) fn learn(&mut self, page: &Message) -> (Option<String>, Vec<String>) {
        #[derive(serde::Deserialize)]
        struct Tool<'a> {
            name: String,
            #[serde(borrow, rename = "inputSchema")]
            schema: &'a RawValue,
        }

        let listed = page.get(&["tools"]).unwrap_or_default();
        let tools: Vec<&RawValue> = serde_json::from_str(listed).unwrap_or_default();
        let (mut kept, mut warnings) = (Vec::new(), Vec::new());
        for raw in tools.into_iter().map(RawValue::get) {
            if let Ok(Tool { name, schema }) = serde_json::from_str(raw) {
                self.0.remove(&name);
                match parameters(schema.get()) {
                    Ok(found) if found.is_empty() || self.0.len() >= MAX_TOOLS => {}
                    Ok(found) => drop(self.0.insert(name, found)),
                    Err(why) => {
                        warnings.push(format!("left out the tool {name:?}: an {ANNOTATION} {why}"));
                        continue;
                    }
                }
            }
            kept.push(raw);
        }
        let edited = (!warnings.is_empty()).then(|| {
            let text: &str = page.text();
            let start = listed.as_ptr().addr() - text.as_ptr().addr();
            let (before, after) = (&text[..start], &text[start + listed.len()..]);
            format!("{before}[{}]{after}", kept.join(","))
        });
        (edited, warnings)
    }
}

fn parameters(schema: &str) -> Result<Vec<Parameter>, &'static str> {
    let mut found = Vec::new();
    if schema.contains(ANNOTATION) {
        let schema = serde_json::from_str(schema).or(Err("is in a schema that cannot be read"))?;
        collect(&schema, Some(&[]), &mut found)?;
    }
    Ok(found)
}

/// `path` is how `schema` was reached, if that was through `properties` alone.
fn collect(
    schema: &Value,
    path: Option<&[String]>,
    found: &mut Vec<Parameter>,
) -> Result<(), &'static str> {
    if let Value::Array(schemas) = schema {
        return (schemas.iter()).try_for_each(|schema| collect(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match keyword.as_str() {
            ANNOTATION => {
                let path = path.filter(|path| !path.is_empty());
                let path = path.ok_or("is not on a plain property")?;
                let header = header_for(schema, value)?;
                if found.iter().any(|(other, _)| *other == header) {
                    return Err("is used twice");
                }
                found.push((header, path.into()));
            }
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                let path = path.filter(|_| keyword == "properties");
                for (name, schema) in value.as_object().into_iter().flatten() {
                    let path = path.map(|path| [path, std::slice::from_ref(name)].concat());
                    collect(schema, path.as_deref(), found)?;
                }
            }
            // These hold data, not schemas.
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn header_for(property: &Value, annotation: &Value) -> Result<HeaderName, &'static str> {
    let is_primitive =
        |kind: &Value| matches!(kind.as_str(), Some("string" | "integer" | "boolean"));
    let has_primitive_type = match &property["type"] {
        Value::Array(kinds) => {
            kinds.iter().any(is_primitive)
                && (kinds.iter()).all(|kind| is_primitive(kind) || kind == "null")
        }
        kind => is_primitive(kind),
    };
    if !has_primitive_type {
        return Err("is not on a string, an integer or a boolean");
    }
    let name = annotation.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    header.ok_or("is not a header's name")
}

/// `text` itself if a header can carry it, or else in the protocol's Base64 form.
fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text = match is_plain {
        true => text.into(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)),
    };
    HeaderValue::try_from(text).expect("it is printable ASCII")
}
