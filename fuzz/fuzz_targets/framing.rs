//! Any bytes, cut anywhere: the same lines come out, and each is read as serde_json reads it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpool_core::message::{Answer, Delivery, Framer, Incoming, Kind, Message, RawId};
use serde::de::IgnoredAny;
use serde_json::Value;

const FIELDS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];

fuzz_target!(|data: &[u8]| {
    let [limit, chunk, stream @ ..] = data else {
        return;
    };
    let limit = usize::from(*limit) * 2;
    assert_eq!(
        frame(limit, stream.chunks(usize::from(*chunk % 16) + 1)),
        frame(limit, [stream])
    );
    // An HTTP body is not cut into lines.
    for line in stream.split(|byte| *byte == b'\n').chain([stream]) {
        compare(line);
    }
});

fn frame<'a>(limit: usize, chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Incoming> {
    let (mut framer, mut lines) = (Framer::new(limit), Vec::new());
    for chunk in chunks {
        framer.push(chunk, |line| lines.push(line.parse()));
    }
    framer.finish(|line| lines.push(line.parse()));
    lines
}

fn compare(line: &[u8]) {
    let is_json =
        str::from_utf8(line).is_ok_and(|text| serde_json::from_str::<IgnoredAny>(text).is_ok());
    // A `Value` has no room for lone surrogates, huge numbers or deep nesting.
    let value = serde_json::from_slice::<Value>(line).ok();
    match Incoming::parse(line.to_vec()) {
        Incoming::One(message) => {
            assert!(is_json);
            assert_eq!(message.text().len(), line.len());
            value.inspect(|value| check(&message, value));
        }
        Incoming::Batch(members) => {
            assert!(is_json);
            let Some(value) = value else { return };
            assert_eq!(value.as_array().map(Vec::len), Some(members.len()));
            for (at, member) in members.iter().enumerate() {
                member.iter().for_each(|message| check(message, &value[at]));
            }
        }
        Incoming::Invalid(invalid) => {
            assert_eq!(invalid.error.code() == -32700, !is_json, "{invalid:?}");
            let answer = Answer::Failed(invalid.error.clone());
            let reply = Delivery::Reply(invalid.error_id(), answer).render();
            assert!(matches!(Incoming::parse(reply), Incoming::One(_)));
            // Written again, a value has no repeated field, so its shape alone decides.
            if let Some(value) = value.filter(is_plain_request) {
                let again = Incoming::parse(value.to_string());
                assert!(matches!(again, Incoming::One(_)), "{again:?}");
            }
        }
    }
}

fn is_plain_request(value: &Value) -> bool {
    let has_known_fields =
        |object: &serde_json::Map<_, _>| object.keys().all(|key| FIELDS[..3].contains(&&**key));
    value.as_object().is_some_and(has_known_fields)
        && value["jsonrpc"] == "2.0"
        && value["method"].is_string()
        && value["id"].is_number()
}

fn check(message: &Message, value: &Value) {
    let read = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    assert!(!message.text().contains(['\n', '\r']));
    assert_eq!(read(message.text()), *value);
    assert_eq!(value["jsonrpc"], "2.0");
    let (kind, body) = match (value.get("method"), value.get("id")) {
        (Some(_), Some(_)) => (Kind::Request, "params"),
        (Some(_), None) => (Kind::Notification, "params"),
        (None, _) if value["error"].is_null() => (Kind::Success, "result"),
        (None, _) => (Kind::Failure, "error"),
    };
    assert_eq!(message.kind(), kind);
    assert_eq!(
        message.method(),
        value["method"].as_str().unwrap_or_default()
    );
    assert_eq!(read(message.id().as_json()), value["id"]);
    assert_eq!(read(message.body()), value[body]);
    if value.get("id").is_some() {
        let patched = Delivery::Reply(RawId::from(7), Answer::Forwarded(message.clone()));
        let mut expected = value.clone();
        expected["id"] = 7.into();
        assert_eq!(read(&patched.render()), expected);
    }
}
