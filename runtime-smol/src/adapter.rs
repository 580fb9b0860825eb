//! The driver's runtime trait, on smol.

use std::sync::Arc;
use std::time::Instant;
#[cfg(unix)]
use std::{io, os::fd::OwnedFd};

use mcpool_driver::{Runtime, Task};
use smol::{Executor, Timer};

/// Runs a pool on smol.
#[derive(Clone, Debug)]
pub struct SmolRuntime {
    executor: Option<Arc<Executor<'static>>>,
}

impl SmolRuntime {
    /// Uses smol's global executor, which has a thread of its own.
    pub fn global() -> Self {
        Self { executor: None }
    }

    /// Uses `executor`, which the host must keep running.
    pub fn on(executor: Arc<Executor<'static>>) -> Self {
        Self {
            executor: Some(executor),
        }
    }
}

impl Runtime for SmolRuntime {
    fn spawn(&self, task: Task) {
        match &self.executor {
            Some(executor) => executor.spawn(task).detach(),
            None => smol::spawn(task).detach(),
        }
    }

    fn sleep_until(&self, deadline: Instant) -> Task {
        Box::pin(async move {
            Timer::at(deadline).await;
        })
    }

    #[cfg(unix)]
    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn mcpool_driver::Stream>> {
        Ok(Arc::new(crate::stream::SmolStream::new(descriptor)?))
    }
}
