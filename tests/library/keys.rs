//! Who shares, and what may be shown.

use std::io::Write;
use std::sync::{Mutex, Once};

use mcpool_smol::{ServerConfig, Transport};
use serde_json::json;

use crate::fixture::wait_until;
use crate::world::*;

on_both_runtimes![
    what_belongs_to_a_lease_does_not_split_a_server,
    any_difference_in_how_it_starts_splits_a_server,
    a_transport_that_is_not_listed_is_not_shared,
    a_server_with_session_scope_is_never_shared,
    names_may_hold_the_separator,
    secrets_and_fingerprints_are_never_shown,
    a_servers_variables_lie_on_top_of_the_base,
    stderr_is_drained_and_logged_only_when_asked,
];

fn a_server_with_session_scope_is_never_shared(world: &World) {
    let pool = world.pool();
    let config = |scope: &str| world.config_with(json!({"scope": scope}));
    let [(_a, first), (_b, second), (_c, shared)] =
        ["session", "session", "project"].map(|scope| join(&pool, "echo", &config(scope)));
    assert_ne!(server(&first), server(&second));
    assert_eq!(pool.snapshot().subprocess_count, 3);
    let session = pool.session();
    let shares = ["user", "session"].map(|scope| {
        wait(session.sync([("echo", config(scope))]));
        server(&session.lease("echo").unwrap()) == server(&shared)
    });
    assert_eq!(shares, [true, false]);
}

fn what_belongs_to_a_lease_does_not_split_a_server(world: &World) {
    let pool = world.pool();
    let configs = [
        json!({"oauth": {"scopes": ["a", "b"]}}),
        json!({"oauth": {"scopes": ["b", "a"], "clientId": null}, "env": null, "type": "stdio"}),
        json!({"oauth": {"scopes": ["a", "b"]}, "includeTools": ["echo"], "excludeTools": ["big"],
               "trust": true, "description": "d", "extensionName": "e", "discoveryTimeoutMs": 9}),
    ];
    let held = configs.map(|fields| join(&pool, "echo", &world.config_with(fields)));
    let [a, b, c] = held.each_ref().map(|it| it.1.connection().unwrap().id);
    assert!(a == b && b == c);
    assert_eq!(world.journal().spawns().len(), 1);
}

fn any_difference_in_how_it_starts_splits_a_server(world: &World) {
    let (pool, top) = (world.pool(), if cfg!(windows) { r"C:\" } else { "/" });
    let configs = [
        json!({}),
        json!({"args": world.config(&["a", "b"]).args}),
        json!({"args": world.config(&["b", "a"]).args}),
        json!({"cwd": top}),
        json!({"env": {"TOKEN": "a"}}),
        json!({"env": {"TOKEN": "b"}}),
        json!({"headers": {"Authorization": "a"}}),
        json!({"timeout": 99_000}),
        json!({"oauth": {"clientSecret": "a"}}),
        json!({"oauth": {"clientSecret": "b"}}),
        json!({"oauth": {"audiences": ["a"]}}),
        json!({"oauth": {"redirectUri": "a"}}),
    ];
    let held = configs.map(|fields| join(&pool, "echo", &world.config_with(fields)));
    for (index, (_, lease)) in (0..).zip(&held) {
        assert_eq!(lease.connection().unwrap().entry_index, index);
    }
    assert_eq!(world.journal().spawns().len(), held.len());
    assert_eq!(whoami(&held[3].1)["cwd"], top);
    assert_eq!(whoami(&held[5].1)["env"]["TOKEN"], "b");
}

fn a_transport_that_is_not_listed_is_not_shared(world: &World) {
    let pool = world.builder().pooled_transports([Transport::Http]).build();
    let [a, b] = [(); 2].map(|()| join(&pool, "echo", &world.config(&[])));
    assert_ne!(server(&a.1), server(&b.1));
}

fn names_may_hold_the_separator(world: &World) {
    let pool = world.pool();
    let [a, ab] = ["a", "a::b"].map(|name| join(&pool, name, &world.config(&[])));
    assert_eq!(ab.1.connection().unwrap().id.server(), "a::b");
    let before = server(&ab.1);
    assert_ne!(server(&a.1), before);
    assert!(wait(pool.restart_by_name("a", None)).restarted());
    assert_eq!(server(&ab.1), before);
}

fn secrets_and_fingerprints_are_never_shown(world: &World) {
    let secret = "correct-horse-battery";
    let builder = world.builder().base_env([("BASE_TOKEN", secret)]);
    let mut shown = format!("{builder:?}");
    let config: ServerConfig = world.config_with(json!({
        "env": {"TOKEN": secret}, "headers": {"X": secret}, "oauth": {"clientSecret": secret},
    }));
    let pool = builder.build();
    let mut events = pool.entry_events();
    let (session, lease) = join(&pool, "echo", &config);
    let connection = lease.connection().unwrap();
    wait(tool(&lease, "stderr", json!({"text": secret}))).unwrap();
    let error = wait(tool(&lease, "exit", json!({}))).unwrap_err();
    let (event, snapshot, trace) = (
        next_event(&mut events),
        json!(pool.snapshot()),
        pool.trace(),
    );
    shown += &format!("{config:?} {pool:?} {session:?} {lease:?} {connection:?}");
    shown += &format!("{error} {error:?} {event} {snapshot} {trace}");
    let fingerprint = connection.id.as_str().strip_prefix("echo::").unwrap();
    assert!(
        !shown.contains(secret) && !shown.contains(fingerprint),
        "{shown}"
    );
}

fn a_servers_variables_lie_on_top_of_the_base(world: &World) {
    let config = world.config_with(json!({"env": {"B": "own"}}));
    let pool = world.builder().base_env([("A", "a"), ("B", "b")]).build();
    let env = whoami(&join(&pool, "echo", &config).1)["env"].take();
    assert_eq!((&env["A"], &env["B"]), (&json!("a"), &json!("own")));
    // The other systems add some of their own.
    assert!(env.as_object().unwrap().len() == 2 || !cfg!(target_os = "linux"));
    let env = whoami(&join(&world.pool(), "echo", &config).1)["env"].take();
    let mut variables = env.as_object().unwrap().iter();
    let (_, path) = variables
        .find(|(name, _)| name.eq_ignore_ascii_case("PATH"))
        .unwrap();
    assert_eq!(*path, std::env::var("PATH").unwrap());
}

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn stderr_is_drained_and_logged_only_when_asked(world: &World) {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).init());
    let log = || String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned();
    let [quiet, loud] = ["quiet", "loud"].map(|word| format!("{word}-on-{}", world.runtime));
    for (text, on, times) in [(&quiet, false, 100_000), (&loud, true, 1)] {
        let pool = world.builder().log_stderr(on).build();
        let (_session, lease) = join(&pool, "echo", &world.config(&[]));
        let arguments = json!({"text": format!("{text}\x1b[2J"), "times": times});
        wait(tool(&lease, "stderr", arguments)).unwrap();
        wait(pool.drain_all());
    }
    wait_until("stderr to be logged", || log().contains(&loud));
    assert!(!log().contains(&quiet) && !log().contains("\x1b[2J"));
}
