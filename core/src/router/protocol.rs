//! What goes into a router and what comes out.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use super::{Interests, ListKind, Memory};
use crate::message::{Delivery, Frame, Incoming, Message, RawId, Text};
use crate::{CallError, Cause, ClientId, Filter, Key, Name, Time};

/// A router's settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Options {
    /// Whether a start includes listing what the server advertises. If not, each list is fetched
    /// when a session first asks, and a slow one cannot hold up a client that never does.
    pub discover: bool,
    /// The limit on a list with all its pages joined, in bytes.
    pub max_list_bytes: usize,
    /// How long after its start a server that has not been called is parked, if ever.
    pub park_after: Option<Duration>,
    /// Begins the id of each request that is passed to a session. No other router's may be the same.
    pub ask_prefix: Name,
}

/// An input. Any event is legal in any state.
#[derive(Clone, Debug)]
pub enum Event {
    /// A new connection is open, and the handshake can begin.
    Opened,
    /// The connection is closed. Open calls fail with this error.
    Closed(CallError),
    /// The connection is closed until the first call.
    Parked,
    /// The entry begins parked, with the memory of another.
    Inherit(Box<Memory>),
    /// The server must never be parked.
    KeepWarm,
    /// A `server/discover` that has no answer by this time is being ignored.
    LimitProbe(Time),
    /// The key is another that differs in its roots.
    Rekey(Arc<Key>),
    /// A client takes a seat, or comes back with these interests to one that it has not yet left.
    Join(ClientId, Filter, Interests),
    /// A client leaves, and its calls are cancelled. With an error, it is told of each.
    Leave(ClientId, Option<CallError>),
    /// A client is moving away, and wants back what has not been sent.
    Withdraw(ClientId),
    /// A client's filter changed.
    Refilter(ClientId, Filter),
    /// A client's message, other than the handshake and `ping`.
    FromClient(ClientId, Message),
    /// A line from the server.
    FromServer(Incoming),
    /// A message from the server, on the HTTP stream of the request with this id.
    FromCall(u64, Incoming),
    /// The request with this id will get no reply.
    CallFailed(u64, CallError),
    /// The server has a new session in place of one that expired, and has forgotten the old one.
    Renewed,
    /// This many bytes are still waiting to be written to the server.
    Backlog(usize),
    /// Time has passed.
    Timer,
}

/// An output, to be carried out in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Writes a line to the server.
    Send(Frame),
    /// Gives a client a line.
    Deliver(ClientId, Delivery),
    /// This request of a client's was cancelled, and gets no reply.
    Cancelled(ClientId, RawId),
    /// The messages of a client that is moving away, oldest first, for its next seat.
    Returned(ClientId, Vec<Message>),
    /// The start is complete.
    Connected,
    /// The connection is of no use, and should be closed.
    Broken(Cause),
    /// The server can be stopped until its first call.
    Parkable,
    /// A request waits for a connection.
    Demand,
    /// The server sent a sampling or elicitation request.
    Asked,
    /// One of the server's lists is different from before.
    ListChanged(ListKind),
    /// A client's [`Interests`] changed.
    InterestsChanged(ClientId),
    /// Of a client's [`Interests`], only whether it subscribes to this URI may have changed.
    SubscriptionChanged(ClientId, Text),
    /// Output of the server's that goes to no session. It may hold secrets.
    Unrouted(Text),
}
