//! The process table, from `/proc`.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};

use rustix::io::Errno;

use crate::process::{Memory, ProcessInfo};

pub(crate) fn process_ids() -> io::Result<Vec<u32>> {
    let mut ids = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let name = entry?.file_name();
        ids.extend(name.to_str().and_then(|name| name.parse::<u32>().ok()));
    }
    Ok(ids)
}

pub(crate) fn read_process(pid: u32) -> io::Result<Option<ProcessInfo>> {
    // The fields that we need come well within this, and one read returns them.
    let mut line = [0; 1024];
    match File::open(format!("/proc/{pid}/stat")).and_then(|mut file| file.read(&mut line)) {
        Ok(length) => Ok(parse_stat(pid, &line[..length])),
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            Ok(None)
        }
        Err(error) if Errno::from_io_error(&error) == Some(Errno::SRCH) => Ok(None),
        Err(error) => Err(error),
    }
}

fn parse_stat(pid: u32, line: &[u8]) -> Option<ProcessInfo> {
    // The name before the last bracket may hold any bytes, brackets included.
    let after_name = line.rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<_> = str::from_utf8(after_name)
        .ok()?
        .split_whitespace()
        .take(20)
        .collect();
    let [state, ppid, group, session, .., threads, _, start_time] = *fields.first_chunk::<20>()?;
    Some(ProcessInfo {
        pid,
        ppid: ppid.parse().ok()?,
        group: group.parse().ok()?,
        session: session.parse().ok()?,
        start_time: start_time.parse().ok()?,
        // A process whose main thread alone has ended shows as `Z` too.
        zombie: matches!(state, "Z" | "X") && matches!(threads, "0" | "1"),
    })
}

pub(crate) fn read_memory(pid: u32) -> Option<Memory> {
    let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let bytes = |label| {
        let field = rollup.lines().find_map(|line| line.strip_prefix(label))?;
        Some(field.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
    };
    Some(Memory {
        proportional: bytes("Pss:")?,
        anonymous: bytes("Pss_Anon:").unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(state: &str, threads: u32) -> ProcessInfo {
        let rest = format!(" {state} 7 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 4242 1 2\n");
        parse_stat(5, &[b"5 (a) Z 1 (\xff)", rest.as_bytes()].concat()).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let expected = ProcessInfo {
            pid: 5,
            ppid: 7,
            group: 8,
            session: 9,
            start_time: 4242,
            zombie: false,
        };
        assert_eq!(parse("S", 1), expected);
    }

    #[test]
    fn a_process_runs_while_any_thread_does() {
        assert!(parse("Z", 1).zombie);
        assert!(!parse("Z", 2).zombie);
    }
}
