//! Accepts connections, gives each to hyper, and closes those that do nothing.

use std::convert::Infallible;
use std::net::{IpAddr, TcpListener, TcpStream};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hyper::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use mcpool_core::front::Refusal;
use smol::future::FutureExt;
use smol::lock::Semaphore;
use smol::{Async, Timer};

use super::socket::Socket;
use super::{Site, body, routes};
use crate::daemon::ACCEPT_PAUSE;
use crate::platform::tcp;
use crate::terminal::complain;

/// How long a new connection has to make a request that passes the guard.
const FIRST_PATIENCE: Duration = Duration::from_secs(10);
/// After that it is closed when it has been idle, or has been sending one request, for between
/// once and twice this long. Proxies give up on an idle connection sooner, so they close first.
const PATIENCE: Duration = Duration::from_secs(120);
/// How many connections over the limit are being told so. The rest wait in the kernel.
const REFUSED_AT_ONCE: usize = 64;
/// The limit on a request's head, and on what is read ahead.
const BUFFER: usize = 128 << 10;

/// What the routes know of a connection.
pub struct Connection {
    /// The address that it was made to.
    pub local: IpAddr,
    busy: AtomicUsize,
    has_been_used: AtomicBool,
}

/// Keeps a connection open, however long its response takes.
pub struct Busy(Arc<Connection>);

impl Connection {
    /// Notes a request that has passed the guard.
    pub fn note_use(&self) {
        self.has_been_used.store(true, Relaxed);
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.busy.fetch_add(1, Relaxed);
        Busy(self.clone())
    }

    /// One slow timer for the connection, since a timer for each request costs system calls.
    async fn neglected(&self) {
        Timer::after(FIRST_PATIENCE).await;
        while self.has_been_used.swap(false, Relaxed) || self.busy.load(Relaxed) > 0 {
            Timer::after(PATIENCE).await;
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.busy.fetch_sub(1, Relaxed);
        self.0.note_use();
    }
}

pub async fn accept(site: Arc<Site>, listener: Async<TcpListener>) {
    let room = Arc::new(Semaphore::new(site.max_connections + REFUSED_AT_ONCE));
    let mut is_failing = false;
    loop {
        let place = room.acquire_arc().await;
        match listener.read_with(tcp::accept).await {
            Ok(socket) => {
                is_failing = false;
                let (runtime, site) = (site.board.engine.runtime(), site.clone());
                runtime.spawn(Box::pin(async move {
                    let is_extra = site.connections.fetch_add(1, Relaxed) >= site.max_connections;
                    // An error means only that the client has gone, or does not speak HTTP.
                    let _ = serve(&site, socket, is_extra).await;
                    site.connections.fetch_sub(1, Relaxed);
                    site.note_departure();
                    drop(place);
                }));
            }
            Err(error) => {
                if !std::mem::replace(&mut is_failing, true) {
                    complain(format_args!("cannot accept connections for now: {error}"));
                }
                Timer::after(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn serve(site: &Site, socket: TcpStream, is_extra: bool) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let connection = &Arc::new(Connection {
        local: socket.local_addr()?.ip(),
        busy: AtomicUsize::new(0),
        has_been_used: AtomicBool::new(false),
    });
    let engine = &site.board.engine;
    let socket = Socket::new(
        tcp::into_stream(socket, &**engine.runtime())?,
        engine.clone(),
    );
    let service = service_fn(move |request| async move {
        let reply = match is_extra {
            true => turn_away(site.max_connections),
            false => routes::answer(site, connection, request).await,
        };
        site.responses.count(reply.status());
        Ok::<_, Infallible>(reply)
    });
    let mut http = pin!(
        http1::Builder::new()
            .max_buf_size(BUFFER)
            .serve_connection(socket, service)
    );
    let stopping = async {
        site.stopping().await;
        None
    };
    let neglected = async {
        connection.neglected().await;
        Some(Ok(()))
    };
    let served = async { Some(http.as_mut().await) };
    if let Some(outcome) = served.or(stopping).or(neglected).await {
        return Ok(outcome?);
    }
    http.as_mut().graceful_shutdown();
    Ok(http.await?)
}

fn turn_away(limit: usize) -> body::Reply {
    let why = format!(
        "the limit of {limit} connections is reached. Close some, or raise --max-connections"
    );
    let mut reply = body::refuse(&Refusal::new(503, why));
    (reply.headers_mut()).insert(CONNECTION, HeaderValue::from_static("close"));
    reply
}
