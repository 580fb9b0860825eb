//! Paging, remembering and changing lists.

use serde_json::json;

use crate::fixture::{TOOLS, tests};
use crate::harness::{World, names};

const CHANGED: &str = "notifications/tools/list_changed";

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        all_pages_are_handed_over_as_one_without_duplicates,
        endless_paging_ends,
        items_keep_fields_that_the_pool_does_not_know,
        a_list_is_fetched_once_if_the_server_announces_changes,
        a_list_is_not_kept_if_the_server_announces_no_changes,
        a_change_is_fetched_once_and_told_to_those_who_see_it,
        a_burst_of_changes_ends_on_the_newest_list,
        lists_are_compared_after_a_crash,
    ]
}

fn all_pages_are_handed_over_as_one_without_duplicates() {
    let world = World::new();
    for style in ["plain", "overlap", "cycle", "null"] {
        let mut client = world.launch().flags(&[&format!("--paging={style}")]).open();
        assert_eq!(client.tools(), TOOLS, "{style}");
    }
}

fn endless_paging_ends() {
    let world = World::new();
    let mut client = world.launch().flags(&["--paging=endless"]).open();
    let id = client.request("tools/list", json!({}));
    let reply = client.reply(id);
    // The pool cannot know that it has everything, so an error is as right as the list.
    if reply["error"].is_null() {
        assert_eq!(names(&reply["result"]["tools"]), TOOLS);
    }
    client.assert_quiet();
}

fn items_keep_fields_that_the_pool_does_not_know() {
    let world = World::new();
    let direct = world
        .launch()
        .direct()
        .open()
        .succeed("tools/list", json!({}));
    assert_eq!(
        world.launch().open().succeed("tools/list", json!({})),
        direct
    );
}

fn a_list_is_fetched_once_if_the_server_announces_changes() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    for method in ["tools/list", "prompts/list", "resources/list"] {
        let ids = (
            first.request(method, json!({})),
            second.request(method, json!({})),
        );
        let list = first.result(ids.0);
        assert_eq!(second.result(ids.1), list);
        assert_eq!(first.succeed(method, json!({})), list);
        assert_eq!(
            world.fixture.journal().received(method).len(),
            1,
            "{method}"
        );
    }
}

fn a_list_is_not_kept_if_the_server_announces_no_changes() {
    let world = World::new();
    let mut client = world.launch().flags(&["--static-lists"]).open();
    assert_eq!(client.tools(), TOOLS);
    client.call("add_tool", json!({"name": "new"}));
    assert_eq!(client.tools().last().unwrap(), "new");
}

fn a_change_is_fetched_once_and_told_to_those_who_see_it() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let mut filtered = world.launch().options(&["--exclude-tools", "new"]).open();
    for client in [&mut first, &mut second, &mut filtered] {
        assert_eq!(client.tools(), TOOLS);
    }
    first.call("add_tool", json!({"name": "new"}));
    for client in [&mut first, &mut second] {
        client.receive(CHANGED);
        assert_eq!(client.tools().last().unwrap(), "new");
        client.assert_quiet();
    }
    assert_eq!(filtered.tools(), TOOLS);
    filtered.assert_quiet();
    assert_eq!(world.fixture.journal().received("tools/list").len(), 2);
}

fn a_burst_of_changes_ends_on_the_newest_list() {
    let world = World::new();
    let mut client = world.launch().flags(&["--paging=plain"]).open();
    client.tools();
    let ids: Vec<_> = (0..10)
        .map(|n| client.begin("add_tool", json!({"name": format!("new-{n}")})))
        .collect();
    for id in ids {
        client.answer(id);
    }
    client.receive(CHANGED);
    assert_eq!(client.tools().len(), TOOLS.len() + 10);
}

fn lists_are_compared_after_a_crash() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    second.tools();
    first.call("add_tool", json!({"name": "new"}));
    second.receive(CHANGED);
    assert_eq!(second.tools().last().unwrap(), "new");
    let id = first.begin("exit", json!({}));
    first.pool_error(id);
    first.whoami();
    second.receive(CHANGED);
    assert_eq!(second.tools(), TOOLS);
}
