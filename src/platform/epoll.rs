//! Runs smol's executor on an edge-triggered `epoll`.
//!
//! smol's own reactor arms a descriptor, its timer and its alarm again for every event, which is
//! more system calls than a forwarded call itself makes. It also looks for input only after 200
//! tasks, however long they take. Timers and listeners are rare, and stay with it.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use mcpool_driver::{Runtime, Stream, Task, lock};
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::{Errno, retry_on_intr};
use smol::{Executor, Timer};

/// How long tasks run before input is looked for again.
const TURN: Duration = Duration::from_micros(200);
const AT_ONCE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 0,
};
const READING: EventFlags = EventFlags::IN
    .union(EventFlags::RDHUP)
    .union(EventFlags::ET);
const ENDED: EventFlags = EventFlags::HUP
    .union(EventFlags::RDHUP)
    .union(EventFlags::ERR);

/// A runtime for the one thread that calls [`run`](Self::run).
#[derive(Clone)]
pub struct EventLoop {
    executor: Arc<Executor<'static>>,
    reactor: Arc<Reactor>,
}

struct Reactor {
    epoll: OwnedFd,
    /// Lets other threads end a wait.
    alarm: OwnedFd,
    is_waiting: AtomicBool,
    sources: Mutex<HashMap<u64, Arc<Mutex<Readiness>>>>,
}

#[derive(Default)]
struct Readiness {
    /// All input has been read, and no event has come since.
    is_drained: bool,
    /// The end may have come with the last data, and gets no event of its own.
    has_ended: bool,
    /// Only while it is full. Otherwise each read by the peer would be an event.
    watches_room: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

impl EventLoop {
    pub fn new() -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let alarm = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        epoll::add(&epoll, &alarm, key(&alarm), READING)?;
        let reactor = Reactor {
            epoll,
            alarm,
            is_waiting: AtomicBool::new(false),
            sources: Mutex::default(),
        };
        Ok(Self {
            executor: Arc::default(),
            reactor: Arc::new(reactor),
        })
    }

    pub fn executor(&self) -> &Arc<Executor<'static>> {
        &self.executor
    }

    pub fn runtime(&self) -> Arc<dyn Runtime> {
        Arc::new(self.clone())
    }

    /// Runs all tasks until `main` has ended.
    #[inline(never)] // So that `hot.ld` can name it.
    pub fn run(&self, main: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
        let main = self.executor.spawn(main);
        let waker = Waker::from(self.reactor.clone());
        let mut events = Vec::with_capacity(256);
        loop {
            let began = Instant::now();
            while self.executor.try_tick() && began.elapsed() < TURN {}
            if main.is_finished() {
                return Ok(());
            }
            // Pending, it has the waker called when another thread makes a task ready.
            let next = pin!(self.executor.tick());
            self.reactor.is_waiting.store(true, SeqCst);
            let is_busy = next.poll(&mut Context::from_waker(&waker)).is_ready();
            let timeout = is_busy.then_some(&AT_ONCE);
            retry_on_intr(|| {
                epoll::wait(&self.reactor.epoll, spare_capacity(&mut events), timeout)
            })?;
            self.reactor.is_waiting.store(false, SeqCst);
            events.drain(..).for_each(|event| self.reactor.note(event));
        }
    }
}

impl Runtime for EventLoop {
    fn spawn(&self, task: Task) {
        self.executor.spawn(task).detach();
    }

    fn sleep_until(&self, deadline: Instant) -> Task {
        Box::pin(async move { _ = Timer::at(deadline).await })
    }

    fn adopt(&self, descriptor: OwnedFd) -> io::Result<Arc<dyn Stream>> {
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        epoll::add(&self.reactor.epoll, &descriptor, key(&descriptor), READING)?;
        let readiness = Arc::<Mutex<Readiness>>::default();
        lock(&self.reactor.sources).insert(key(&descriptor).u64(), readiness.clone());
        Ok(Arc::new(Source {
            descriptor,
            readiness,
            reactor: self.reactor.clone(),
        }))
    }
}

impl Reactor {
    fn note(&self, epoll::Event { flags, data, .. }: epoll::Event) {
        let sources = lock(&self.sources);
        let Some(mut readiness) = sources.get(&data.u64()).map(|source| lock(source)) else {
            return;
        };
        readiness.has_ended |= flags.intersects(ENDED);
        if flags.intersects(EventFlags::IN | ENDED) {
            readiness.is_drained = false;
            readiness.reader.take().into_iter().for_each(Waker::wake);
        }
        if flags.intersects(EventFlags::OUT | ENDED) {
            readiness.writer.take().into_iter().for_each(Waker::wake);
        }
    }
}

impl Wake for Reactor {
    fn wake(self: Arc<Self>) {
        if self.is_waiting.swap(false, SeqCst) {
            // It fails only when its 64-bit count is full.
            let _ = rustix::io::write(&self.alarm, &1_u64.to_ne_bytes());
        }
    }
}

/// Its readiness stays locked across a system call, so no event falls between the two.
struct Source {
    descriptor: OwnedFd,
    readiness: Arc<Mutex<Readiness>>,
    reactor: Arc<Reactor>,
}

impl Readiness {
    fn await_input<T>(&mut self, context: &Context<'_>) -> Poll<T> {
        self.is_drained = true;
        self.reader = Some(context.waker().clone());
        Poll::Pending
    }
}

impl Stream for Source {
    fn poll_read(&self, context: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut readiness = lock(&self.readiness);
        let count = match readiness.is_drained {
            true => Err(Errno::AGAIN),
            false => retry_on_intr(|| rustix::io::read(&self.descriptor, &mut *buffer)),
        };
        if count == Err(Errno::AGAIN) {
            return readiness.await_input(context);
        }
        let count = count?;
        readiness.is_drained = (1..buffer.len()).contains(&count) && !readiness.has_ended;
        Poll::Ready(Ok(count))
    }

    fn poll_readable(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let mut readiness = lock(&self.readiness);
        let mut asked = [PollFd::new(&self.descriptor, PollFlags::IN)];
        match retry_on_intr(|| poll(&mut asked, Some(&AT_ONCE)))? {
            0 => readiness.await_input(context),
            _ => Poll::Ready(Ok(())),
        }
    }

    fn poll_write(
        &self,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut readiness = lock(&self.readiness);
        let count = retry_on_intr(|| rustix::io::writev(&self.descriptor, buffers));
        let is_full = count == Err(Errno::AGAIN);
        if std::mem::replace(&mut readiness.watches_room, is_full) != is_full {
            let flags = if is_full {
                READING | EventFlags::OUT
            } else {
                READING
            };
            epoll::modify(
                &self.reactor.epoll,
                &self.descriptor,
                key(&self.descriptor),
                flags,
            )?;
        }
        if is_full {
            readiness.writer = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(count?))
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        // Closing is not enough while a child or a duplicate still has the descriptor.
        let _ = epoll::delete(&self.reactor.epoll, &self.descriptor);
        let readiness = lock(&self.reactor.sources).remove(&key(&self.descriptor).u64());
        // After the lock, as dropping a waker can drop a task with sources of its own.
        drop(readiness);
    }
}

fn key(descriptor: &OwnedFd) -> EventData {
    EventData::new_u64(descriptor.as_raw_fd() as u64)
}
