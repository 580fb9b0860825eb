//! JSON as people and programs write it, and a router to send it through.

use std::sync::Arc;

use mcpool_core::message::{Incoming, Message};
use mcpool_core::router::{Command, Event, Interests, Options, Router};
use mcpool_core::{ClientId, Filter, Key, Profile, ServerConfig, Time};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

/// Valid ids, most of which would not survive a round trip through a typed model.
const IDS: [&str; 12] = [
    "1",
    r#""1""#,
    "0",
    "-0",
    "1.10",
    "1E+2",
    "1e999",
    "123456789012345678901234567890",
    r#""""#,
    r#""\ud800""#,
    r#""\u0041\/é🦀\n""#,
    r#""\\\",\"id\":9}]{[\\""#,
];

pub fn id() -> impl Strategy<Value = &'static str> {
    select(&IDS[..])
}

/// Any value, with odd spacing, repeated keys, and keys that mean something further out.
pub fn value() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![id(), select(&["null", "true"][..])];
    leaf.prop_map(String::from)
        .prop_recursive(3, 12, 3, |inner| {
            let key = select(&["id", "progressToken", "_meta", "method", "\\udc00"][..]);
            let member =
                (key, inner.clone()).prop_map(|(key, value)| format!("\"{key}\" :\t{value}"));
            prop_oneof![
                vec(inner, 0..3).prop_map(|items| format!("[{} ]", items.join(","))),
                vec(member, 0..3).prop_map(|members| format!("{{{}}}", members.join(" , "))),
            ]
        })
}

/// A message with the members in `shape`, an unknown one, and `<id>` for its id, in any order.
/// Each `<any>` is a value.
pub fn template(shape: &'static [&'static str]) -> impl Strategy<Value = String> {
    let members = [shape, &[r#""jsonrpc":"2.0""#, r#""x":<any>"#]].concat();
    let comma = select(&[",", " , "][..]);
    (Just(members).prop_shuffle(), comma, value()).prop_map(|(members, comma, any)| {
        format!("{{{}}}", members.join(comma)).replace("<any>", &any)
    })
}

pub const ID: &str = r#""id": <id>"#;

pub fn message(text: &str) -> Message {
    match Incoming::parse(text.to_owned()) {
        Incoming::One(message) => message,
        other => panic!("{text} is read as {other:?}"),
    }
}

/// The lines that one step wrote.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Written {
    pub to_server: Vec<String>,
    pub to_clients: Vec<(usize, String)>,
}

/// A running router. It has used id 1, for `initialize`.
pub struct Shared(Router);

impl Shared {
    /// Has a client for each filter, numbered from 0.
    pub fn new(filters: &[Filter]) -> Self {
        let key = Key {
            name: "a".into(),
            launch: Arc::new(ServerConfig::default().split().0),
            profile: Profile::default(),
            serial: false,
        };
        let options = Options {
            discover: false,
            max_list_bytes: 1 << 20,
            park_after: None,
            ask_prefix: "ask".into(),
        };
        let mut shared = Self(Router::new(Arc::new(key), options));
        shared.step(Event::Opened);
        shared.server_says(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#);
        for (client, filter) in (0..).zip(filters) {
            shared.step(Event::Join(
                ClientId(client),
                filter.clone(),
                Interests::default(),
            ));
        }
        shared
    }

    pub fn client_says(&mut self, client: usize, text: &str) -> Written {
        self.step(Event::FromClient(ClientId(client as u64), message(text)))
    }

    pub fn server_says(&mut self, text: &str) -> Written {
        self.step(Event::FromServer(Incoming::One(message(text))))
    }

    fn step(&mut self, event: Event) -> Written {
        let (mut out, mut written) = (Vec::new(), Written::default());
        self.0.step(Time::ZERO, event, &mut out);
        for command in out {
            match command {
                Command::Send(frame) => written.to_server.push(frame.render()),
                Command::Deliver(client, line) => {
                    written.to_clients.push((client.0 as usize, line.render()))
                }
                _ => {}
            }
        }
        written
    }
}
