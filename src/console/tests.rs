//! The table at several widths, and the arithmetic of the estimate.

use insta::assert_snapshot;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

use super::{Overview, table, text};
use crate::usage::Usage;

const MB: u64 = 1_000_000;

fn usage(megabytes: u64) -> Usage {
    Usage {
        processes: 3,
        bytes: megabytes * MB,
        copy_bytes: megabytes * MB * 3 / 4,
    }
}

/// A server whose entries each have a state, sessions, calls, and whether they are shared.
fn server(entries: &[(&str, usize, u64, bool)], differ_in: &[&str], last_pid: &mut u32) -> Value {
    let entry = |(index, &(state, refs, calls, pooled))| {
        *last_pid += 1;
        let pid = (!matches!(state, "parked" | "spawning")).then_some(*last_pid);
        let index: usize = index;
        json!({"entryIndex": index, "refs": refs, "status": "connected", "state": state,
            "generation": 0, "pooled": pooled, "pid": pid, "calls": calls})
    };
    let entries: Vec<_> = entries.iter().enumerate().map(entry).collect();
    json!({"status": "connected", "entryCount": entries.len(), "entrySummary": entries,
        "differIn": differ_in})
}

/// Each running server uses 80 MB, each parked one used 40 MB, and the pool uses 9 MB.
fn overview(servers: Value) -> Overview {
    let names = servers.as_object().unwrap().keys();
    let parked: Value = names.map(|name| (name, json!([[0, usage(40)]]))).collect();
    let status = json!({"total": 0, "subprocessCount": 0, "byName": servers,
        "daemon": {"pid": 4100, "version": "1.2.3"},
        "notes": {"uptimeMs": 4_000_000, "parked": parked}});
    let mut overview = Overview {
        status: serde_json::from_value(status).unwrap(),
        pool_bytes: 9 * MB,
        ..Overview::default()
    };
    let pids = overview.entries().filter_map(|(_, entry)| entry.pid);
    overview.trees = pids.map(|pid| (pid, usage(80))).collect();
    overview.status.pool.subprocess_count = overview.trees.len();
    overview.status.notes.shims = vec![1; overview.entries().map(|(_, e)| e.refs).sum()];
    overview
}

/// A pool with a server in each state, and names that are long, wide or hostile.
pub fn varied() -> Overview {
    let pid = &mut 4200;
    let mut refused = server(&[], &[], pid);
    refused["disabledReason"] = json!("budget");
    let unused = ("parked", 1, 0, false);
    overview(json!({
        "aws": server(&[("active", 3, 41, true), ("active", 1, 2, true)], &["AWS_PROFILE", "cwd"], pid),
        "browser": server(&[unused, ("active", 1, 17, false), unused, unused], &["TMUX_PANE"], pid),
        "evil\u{1b}[2J\n\t\u{202e}": server(&[("reconnecting", 2, 0, true)], &[], pid),
        "fetch": server(&[("draining", 0, 1234567, true)], &[], pid),
        "io.example/a-very-long-name-that-goes-on-and-on-and-on/staging":
            server(&[("spawning", 1, 0, true)], &[], pid),
        "memory": server(&[("parked", 4, 0, true)], &[], pid),
        "refused": refused,
        "日本語のサーバー名はとても長いです": server(&[("closing", 0, 3, true)], &[], pid),
    }))
}

/// A pool of `servers` servers with ten sessions each.
pub fn crowded(servers: usize) -> Overview {
    let pid = &mut 4200;
    let each = |n| {
        let server = server(&[("active", 10, 5, true)], &[], pid);
        (format!("server-{n:03}"), server)
    };
    overview((0..servers).map(each).collect())
}

fn page(overview: &Overview, width: usize) -> String {
    text::join(&table::page(overview, width), false)
}

#[test]
fn status_at_80_and_200_columns() {
    assert_snapshot!("status_80", page(&varied(), 80));
    assert_snapshot!("status_200", page(&varied(), 200));
}

#[test]
fn no_line_is_too_wide_or_acts_on_the_terminal() {
    let overview = varied();
    for width in 0..160 {
        for line in page(&overview, width).split('\n') {
            assert!(line.width() <= width, "{line:?} at {width} columns");
            assert!(!line.contains(char::is_control), "{line:?}");
        }
    }
    assert!(page(&overview, usize::MAX).contains("on-and-on-and-on/staging"));
}

#[test]
fn the_saving_counts_only_what_a_copy_would_add_and_subtracts_the_pool() {
    for (entries, megabytes) in [
        (&[("active", 1, 1, true)][..], 0),
        (&[("active", 4, 1, true)], 3 * 60),
        (&[("draining", 0, 1, true)], -80),
        (&[("spawning", 4, 0, true)], 0),
        (&[("parked", 4, 0, true)], 4 * 30),
        (&[("parked", 1, 0, false); 2], 2 * 30),
    ] {
        let overview = overview(json!({"s": server(entries, &[], &mut 1)}));
        let expected = (megabytes - 9) * MB as i64;
        assert_eq!(overview.saved_bytes(), expected, "{entries:?}");
        assert_eq!(page(&overview, 80).contains("Nothing saved"), expected < 0);
    }
}

#[test]
fn sizes_change_their_unit_where_rounding_would_add_a_digit() {
    let sizes = [
        0,
        9_940_000,
        9_960_000,
        999_400_000,
        999_600_000,
        -2_000_000,
    ];
    let expected = ["0 MB", "9.9 MB", "10 MB", "999 MB", "1.0 GB", "-2.0 MB"];
    assert_eq!(sizes.map(text::size), expected);
}
