//! The test binary as an MCP server.
//!
//! | Tool | Effect and answer |
//! |---|---|
//! | `whoami` | its `pid`, `cwd`, `args` and `env` |
//! | `echo` | the arguments |
//! | `spawn` | starts a process that ignores the end of its input; that one's `pid` |
//! | `hold` | sends a progress notice, and never answers |
//! | `exit` | exits with [`EXIT_CODE`] |

use std::collections::BTreeMap;
use std::io::stdin;
use std::process::{Command, Stdio, exit};
use std::time::Duration;

use serde_json::{Value, json};

const SERVER: &str = "--be-a-server";
const LINGERER: &str = "--linger";

/// What the server prints on stderr when it starts.
pub const GREETING: &str = "the server is awake";
/// What the `exit` tool exits with.
pub const EXIT_CODE: i32 = 42;

/// The program and the argument that start a server. It ignores any that follow.
pub fn argv() -> [String; 2] {
    let program = std::env::current_exe().unwrap();
    [program.to_str().unwrap().into(), SERVER.into()]
}

/// Does not return if this process is a server, or was started by one.
pub fn take_role() {
    match std::env::args().nth(1).as_deref() {
        Some(SERVER) => serve(),
        // Longer than any test waits, and not for ever after one that has failed.
        Some(LINGERER) => std::thread::sleep(Duration::from_secs(120)),
        _ => return,
    }
    exit(0);
}

fn serve() {
    eprintln!("{GREETING}");
    for line in stdin().lines().map_while(Result::ok) {
        let request: Value = serde_json::from_str(&line).unwrap();
        let params = &request["params"];
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "specimen", "version": "1"},
            }),
            Some("tools/list") => {
                let tools = ["whoami", "echo", "spawn", "hold", "exit"];
                json!({"tools": tools.map(|name| json!({"name": name, "inputSchema": {}}))})
            }
            Some("tools/call") if params["name"] == "hold" => {
                let params =
                    json!({"progressToken": params["_meta"]["progressToken"], "progress": 1});
                let method = "notifications/progress";
                println!(
                    "{}",
                    json!({"jsonrpc": "2.0", "method": method, "params": params})
                );
                continue;
            }
            Some("tools/call") => json!({"content": [], "structuredContent": call(params)}),
            _ => json!({}),
        };
        println!(
            "{}",
            json!({"jsonrpc": "2.0", "id": request["id"], "result": result})
        );
    }
}

fn call(params: &Value) -> Value {
    match params["name"].as_str() {
        Some("whoami") => json!({
            "pid": std::process::id(),
            "cwd": std::env::current_dir().unwrap(),
            "args": std::env::args().skip(2).collect::<Vec<_>>(),
            "env": std::env::vars().collect::<BTreeMap<_, _>>(),
        }),
        Some("spawn") => {
            let mut command = Command::new(&argv()[0]);
            command.arg(LINGERER).stdin(Stdio::null());
            #[allow(clippy::zombie_processes, reason = "it is for the pool to end")]
            let child = command
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            json!({"pid": child.id()})
        }
        Some("exit") => exit(EXIT_CODE),
        _ => params["arguments"].clone(),
    }
}
