//! One spawn, as a transport sees it.

use std::sync::Arc;

use async_channel::{Receiver, Sender, bounded};
use mcpool_core::hub::Event;
use mcpool_core::message::Frame;
use mcpool_core::{Cause, Key, SpawnId};

use super::{State, WeakEngine};
use crate::Task;

/// Takes each line for the server. It is called under the engine's lock, and must only queue.
pub type Outbound = Box<dyn FnMut(Frame) + Send>;

/// Makes the connections of one or more transports.
pub trait Connector: Send + 'static {
    /// Returns where lines for the server go, and the task that runs the connection.
    ///
    /// This is called under the engine's lock, so only that task may use or drop `link`.
    fn connect(&self, key: Arc<Key>, link: Link) -> (Outbound, Task);
}

/// A connection's line to the engine. Dropping it reports that nothing of the spawn is left.
pub struct Link {
    engine: WeakEngine,
    spawn: SpawnId,
    closed: Receiver<()>,
    killed: Receiver<()>,
}

/// The engine's side of a [`Link`]. Dropping it closes the connection.
pub(super) struct Controls {
    outbound: Outbound,
    close: Option<Sender<()>>,
    kill: Sender<()>,
}

pub(super) fn connect(
    connector: &dyn Connector,
    engine: WeakEngine,
    spawn: SpawnId,
    key: Arc<Key>,
) -> (Controls, Task) {
    let ((close, closed), (kill, killed)) = (bounded(1), bounded(1));
    let (outbound, task) = connector.connect(
        key,
        Link {
            engine,
            spawn,
            closed,
            killed,
        },
    );
    (
        Controls {
            outbound,
            close: Some(close),
            kill,
        },
        task,
    )
}

impl Controls {
    pub(super) fn send(&mut self, frame: Frame) {
        (self.outbound)(frame);
    }

    /// The connection closes when the result is dropped.
    pub(super) fn close(&mut self) -> Option<Sender<()>> {
        self.close.take()
    }

    pub(super) fn kill(&mut self) {
        // It is full only if the kill has been sent already.
        let _ = self.kill.try_send(());
    }
}

impl Link {
    /// The spawn's id.
    pub fn spawn(&self) -> SpawnId {
        self.spawn
    }

    /// The engine, for tasks that report the server's output.
    pub fn engine(&self) -> &WeakEngine {
        &self.engine
    }

    /// Reports that the connection is open, to the process with this id if it is one.
    pub fn opened(&self, pid: Option<u32>) {
        self.engine.step(Event::Spawned(self.spawn, pid));
    }

    /// Reports that the connection failed or ended.
    pub fn lost(&self, cause: Cause) {
        self.engine.step(Event::Lost(self.spawn, cause));
    }

    /// What a [`Connector`] returns when it cannot make the connection at all.
    pub fn refuse(self, why: String) -> (Outbound, Task) {
        let task = async move { self.lost(Cause::Unreachable(why)) };
        (Box::new(drop), Box::pin(task))
    }

    /// Ends when the connection should be closed: the hub said so, or the engine was dropped.
    pub async fn closed(&self) {
        self.closed.recv().await.unwrap_or_default();
    }

    /// Ends when a close should no longer be waited for.
    pub async fn killed(&self) {
        // A dropped engine asks only for an orderly close.
        if self.killed.recv().await.is_err() {
            std::future::pending().await
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.engine.with(|state: &mut State| {
            state.links.remove(&self.spawn);
            state.step(Event::Gone(self.spawn));
        });
    }
}
