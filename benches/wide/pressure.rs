//! Many sessions, and sessions that take all that they can get.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::site::{Session, Side, Site, server};
use crate::support::Result;
use crate::support::echo::Tool;
use crate::support::http::TOKEN;
use crate::support::load::{self, CROWD, Caller, REST};
use crate::support::processes::pss;
use crate::support::programs::run_mcpool;
use crate::support::rounds::{median_seconds, timed};
use crate::support::script::Era;

/// A neighbour is timed for this many windows, so that it meets several bursts.
const LONGER: u32 = 5;
/// The pause between a neighbour's calls. Without it, the neighbour would be a load of its own.
const PAUSE: Duration = Duration::from_micros(500);

/// Every session keeps a call open. The CPU is that of the process that routes, and the PSS of all.
pub fn crowd(side: Side, window: Duration, sessions: usize, servers: usize) -> Result<Vec<f64>> {
    let (config, name) = (server("")?, |number| format!("echo{}", number % servers));
    let site = Site::start(
        side,
        &Value::from_iter((0..servers).map(|number| (name(number), config.clone()))),
    )?;
    let sessions = (0..sessions).map(|number| site.open(&name(number), Era::Handshake));
    let mut sessions = sessions.collect::<Result<Vec<_>>>()?;
    thread::sleep(REST);
    let cpu = load::crowd(&mut sessions, &[site.router(servers)?], window)?[1];
    let memory = pss(&site.processes(servers, &sessions)?)?;
    Ok(vec![
        cpu,
        memory as f64,
        median_seconds(window, || timed(|| status(&site)))?,
    ])
}

fn status(site: &Site) -> Result<()> {
    let Some(address) = site.address() else {
        return run_mcpool(site.home(), &["status"]).map(drop);
    };
    let (mut socket, mut response) = (TcpStream::connect(address)?, String::new());
    let head = format!(
        "GET /workspace/mcp HTTP/1.0\r\nhost: {address}\r\nauthorization: Bearer {TOKEN}\r\n\r\n"
    );
    socket.write_all(head.as_bytes())?;
    socket.read_to_string(&mut response)?;
    match response.split(' ').nth(1) {
        Some("200") => Ok(()),
        _ => Err(response.into()),
    }
}

pub fn huge_results(side: Side, window: Duration) -> Result<Vec<f64>> {
    let site = two_servers(side)?;
    let mut noisy = site.open_many(1, "noisy", Era::Handshake)?;
    let mut values = vec![load::round_trip(&mut noisy[0], window, Tool::Huge, "")?];
    // A pool of its own shows what the neighbour loses to the machine alone.
    for pool in [&site, &two_servers(side)?] {
        let mut neighbour = pool.open("quiet", Era::Handshake)?;
        values.extend(beside(&mut neighbour, window, || {
            noisy[0].call(Tool::Huge, "")
        })?);
    }
    thread::sleep(REST);
    values.push(pss(&site.processes(1, &noisy)?)? as f64);
    Ok(values)
}

/// A shim sends 10,000 calls at once. Over HTTP, each of 64 connections keeps one open.
pub fn flood(side: Side, window: Duration) -> Result<Vec<f64>> {
    let site = two_servers(side)?;
    let count = if side == Side::Shim { 1 } else { 4 * CROWD };
    let mut noisy = site.open_many(count, "noisy", Era::Handshake)?;
    let mut neighbour = site.open("quiet", Era::Handshake)?;
    site.router(2)?;
    beside(&mut neighbour, window, || match &mut noisy[..] {
        [Session::Shim(session)] => session.pipeline(10_000),
        sessions => load::keep_busy(sessions, window).map(drop),
    })
}

fn two_servers(side: Side) -> Result<Site> {
    Site::start(side, &json!({"noisy": server("")?, "quiet": server("")?}))
}

/// The 99th percentile and the slowest of a neighbour's calls, while `noise` is repeated.
fn beside(
    neighbour: &mut Session,
    window: Duration,
    mut noise: impl FnMut() -> Result<()> + Send,
) -> Result<Vec<f64>> {
    neighbour.call(Tool::Echo, "")?;
    let end = Instant::now() + window * LONGER;
    thread::scope(|scope| {
        let noisy = scope.spawn(move || {
            while Instant::now() < end {
                noise().map_err(|error| error.to_string())?;
            }
            Ok::<_, String>(())
        });
        let mut times = Vec::new();
        while times.is_empty() || !noisy.is_finished() {
            thread::sleep(PAUSE);
            times.push(timed(|| neighbour.call(Tool::Echo, ""))?.as_secs_f64());
        }
        noisy.join().map_err(|_| "the noisy session panicked")??;
        times.sort_by(f64::total_cmp);
        Ok(vec![times[times.len() * 99 / 100], times[times.len() - 1]])
    })
}
