//! `subscriptions/listen`: each stream keeps its client's id, and ends exactly once.

use serde_json::{Value, json};

use crate::fixture::{SUBSCRIPTION_ID, tests};
use crate::harness::{Client, World, notice, tool};
use crate::stateless::{dual, pair};

const CHANGED: &str = "notifications/tools/list_changed";
const CANCELLED: &str = "notifications/cancelled";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        each_stream_has_its_own_id_and_notices,
        a_graceful_end_names_the_clients_id,
        the_servers_cancel_ends_the_stream_for_good,
        a_cancel_or_a_departure_ends_the_stream_at_the_server,
        the_end_of_input_does_not_wait_for_a_stream,
        a_stream_gets_one_error_when_the_server_or_the_daemon_dies,
        a_stream_does_not_hold_up_a_serial_server,
    ]
}

fn tools() -> Value {
    json!({"toolsListChanged": true})
}

/// Opens a stream, and returns the id that the server knows it by.
fn listen(world: &World, client: &mut Client, id: impl Into<Value>) -> Value {
    client.listen(id, tools());
    let mut listens = world.fixture.journal().received("subscriptions/listen");
    listens.pop().unwrap()["id"].take()
}

fn next_change(client: &mut Client) -> Value {
    client.receive(CHANGED)["params"]["_meta"][SUBSCRIPTION_ID].take()
}

fn each_stream_has_its_own_id_and_notices() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world));
    let mut deaf = dual(&world).discover();
    first.listen(1, tools());
    second.listen(1, json!({"promptsListChanged": true}));
    second.listen("1", tools());
    deaf.call("add_tool", json!({"name": "new"}));
    assert_eq!(next_change(&mut first), json!(1));
    assert_eq!(next_change(&mut second), json!("1"));
    [first, second, deaf]
        .iter_mut()
        .for_each(Client::assert_quiet);
}

fn a_graceful_end_names_the_clients_id() {
    let world = World::new();
    let [mut listener, mut other] = pair(&dual(&world));
    let upstream = listen(&world, &mut listener, "watch");
    let end = |id: &Value| json!({"resultType": "complete", "_meta": {SUBSCRIPTION_ID: id}});
    other.emit(&[json!({"jsonrpc": "2.0", "id": upstream, "result": end(&upstream)})]);
    assert_eq!(listener.result("watch"), end(&json!("watch")));
    other.call("add_tool", json!({"name": "new"}));
    [listener, other].iter_mut().for_each(Client::assert_quiet);
}

fn the_servers_cancel_ends_the_stream_for_good() {
    let world = World::new();
    let [mut listener, mut other] = pair(&dual(&world));
    let upstream = listen(&world, &mut listener, "watch");
    let end = |id: &Value| json!({"requestId": id, "_meta": {SUBSCRIPTION_ID: id}});
    other.emit(&[notice(CANCELLED, end(&upstream))]);
    assert_eq!(listener.receive(CANCELLED)["params"], end(&json!("watch")));
    other.assert_quiet();

    // The id is free again, and the shim owes nothing for it.
    listener.request_as("watch", "tools/call", tool("echo", json!({})));
    listener.result("watch");
    let held = world.hold(&mut listener, "never");
    world.daemon().kill();
    listener.pool_error(held);
    listener.assert_quiet();
}

fn a_cancel_or_a_departure_ends_the_stream_at_the_server() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world));
    let upstream = [
        listen(&world, &mut first, 1),
        listen(&world, &mut second, 1),
    ];
    first.cancel(1);
    first.call("add_tool", json!({"name": "new"}));
    assert_eq!(next_change(&mut second), 1);
    first.assert_quiet();
    drop(second);
    let cancels = world.fixture.await_received(CANCELLED, 2);
    assert!(
        cancels
            .iter()
            .map(|cancel| &cancel["params"]["requestId"])
            .eq(&upstream)
    );
}

fn the_end_of_input_does_not_wait_for_a_stream() {
    let world = World::new();
    let mut client = dual(&world).discover();
    client.listen(1, tools());
    let held = world.hold(&mut client, "late");
    client.close_input();
    world.fixture.open("late");
    client.result(held);
    assert!(client.await_exit().success());
}

fn a_stream_gets_one_error_when_the_server_or_the_daemon_dies() {
    let world = World::new();
    let [mut client, _other] = pair(&dual(&world));
    for victim in [client.server(), world.daemon()] {
        client.listen(1, tools());
        victim.kill();
        client.pool_error(1);
        client.assert_quiet();
    }
    client.listen(1, tools());
    client.call("add_tool", json!({"name": "new"}));
    assert_eq!(next_change(&mut client), 1);
}

fn a_stream_does_not_hold_up_a_serial_server() {
    let world = World::new();
    let [mut listener, mut other] = pair(&dual(&world).options(&["--serial"]));
    listener.listen(1, tools());
    other.call("add_tool", json!({"name": "new"}));
    assert_eq!(next_change(&mut listener), 1);
}
