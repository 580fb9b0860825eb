//! A stream on threads, since no reactor can watch an anonymous pipe or a console.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::windows::io::AsHandle;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

use super::sys;
use crate::process::Pipes;
use crate::{Runtime, Stream, lock};

/// The most that waits between a thread and its task, and the most that one call moves.
const CAPACITY: usize = 64 << 10;
/// How long what was written may take to leave once the stream is dropped.
const LINGER: Duration = Duration::from_secs(2);
/// A cancel misses a thread that has not yet begun its call, so it is repeated this often.
const CANCEL_INTERVAL: Duration = Duration::from_millis(5);

/// A stream that works on any runtime, from a blocking reader, a blocking writer or both.
///
/// Each gets a thread. Dropping the stream cancels the threads' calls and drops both, the writer
/// once it has written what it has accepted, or after 2 s. That works for pipes, consoles and files,
/// but not for sockets. The two must not share a handle, as Windows lets its calls take turns.
pub fn on_threads(
    reader: Option<Box<dyn Read + Send>>,
    writer: Option<Box<dyn Write + Send>>,
) -> io::Result<Arc<dyn Stream>> {
    let reader = reader.map(|it| Lane::start(Duration::ZERO, |shared| shared.fill_from(it)));
    let writer = writer.map(|it| Lane::start(LINGER, |shared| shared.empty_into(it)));
    Ok(Arc::new(Threads {
        reader: reader.transpose()?,
        writer: writer.transpose()?,
    }))
}

pub(crate) fn streams(pipes: Pipes, _: &dyn Runtime) -> io::Result<[Arc<dyn Stream>; 3]> {
    let reading = |pipe| on_threads(Some(Box::new(File::from(pipe))), None);
    let stdin = on_threads(None, Some(Box::new(File::from(pipes.stdin))))?;
    Ok([stdin, reading(pipes.stdout)?, reading(pipes.stderr)?])
}

struct Threads {
    reader: Option<Lane>,
    writer: Option<Lane>,
}

/// One direction, and its thread.
struct Lane {
    shared: Arc<Shared>,
    /// Until the drop.
    thread: Option<JoinHandle<()>>,
    linger: Duration,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    /// Wakes the thread.
    changed: Condvar,
}

#[derive(Default)]
struct State {
    bytes: VecDeque<u8>,
    /// How the thread ended.
    end: Option<io::Result<()>>,
    task: Option<Waker>,
    is_dropped: bool,
}

impl Stream for Threads {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_readable(context))?;
        let shared = Lane::shared(&self.reader)?;
        let count = lock(&shared.state).bytes.read(buffer);
        shared.changed.notify_one();
        Poll::Ready(count)
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut state = lock(&Lane::shared(&self.reader)?.state);
        if state.bytes.is_empty() {
            return state.poll_end(context);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let shared = Lane::shared(&self.writer)?;
        let mut state = lock(&shared.state);
        let before = state.bytes.len();
        if before == CAPACITY || state.end.is_some() {
            ready!(state.poll_end(context))?;
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        for buffer in buffers {
            let room = CAPACITY - state.bytes.len();
            state.bytes.extend(&buffer[..buffer.len().min(room)]);
        }
        shared.changed.notify_one();
        Poll::Ready(Ok(state.bytes.len() - before))
    }
}

impl State {
    fn poll_end(&mut self, context: &Context<'_>) -> Poll<io::Result<()>> {
        match &self.end {
            Some(Ok(())) => Poll::Ready(Ok(())),
            Some(Err(error)) => Poll::Ready(Err(io::Error::new(error.kind(), error.to_string()))),
            None => {
                self.task = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}

impl Shared {
    fn fill_from(&self, mut reader: impl Read) -> io::Result<()> {
        let mut buffer = vec![0; CAPACITY];
        while !self.wait_while(|state| !state.bytes.is_empty()).is_dropped {
            match reader.read(&mut buffer) {
                Ok(0) => break,
                Ok(count) => self.update(|state| state.bytes.extend(&buffer[..count])),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn empty_into(&self, mut writer: impl Write) -> io::Result<()> {
        let mut taken = VecDeque::new();
        while !self
            .wait_while(|state| state.bytes.is_empty())
            .bytes
            .is_empty()
        {
            self.update(|state| std::mem::swap(&mut state.bytes, &mut taken));
            writer.write_all(taken.make_contiguous())?;
            writer.flush()?;
            taken.clear();
        }
        Ok(())
    }

    /// Blocks while `is_idle`, but not once the stream is dropped.
    fn wait_while(&self, is_idle: fn(&State) -> bool) -> MutexGuard<'_, State> {
        let waits = |state: &mut State| !state.is_dropped && is_idle(state);
        (self.changed.wait_while(lock(&self.state), waits)).unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state, and wakes the task.
    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = lock(&self.state);
        change(&mut state);
        let task = state.task.take();
        drop(state);
        task.into_iter().for_each(Waker::wake);
    }
}

impl Lane {
    fn start(
        linger: Duration,
        work: impl FnOnce(&Shared) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let theirs = Arc::clone(&shared);
        let thread = Builder::new().name("mcpool-pipe".into()).spawn(move || {
            let end = work(&theirs);
            theirs.update(|state| state.end = Some(end));
        })?;
        Ok(Self {
            shared,
            thread: Some(thread),
            linger,
        })
    }

    fn shared(lane: &Option<Self>) -> io::Result<&Shared> {
        let one_way =
            || io::Error::new(ErrorKind::Unsupported, "the stream goes the other way only");
        Ok(&lane.as_ref().ok_or_else(one_way)?.shared)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        lock(&self.shared.state).is_dropped = true;
        self.shared.changed.notify_one();
        let Some(thread) = self.thread.take().filter(|thread| !thread.is_finished()) else {
            return;
        };
        let mut patience = self.linger;
        let stop = move || {
            while !sys::wait(thread.as_handle(), Some(patience)) {
                sys::cancel_call(thread.as_handle());
                patience = CANCEL_INTERVAL;
            }
        };
        if let Err(error) = Builder::new().name("mcpool-cancel".into()).spawn(stop) {
            tracing::warn!(%error, "a pipe stays open until its other end closes");
        }
    }
}
