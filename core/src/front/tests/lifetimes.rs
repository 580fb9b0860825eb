use super::*;
use crate::CallError;

const CALL: &str = "{'id':1,'method':'m'}";

#[test]
fn a_session_expires_only_when_it_has_had_no_stream_for_the_idle_time() {
    let mut rig = Rig::session();
    rig.wait(IDLE / 2);
    rig.get(1);
    assert!(rig.wait(IDLE * 3).iter().all(|it| it == "1 Heartbeat"));
    rig.close(1);
    rig.wait(IDLE / 2);
    rig.post(2, "{'method':'n'}");
    rig.close(2);
    assert!(rig.wait(IDLE - Duration::from_secs(1)).is_empty());
    assert_eq!(rig.wait(Duration::from_secs(1)), ["Close 1"]);
    assert_eq!(rig.post(3, CALL), ["3 refused 404"]);
    rig.step(Event::Ended(GUEST));
    assert_eq!(rig.front.next_deadline(), None);
}

#[test]
fn a_slow_call_becomes_a_stream_with_heartbeats() {
    let mut rig = Rig::session();
    rig.post(1, CALL);
    assert!(rig.wait(HEARTBEAT).is_empty());
    assert_eq!(rig.wait(HEARTBEAT), ["1 Heartbeat"]);
    assert_eq!(
        rig.reply("1", "1"),
        ["1 event {'id':1,'result':1}", "1 End"]
    );
}

#[test]
fn a_handshake_that_fails_or_is_given_up_leaves_no_session() {
    for fails in [true, false] {
        let mut rig = Rig::new(Sender::New(KEY));
        assert_eq!(
            rig.post(1, "{'id':1,'method':'initialize'}")[0],
            "Open('s') 1"
        );
        if fails {
            let error = Answer::Failed(CallError::Released);
            rig.step(Event::FromHub(GUEST, Delivery::Reply(1.into(), error)));
        }
        assert_eq!(rig.close(1), ["Close 1"]);
    }
}

#[test]
fn a_session_belongs_to_its_server_and_ends_with_all_its_streams() {
    let mut rig = Rig::session();
    assert_eq!(
        rig.step(Event::Delete(StreamId(1), "other".into(), KEY)),
        ["1 refused 404"]
    );
    rig.get(2);
    rig.post(3, CALL);
    assert_eq!(
        rig.step(Event::Delete(StreamId(4), "s".into(), KEY)),
        ["Close 1", "4 Empty(200)"]
    );
    assert_eq!(rig.step(Event::Ended(GUEST)), ["2 End", "3 refused 503"]);
    assert!(rig.close(2).is_empty() && rig.reply("1", "1").is_empty());
}

#[test]
fn a_retired_holder_is_succeeded_even_before_the_hub_has_ended_it() {
    let mut rig = Rig::holder();
    rig.post(1, CALL);
    assert!(rig.step(Event::Retire("other".into())).is_empty());
    assert_eq!(rig.step(Event::Retire("s".into())), ["Close 1"]);
    assert_eq!(rig.post(2, CALL)[0], "Open('s') 2");
    rig.step(Event::Ended(GUEST));
    assert_eq!(
        rig.post(3, "{'id':3,'method':'m'}"),
        ["hub {'id':3,'method':'m'}"]
    );
}

#[test]
fn the_limit_on_guests_refuses_only_new_ones() {
    let mut rig = Rig::session();
    for (stream, name, first) in [
        (1, "a", "Open('s') 2"),
        (2, "b", "2 refused 503"),
        (3, "a", "hub"),
    ] {
        rig.sender = Sender::Holder(name.into());
        assert!(rig.post(stream, CALL)[0].starts_with(first));
    }
}

#[test]
fn the_hub_is_told_what_has_not_been_read() {
    let mut rig = Rig::session();
    let size = json("{'method':'notifications/x','params':{}}").len();
    rig.get(1);
    for _ in 0..3 {
        rig.notice("x", "{}");
    }
    rig.step(Event::Read(StreamId(1), size));
    assert_eq!(rig.backlog, 2 * size);
    assert!(rig.wait(HEARTBEAT * 5).is_empty());
    rig.close(1);
    assert_eq!(rig.backlog, 0);
    rig.backlog = 1;
    rig.reply("'unknown'", "{}");
    assert_eq!(rig.backlog, 0);
}
