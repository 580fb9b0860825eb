//! The loads, and what is measured under each.

use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll;

use crate::session::{PATIENCE, Session};
use crate::sides::Side;
use crate::support::Result;
use crate::support::echo::{MEGABYTE, Tool};
use crate::support::processes::{cpu_time, on_one_core, pss};
use crate::support::rounds::{Scenario, median_seconds, warm_up};
use crate::support::table::{Measure, Unit};

const CROWD: usize = 16;

/// Every scenario, in the order of the table.
pub const ALL: &[Scenario<Side>] = &[
    Scenario {
        measures: &[time("p50 round trip, 1 session")],
        run: |side, window| round_trip(side, window, Tool::Echo, ""),
    },
    Scenario {
        measures: &[time("p50 round trip, all on one core")],
        run: |side, window| on_one_core(|| round_trip(side, window, Tool::Echo, "")),
    },
    Scenario {
        measures: &[
            Measure {
                name: "calls/s, 16 sessions",
                unit: Unit::PerSecond,
            },
            time("CPU for a call, pool only"),
            Measure {
                name: "PSS, pool with 16 shims",
                unit: Unit::Bytes,
            },
        ],
        run: crowd,
    },
    Scenario {
        measures: &[time("1 MB result")],
        run: |side, window| round_trip(side, window, Tool::Large, ""),
    },
    Scenario {
        measures: &[time("1 MB request")],
        run: |side, window| round_trip(side, window, Tool::Echo, &MEGABYTE),
    },
    Scenario {
        measures: &[time("deep result, 4,095 objects")],
        run: |side, window| round_trip(side, window, Tool::Deep, ""),
    },
    Scenario {
        measures: &[time("start to tool list, server warm")],
        run: warm_start,
    },
];

const fn time(name: &'static str) -> Measure {
    Measure {
        name,
        unit: Unit::Seconds,
    }
}

fn round_trip(side: Side, window: Duration, tool: Tool, pad: &str) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut session = started.open()?;
    let median = median_seconds(window, || {
        let began = Instant::now();
        session.send(tool, pad)?;
        session.wait()?;
        Ok(began.elapsed())
    })?;
    started.expect_pooled()?;
    Ok(vec![median])
}

/// The direct pipe and the relay have no server to keep warm, so their times include its start.
fn warm_start(side: Side, window: Duration) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut holder = started.open()?;
    holder.send(Tool::Echo, "")?;
    holder.wait()?;
    let median = median_seconds(window, || {
        let began = Instant::now();
        let _session = started.open()?;
        Ok(began.elapsed())
    })?;
    started.expect_pooled()?;
    Ok(vec![median])
}

fn crowd(side: Side, window: Duration) -> Result<Vec<f64>> {
    let started = side.start()?;
    let mut sessions = (0..CROWD)
        .map(|_| started.open())
        .collect::<Result<Vec<_>>>()?;
    keep_busy(&mut sessions, warm_up(window))?;
    let pool = started.processes(&sessions)?;
    let (cpu_before, began) = (cpu_time(&pool)?, Instant::now());
    let calls = f64::from(keep_busy(&mut sessions, window)?);
    let elapsed = began.elapsed().as_secs_f64();
    let cpu = cpu_time(&pool)?
        .checked_sub(cpu_before)
        .ok_or("a thread exited during the run")?;
    Ok(vec![
        calls / elapsed,
        cpu.as_secs_f64() / calls,
        pss(&pool)? as f64,
    ])
}

/// Keeps one call open on each session, from a single thread, and counts the replies.
fn keep_busy(sessions: &mut [Session], window: Duration) -> Result<u32> {
    let ready = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    for (index, session) in (0..).zip(&mut *sessions) {
        epoll::add(
            &ready,
            &session.output,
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
