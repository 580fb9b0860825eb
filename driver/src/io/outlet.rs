//! A queue that anyone may fill at once, and one task empties into a stream.

use std::future::poll_fn;
use std::io;
use std::mem::swap;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use super::{LARGE_TRANSFER, WriteQueue};
use crate::{Stream, lock};

/// The writing side of a connection.
///
/// The task that writes runs after the tasks that were ready with it, so all that they queued
/// goes out in one system call.
#[derive(Clone, Debug, Default)]
pub struct Outlet(Arc<Mutex<Shared>>);

#[derive(Debug, Default)]
struct Shared {
    queue: WriteQueue,
    /// Bytes that the writer has taken from the queue and not yet written.
    taken: usize,
    writer: Option<Waker>,
    is_closed: bool,
}

impl Outlet {
    /// Lets `fill` append to the queue, unless the outlet is closed.
    pub fn send(&self, fill: impl FnOnce(&mut WriteQueue)) {
        self.update(|shared| {
            if !shared.is_closed {
                fill(&mut shared.queue);
            }
        });
    }

    /// Makes [`pump`](Self::pump) end once it has written what it can without waiting.
    pub fn close(&self) {
        self.update(|shared| shared.is_closed = true);
    }

    fn update(&self, change: impl FnOnce(&mut Shared)) {
        let mut shared = lock(&self.0);
        change(&mut shared);
        let writer = shared.writer.take();
        drop(shared);
        writer.into_iter().for_each(Waker::wake);
    }

    /// How many bytes have not been written.
    pub fn backlog(&self) -> usize {
        let shared = lock(&self.0);
        shared.taken + shared.queue.len()
    }

    /// Writes to `stream` until the outlet is closed, and calls `progressed` after each write.
    pub async fn pump(&self, stream: &dyn Stream, mut progressed: impl FnMut()) -> io::Result<()> {
        let stop_if = |is_closed| match is_closed {
            true => Poll::Ready(Ok(())),
            false => Poll::Pending,
        };
        let mut taken = WriteQueue::default();
        let result = poll_fn(|context| {
            loop {
                let mut shared = lock(&self.0);
                if taken.is_empty() {
                    swap(&mut taken, &mut shared.queue);
                    shared.taken = taken.len();
                }
                let stop = stop_if(shared.is_closed);
                if taken.is_empty() {
                    shared.writer = Some(context.waker().clone());
                    return stop;
                }
                drop(shared);
                let written = taken.with_slices(|slices| stream.poll_write(context, slices))?;
                let mut shared = lock(&self.0);
                let Poll::Ready(count) = written else {
                    shared.writer = Some(context.waker().clone());
                    return stop_if(shared.is_closed);
                };
                shared.taken -= count;
                drop(shared);
                taken.advance(count);
                progressed();
                if count >= LARGE_TRANSFER && !taken.is_empty() && stop.is_pending() {
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            }
        })
        .await;
        *lock(&self.0) = Shared {
            is_closed: true,
            ..Shared::default()
        };
        result
    }
}
