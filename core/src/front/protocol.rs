//! What goes into the front and what comes out.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::Refusal;
use crate::Name;
use crate::hub::Resume;
use crate::message::{Delivery, Incoming};

/// One HTTP request and its response. The driver chooses it, and never reuses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(pub u64);

/// One hub client: a session of the handshake era, or a holder of the stateless era.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GuestId(pub u64);

/// The value of `Mcp-Session-Id`: random bits, which `Debug` does not show.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionKey(pub u128);

impl fmt::Debug for SessionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SessionKey")
    }
}

/// The front's limits.
#[derive(Clone, Debug, Hash)]
pub struct Options {
    /// How many sessions and holders there may be.
    pub max_guests: usize,
    /// How long one stays when it has no HTTP request open.
    pub idle: Duration,
}

/// Whom a POST is from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sender {
    /// A client that sends `initialize`, and is to have this key.
    New(SessionKey),
    /// A session.
    Session(SessionKey),
    /// A stateless client, with its `Mcpool-Client` header or an empty name.
    Holder(Name),
}

/// The forms of response that a client takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Accept {
    /// `application/json` alone.
    Json,
    /// `text/event-stream` alone.
    Events,
    /// Both.
    Either,
}

/// A POST that [`classify`](super::classify) has let through.
#[derive(Clone, Debug, Hash)]
pub struct Post {
    /// A configured server.
    pub server: Name,
    /// Whom it is from.
    pub sender: Sender,
    /// What it takes in response.
    pub accept: Accept,
    /// Its `Mcp-Param-*` headers, with their names in lowercase.
    pub parameters: Vec<(String, String)>,
    /// Its body.
    pub body: Incoming,
}

/// An input. Any event is legal in any state; one about something unknown does nothing.
#[derive(Clone, Debug, Hash)]
pub enum Event {
    /// A POST has been read.
    Post(StreamId, Post),
    /// A session opens its stream for messages that belong to no request.
    Get(StreamId, Name, SessionKey),
    /// A session ends itself.
    Delete(StreamId, Name, SessionKey),
    /// The client has taken this many bytes of a stream's messages.
    Read(StreamId, usize),
    /// A response has been written to its end, or its client has gone. Each stream gets one.
    Closed(StreamId),
    /// The hub has a line for a guest.
    FromHub(GuestId, Delivery),
    /// What the hub says a guest would need in order to resume.
    Remember(GuestId, Resume),
    /// The hub has ended a guest, after answering its requests.
    Ended(GuestId),
    /// A server's config has changed or gone, so its guests must begin again.
    Retire(Name),
    /// Time has passed. Early and repeated timers are harmless.
    Timer,
}

/// An output, to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Something for an HTTP response.
    Respond(StreamId, Response),
    /// Something for the hub.
    Hub(GuestId, Order),
}

/// A whole response, or a part of an event stream.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Response {
    /// This status, and a JSON body.
    Json(u16, Delivery),
    /// This status, and no body.
    Empty(u16),
    /// An error of the front's own.
    Refused(Refusal),
    /// An event, which begins the stream if need be.
    Event(Delivery),
    /// A comment, which begins the stream if need be, and keeps proxies from closing it.
    Heartbeat,
    /// The end of the stream, which may have had nothing in it.
    End,
}

/// What the hub must be told about a guest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Order {
    /// Open a relayed client for this server, in a session of its own.
    /// A holder that is back resumes, and so hears that its state is gone.
    Open(Name, Option<Resume>),
    /// It sends this.
    Send(Incoming),
    /// This many bytes wait for it.
    Backlog(usize),
    /// Close its session, which is answered with [`Event::Ended`].
    Close,
}
