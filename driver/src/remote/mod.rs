//! Remote servers: Streamable HTTP, the older HTTP with server-sent events, and WebSocket.
//!
//! The crates behind these need tokio. Under another runtime, one thread of it starts when a
//! remote server is first used.

mod endpoint;
mod error;
mod events;
mod line;
mod network;
mod oauth;
mod sse;
mod streamable;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use async_compat::Compat;
use futures_lite::{FutureExt, StreamExt};
use futures_util::stream::FuturesUnordered;
use mcpool_core::{Cause, Key, Launch, OsBytes, Transport};

use self::endpoint::Endpoint;
use self::line::Line;
use self::streamable::{Ending, Streamable};
use crate::Task;
use crate::engine::{Connector, Link, Outbound};

pub use endpoint::check;
pub use error::RemoteError;
pub use network::{CERTIFICATE_VARIABLES, PROXY_VARIABLES};
pub use oauth::{Login, LoginRequest, TokenStore};

/// How long a server gets to hear that its connection is over.
const FAREWELL: Duration = Duration::from_secs(2);

/// Connects to remote servers, and leaves the other transports to `local`.
#[derive(Clone)]
pub struct RemoteConnector<C> {
    /// The connector for servers that are not remote.
    pub local: C,
    /// The variables that every server gets beneath its own. Proxies and certificates count here.
    pub host_env: Arc<[(OsBytes, OsBytes)]>,
    /// Where OAuth tokens are kept. Without it, a server that needs a login cannot be used.
    pub tokens: Option<TokenStore>,
}

impl<C: Connector> Connector for RemoteConnector<C> {
    fn connect(&self, key: Arc<Key>, link: Link) -> (Outbound, Task) {
        if matches!(key.launch.transport, Transport::Stdio | Transport::Sdk) {
            return self.local.connect(key, link);
        }
        let (outbound, line) = Line::new(link, key.name.clone());
        let (host_env, tokens) = (self.host_env.clone(), self.tokens.clone());
        let task = async move { Compat::new(run(&key.launch, &host_env, tokens, &line)).await };
        (outbound, Box::pin(task))
    }
}

async fn run(
    launch: &Launch,
    host_env: &[(OsBytes, OsBytes)],
    tokens: Option<TokenStore>,
    line: &Line,
) {
    let endpoint = match Endpoint::new(launch, host_env, tokens, line.server_name()).await {
        Ok(endpoint) => endpoint,
        Err(error) => return line.link.lost(Cause::Unreachable(error.to_string())),
    };
    let streamable = Streamable::new(&endpoint, line);
    let serve = async {
        let error = match launch.transport {
            _ if endpoint.is_websocket => return websocket::run(&endpoint, line).await,
            Transport::Sse => sse::run(&endpoint, line, None).await,
            _ => match streamable.run().await {
                Ending::Lost(error) => error,
                Ending::Unsupported(initialize, refusal) => {
                    sse::run(&endpoint, line, Some((initialize, refusal))).await
                }
            },
        };
        line.lost(&error);
    };
    let closed = async {
        line.link.closed().await;
        if endpoint.is_websocket {
            // It has a closing frame to send.
            tokio::time::sleep(FAREWELL).await;
        }
    };
    let orderly = async {
        closed.or(serve).await;
        let _ = tokio::time::timeout(FAREWELL, streamable.end_session()).await;
        endpoint.finish_refresh().await;
    };
    orderly.or(line.link.killed()).await;
}

/// Waits for `next` while `running` goes on. The first of those to fail ends the wait.
async fn alongside<T, E>(
    running: &mut FuturesUnordered<impl Future<Output = Result<(), E>>>,
    next: impl Future<Output = T>,
) -> Result<T, E> {
    let failure = async {
        while running.next().await.transpose()?.is_some() {}
        std::future::pending().await
    };
    failure.or(async { Ok(next.await) }).await
}
