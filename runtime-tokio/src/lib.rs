#![doc = include_str!("../README.md")]

mod adapter;
#[cfg(unix)]
mod stream;

pub use adapter::TokioRuntime;
pub use mcpool_driver::api::*;

/// Begins a pool on the caller's tokio runtime, which needs I/O and time enabled.
///
/// # Panics
///
/// Outside a tokio runtime. There, give [`TokioRuntime::on`] to [`Builder::new`].
#[track_caller]
pub fn builder() -> Builder {
    Builder::new(TokioRuntime::current())
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
