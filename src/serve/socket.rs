//! A stream as hyper reads and writes it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use hyper::rt::ReadBufCursor;
use mcpool_driver::Stream;
use mcpool_driver::engine::Engine;
use mcpool_driver::io::{poll_read_with, with_first_slices};

/// Other tasks get a turn after this many bytes. hyper itself goes on for as long as the peer does.
const BYTES_IN_A_TURN: usize = 256 << 10;

const LARGE: usize = 16 << 10;

pub struct Socket {
    stream: Arc<dyn Stream>,
    moved: usize,
    engine: Engine,
    /// A response waits for the peer, and its memory is free only when that has read it or gone.
    is_stalled: bool,
    /// hyper keeps the buffers of a large message until the connection ends.
    has_grown: bool,
}

impl Socket {
    pub fn new(stream: Arc<dyn Stream>, engine: Engine) -> Self {
        Self {
            stream,
            moved: 0,
            engine,
            is_stalled: false,
            has_grown: false,
        }
    }

    fn set_stalled(&mut self, is_stalled: bool) {
        if std::mem::replace(&mut self.is_stalled, is_stalled) && !is_stalled {
            self.engine.note_freeing();
        }
    }

    fn in_turn(
        &mut self,
        context: &mut Context<'_>,
        transfer: impl FnOnce(&dyn Stream, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if self.moved >= BYTES_IN_A_TURN {
            self.moved = 0;
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let count = ready!(transfer(&*self.stream, context))?;
        self.moved += count;
        self.has_grown |= count >= LARGE;
        Poll::Ready(Ok(count))
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.has_grown || self.is_stalled {
            self.engine.note_freeing();
        }
    }
}

impl hyper::rt::Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.in_turn(context, |stream, context| {
            poll_read_with(stream, context, buffer.remaining(), |bytes| {
                buffer.put_slice(bytes);
                bytes.len()
            })
        });
        read.map_ok(drop)
    }
}

impl hyper::rt::Write for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = with_first_slices(slices.iter().map(|slice| &**slice), |first| {
            self.in_turn(context, |stream, context| stream.poll_write(context, first))
        });
        self.set_stalled(written.is_pending());
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The socket is closed when it is dropped, which is next.
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}
