//! Reads streams through one buffer for each thread, so an idle connection holds none.

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::ops::ControlFlow;
use std::task::{Context, Poll};

use futures_lite::future::yield_now;

use super::LARGE_TRANSFER;
use crate::Stream;

const BUFFER: usize = 256 << 10;

thread_local! {
    static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

/// Reads once, at most `limit` bytes, and calls `take` with them. No bytes means the end.
pub fn poll_read_with<T>(
    stream: &dyn Stream,
    context: &mut Context<'_>,
    limit: usize,
    take: impl FnOnce(&[u8]) -> T,
) -> Poll<io::Result<T>> {
    let mut buffer = SCRATCH.take();
    if buffer.is_empty() {
        buffer = vec![0; BUFFER];
    }
    let read = stream.poll_read(context, &mut buffer[..limit.min(BUFFER)]);
    let taken = read.map_ok(|count| take(&buffer[..count]));
    SCRATCH.set(buffer);
    taken
}

/// Calls `take` with the bytes of each read, until the stream ends or `take` breaks.
pub async fn read_chunks(
    stream: &dyn Stream,
    mut take: impl FnMut(&[u8]) -> ControlFlow<()>,
) -> io::Result<()> {
    loop {
        let next = poll_fn(|context| {
            poll_read_with(stream, context, BUFFER, |bytes| match bytes.len() {
                0 => None,
                count => take(bytes).continue_value().map(|()| count),
            })
        });
        match next.await? {
            None => return Ok(()),
            Some(LARGE_TRANSFER..) => yield_now().await,
            Some(_) => {}
        }
    }
}
