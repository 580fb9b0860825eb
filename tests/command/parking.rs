//! A server that has only described itself is stopped, and answered for until its first call.

use serde_json::{Value, json};

use crate::fixture::{LAST_WORDS, SUBSCRIPTION_ID, TOOLS, tests, wait_until};
use crate::harness::{Client, Launch, NAME, Roots, World, assert_contains, names};
use crate::stateless::dual;

const A: Roots = Roots::Are(&["file:///a"]);
const B: Roots = Roots::Are(&["file:///b"]);

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        old_and_new_sessions_are_answered_from_memory,
        the_stateless_era_is_answered_whatever_its_cache_hints,
        a_list_that_the_server_lacks_does_not_wake_it,
        a_list_that_failed_is_asked_for_again,
        a_parked_entry_keeps_its_index_and_budget_slot,
        the_first_call_announces_what_changed,
        a_stream_hears_of_a_change_since_the_list_from_memory,
        private_sessions_share_the_memory_and_never_a_process,
        private_memory_is_kept_apart_by_credentials,
        roots_choose_the_memory_and_reach_the_first_call,
        roots_that_change_while_parked_reach_the_first_call,
        the_memory_goes_with_its_last_session,
        a_log_level_waits_for_the_server,
        servers_that_would_lose_something_stay,
        a_subscription_or_keep_warm_wakes_a_parked_server,
        a_parked_server_can_be_restarted,
        a_parked_session_outlives_the_daemon,
        a_wake_that_fails_says_why_and_the_next_works,
    ]
}

fn world() -> World {
    World::new().with_env("MCPOOL_DRAIN_MS", "1000")
}

fn spawns(world: &World) -> usize {
    world.fixture.journal().spawns().len()
}

/// Waits until every entry is parked, and no process is left.
#[track_caller]
fn await_parked(world: &World) {
    wait_until("parking", || {
        let entries = world.entries();
        let is_parked = |entry: &Value| entry["state"] == "parked" && entry["pid"].is_null();
        !entries.is_empty() && entries.iter().all(is_parked)
    });
    assert_eq!(world.status()["subprocessCount"], 0);
    for server in world.fixture.journal().spawns() {
        server.await_exit();
    }
}

/// A session that has its tools, in the handshake era or the stateless one.
fn listed(launch: &Launch, stateless: bool) -> Client {
    let mut client = if stateless {
        launch.discover()
    } else {
        launch.open()
    };
    assert_eq!(client.tools(), TOOLS);
    client
}

/// A session whose server has been parked with its tools in memory, however slow the machine.
fn parked(world: &World, launch: &Launch, stateless: bool) -> Client {
    let client = listed(launch, stateless);
    await_parked(world);
    drop(listed(launch, stateless));
    await_parked(world);
    client
}

fn old_and_new_sessions_are_answered_from_memory() {
    for flags in [
        &[][..],
        &["--static-lists"],
        &["--notice=notifications/message"],
    ] {
        let world = world();
        let launch = world.launch().flags(flags);
        let mut old = launch.open();
        await_parked(&world);
        let mut new = launch.open();
        let mut narrow = launch.options(&["--include-tools", "echo"]).open();
        assert_eq!(narrow.tools(), ["echo"]);
        for client in [&mut old, &mut new] {
            assert_eq!(client.tools(), TOOLS);
            let prompts = client.succeed("prompts/list", json!({}));
            assert_eq!(names(&prompts["prompts"]), ["greet", "review"]);
            for method in ["resources/list", "resources/templates/list", "ping"] {
                client.succeed(method, json!({}));
            }
        }
        assert_eq!(spawns(&world), 1);
        assert_eq!(old.server(), new.server());
        assert_eq!(spawns(&world), 2);
    }
}

fn the_stateless_era_is_answered_whatever_its_cache_hints() {
    let world = world();
    let mut old = parked(&world, &dual(&world), true);
    let before = spawns(&world);
    let mut new = listed(&dual(&world), true);
    assert_eq!(old.succeed("tools/list", json!({}))["ttlMs"], 0);
    let mut narrow = dual(&world)
        .options(&["--include-tools", "echo"])
        .discover();
    assert_eq!(narrow.tools(), ["echo"]);
    assert_eq!(spawns(&world), before);
    assert_eq!(old.server(), new.server());
    assert_eq!(spawns(&world), before + 1);
}

fn a_list_that_the_server_lacks_does_not_wake_it() {
    for stateless in [false, true] {
        let world = world();
        let launch = dual(&world).flags(&["--lacks=prompts/list"]);
        let mut client = listed(&launch, stateless);
        assert_eq!(client.fail("prompts/list", json!({})), -32601);
        await_parked(&world);
        let before = spawns(&world);
        assert_eq!(client.fail("prompts/list", json!({})), -32601);
        assert_eq!(spawns(&world), before);
    }
}

/// With no tools there is never a call, so nothing else would wake it.
fn a_list_that_failed_is_asked_for_again() {
    let world = world();
    let mut client = world.launch().flags(&["--tools-gate=ready"]).open();
    assert_eq!(client.fail("tools/list", json!({})), -32603);
    await_parked(&world);
    world.fixture.open("ready");
    assert_eq!(client.tools(), TOOLS);
}

fn a_parked_entry_keeps_its_index_and_budget_slot() {
    let world = world()
        .with_env("MCPOOL_BUDGET", "1")
        .with_env("MCPOOL_BUDGET_MODE", "enforce");
    let mut client = parked(&world, &world.launch(), false);
    let mut other = world.launch().name("other").spawn();
    let id = other.begin_handshake();
    assert_contains(&other.error(id).1, "budget");
    client.assert_quiet();
    let entry = world.entries().remove(0);
    assert_eq!([&entry["entryIndex"], &entry["generation"]], [0, 0]);
    assert_eq!(entry["state"], "active");
}

fn the_first_call_announces_what_changed() {
    for scope in ["project", "session"] {
        let world = world();
        let launch = world
            .launch()
            .scope(scope)
            .flags(&["--extra-tool=upgraded"]);
        let _first = parked(&world, &launch, false);
        world.fixture.open("upgraded");
        let mut client = listed(&launch, false);
        client.whoami();
        client.receive("notifications/tools/list_changed");
        assert_eq!(client.tools().last().unwrap(), "extra");
        client.assert_quiet();
    }
}

fn a_stream_hears_of_a_change_since_the_list_from_memory() {
    let world = world();
    let launch = dual(&world).flags(&["--extra-tool=upgraded"]);
    let _first = parked(&world, &launch, true);
    world.fixture.open("upgraded");
    let mut client = listed(&launch, true);
    client.listen(
        1,
        json!({"toolsListChanged": true, "promptsListChanged": true}),
    );
    let change = client.receive("notifications/tools/list_changed");
    assert_eq!(change["params"]["_meta"][SUBSCRIPTION_ID], 1);
    assert_eq!(client.tools().last().unwrap(), "extra");
    client.assert_quiet();
}

fn private_sessions_share_the_memory_and_never_a_process() {
    for stateless in [false, true] {
        let world = world();
        let window = |pane| dual(&world).scope("session").env("TMUX_PANE", pane);
        let first = listed(&window("%1"), stateless);
        await_parked(&world);
        let before = spawns(&world);
        let mut second = listed(&window("%2"), stateless);
        // The memory lasts as long as any session holds it.
        drop(first);
        world.await_refs(&[1]);
        let mut third = listed(&window("%3"), stateless);
        assert_eq!(spawns(&world), before);
        assert_eq!(second.whoami()["env"]["TMUX_PANE"], "%2");
        assert_eq!(third.whoami()["env"]["TMUX_PANE"], "%3");
        assert_ne!(second.server(), third.server());
    }
}

fn private_memory_is_kept_apart_by_credentials() {
    let world = world();
    let user = |token| world.launch().scope("session").env("TOKEN", token);
    let _ann = parked(&world, &user("ann"), false);
    let _bob = user("bob").open();
    assert_eq!(spawns(&world), 2);
}

fn roots_choose_the_memory_and_reach_the_first_call() {
    for scope in ["project", "session"] {
        let world = world();
        let launch = world.launch().scope(scope);
        let _first = parked(&world, &launch.clone().roots(A), false);
        let mut same = listed(&launch.clone().roots(A), false);
        assert_eq!(spawns(&world), 1);
        let mut other = listed(&launch.roots(B), false);
        assert_eq!(spawns(&world), 2);
        await_parked(&world);
        assert_eq!(same.whoami()["roots"], json!(["file:///a"]));
        assert_eq!(other.whoami()["roots"], json!(["file:///b"]));
    }
}

fn roots_that_change_while_parked_reach_the_first_call() {
    let world = world();
    let mut client = parked(&world, &world.launch().roots(A), false);
    client.change_roots(B);
    assert_eq!(client.whoami()["roots"], json!(["file:///b"]));
}

fn the_memory_goes_with_its_last_session() {
    let world = world();
    let launch = world.launch().flags(&["--extra-tool=upgraded"]);
    drop(parked(&world, &launch, false));
    world.await_refs(&[]);
    world.fixture.open("upgraded");
    assert_eq!(launch.open().tools().last().unwrap(), "extra");
}

fn a_log_level_waits_for_the_server() {
    let world = world();
    let mut client = parked(&world, &world.launch(), false);
    client.succeed("logging/setLevel", json!({"level": "debug"}));
    assert_eq!(spawns(&world), 1);
    client.whoami();
    let set = world.fixture.await_received("logging/setLevel", 1);
    assert_eq!(set[0]["params"]["level"], "debug");
}

fn servers_that_would_lose_something_stay() {
    let world = world();
    let named = |name| dual(&world).name(name);
    let mut called = named("called").open();
    called.whoami();
    let mut subscriber = named("subscribed").open();
    subscriber.succeed("resources/subscribe", json!({"uri": "fixture://notes"}));
    let mut listener = named("listened").discover();
    listener.listen(1, json!({"toolsListChanged": true}));
    let mut others = Vec::new();
    for (name, stateless) in [("handshake", false), ("stateless", true)] {
        let named = |why| dual(&world).name(&format!("{name}-{why}"));
        for launch in [
            named("experimental").flags(&["--experimental"]),
            named("talkative").flags(&["--notice=notifications/channel"]),
            named("warm").options(&["--keep-warm"]),
        ] {
            others.push(listed(&launch, stateless));
        }
    }
    // This one starts last, so the others have had their time when it is parked.
    let _plain = world.launch().open();
    wait_until("parking", || world.entries()[0]["state"] == "parked");
    for (name, server) in world.status()["byName"].as_object().unwrap() {
        assert_eq!(
            server["entrySummary"][0]["state"] == "parked",
            name == NAME,
            "{name}"
        );
    }

    listener.cancel(1);
    wait_until("parking without the stream", || {
        world.status()["byName"]["listened"]["entrySummary"][0]["state"] == "parked"
    });
}

fn a_subscription_or_keep_warm_wakes_a_parked_server() {
    let world = world();
    let mut client = parked(&world, &world.launch(), false);
    let notes = json!({"uri": "fixture://notes"});
    client.succeed("resources/subscribe", notes.clone());
    assert_eq!(spawns(&world), 2);
    client.succeed("resources/unsubscribe", notes);
    await_parked(&world);
    let _warm = world.launch().options(&["--keep-warm"]).open();
    wait_until("a third start", || spawns(&world) == 3);
}

fn a_parked_server_can_be_restarted() {
    let world = world();
    let mut client = parked(
        &world,
        &world.launch().flags(&["--extra-tool=upgraded"]),
        false,
    );
    world.fixture.open("upgraded");
    assert_eq!(world.json(&["restart", NAME, "--json"])["restarted"], true);
    client.receive("notifications/tools/list_changed");
    await_parked(&world);
    assert_eq!(client.tools().last().unwrap(), "extra");
}

/// It was never called, so there is no lost state to report.
fn a_parked_session_outlives_the_daemon() {
    for stateless in [false, true] {
        let world = world();
        let mut client = parked(&world, &dual(&world).scope("session"), stateless);
        world.daemon().kill();
        client.assert_quiet();
    }
}

fn a_wake_that_fails_says_why_and_the_next_works() {
    for stateless in [false, true] {
        let world = world();
        world.fixture.open("up");
        let launch = dual(&world).scope("session").flags(&["--fail-unless=up"]);
        let _first = parked(&world, &launch, stateless);
        world.fixture.shut("up");
        let mut client = listed(&launch, stateless);
        let id = client.begin("echo", json!({}));
        assert_contains(&client.pool_error(id), LAST_WORDS);
        world.fixture.open("up");
        wait_until("a call to work", || {
            let id = client.begin("echo", json!({}));
            client.reply(id)["result"].is_object()
        });
    }
}
