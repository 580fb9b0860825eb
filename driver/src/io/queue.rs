//! Bytes that wait to be written.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::mem::take;

use bytes::{Buf, Bytes};
use mcpool_core::message::{Sink, Text};
use mcpool_core::shim::wire::WireSink;

/// A piece this large is kept by reference. Smaller ones are cheaper to copy together.
const SHARED_FROM: usize = 16 << 10;
/// The most that an empty queue keeps allocated.
const KEPT_CAPACITY: usize = 4 << 10;
const MAX_SLICES: usize = 16;
/// Even without blocking, one write goes on for as long as its reader keeps up.
const MAX_WRITE: usize = 256 << 10;

/// Joins small messages into one write, and writes large ones without copying them.
#[derive(Debug, Default)]
pub struct WriteQueue {
    pieces: VecDeque<Bytes>,
    /// Follows the pieces. Its first `tail_written` bytes are done.
    tail: Vec<u8>,
    tail_written: usize,
    len: usize,
}

impl WriteQueue {
    /// How many bytes wait.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether nothing waits.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends `bytes`.
    pub fn push(&mut self, bytes: Bytes) {
        if bytes.len() < SHARED_FROM {
            return self.append(&bytes);
        }
        self.seal_tail();
        self.len += bytes.len();
        self.pieces.push_back(bytes);
    }

    fn append(&mut self, bytes: &[u8]) {
        // A tail that never empties would keep what has been written for ever.
        if self.tail_written >= SHARED_FROM {
            self.seal_tail();
        }
        self.len += bytes.len();
        self.tail.extend_from_slice(bytes);
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            let tail = Bytes::from(take(&mut self.tail));
            self.pieces
                .push_back(tail.slice(take(&mut self.tail_written)..));
        }
    }

    /// What waits, in order. No slice is empty.
    pub fn slices(&self) -> impl Iterator<Item = &[u8]> {
        let tail = Some(&self.tail[self.tail_written..]).filter(|tail| !tail.is_empty());
        self.pieces.iter().map(|piece| &**piece).chain(tail)
    }

    /// Calls `write` with the first slices, for one vectored write.
    pub fn with_slices<T>(&self, write: impl FnOnce(&[IoSlice<'_>]) -> T) -> T {
        with_first_slices(self.slices(), write)
    }

    /// Drops the first `count` bytes, which have been written.
    pub fn advance(&mut self, mut count: usize) {
        self.len -= count;
        while let Some(piece) = self.pieces.pop_front_if(|piece| piece.len() <= count) {
            count -= piece.len();
        }
        match self.pieces.front_mut() {
            Some(piece) => piece.advance(count),
            None => self.tail_written += count,
        }
        if self.is_empty() {
            self.tail.clear();
            self.tail.shrink_to(KEPT_CAPACITY);
            self.tail_written = 0;
        }
    }
}

/// Calls `write` with as much of `pieces` as one vectored write should take.
pub fn with_first_slices<'a, T>(
    pieces: impl Iterator<Item = &'a [u8]>,
    write: impl FnOnce(&[IoSlice<'_>]) -> T,
) -> T {
    let mut slices = [IoSlice::new(&[]); MAX_SLICES];
    let mut room = MAX_WRITE;
    let pieces = pieces.map_while(|piece| {
        let first = (room > 0).then(|| &piece[..piece.len().min(room)])?;
        room -= first.len();
        Some(first)
    });
    let filled = slices
        .iter_mut()
        .zip(pieces)
        .map(|(slot, piece)| *slot = IoSlice::new(piece))
        .count();
    write(&slices[..filled])
}

impl Sink for WriteQueue {
    fn copy(&mut self, piece: &str) {
        self.append(piece.as_bytes());
    }

    fn share(&mut self, whole: &Text, piece: &str) {
        if piece.len() < SHARED_FROM {
            self.copy(piece);
        } else {
            self.push(whole.as_bytes().slice_ref(piece.as_bytes()));
        }
    }
}

impl WireSink for WriteQueue {
    fn header(&mut self, bytes: &[u8]) {
        self.append(bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_is_written_in_turns() {
        let mut queue = WriteQueue::default();
        queue.copy("head");
        queue.push(vec![0; 3 * MAX_WRITE].into());
        let offered = |slices: &[IoSlice<'_>]| slices.iter().map(|it| it.len()).collect::<Vec<_>>();
        assert_eq!(queue.with_slices(offered), [4, MAX_WRITE - 4]);
    }

    #[test]
    fn bytes_come_out_in_order_whatever_the_size_of_each_write() {
        for write_size in [1000, SHARED_FROM, 3 * SHARED_FROM + 1] {
            let (mut queue, mut expected, mut written) =
                (WriteQueue::default(), vec![], Vec::<u8>::new());
            let mut write = |queue: &mut WriteQueue| {
                let all = queue.with_slices(|slices| {
                    slices
                        .iter()
                        .flat_map(|slice| slice.to_vec())
                        .collect::<Vec<_>>()
                });
                written.extend(all.iter().take(write_size));
                queue.advance(all.len().min(write_size));
            };
            for (byte, size) in
                (0..).zip([5, SHARED_FROM, 0, 9000, 9000, 9000, 2 * SHARED_FROM, 7].repeat(5))
            {
                expected.extend(vec![byte; size]);
                queue.push(vec![byte; size].into());
                write(&mut queue);
            }
            while !queue.is_empty() {
                write(&mut queue);
            }
            assert!(written == expected, "with writes of {write_size}");
        }
    }
}
