//! The router against servers that are slow, silent or restless.

use std::sync::Arc;
use std::time::Duration;

use mcpool_core::message::Incoming;
use mcpool_core::router::{Command, Event, Interests, Options, Router};
use mcpool_core::{ClientId, Filter, Key, Profile, Roots, Time};
use serde_json::{Value, json};

const SECOND: Duration = Duration::from_secs(1);

/// A router with two clients, past its handshake.
struct Bench {
    router: Router,
    now: Time,
    to_server: Vec<Value>,
    to_clients: Vec<(u64, Value)>,
    other: Vec<Command>,
}

fn key(roots: Roots) -> Arc<Key> {
    let profile = Profile::new("{}", roots);
    Arc::new(Key {
        name: "s".into(),
        launch: Arc::default(),
        profile,
        serial: false,
    })
}

impl Bench {
    fn new(roots: Roots) -> Self {
        let options = Options {
            discover: false,
            max_list_bytes: 1 << 20,
            park_after: Some(60 * SECOND),
            ask_prefix: "ask".into(),
        };
        let router = Router::new(key(roots), options);
        let mut bench = Self {
            router,
            now: Time::ZERO,
            to_server: vec![],
            to_clients: vec![],
            other: vec![],
        };
        bench.step(Event::Opened);
        bench.answer(
            "initialize",
            json!({"capabilities": {"resources": {"listChanged": true}}}),
        );
        for client in [1, 2] {
            bench.step(Event::Join(
                ClientId(client),
                Filter::default(),
                Interests::default(),
            ));
        }
        bench
    }

    fn step(&mut self, event: Event) {
        let mut out = Vec::new();
        self.router.step(self.now, event, &mut out);
        let read = |text: String| serde_json::from_str(&text).unwrap();
        for command in out {
            match command {
                Command::Send(frame) => self.to_server.push(read(frame.render())),
                Command::Deliver(client, line) => {
                    self.to_clients.push((client.0, read(line.render())))
                }
                other => self.other.push(other),
            }
        }
    }

    fn wait(&mut self, time: Duration) {
        let until = self.now + time;
        while let Some(deadline) = self.router.next_deadline().filter(|at| *at <= until) {
            self.now = deadline;
            self.step(Event::Timer);
        }
        self.now = until;
    }

    fn request(&mut self, client: u64, method: &str, params: Value) {
        let line = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        let Incoming::One(message) = Incoming::parse(line.to_string()) else {
            unreachable!()
        };
        self.step(Event::FromClient(ClientId(client), message));
    }

    fn server_says(&mut self, mut line: Value) {
        line["jsonrpc"] = "2.0".into();
        self.step(Event::FromServer(Incoming::parse(line.to_string())));
    }

    fn sent(&self, method: &str) -> Vec<&Value> {
        self.to_server
            .iter()
            .filter(|line| line["method"] == method)
            .collect()
    }

    fn answer(&mut self, method: &str, result: Value) {
        let id = self.sent(method).last().expect(method)["id"].clone();
        self.server_says(json!({"id": id, "result": result}));
    }
}

#[test]
fn calls_and_lists_of_resources_wait_for_a_server_that_is_slow_to_ask_for_roots() {
    let mut bench = Bench::new(Roots::known("[]"));
    bench.request(1, "resources/list", json!({}));
    bench.request(2, "tools/call", json!({"name": "t"}));
    bench.wait(5 * SECOND);
    bench.server_says(json!({"id": 1, "method": "roots/list"}));
    bench.answer("ping", json!({}));
    let counts =
        |bench: &Bench| ["resources/list", "tools/call"].map(|method| bench.sent(method).len());
    assert_eq!(counts(&bench), [0, 0]);
    bench.wait(SECOND);
    assert_eq!(counts(&bench), [1, 1]);
}

#[test]
fn a_request_of_the_pools_own_that_is_ignored_does_not_prevent_parking() {
    let mut bench = Bench::new(Roots::Undeclared);
    bench.wait(200 * SECOND);
    assert_eq!(bench.sent("resources/templates/list").len(), 1);
    assert!(bench.other.contains(&Command::Parkable));
}

#[test]
fn a_parked_server_is_started_when_its_roots_change() {
    let mut bench = Bench::new(Roots::known("[]"));
    bench.step(Event::Parked);
    bench.step(Event::Rekey(key(Roots::known(
        r#"[{"uri":"file:///new"}]"#,
    ))));
    assert!(bench.other.contains(&Command::Demand) && !bench.router.is_parked());
}

#[test]
fn a_reply_with_no_result_fails_its_call() {
    let mut bench = Bench::new(Roots::Undeclared);
    bench.request(2, "tools/call", json!({"name": "t"}));
    let id = bench.sent("tools/call")[0]["id"].clone();
    bench.server_says(json!({"id": id}));
    let (client, reply) = &bench.to_clients[0];
    assert_eq!((*client, &reply["error"]["code"]), (2, &json!(-31007)));
}

#[test]
fn a_list_that_changes_whenever_it_is_fetched_is_not_fetched_without_rest() {
    let mut bench = Bench::new(Roots::Undeclared);
    let mut answered = 0;
    for _ in 0..100 {
        bench.server_says(json!({"method": "notifications/resources/list_changed"}));
        if bench.sent("resources/list").len() > answered {
            answered += 1;
            bench.answer(
                "resources/list",
                json!({"resources": [{"uri": answered.to_string()}]}),
            );
        }
    }
    assert_eq!(answered, 4);
    bench.wait(SECOND);
    assert_eq!(bench.sent("resources/list").len(), 5);
}

#[test]
fn a_server_that_does_not_read_is_not_answered_without_bound() {
    let mut bench = Bench::new(Roots::Undeclared);
    let before = bench.to_server.len();
    bench.step(Event::Backlog(4 << 20));
    bench.server_says(json!({"id": 1, "method": "ping"}));
    assert_eq!(bench.to_server.len(), before);
    bench.step(Event::Backlog(0));
    bench.server_says(json!({"id": 2, "method": "ping"}));
    assert_eq!(bench.to_server[before]["id"], 2);
}

#[test]
fn an_update_goes_to_the_closest_subscription() {
    let mut bench = Bench::new(Roots::Undeclared);
    bench.request(1, "resources/subscribe", json!({"uri": "db://notes"}));
    bench.request(
        2,
        "resources/subscribe",
        json!({"uri": "db://notes/private"}),
    );
    for uri in ["db://notes/private", "db://notes/other"] {
        bench.server_says(
            json!({"method": "notifications/resources/updated", "params": {"uri": uri}}),
        );
    }
    let receivers: Vec<_> = bench.to_clients.iter().map(|(client, _)| *client).collect();
    assert_eq!(receivers, [2, 1]);
}
