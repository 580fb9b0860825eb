//! Turns a stream into messages, without keeping the thread from its other streams.

use std::future::poll_fn;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::vec::Drain;

use futures_lite::future::yield_now;
use mcpool_core::message::{Framer, Incoming, Line};

use super::{LARGE_TRANSFER, poll_read_with};
use crate::Stream;

/// Dense JSON of this size takes milliseconds to check.
const LONG_LINE: usize = 1 << 20;
/// Other tasks get a turn after this many lines.
const LINES_IN_A_TURN: usize = 128;

/// Reads a line: a long one on another thread, so that other sessions' calls go on meanwhile.
pub async fn parse(line: Line) -> Incoming {
    if line.size() < LONG_LINE {
        return line.parse();
    }
    // Not a pool of threads, which would keep one that wakes an idle host.
    let ((sender, parsed), copy) = (async_channel::bounded(1), line.clone());
    let _ = std::thread::Builder::new().spawn(move || sender.try_send(copy.parse()).is_ok());
    // The system may have had no thread to give.
    parsed.recv().await.unwrap_or_else(|_| line.parse())
}

/// Calls `take` with the messages of each read, until the stream ends. `is_behind` is set while
/// whole lines have been read and not yet taken.
///
/// An endless line is an error of the kind `InvalidData`, as nothing can follow it.
pub async fn read_lines(
    stream: &dyn Stream,
    max_bytes: usize,
    is_behind: &AtomicBool,
    mut take: impl FnMut(Drain<'_, Incoming>),
) -> io::Result<()> {
    let mut framer = Framer::new(max_bytes);
    let (mut lines, mut messages) = (Vec::new(), Vec::new());
    loop {
        let read = poll_fn(|context| {
            poll_read_with(stream, context, usize::MAX, |bytes| {
                framer.push(bytes, |line| lines.push(line));
                bytes.len()
            })
        })
        .await;
        let count = *read.as_ref().unwrap_or(&0);
        if count == 0 {
            framer.hang_up(|line| lines.push(line));
        }
        is_behind.store(!lines.is_empty(), Relaxed);
        for line in lines.drain(..) {
            messages.push(parse(line).await);
            if messages.len() == LINES_IN_A_TURN {
                take(messages.drain(..));
                yield_now().await;
            }
        }
        if !messages.is_empty() {
            take(messages.drain(..));
        }
        is_behind.store(false, Relaxed);
        lines.shrink_to(4);
        messages.shrink_to(4);
        if framer.is_endless() {
            let why = format!("a line that does not end, far over the limit of {max_bytes} bytes");
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
        match count {
            0 => return read.map(drop),
            LARGE_TRANSFER.. => yield_now().await,
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{IoSlice, Read};
    use std::sync::Mutex;
    use std::task::{Context, Poll};

    use super::*;

    struct Recording(Mutex<&'static [u8]>);

    impl Stream for Recording {
        fn poll_read(&self, _: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
            Poll::Ready(self.0.lock().unwrap().read(buffer))
        }

        fn poll_readable(&self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            Poll::Ready(Ok(()))
        }

        fn poll_write(&self, _: &mut Context<'_>, _: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
            unreachable!("it is only read")
        }
    }

    #[test]
    fn a_reply_that_the_end_of_the_stream_cuts_short_answers_no_call() {
        let text = "{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":\"a\n{\"jsonrpc\":\"2.0\",\"id\":2,\"result\":\"b";
        let (stream, is_behind) = (
            Recording(Mutex::new(text.as_bytes())),
            AtomicBool::new(false),
        );
        let mut ids = Vec::new();
        let read = read_lines(&stream, 1024, &is_behind, |lines| {
            ids.extend(lines.map(|line| match line {
                Incoming::Invalid(invalid) => invalid.id,
                valid => panic!("{valid:?}"),
            }));
        });
        futures_lite::future::block_on(read).unwrap();
        assert_eq!(ids, [Some(1.into()), None]);
    }
}
