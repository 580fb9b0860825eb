#![doc = include_str!("../README.md")]

mod adapter;
#[cfg(unix)]
mod stream;

pub use adapter::SmolRuntime;
pub use mcpool_driver::api::*;

/// Begins a pool on smol's global executor. For another executor, use [`Builder::new`].
pub fn builder() -> Builder {
    Builder::new(SmolRuntime::global())
}
