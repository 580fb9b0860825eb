//! Reads messages out of HTTP bodies, in bounded memory.
//!
//! The crates for server-sent events keep a whole event, or give up on the stream. Here an event
//! that is too large is skimmed for its id, so that its call alone fails.

use std::collections::VecDeque;
use std::mem::take;
use std::time::Duration;

use mcpool_core::message::{Framer, Incoming, Line};
use reqwest::Response;

use super::RemoteError;
use crate::io::parse;

/// The limit on a field other than `data`.
const MAX_FIELD_BYTES: usize = 4096;
const DEFAULT_RETRY: Duration = Duration::from_secs(1);
const SHORTEST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// The message in a whole body, unless it is empty.
pub(super) async fn read_body(
    mut response: Response,
    limit: usize,
) -> Result<Option<Incoming>, RemoteError> {
    let mut framer = Framer::new(limit);
    while let Some(chunk) = response.chunk().await.map_err(RemoteError::of_request)? {
        push_as_one_line(&mut framer, &chunk);
    }
    Ok(parse_last(framer).await)
}

/// The message in `bytes`.
pub(super) async fn read_bytes(bytes: &[u8], limit: usize) -> Option<Incoming> {
    let mut framer = Framer::new(limit);
    push_as_one_line(&mut framer, bytes);
    parse_last(framer).await
}

async fn parse_last(mut framer: Framer) -> Option<Incoming> {
    let mut last = None;
    framer.finish(|line| last = Some(line));
    Some(parse(last?).await)
}

fn push_as_one_line(framer: &mut Framer, mut bytes: &[u8]) {
    while let Some(end) = memchr::memchr(b'\n', bytes) {
        framer.push(&bytes[..end], drop);
        framer.push(b" ", drop);
        bytes = &bytes[end + 1..];
    }
    framer.push(bytes, drop);
}

/// An event that has data.
#[derive(Debug)]
pub(super) struct Event {
    pub(super) name: Vec<u8>,
    pub(super) data: Incoming,
}

/// Where a stream left off, and how long its server wants a client to wait before it resumes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    pub(super) last_id: Option<Vec<u8>>,
    retry: Option<Duration>,
}

impl Position {
    pub(super) async fn pause(&self) {
        let retry = self.retry.unwrap_or(DEFAULT_RETRY);
        tokio::time::sleep(retry.clamp(SHORTEST_RETRY, LONGEST_RETRY)).await;
    }
}

/// A response of server-sent events.
pub(super) struct Events {
    response: Response,
    parser: Parser,
}

impl Events {
    pub(super) fn new(response: Response, limit: usize, position: Position) -> Self {
        let parser = Parser::new(limit, position);
        Self { response, parser }
    }

    pub(super) async fn next(&mut self) -> Result<Event, RemoteError> {
        loop {
            if let Some((name, line)) = self.parser.ready.pop_front() {
                let data = parse(line).await;
                return Ok(Event { name, data });
            }
            let ended = || RemoteError::Broken("the server ended its event stream".into());
            let chunk = self.response.chunk().await;
            let chunk = chunk.map_err(RemoteError::of_request)?.ok_or_else(ended)?;
            self.parser.push(&chunk);
            // A stream that always has more must not keep other tasks waiting.
            if self.parser.ready.is_empty() {
                futures_lite::future::yield_now().await;
            }
        }
    }

    /// The next event that carries a message. Others, such as heartbeats, are skipped.
    pub(super) async fn next_message(&mut self) -> Result<Incoming, RemoteError> {
        loop {
            let event = self.next().await?;
            if matches!(&*event.name, b"" | b"message") {
                return Ok(event.data);
            }
        }
    }

    pub(super) fn into_position(self) -> Position {
        self.parser.position
    }
}

struct Parser {
    data: Framer,
    has_data: bool,
    name: Vec<u8>,
    id: Option<Vec<u8>>,
    /// The current line, or as much of it as shows that it is `data`.
    line: Vec<u8>,
    place: Place,
    follows_return: bool,
    is_first_line: bool,
    position: Position,
    /// The name and data of each whole event.
    ready: VecDeque<(Vec<u8>, Line)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Field,
    BeforeData,
    InData,
}

impl Parser {
    fn new(limit: usize, position: Position) -> Self {
        Self {
            data: Framer::new(limit),
            has_data: false,
            name: Vec::new(),
            id: None,
            line: Vec::new(),
            place: Place::Field,
            follows_return: false,
            is_first_line: true,
            position,
            ready: VecDeque::new(),
        }
    }

    fn push(&mut self, mut bytes: &[u8]) {
        while let Some(&first) = bytes.first() {
            if take(&mut self.follows_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                return self.extend_line(bytes);
            };
            self.extend_line(&bytes[..end]);
            self.end_line();
            self.follows_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
        }
    }

    fn extend_line(&mut self, mut bytes: &[u8]) {
        while self.place != Place::InData
            && let Some((&byte, rest)) = bytes.split_first()
        {
            if self.place == Place::BeforeData {
                self.place = Place::InData;
                bytes = bytes.strip_prefix(b" ").unwrap_or(bytes);
                break;
            }
            if self.line.len() > MAX_FIELD_BYTES {
                return;
            }
            self.line.push(byte);
            bytes = rest;
            if self.is_first_line && self.line == "\u{feff}".as_bytes() {
                self.line.clear();
            } else if self.line == b"data:" {
                self.place = Place::BeforeData;
                if std::mem::replace(&mut self.has_data, true) {
                    self.data.push(b" ", drop);
                }
            }
        }
        self.data.push(bytes, drop);
    }

    fn end_line(&mut self) {
        (self.place, self.is_first_line) = (Place::Field, false);
        let line = take(&mut self.line);
        let value = |field: &[u8]| {
            let value = line.strip_prefix(field)?;
            (line.len() <= MAX_FIELD_BYTES).then(|| value.strip_prefix(b" ").unwrap_or(value))
        };
        if line.is_empty() {
            self.end_event();
        } else if let Some(name) = value(b"event:") {
            self.name = name.into();
        } else if let Some(id) = value(b"id:") {
            self.id = Some(id.into());
        } else if let Some(retry) = value(b"retry:")
            && let Ok(milliseconds) = String::from_utf8_lossy(retry).parse()
        {
            self.position.retry = Some(Duration::from_millis(milliseconds));
        }
    }

    fn end_event(&mut self) {
        // Only now, or a stream that broke inside an event would be resumed after it.
        if let Some(id) = self.id.take() {
            self.position.last_id = Some(id).filter(|id| !id.is_empty());
        }
        self.has_data = false;
        let mut name = take(&mut self.name);
        self.data
            .finish(|data| self.ready.push_back((take(&mut name), data)));
    }
}

#[cfg(test)]
mod tests {
    use mcpool_core::CallError;

    use super::*;

    #[test]
    fn events_are_the_same_however_the_bytes_are_cut() {
        let stream = "\u{feff}id: 1\rdata:\r\r: comment\nretry: 250\nevent: message\r\n\
                      data: {\"jsonrpc\":\"2.0\",\r\ndata:\"id\":1.10,\"result\":{}}\r\nid:2\n\n\
                      id: 3\ndata: {\"cut";
        for size in 1..stream.len() {
            let mut parser = Parser::new(1024, Position::default());
            (stream.as_bytes().chunks(size)).for_each(|chunk| parser.push(chunk));
            let data: Vec<_> = parser
                .ready
                .into_iter()
                .map(|(_, data)| data.parse())
                .collect();
            let expected = Incoming::parse(r#"{"jsonrpc":"2.0", "id":1.10,"result":{}}"#);
            assert_eq!(data, [expected], "in pieces of {size}");
            let position = Position {
                last_id: Some(b"2".into()),
                retry: Some(Duration::from_millis(250)),
            };
            assert_eq!(parser.position, position);
        }
    }

    #[test]
    fn an_event_over_the_limit_keeps_its_id_and_the_next_is_read() {
        let mut parser = Parser::new(64, Position::default());
        let large = "x".repeat(2 * MAX_FIELD_BYTES);
        parser.push(format!(": {large}").as_bytes());
        assert!(parser.line.len() <= MAX_FIELD_BYTES + 1);
        parser.push(
            format!("\ndata: {{\"jsonrpc\":\"2.0\",\"result\":\"{large}\",\"id\":7}}\n\n")
                .as_bytes(),
        );
        parser.push(b"data: {\"jsonrpc\":\"2.0\",\"id\":8,\"result\":{}}\n\n");
        let [first, second] = [0, 1].map(|_| parser.ready.pop_front().unwrap().1.parse());
        let Incoming::Invalid(invalid) = first else {
            panic!("{first:?}")
        };
        assert!(matches!(invalid.error, CallError::TooLarge { .. }));
        assert_eq!(invalid.id, Some(7.into()));
        assert!(matches!(second, Incoming::One(_)));
    }
}
