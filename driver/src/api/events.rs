//! Streams of events, where a slow or dead subscriber harms no other.

use std::borrow::Cow;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use async_channel::{Receiver, Sender, bounded};
use futures_lite::Stream;
use mcpool_core::message::Message;

/// How many events wait for one subscriber.
pub(super) const CAPACITY: usize = 1024;

/// A stream of events. It keeps the latest 1024 that have not been read.
#[must_use = "a stream does nothing unless it is read"]
pub struct Events<T> {
    receiver: Pin<Box<Receiver<T>>>,
    missed: Arc<AtomicU64>,
}

impl<T> Events<T> {
    /// The next event, or `None` when there will be no more. Dropping the future loses nothing.
    pub async fn recv(&mut self) -> Option<T> {
        self.receiver.recv().await.ok()
    }

    /// The next event, if one is waiting.
    pub fn try_recv(&mut self) -> Option<T> {
        self.receiver.try_recv().ok()
    }

    /// How many events were dropped because they were not read in time.
    pub fn missed(&self) -> u64 {
        self.missed.load(Ordering::Relaxed)
    }
}

impl<T> Stream for Events<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<T>> {
        self.receiver.as_mut().poll_next(context)
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Events").finish_non_exhaustive()
    }
}

/// The sending ends. Dropping them ends the streams.
pub(super) struct Subscribers<T>(Vec<(Sender<T>, Arc<AtomicU64>)>);

impl<T> Default for Subscribers<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone> Subscribers<T> {
    pub(super) fn subscribe(&mut self) -> Events<T> {
        let ((sender, receiver), missed) = (bounded(CAPACITY), Arc::<AtomicU64>::default());
        self.0.retain(|(sender, _)| !sender.is_closed());
        self.0.push((sender, missed.clone()));
        Events {
            receiver: Box::pin(receiver),
            missed,
        }
    }

    pub(super) fn send(&mut self, event: &T) {
        self.0.retain(|(sender, missed)| {
            let sent = sender.force_send(event.clone());
            if let Ok(Some(_oldest)) = &sent {
                missed.fetch_add(1, Ordering::Relaxed);
            }
            sent.is_ok()
        });
    }
}

/// A server's notification for one lease.
#[derive(Clone)]
pub struct Notification(pub(super) Message);

impl Notification {
    /// Its method, such as `notifications/tools/list_changed`.
    pub fn method(&self) -> Cow<'_, str> {
        self.0.method()
    }

    /// Its `params`, as the JSON that the server wrote.
    pub fn params(&self) -> Option<&str> {
        Some(self.0.body()).filter(|params| !params.is_empty())
    }
}

impl fmt::Debug for Notification {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = formatter.debug_tuple("Notification");
        shown.field(&self.method()).finish_non_exhaustive()
    }
}
