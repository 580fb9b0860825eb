//! A router between three sessions and a server that says anything at any time.

#![no_main]

mod ledger;

use std::sync::Arc;
use std::time::Duration;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use mcpool_core::message::Incoming;
use mcpool_core::router::{Event, Interests, LISTEN, Options, Router};
use mcpool_core::{CallError, ClientId, Era, Filter, Key, Profile, Roots, ServerConfig, Time};
use serde_json::{Value, json};

use self::ledger::{Ledger, SUBSCRIPTION};

const REQUESTS: [&str; 14] = [
    "tools/call",
    "prompts/get",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/subscribe",
    "resources/unsubscribe",
    "logging/setLevel",
    "tasks/get",
    "tasks/list",
    "resources/read",
    LISTEN,
    "unknown",
];
const NOTICES: [&str; 8] = [
    "progress",
    "cancelled",
    "message",
    "tools/list_changed",
    "resources/list_changed",
    "resources/updated",
    "tasks/status",
    "elicitation/complete",
];
const ASKS: [&str; 3] = ["elicitation/create", "roots/list", "ping"];

#[derive(Arbitrary, Debug)]
enum Action {
    Join {
        client: u8,
        filters: bool,
    },
    Leave {
        client: u8,
        is_told: bool,
    },
    Refilter {
        client: u8,
        filters: bool,
    },
    Request {
        client: u8,
        id: u8,
        method: u8,
        detail: u8,
    },
    Cancel {
        client: u8,
        id: u8,
    },
    /// A client answers a request that was given to any client.
    Answer {
        client: u8,
        ask: u8,
    },
    /// The server replies to one of the latest requests, perhaps not for the first time.
    Reply {
        back: u8,
        form: u8,
        detail: u8,
    },
    Notify {
        method: u8,
        back: u8,
        detail: u8,
    },
    Ask(u8),
    Reconnect,
    Close,
    Rekey,
    Backlog(bool),
    Wait(u8),
}

struct World {
    router: Router,
    key: Key,
    now: Time,
    ledger: Ledger,
}

fuzz_target!(|input: ([bool; 5], u8, Vec<Action>)| {
    let ([serial, discover, parks, is_stateless, is_ready], roots, actions) = input;
    let roots = pick(
        &[Roots::Undeclared, Roots::Pending, Roots::known("[]")],
        roots,
    );
    let era = pick(&[Era::Handshake, Era::Stateless], is_stateless.into());
    let key = Key {
        name: "a".into(),
        launch: Arc::new(ServerConfig::stdio("server", [""]).split().0),
        profile: Profile::new("{}", roots).in_era(era),
        serial,
    };
    let options = Options {
        discover,
        park_after: parks.then_some(Duration::from_secs(30)),
        max_list_bytes: 64,
        ask_prefix: "ask".into(),
    };
    let router = Router::new(Arc::new(key.clone()), options);
    let mut world = World {
        router,
        key,
        now: Time::ZERO,
        ledger: Ledger::default(),
    };
    world.ledger.is_stateless = is_stateless;
    if is_ready {
        world.apply(Action::Reconnect);
        world.apply(Action::Reply {
            back: 0,
            form: 0,
            detail: 0,
        });
        (0..3).for_each(|client| {
            world.apply(Action::Join {
                client,
                filters: false,
            })
        });
    }
    actions.into_iter().for_each(|action| world.apply(action));
    world.step(Event::KeepWarm);
    // With a server that says no more, the timers alone must end every request, and then rest.
    for _ in 0..10_000 {
        let Some(deadline) = world.router.next_deadline() else {
            return world.ledger.assert_settled();
        };
        world.now = world.now.max(deadline);
        world.step(Event::Timer);
    }
    panic!("the timers never end");
});

fn pick<T: Clone>(choices: &[T], number: u8) -> T {
    choices[usize::from(number) % choices.len()].clone()
}

fn client_id(number: u8) -> ClientId {
    ClientId((number % 3).into())
}

/// Few, so that sessions collide, and with `1` beside `"1"`.
fn request_id(number: u8) -> Value {
    pick(&[json!(1), json!("1"), json!(2), json!(0)], number)
}

fn filter(filters: bool) -> Filter {
    Filter::new(None, &Vec::from_iter(filters.then(|| "hidden".into())))
}

/// Fields for every method at once.
fn details(detail: u8) -> Value {
    let task = pick(&["t1", "t2"], detail >> 1);
    json!({
        "name": pick(&["shown", "hidden"], detail),
        "uri": pick(&["file:///a", "file:///a/b"], detail >> 2),
        "level": pick(&["debug", "error"], detail >> 3),
        "taskId": task,
        "task": {"taskId": task},
    })
}

fn line(mut message: Value) -> String {
    message["jsonrpc"] = "2.0".into();
    message.to_string()
}

impl World {
    fn apply(&mut self, action: Action) {
        match action {
            Action::Join { client, filters } => {
                self.ledger
                    .seated
                    .entry(client_id(client))
                    .or_insert(filters);
                self.step(Event::Join(
                    client_id(client),
                    filter(filters),
                    Interests::default(),
                ));
            }
            Action::Leave { client, is_told } => {
                self.step(Event::Leave(
                    client_id(client),
                    is_told.then_some(CallError::Released),
                ));
                self.ledger.leave(client_id(client), is_told);
            }
            Action::Refilter { client, filters } => {
                self.ledger
                    .seated
                    .entry(client_id(client))
                    .and_modify(|it| *it = filters);
                self.step(Event::Refilter(client_id(client), filter(filters)));
            }
            Action::Request {
                client,
                id,
                method,
                detail,
            } => {
                let mut params = details(detail);
                let method = pick(&REQUESTS, method);
                let mark = self.ledger.open(client_id(client), request_id(id), method);
                params["_meta"] = json!({"progressToken": request_id(id), "mark": mark});
                self.say(
                    client,
                    json!({"id": request_id(id), "method": method, "params": params}),
                );
            }
            Action::Cancel { client, id } => {
                let params = json!({"requestId": request_id(id), "by": client_id(client).0});
                self.say(
                    client,
                    json!({"method": "notifications/cancelled", "params": params}),
                );
            }
            Action::Answer { client, ask } => {
                let result = json!({"by": client_id(client).0});
                self.say(
                    client,
                    json!({"id": format!("ask-{}", ask % 4), "result": result}),
                );
            }
            Action::Reply { back, form, detail } => {
                let (id, mark) = self.ledger.recent(back % 8);
                let mut result = details(detail);
                result["mark"] = mark.into();
                result["capabilities"] = json!({"tools": {"listChanged": detail < 128}});
                result["supportedVersions"] = json!([]);
                result["ttlMs"] = pick(&[0, 5000], form >> 2).into();
                result["cacheScope"] = pick(&["private", "public"], form >> 3).into();
                result["tools"] = json!([{"name": result["name"]}]);
                result["nextCursor"] = pick(&[json!(null), json!("c"), json!(detail)], detail >> 4);
                self.hear(match form % 4 {
                    0 => line(json!({"id": id, "result": result})),
                    1 => line(json!({"id": id.to_string(), "result": result})),
                    2 => line(json!({"id": id, "error": result})),
                    _ => line(json!({"id": id, "result": result})) + "cut",
                });
            }
            Action::Notify {
                method,
                back,
                detail,
            } => {
                let ((token, mark), method) =
                    (self.ledger.recent(back % 8), pick(&NOTICES, method));
                let mut params = details(detail);
                (params["progressToken"], params["mark"]) = (token.into(), mark.into());
                params["requestId"] = pick(&[token, (detail % 4).into()], back >> 3).into();
                if back >= 128 {
                    params["_meta"] = json!({SUBSCRIPTION: token});
                }
                self.hear(line(
                    json!({"method": format!("notifications/{method}"), "params": params}),
                ));
            }
            Action::Ask(method) => {
                let id = self.ledger.ask();
                self.hear(line(
                    json!({"id": id, "method": pick(&ASKS, method), "params": {"ask": id}}),
                ));
            }
            Action::Reconnect => {
                self.ledger.is_open = true;
                self.step(Event::Opened);
            }
            Action::Close => {
                self.ledger.close();
                self.step(Event::Closed(CallError::Released));
            }
            Action::Rekey if self.key.profile.roots == Roots::Undeclared => {}
            Action::Rekey => {
                self.key.profile.roots = Roots::Unavailable;
                self.step(Event::Rekey(Arc::new(self.key.clone())));
            }
            Action::Backlog(is_full) => self.step(Event::Backlog(usize::from(is_full) << 21)),
            Action::Wait(power) => {
                self.now = self.now + Duration::from_millis(1 << (power % 21));
                self.step(Event::Timer);
            }
        }
    }

    fn say(&mut self, client: u8, message: Value) {
        let Incoming::One(message) = Incoming::parse(line(message)) else {
            panic!("a valid message was refused");
        };
        self.step(Event::FromClient(client_id(client), message));
    }

    fn hear(&mut self, line: String) {
        self.step(Event::FromServer(Incoming::parse(line)));
    }

    fn step(&mut self, event: Event) {
        let mut out = Vec::new();
        self.router.step(self.now, event, &mut out);
        self.ledger.check(out);
        if std::mem::take(&mut self.ledger.is_broken) {
            self.apply(Action::Close);
        }
        if std::mem::take(&mut self.ledger.is_parkable) {
            self.ledger.close();
            self.step(Event::Parked);
        }
    }
}
