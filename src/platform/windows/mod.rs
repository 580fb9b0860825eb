//! What Windows does in its own way.

pub mod console;
pub mod files;
pub mod lock;
pub mod process;
pub mod rights;
pub mod socket;
pub mod stdio;
mod sys;
pub mod tcp;
