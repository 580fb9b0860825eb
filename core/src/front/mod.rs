//! Streamable HTTP in front of the hub: which response each message belongs to.
//!
//! The hub knows a client as one two-way stream. Over HTTP each request has a response of its own,
//! which is plain JSON unless something must be sent before the reply. This reducer joins the
//! two, and decides how long a client that has no connection is kept.

mod classify;
mod guest;
mod inbound;
mod outbound;
mod protocol;
mod refusal;
#[cfg(test)]
mod tests;

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use self::guest::{Guest, Stream};
use crate::hub::Resume;
use crate::ids::next;
use crate::message::mirror::Parameters;
use crate::message::{Answer, Delivery, Incoming};
use crate::table::Table;
use crate::time::Deadlines;
use crate::{Name, Time};

pub use classify::{Class, Headers, classify};
pub use protocol::*;
pub use refusal::Refusal;

/// A response is never silent for twice this long, which is within common proxies' timeouts.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// The front's reducer.
#[derive(Clone, Hash)]
pub struct Front {
    options: Options,
    now: Time,
    last_guest: u64,
    guests: Table<GuestId, Guest>,
    /// The guests that can be reached. One that is closing is not here.
    addresses: BTreeMap<Address, GuestId>,
    /// Holders that were closed while a private server held their state.
    departed: BTreeMap<Address, Resume>,
    streams: Table<StreamId, GuestId>,
    /// When to look at each guest again. Activity does not move it, so a call touches no timer.
    reviews: Deadlines<GuestId>,
    heartbeat: Option<Time>,
    /// By server, from the tool lists that have passed.
    parameters: BTreeMap<Name, Parameters>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Address {
    Session(SessionKey, Name),
    Holder(Name, Name),
}

impl Address {
    fn server(&self) -> &Name {
        let (Self::Session(_, server) | Self::Holder(_, server)) = self;
        server
    }
}

impl Front {
    /// A front with no guests.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            now: Time::ZERO,
            last_guest: 0,
            guests: Table::default(),
            addresses: BTreeMap::new(),
            departed: BTreeMap::new(),
            streams: Table::default(),
            reviews: Deadlines::new(),
            heartbeat: None,
            parameters: BTreeMap::new(),
        }
    }

    /// Applies one event, and appends what must be done to `out`.
    pub fn step(&mut self, now: Time, event: Event, out: &mut Vec<Command>) {
        self.now = self.now.max(now);
        match event {
            Event::Post(stream, post) => {
                if let Err(refusal) = self.post(stream, post, out) {
                    out.push(Command::Respond(stream, Response::Refused(refusal)));
                }
            }
            Event::Get(stream, server, key) => match self.session(key, server) {
                Ok(id) => self
                    .attach(id, stream, Accept::Events)
                    .take_standing_stream(stream, out),
                Err(refusal) => out.push(Command::Respond(stream, Response::Refused(refusal))),
            },
            Event::Delete(stream, server, key) => {
                let closed = self.session(key, server).map(|id| self.close(id, out));
                let response = closed.map_or_else(Response::Refused, |()| Response::Empty(200));
                out.push(Command::Respond(stream, response));
            }
            Event::Read(stream, bytes) => {
                if let Some(guest) =
                    (self.streams.get(&stream)).and_then(|id| self.guests.get_mut(id))
                {
                    guest.note_read(stream, bytes, out);
                }
            }
            Event::Closed(stream) => self.detach(stream, out),
            Event::FromHub(id, delivery) => self.deliver(id, delivery, out),
            Event::Remember(id, resume) => {
                if let Some(guest) = self.guests.get_mut(&id).filter(|it| it.is_stateless()) {
                    guest.resume = resume.has_state.then_some(resume);
                }
            }
            Event::Ended(id) => self.remove(id, out),
            Event::Retire(server) => {
                self.parameters.remove(&server);
                let theirs = (self.addresses.iter()).filter(|(at, _)| *at.server() == server);
                for id in theirs.map(|(_, id)| *id).collect::<Vec<_>>() {
                    self.close(id, out);
                }
            }
            Event::Timer => self.wake(out),
        }
    }

    /// When the next [`Event::Timer`] is needed.
    pub fn next_deadline(&self) -> Option<Time> {
        Time::earliest([self.heartbeat, self.reviews.next()])
    }

    /// The server of each session and holder.
    pub fn guests(&self) -> impl Iterator<Item = (GuestId, &Name)> {
        self.addresses.iter().map(|(at, id)| (*id, at.server()))
    }

    fn guest(&mut self, id: GuestId) -> &mut Guest {
        self.guests
            .get_mut(&id)
            .expect("a guest leaves the indexes when it is removed")
    }

    fn session(&self, key: SessionKey, server: Name) -> Result<GuestId, Refusal> {
        let found = self.addresses.get(&Address::Session(key, server));
        found.copied().ok_or_else(Refusal::unknown_session)
    }

    fn post(
        &mut self,
        stream: StreamId,
        post: Post,
        out: &mut Vec<Command>,
    ) -> Result<(), Refusal> {
        if let (Sender::Holder(_), Incoming::One(request)) = (&post.sender, &post.body)
            && let Some(known) = self.parameters.get(&post.server)
        {
            classify::check_parameters(known, &post.parameters, request)?;
        }
        let id = match post.sender {
            Sender::Session(key) => self.session(key, post.server)?,
            Sender::New(key) => self.find_or_open(Address::Session(key, post.server), out)?,
            Sender::Holder(name) => self.find_or_open(Address::Holder(name, post.server), out)?,
        };
        self.attach(id, stream, post.accept)
            .take_post(stream, post.body, out);
        Ok(())
    }

    fn deliver(&mut self, id: GuestId, delivery: Delivery, out: &mut Vec<Command>) {
        let Some(guest) = self.guests.get_mut(&id) else {
            return;
        };
        if let Delivery::Reply(request, answer) = &delivery
            && guest.requests.get(request).is_some_and(|it| it.lists_tools)
        {
            let known = self.parameters.entry(guest.address.server().clone());
            known.or_default().learn_page(match answer {
                Answer::Forwarded(reply) => reply.body(),
                Answer::Result(result) => result,
                Answer::Failed(_) => "",
            });
        }
        guest.in_doubt_until.take_if(|until| *until <= self.now);
        guest.deliver(delivery, out);
    }

    fn find_or_open(
        &mut self,
        address: Address,
        out: &mut Vec<Command>,
    ) -> Result<GuestId, Refusal> {
        if let Some(id) = self.addresses.get(&address) {
            return Ok(*id);
        }
        let limit = self.options.max_guests;
        if self.addresses.len() >= limit {
            let why = format!(
                "the limit of {limit} sessions is reached. End some with DELETE, or raise --max-sessions"
            );
            return Err(Refusal::new(503, why));
        }
        let id = GuestId(next(&mut self.last_guest));
        let order = Order::Open(address.server().clone(), self.departed.remove(&address));
        out.push(Command::Hub(id, order));
        self.addresses.insert(address.clone(), id);
        self.guests.insert(id, Guest::new(id, address, self.now));
        Ok(id)
    }

    fn attach(&mut self, id: GuestId, stream: StreamId, accept: Accept) -> &mut Guest {
        self.streams.insert(stream, id);
        self.heartbeat.get_or_insert(self.now + HEARTBEAT);
        let guest = self.guest(id);
        guest.streams.insert(stream, Stream::new(accept));
        guest
    }

    fn detach(&mut self, stream: StreamId, out: &mut Vec<Command>) {
        let Some(id) = self.streams.remove(&stream) else {
            return;
        };
        let now = self.now;
        let guest = self.guest(id);
        guest.lose_stream(stream, now, out);
        guest.last_seen = now;
        if guest.review.is_none() && guest.streams.is_empty() {
            self.review(id, out);
        }
    }

    /// Closes a guest that has been abandoned, or says when to look again.
    fn review(&mut self, id: GuestId, out: &mut Vec<Command>) {
        let (now, idle) = (self.now, self.options.idle);
        let guest = self.guest(id);
        let (is_alone, expiry) = (guest.streams.is_empty(), guest.last_seen + idle);
        // Nobody can come back to a session whose handshake failed or was given up.
        let is_over = is_alone && (expiry <= now || !guest.is_established);
        let next = (is_alone && !is_over).then_some(expiry);
        let old = core::mem::replace(&mut guest.review, next);
        self.reviews.shift(id, old, next);
        if is_over {
            self.close(id, out);
        }
    }

    fn close(&mut self, id: GuestId, out: &mut Vec<Command>) {
        if !self.unlist(id) {
            return;
        }
        out.push(Command::Hub(id, Order::Close));
        // A session's id gets 404 from now on, but a holder's name would work as if nothing had happened.
        if let Some(resume) = self.guest(id).resume.take() {
            if self.departed.len() >= self.options.max_guests {
                self.departed.pop_first();
            }
            self.departed
                .insert(self.guests[&id].address.clone(), resume);
        }
    }

    /// Frees a guest's address, unless it has done so and a successor may have it.
    fn unlist(&mut self, id: GuestId) -> bool {
        let address = &self.guests[&id].address;
        self.addresses.get(address) == Some(&id) && self.addresses.remove(address).is_some()
    }

    fn remove(&mut self, id: GuestId, out: &mut Vec<Command>) {
        if !self.guests.contains_key(&id) {
            return;
        }
        self.unlist(id);
        let mut guest = self.guests.remove(&id).expect("it was there a moment ago");
        self.reviews.shift(id, guest.review, None);
        for stream in guest.streams.keys() {
            self.streams.remove(stream);
        }
        guest.end_streams(out);
    }

    fn wake(&mut self, out: &mut Vec<Command>) {
        let now = self.now;
        while let Some(id) = self.reviews.due(now) {
            self.review(id, out);
        }
        if self.heartbeat.take_if(|at| *at <= now).is_some() && !self.streams.is_empty() {
            self.heartbeat = Some(now + HEARTBEAT);
            for stream in self.streams.sorted_keys() {
                self.guest(self.streams[&stream]).beat(stream, out);
            }
        }
    }
}
