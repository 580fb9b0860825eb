//! Roots are part of the key, and are never merged.

use serde_json::json;

use crate::fixture::{tests, wait_until};
use crate::harness::{Roots, World};

const A: Roots = Roots::Are(&["file:///a"]);
const B: Roots = Roots::Are(&["file:///b"]);

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        equal_roots_share_and_the_first_call_already_has_them,
        different_roots_get_different_processes,
        the_pool_answers_a_later_roots_request_from_the_key,
        a_client_that_refuses_or_stays_silent_gets_nobody_elses_roots,
        a_sole_owner_whose_roots_change_keeps_its_process_to_itself,
        a_sharer_whose_roots_change_moves,
        the_first_call_after_a_crash_already_has_the_roots,
        a_global_server_sees_no_roots,
    ]
}

fn equal_roots_share_and_the_first_call_already_has_them() {
    let world = World::new();
    let mut first = world.launch().roots(A).open();
    assert_eq!(first.whoami()["roots"], json!(["file:///a"]));
    let server = world.launch().roots(A).open().server();
    assert_eq!(first.server(), server);
    assert_eq!(world.fixture.journal().spawns(), [server]);
}

fn different_roots_get_different_processes() {
    let world = World::new();
    let mut clients = [A, B].map(|roots| world.launch().roots(roots).spawn());
    let ids = clients.each_mut().map(|client| client.begin_handshake());
    for (client, id) in clients.iter_mut().zip(ids) {
        client.finish_handshake(id);
    }
    let [a, b] = clients.each_mut().map(|client| client.whoami());
    assert_eq!(a["roots"], json!(["file:///a"]));
    assert_eq!(b["roots"], json!(["file:///b"]));
    assert_ne!(a["pid"], b["pid"]);
}

fn the_pool_answers_a_later_roots_request_from_the_key() {
    let world = World::new();
    let (mut first, mut second) = world.launch().roots(A).pair();
    world.hold(&mut second, "busy");
    let reply = first.call("ask", json!({"method": "roots/list"}));
    assert_eq!(reply["result"]["roots"], json!([{"uri": "file:///a"}]));
    assert_eq!(first.server(), second.server());
}

fn a_client_that_refuses_or_stays_silent_gets_nobody_elses_roots() {
    let world = World::new();
    let mut known = world.launch().roots(A).open();
    let server = known.server();
    let mut clients =
        [Roots::Refused, Roots::Silent].map(|roots| world.launch().roots(roots).open());
    for client in &mut clients {
        assert_eq!(client.whoami()["roots"], "unavailable");
        assert_ne!(client.server(), server);
    }
    assert_eq!(clients[0].server(), clients[1].server());
}

fn a_sole_owner_whose_roots_change_keeps_its_process_to_itself() {
    let world = World::new();
    let mut owner = world.launch().roots(A).open();
    let server = owner.server();
    owner.change_roots(B);
    wait_until("the new roots", || {
        owner.whoami()["roots"] == json!(["file:///b"])
    });
    assert_eq!(owner.server(), server);
    for roots in [A, B] {
        assert_ne!(world.launch().roots(roots).open().server(), server);
    }
}

fn a_sharer_whose_roots_change_moves() {
    let world = World::new();
    let (mut mover, mut stayer) = world.launch().roots(A).pair();
    let server = stayer.server();
    mover.change_roots(B);
    wait_until("the new roots", || {
        mover.whoami()["roots"] == json!(["file:///b"])
    });
    assert_ne!(mover.server(), server);
    assert_eq!(stayer.server(), server);
    assert_eq!(stayer.whoami()["roots"], json!(["file:///a"]));
}

fn the_first_call_after_a_crash_already_has_the_roots() {
    let world = World::new();
    let (mut client, _other) = world.launch().roots(A).pair();
    let id = client.begin("exit", json!({}));
    client.pool_error(id);
    assert_eq!(client.whoami()["roots"], json!(["file:///a"]));
}

fn a_global_server_sees_no_roots() {
    let world = World::new();
    let mut clients = [A, B].map(|roots| world.launch().scope("global").roots(roots).open());
    assert_eq!(clients[0].server(), clients[1].server());
    assert!(
        !world
            .fixture
            .journal()
            .lines()
            .concat()
            .contains("file:///")
    );
}
