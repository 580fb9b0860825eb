//! Sessions of the stateless era share a process, and none can tell.

use serde_json::{Value, json};

use crate::fixture::{TOOLS, tests, wait_until};
use crate::harness::{Client, Launch, World, assert_contains, notice, request, tool};

const TASKS: &str = "io.modelcontextprotocol/tasks";
const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
const LASTING: &str = "--ttl=600000";
const PUBLIC: &str = "--cache-scope=public";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        sessions_share_whatever_they_declare_and_with_no_handshake,
        each_era_has_a_process_of_its_own,
        equal_ids_and_tokens_stay_apart,
        a_cancel_reaches_only_its_own_call,
        input_required_goes_to_its_caller_and_the_server_stays_shared,
        a_log_goes_only_to_the_sole_call_that_asked_for_logs,
        a_task_belongs_to_its_maker,
        a_task_is_known_however_the_extension_is_spelled,
        a_result_with_no_lifetime_is_asked_for_each_time,
        a_public_result_serves_all_who_ask_alike,
        a_private_result_serves_only_its_session,
        a_result_expires,
        a_retry_is_never_kept_or_recalled,
        a_session_that_listens_gets_no_list_from_before,
        filters_cover_lists_calls_and_the_cache,
        a_crash_fails_the_open_call_once,
        a_session_outlives_the_daemon,
        a_private_server_that_is_lost_says_so_once,
    ]
}

/// A server that has both eras.
pub fn dual(world: &World) -> Launch<'_> {
    world.launch().flags(&["--eras=both"])
}

/// Two sessions of the stateless era, on one process.
#[track_caller]
pub fn pair(launch: &Launch) -> [Client; 2] {
    let mut clients = [launch.discover(), launch.discover()];
    assert_eq!(clients[0].server(), clients[1].server());
    clients
}

fn count(world: &World, method: &str) -> usize {
    world.fixture.journal().received(method).len()
}

/// Differs each time that the server is asked.
fn read(client: &mut Client, params: Value) -> Value {
    client.succeed("resources/read", params)["contents"].take()
}

fn sessions_share_whatever_they_declare_and_with_no_handshake() {
    let world = World::new();
    let mut first = dual(&world).discover();
    let mut other = dual(&world).capability("elicitation").spawn_stateless();
    let server = first.server();
    assert_eq!(other.server(), server);
    assert_eq!(count(&world, "initialize"), 0);
    let calls = world.fixture.journal().received("tools/call");
    let declared = &calls[1]["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    assert_eq!(*declared, json!({"elicitation": {}}));
    assert_eq!(world.fixture.journal().spawns(), [server]);
}

fn each_era_has_a_process_of_its_own() {
    let world = World::new();
    let [mut new, _other] = pair(&dual(&world));
    let (mut old, _another) = dual(&world).pair();
    assert_ne!(new.server(), old.server());

    assert_eq!(new.fail("initialize", json!({})), -32601);
    assert_eq!(old.fail("server/discover", json!({})), -32601);
    let shared = new.server();
    new.set_stateless(false);
    new.handshake();
    assert_eq!(new.server(), old.server());
    let journal = world.fixture.journal().by(shared);
    assert!(journal.received("initialize").is_empty());
}

fn equal_ids_and_tokens_stay_apart() {
    let world = World::new();
    let mut clients = pair(&dual(&world));
    for (client, name) in clients.iter().zip(["ann", "bob"]) {
        let mut params = tool("progress", json!({"message": name, "gate": name}));
        params["_meta"] = json!({"progressToken": "t"});
        client.request_as(1, "tools/call", params);
        world.fixture.await_held(name);
    }
    for (client, name) in clients.iter_mut().zip(["ann", "bob"]).rev() {
        world.fixture.open(name);
        assert_eq!(client.answer(1)["message"], name);
        let progress = client.receive("notifications/progress")["params"].take();
        assert_eq!(
            progress,
            json!({"progressToken": "t", "progress": 1, "message": name})
        );
    }
    clients.iter_mut().for_each(Client::assert_quiet);
}

fn a_cancel_reaches_only_its_own_call() {
    let world = World::new();
    let [mut quitter, mut stayer] = pair(&dual(&world));
    let id = world.hold(&mut stayer, "stay");
    assert_eq!(world.hold(&mut quitter, "quit"), id);
    quitter.cancel(id);
    let cancel = world.fixture.await_received("notifications/cancelled", 1);
    let call = world
        .fixture
        .journal()
        .received("tools/call")
        .pop()
        .unwrap();
    assert_eq!(cancel[0]["params"]["requestId"], call["id"]);
    world.fixture.open("quit");
    world.fixture.open("stay");
    assert_eq!(stayer.answer(id)["gate"], "stay");
    quitter.assert_quiet();
}

fn input_required_goes_to_its_caller_and_the_server_stays_shared() {
    let world = World::new();
    let mut clients = pair(&dual(&world).capability("elicitation"));
    let mut retries = Vec::new();
    for (client, name) in clients.iter_mut().zip(["ann", "bob"]) {
        let mut call = tool("confirm", json!({"message": name}));
        let asked = client.succeed("tools/call", call.clone());
        assert_eq!(asked["resultType"], "input_required");
        assert_eq!(asked["inputRequests"]["sure"]["params"]["message"], name);
        call["requestState"] = asked["requestState"].clone();
        call["inputResponses"] = json!({"sure": {"action": "accept", "by": name}});
        retries.push(call);
    }
    for (client, retry) in clients.iter_mut().zip(retries) {
        let expected = json!([retry["arguments"]["message"], retry["inputResponses"]]);
        assert_eq!(
            client.succeed("tools/call", retry)["structuredContent"],
            expected
        );
    }
    assert_eq!(clients[0].server(), clients[1].server());
}

fn a_log_goes_only_to_the_sole_call_that_asked_for_logs() {
    let world = World::new();
    let [mut speaker, mut other] = pair(&dual(&world));
    let logging = |name, arguments| {
        let mut call = tool(name, arguments);
        call["_meta"] = json!({LOG_LEVEL: "info"});
        call
    };
    let say = |text| {
        let log = notice(
            "notifications/message",
            json!({"level": "info", "data": text}),
        );
        logging("emit", json!({"lines": [log]}))
    };
    world.hold(&mut other, "mute");
    speaker.succeed("tools/call", say("certain"));
    assert_eq!(
        speaker.receive("notifications/message")["params"]["data"],
        "certain"
    );

    other.request("tools/call", logging("echo", json!({"gate": "loud"})));
    world.fixture.await_held("loud");
    speaker.succeed("tools/call", say("doubtful"));
    world.await_logged("doubtful");
    speaker.assert_quiet();
    other.assert_quiet();
}

fn a_task_belongs_to_its_maker() {
    let world = World::new();
    let [mut maker, mut other] = pair(&dual(&world).extension(TASKS));
    let id = maker.succeed("tools/call", tool("make_task", json!({})))["taskId"].take();
    let (task, wanted) = (json!({"taskId": id}), json!({"taskIds": [id]}));
    for method in ["tasks/get", "tasks/update", "tasks/cancel"] {
        assert_eq!(other.fail(method, task.clone()), -32602);
        assert_eq!(count(&world, method), 0);
    }
    assert_eq!(
        other.fail("subscriptions/listen", json!({"notifications": wanted})),
        -32602
    );
    assert_eq!(
        maker.succeed("tasks/get", task.clone())["status"],
        "working"
    );
    maker.succeed("tasks/update", task);
    maker.listen("watch", wanted);

    drop(maker);
    let cancel = world.fixture.await_received("tasks/cancel", 1);
    assert_eq!(cancel[0]["params"]["taskId"], id);
    other.assert_quiet();
}

fn a_task_is_known_however_the_extension_is_spelled() {
    let world = World::new();
    let [mut maker, _other] = pair(&dual(&world));
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}}},
    });
    let call = request(1, "tools/call", json!({"name": "make_task", "_meta": meta}));
    // The encoders of Swift and PHP escape every slash.
    maker.send(call.to_string().replace('/', r"\/"));
    let id = maker.result(1)["taskId"].take();
    assert_eq!(
        maker.succeed("tasks/get", json!({"taskId": id}))["taskId"],
        id
    );
}

fn a_result_with_no_lifetime_is_asked_for_each_time() {
    let world = World::new();
    let mut client = dual(&world).flags(&[PUBLIC]).discover();
    assert_eq!(client.tools(), client.tools());
    assert_eq!(count(&world, "tools/list"), 2);
}

fn a_public_result_serves_all_who_ask_alike() {
    let world = World::new();
    let launch = dual(&world).flags(&[LASTING, PUBLIC]);
    let [mut first, mut second] = pair(&launch);
    assert_eq!(first.tools(), second.tools());
    assert_eq!(count(&world, "tools/list"), 1);
    wait_until("the lifetime to count down", || {
        second.succeed("tools/list", json!({}))["ttlMs"]
            .as_u64()
            .unwrap()
            < 600_000
    });
    launch.capability("sampling").discover().tools();
    assert_eq!(count(&world, "tools/list"), 2);

    let contents = read(&mut first, json!({"uri": "a"}));
    assert_eq!(read(&mut second, json!({"uri": "a"})), contents);
    assert_eq!(read(&mut second, json!({"uri": "b"}))[0]["uri"], "b");
}

fn a_private_result_serves_only_its_session() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world).flags(&[LASTING]));
    let contents = read(&mut first, json!({"uri": "a"}));
    assert_eq!(read(&mut first, json!({"uri": "a"})), contents);
    assert_ne!(read(&mut second, json!({"uri": "a"})), contents);
}

fn a_result_expires() {
    let world = World::new();
    let mut client = dual(&world).flags(&["--ttl=200", PUBLIC]).discover();
    let contents = read(&mut client, json!({"uri": "a"}));
    wait_until("a fresh read", || {
        read(&mut client, json!({"uri": "a"})) != contents
    });
}

fn a_retry_is_never_kept_or_recalled() {
    let world = World::new();
    let mut client = dual(&world).flags(&[LASTING, PUBLIC]).discover();
    let retry = json!({"uri": "a", "requestState": "s"});
    assert_ne!(read(&mut client, retry.clone()), read(&mut client, retry));
}

fn a_session_that_listens_gets_no_list_from_before() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world).flags(&[LASTING, PUBLIC]));
    first.tools();
    first.call("add_tool", json!({"name": "unheard"}));
    second.listen(1, json!({"toolsListChanged": true}));
    assert_eq!(second.tools().last().unwrap(), "unheard");

    first.call("add_tool", json!({"name": "heard"}));
    second.receive("notifications/tools/list_changed");
    assert_eq!(first.tools().last().unwrap(), "heard");
}

fn filters_cover_lists_calls_and_the_cache() {
    let world = World::new();
    let launch = dual(&world).flags(&[LASTING, PUBLIC]);
    let mut narrow = launch
        .clone()
        .options(&["--include-tools", "echo"])
        .discover();
    assert_eq!(narrow.tools(), ["echo"]);
    assert_eq!(launch.discover().tools(), TOOLS);
    assert_eq!(narrow.tools(), ["echo"]);
    assert_eq!(
        narrow.succeed("tools/list", json!({}))["cacheScope"],
        "private"
    );
    assert_eq!(count(&world, "tools/list"), 1);
    assert_eq!(narrow.fail("tools/call", tool("whoami", json!({}))), -32602);
    assert_eq!(narrow.fail("prompts/get", json!({"name": "greet"})), -32602);
}

fn a_crash_fails_the_open_call_once() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world));
    let held = world.hold(&mut second, "never");
    first.server().kill();
    second.pool_error(held);
    second.assert_quiet();
    assert_eq!(first.server(), second.server());
    assert_eq!(count(&world, "initialize"), 0);
}

fn a_session_outlives_the_daemon() {
    let world = World::new();
    let [mut first, mut second] = pair(&dual(&world));
    let held = [world.hold(&mut first, "a"), world.hold(&mut second, "b")];
    world.daemon().kill();
    for (client, id) in [&mut first, &mut second].into_iter().zip(held) {
        client.pool_error(id);
        client.assert_quiet();
    }
    assert_eq!(first.server(), second.server());
}

fn a_private_server_that_is_lost_says_so_once() {
    let world = World::new();
    let mut client = dual(&world).scope("session").discover();
    client.listen("watch", json!({}));
    client.whoami();
    world.daemon().kill();
    client.error("watch");
    let id = client.begin("whoami", json!({}));
    assert_contains(&client.pool_error(id), "state");
    client.assert_quiet();
}
