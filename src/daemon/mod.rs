//! The daemon: one pool for each home, on one thread, for as long as it has something to do.

mod engine;
mod ledger;
mod service;
mod session;

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_signal::{Signal, Signals};
use mcpool_driver::process::raise_descriptor_limit;
use smol::Timer;
use smol::future::FutureExt;
use smol::stream::StreamExt;

use self::service::{Service, Wish};
use crate::home::Home;
use crate::platform::{EventLoop, Listener, Socket, lock, process};
use crate::settings::Settings;

pub use engine::{DRAIN_TIMEOUT, FAREWELL, Journal, build_engine};

/// How long an idle daemon stays, so that the shim that started it finds it.
const LINGER: Duration = Duration::from_secs(1);
/// The pause after a failed accept, which most likely means that no descriptor is left.
pub const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Runs the daemon. It returns at once if another one has the home.
pub fn run() -> Result<()> {
    process::name_this_process();
    let home = Home::locate()?;
    home.create()?;
    let settings = Settings::load(&home)?;
    // Before the lock is taken, since its holder may be signalled at once.
    let signals = process::signals(&[Signal::Hup, Signal::Int, Signal::Term])?;
    let lock = lock::take(home.path())
        .with_context(|| format!("cannot lock {}", home.path().join(lock::FILE).display()))?;
    let Some(_lock) = lock else {
        return Ok(());
    };
    let listener = listen(&home)?;
    let events = EventLoop::new()?;
    let service = Service::new(&events, settings, Some(&home));
    if let Err(error) = raise_descriptor_limit() {
        service.log(&format!("cannot raise the limit on open files: {error}"));
    }
    service.log_panics();
    service.log(&format!(
        "daemon {} started as process {}",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    ));
    process::close_stderr()?;
    events.run(serve(service.clone(), home, listener, signals))?;
    service.log("daemon stopped");
    Ok(())
}

/// A pool inside this process, for a session that has filters to enforce and no daemon to use.
pub fn embed(settings: Settings) -> Result<Socket> {
    let (ours, theirs) = Socket::pair()?;
    let events = EventLoop::new()?;
    let service = Service::new(&events, settings, None);
    std::thread::Builder::new().spawn(move || events.run(service.serve(theirs)))?;
    Ok(ours)
}

fn listen(home: &Home) -> Result<Listener> {
    let listener = Listener::bind(home.path());
    listener.with_context(|| format!("cannot listen on {}", home.socket_file().display()))
}

async fn serve(service: Arc<Service>, home: Home, listener: Listener, mut signals: Signals) {
    let mut _accepting = service.executor.spawn(accept(service.clone(), listener));
    let mut last_used = Instant::now();
    loop {
        let signalled = async {
            match signals.next().await {
                Some(Ok(Signal::Hup)) => Wish::Listen,
                _ => Wish::Stop,
            }
        };
        let expired = async {
            if !service.is_idle() {
                std::future::pending::<()>().await;
            }
            Timer::at(last_used + LINGER).await;
            if service.is_idle() {
                Wish::Stop
            } else {
                Wish::Recheck
            }
        };
        match service.next_wish().or(signalled).or(expired).await {
            Wish::Stop => break,
            Wish::Listen if fs::symlink_metadata(home.socket_file()).is_err() => {
                match listen(&home) {
                    Ok(listener) => {
                        _accepting = service.executor.spawn(accept(service.clone(), listener))
                    }
                    Err(error) => service.log(&format!("{error:#}")),
                }
            }
            Wish::Reconsider => last_used = Instant::now(),
            Wish::Listen | Wish::Recheck => {}
        }
    }
    service.shut_down().await;
}

async fn accept(service: Arc<Service>, mut listener: Listener) {
    let mut is_failing = false;
    loop {
        match listener.accept().await {
            Ok(socket) => {
                is_failing = false;
                service
                    .executor
                    .spawn(service.clone().serve(socket))
                    .detach();
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    service.log(&format!("cannot accept sessions for now: {error}"));
                }
                Timer::after(ACCEPT_PAUSE).await;
            }
        }
    }
}
