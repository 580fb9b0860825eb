//! Share MCP server connections among sessions, on tokio.
