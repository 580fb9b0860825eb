//! Share MCP server connections among sessions, on tokio.

mod runtime;

pub use runtime::TokioRuntime;
