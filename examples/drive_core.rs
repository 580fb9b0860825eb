//! Drives `mcpool-core` by hand, with no runtime and no I/O: `cargo run --example drive_core`.
//!
//! The hub takes events and gives commands. Here the server is a function and the clock a number;
//! a real host would start a process, and sleep until the next deadline.

#[expect(dead_code, reason = "this example calls the server directly")]
mod support;

use std::collections::VecDeque;
use std::sync::Arc;

use mcpool_core::hub::{Command, Event, Hub, Open, Options, Role, Sharing};
use mcpool_core::message::Incoming;
use mcpool_core::{ClientId, Profile, ServerConfig, SessionId, Time};

const CALL: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"greet"}}"#;

fn main() {
    // A real host also fills `secret` and `nonce` with random bytes.
    let mut hub = Hub::new(Options::default());
    let (launch, view) = ServerConfig::stdio("greeter", ["--polite"]).split();
    let launch = Arc::new(launch);

    let mut events = VecDeque::new();
    for id in 1..=2 {
        events.push_back(Event::OpenSession(SessionId(id)));
        events.push_back(Event::Open(vec![Open {
            client: ClientId(id),
            session: SessionId(id),
            name: "greeter".into(),
            launch: launch.clone(),
            sharing: Sharing::default(),
            filter: view.filter.clone(),
            start_timeout: None,
            role: Role::Hosted(Profile::default()),
        }]));
    }

    let (mut now, mut commands) = (Time::ZERO, Vec::new());
    loop {
        while let Some(event) = events.pop_front() {
            hub.step(now, event, &mut commands);
            for command in commands.drain(..) {
                carry_out(now, command, &mut events);
            }
        }
        let Some(deadline) = hub.next_deadline() else {
            return;
        };
        now = deadline;
        events.push_back(Event::Timer);
    }
}

fn carry_out(now: Time, command: Command, events: &mut VecDeque<Event>) {
    let now = now.since(Time::ZERO);
    match command {
        Command::Spawn(spawn, key) => {
            println!("{now:>4?} start {}", key.name);
            events.push_back(Event::Spawned(spawn, None));
        }
        Command::ToServer(spawn, frame) => {
            events.push_back(Event::ServerBacklog(spawn, 0));
            let reply = support::answer(&frame.render());
            events.extend(reply.map(|reply| Event::FromServer(spawn, Incoming::parse(reply))));
        }
        Command::Ready(client) => {
            events.push_back(Event::FromClient(client, Incoming::parse(CALL)));
        }
        Command::ToClient(ClientId(id), delivery) => {
            println!("{now:>4?} session {id} gets {}", delivery.render());
            events.push_back(Event::CloseSession(SessionId(id)));
        }
        Command::Close(spawn) => {
            println!("{now:>4?} close the idle server");
            events.push_back(Event::Gone(spawn));
        }
        _ => {}
    }
}
