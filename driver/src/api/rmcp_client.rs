//! Transports that put an rmcp client on the pool.

use std::convert::Infallible;
use std::future::ready;

use async_channel::{Receiver, Sender, unbounded};
use foldhash::HashMap;
use futures_lite::FutureExt;
use mcpool_core::ClientId;
use mcpool_core::hub::{Event, Role};
use mcpool_core::message::{Answer, Delivery, Incoming, Kind, Message, RawId};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use serde_json::{Value, json};

use super::events::CAPACITY;
use super::mailbox::{Slot, TOKEN_PREFIX, Update};
use super::typed::encode;
use super::{AcquireError, CallError, Events, Lease, Notification, ServerConfig, Session};
use crate::engine::{Port, WeakEngine};

impl Lease {
    /// A transport for an rmcp client that uses this lease: `().serve(lease.transport())`.
    ///
    /// The server already has the session's roots and handlers, so a client that declares its own
    /// is refused: give that one [`Session::transport`]. The transport holds a clone of the lease.
    /// rmcp's client needs a tokio runtime, which `async_compat::Compat` supplies on smol.
    pub fn transport(&self) -> impl Transport<RoleClient, Error = Infallible> + use<> {
        let (follower, updates) = unbounded();
        OnLease {
            lease: self.clone(),
            notifications: self.notifications(),
            follower,
            updates,
            open: HashMap::default(),
            refusals: Vec::new(),
        }
    }
}

impl Session {
    /// A transport for an rmcp client, in place of one that starts the server itself:
    /// `handler.serve(session.transport(name, &config))`.
    ///
    /// The client's handshake acquires the server, with the client's own capabilities, roots and
    /// handlers and not the session's. Closing the client, or releasing the session, releases it.
    pub fn transport(
        &self,
        name: &str,
        config: &ServerConfig,
    ) -> impl Transport<RoleClient, Error = Infallible> + use<> {
        let ((sender, deliveries), wanted) = (unbounded(), config.into());
        let engine = self.0.context.engine.clone();
        let client = engine.with(|state| {
            let client = state.add_port(RelayPort(sender));
            let open = self.0.open(client, name, wanted, Role::Relayed(None));
            state.step(Event::Open(vec![open]));
            client
        });
        Relay {
            engine,
            client,
            deliveries,
        }
    }
}

/// Gives each request an id and token of the lease's, which has other callers too.
struct OnLease {
    lease: Lease,
    notifications: Events<Notification>,
    follower: Sender<(u64, Update)>,
    updates: Receiver<(u64, Update)>,
    /// The client's own id and progress token for each call.
    open: HashMap<u64, (RawId, Option<Value>)>,
    refusals: Vec<Delivery>,
}

impl OnLease {
    fn request(&mut self, request: &Message) -> Result<(), CallError> {
        let declares = |capability| request.get(&["capabilities", capability]).is_some();
        if request.method() == "initialize"
            && ["roots", "sampling", "elicitation"]
                .into_iter()
                .any(declares)
        {
            return Err(CallError::InvalidRequest(
                "a lease has its session's roots and handlers. \
                 For a client with its own, use Session::transport",
            ));
        }
        let slot = Slot::Followed(self.follower.clone());
        let id = self.lease.mailbox().add_call(slot)?;
        let mut params = serde_json::from_str(request.body()).unwrap_or(json!({}));
        let token = params
            .pointer_mut("/_meta/progressToken")
            .map(|token| std::mem::replace(token, format!("{TOKEN_PREFIX}{id}").into()));
        self.lease
            .send_request(id, &request.method(), &params.to_string())
            .inspect_err(|_| self.lease.cancel(id))?;
        self.open.insert(id, (request.id(), token));
        Ok(())
    }

    fn translate(&mut self, id: u64, update: Update) -> Option<ServerJsonRpcMessage> {
        match update {
            Update::Done(answer) => decode(&Delivery::Reply(self.open.remove(&id)?.0, answer)),
            Update::Progress(notice) => {
                let mut notice: Value = serde_json::from_str(notice.text()).ok()?;
                *notice.pointer_mut("/params/progressToken")? = self.open.get(&id)?.1.clone()?;
                serde_json::from_value(notice).ok()
            }
        }
    }
}

impl Transport<RoleClient> for OnLease {
    type Error = Infallible;

    fn send(
        &mut self,
        item: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        match Incoming::parse(encode(&item)) {
            Incoming::One(request) if request.kind() == Kind::Request => {
                if let Err(error) = self.request(&request) {
                    let refusal = Delivery::Reply(request.id(), Answer::Failed(error));
                    self.refusals.push(refusal);
                }
            }
            Incoming::One(notice) if let Some(theirs) = notice.cancels() => {
                for (id, _) in self.open.extract_if(|_, (id, _)| *id == theirs) {
                    self.lease.cancel(id);
                }
            }
            other => self.lease.send(other),
        }
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        enum Next {
            Update(u64, Update),
            Notice(Notification),
        }
        if let Some(refusal) = self.refusals.pop() {
            return decode(&refusal);
        }
        loop {
            let update = async {
                let (id, update) = self.updates.recv().await.ok()?;
                Some(Next::Update(id, update))
            };
            let notice = async { self.notifications.recv().await.map(Next::Notice) };
            let message = match update.or(notice).await? {
                Next::Update(id, update) => self.translate(id, update),
                Next::Notice(notice) => serde_json::from_str(notice.0.text()).ok(),
            };
            if message.is_some() {
                return message;
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl Drop for OnLease {
    fn drop(&mut self) {
        self.open.keys().for_each(|id| self.lease.cancel(*id));
    }
}

/// A client of the hub's, like any behind a shim.
struct Relay {
    engine: WeakEngine,
    /// `None` if the pool had gone.
    client: Option<ClientId>,
    deliveries: Receiver<Delivery>,
}

struct RelayPort(Sender<Delivery>);

impl Port for RelayPort {
    fn deliver(&mut self, delivery: Delivery) {
        if !matches!(delivery, Delivery::Notice(_)) || self.0.len() < CAPACITY {
            // The client may have gone.
            let _ = self.0.try_send(delivery);
        }
    }

    fn end(self: Box<Self>, _: AcquireError) {}
}

impl Relay {
    fn step(&self, event: impl FnOnce(ClientId) -> Event) {
        if let Some(client) = self.client {
            self.engine.step(event(client));
        }
    }
}

impl Transport<RoleClient> for Relay {
    type Error = Infallible;

    fn send(
        &mut self,
        item: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        self.step(|client| Event::FromClient(client, Incoming::parse(encode(&item))));
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let delivery = self.deliveries.recv().await.ok()?;
            if self.deliveries.is_empty() {
                self.step(|client| Event::ClientBacklog(client, 0));
            }
            match (decode(&delivery), delivery) {
                (Some(message), _) => return Some(message),
                (None, Delivery::Request(id, _)) => {
                    let error = CallError::Undeliverable("rmcp cannot read it");
                    let reply = Delivery::Reply(id, Answer::Failed(error)).render();
                    self.step(|client| Event::FromClient(client, Incoming::parse(reply)));
                }
                (None, _) => {}
            }
        }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        self.step(Event::Close);
        Ok(())
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.step(Event::Close);
    }
}

/// A reply that rmcp cannot read becomes an error, so that its call does not hang.
fn decode(delivery: &Delivery) -> Option<ServerJsonRpcMessage> {
    serde_json::from_str(&delivery.render()).ok().or_else(|| {
        let Delivery::Reply(id, _) = delivery else {
            return None;
        };
        let error = Answer::Failed(CallError::BadReply("rmcp cannot read it".into()));
        serde_json::from_str(&Delivery::Reply(id.clone(), error).render()).ok()
    })
}
