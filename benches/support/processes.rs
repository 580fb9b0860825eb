//! What processes cost, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::{Result, echo};

/// These processes and all their descendants, less the echo servers.
pub fn without_servers(roots: &[u32]) -> Result<Vec<u32>> {
    let parents: Vec<(u32, u32)> = fs::read_dir("/proc")?
        .filter_map(|entry| {
            let pid = entry.ok()?.file_name().to_str()?.parse().ok()?;
            Some((pid, field(pid, "status", "PPid:").ok()?.try_into().ok()?))
        })
        .collect();
    let (mut found, mut pending) = (Vec::new(), roots.to_vec());
    while let Some(pid) = pending.pop() {
        let arguments = fs::read_to_string(format!("/proc/{pid}/cmdline"))?;
        let is_server = arguments.split('\0').nth(1) == Some(echo::ROLE);
        let has_exited = arguments.is_empty();
        if !is_server && !has_exited && !found.contains(&pid) {
            found.push(pid);
            pending.extend(
                parents
                    .iter()
                    .filter(|(_, parent)| *parent == pid)
                    .map(|(child, _)| child),
            );
        }
    }
    Ok(found)
}

/// Time on a core so far, over all live threads. Unlike `stat`, this is not rounded to ticks.
pub fn cpu_time(pids: &[u32]) -> Result<Duration> {
    let mut nanoseconds = 0;
    for pid in pids {
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            let line = fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += line.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
    }
    Ok(Duration::from_nanos(nanoseconds))
}

/// Proportional set size in bytes: a shared page counts once, split among its users.
pub fn pss(pids: &[u32]) -> Result<u64> {
    pids.iter()
        .map(|&pid| Ok(field(pid, "smaps_rollup", "Pss:")? * 1024))
        .sum()
}

fn field(pid: u32, file: &str, label: &str) -> Result<u64> {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}"))?;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(value
        .ok_or_else(|| format!("/proc/{pid}/{file} has no {label}"))?
        .parse()?)
}

/// Runs `work`, and every process that it starts, on one core.
pub fn on_one_core<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let allowed = sched_getaffinity(None)?;
    let mut one = CpuSet::new();
    one.set(
        (0..CpuSet::MAX_CPU)
            .find(|&cpu| allowed.is_set(cpu))
            .ok_or("no core is allowed")?,
    );
    sched_setaffinity(None, &one)?;
    let outcome = work();
    sched_setaffinity(None, &allowed)?;
    outcome
}
