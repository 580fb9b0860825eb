//! Who shares, and the socket that they share through.

use serde_json::json;

use crate::session::Session;
use crate::world::World;

pub fn shims_that_start_together_share_one_process() {
    let world = World::new();
    let start = |window| Session::spawn(world.shim(&[]).env("WT_SESSION", format!("{window}")));
    let sessions: Vec<_> = (0..8).map(start).collect();
    let mut sessions: Vec<_> = sessions.into_iter().map(Session::initialized).collect();
    let servers: Vec<_> = sessions.iter_mut().map(Session::server).collect();
    assert_eq!(servers, [servers[0]; 8]);
    assert_eq!(world.status()["subprocessCount"], 1);
    assert_eq!(
        world.output(&["logs"]).matches("[mcpool] daemon").count(),
        1
    );
}

pub fn different_credentials_do_not_share() {
    let world = World::new();
    let open = |key| Session::open(world.shim(&[]).env("API_KEY", key));
    let [mut ann, mut bob, mut ann_again] = ["ann's", "bob's", "ann's"].map(open);
    assert_ne!(ann.server(), bob.server());
    assert_eq!(ann.server(), ann_again.server());
    assert_eq!(ann.call("whoami")["env"]["API_KEY"], "ann's");
    assert_eq!(bob.call("whoami")["env"]["API_KEY"], "bob's");
}

pub fn the_case_of_a_variable_counts_except_on_windows() {
    let world = World::new();
    let open = |name| Session::open(world.shim(&[]).env(name, "1"));
    let [mut upper, mut mixed] = ["API_KEY", "Api_Key"].map(open);
    assert_eq!(upper.server() == mixed.server(), cfg!(windows));
}

pub fn a_deep_home_has_one_daemon_under_any_spelling() {
    let mut world = World::new();
    let name = "deep".repeat(28);
    world.pool_home = Some(world.home().join(&name));
    let mut first = Session::open(&mut world.shim(&[]));
    let daemon = world.daemon();
    world.pool_home = Some(world.home().join("bin").join("..").join(name));
    assert_eq!(world.daemon(), daemon);
    first.call("echo");
}

pub fn large_messages_flow_both_ways_at_once() {
    let world = World::new();
    let mut session = Session::open(&mut world.shim(&[]));
    let arguments = |turn: u64| json!({"text": format!("{turn}é").repeat(400_000)});
    let calls: Vec<_> = (0..4)
        .map(|turn| (turn, session.begin("echo", arguments(turn))))
        .collect();
    for (turn, id) in calls {
        assert!(session.result(id)["structuredContent"] == arguments(turn));
    }
}
