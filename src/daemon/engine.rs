//! The command's engine, as the daemon and `mcpool serve` both run it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mcpool_core::hub;
use mcpool_core::pool::BudgetEvent;
use mcpool_driver::StdioConnector;
use mcpool_driver::engine::{Engine, Report};
use mcpool_driver::process::{Keeper, release_unused_memory};
use mcpool_driver::remote::RemoteConnector;

use smol::Timer;
use smol::channel::{Receiver, bounded};

use crate::home::Home;
use crate::logs::LogWriter;
use crate::platform::EventLoop;
use crate::settings::Settings;
use crate::{askers, remote, terminal};

/// How long the servers get to close, before they are killed.
pub const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last responses get to go out, after the drain.
pub const FAREWELL: Duration = Duration::from_millis(500);
/// How many of the pool's latest events `mcpool trace` can show.
const RECORDED_EVENTS: usize = 1024;
/// How long after a burst its memory is given back: between once and twice this.
const QUIET: Duration = Duration::from_secs(1);

/// The home's log files, or stderr.
#[derive(Clone)]
pub struct Journal(Option<Arc<Mutex<LogWriter>>>);

impl Journal {
    pub fn stderr() -> Self {
        Self(None)
    }

    pub fn in_home(home: &Home) -> Self {
        Self(Some(Arc::new(Mutex::new(LogWriter::new(home)))))
    }

    pub fn write(&self, server: Option<&str>, entry_index: Option<u32>, text: &str) {
        match &self.0 {
            // It is locked already only when writing has panicked.
            Some(writer) => drop(
                writer
                    .try_lock()
                    .map(|mut writer| writer.write(server, entry_index, text)),
            ),
            None => {
                let source = server.map(|name| format!("{name}: ")).unwrap_or_default();
                (text.lines()).for_each(|line| terminal::complain(format_args!("{source}{line}")));
            }
        }
    }
}

/// With no `home`, it stores only tokens. `observe` gets the reports that are not for the log or
/// the home, under the engine's lock.
pub fn build_engine(
    events: &EventLoop,
    settings: &Settings,
    home: Option<&Home>,
    log: Journal,
    observe: impl Fn(Report) + Send + 'static,
) -> Engine {
    let runtime = events.runtime();
    let options = hub::Options {
        askers: home
            .map(askers::load)
            .into_iter()
            .flatten()
            .map(Into::into)
            .collect(),
        record_events: RECORDED_EVENTS,
        ..settings.hub_options()
    };
    let connector = StdioConnector {
        runtime: runtime.clone(),
        keeper: Keeper::this_program(),
        host_env: Arc::default(),
    };
    let connector = RemoteConnector {
        local: connector,
        host_env: Arc::default(),
        // A pool with no home of its own still uses the user's logins.
        tokens: (home.cloned().or_else(|| Home::locate().ok())).map(|home| remote::tokens(&home)),
    };
    let home = home.cloned();
    let (freeing, bursts) = bounded(1);
    events
        .executor()
        .spawn(release_memory_after(bursts))
        .detach();
    let observe = move |report| match report {
        Report::Log(line) => log.write(Some(&line.server), Some(line.entry_index), &line.text),
        Report::Budget(event) => log.write(None, None, &describe(&event)),
        Report::Askers(names) => {
            let names = names.into_iter().map(Into::into).collect();
            if let Some(Err(error)) = home.as_ref().map(|home| askers::store(home, &names)) {
                log.write(
                    None,
                    None,
                    &format!("cannot store which servers ask: {error}"),
                );
            }
        }
        // One that is waiting says enough.
        Report::Freeing => drop(freeing.try_send(())),
        other => observe(other),
    };
    Engine::new(runtime, options, connector, observe)
}

/// It waits for the end of a burst, during which the memory would only be asked for again.
async fn release_memory_after(bursts: Receiver<()>) {
    while bursts.recv().await.is_ok() {
        Timer::after(QUIET).await;
        if bursts.is_empty() {
            release_unused_memory();
        }
    }
}

fn describe(event: &BudgetEvent) -> String {
    match event {
        BudgetEvent::Warning { reserved, limit } => {
            format!("budget warning: {reserved} of {limit} slots are reserved")
        }
        BudgetEvent::RefusedBatch { servers, limit, .. } => {
            format!("the budget of {limit} refused {}", servers.join(", "))
        }
    }
}
