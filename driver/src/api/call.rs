//! A request on a lease, from its bytes to those of its result.

use std::future::poll_fn;
use std::ops::Deref;
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, mem};

use mcpool_core::ServerError;
use mcpool_core::hub::Event;
use mcpool_core::message::{Answer, Incoming, Kind, Message, Text};

use super::mailbox::Slot;
use super::{CallError, Lease};

const INTERNAL_ERROR: i32 = -32603;

/// One JSON value, exactly as the server wrote it. Cloning it copies nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawJson(pub(super) Text);

impl Deref for RawJson {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RawJson {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self)
    }
}

impl Lease {
    /// Sends any request, with `params` as a JSON object, and returns its `result`.
    ///
    /// Both keep their exact bytes. The lease's filter and the config's `timeout` apply, and
    /// dropping the future cancels the call. If `params` has a progress token, its notices go to
    /// [`notifications`](Self::notifications).
    pub async fn call_raw(&self, method: &str, params: &str) -> Result<RawJson, CallError> {
        let call = Call::new(self, Slot::Awaited(Waker::noop().clone()))?;
        self.send_request(call.id, method, params)?;
        let answer = poll_fn(|context| self.mailbox().poll_answer(call.id, context)).await;
        // It borrows the lease and owns nothing, and there is no longer anything to cancel.
        mem::forget(call);
        self.result_of(answer)
    }

    pub(super) fn send_request(
        &self,
        id: u64,
        method: &str,
        params: &str,
    ) -> Result<(), CallError> {
        let (size, limit) = (
            method.len() + params.len(),
            self.mailbox().context.max_message_bytes,
        );
        if size > limit {
            return Err(CallError::TooLarge { size, limit });
        }
        let request =
            Message::request(&id.into(), method, Some(params)).map_err(|invalid| invalid.error)?;
        if request.body().len() != params.trim_ascii().len() {
            return Err(CallError::InvalidRequest("params must be one JSON value"));
        }
        self.send(Incoming::One(request));
        Ok(())
    }

    pub(super) fn send(&self, message: Incoming) {
        let engine = &self.mailbox().context.engine;
        engine.step(Event::FromClient(self.client(), message));
    }

    /// Cancels a call, unless it has been answered.
    pub(super) fn cancel(&self, id: u64) {
        if self.mailbox().forget_call(id) {
            self.send(Incoming::parse(format!(
                r#"{{"jsonrpc":"2.0","method":"notifications/cancelled","params":{{"requestId":{id}}}}}"#
            )));
        }
    }

    pub(super) fn result_of(&self, answer: Answer) -> Result<RawJson, CallError> {
        match answer {
            Answer::Result(result) => Ok(RawJson(result)),
            Answer::Forwarded(reply) if reply.kind() == Kind::Success => {
                Ok(RawJson(reply.text().slice_ref(reply.body())))
            }
            Answer::Forwarded(reply) => Err(CallError::Server(Arc::new(ServerError {
                server: self.name().into(),
                code: reply
                    .get(&["code"])
                    .and_then(|code| code.parse().ok())
                    .unwrap_or(INTERNAL_ERROR),
                message: reply
                    .get_string(&["message"])
                    .unwrap_or(reply.body().into())
                    .into_owned(),
                data: reply.get(&["data"]).map(Into::into),
            }))),
            Answer::Failed(error) => Err(error),
        }
    }
}

/// An open call, cancelled on drop.
pub(super) struct Call<'a> {
    lease: &'a Lease,
    pub(super) id: u64,
}

impl<'a> Call<'a> {
    pub(super) fn new(lease: &'a Lease, slot: Slot) -> Result<Self, CallError> {
        let id = lease.mailbox().add_call(slot)?;
        Ok(Self { lease, id })
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        self.lease.cancel(self.id);
    }
}
