//! A server's requests to a session, each answered in a task of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::{Arc, Weak};

use async_channel::{Sender, bounded};
use futures_lite::FutureExt;
use mcpool_core::ClientId;
use mcpool_core::hub::Event;
use mcpool_core::message::{Answer, Frame, Incoming, Message, RawId};

use super::CallError;
use super::pool::Context;

/// The JSON of a `result`, or of an `error`.
pub(super) type Reply = Pin<Box<dyn Future<Output = Result<String, String>> + Send>>;

/// Takes the server's name and the request's params.
type Handle = Arc<dyn Fn(&str, &str) -> Reply + Send + Sync>;

#[derive(Clone)]
pub(super) struct Handler {
    /// Its member of the client's capabilities, as JSON.
    pub(super) capability: &'static str,
    pub(super) handle: Handle,
}

/// A session's handlers, by method.
#[derive(Clone, Default)]
pub(super) struct Handlers(pub(super) BTreeMap<&'static str, Handler>);

impl Handlers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn capabilities(&self) -> impl Iterator<Item = &'static str> {
        self.0.values().map(|handler| handler.capability)
    }
}

impl fmt::Debug for Handlers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

/// One lease's open requests. Dropping a sender drops its handler's future.
pub(super) struct Asks {
    handlers: Weak<Handlers>,
    open: Vec<(RawId, Sender<()>)>,
}

impl Asks {
    pub(super) fn new(handlers: Weak<Handlers>) -> Self {
        Self {
            handlers,
            open: Vec::new(),
        }
    }

    /// Called under the engine's lock, so the task holds nothing of the host's until it runs.
    pub(super) fn begin(&mut self, context: &Context, client: ClientId, request: Message) {
        let (cancel, cancelled) = bounded(1);
        self.open.retain(|(_, cancel)| !cancel.is_closed());
        self.open.push((request.id(), cancel));
        let (engine, handlers) = (context.engine.clone(), self.handlers.clone());
        let work = async move {
            let connection = engine.with(|state| state.hub().connection(client));
            if let Some(connection) = connection.flatten() {
                let reply = reply(&handlers, &connection.entry.name, &request).await;
                engine.step(Event::FromClient(client, Incoming::parse(reply)));
            }
        };
        let cancelled = async move { cancelled.recv().await.unwrap_or_default() };
        context.runtime.spawn(Box::pin(cancelled.or(work)));
    }

    pub(super) fn cancel(&mut self, id: &RawId) {
        self.open.retain(|(open, _)| open != id);
    }
}

async fn reply(handlers: &Weak<Handlers>, server: &str, request: &Message) -> String {
    let id = request.id();
    let failed = |error| Frame::reply(&id, &Answer::Failed(error)).render();
    let find = |handlers: Arc<Handlers>| handlers.0.get(&*request.method()).cloned();
    let Some(Handler { handle, .. }) = handlers.upgrade().and_then(find) else {
        return failed(CallError::MethodNotFound("the session has no such handler"));
    };
    let outcome = AssertUnwindSafe(async { handle(server, request.body()).await });
    let (field, body) = match outcome.catch_unwind().await {
        Ok(Ok(result)) => ("result", result),
        Ok(Err(error)) => ("error", error),
        Err(_) => return failed(CallError::Undeliverable("the session's handler panicked")),
    };
    let id = id.as_json();
    format!(r#"{{"jsonrpc":"2.0","id":{id},"{field}":{body}}}"#)
}
