//! The `sdk` transport: an rmcp server inside the host's process.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_channel::{Receiver, unbounded};
use async_compat::Compat;
use futures_lite::FutureExt;
use mcpool_core::hub::Event;
use mcpool_core::message::{Answer, Frame, Incoming, Kind};
use mcpool_core::{CallError, Cause, Key, Name, SpawnId};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::DynService;
use rmcp::transport::Transport;
use rmcp::{RoleServer, Service, ServiceExt};

use crate::Task;
use crate::engine::{Connector, Link, Outbound, WeakEngine};

type Make = Arc<dyn Fn() -> Box<dyn DynService<RoleServer>> + Send + Sync>;

/// Starts the servers that the host has registered.
#[derive(Default)]
pub(crate) struct SdkConnector(BTreeMap<Name, Make>);

impl SdkConnector {
    pub(crate) fn register<S: Service<RoleServer>>(
        &mut self,
        name: Name,
        make: impl Fn() -> S + Send + Sync + 'static,
    ) {
        self.0.insert(name, Arc::new(move || make().into_dyn()));
    }
}

impl Connector for SdkConnector {
    fn connect(&self, key: Arc<Key>, link: Link) -> (Outbound, Task) {
        let Some(make) = self.0.get(&key.name).cloned() else {
            let why = "the host has no sdk server of this name. Add one with Builder::sdk_server";
            return link.refuse(why.into());
        };
        let (sender, frames) = unbounded();
        let wire = Wire {
            engine: link.engine().clone(),
            spawn: link.spawn(),
            frames,
        };
        // The server may have ended.
        let outbound = move |frame| drop(sender.try_send(frame));
        // Made in the task, so that a tokio runtime is started only if the task finds none.
        let task = async move { Compat::new(run(make, wire, &link)).await };
        (Box::new(outbound), Box::pin(task))
    }
}

async fn run(make: Make, wire: Wire, link: &Link) {
    let input = wire.frames.clone();
    link.opened(None);
    let serve = async {
        match make().serve(wire).await {
            Ok(server) => match server.waiting().await {
                Ok(_) => Cause::Transport("the server ended".into()),
                Err(error) => Cause::Transport(error.to_string()),
            },
            Err(error) => Cause::Refused(error.to_string()),
        }
    };
    let serve = async {
        let cause = AssertUnwindSafe(serve).catch_unwind().await;
        link.lost(cause.unwrap_or_else(|_| Cause::Transport("the server panicked".into())));
    };
    // As with a process, the end of its input asks it to stop.
    let close = async {
        link.closed().await;
        input.close();
        link.killed().await;
    };
    serve.or(close).await;
}

/// The server's end of its connection.
struct Wire {
    engine: WeakEngine,
    spawn: SpawnId,
    frames: Receiver<Frame>,
}

impl Wire {
    fn write(&self, line: String) {
        let line = Incoming::parse(line);
        self.engine.step(Event::FromServer(self.spawn, line));
    }
}

impl Transport<RoleServer> for Wire {
    type Error = Infallible;

    fn send(
        &mut self,
        item: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.write(serde_json::to_string(&item).expect("rmcp's models are plain data"));
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            let line = self.frames.recv().await.ok()?.render();
            if self.frames.is_empty() {
                self.engine.step(Event::ServerBacklog(self.spawn, 0));
            }
            if let Ok(message) = serde_json::from_str(&line) {
                return Some(message);
            }
            if let Incoming::One(request) = Incoming::parse(line)
                && request.kind() == Kind::Request
            {
                let error = CallError::InvalidRequest("the server cannot read it");
                self.write(Frame::reply(&request.id(), &Answer::Failed(error)).render());
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
