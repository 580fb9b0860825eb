//! When a client leaves one process for another, or makes one its own.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::seating::Seat;
use super::{Command, Hub};
use crate::pool::{self};
use crate::router::{self};
use crate::{ClientId, Roots};

impl Hub {
    /// Makes the client's seat a former one, and packs what it had set up there.
    pub(super) fn stand_up(&mut self, id: ClientId) {
        if let Some(seat) = self.client(id).seat.take() {
            let interests = self.upstream(seat.entry).router.interests(id);
            let client = self.client(id);
            client.luggage = Some(Box::new(interests));
            client.former.push(seat);
        }
    }

    /// Only calls that are at the server stay behind.
    fn move_away(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if let Some(seat) = self.client(id).seat {
            self.route(seat.entry, router::Event::Withdraw(id), out);
        }
        self.stand_up(id);
    }

    /// A former seat is kept until there is a new one, so that a hosted client always has lists.
    pub(super) fn leave_former_seats(&mut self, id: ClientId, out: &mut Vec<Command>) {
        let client = self.client(id);
        if client.acquiring.is_some() {
            return;
        }
        for seat in client.former.clone() {
            if !self.upstream(seat.entry).router.is_needed_by(id) {
                self.vacate(id, seat, None, out);
            }
        }
    }

    /// A server that asks is not shared. Its only caller so far keeps it, and any other moves.
    pub(super) fn seat_for_call(&mut self, id: ClientId, out: &mut Vec<Command>) -> Option<Seat> {
        let client = &self.clients[&id];
        let seat = client.seat?;
        let upstream = &self.upstreams[&seat.entry];
        let may_share = self.may_share(upstream.key, client.sharing);
        if seat.is_private || may_share && upstream.owner.is_none() {
            return Some(seat);
        }
        if upstream.owner.is_none()
            && upstream.insisting == 0
            && upstream.router.is_used_only_by(id)
        {
            self.claim(id, out);
        } else {
            self.move_away(id, out);
        }
        self.clients[&id].seat
    }

    /// Makes the client's entry its own. Others leave, or they would list what it sets up there.
    fn claim(&mut self, id: ClientId, out: &mut Vec<Command>) {
        if let Some(seat) = &mut self.client(id).seat {
            seat.is_private = true;
            let entry = seat.entry;
            self.upstream(entry).owner = Some(id);
            self.for_pool.push_back(pool::Event::Retire(entry));
            for other in self.upstream(entry).router.clients() {
                if other != id
                    && self
                        .client(other)
                        .seat
                        .is_some_and(|seat| seat.entry == entry)
                {
                    self.unseat(other, out);
                }
            }
        }
    }

    /// The client gets its next process when it next needs one.
    fn unseat(&mut self, id: ClientId, out: &mut Vec<Command>) {
        self.move_away(id, out);
        let client = &self.clients[&id];
        if client.relay.is_none()
            || client
                .luggage
                .as_ref()
                .is_some_and(|it| it.has_subscriptions())
        {
            self.acquire(id, out);
        }
        self.to_advance.push_back(id);
    }

    pub(super) fn set_roots(&mut self, id: ClientId, roots: Roots, out: &mut Vec<Command>) {
        let Some(client) = self.clients.get(&id) else {
            return;
        };
        let key = self.keys.get(client.key);
        let is_settled = matches!(roots, Roots::Known(_) | Roots::Unavailable);
        if !is_settled || key.profile.roots == roots || key.profile.roots == Roots::Undeclared {
            return;
        }
        let (key, seat) = (key.with_roots(roots), client.seat);
        let key = self.change_key(id, key);
        match seat {
            // The process may ignore the news, so nobody else may join it under either key.
            Some(seat)
                if seat.is_private
                    || self.pool.lease_count(seat.entry) == 1
                        && self.upstreams[&seat.entry].owner.is_none() =>
            {
                self.claim(id, out);
                self.rekey(seat.entry, key, out);
            }
            _ => {
                self.move_away(id, out);
                self.client(id)
                    .acquiring
                    .take()
                    .into_iter()
                    .for_each(|lease| self.release(lease, true));
                self.acquire(id, out);
            }
        }
    }
}
