use super::*;

const CALL: &str = "{'id':1,'method':'m'}";
const ASK: &str = "{'id':'q','method':'roots/list'}";

#[test]
fn posts_with_one_id_and_token_each_get_their_own_progress_and_reply() {
    let mut rig = Rig::session();
    let call = "{'id':1,'method':'m','params':{'_meta':{'progressToken':1}}}";
    assert_eq!(rig.post(1, call), [format!("hub {call}")]);
    assert_eq!(
        rig.post(2, call),
        ["hub {'id':'mcpool-2','method':'m','params':{'_meta':{'progressToken':'mcpool-1'}}}"]
    );
    let progress = "2 event {'method':'notifications/progress','params':{'progressToken':1}}";
    assert_eq!(
        rig.notice("progress", "{'progressToken':'mcpool-1'}"),
        [progress]
    );
    assert_eq!(
        rig.reply("'mcpool-2'", "22"),
        ["2 event {'id':1,'result':22}", "2 End"]
    );
    assert_eq!(rig.reply("1", "11"), ["1 200 {'id':1,'result':11}"]);
}

#[test]
fn an_id_that_looks_like_an_alias_is_kept_apart_from_one() {
    let mut rig = Rig::session();
    rig.post(1, "{'id':'mcpool-1','method':'m'}");
    rig.post(2, CALL);
    assert_eq!(rig.post(3, CALL), ["hub {'id':'mcpool-2','method':'m'}"]);
    assert_eq!(
        rig.post(4, "{'id':'mcpool-2','method':'m'}"),
        ["hub {'id':'mcpool-3','method':'m'}"]
    );
    assert_eq!(
        rig.reply("'mcpool-3'", "4"),
        ["4 200 {'id':'mcpool-2','result':4}"]
    );
}

#[test]
fn a_lost_post_of_a_session_is_not_cancelled_and_its_reply_reaches_no_other() {
    let mut rig = Rig::session();
    rig.post(1, CALL);
    assert!(rig.close(1).is_empty());
    rig.post(2, CALL);
    assert!(rig.reply("1", "11").is_empty());
    assert_eq!(
        rig.reply("'mcpool-1'", "22"),
        ["2 200 {'id':1,'result':22}"]
    );
}

#[test]
fn a_cancel_ends_its_post_unless_it_could_mean_several() {
    let mut rig = Rig::session();
    let cancel = "{'method':'notifications/cancelled','params':{'requestId':1}}";
    rig.post(1, CALL);
    rig.post(2, CALL);
    assert_eq!(rig.post(3, cancel), ["3 Empty(202)"]);
    rig.reply("1", "11");
    let renamed = format!("hub {}", cancel.replace('1', "'mcpool-1'"));
    assert_eq!(rig.post(4, cancel), ["2 End", "4 Empty(202)", &renamed]);
}

#[test]
fn a_batch_is_answered_on_its_post_under_its_own_ids() {
    let mut rig = Rig::session();
    assert_eq!(
        rig.post(1, &format!("[{CALL},{{'method':'n'}},{CALL}]")),
        ["hub batch"]
    );
    let answers = vec![success("'mcpool-1'", "2"), success("1", "3")];
    assert_eq!(
        rig.step(Event::FromHub(GUEST, Delivery::Batch(answers))),
        ["1 200 [{'id':1,'result':2},{'id':1,'result':3}]"]
    );
    assert_eq!(
        rig.post(2, "[{'method':'n'}]"),
        ["2 Empty(202)", "hub batch"]
    );
}

#[test]
fn a_server_request_takes_the_only_post_or_else_the_get_or_else_the_newest_post() {
    let mut rig = Rig::session();
    rig.get(1);
    assert_eq!(rig.ask(), [format!("1 event {ASK}")]);
    rig.post(2, CALL);
    assert_eq!(rig.ask(), [format!("2 event {ASK}")]);
    rig.post(3, CALL);
    assert_eq!(rig.ask(), [format!("1 event {ASK}")]);
    rig.close(1);
    assert_eq!(rig.ask(), [format!("3 event {ASK}")]);
}

#[test]
fn a_request_waits_for_any_stream_and_a_list_change_for_the_get() {
    let mut rig = Rig::session();
    assert!(rig.ask().is_empty());
    for _ in 0..2 {
        assert!(rig.notice("tools/list_changed", "{}").is_empty());
    }
    assert_eq!(rig.post_accepting(1, Accept::Json, CALL).len(), 1);
    assert_eq!(
        rig.post(2, "{'id':2,'method':'m'}")[..1],
        [format!("2 event {ASK}")]
    );
    let changed = "3 event {'method':'notifications/tools/list_changed','params':{}}";
    assert_eq!(rig.get(3), ["3 Heartbeat", changed]);
    assert_eq!(rig.get(4), ["3 End", "4 Heartbeat"]);
}

#[test]
fn notices_that_overflow_go_before_a_request_does() {
    let mut rig = Rig::session();
    rig.ask();
    for number in 0..MAX_WAITING * 2 {
        rig.notice("message", &format!("[{number}]"));
    }
    let sent = rig.get(1);
    assert_eq!(sent.len(), 1 + MAX_WAITING);
    assert_eq!(sent[1], format!("1 event {ASK}"));
    assert!(sent[MAX_WAITING].contains(&format!("[{}]", MAX_WAITING * 2 - 1)));
    rig.close(1);
    assert_eq!(rig.backlog, 0);
}

#[test]
fn the_response_has_a_form_that_the_client_accepts() {
    let mut rig = Rig::session();
    let call = "{'id':1,'method':'m','params':{'_meta':{'progressToken':1}}}";
    rig.post_accepting(1, Accept::Json, call);
    assert!(rig.notice("progress", "{'progressToken':1}").is_empty());
    assert!(rig.wait(HEARTBEAT * 5).is_empty());
    assert_eq!(rig.reply("1", "1"), ["1 200 {'id':1,'result':1}"]);
    rig.post_accepting(2, Accept::Events, CALL);
    assert_eq!(
        rig.reply("1", "2"),
        ["2 event {'id':1,'result':2}", "2 End"]
    );
}

#[test]
fn a_holders_lost_post_is_cancelled_alone() {
    let mut rig = Rig::holder();
    rig.post(1, CALL);
    rig.post(2, CALL);
    let [cancel] = &rig.close(2)[..] else {
        panic!()
    };
    assert!(
        cancel.contains("cancelled','params':{'requestId':'mcpool-1'"),
        "{cancel}"
    );
    assert_eq!(rig.reply("1", "1"), ["1 200 {'id':1,'result':1}"]);
    assert!(rig.close(1).is_empty());
}

#[test]
fn subscriptions_with_one_id_stay_apart() {
    let mut rig = Rig::holder();
    let listen = "{'id':1,'method':'subscriptions/listen'}";
    let tag = |id| format!("{{'_meta':{{'io.modelcontextprotocol/subscriptionId':{id}}}}}");
    rig.post(1, listen);
    rig.post(2, listen);
    for (stream, id) in [(2, "'mcpool-1'"), (1, "1")] {
        let expected = format!(
            "{stream} event {{'method':'notifications/x','params':{}}}",
            tag("1")
        );
        assert_eq!(rig.notice("x", &tag(id)), [expected]);
    }
    let last = Answer::Forwarded(message(&format!(
        "{{'id':9,'result':{}}}",
        tag("'mcpool-1'")
    )));
    let last = Delivery::Reply(RawId::from_json(r#""mcpool-1""#), last);
    let expected = format!("2 event {{'id':1,'result':{}}}", tag("1"));
    assert_eq!(rig.step(Event::FromHub(GUEST, last)), [&expected, "2 End"]);
    assert_eq!(rig.notice("cancelled", "{'requestId':1}"), ["1 End"]);
}

#[test]
fn a_holders_log_goes_only_to_a_sole_call_that_asked_for_logs() {
    let mut rig = Rig::holder();
    rig.post(1, "{'id':9,'method':'subscriptions/listen'}");
    rig.post(2, CALL);
    assert!(rig.notice("message", "{}").is_empty());
    rig.post(
        3,
        "{'id':3,'method':'m','params':{'_meta':{'io.modelcontextprotocol/logLevel':'info'}}}",
    );
    assert!(rig.notice("message", "{}").is_empty());
    rig.reply("1", "1");
    assert_eq!(
        rig.notice("message", "{}"),
        ["3 event {'method':'notifications/message','params':{}}"]
    );
}

#[test]
fn the_log_of_a_call_that_was_given_up_reaches_no_later_caller() {
    let mut rig = Rig::holder();
    let call =
        "{'id':3,'method':'m','params':{'_meta':{'io.modelcontextprotocol/logLevel':'info'}}}";
    rig.post(1, call);
    rig.close(1);
    rig.post(2, call);
    assert!(rig.notice("message", "{}").is_empty());
    rig.wait(crate::router::ABANDONED_FOR);
    assert_eq!(rig.notice("message", "{}").len(), 1);
}

#[test]
fn only_the_stateless_era_turns_errors_into_statuses() {
    for (code, status) in [
        (-32601, 404),
        (-32020, 400),
        (-32021, 400),
        (-32022, 400),
        (-32603, 200),
    ] {
        for (mut rig, status) in [(Rig::holder(), status), (Rig::session(), 200)] {
            rig.post(1, CALL);
            let error = format!("{{'id':1,'error':{{'code':{code}}}}}");
            let reply = Delivery::Reply(1.into(), Answer::Forwarded(message(&error)));
            assert_eq!(
                rig.step(Event::FromHub(GUEST, reply)),
                [format!("1 {status} {error}")]
            );
        }
    }
}
