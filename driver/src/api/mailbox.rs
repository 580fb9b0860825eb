//! Where the engine leaves what is meant for one lease.

use std::future::poll_fn;
use std::mem::take;
use std::sync::{Arc, Mutex, Weak};
use std::task::{self, Poll, Waker};

use async_channel::Sender;
use foldhash::HashMap;
use mcpool_core::ClientId;
use mcpool_core::message::{Answer, Delivery, Frame, Incoming, Message};

use super::asks::{Asks, Handlers};
use super::events::{CAPACITY, Subscribers};
use super::pool::Context;
use super::{AcquireError, CallError, Events, Notification, SessionView};
use crate::engine::Port;
use crate::lock;

/// Begins the progress token of a followed call, and sets it apart from a raw caller's own.
pub(super) const TOKEN_PREFIX: &str = "mcpool-call-";

pub(super) struct Mailbox {
    pub(super) context: Arc<Context>,
    pub(super) client: ClientId,
    /// The engine locks this, so nothing that holds it may use the engine.
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    is_granted: bool,
    /// Why the lease ended.
    ended: Option<Box<CallError>>,
    /// `None` for the default, which most leases have.
    view: Option<Box<SessionView>>,
    /// `None` until the lease is first waited on, called or listened to.
    traffic: Option<Box<Traffic>>,
}

#[derive(Default)]
struct Traffic {
    acquirers: Vec<Waker>,
    last_call: u64,
    calls: HashMap<u64, Slot>,
    subscribers: Subscribers<Notification>,
}

/// Where a call's answer goes.
pub(super) enum Slot {
    Awaited(Waker),
    Answered(Answer),
    /// Its progress goes there too, in order.
    #[cfg_attr(not(feature = "rmcp"), expect(dead_code))]
    Followed(Sender<(u64, Update)>),
}

/// News of a followed call.
#[cfg_attr(not(feature = "rmcp"), expect(dead_code))]
pub(super) enum Update {
    Progress(Message),
    Done(Answer),
}

impl Mailbox {
    pub(super) fn new(context: Arc<Context>, client: ClientId, view: SessionView) -> Self {
        Self {
            context,
            client,
            contents: Mutex::new(Contents {
                view: boxed(view),
                ..Contents::default()
            }),
        }
    }

    /// The outcome of the acquire, or `None` if the lease was released.
    pub(super) async fn granted(&self) -> Option<Result<(), AcquireError>> {
        poll_fn(|context| {
            let (mut contents, waker) = (lock(&self.contents), context.waker());
            match contents.ended.as_deref() {
                Some(CallError::Unavailable(error)) => Poll::Ready(Some(Err(error.clone()))),
                Some(_) => Poll::Ready(None),
                None if contents.is_granted => Poll::Ready(Some(Ok(()))),
                None => {
                    if !contents
                        .traffic()
                        .acquirers
                        .iter()
                        .any(|it| it.will_wake(waker))
                    {
                        contents.traffic().acquirers.push(waker.clone());
                    }
                    Poll::Pending
                }
            }
        })
        .await
    }

    pub(super) fn is_active(&self) -> bool {
        let contents = lock(&self.contents);
        contents.is_granted && contents.ended.is_none()
    }

    pub(super) fn view(&self) -> SessionView {
        lock(&self.contents)
            .view
            .as_deref()
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn set_view(&self, view: SessionView) {
        lock(&self.contents).view = boxed(view);
    }

    pub(super) fn subscribe(&self) -> Events<Notification> {
        let mut contents = lock(&self.contents);
        match contents.ended {
            None => contents.traffic().subscribers.subscribe(),
            Some(_) => Subscribers::default().subscribe(),
        }
    }

    /// Gives a new call its id.
    pub(super) fn add_call(&self, slot: Slot) -> Result<u64, CallError> {
        let mut contents = lock(&self.contents);
        if let Some(error) = &contents.ended {
            return Err(CallError::clone(error));
        }
        let traffic = contents.traffic();
        traffic.last_call += 1;
        traffic.calls.insert(traffic.last_call, slot);
        Ok(traffic.last_call)
    }

    pub(super) fn poll_answer(&self, id: u64, context: &task::Context<'_>) -> Poll<Answer> {
        let mut contents = lock(&self.contents);
        if let Some(Slot::Awaited(waker)) = contents.traffic().calls.get_mut(&id) {
            waker.clone_from(context.waker());
            return Poll::Pending;
        }
        match contents.traffic().calls.remove(&id) {
            Some(Slot::Answered(answer)) => Poll::Ready(answer),
            _ => unreachable!("an awaited call keeps its slot until it takes the answer"),
        }
    }

    /// Says whether the call still had no answer.
    pub(super) fn forget_call(&self, id: u64) -> bool {
        let slot = lock(&self.contents).traffic().calls.remove(&id);
        matches!(slot, Some(Slot::Awaited(_) | Slot::Followed(_)))
    }

    /// Fails all that waits. Says whether the lease had not ended before.
    pub(super) fn end(&self, error: CallError) -> bool {
        let mut contents = lock(&self.contents);
        if contents.ended.is_some() {
            return false;
        }
        contents.ended = Some(Box::new(error.clone()));
        let mut wakers = Vec::new();
        if let Some(traffic) = &mut contents.traffic {
            wakers = take(&mut traffic.acquirers);
            for id in traffic.calls.keys().copied().collect::<Vec<_>>() {
                wakers.extend(traffic.answer(id, Answer::Failed(error.clone())));
            }
            traffic.subscribers = Subscribers::default();
        }
        drop(contents);
        wakers.into_iter().for_each(Waker::wake);
        true
    }
}

impl Contents {
    fn traffic(&mut self) -> &mut Traffic {
        self.traffic.get_or_insert_default()
    }
}

impl Traffic {
    /// Returns whom to wake once the lock is released.
    fn answer(&mut self, id: u64, answer: Answer) -> Option<Waker> {
        let slot = self.calls.get_mut(&id)?;
        match slot {
            Slot::Awaited(waker) => {
                let waker = std::mem::replace(waker, Waker::noop().clone());
                *slot = Slot::Answered(answer);
                return Some(waker);
            }
            Slot::Answered(_) => {}
            Slot::Followed(follower) => {
                // The follower may have gone.
                let _ = follower.try_send((id, Update::Done(answer)));
                self.calls.remove(&id);
            }
        }
        None
    }

    fn notify(&mut self, notice: Message) {
        let token = (notice.method() == "notifications/progress")
            .then(|| notice.get_string(&["progressToken"]))
            .flatten();
        let Some(id) = token.and_then(|token| token.strip_prefix(TOKEN_PREFIX)?.parse().ok())
        else {
            return self.subscribers.send(&Notification(notice));
        };
        if let Some(Slot::Followed(follower)) = self.calls.get(&id)
            && follower.len() < CAPACITY
        {
            let _ = follower.try_send((id, Update::Progress(notice)));
        }
    }
}

/// The engine's end of a mailbox. It owns nothing of the host's, whose drop could use the engine.
pub(super) struct LeasePort {
    mailbox: Arc<Mailbox>,
    asks: Asks,
}

impl LeasePort {
    pub(super) fn new(mailbox: Arc<Mailbox>, handlers: Weak<Handlers>) -> Self {
        let asks = Asks::new(handlers);
        Self { mailbox, asks }
    }
}

impl Port for LeasePort {
    fn deliver(&mut self, delivery: Delivery) {
        let contents = &self.mailbox.contents;
        match delivery {
            Delivery::Reply(id, answer) => {
                let waker = id
                    .issued()
                    .and_then(|id| lock(contents).traffic().answer(id, answer));
                waker.into_iter().for_each(Waker::wake);
            }
            Delivery::Request(_, frame) => {
                self.asks
                    .begin(&self.mailbox.context, self.mailbox.client, parse(&frame))
            }
            Delivery::Notice(frame) => {
                let notice = parse(&frame);
                match notice.cancels() {
                    Some(id) => self.asks.cancel(&id),
                    None => lock(contents).traffic().notify(notice),
                }
            }
            Delivery::Batch(_) => unreachable!("a lease sends no batches"),
        }
    }

    fn ready(&mut self) {
        let mut contents = lock(&self.mailbox.contents);
        contents.is_granted = true;
        let acquirers = contents
            .traffic
            .as_mut()
            .map(|traffic| take(&mut traffic.acquirers));
        drop(contents);
        acquirers.into_iter().flatten().for_each(Waker::wake);
    }

    fn end(self: Box<Self>, error: AcquireError) {
        self.mailbox.end(CallError::Unavailable(error));
    }
}

impl Drop for LeasePort {
    /// The lease has ended already, unless the whole engine is being dropped.
    fn drop(&mut self) {
        self.mailbox
            .end(CallError::Unavailable(AcquireError::Draining));
    }
}

fn boxed(view: SessionView) -> Option<Box<SessionView>> {
    (view != SessionView::default()).then(|| Box::new(view))
}

fn parse(frame: &Frame) -> Message {
    match Incoming::parse(frame.render()) {
        Incoming::One(message) => message,
        _ => unreachable!("the hub delivers only valid messages"),
    }
}
