//! The loads that every kind of session is put under.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use super::Result;
use super::echo::Tool;
use super::processes::{cpu_time, pss};
use super::rounds::{median_seconds, timed, warm_up};
use super::script::Script;
use super::table::{Measure, rate};

/// How many sessions make a crowd.
pub const CROWD: usize = 16;

/// The first of the values that [`crowd`] gives.
pub const THROUGHPUT: Measure = rate("calls/s, 16 sessions");

/// How long a side gets to give back the memory that it no longer needs.
pub const REST: Duration = Duration::from_secs(3);

/// How long a side may stay silent before the benchmark gives up on it.
pub const PATIENCE: Timespec = Timespec {
    tv_sec: 30,
    tv_nsec: 0,
};

/// A session with one call open at a time. Its descriptor is readable when a reply is coming.
pub trait Caller: AsFd {
    /// Sends the request that `write` makes, without waiting for its reply.
    fn post(&mut self, write: &dyn Fn(&mut Script) -> Result<&[u8]>) -> Result<()>;

    /// Waits for the next notification, which must be this one.
    fn hear(&mut self, notice: &str) -> Result<()>;

    /// Sends a call without waiting for its reply.
    fn send(&mut self, tool: Tool, pad: &str) -> Result<()> {
        self.post(&|script| script.call(tool, pad))
    }

    /// Makes a call.
    fn call(&mut self, tool: Tool, pad: &str) -> Result<()> {
        self.send(tool, pad)?;
        self.wait()
    }

    /// Makes a request whose result must begin with `result`.
    fn ask(&mut self, method: &str, params: &str, result: &'static str) -> Result<()> {
        self.post(&|script| script.ask(method, params, result))?;
        self.wait()
    }

    /// Reads once, and tells whether that completed the reply, which it checks.
    fn receive(&mut self) -> Result<bool>;

    /// Waits for the reply to the open request.
    fn wait(&mut self) -> Result<()> {
        loop {
            if poll(
                &mut [PollFd::new(&self.as_fd(), PollFlags::IN)],
                Some(&PATIENCE),
            )? == 0
            {
                return Err("a request got no reply".into());
            }
            if self.receive()? {
                return Ok(());
            }
        }
    }
}

/// [`crowd`] or [`memory`].
pub type Measuring<C> = fn(&mut [C], &[u32], Duration) -> Result<Vec<f64>>;

/// The median time of a call, in seconds.
pub fn round_trip(
    session: &mut impl Caller,
    window: Duration,
    tool: Tool,
    pad: &str,
) -> Result<f64> {
    median_seconds(window, || timed(|| session.call(tool, pad)))
}

/// The PSS of the processes in `pool` under load: at once, and again after a rest.
pub fn memory(sessions: &mut [impl Caller], pool: &[u32], window: Duration) -> Result<Vec<f64>> {
    let weigh = |rest| {
        std::thread::sleep(rest);
        keep_busy(sessions, window)?;
        Ok(pss(pool)? as f64)
    };
    [Duration::ZERO, REST].into_iter().map(weigh).collect()
}

/// Calls a second, and the CPU for a call of the processes in `pool`.
pub fn crowd(sessions: &mut [impl Caller], pool: &[u32], window: Duration) -> Result<Vec<f64>> {
    keep_busy(sessions, warm_up(window))?;
    let (cpu_before, began) = (cpu_time(pool)?, Instant::now());
    let calls = f64::from(keep_busy(sessions, window)?);
    let elapsed = began.elapsed().as_secs_f64();
    let cpu = cpu_time(pool)?
        .checked_sub(cpu_before)
        .ok_or("a thread exited during the run")?;
    Ok(vec![calls / elapsed, cpu.as_secs_f64() / calls])
}

/// Keeps one call open on each session, from a single thread, and counts the replies.
pub fn keep_busy(sessions: &mut [impl Caller], window: Duration) -> Result<u32> {
    let ready = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (index, session) in (0..).zip(&mut *sessions) {
        epoll::add(
            &ready,
            &*session,
            epoll::EventData::new_u64(index),
            epoll::EventFlags::IN,
        )?;
        session.send(Tool::Echo, "")?;
    }
    let mut events = Vec::with_capacity(sessions.len());
    let (began, mut open, mut replies) = (Instant::now(), sessions.len(), 0);
    while open > 0 {
        if epoll::wait(&ready, spare_capacity(&mut events), Some(&PATIENCE))? == 0 {
            return Err(format!("{open} calls got no reply").into());
        }
        let more = began.elapsed() < window;
        for event in events.drain(..) {
            let session = &mut sessions[usize::try_from(event.data.u64())?];
            if session.receive()? {
                replies += 1;
                if more {
                    session.send(Tool::Echo, "")?;
                } else {
                    open -= 1;
                }
            }
        }
    }
    Ok(replies)
}
