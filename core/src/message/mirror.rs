//! The parts of a request that the stateless era repeats in HTTP headers, for gateways to route by.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;

use serde_json::Value;

use super::{Message, json};

/// How the name of a header that repeats a tool's argument begins.
pub const PARAMETER_PREFIX: &str = "mcp-param-";
const ANNOTATION: &str = "x-mcp-header";
/// The limit on the tools whose headers are remembered.
const MAX_TOOLS: usize = 16_384;

/// The field of this method's params that `Mcp-Name` repeats.
pub fn named_by(method: &str) -> Option<&'static str> {
    match method {
        "tools/call" | "prompts/get" => Some("name"),
        "resources/read" => Some("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => Some("taskId"),
        _ => None,
    }
}

/// A header in lowercase, and the path of the argument that it repeats.
type Parameter = (String, Vec<String>);

/// The arguments that each tool of one server wants repeated.
#[derive(Clone, Debug, Default, Hash)]
pub struct Parameters(BTreeMap<String, Vec<Parameter>>);

impl Parameters {
    /// Takes in a tool's definition. The error names a tool whose annotations are invalid.
    pub fn learn(&mut self, tool: &str) -> Result<(), String> {
        let (Some(name), Some(schema)) = (
            json::get_string(tool, &["name"]),
            json::get(tool, &["inputSchema"]),
        ) else {
            return Ok(());
        };
        self.0.remove(&*name);
        let found = parameters(schema)
            .map_err(|why| format!("the tool {name:?}: an {ANNOTATION} {why}"))?;
        if !found.is_empty() && self.0.len() < MAX_TOOLS {
            self.0.insert(name.into(), found);
        }
        Ok(())
    }

    /// Takes in a result of `tools/list`. Most have no annotation, and are not parsed.
    pub(crate) fn learn_page(&mut self, page: &str) {
        if !self.0.is_empty() || page.contains(ANNOTATION) {
            let tools = json::get(page, &["tools"]).and_then(|tools| json::elements(tools).ok());
            for tool in tools.unwrap_or_default() {
                // A client leaves out a tool with invalid annotations.
                let _ = self.learn(tool);
            }
        }
    }

    /// Each header of the tool that `request` calls, with its text unless it must be absent.
    pub fn of(&self, request: &Message) -> impl Iterator<Item = (&str, Option<String>)> {
        let may_have_any = !self.0.is_empty() && request.method() == "tools/call";
        let name = may_have_any
            .then(|| request.get_string(&["name"]))
            .flatten();
        let parameters = name.and_then(|name| self.0.get(&*name));
        parameters.into_iter().flatten().map(|(header, path)| {
            let path = path.iter().map(String::as_str);
            let path: Vec<_> = ["arguments"].into_iter().chain(path).collect();
            (header.as_str(), request.get(&path).and_then(text_of))
        })
    }
}

/// A string, a boolean or a number, as a header has it.
fn text_of(json: &str) -> Option<String> {
    match serde_json::from_str(json).ok()? {
        Value::String(text) => Some(text),
        Value::Bool(truth) => Some(truth.to_string()),
        // Through a float, so that 42.0 and 4.2e1 are written as 42.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|float| float.to_string()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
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
                    let path = path.map(|path| [path, core::slice::from_ref(name)].concat());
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

fn header_for(property: &Value, annotation: &Value) -> Result<String, &'static str> {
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
    let is_token = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    let name = (annotation.as_str()).filter(|name| !name.is_empty() && name.bytes().all(is_token));
    let header = name.map(|name| format!("{PARAMETER_PREFIX}{}", name.to_ascii_lowercase()));
    header.ok_or("is not a header's name")
}
