//! Only ids and tokens are patched, and each session gets its own bytes back.

use mcpool_core::Filter;
use mcpool_core::message::Incoming;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::line::{ID, Shared, Written, id, template};

const CALL: &[&str] = &[
    ID,
    r#""method":"tools\/call""#,
    r#""params":{"arguments":<any>,"_meta":{"y":<any>,"progressToken":<token>}}"#,
];
const PROGRESS: &[&str] = &[
    r#""method":"notifications/progress""#,
    r#""params":{"progressToken":<token>,"y":<any>}"#,
];
const CANCEL: &[&str] = &[
    r#""method":"notifications/cancelled""#,
    r#""params":{"y":<any>,"requestId":<id>}"#,
];
const ASK: &[&str] = &[
    ID,
    r#""method":"elicitation/create""#,
    r#""params":{"y":<any>}"#,
];

fn reply() -> impl Strategy<Value = String> {
    prop_oneof![
        template(&[ID, r#""result":<any>"#]),
        template(&[ID, r#""error":{"data":<any>}"#])
    ]
}

fn fill(template: &str, id: &str, token: &str) -> String {
    template.replace("<id>", id).replace("<token>", token)
}

fn to_server(line: String) -> Written {
    Written {
        to_server: vec![line],
        ..Written::default()
    }
}

fn to_client(client: usize, line: String) -> Written {
    Written {
        to_clients: vec![(client, line)],
        ..Written::default()
    }
}

fn two_sessions() -> Shared {
    Shared::new(&[Filter::default(), Filter::default()])
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn calls_progress_and_replies_change_only_in_ids_and_tokens(
        calls in vec((0..2usize, id(), id()), 1..5),
        (call, progress, reply) in (template(CALL), template(PROGRESS), reply()),
        server_writes in select(&["N", "\"N\"", "N.0"][..]),
    ) {
        let mut shared = two_sessions();
        let calls: Vec<_> = (2..).map(|ours: u64| ours.to_string()).zip(calls).collect();
        for (ours, (client, id, token)) in &calls {
            let written = shared.client_says(*client, &fill(&call, id, token));
            prop_assert_eq!(written, to_server(fill(&call, ours, ours)));
        }
        for (ours, (client, id, token)) in calls.iter().rev() {
            let ours = server_writes.replace('N', ours);
            for line in [&progress, &reply] {
                let written = shared.server_says(&fill(line, &ours, &ours));
                prop_assert_eq!(written, to_client(*client, fill(line, id, token)));
            }
            for late in [&progress, &reply] {
                prop_assert_eq!(shared.server_says(&fill(late, &ours, &ours)), Written::default());
            }
        }
    }

    #[test]
    fn a_cancel_needs_its_senders_own_id_to_the_byte(
        (id, cancelled, canceller) in (id(), id(), 0..2usize),
        (call, cancel, reply) in (template(CALL), template(CANCEL), reply()),
    ) {
        let mut shared = two_sessions();
        shared.client_says(0, &fill(&call, id, "1"));
        if (canceller, cancelled) != (0, id) {
            let written = shared.client_says(canceller, &fill(&cancel, cancelled, ""));
            prop_assert_eq!(written, Written::default());
        }
        let written = shared.client_says(0, &fill(&cancel, id, ""));
        prop_assert_eq!(&written.to_server[0], &fill(&cancel, "2", ""));
        prop_assert_eq!(shared.server_says(&fill(&reply, "2", "")), Written::default());
    }

    #[test]
    fn a_server_gets_its_own_id_back_from_the_session_that_it_asked(
        id in id(),
        (call, ask, reply) in (template(CALL), template(ASK), reply()),
    ) {
        let (mut shared, ours) = (two_sessions(), r#""ask-1""#);
        shared.client_says(1, &fill(&call, "1", "1"));
        prop_assert_eq!(shared.server_says(&fill(&ask, id, "")), to_client(1, fill(&ask, ours, "")));
        prop_assert_eq!(shared.client_says(0, &fill(&reply, ours, "")), Written::default());
        prop_assert_eq!(shared.client_says(1, &fill(&reply, ours, "")), to_server(fill(&reply, id, "")));
    }
}

#[test]
fn a_field_in_another_case_is_refused() {
    for field in [r#""ID":1"#, r#""Error":{}"#, r#""paramſ":{}"#] {
        let read = Incoming::parse(format!(r#"{{"jsonrpc":"2.0","method":"m",{field}}}"#));
        assert!(matches!(read, Incoming::Invalid(_)), "{read:?}");
    }
}

#[test]
fn no_cancel_reaches_the_server_with_an_id_that_was_not_patched() {
    for rest in [
        r#""params":{"requestId":2,"requestId":7}"#,
        r#""params":{"requestId":7,"RequestID":2}"#,
        r#""params":{"requestId":7,"requeſtId":2}"#,
        r#""params":{"requestId":2},"id":8"#,
    ] {
        let mut shared = two_sessions();
        for client in 0..2 {
            shared.client_says(client, r#"{"jsonrpc":"2.0","id":7,"method":"m"}"#);
        }
        let cancel = format!(r#"{{"jsonrpc":"2.0","method":"notifications/cancelled",{rest}}}"#);
        assert_eq!(shared.client_says(1, &cancel).to_server, [""; 0], "{rest}");
    }
}

#[test]
fn a_call_with_no_id_does_not_pass_a_filter() {
    let mut shared = Shared::new(&[Filter::new(None, &["hidden".into()])]);
    let call = r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"hidden"}}"#;
    assert_eq!(shared.client_says(0, call), Written::default());
    let other = call.replace("tools/call", "custom");
    assert_eq!(shared.client_says(0, &other), to_server(other));
}
