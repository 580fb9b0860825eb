//! The console.

use ratatui::crossterm::{ansi_support, terminal};

/// Its width, if it says.
pub fn columns() -> Option<u16> {
    terminal::size().ok().map(|(columns, _)| columns)
}

/// Readies it for escape sequences, and says whether that worked.
pub fn enable_escapes() -> bool {
    ansi_support::supports_ansi()
}
