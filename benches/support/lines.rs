//! Splits a stream into lines with one `read` at a time and no copy for each line.

use std::io::{self, Read};

/// A buffer that grows to the longest line.
#[derive(Default)]
pub struct Lines {
    buffer: Vec<u8>,
    start: usize,
    scanned: usize,
    end: usize,
}

impl Lines {
    /// Reads once. Returns `false` at the end of the input.
    pub fn fill(&mut self, mut source: impl Read) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.scanned -= self.start;
            self.end -= self.start;
            self.start = 0;
        }
        if self.end == self.buffer.len() {
            self.buffer.resize((self.end * 2).max(1 << 16), 0);
        }
        let count = source.read(&mut self.buffer[self.end..])?;
        self.end += count;
        Ok(count > 0)
    }

    /// Reads until there is a line, and takes it.
    pub fn next(&mut self, mut source: impl Read) -> io::Result<&[u8]> {
        while memchr::memchr(b'\n', &self.buffer[self.scanned..self.end]).is_none() {
            self.scanned = self.end;
            if !self.fill(&mut source)? {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(self.take().unwrap_or_default())
    }

    /// Takes the next complete line, without its newline.
    pub fn take(&mut self) -> Option<&[u8]> {
        let Some(offset) = memchr::memchr(b'\n', &self.buffer[self.scanned..self.end]) else {
            self.scanned = self.end;
            return None;
        };
        let line = self.start..self.scanned + offset;
        self.start = line.end + 1;
        self.scanned = self.start;
        Some(&self.buffer[line])
    }
}
