//! Where the chunks of a stream end makes no difference.

use mcpool_core::CallError;
use mcpool_core::message::{Framer, Incoming};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::line::{ID, id, message, template};

fn frame(limit: usize, stream: &[u8], chunk: usize) -> Vec<Incoming> {
    let (mut framer, mut lines) = (Framer::new(limit), Vec::new());
    for chunk in stream.chunks(chunk) {
        framer.push(chunk, |line| lines.push(line.parse()));
    }
    framer.finish(|line| lines.push(line.parse()));
    lines
}

/// A message's text and id, and whether it is a reply.
fn line() -> impl Strategy<Value = (String, &'static str, bool)> {
    let request = template(&[ID, r#""method":"m""#, r#""params":[<any>]"#]);
    let reply = template(&[ID, r#""result":<any>"#]);
    (
        prop_oneof![(request, Just(false)), (reply, Just(true))],
        id(),
    )
        .prop_map(|((text, is_reply), id)| (text.replace("<id>", id), id, is_reply))
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn each_line_comes_out_whole_or_as_its_size_and_id(
        lines in vec(line(), 1..4),
        mark in select(&["", "\u{feff}"][..]),
        (padding, end) in select(&[("", "\n"), ("\r", "\n"), (" ", "\n\n")][..]),
        limit in 0..200usize,
        chunk in 1..40usize,
    ) {
        let padded: Vec<_> = lines.iter().map(|(text, ..)| [mark, text, padding].concat()).collect();
        let stream = padded.join(end);
        for chunk in [1, chunk, stream.len()] {
            let framed = frame(limit, stream.as_bytes(), chunk);
            prop_assert_eq!(framed.len(), lines.len());
            for ((framed, (text, id, is_reply)), padded) in framed.into_iter().zip(&lines).zip(&padded) {
                match framed {
                    Incoming::Invalid(invalid) if padded.len() > limit => {
                        prop_assert_eq!(invalid.error, CallError::TooLarge { size: padded.len(), limit });
                        prop_assert_eq!(invalid.id.as_ref().map(|id| id.as_json()), Some(*id));
                        prop_assert_eq!((invalid.is_reply, invalid.bytes.len()), (*is_reply, 0));
                    }
                    framed => {
                        prop_assert!(padded.len() <= limit);
                        prop_assert_eq!(framed, Incoming::One(message(text)));
                    }
                }
            }
        }
    }

    #[test]
    fn damage_stays_in_its_line(junk in vec(any::<u8>(), 0..300), (text, ..) in line(), chunk in 1..40usize) {
        let stream = [&junk[..], b"\n", text.as_bytes()].concat();
        let framed = frame(text.len(), &stream, chunk);
        prop_assert_eq!(framed.last(), Some(&Incoming::One(message(&text))));
        prop_assert_eq!(framed, frame(text.len(), &stream, stream.len()));
    }
}
