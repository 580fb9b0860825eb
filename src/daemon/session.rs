//! One shim's connection, relayed to the engine.

use std::sync::Arc;
use std::time::Duration;

use mcpool_core::hub::{Event, Open, Resume, Role};
use mcpool_core::message::Delivery;
use mcpool_core::shim::wire;
use mcpool_core::{AcquireError, Filter};
use mcpool_driver::Stream;
use mcpool_driver::engine::{Engine, Port};
use mcpool_driver::io::{Outlet, read_lines};

use crate::control::{self, Hello, Response};

struct ShimPort(Outlet);

impl Port for ShimPort {
    fn deliver(&mut self, delivery: Delivery) {
        self.0.send(|queue| wire::write_delivery(&delivery, queue));
    }

    fn remember(&mut self, resume: Resume) {
        self.0.send(|queue| wire::write_resume(&resume, queue));
    }

    fn amend(&mut self, text: &str) {
        self.0.send(|queue| wire::write_amendment(text, queue));
    }

    /// The shim itself fails the calls whose errors it does not get.
    fn end(self: Box<Self>, _: AcquireError) {
        self.0.close();
    }
}

/// Runs until either side ends. A closed socket is the release.
pub(super) async fn relay(
    engine: &Engine,
    hello: Hello,
    start_timeout: Duration,
    stream: &Arc<dyn Stream>,
) {
    let max_message_bytes = engine.max_message_bytes();
    let outlet = Outlet::default();
    outlet.send(|queue| queue.push(control::line(&Response::Welcome { max_message_bytes }).into()));
    let (session, client) = engine.with(|state| {
        let (session, client) = (
            state.open_session(),
            state.add_port(ShimPort(outlet.clone())),
        );
        state.step(Event::Open(vec![Open {
            client,
            session,
            name: hello.name,
            launch: Arc::new(hello.launch),
            sharing: hello.sharing,
            filter: Filter::new(hello.include_tools.as_deref(), &hello.exclude_tools),
            start_timeout: hello.start_timeout.or(Some(start_timeout)),
            role: Role::Relayed(hello.resume),
        }]));
        (session, client)
    });
    let is_behind = Default::default();
    let read = read_lines(&**stream, max_message_bytes, &is_behind, |lines| {
        engine.with(|state| lines.for_each(|line| state.step(Event::FromClient(client, line))));
    });
    let write = outlet.pump(&**stream, || {
        engine.with(|state| state.step(Event::ClientBacklog(client, outlet.backlog())))
    });
    // An error on either side means only that the shim has gone.
    let _ = smol::future::or(write, read).await;
    engine.with(|state| {
        state.step(Event::Close(client));
        state.step(Event::CloseSession(session));
    });
}
