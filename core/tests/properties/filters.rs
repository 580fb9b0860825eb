//! A session sees and calls what its own filter accepts, whatever the others' do.

use mcpool_core::Filter;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use crate::line::Shared;

const NAMES: [&str; 5] = ["read", "read_all", "Read", "read(x)", ""];

type Lists = (Option<Vec<String>>, Vec<String>);

fn lists() -> impl Strategy<Value = Lists> {
    let names = || subsequence(NAMES.map(String::from).to_vec(), 0..4);
    (option::of(names()), names())
}

fn passes((include, exclude): &Lists, name: &str) -> bool {
    let names = |item: &String| item.split('(').next() == Some(name);
    !exclude.iter().any(|item| item == name)
        && include.as_ref().is_none_or(|items| items.iter().any(names))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn lists_and_calls_follow_each_sessions_own_filter(
        sessions in vec(lists(), 1..4),
        (kind, call) in select(&[("tools", "tools/call"), ("prompts", "prompts/get")][..]),
    ) {
        let filters: Vec<_> = sessions.iter().map(|(include, exclude)| Filter::new(include.as_deref(), exclude)).collect();
        let mut shared = Shared::new(&filters);
        let list = json!({"jsonrpc": "2.0", "id": 1, "method": format!("{kind}/list")}).to_string();
        let fetches: usize = (0..filters.len()).map(|client| shared.client_says(client, &list).to_server.len()).sum();
        prop_assert_eq!(fetches, 1);
        let all = json!({"jsonrpc": "2.0", "id": 2, "result": {kind: NAMES.map(|name| json!({"name": name}))}});
        let replies = shared.server_says(&all.to_string()).to_clients;
        prop_assert_eq!(replies.len(), sessions.len());
        for (client, reply) in replies {
            let seen = NAMES.into_iter().filter(|name| passes(&sessions[client], name));
            let seen: Value = seen.map(|name| json!({"name": name})).collect();
            prop_assert_eq!(&serde_json::from_str::<Value>(&reply)?["result"][kind], &seen);
            for name in NAMES {
                let request = json!({"jsonrpc": "2.0", "id": 1, "method": call, "params": {"name": name}});
                let written = shared.client_says(client, &request.to_string().replace("read", "\\u0072ead"));
                let expected = if passes(&sessions[client], name) { (1, 0) } else { (0, 1) };
                prop_assert_eq!((written.to_server.len(), written.to_clients.len()), expected);
            }
        }
    }
}
