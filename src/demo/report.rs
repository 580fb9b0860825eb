//! What the demo prints.

use std::fmt;
use std::time::Duration;

use super::server::BALLAST_BYTES;
use crate::platform::System;
use crate::sharing::Scope;

/// One side of the comparison, with all its sessions open.
pub(super) struct Measurement {
    /// Each session's time to its tool list, in order. There are at least two.
    pub starts: Vec<Duration>,
    pub servers: u64,
    pub processes: usize,
    /// Proportional set size, in bytes.
    pub memory: u64,
}

impl Measurement {
    fn cells(&self) -> [String; 5] {
        let mut further = self.starts[1..].to_vec();
        further.sort();
        let median = (further[(further.len() - 1) / 2] + further[further.len() / 2]) / 2;
        let millis = |time: Duration| format!("{:.1} ms", time.as_secs_f64() * 1e3);
        [
            self.servers.to_string(),
            self.processes.to_string(),
            format!("{:.1} MB", self.memory as f64 / 1e6),
            millis(self.starts[0]),
            millis(median),
        ]
    }
}

pub(super) struct Report {
    pub name: String,
    pub built_in: bool,
    pub scope: Scope,
    pub direct: Measurement,
    pub pooled: Measurement,
}

const ROWS: [&str; 5] = [
    "Copies of the server",
    "Processes in all",
    System::HERE.memory_heading(),
    "Start, first session",
    "Start, further ones (median)",
];

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = format!("{} sessions of {}", self.direct.starts.len(), self.name);
        writeln!(
            f,
            "\n{heading}\n{:28}{:>16}{:>16}",
            "", "without mcpool", "with mcpool"
        )?;
        let cells = self.direct.cells().into_iter().zip(self.pooled.cells());
        for (row, (direct, pooled)) in ROWS.iter().zip(cells) {
            writeln!(f, "{row:28}{direct:>16}{pooled:>16}")?;
        }
        writeln!(
            f,
            "\nA start runs from the spawn to the tool list, one session at a time, after one\n\
             unmeasured warm-up. With mcpool, the figures include the shims, the daemon and\n\
             its keepers. Containers and remote services are not counted."
        )?;
        if cfg!(debug_assertions) {
            writeln!(
                f,
                "This is a debug build: a release build is smaller and faster."
            )?;
        }
        if self.scope == Scope::Session {
            writeln!(
                f,
                "\nThis server holds conversation state, so each session keeps its own copy.\n\
                 To share it all the same, give `mcpool run` the flag `--scope project`."
            )?;
        }
        if self.built_in {
            writeln!(
                f,
                "\nThe built-in server fills and holds {} MB of ballast, to stand in for a Node or\n\
                 Python server. It adds no delay of its own. To measure a real server:\n\
                 \x20 mcpool demo -- npx -y @modelcontextprotocol/server-everything",
                BALLAST_BYTES / 1_000_000
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_start_is_apart_and_ballast_is_disclosed() {
        let side = || Measurement {
            starts: [900, 8, 1, 2, 4].map(Duration::from_millis).into(),
            servers: 1,
            processes: 7,
            memory: 2_500_000,
        };
        assert_eq!(side().cells(), ["1", "7", "2.5 MB", "900.0 ms", "3.0 ms"]);
        for built_in in [true, false] {
            let (name, scope) = ("s".into(), Scope::Project);
            let report = Report {
                name,
                built_in,
                scope,
                direct: side(),
                pooled: side(),
            };
            assert_eq!(report.to_string().contains("ballast"), built_in);
        }
    }
}
