//! A config's secrets appear in nothing that is shown, even if the server prints them.

use std::sync::Arc;
use std::time::Duration;

use mcpool_core::hub::{Command, Event, Hub, Open, Options, Role, Sharing};
use mcpool_core::message::Incoming;
use mcpool_core::{Cause, ClientId, Filter, Profile, ServerConfig, SessionId, SpawnId, Time};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

/// Each has `SECRET` in a place where people keep one.
const CONFIGS: [&str; 10] = [
    r#"{"command":"s","env":{"ANY":"SECRET"}}"#,
    r#"{"command":"s","env":{"PEM":"begin\nSECRET\nend"}}"#,
    r#"{"command":"s","env":{"DB":"pg://me:SECRET@db/x"}}"#,
    r#"{"command":"s","args":["--api-key","SECRET"]}"#,
    r#"{"command":"s","args":["--token=SECRET"]}"#,
    r#"{"command":"s","args":["pg://me:SECRET@db/x"]}"#,
    r#"{"httpUrl":"https://example.invalid/mcp?key=SECRET"}"#,
    r#"{"tcp":"wss://me:SECRET@example.invalid"}"#,
    r#"{"url":"https://example.invalid","headers":{"Authorization":"Bearer SECRET"}}"#,
    r#"{"url":"https://example.invalid","oauth":{"clientSecret":"SECRET"}}"#,
];

fn open(client: u64, config: &ServerConfig) -> Event {
    Event::Open(vec![Open {
        client: ClientId(client),
        session: SessionId(1),
        name: "a".into(),
        launch: Arc::new(config.split().0),
        sharing: Sharing::default(),
        filter: Filter::default(),
        start_timeout: None,
        role: Role::Hosted(Profile::default()),
    }])
}

proptest! {
    #![proptest_config(ProptestConfig { cases: crate::seeded().cases / 4, ..crate::seeded() })]

    #[test]
    fn a_failed_start_shows_no_secret(
        config in select(&CONFIGS[..]),
        secret in "[g-z]{12}",
        // Long enough to be cut, both as a log line and as an excerpt.
        before in prop_oneof![0..10usize, 2030..2060usize, 16_370..16_420usize],
        after in prop_oneof![0..10usize, 2030..2060usize],
        chunk in prop_oneof![5..9usize, 100..5000usize],
        refuses: bool,
    ) {
        let config: ServerConfig = serde_json::from_str(&config.replace("SECRET", &secret))?;
        let leak = [".".repeat(before), secret.clone(), ".".repeat(after)].concat();
        let spawn = SpawnId(1);
        let mut events = vec![
            Event::OpenSession(SessionId(1)),
            open(1, &config),
            open(2, &ServerConfig::stdio("s", ["other"])),
            Event::Spawned(spawn, None),
            Event::FromServer(spawn, Incoming::parse(leak.clone())),
        ];
        let mut shown = format!("{config:?} {:?} {:?}", config.oauth, events[1]);
        events.extend(leak.as_bytes().chunks(chunk).map(|bytes| Event::Stderr(spawn, bytes.to_vec().into())));
        let refusal = json!({"jsonrpc": "2.0", "id": 1, "error": {"code": 1, "message": leak}});
        events.push(match refuses {
            true => Event::FromServer(spawn, Incoming::parse(refusal.to_string())),
            false => Event::Lost(spawn, Cause::Transport(leak)),
        });
        let mut hub = Hub::new(Options { record_events: 100, ..Options::default() });
        let (now, mut out) = (Time::ZERO + Duration::from_secs(1), Vec::new());
        events.into_iter().for_each(|event| hub.step(now, event, &mut out));
        shown += &serde_json::to_string(&hub.snapshot())?;
        hub.step(now, Event::Gone(spawn), &mut out);
        shown += &format!("{out:?} {}", hub.trace());
        let Some(error) = out.iter().find_map(|command| match command {
            Command::Ended(_, error) => Some(error),
            _ => None,
        }) else {
            return Err(TestCaseError::fail("the start did not fail"));
        };
        shown += &error.to_string();
        prop_assert!(shown.contains("${"), "nothing was hidden");
        for half in [&secret[..6], &secret[6..]] {
            prop_assert!(!shown.contains(half), "{}", shown.replace("..", ""));
        }
    }
}
