//! Waiting with a limit.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future::or;

use crate::Runtime;

/// Waiting, on the host's runtime.
#[derive(Clone)]
pub(crate) struct Clock(pub Arc<dyn Runtime>);

impl Clock {
    pub fn now(&self) -> Instant {
        self.0.now()
    }

    /// The output of `future`, if it comes by `deadline`.
    pub async fn until<T>(&self, deadline: Instant, future: impl Future<Output = T>) -> Option<T> {
        or(async { Some(future.await) }, async {
            self.0.sleep_until(deadline).await;
            None
        })
        .await
    }

    /// The output of `future`, if it comes within `limit`.
    pub async fn within<T>(&self, limit: Duration, future: impl Future<Output = T>) -> Option<T> {
        self.until(self.now() + limit, future).await
    }
}
