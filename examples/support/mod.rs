//! A tiny MCP server, so that the examples run with nothing installed.

use serde_json::{Value, json};

/// The argument that makes an example this server.
pub const SERVE: &str = "serve";

/// If the example was started with [`SERVE`], serves standard input and exits.
pub fn serve_if_asked() {
    if std::env::args().nth(1).as_deref() != Some(SERVE) {
        return;
    }
    let lines = std::io::stdin().lines().map_while(Result::ok);
    lines
        .filter_map(|line| answer(&line))
        .for_each(|reply| println!("{reply}"));
    std::process::exit(0);
}

/// The reply to one line, if it is a request.
pub fn answer(line: &str) -> Option<String> {
    let request: Value = serde_json::from_str(line).ok()?;
    let result = match request["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "greeter", "version": "1"},
        }),
        "tools/list" => json!({"tools": [{"name": "greet", "inputSchema": {"type": "object"}}]}),
        "tools/call" => {
            let text = format!("hello from process {}", std::process::id());
            json!({"content": [{"type": "text", "text": text}]})
        }
        _ => json!({}),
    };
    Some(json!({"jsonrpc": "2.0", "id": request.get("id")?, "result": result}).to_string())
}
