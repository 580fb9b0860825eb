//! A trace gives back what was recorded, and no text makes a replay panic.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use mcpool_core::hub::{self, Hub};
use mcpool_core::pool::record::{Record, Recorder};
use mcpool_core::pool::{Acquire, Event, Options, Pool, Standing, Status, Target};
use mcpool_core::{
    BudgetMode, BudgetPolicy, EntryId, KeyId, LeaseId, SessionId, SpawnId, Ticket, Time, Transport,
};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Saved by release 0.1. Never edit it: people have traces like it.
const VERSION_1: &str = include_str!("../data/version-1.trace");
const NAMES: [&str; 3] = ["a", "a::b key=1", "\"\n\u{1b}[2J\u{9b}\u{202e}é🦀\\"];

fn target() -> impl Strategy<Value = Target> {
    let timeout = option::of((0..9_000u64).prop_map(Duration::from_millis));
    (0..6usize, prop::bool::weighted(0.2), timeout).prop_map(|(key, private, start_timeout)| {
        Target {
            name: NAMES[key % 3].into(),
            key: KeyId(key as u64),
            transport: [Transport::Stdio, Transport::Http][key / 5],
            private,
            start_timeout,
        }
    })
}

fn acquire() -> impl Strategy<Value = Acquire> {
    let adopt = option::weighted(0.2, (1..9u64).prop_map(LeaseId));
    (1..9u64, 1..3u64, target(), adopt).prop_map(|(lease, session, target, adopt)| Acquire {
        lease: LeaseId(lease),
        session: SessionId(session),
        target,
        adopt,
    })
}

fn event() -> impl Strategy<Value = Event> {
    let status = select(
        &[
            Status::Connected,
            Status::Connected,
            Status::Lost,
            Status::Gone,
        ][..],
    );
    let standing = prop_oneof![
        Just(Standing::Unknown),
        Just(Standing::Disabled),
        target().prop_map(Standing::Configured)
    ];
    let restart = (select(&NAMES[..]), option::of(0..2u32), standing);
    prop_oneof![
        12 => (1..3u64).prop_map(|id| Event::OpenSession(SessionId(id))),
        2 => (1..3u64).prop_map(|id| Event::ReleaseSession(SessionId(id))),
        15 => acquire().prop_map(Event::Acquire),
        4 => acquire().prop_map(Event::AcquireParked),
        4 => (1..5u64).prop_map(|id| Event::Park(EntryId(id))),
        4 => vec(acquire(), 0..3).prop_map(Event::AcquireAll),
        8 => (1..9u64, any::<bool>()).prop_map(|(id, linger)| Event::Release { lease: LeaseId(id), linger }),
        2 => (1..5u64).prop_map(|id| Event::Retire(EntryId(id))),
        2 => (1..5u64).prop_map(|id| Event::Demand(EntryId(id))),
        50 => (1..8u64, status).prop_map(|(id, status)| Event::Status(SpawnId(id), status)),
        6 => restart.prop_map(|(name, index, standing)| Event::Restart { ticket: Ticket(1), name: name.into(), index, standing }),
        1 => Just(Event::Drain { ticket: Ticket(2), timeout: Duration::from_millis(1500) }),
        8 => Just(Event::Timer),
    ]
}

/// Events, each with the nanoseconds since the one before.
fn history() -> impl Strategy<Value = Vec<(u64, Event)>> {
    vec((0..900_000_000u64, event()), 0..80)
}

fn run(keep: usize, history: &[(u64, Event)]) -> (Pool, Record) {
    let mut pool = Pool::new(Options {
        budget: BudgetPolicy::new(Some(2), Some(BudgetMode::Enforce)).unwrap(),
        ..Options::default()
    });
    let (mut recorder, mut now, mut out) = (Recorder::new(keep), Time::ZERO, Vec::new());
    for (wait, event) in history {
        now = now + Duration::from_nanos(*wait);
        recorder.step(&mut pool, now, event.clone(), &mut out);
    }
    let record = recorder.record(&pool);
    (pool, record)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_trace_replays_to_the_live_pool(keep in 0..20usize, history in history()) {
        let (live, record) = run(keep, &history);
        let text = record.to_string();
        prop_assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}']), "{text:?}");
        let read = Record::parse(&text)?;
        prop_assert_eq!(read.steps(), record.steps());
        prop_assert!(read.steps().len() >= keep.min(history.len()));
        let replay = read.replay();
        prop_assert_eq!(replay.difference, None);
        // The hash covers the indexes, which a trace leaves out.
        let hasher = RandomState::new();
        prop_assert_eq!(hasher.hash_one(&replay.pool), hasher.hash_one(&live));
    }

    #[test]
    fn an_edited_trace_is_refused_at_a_line_or_replays(
        history in history(),
        place: Index,
        number in select(&["0", "1", "2", "3", "4294967295", "18446744073709551615", ""][..]),
    ) {
        let text = run(1, &history).1.to_string();
        let digits: Vec<_> = text.match_indices(|it: char| it.is_ascii_digit()).collect();
        let at = place.get(&digits).0;
        match Record::parse(&[&text[..at], number, &text[at + 1..]].concat()) {
            Ok(record) => {
                let replay = record.replay();
                prop_assert_eq!(replay.steps.len(), record.steps().len());
                let names = replay.pool.snapshot().by_name.into_values();
                let running = names.filter(|server| server.entry_count > 0).count();
                prop_assert_eq!(running, replay.pool.budget().reserved.len());
            }
            Err(error) => prop_assert!((1..=text.lines().count()).contains(&error.line)),
        }
    }
}

#[test]
fn a_version_1_trace_still_replays() {
    let replay = Record::parse(VERSION_1).unwrap().replay();
    assert_eq!(replay.difference, None, "{replay}");
    assert_eq!(replay.steps.len(), 26);
}

#[test]
fn damage_is_named_with_its_line() {
    for (from, to, line, problem) in [
        ("mcpool-trace 1", "{}", 1, "begins with `mcpool-trace 1`"),
        ("mcpool-trace 1", "mcpool-trace 2", 1, "is version 2"),
        ("\"trusted\":true", "\"trusted\":1", 2, "expected a boolean"),
        (
            "last-entry=3",
            "last-entry=18446744073709551615",
            3,
            "too large",
        ),
        ("last-entry=3", "last-entry=2", 11, "past `last-entry`"),
        ("last-spawn=3", "last-spawn=2", 11, "past `last-spawn`"),
        (
            "name=\"git\" next-index=2",
            "name=\"git\" next-index=1",
            10,
            "`next-index`",
        ),
        ("leases=[1,2]", "leases=[1,2,9]", 7, "no entry has lease 9"),
        (
            "leases=[1,2]",
            "leases=[1,2,3]",
            8,
            "lease 3 is listed twice",
        ),
        (
            "leases=[1,2]",
            "leases=[2]",
            9,
            "lease 1 is held twice, or by no session",
        ),
        (
            "\"key\":2",
            "\"key\":1",
            10,
            "two shared entries have key 1",
        ),
        (
            "3 connected spawn=3",
            "3 \u{1b}[2J",
            13,
            "`\\u001b[2J` is not an event",
        ),
        (
            "3 connected spawn=3",
            "3 connected 3",
            13,
            "expected `spawn=`",
        ),
        (
            "3 connected spawn=3",
            "3s connected spawn=3",
            13,
            "`3s` is not a time",
        ),
        ("3 connected spawn=3", "3 timer now", 13, "expected the end"),
        ("3 connected spawn=3", "", 14, "must follow the event"),
        ("\"close_at\":null", "\"close_at\":1", 9, "yet holds"),
        ("\"next\":", "\"nest\":", 10, "yet holds"),
    ] {
        let error = Record::parse(&VERSION_1.replacen(from, to, 1)).expect_err(to);
        assert!(
            error.line == line && error.problem.contains(problem),
            "{to}: {error}"
        );
    }
}

#[test]
fn a_replay_reports_the_first_command_that_differs() {
    let grant = "grant lease=3 entry=3";
    for (edited, recorded, replayed) in [
        ("  -> detach lease=3\n", Some("detach lease=3"), Some(grant)),
        ("", None, Some(grant)),
        (
            "-> grant lease=3 entry=3\n-> kill spawn=1\n",
            Some("kill spawn=1"),
            None,
        ),
    ] {
        let text = VERSION_1.replacen(&format!("  -> {grant}\n"), edited, 1);
        let found = Record::parse(&text).unwrap().replay().difference.unwrap();
        assert_eq!(
            (
                found.step,
                found.recorded.as_deref(),
                found.replayed.as_deref()
            ),
            (0, recorded, replayed)
        );
    }
}

#[test]
fn a_hub_keeps_a_bounded_record_and_none_unless_asked() {
    for (record_events, kept) in [(0, 0..=0), (100, 100..=200)] {
        let mut hub = Hub::new(hub::Options {
            record_events,
            ..hub::Options::default()
        });
        for session in (0..1234).map(SessionId) {
            hub.step(
                Time::ZERO,
                hub::Event::OpenSession(session),
                &mut Vec::new(),
            );
            hub.step(
                Time::ZERO,
                hub::Event::CloseSession(session),
                &mut Vec::new(),
            );
        }
        let record = Record::parse(&hub.trace()).unwrap();
        assert!(kept.contains(&record.steps().len()), "{record}");
    }
}
