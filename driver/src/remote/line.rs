//! A remote connection's traffic with the engine.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use async_channel::{Receiver, unbounded};
use mcpool_core::hub::Event;
use mcpool_core::message::{Frame, Incoming, Kind, Message};
use mcpool_core::{CallError, Cause, Name, SpawnId};

use super::RemoteError;
use crate::engine::{Link, Outbound};

pub(super) struct Line {
    pub(super) link: Link,
    server: Name,
    frames: Receiver<Frame>,
    /// The size of the messages that have not been [`sent`](Self::sent).
    backlog: Arc<AtomicUsize>,
    has_heard: AtomicBool,
}

impl Line {
    pub(super) fn new(link: Link, server: Name) -> (Outbound, Self) {
        let ((sender, frames), backlog) = (unbounded(), Arc::<AtomicUsize>::default());
        let queued = backlog.clone();
        let outbound = move |frame: Frame| {
            queued.fetch_add(frame.size(), Ordering::Relaxed);
            // It fails only when the connection has ended, which the hub is about to hear.
            let _ = sender.try_send(frame);
        };
        let line = Self {
            link,
            server,
            frames,
            backlog,
            has_heard: AtomicBool::new(false),
        };
        (Box::new(outbound), line)
    }

    pub(super) fn server_name(&self) -> String {
        self.server.to_string()
    }

    /// Whether the server has sent anything yet.
    pub(super) fn has_heard(&self) -> bool {
        self.has_heard.load(Ordering::Relaxed)
    }

    pub(super) fn max_message_bytes(&self) -> usize {
        let engine = self.link.engine().upgrade();
        engine.map_or(0, |engine| engine.max_message_bytes())
    }

    /// The next message for the server. No more come once the engine is gone.
    pub(super) async fn next(&self) -> Message {
        while let Ok(frame) = self.frames.recv().await {
            if let Incoming::One(message) = Incoming::parse(frame.render()) {
                return message;
            }
            self.backlog.fetch_sub(frame.size(), Ordering::Relaxed);
        }
        std::future::pending().await
    }

    /// Takes `message` off the backlog.
    pub(super) fn sent(&self, message: &Message) {
        (self.backlog).fetch_sub(message.text().len(), Ordering::Relaxed);
        self.report(|spawn| Event::ServerBacklog(spawn, self.backlog.load(Ordering::Relaxed)));
    }

    /// Passes on what the server sent, on the stream of request `call` if there is one.
    pub(super) fn deliver(&self, call: Option<u64>, incoming: Incoming) {
        self.has_heard.store(true, Ordering::Relaxed);
        self.report(|spawn| match call {
            Some(call) => Event::FromCall(spawn, call, incoming),
            None => Event::FromServer(spawn, incoming),
        });
    }

    /// Fails the one call that `message` made. Anything but a request has nobody to tell.
    pub(super) fn fail(&self, message: &Message, error: &RemoteError) {
        let Some(call) = call_of(message) else {
            return self.note(&format!("a notification or reply was not sent: {error}"));
        };
        let (server, reason) = (self.server.clone(), error.to_string());
        let error = match error {
            RemoteError::Broken(_) => CallError::Dropped { server, reason },
            _ => CallError::Rejected { server, reason },
        };
        self.report(|spawn| Event::CallFailed(spawn, call, error));
    }

    pub(super) fn lost(&self, error: &RemoteError) {
        self.link.lost(match error {
            RemoteError::NeedsLogin(_) => Cause::NeedsLogin(error.to_string()),
            _ if self.has_heard() => Cause::Transport(error.to_string()),
            _ => Cause::Unreachable(error.to_string()),
        });
    }

    /// Writes a line to the server's log.
    pub(super) fn note(&self, text: &str) {
        self.report(|spawn| Event::Stderr(spawn, format!("mcpool: {text}\n").into()));
    }

    /// `event` is made under the engine's lock.
    pub(super) fn report(&self, event: impl FnOnce(SpawnId) -> Event) {
        let spawn = self.link.spawn();
        self.link.engine().with(|state| state.step(event(spawn)));
    }
}

/// The number that the router gave `message`, if it is a request.
pub(super) fn call_of(message: &Message) -> Option<u64> {
    (message.kind() == Kind::Request).then(|| message.id().issued())?
}
