//! The daemon: one pool for each home, on one thread, for as long as it has something to do.

mod engine;
mod ledger;
pub mod lock;
mod service;
mod session;

use std::fs::{self, File};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use async_signal::{Signal, Signals};
use mcpool_driver::process::raise_descriptor_limit;
use smol::future::FutureExt;
use smol::stream::StreamExt;
use smol::{Async, Executor, Timer};

use self::service::{Service, Wish};
use crate::home::Home;
use crate::settings::Settings;

pub use engine::{DRAIN_TIMEOUT, FAREWELL, Journal, build_engine};

/// How long an idle daemon stays, so that the shim that started it finds it.
const LINGER: Duration = Duration::from_secs(1);
/// The pause after a failed accept, which most likely means that no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// Runs the daemon. It returns at once if another one has the home.
pub fn run() -> Result<()> {
    // Started through /proc/self/exe, it would otherwise be called "exe".
    let _ = rustix::thread::set_name(c"mcpool");
    let home = Home::locate()?;
    home.create()?;
    let settings = Settings::load(&home)?;
    // Before the lock is taken, since its holder may be signalled at once.
    let signals = Signals::new([Signal::Hup, Signal::Int, Signal::Term])?;
    let lock =
        lock::take(&home).with_context(|| format!("cannot lock {}", home.lock_file().display()))?;
    let Some(_lock) = lock else {
        return Ok(());
    };
    let listener = listen(&home)?;
    let executor = Arc::new(Executor::new());
    let service = Service::new(&executor, settings, Some(&home));
    if let Err(error) = raise_descriptor_limit() {
        service.log(&format!("cannot raise the limit on open files: {error}"));
    }
    service.log_panics();
    service.log(&format!(
        "daemon {} started as process {}",
        env!("CARGO_PKG_VERSION"),
        std::process::id()
    ));
    rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
    smol::block_on(executor.run(serve(&service, &home, listener, signals)));
    service.log("daemon stopped");
    Ok(())
}

/// A pool inside this process, for a session that has filters to enforce and no daemon to use.
pub fn embed(settings: Settings) -> Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    std::thread::Builder::new().spawn(move || {
        let executor = Arc::new(Executor::new());
        let service = Service::new(&executor, settings, None);
        smol::block_on(executor.run(service.serve(theirs)));
    })?;
    Ok(ours)
}

fn listen(home: &Home) -> Result<Async<UnixListener>> {
    let listener = home.bind().and_then(Async::new);
    listener.with_context(|| format!("cannot listen on {}", home.socket_file().display()))
}

async fn serve(
    service: &Arc<Service>,
    home: &Home,
    listener: Async<UnixListener>,
    mut signals: Signals,
) {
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
            Wish::Listen if fs::symlink_metadata(home.socket_file()).is_err() => match listen(home)
            {
                Ok(listener) => {
                    _accepting = service.executor.spawn(accept(service.clone(), listener))
                }
                Err(error) => service.log(&format!("{error:#}")),
            },
            Wish::Reconsider => last_used = Instant::now(),
            Wish::Listen | Wish::Recheck => {}
        }
    }
    service.shut_down().await;
}

async fn accept(service: Arc<Service>, listener: Async<UnixListener>) {
    let mut is_failing = false;
    loop {
        match listener.read_with(UnixListener::accept).await {
            Ok((socket, _)) => {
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
