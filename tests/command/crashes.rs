//! The shim outlives the server and the daemon.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use rustix::process::Signal;
use serde_json::json;

use crate::fixture::{Process, tests, wait_for};
use crate::harness::{World, notice};

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        killing_the_server_costs_each_open_call_one_error,
        killing_the_daemon_costs_each_open_call_one_error,
        stopping_the_daemon_costs_each_open_call_one_error,
        a_session_survives_more_crashes_than_there_are_reconnect_attempts,
        a_crash_is_noticed_though_a_child_keeps_the_servers_stdout_open,
        a_shim_starts_a_new_daemon_at_its_next_request_and_not_before,
        a_daemon_killed_in_the_middle_of_a_reply_leaves_no_broken_line,
        killing_the_daemon_during_a_start_costs_one_handshake,
        a_socket_that_outlasts_its_dying_daemon_costs_no_error,
        a_socket_that_outlasts_its_reaped_daemon_costs_no_error,
        a_shim_that_stops_while_it_starts_the_daemon_holds_up_no_other,
        a_call_is_not_sent_to_a_dead_daemon_whose_last_words_are_unread,
    ]
}

fn assert_one_error_for_each_open_call(end: fn(&World, Process)) {
    let world = World::new();
    let (first, second) = world.launch().pair();
    let mut clients = [first, second];
    let server = clients[0].server();
    let mut idle = world.launch().open();
    let open =
        [0, 1].map(|n| ["a", "b"].map(|call| world.hold(&mut clients[n], &format!("{call}{n}"))));
    end(&world, server);
    for (client, ids) in clients.iter_mut().zip(open) {
        for id in ids {
            client.pool_error(id);
        }
    }
    server.await_exit();
    let successor = clients[0].server();
    for client in clients.iter_mut().chain([&mut idle]) {
        assert_eq!(client.server(), successor);
        client.assert_quiet();
    }
    let journal = world.fixture.journal().by(successor);
    assert_eq!(journal.received("initialize").len(), 1);
    assert_eq!(journal.received("notifications/initialized").len(), 1);
    assert!(
        !journal.lines().concat().contains("gate"),
        "a call was replayed"
    );
}

fn killing_the_server_costs_each_open_call_one_error() {
    assert_one_error_for_each_open_call(|_, server| server.kill());
}

fn killing_the_daemon_costs_each_open_call_one_error() {
    assert_one_error_for_each_open_call(|world, _| world.daemon().kill());
}

fn stopping_the_daemon_costs_each_open_call_one_error() {
    assert_one_error_for_each_open_call(|world, _| drop(world.run(&["stop"])));
}

fn a_session_survives_more_crashes_than_there_are_reconnect_attempts() {
    let world = World::new();
    let (mut client, _other) = world.launch().pair();
    for _ in 0..5 {
        let id = client.begin("exit", json!({}));
        client.pool_error(id);
        client.assert_quiet();
    }
}

fn a_crash_is_noticed_though_a_child_keeps_the_servers_stdout_open() {
    let world = World::new();
    let mut client = world.launch().flags(&["--stubborn"]).open();
    let id = client.begin("exit", json!({}));
    client.pool_error(id);
    client.assert_quiet();
}

fn a_shim_starts_a_new_daemon_at_its_next_request_and_not_before() {
    let world = World::new();
    let (mut client, _other) = world.launch().pair();
    let (daemon, server) = (world.daemon(), client.server());
    daemon.kill();
    server.await_exit();
    assert!(world.status()["daemon"].is_null());
    assert_ne!(client.server(), server);
    assert_ne!(world.daemon(), daemon);
    client.assert_quiet();
}

fn a_daemon_killed_in_the_middle_of_a_reply_leaves_no_broken_line() {
    let world = World::new();
    let (mut client, mut other) = world.launch().pair();
    client.set_stalled(true);
    let ids: Vec<_> = (0..4)
        .map(|_| client.begin("big", json!({"bytes": 2_000_000})))
        .collect();
    world.fixture.await_received("tools/call", 2 + ids.len());
    other.assert_quiet();
    world.daemon().kill();
    client.set_stalled(false);
    for id in ids {
        client.reply(id);
    }
    client.assert_quiet();
}

fn killing_the_daemon_during_a_start_costs_one_handshake() {
    let world = World::new();
    let mut client = world.launch().flags(&["--start-gate=start"]).spawn();
    let id = client.begin_handshake();
    let server = world.fixture.await_held("start");
    world.daemon().kill();
    client.pool_error(id);
    server.await_exit();
    world.fixture.open("start");
    client.handshake();
    client.assert_quiet();
}

/// A killed daemon's socket takes connections for a moment longer. This holds that moment open.
fn assert_waits_out_the_socket(is_reaped: bool) {
    let world = World::new();
    let mut client = world.launch().open();
    let (socket, server) = (world.socket(), client.server());
    world.daemon().kill();
    server.await_exit();

    std::fs::remove_file(&socket).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    let argv = world.fixture.listener_argv();
    let inherited = OwnedFd::from(listener.try_clone().unwrap());
    let mut dying = world.start(world.command(&argv[0]).args(&argv[1..]).stdin(inherited));
    Process::find(dying.id()).unwrap().await_exit();
    if is_reaped {
        dying.wait().unwrap();
    }

    let id = client.begin("echo", json!({"after": "the crash"}));
    let (mut connection, _) = wait_for("the shim to connect", || listener.accept().ok());
    let sent = connection.read(&mut [0]).unwrap();
    assert_eq!(sent, 0, "a peer that could not be checked got the request");
    drop(listener);
    assert_eq!(client.answer(id), json!({"after": "the crash"}));
    assert!(dying.wait().unwrap().success());
}

fn a_socket_that_outlasts_its_dying_daemon_costs_no_error() {
    assert_waits_out_the_socket(false);
}

fn a_socket_that_outlasts_its_reaped_daemon_costs_no_error() {
    assert_waits_out_the_socket(true);
}

fn a_call_is_not_sent_to_a_dead_daemon_whose_last_words_are_unread() {
    let world = World::new();
    let (mut client, mut other) = world.launch().pair();
    let notes = json!({"uri": "fixture://notes"});
    client.succeed("resources/subscribe", notes.clone());
    client.shim().signal(Signal::STOP);
    other.emit(&[notice("notifications/resources/updated", notes)]);
    world.daemon().kill();
    // Not through the client's thread, since it must be there when the shim goes on.
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "echo", "arguments": {}}});
    std::fs::write(
        format!("/proc/{}/fd/0", client.shim().pid),
        format!("{call}\n"),
    )
    .unwrap();
    client.shim().signal(Signal::CONT);
    assert_eq!(client.answer(1), json!({}));
}

fn a_shim_that_stops_while_it_starts_the_daemon_holds_up_no_other() {
    let world = World::new();
    let turn = std::fs::File::open(world.pool_home()).unwrap();
    turn.lock().unwrap();
    world.launch().pair();
}
