//! The daemon's pool, and the requests that a new connection may make of it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mcpool_driver::Stream;
use mcpool_driver::engine::{Engine, Report};
use mcpool_driver::io::read_chunks;
use serde_json::value::RawValue;
use smol::channel::{Receiver, Sender, unbounded};
use smol::future::{FutureExt, poll_fn};
use smol::{Executor, Timer};

use super::ledger::Ledger;
use super::{DRAIN_TIMEOUT, FAREWELL, Journal, build_engine, session};
use crate::control::{self, Daemon, Envelope, Request, Response, Status, VERSION};
use crate::home::Home;
use crate::platform::{EventLoop, Socket};
use crate::sandbox;
use crate::settings::Settings;

/// How long a connection has to make its request, and to read a response.
const PATIENCE: Duration = Duration::from_secs(10);
/// Far above the operating system's limit on a command and its environment.
const MAX_REQUEST_BYTES: usize = 256 << 20;

/// What the daemon's main loop should do next.
pub(super) enum Wish {
    /// Look again at whether there is anything left to do.
    Reconsider,
    /// The same after a connection that was no session, which is no reason to stay longer.
    Recheck,
    Listen,
    Stop,
}

pub(super) struct Service {
    pub(super) executor: Arc<Executor<'static>>,
    engine: Engine,
    settings: Settings,
    journal: Journal,
    ledger: Arc<Ledger>,
    connections: AtomicUsize,
    wishes: (Sender<Wish>, Receiver<Wish>),
}

impl Service {
    /// With no `home`, the pool serves only its own process, and stores nothing.
    pub(super) fn new(events: &EventLoop, settings: Settings, home: Option<&Home>) -> Arc<Self> {
        let journal = home.map_or(Journal::stderr(), Journal::in_home);
        let wishes = unbounded();
        let wish = wishes.0.clone();
        let (parking, parked) = unbounded();
        let observe = move |report| match report {
            Report::Idle => drop(wish.try_send(Wish::Reconsider)),
            Report::Parking(server) => drop(parking.try_send(server)),
            _ => {}
        };
        let executor = events.executor();
        let engine = build_engine(events, &settings, home, journal.clone(), observe);
        let ledger = Arc::new(Ledger::new());
        // Nobody can ask a pool with no home for its status.
        if home.is_some() {
            let weighing = ledger.clone().weigh(parked, engine.downgrade());
            executor.spawn(weighing).detach();
        }
        Arc::new(Self {
            executor: executor.clone(),
            engine,
            settings,
            journal,
            ledger,
            connections: AtomicUsize::new(0),
            wishes,
        })
    }

    pub(super) fn log(&self, text: &str) {
        self.journal.write(None, None, text);
    }

    /// The daemon has no stderr. It aborts, as its state is in doubt: shims and keepers recover.
    pub(super) fn log_panics(&self) {
        let journal = self.journal.clone();
        std::panic::set_hook(Box::new(move |panic| {
            journal.write(None, None, &format!("daemon {panic}"));
            std::process::abort();
        }));
    }

    pub(super) fn is_idle(&self) -> bool {
        self.connections.load(Ordering::Relaxed) == 0 && self.engine.inspect(|hub| hub.is_idle())
    }

    pub(super) async fn next_wish(&self) -> Wish {
        self.wishes.1.recv().await.unwrap_or(Wish::Stop)
    }

    fn wish(&self, wish: Wish) {
        // The channel is unbounded, and its receiver is here too.
        let _ = self.wishes.0.try_send(wish);
    }

    pub(super) async fn shut_down(&self) {
        self.engine.drain(DRAIN_TIMEOUT).await;
        let quiet = async {
            while self.connections.load(Ordering::Relaxed) > 0 {
                self.next_wish().await;
            }
        };
        quiet.or(pause(FAREWELL)).await;
    }

    /// Serves one connection to its end.
    pub(super) async fn serve(self: Arc<Self>, socket: Socket) {
        self.connections.fetch_add(1, Ordering::Relaxed);
        let is_trusted = match self.settings.allow_confined {
            true => sandbox::check_peer(&socket),
            false => sandbox::check_peer_and_confinement(&socket),
        };
        let peer = self.ledger.peer(&socket);
        let mut afterwards = Wish::Recheck;
        match socket.into_stream(&**self.engine.runtime()) {
            Ok(stream) => {
                let served = async {
                    is_trusted?;
                    let request = read_request(&*stream).await?;
                    let _shim = matches!(request, Some(Request::Run(_))).then(|| {
                        afterwards = Wish::Reconsider;
                        peer.count_as_shim()
                    });
                    self.answer(request, &stream).await
                };
                let response = served.await.unwrap_or_else(|error| {
                    self.log(&format!("refused a connection: {error:#}"));
                    Some(Response::Refused(format!("{error:#}")))
                });
                if let Some(response) = response {
                    respond(&*stream, &response).await;
                }
            }
            Err(error) => self.log(&format!("cannot serve a connection: {error}")),
        }
        self.connections.fetch_sub(1, Ordering::Relaxed);
        self.wish(afterwards);
    }

    async fn answer(
        &self,
        request: Option<Request>,
        stream: &Arc<dyn Stream>,
    ) -> Result<Option<Response>> {
        let Some(request) = request else {
            return Ok(None);
        };
        Ok(Some(match request {
            Request::Run(_) if self.engine.inspect(|hub| hub.is_draining()) => Response::Leaving,
            Request::Run(hello) => {
                session::relay(&self.engine, *hello, self.settings.start_timeout, stream).await;
                return Ok(None);
            }
            Request::Status => self.engine.inspect(|hub| {
                let daemon = Daemon {
                    pid: std::process::id(),
                    version: env!("CARGO_PKG_VERSION").into(),
                };
                let budget = self.settings.budget.map(|_| hub.budget());
                Response::Status(Status {
                    pool: hub.snapshot(),
                    budget,
                    daemon: Some(daemon),
                    notes: self.ledger.notes(),
                })
            }),
            Request::Restart { name, entry } => {
                Response::Restarted(self.engine.restart(name, entry).await)
            }
            Request::Trace => Response::Trace(self.engine.inspect(|hub| hub.trace())),
            Request::Stop => {
                self.wish(Wish::Stop);
                Response::Stopped {
                    pid: std::process::id(),
                    report: self.engine.drain(DRAIN_TIMEOUT).await,
                }
            }
        }))
    }
}

/// `None` if the peer left without making one.
async fn read_request(stream: &dyn Stream) -> Result<Option<Request>> {
    let mut line = Vec::new();
    let read = read_chunks(stream, |chunk| {
        line.extend_from_slice(chunk);
        let is_over = chunk.ends_with(b"\n") || line.len() > MAX_REQUEST_BYTES;
        if is_over {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    });
    let late = async {
        Timer::after(PATIENCE).await;
        Err(std::io::ErrorKind::TimedOut.into())
    };
    read.or(late).await.context("no request came")?;
    if line.is_empty() {
        return Ok(None);
    }
    // The parser's own message could quote a value, and so a secret.
    let unreadable =
        "the request is not one that this release knows; run `mcpool stop`, and try again";
    let envelope: Envelope<&RawValue> = serde_json::from_slice(&line).ok().context(unreadable)?;
    ensure!(envelope.version == VERSION, unreadable);
    serde_json::from_str(envelope.request.get())
        .ok()
        .context(unreadable)
}

async fn respond(stream: &dyn Stream, response: &Response) {
    let line = control::line(response);
    let write = async {
        let mut rest = &line[..];
        while !rest.is_empty()
            && let Ok(count) =
                poll_fn(|context| stream.poll_write(context, &[std::io::IoSlice::new(rest)])).await
        {
            rest = &rest[count..];
        }
    };
    write.or(pause(PATIENCE)).await;
}

async fn pause(duration: Duration) {
    Timer::after(duration).await;
}
