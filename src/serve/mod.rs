//! `mcpool serve`: the configured servers over Streamable HTTP, on one thread.

mod body;
mod catalog;
mod connection;
mod guard;
mod mcp;
mod metrics;
mod options;
mod routes;
mod socket;
mod switchboard;
mod token;
mod watch;
mod workspace;

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_signal::{Signal, Signals};
use mcpool_core::front;
use mcpool_driver::process::raise_descriptor_limit;
use smol::channel::{Receiver, Sender, bounded};
use smol::future::FutureExt;
use smol::stream::StreamExt;
use smol::{Async, Timer};

use self::catalog::Catalog;
use self::guard::Guard;
use self::switchboard::Switchboard;
use self::token::Token;
use self::watch::Watch;
use crate::clients::Source;
use crate::daemon::{DRAIN_TIMEOUT, FAREWELL, Journal, build_engine};
use crate::home::Home;
use crate::platform::{EventLoop, process};
use crate::terminal::complain;

pub use options::Options;

/// Connections that may wait to be accepted. The kernel lowers it to its own limit.
const BACKLOG: i32 = 4096;

/// What all connections share.
struct Site {
    board: Arc<Switchboard>,
    guard: Guard,
    is_pooling: bool,
    max_connections: usize,
    connections: AtomicUsize,
    responses: metrics::Responses,
    /// Closed when the pool has drained.
    stop: (Sender<()>, Receiver<()>),
    departures: (Sender<()>, Receiver<()>),
}

/// Serves until SIGTERM or SIGINT, and then drains.
pub fn run(options: Options) -> Result<()> {
    ensure!(
        !options.no_auth || options.listen.ip().to_canonical().is_loopback(),
        "--no-auth is for loopback addresses only, and {} is not one; listen on 127.0.0.1, or use a token",
        options.listen.ip()
    );
    let home = Home::locate()?;
    home.create()?;
    let settings = options.settings(&home)?;
    let source = Source::at(&options.config);
    // The watch comes first, so that no change is missed, and its error last, as the lesser one.
    let watch = Watch::new(&source.path);
    let (catalog, watch) = (Catalog::load(source)?, watch?);
    let token = (!options.no_auth)
        .then(|| Token::obtain(&home))
        .transpose()?;
    let signals = process::signals(&[Signal::Hup, Signal::Int, Signal::Term])?;
    let listener = TcpListener::bind(options.listen)
        .with_context(|| format!("cannot listen on {}", options.listen))?;
    rustix::net::listen(&listener, BACKLOG)?;
    if let Err(error) = raise_descriptor_limit() {
        complain(format_args!(
            "cannot raise the limit on open files: {error}"
        ));
    }

    let events = EventLoop::new()?;
    let executor = events.executor();
    let engine = build_engine(&events, &settings, Some(&home), Journal::stderr(), drop);
    let limits = front::Options {
        max_guests: options.max_sessions as usize,
        idle: Duration::from_millis(options.session_idle_ms),
    };
    let site = Arc::new(Site {
        board: Switchboard::new(engine, catalog, limits, settings.start_timeout),
        guard: Guard {
            token,
            hosts: options.allow_host,
        },
        is_pooling: !settings.transports.is_empty(),
        max_connections: options.max_connections as usize,
        connections: AtomicUsize::new(0),
        responses: metrics::Responses::default(),
        stop: bounded(1),
        departures: bounded(1),
    });
    complain(format_args!(
        "listening on http://{}",
        listener.local_addr()?
    ));
    let board = site.board.clone();
    let _clerk = executor.spawn(async move { board.attend().await });
    let accepting = executor.spawn(connection::accept(site.clone(), Async::new(listener)?));
    events.run(async move {
        site.reload_until_stopped(watch, signals).await;
        accepting.cancel().await;
        site.shut_down().await;
    })?;
    Ok(())
}

impl Site {
    async fn reload_until_stopped(&self, mut watch: Watch, mut signals: Signals) {
        loop {
            let signalled = async { matches!(signals.next().await, Some(Ok(Signal::Hup))) };
            let changed = async {
                watch.changed().await;
                true
            };
            if !signalled.or(changed).await {
                return;
            }
            match self.board.reload() {
                Ok(()) => complain("reloaded the config"),
                Err(error) => {
                    complain(format_args!("{error:#}. The last good config stays in use"))
                }
            }
        }
    }

    async fn shut_down(&self) {
        self.board.engine.drain(DRAIN_TIMEOUT).await;
        self.stop.0.close();
        let quiet = async {
            while self.connections.load(Relaxed) > 0 {
                self.departures.1.recv().await.unwrap_or_default();
            }
        };
        quiet.or(async { _ = Timer::after(FAREWELL).await }).await;
    }

    async fn stopping(&self) {
        self.stop.1.recv().await.unwrap_or_default();
    }

    fn note_departure(&self) {
        // One that is waiting says enough.
        let _ = self.departures.0.try_send(());
    }
}
