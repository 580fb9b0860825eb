//! Share MCP server connections among sessions, on smol.

mod runtime;

pub use runtime::SmolRuntime;
