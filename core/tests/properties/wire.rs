//! What the daemon writes is what the shim reads.

use bytes::BytesMut;
use mcpool_core::hub::Resume;
use mcpool_core::message::{Answer, Delivery, Frame, RawId};
use mcpool_core::shim::wire::{self, Garbled, Packet};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::line::{id, message, value};

fn raw_id() -> impl Strategy<Value = RawId> {
    id().prop_map(|id| message(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"m"}}"#)).id())
}

/// The bytes of a packet, and what they must be read as.
fn packet() -> impl Strategy<Value = (Vec<u8>, Packet)> {
    let answer = || {
        (
            raw_id(),
            value().prop_map(|result| Answer::Result(result.into())),
        )
    };
    let delivery = prop_oneof![
        answer().prop_map(|(id, answer)| (vec![id.clone()], Delivery::Reply(id, answer))),
        vec(answer(), 1..4).prop_map(|all| (
            all.iter().map(|(id, _)| id.clone()).collect(),
            Delivery::Batch(all)
        )),
        (raw_id(), value())
            .prop_map(|(id, text)| (vec![], Delivery::Request(id, Frame::from(text)))),
        value().prop_map(|text| (vec![], Delivery::Notice(Frame::from(text)))),
    ];
    let line = delivery.prop_map(|(answers, delivery)| {
        let (mut bytes, line) = (Vec::new(), (delivery.render() + "\n").into());
        wire::write_delivery(&delivery, &mut bytes);
        match delivery {
            Delivery::Request(id, _) => (bytes, Packet::Ask { id, line }),
            _ => (
                bytes,
                Packet::Line {
                    answers: answers.into(),
                    line,
                },
            ),
        }
    });
    let resume = ("(?s).{0,20}", any::<bool>()).prop_map(|(memo, has_state)| {
        let (mut bytes, resume) = (Vec::new(), Resume { memo, has_state });
        wire::write_resume(&resume, &mut bytes);
        (bytes, Packet::Resume(resume))
    });
    let amendment = "(?s).{0,20}".prop_map(|text| {
        let mut bytes = Vec::new();
        wire::write_amendment(&text, &mut bytes);
        (bytes, Packet::Amendment(text))
    });
    prop_oneof![3 => line, 1 => resume, 1 => amendment]
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn packets_survive_any_chunk_boundary(packets in vec(packet(), 0..5), chunk in 1..60usize) {
        let (bytes, written): (Vec<_>, Vec<_>) = packets.into_iter().unzip();
        let (mut buffer, mut read) = (BytesMut::new(), Vec::new());
        for chunk in bytes.concat().chunks(chunk) {
            buffer.extend_from_slice(chunk);
            while let Some(packet) = wire::read(&mut buffer)? {
                read.push(packet);
            }
        }
        prop_assert_eq!(read, written);
        prop_assert!(buffer.is_empty());
    }

    #[test]
    fn an_unknown_kind_is_refused_at_its_first_byte(kind in "[^LARM]") {
        prop_assert_eq!(wire::read(&mut BytesMut::from(kind.as_bytes())), Err(Garbled));
    }
}
