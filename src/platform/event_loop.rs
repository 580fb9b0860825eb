//! Runs smol's executor on smol's own reactor.

use std::io;
use std::sync::Arc;

use mcpool_driver::Runtime;
use mcpool_smol::SmolRuntime;
use smol::Executor;

/// A runtime for the one thread that calls [`run`](Self::run).
pub struct EventLoop(Arc<Executor<'static>>);

impl EventLoop {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::default()))
    }

    pub fn executor(&self) -> &Arc<Executor<'static>> {
        &self.0
    }

    pub fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(SmolRuntime::on(self.0.clone()))
    }

    /// Runs all tasks until `main` has ended.
    pub fn run(&self, main: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        // As a task, since the future that `run` is given is polled at every wake-up.
        smol::block_on(self.0.run(self.0.spawn(main)));
        Ok(())
    }
}
