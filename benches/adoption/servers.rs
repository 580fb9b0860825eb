//! The six configured servers. `package.json` pins their versions.

/// One entry of a client's config, and a harmless call to it.
pub struct Server {
    pub name: &'static str,
    pub package: &'static str,
    pub arguments: &'static [&'static str],
    /// It holds a conversation's state, so the pool gives each caller a process.
    pub is_private: bool,
    /// The params of a `tools/call`.
    pub call: &'static str,
    /// The tool reports an error, though the call reaches it.
    pub call_fails: bool,
}

pub const SERVERS: &[Server] = &[
    Server {
        name: "files",
        package: "@modelcontextprotocol/server-filesystem",
        arguments: &["."],
        is_private: false,
        call: r#"{"name":"list_allowed_directories","arguments":{}}"#,
        call_fails: false,
    },
    Server {
        name: "memory",
        package: "@modelcontextprotocol/server-memory",
        arguments: &[],
        is_private: false,
        call: r#"{"name":"read_graph","arguments":{}}"#,
        call_fails: false,
    },
    Server {
        name: "everything",
        package: "@modelcontextprotocol/server-everything",
        arguments: &[],
        is_private: false,
        call: r#"{"name":"echo","arguments":{"message":"hello"}}"#,
        call_fails: false,
    },
    Server {
        name: "packages",
        package: "@modelcontextprotocol/server-filesystem",
        arguments: &["node_modules"],
        is_private: false,
        call: r#"{"name":"list_allowed_directories","arguments":{}}"#,
        call_fails: false,
    },
    Server {
        name: "thinking",
        package: "@modelcontextprotocol/server-sequential-thinking",
        arguments: &[],
        is_private: true,
        call: r#"{"name":"sequentialthinking","arguments":{"thought":"done","thoughtNumber":1,"totalThoughts":1,"nextThoughtNeeded":false}}"#,
        call_fails: false,
    },
    Server {
        name: "browser",
        package: "@playwright/mcp",
        // A browser would need a download, and would cost the same on both sides.
        arguments: &["--executable-path", "no-browser"],
        is_private: true,
        call: r#"{"name":"browser_close","arguments":{}}"#,
        call_fails: true,
    },
];
