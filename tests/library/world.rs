//! One test's runtime and servers. The API's futures need no runtime, so a test blocks on them.

use std::ops::Deref;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use mcpool_smol::report::{EntryEvent, EntrySummary};
use mcpool_smol::runtime::Runtime;
use mcpool_smol::{Builder, CallError, Events, Lease, Pool, ServerConfig, Session, SmolRuntime};
use mcpool_tokio::TokioRuntime;
use serde_json::{Value, json};
use smol::future::{FutureExt, poll_once};

use crate::clock::Clock;
use crate::fixture::{Fixture, PATIENCE, Process, wait_until};

/// No test lasts this long, so only a [`Clock`] can make it pass.
pub const HOUR: Duration = Duration::from_secs(3600);

pub const RUNTIMES: [&str; 2] = ["smol", "tokio"];

static TOKIO: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// Defines `all`, which lists each test once for each runtime. `name if condition` is reported as
/// ignored when the condition is false.
macro_rules! on_both_runtimes {
    ($($test:ident $(if $possible:expr)?),* $(,)?) => {
        pub fn all() -> Vec<libtest_mimic::Trial> {
            let topic = module_path!().rsplit("::").next().unwrap();
            let trials = |runtime| [$(
                libtest_mimic::Trial::test(format!("{runtime}::{topic}::{}", stringify!($test)), move || {
                    $test(&$crate::world::World::new(runtime));
                    Ok(())
                })$(.with_ignored_flag(!$possible))?
            ),*];
            $crate::world::RUNTIMES.into_iter().flat_map(trials).collect()
        }
    };
}
pub(crate) use on_both_runtimes;

pub struct World {
    pub runtime: &'static str,
    fixture: Fixture,
}

pub fn builder_on(runtime: &str) -> Builder {
    if runtime == "smol" {
        return mcpool_smol::builder();
    }
    let _context = TOKIO.enter();
    mcpool_tokio::builder()
}

impl World {
    pub fn new(runtime: &'static str) -> Self {
        let fixture = Fixture::new();
        Self { runtime, fixture }
    }

    pub fn builder(&self) -> Builder {
        builder_on(self.runtime)
    }

    pub fn pool(&self) -> Pool {
        self.builder().build()
    }

    /// A builder whose time the test can move forward.
    pub fn clocked(&self) -> (Builder, Clock) {
        let runtime: Arc<dyn Runtime> = match self.runtime {
            "smol" => Arc::new(SmolRuntime::global()),
            _ => Arc::new(TokioRuntime::on(TOKIO.handle().clone())),
        };
        let clock = Clock::new(runtime);
        (Builder::new(clock.clone()), clock)
    }

    pub fn config(&self, flags: &[&str]) -> ServerConfig {
        let argv = self.argv(flags);
        ServerConfig::stdio(&argv[0], &argv[1..])
    }

    /// The plain config, with these fields of the usual JSON.
    pub fn config_with(&self, fields: Value) -> ServerConfig {
        let mut config = json!(self.config(&[]));
        let members = config.as_object_mut().unwrap();
        members.extend(fields.as_object().unwrap().clone());
        serde_json::from_value(config).unwrap()
    }
}

impl Deref for World {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

#[track_caller]
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    let expired = async {
        smol::Timer::after(PATIENCE).await;
        None
    };
    smol::block_on(async { Some(future.await) }.or(expired)).expect("the future never ended")
}

/// Polls `future` once, which sets it going, and checks that it has to wait.
#[track_caller]
pub fn begin<F: Future>(future: F) -> Pin<Box<F>> {
    let mut future = Box::pin(future);
    assert!(smol::block_on(poll_once(&mut future)).is_none());
    future
}

#[track_caller]
pub fn join(pool: &Pool, name: &str, config: &ServerConfig) -> (Session, Lease) {
    let session = pool.session();
    let lease = wait(session.acquire(name, config)).unwrap();
    (session, lease)
}

/// The answer of one of the fixture's tools.
pub async fn tool(lease: &Lease, name: &str, arguments: Value) -> Result<Value, CallError> {
    let params = json!({"name": name, "arguments": arguments}).to_string();
    let result = lease.call_raw("tools/call", &params).await?;
    Ok(serde_json::from_str::<Value>(&result).unwrap()["structuredContent"].take())
}

#[track_caller]
pub fn whoami(lease: &Lease) -> Value {
    wait(tool(lease, "whoami", json!({}))).unwrap()
}

/// The process that answers the lease's calls.
#[track_caller]
pub fn server(lease: &Lease) -> Process {
    Process::find(serde_json::from_value(whoami(lease)["pid"].take()).unwrap()).unwrap()
}

pub fn tool_names(lease: &Lease) -> Vec<String> {
    let tools = lease.tools().into_iter();
    tools.map(|tool| tool.name.into()).collect()
}

pub fn entries(pool: &Pool, name: &str) -> Vec<EntrySummary> {
    let server = pool.snapshot().by_name.remove(name);
    server.unwrap_or_default().entry_summary
}

#[track_caller]
pub fn next_event(events: &mut Events<EntryEvent>) -> Value {
    json!(wait(events.recv()).unwrap())
}

/// Waits until no entry, slot or server is left.
#[track_caller]
pub fn await_empty(world: &World, pool: &Pool) {
    wait_until("the pool to empty", || pool.snapshot().total == 0);
    assert!(pool.budget().reserved.is_empty());
    assert!(!world.journal().spawns().into_iter().any(Process::is_alive));
}
