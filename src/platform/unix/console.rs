//! The terminal.

use ratatui::crossterm::terminal::window_size;

/// Its width, if it says.
pub fn columns() -> Option<u16> {
    // Not `size`, which runs `tput` when the terminal does not say.
    window_size().ok().map(|size| size.columns)
}

/// Readies it for escape sequences, and says whether that worked. Here it always is ready.
pub fn enable_escapes() -> bool {
    true
}
