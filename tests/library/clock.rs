//! A runtime of the host's own: another one, with time that can jump forward.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use mcpool_smol::runtime::{Runtime, Task};
use smol::channel::{Sender, bounded};
use smol::future::FutureExt;

#[derive(Clone)]
pub struct Clock {
    runtime: Arc<dyn Runtime>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    ahead: Duration,
    /// Dropping one makes its sleep look at the time again.
    sleepers: Vec<Sender<()>>,
}

impl Clock {
    pub fn new(runtime: Arc<dyn Runtime>) -> Self {
        let state = Arc::default();
        Self { runtime, state }
    }

    pub fn advance(&self, by: Duration) {
        let mut state = self.state.lock().unwrap();
        state.ahead += by;
        state.sleepers.clear();
    }
}

impl Runtime for Clock {
    fn spawn(&self, task: Task) {
        self.runtime.spawn(task);
    }

    fn now(&self) -> Instant {
        self.runtime.now() + self.state.lock().unwrap().ahead
    }

    fn sleep_until(&self, deadline: Instant) -> Task {
        let clock = self.clone();
        Box::pin(async move {
            loop {
                let (sleeper, jump) = bounded(1);
                clock.state.lock().unwrap().sleepers.push(sleeper);
                let Some(left) = deadline.checked_duration_since(clock.now()) else {
                    return;
                };
                let sleep = clock.runtime.sleep_until(clock.runtime.now() + left);
                let jumped = async { jump.recv().await.unwrap_or_default() };
                sleep.or(jumped).await;
            }
        })
    }

    #[cfg(unix)]
    fn adopt(
        &self,
        descriptor: std::os::fd::OwnedFd,
    ) -> std::io::Result<Arc<dyn mcpool_smol::runtime::Stream>> {
        self.runtime.adopt(descriptor)
    }
}
