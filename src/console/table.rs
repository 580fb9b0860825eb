//! Lays an [`Overview`] out for a terminal of some width.

use std::time::Duration;

use mcpool_core::Name;
use mcpool_core::pool::{DisabledReason, EntryState, EntrySummary, ServerSummary};
use unicode_width::UnicodeWidthStr;

use super::Overview;
use super::text::{Line, Tone, count, safe, shorten, size, wrap};

const HEADINGS: [&str; 10] = [
    "SERVER", "ENTRY", "STATE", "SESSIONS", "CALLS", "MEMORY", "SAVED", "SHARING", "PROCS", "PID",
];
const NAME: usize = 0;
const ENTRY: usize = 1;
const LEFT_ALIGNED: [&str; 3] = ["SERVER", "STATE", "SHARING"];
/// The columns that go when room is short, first to last.
const EXPENDABLE: [&str; 7] = [
    "PROCS", "SHARING", "PID", "SAVED", "CALLS", "MEMORY", "SESSIONS",
];
const GAP: usize = 2;
/// Columns go before names are cut shorter than this.
const READABLE_NAME: usize = 16;
/// How many of the differences between entries are named.
const NAMED_DIFFERENCES: usize = 12;

type Cells = [(Tone, String); HEADINGS.len()];

/// What a row stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub name: Name,
    /// The entries' indexes.
    pub entries: Vec<u32>,
}

/// The table of servers.
pub struct Table {
    pub heading: Line,
    /// Rows, and the remarks below them, which have no target.
    pub lines: Vec<(Option<Target>, Line)>,
}

/// All that `status` prints.
pub fn page(overview: &Overview, width: usize) -> Vec<Line> {
    let table = Table::new(overview, width);
    let mut lines = Vec::new();
    if !table.lines.is_empty() {
        lines.push(table.heading);
        lines.extend(table.lines.into_iter().map(|(_, line)| line));
        lines.push(Line::default());
    }
    lines.extend(summary(overview, width));
    lines
}

/// The totals.
pub fn summary(overview: &Overview, width: usize) -> Vec<Line> {
    let status = &overview.status;
    let Some(daemon) = &status.daemon else {
        let text = "No daemon is running. `mcpool run` starts one.";
        return wrap(Tone::Plain, "", text, width);
    };
    let parked = overview.entries().map(|(_, entry)| entry.state);
    let parked = parked.filter(|state| *state == EntryState::Parked).count();
    let used = format!(
        "{}; {} running, {parked} parked. Servers use {}, the pool {}.",
        count(status.notes.shims.len(), "session"),
        status.pool.subprocess_count,
        size(overview.servers_bytes() as i64),
        size(overview.pool_bytes as i64),
    );
    let (tone, saved) = match overview.saved_bytes() {
        saved @ 1.. => (
            Tone::Good,
            format!(
                "Saving about {}, compared with a copy for each session.",
                size(saved)
            ),
        ),
        saved => (
            Tone::Plain,
            format!("Nothing saved now: the pool costs about {}.", size(-saved)),
        ),
    };
    let uptime = match status.notes.uptime_ms / 1000 {
        seconds @ ..60 => seconds,
        seconds => seconds - seconds % 60,
    };
    let mut about = format!(
        "Daemon {}, process {}, up {}.",
        daemon.version,
        daemon.pid,
        humantime::format_duration(Duration::from_secs(uptime))
    );
    if let Some(budget) = &status.budget
        && let Some(limit) = budget.limit
    {
        about += &format!(" Budget: {} of {limit} names.", budget.reserved.len());
    }
    [(Tone::Plain, used), (tone, saved), (Tone::Faint, about)]
        .iter()
        .flat_map(|(tone, text)| wrap(*tone, "", text, width))
        .collect()
}

impl Table {
    /// No line of it is wider than `width`.
    pub fn new(overview: &Overview, width: usize) -> Self {
        let servers = &overview.status.pool.by_name;
        let rows: Vec<Vec<_>> = (servers.iter())
            .map(|(name, server)| {
                let row = |group: Vec<&EntrySummary>| {
                    let entries = group.iter().map(|entry| entry.entry_index).collect();
                    let cells = cells(overview, name, &group);
                    let name = name.clone();
                    (Target { name, entries }, cells)
                };
                groups(server).into_iter().map(row).collect()
            })
            .collect();
        let heading = HEADINGS.map(|text| (Tone::Strong, text.to_owned()));
        let mut widths = HEADINGS.map(str::len);
        for (_, cells) in rows.iter().flatten() {
            for (width, (_, text)) in widths.iter_mut().zip(cells) {
                *width = text.width().max(*width);
            }
        }
        if servers.values().all(|server| server.entry_count < 2) {
            widths[ENTRY] = 0;
        }
        fit(&mut widths, width);

        let mut lines = Vec::new();
        for (server, rows) in servers.values().zip(rows) {
            let line = |(target, cells)| (Some(target), lay_out(&cells, &widths));
            lines.extend(rows.into_iter().map(line));
            for remark in remarks(server) {
                let remark = wrap(Tone::Faint, "  └ ", &remark, width);
                lines.extend(remark.into_iter().map(|line| (None, line)));
            }
        }
        let heading = lay_out(&heading, &widths);
        Self { heading, lines }
    }
}

/// The entries of each row. A private server that nobody calls is parked once for each session,
/// and those share a row. So does a server with no entry.
fn groups(server: &ServerSummary) -> Vec<Vec<&EntrySummary>> {
    let is_unused = |entry: &&EntrySummary| !entry.pooled && entry.state == EntryState::Parked;
    let (unused, others): (Vec<_>, Vec<_>) = server.entry_summary.iter().partition(is_unused);
    let mut groups: Vec<_> = others.into_iter().map(|entry| vec![entry]).collect();
    if !unused.is_empty() || groups.is_empty() {
        groups.push(unused);
    }
    groups
}

fn cells(overview: &Overview, name: &Name, group: &[&EntrySummary]) -> Cells {
    let plain = |text: String| (Tone::Plain, text);
    let nothing = || (Tone::Faint, "-".to_owned());
    let Some(first) = group.first() else {
        let mut cells: Cells = std::array::from_fn(|_| nothing());
        (cells[NAME], cells[2]) = (plain(safe(name)), (Tone::Bad, "off".into()));
        return cells;
    };
    let costs: Vec<_> = group.iter().map(|e| overview.cost(name, e)).collect();
    let saved: i64 = costs.iter().map(|cost| cost.saved_bytes).sum();
    let state = match first.state {
        EntryState::Active => (Tone::Good, "active"),
        EntryState::Parked => (Tone::Resting, "parked"),
        EntryState::Spawning => (Tone::Warning, "starting"),
        EntryState::Reconnecting => (Tone::Warning, "restarting"),
        EntryState::Draining => (Tone::Faint, "idle"),
        _ => (Tone::Faint, "closing"),
    };
    [
        plain(safe(name)),
        plain(match group.len() {
            1 => first.entry_index.to_string(),
            several => format!("×{several}"),
        }),
        (state.0, state.1.into()),
        plain(group.iter().map(|e| e.refs).sum::<usize>().to_string()),
        plain(group.iter().map(|e| e.calls).sum::<u64>().to_string()),
        match (costs[0].running, costs[0].parked) {
            (Some(usage), _) => plain(size(usage.bytes as i64)),
            (_, Some(usage)) => (Tone::Faint, format!("({})", size(usage.bytes as i64))),
            _ => nothing(),
        },
        if saved == 0 {
            nothing()
        } else {
            plain(size(saved))
        },
        plain(if first.pooled { "shared" } else { "private" }.into()),
        (costs[0].running).map_or_else(nothing, |usage| plain(usage.processes.to_string())),
        first.pid.map_or_else(nothing, |pid| plain(pid.to_string())),
    ]
}

/// Why a server is not running, or why its entries are apart.
fn remarks(server: &ServerSummary) -> Vec<String> {
    let mut remarks = Vec::new();
    remarks.extend(server.disabled_reason.map(|reason| match reason {
        DisabledReason::Budget => "not started: the budget is full".to_owned(),
        DisabledReason::Config => "not started: its config disables it".to_owned(),
    }));
    let entries = &server.entry_summary;
    if entries.len() < 2 {
        return remarks;
    }
    let shared = entries.iter().filter(|entry| entry.pooled).count();
    if shared < entries.len() {
        let which = if shared == 0 { "they" } else { "some" };
        remarks.push(format!("{which} are private: one for each session"));
    }
    // Private entries would be apart even if they differed in nothing.
    if shared > 1 && !server.differ_in.is_empty() {
        let named = server.differ_in.iter().take(NAMED_DIFFERENCES);
        let mut text = named.map(String::as_str).collect::<Vec<_>>().join(", ");
        if let more @ 1.. = server.differ_in.len().saturating_sub(NAMED_DIFFERENCES) {
            text += &format!(" and {more} more");
        }
        remarks.push(format!("they differ in {text}"));
    }
    remarks
}

/// Narrows the columns to `room`. One that is left out gets a width of 0.
fn fit(widths: &mut [usize; HEADINGS.len()], room: usize) {
    let beside_name = |widths: &[usize]| -> usize {
        let shown = widths[NAME + 1..].iter().filter(|width| **width > 0);
        shown.map(|width| width + GAP).sum()
    };
    let wanted = widths[NAME].min(READABLE_NAME);
    for heading in EXPENDABLE {
        if beside_name(widths) + wanted > room
            && let Some(column) = HEADINGS.iter().position(|other| *other == heading)
        {
            widths[column] = 0;
        }
    }
    if beside_name(widths) + HEADINGS[NAME].len() > room {
        widths[NAME + 1..].fill(0);
    }
    widths[NAME] = widths[NAME].min(room - beside_name(widths));
}

fn lay_out(cells: &Cells, widths: &[usize; HEADINGS.len()]) -> Line {
    let mut pieces = Vec::new();
    for (column, (tone, text)) in cells.iter().enumerate() {
        let width = widths[column];
        if width == 0 {
            continue;
        }
        // Long names tend to differ at their ends.
        let text = shorten(text, width, width / 3);
        let padding = " ".repeat(width.saturating_sub(text.width()));
        let gap = " ".repeat(if column == NAME { 0 } else { GAP });
        pieces.push(match LEFT_ALIGNED.contains(&HEADINGS[column]) {
            true => (*tone, format!("{gap}{text}{padding}")),
            false => (*tone, format!("{gap}{padding}{text}")),
        });
    }
    Line(pieces)
}
