//! Acquiring and releasing.

use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use mcpool_core::pool::record::Record;
use mcpool_smol::report::{Cause, Exit, Phase};
use mcpool_smol::{AcquireError, CallError, Lease, Pool, ServerConfig, Session};
use serde_json::json;

use crate::fixture::{LAST_WORDS, PATIENCE, TOOLS};
use crate::world::*;

on_both_runtimes![
    concurrent_cold_acquires_start_one_server,
    an_untrusted_workspace_starts_nothing,
    the_first_callers_deadline_applies_and_is_clamped,
    the_caller_that_began_a_start_may_leave,
    a_failed_start_explains_itself_and_leaves_nothing,
    a_missing_program_is_named,
    a_session_closed_during_a_start_gains_nothing,
    two_leases_of_one_session_are_apart,
    an_acquire_dropped_after_any_poll_leaks_nothing,
    with_the_kill_switch_each_acquire_has_its_own_server,
    handles_release_when_their_last_clone_goes,
    the_trace_replays,
];

fn concurrent_cold_acquires_start_one_server(world: &World) {
    let (pool, config) = (world.pool(), world.config(&["--start-gate=go"]));
    let sessions: Vec<_> = (0..20).map(|_| pool.session()).collect();
    assert_eq!(pool.snapshot().total, 0);
    let acquire = |session| begin(Session::acquire(session, "echo", &config));
    let acquires: Vec<_> = sessions.iter().map(acquire).collect();
    assert_eq!(
        json!(pool.snapshot())["byName"]["echo"]["status"],
        "connecting"
    );
    world.open("go");
    let leases: Vec<_> = acquires.into_iter().map(|it| wait(it).unwrap()).collect();
    for lease in &leases {
        assert_eq!([server(lease)], *world.journal().spawns());
        assert_eq!(tool_names(lease), TOOLS);
    }
    let snapshot = json!(pool.snapshot());
    let (echo, entry) = (&snapshot["byName"]["echo"], "/entrySummary/0");
    let entry = echo.pointer(entry).unwrap();
    assert_eq!(
        json!([
            snapshot["total"],
            snapshot["subprocessCount"],
            echo["entryCount"]
        ]),
        json!([1, 1, 1])
    );
    assert_eq!(
        json!([entry["entryIndex"], entry["refs"], entry["status"]]),
        json!([0, 20, "connected"])
    );
}

fn an_untrusted_workspace_starts_nothing(world: &World) {
    let pool = world.builder().trusted(false).build();
    let error = wait(pool.session().acquire("echo", &world.config(&[]))).unwrap_err();
    assert_eq!(error, AcquireError::Untrusted);
    pool.configure([("echo", Some(&world.config(&[])))]);
    let restart = wait(pool.restart_by_name("echo", None));
    assert_eq!(json!(restart)["reason"], "untrusted");
    assert_eq!(pool.snapshot().total, 0);
}

fn the_first_callers_deadline_applies_and_is_clamped(world: &World) {
    let (builder, clock) = world.clocked();
    let (pool, mut config) = (builder.build(), world.config(&["--start-gate=never"]));
    let (session, mut hasty) = (pool.session(), config.clone());
    (config.discovery_timeout_ms, hasty.discovery_timeout_ms) = (Some(u64::MAX), Some(0));
    let acquires = [&config, &hasty].map(|config| begin(session.acquire("echo", config)));
    world.await_held("never");
    clock.advance(Duration::from_secs(300));
    for acquire in acquires {
        let Err(AcquireError::Start(failure)) = wait(acquire) else {
            panic!("the start did not fail")
        };
        assert_eq!(failure.cause, Cause::TimedOut);
        assert!(failure.waited >= Duration::from_secs(300));
    }
    await_empty(world, &pool);
}

fn the_caller_that_began_a_start_may_leave(world: &World) {
    let (pool, config) = (world.pool(), world.config(&["--start-gate=go"]));
    let (first, second) = (pool.session(), pool.session());
    let leaves = begin(first.acquire("echo", &config));
    let stays = begin(second.acquire("echo", &config));
    let started = world.await_held("go");
    drop(leaves);
    world.open("go");
    assert_eq!(server(&wait(stays).unwrap()), started);
}

fn a_failed_start_explains_itself_and_leaves_nothing(world: &World) {
    let (pool, mut config) = (world.pool(), world.config(&["--fail-unless=fixed"]));
    let secret = "correct-horse-battery";
    config.env.insert("FIXTURE_SECRET".into(), secret.into());
    let error = wait(pool.session().acquire("db", &config)).unwrap_err();
    let AcquireError::Start(failure) = &error else {
        panic!("{error}")
    };
    assert_eq!(failure.phase, Phase::Handshake);
    assert_eq!(failure.cause, Cause::Exited(Exit::Code(3)));
    let text = error.to_string();
    for part in ["\"db\"", "handshake", "status 3", LAST_WORDS] {
        assert!(text.contains(part), "{text}");
    }
    assert!(!format!("{text} {error:?}").contains(secret));
    await_empty(world, &pool);
    world.open("fixed");
    assert_eq!(tool_names(&join(&pool, "db", &config).1), TOOLS);
}

fn a_missing_program_is_named(world: &World) {
    let pool = world.pool();
    let missing = ServerConfig::stdio("no-such-mcp-server", ["--flag"]);
    for (config, named) in [
        (missing, "no-such-mcp-server"),
        (Default::default(), "`command`"),
    ] {
        let error = wait(pool.session().acquire("x", &config)).unwrap_err();
        assert!(error.to_string().contains(named), "{error}");
    }
}

fn a_session_closed_during_a_start_gains_nothing(world: &World) {
    for (gate, unpooled) in [("pooled", false), ("unpooled", true)] {
        let builder = world.builder().drain_delay(Duration::ZERO);
        let pool = builder.kill_switch(unpooled).build();
        let config = world.config(&[&format!("--start-gate={gate}")]);
        let session = pool.session();
        let acquire = begin(session.acquire("echo", &config));
        world.await_held(gate);
        session.release_session();
        world.open(gate);
        assert_eq!(wait(acquire).unwrap_err(), AcquireError::SessionClosed);
        let late = wait(session.acquire("echo", &config));
        assert_eq!(late.unwrap_err(), AcquireError::SessionClosed);
        await_empty(world, &pool);
    }
}

fn two_leases_of_one_session_are_apart(world: &World) {
    let (pool, config) = (world.pool(), world.config(&[]));
    let (session, first) = join(&pool, "echo", &config);
    let second = wait(session.acquire("echo", &config)).unwrap();
    assert_eq!(entries(&pool, "echo")[0].refs, 1);
    first.release();
    first.release();
    let call = wait(tool(&first, "echo", json!({})));
    assert_eq!(call, Err(CallError::Released));
    assert!(first.tools().is_empty() && first.connection().is_none());
    assert_eq!([server(&second)], *world.journal().spawns());
    assert_eq!(entries(&pool, "echo")[0].refs, 1);
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap_or_default();
    }
}

/// Drops `future` after `steps` polls and wake-ups. Says whether it had ended by then.
fn drop_after(steps: usize, future: impl Future) -> bool {
    let ((ring, rung), mut future) = (mpsc::channel(), pin!(future));
    let waker = Waker::from(Arc::new(Bell(ring)));
    (0..steps).any(|step| {
        if step % 2 == 1 {
            rung.recv_timeout(PATIENCE).unwrap();
            return false;
        }
        let poll = future.as_mut().poll(&mut Context::from_waker(&waker));
        poll.is_ready()
    })
}

fn an_acquire_dropped_after_any_poll_leaks_nothing(world: &World) {
    let (good, bad) = (world.config(&[]), world.config(&["--fail-unless=never"]));
    for (config, unpooled, warm) in [
        (&good, false, false),
        (&good, false, true),
        (&good, true, false),
        (&bad, false, false),
    ] {
        let builder = world.builder().drain_delay(Duration::ZERO);
        let pool = builder.kill_switch(unpooled).build();
        // It stays open, so that only the drop can have cleaned up.
        let session = pool.session();
        for steps in 0.. {
            let holder = warm.then(|| join(&pool, "echo", config));
            let ended = drop_after(steps, session.acquire("echo", config));
            let refs: usize = entries(&pool, "echo").iter().map(|it| it.refs).sum();
            assert_eq!(refs, usize::from(warm));
            drop(holder);
            await_empty(world, &pool);
            if ended {
                break;
            }
        }
    }
}

fn with_the_kill_switch_each_acquire_has_its_own_server(world: &World) {
    let builder = world.builder().kill_switch(true).drain_delay(HOUR);
    let pool = builder.build();
    let config = world.config_with(json!({"includeTools": ["whoami"]}));
    let [(_a, first), (_b, second)] = [(); 2].map(|()| join(&pool, "echo", &config));
    let before = server(&first);
    assert_ne!(before, server(&second));
    assert_eq!(tool_names(&first), ["whoami"]);
    let id = first.connection().unwrap().id;
    assert!(id.as_str().starts_with("echo::unpooled-"));
    assert_eq!(
        (pool.snapshot().total, pool.budget().reserved.len()),
        (2, 1)
    );
    assert!(wait(pool.restart_by_name("echo", Some(0))).restarted());
    assert_ne!(server(&first), before);
    drop((first, second));
    await_empty(world, &pool);
}

fn handles_release_when_their_last_clone_goes(world: &World) {
    fn is_handle<T: Clone + Send + Sync + 'static>() {}
    fn is_send(_: impl Send) {}
    let _ = (is_handle::<Pool>, is_handle::<Session>, is_handle::<Lease>);

    let (pool, config) = (world.pool(), world.config(&[]));
    let (session, lease) = join(&pool, "echo", &config);
    is_send((session.acquire("", &config), session.sync([("", &config)])));
    is_send((lease.call_raw("", ""), pool.drain_all()));
    drop((pool.clone(), session.clone(), lease.clone()));
    assert!(lease.is_active());
    drop(lease);
    assert_eq!(entries(&pool, "echo")[0].refs, 0);
    let lease = wait(session.acquire("echo", &config)).unwrap();
    drop(session);
    assert_eq!(entries(&pool, "echo")[0].refs, 0);
    let closed = CallError::Unavailable(AcquireError::SessionClosed);
    assert_eq!(wait(tool(&lease, "echo", json!({}))), Err(closed));
}

fn the_trace_replays(world: &World) {
    let pool = world.builder().traced_events(64).build();
    drop(join(&pool, "echo", &world.config(&[])));
    wait(pool.drain_all());
    let record = Record::parse(&pool.trace()).unwrap();
    assert!(record.steps().len() >= 5);
    assert_eq!(record.replay().difference, None);
}
