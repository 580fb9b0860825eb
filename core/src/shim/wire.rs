//! What the daemon sends a shim. The other direction is plain JSON-RPC lines.
//!
//! A packet is a kind byte, two little-endian `u32` lengths, a note and a body. The note says
//! which requests a line answers, so the shim never parses a result, however large.

use alloc::string::String;
use alloc::vec::Vec;

use bytes::{Buf, Bytes, BytesMut};
use smallvec::SmallVec;

use crate::hub::Resume;
use crate::message::{Delivery, RawId, Sink, Text};

const HEADER: usize = 9;
const LINE: u8 = b'L';
const ASK: u8 = b'A';
const RESUME: u8 = b'R';
const AMENDMENT: u8 = b'M';
const HAS_STATE: &str = "state";

/// One unit of the daemon's output.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Packet {
    /// A reply, a batch of replies or a notification.
    Line {
        /// The requests that it answers.
        answers: SmallVec<[RawId; 1]>,
        /// The line, with its line break.
        line: Bytes,
    },
    /// A request to the client.
    Ask {
        /// Its id.
        id: RawId,
        /// The line, with its line break.
        line: Bytes,
    },
    /// What to give the next daemon.
    Resume(Resume),
    /// More for the end of that one's memo.
    Amendment(String),
}

/// The bytes are not packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the daemon sent something that this version of mcpool cannot read")]
pub struct Garbled;

/// A sink that also takes bytes that are not text.
pub trait WireSink: Sink {
    /// Appends a packet's header.
    fn header(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    fn copy(&mut self, piece: &str) {
        self.extend_from_slice(piece.as_bytes());
    }
}

impl WireSink for Vec<u8> {
    fn header(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

fn write_header(kind: u8, note: usize, body: usize, sink: &mut impl WireSink) {
    let length = |size| {
        u32::try_from(size)
            .expect("the limits keep a line below 4 GiB")
            .to_le_bytes()
    };
    let mut header = [kind; HEADER];
    header[1..5].copy_from_slice(&length(note));
    header[5..].copy_from_slice(&length(body));
    sink.header(&header);
}

/// Writes `delivery` as a packet.
pub fn write_delivery(delivery: &Delivery, sink: &mut impl WireSink) {
    let (kind, ids): (_, SmallVec<[&RawId; 1]>) = match delivery {
        Delivery::Reply(id, _) => (LINE, [id].into()),
        Delivery::Batch(answers) => (LINE, answers.iter().map(|(id, _)| id).collect()),
        Delivery::Request(id, _) => (ASK, [id].into()),
        Delivery::Notice(_) => (LINE, SmallVec::new()),
    };
    write_header(
        kind,
        ids.iter().map(|id| id.as_json().len() + 1).sum(),
        delivery.size() + 1,
        sink,
    );
    for id in ids {
        sink.copy(id.as_json());
        sink.copy("\n");
    }
    delivery.write(sink);
    sink.copy("\n");
}

/// Writes `resume` as a packet.
pub fn write_resume(resume: &Resume, sink: &mut impl WireSink) {
    let note = if resume.has_state { HAS_STATE } else { "" };
    write_header(RESUME, note.len(), resume.memo.len(), sink);
    sink.copy(note);
    sink.copy(&resume.memo);
}

/// Writes an amendment to the memo as a packet.
pub fn write_amendment(text: &str, sink: &mut impl WireSink) {
    write_header(AMENDMENT, 0, text.len(), sink);
    sink.copy(text);
}

/// The size of the packet that `buffer` begins with, once its header is there.
pub fn packet_size(buffer: &[u8]) -> Option<usize> {
    let mut lengths = buffer.get(1..HEADER)?;
    Some(
        HEADER
            .saturating_add(lengths.get_u32_le() as usize)
            .saturating_add(lengths.get_u32_le() as usize),
    )
}

/// Takes the first packet off `buffer`, if all of it is there.
pub fn read(buffer: &mut BytesMut) -> Result<Option<Packet>, Garbled> {
    if buffer
        .first()
        .is_some_and(|kind| ![LINE, ASK, RESUME, AMENDMENT].contains(kind))
    {
        return Err(Garbled);
    }
    let Some(size) = packet_size(buffer).filter(|size| *size <= buffer.len()) else {
        return Ok(None);
    };
    let mut packet = buffer.split_to(size).freeze();
    let (kind, note_size, _) = (packet.get_u8(), packet.get_u32_le(), packet.get_u32_le());
    let note = Text::try_from(packet.split_to(note_size as usize)).map_err(|_| Garbled)?;
    let mut ids = note.split_terminator('\n').map(RawId::from_json);
    let text = |body: Bytes| String::from_utf8(body.into()).map_err(|_| Garbled);
    Ok(Some(match kind {
        LINE => Packet::Line {
            answers: ids.collect(),
            line: packet,
        },
        ASK => Packet::Ask {
            id: ids.next().ok_or(Garbled)?,
            line: packet,
        },
        AMENDMENT => Packet::Amendment(text(packet)?),
        _ => Packet::Resume(Resume {
            memo: text(packet)?,
            has_state: note == HAS_STATE,
        }),
    }))
}
