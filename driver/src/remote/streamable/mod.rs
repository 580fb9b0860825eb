//! Streamable HTTP, in both eras: a POST for each message, answered by a body or an event stream.

mod call;
mod mirror;
mod session;

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use futures_lite::FutureExt;
use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use mcpool_core::message::{Kind, Message};
use tokio::sync::{Notify, Semaphore, watch};

use self::mirror::Mirror;
use self::session::Session;
use super::endpoint::Endpoint;
use super::line::{Line, call_of};
use super::{RemoteError, alongside};
use crate::lock;

pub(super) use call::{no_such_method, refuses_era};

/// How many notifications and replies are on their way at once.
const MAX_NOTICES: usize = 8;
/// How long the server gets to accept one.
const NOTICE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a connection is over.
pub(super) enum Ending {
    Lost(RemoteError),
    /// The server refused this `initialize` as one that speaks only the older transport would.
    Unsupported(Message, RemoteError),
}

pub(super) struct Streamable<'a> {
    endpoint: &'a Endpoint,
    line: &'a Line,
    /// Held while a session is being set up, so that other messages wait.
    session: tokio::sync::Mutex<Session>,
    /// The request that sets up a session.
    initialize: OnceLock<Message>,
    /// The session whose own stream should be open.
    listened: watch::Sender<Option<Session>>,
    /// The latest session that a call found expired, by its count of renewals.
    expired: watch::Sender<Option<u64>>,
    /// The server has answered a request for the session's own stream.
    listening: Notify,
    calls: Mutex<HashMap<u64, OpenCall>>,
    notices: Semaphore,
    mirror: Mutex<Mirror>,
}

struct OpenCall {
    disconnect: AbortHandle,
    is_stateless: bool,
}

impl<'a> Streamable<'a> {
    pub(super) fn new(endpoint: &'a Endpoint, line: &'a Line) -> Self {
        Self {
            endpoint,
            line,
            session: Default::default(),
            initialize: OnceLock::new(),
            listened: watch::Sender::new(None),
            expired: watch::Sender::new(None),
            listening: Notify::new(),
            calls: Mutex::default(),
            notices: Semaphore::new(MAX_NOTICES),
            mirror: Mutex::default(),
        }
    }

    pub(super) async fn run(&self) -> Ending {
        self.line.link.opened(None);
        let send = async {
            // New futures are first polled in order, so they line up for the session in order.
            let mut posts = FuturesUnordered::new();
            loop {
                match alongside(&mut posts, self.line.next()).await {
                    Ok(message) => posts.push(self.send(message)),
                    Err(ending) => return ending,
                }
            }
        };
        send.or(async { Ending::Lost(self.keep_session().await) })
            .await
    }

    async fn send(&self, message: Message) -> Result<(), Ending> {
        if message.kind() != Kind::Request {
            let result = self.notify(&message).await;
            self.line.sent(&message);
            return self.judge(&message, result);
        }
        self.line.sent(&message);
        if message.method() == "initialize" {
            return self.begin_session(message).await;
        }
        let (call, disconnect) = abortable(self.call(&message));
        let (id, is_stateless) = (call_of(&message), mirror::version(&message).is_some());
        let open = OpenCall {
            disconnect,
            is_stateless,
        };
        lock(&self.calls).extend(id.map(|id| (id, open)));
        let result = call.await;
        id.map(|id| lock(&self.calls).remove(&id));
        match result {
            Ok(result) => self.judge(&message, result),
            // The server has let go of it, and the router should stop expecting a reply.
            Err(_) if is_stateless => {
                let cancelled = RemoteError::Broken("the call was cancelled".into());
                self.judge(&message, Err(cancelled.into()))
            }
            Err(_) => Ok(()),
        }
    }

    /// Sends a notification or a reply.
    async fn notify(&self, message: &Message) -> Result<(), Failure> {
        if message.method() == "notifications/initialized" {
            return self.complete_session(message).await.map_err(Failure::Whole);
        }
        let cancelled = message.cancels().and_then(|id| id.issued());
        let cancelled = cancelled.and_then(|id| lock(&self.calls).remove(&id));
        let post = async {
            let session = self.session.lock().await.clone();
            let _turn = self.notices.acquire().await;
            let late = |_| RemoteError::Broken("the server did not accept it in time".into());
            let accepted = tokio::time::timeout(NOTICE_TIMEOUT, self.tell(message, &session));
            accepted.await.map_err(late)?
        };
        // In the stateless era the disconnect is the cancel. In the other it frees a socket, as a
        // server need not answer a cancelled call.
        let has_handshake = self.initialize.get().is_some();
        let result = match &cancelled {
            Some(call) if call.is_stateless => Ok(()),
            None if message.cancels().is_some() && !has_handshake => Ok(()),
            _ => post.await,
        };
        cancelled.inspect(|call| call.disconnect.abort());
        Ok(result?)
    }

    fn judge(&self, message: &Message, result: Result<(), Failure>) -> Result<(), Ending> {
        match result {
            Ok(()) => {}
            Err(Failure::One(error)) => self.line.fail(message, &error),
            Err(Failure::Whole(error)) => return Err(Ending::Lost(error)),
        }
        Ok(())
    }
}

/// What a failed POST takes with it.
enum Failure {
    One(RemoteError),
    Whole(RemoteError),
}

impl From<RemoteError> for Failure {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Connect { .. } => Self::Whole(error),
            _ => Self::One(error),
        }
    }
}
