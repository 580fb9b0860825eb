//! A scratch world for each test, and a scripted MCP client to put in it.

mod client;
mod launch;
mod terminal;
mod wire;
mod world;

use serde_json::{Value, json};

pub use client::Client;
pub use launch::Launch;
pub use terminal::Terminal;
pub use wire::Roots;
pub use world::{MCPOOL, NAME, World};

/// A JSON-RPC request.
pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

/// A JSON-RPC notification.
pub fn notice(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "method": method, "params": params})
}

/// The parameters of a `tools/call`.
pub fn tool(name: &str, arguments: Value) -> Value {
    json!({"name": name, "arguments": arguments})
}

/// The `name` of each item of a list.
pub fn names(list: &Value) -> Vec<String> {
    let items = list.as_array().expect("a list").iter();
    items
        .map(|item| item["name"].as_str().unwrap().into())
        .collect()
}

/// Asserts that `text` holds `part`, and shows both if not.
#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
