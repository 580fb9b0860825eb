//! Responses as hyper takes them. A large message goes from the server's buffer to the socket.

use std::convert::Infallible;
use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use hyper::StatusCode;
use hyper::body::{Frame, SizeHint};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use mcpool_core::front::{Refusal, Response};
use mcpool_core::message::Sink;
use mcpool_driver::io::WriteQueue;

use super::connection::Busy;
use super::switchboard::Exchange;

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

pub type Reply = hyper::Response<Body>;

#[derive(Default)]
pub struct Body {
    next: Option<Chunk>,
    /// Where the rest of an event stream comes from.
    events: Option<Arc<Call>>,
}

/// Lasts until the last byte of a response has been written.
struct Call {
    exchange: Exchange,
    _busy: Busy,
}

/// Bytes that count as the client's backlog until they have been written.
#[derive(Default)]
pub struct Chunk {
    queue: WriteQueue,
    call: Option<Arc<Call>>,
    /// The size of the message, if it is one of an event stream's.
    event_size: Option<usize>,
}

fn reply(status: u16, content_type: Option<&'static str>, body: Body) -> Reply {
    let mut reply = Reply::new(body);
    *reply.status_mut() = StatusCode::from_u16(status).expect("only real statuses are used");
    if let Some(content_type) = content_type {
        (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    }
    reply
}

/// A response that is all in hand.
pub fn whole(status: u16, content_type: &'static str, text: String) -> Reply {
    let mut chunk = Chunk::default();
    chunk.queue.push(text.into());
    reply(status, Some(content_type), chunk.into())
}

pub fn empty(status: u16) -> Reply {
    reply(status, None, Body::default())
}

pub fn refuse(refusal: &Refusal) -> Reply {
    let mut reply = whole(refusal.status, JSON, refusal.render());
    if refusal.status == 401 {
        (reply.headers_mut()).insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    reply
}

/// Waits until the front has chosen the form of the response.
pub async fn relay(exchange: Exchange, busy: Busy) -> Reply {
    let first = exchange.next().await;
    let call = Arc::new(Call {
        exchange,
        _busy: busy,
    });
    match first {
        Response::Empty(status) => empty(status),
        Response::Refused(refusal) => refuse(&refusal),
        Response::Json(status, message) => {
            let mut chunk = Chunk::default();
            chunk.call = Some(call);
            message.write(&mut chunk.queue);
            reply(status, Some(JSON), chunk.into())
        }
        part => {
            let next = event(part, &call);
            let events = next.is_some().then_some(call);
            let mut reply = reply(200, Some(EVENTS), Body { next, events });
            let headers = reply.headers_mut();
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
            reply
        }
    }
}

/// `None` at the end of the stream. A message has no line break, so it is one `data` line.
fn event(part: Response, call: &Arc<Call>) -> Option<Chunk> {
    let mut chunk = Chunk::default();
    match part {
        Response::Heartbeat => chunk.queue.copy(":\n\n"),
        Response::Event(message) => {
            chunk.queue.copy("event: message\ndata: ");
            message.write(&mut chunk.queue);
            chunk.queue.copy("\n\n");
            (chunk.call, chunk.event_size) = (Some(call.clone()), Some(message.size()));
        }
        _ => return None,
    }
    Some(chunk)
}

impl From<Chunk> for Body {
    fn from(chunk: Chunk) -> Self {
        Self {
            next: Some(chunk),
            events: None,
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Chunk;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Infallible>>> {
        if let (None, Some(call)) = (&self.next, &self.events) {
            self.next = event(ready!(call.exchange.poll_next(context)), call);
            if self.next.is_none() {
                self.events = None;
            }
        }
        Poll::Ready(self.next.take().map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.next.is_none() && self.events.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.events {
            Some(_) => SizeHint::new(),
            None => SizeHint::with_exact(self.next.as_ref().map_or(0, Buf::remaining) as u64),
        }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.queue.len()
    }

    fn chunk(&self) -> &[u8] {
        self.queue.slices().next().unwrap_or_default()
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let filled = slots.iter_mut().zip(self.queue.slices());
        filled.map(|(slot, it)| *slot = IoSlice::new(it)).count()
    }

    fn advance(&mut self, count: usize) {
        self.queue.advance(count);
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let (Some(call), Some(size)) = (&self.call, self.event_size) {
            call.exchange.written(size);
        }
    }
}
