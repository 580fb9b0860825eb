//! The demo's own MCP server, so that the demo needs nothing installed.

use std::hint::black_box;
use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

pub(super) const PROTOCOL_VERSION: &str = "2025-11-25";
const OLDER_VERSIONS: [&str; 3] = ["2024-11-05", "2025-03-26", "2025-06-18"];

/// Stands in for the heap of a Node or Python server.
pub(super) const BALLAST_BYTES: usize = 40_000_000;

/// Serves one `echo` tool on stdio until its input ends, while holding the ballast.
pub fn serve() -> io::Result<()> {
    // Not zeros: the kernel would not give those any memory.
    let ballast = black_box(vec![0xa5_u8; BALLAST_BYTES]);
    let mut stdout = io::stdout().lock();
    for line in io::stdin().lock().split(b'\n') {
        if let Some(reply) = answer(&line?) {
            stdout.write_all(format!("{reply}\n").as_bytes())?;
        }
    }
    black_box(ballast);
    Ok(())
}

fn answer(line: &[u8]) -> Option<Value> {
    let Ok(request) = serde_json::from_slice::<Value>(line) else {
        return (!line.trim_ascii().is_empty()).then(|| error(&Value::Null, -32700, "Parse error"));
    };
    let (id, params) = (request.get("id")?, &request["params"]);
    let result = match request["method"].as_str()? {
        "initialize" => {
            let older = OLDER_VERSIONS
                .into_iter()
                .find(|v| params["protocolVersion"] == *v);
            json!({
                "protocolVersion": older.unwrap_or(PROTOCOL_VERSION),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "mcpool-demo", "version": env!("CARGO_PKG_VERSION")},
            })
        }
        "ping" => json!({}),
        "tools/list" => json!({"tools": [{
            "name": "echo",
            "description": "Returns the text that it is given.",
            "inputSchema": {
                "type": "object",
                "properties": {"text": {"type": "string"}},
                "required": ["text"],
            },
        }]}),
        "tools/call" => match (
            params["name"].as_str(),
            params["arguments"]["text"].as_str(),
        ) {
            (Some("echo"), Some(text)) => json!({"content": [{"type": "text", "text": text}]}),
            _ => {
                return Some(error(
                    id,
                    -32602,
                    "The only tool is `echo`, which takes a `text`",
                ));
            }
        },
        _ => return Some(method_not_found(id)),
    };
    Some(json!({"jsonrpc": "2.0", "id": id, "result": result}))
}

pub(super) fn method_not_found(id: &Value) -> Value {
    error(id, -32601, "Method not found")
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_answered_and_notices_are_not() {
        let ask = |method: &str, params: Value| {
            answer(
                json!({"id": 1, "method": method, "params": params})
                    .to_string()
                    .as_bytes(),
            )
        };
        let hello = ask("initialize", json!({"protocolVersion": "2099-01-01"})).unwrap();
        assert_eq!(hello["result"]["protocolVersion"], PROTOCOL_VERSION);
        let echo = ask(
            "tools/call",
            json!({"name": "echo", "arguments": {"text": "hi"}}),
        );
        assert_eq!(echo.unwrap()["result"]["content"][0]["text"], "hi");
        assert_eq!(ask("other", json!({})).unwrap()["error"]["code"], -32601);
        assert_eq!(answer(b"{").unwrap()["error"]["code"], -32700);
        assert_eq!(answer(br#"{"method":"notifications/initialized"}"#), None);
    }
}
