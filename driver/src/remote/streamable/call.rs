//! One POST, from its request to its reply.

use std::time::Duration;

use http::{Method, StatusCode};
use mcpool_core::CallError;
use mcpool_core::message::{Answer, Frame, Incoming, Kind, Message};
use reqwest::Response;

use super::session::Session;
use super::{Failure, Streamable, mirror};
use crate::lock;
use crate::remote::RemoteError;
use crate::remote::endpoint::{EVENT_STREAM, accepting, has_type};
use crate::remote::events::{Events, Position, read_body};
use crate::remote::line::call_of;

/// How long a stream may stay open after its reply. If it ends, its connection can be used again.
const LINGER: Duration = Duration::from_secs(1);
/// The limit on the pages of tools that are read to learn their headers.
const MAX_PAGES: usize = 100;
const HEADER_MISMATCH: &str = "-32020";

/// What came of a request.
pub(super) enum Outcome {
    /// Its reply, and the stream that this came on.
    Reply(Incoming, Option<Box<Events>>),
    /// A status that is no success, and the JSON-RPC error in the body.
    Refused(StatusCode, Option<Message>),
}

impl Streamable<'_> {
    pub(super) async fn call(&self, request: &Message) -> Result<(), Failure> {
        let is_stateless = mirror::version(request).is_some();
        let outcome = match is_stateless {
            true => self.call_stateless(request).await,
            false => Ok(self.call_in_session(request).await?),
        };
        let (mut reply, events) = match outcome {
            Ok(Outcome::Reply(reply, events)) => (reply, events),
            Ok(Outcome::Refused(status, Some(error)))
                if self.line.has_heard() || status.is_success() || refuses_era(request, status) =>
            {
                (under_id_of(request, &error), None)
            }
            Ok(Outcome::Refused(status, None)) if refuses_era(request, status) => {
                (no_such_method(request), None)
            }
            Ok(Outcome::Refused(status, _)) => {
                return Err(self.failure(RemoteError::Status(status)));
            }
            Err(error) => return Err(self.failure(error)),
        };
        if is_stateless && request.method() == "tools/list" {
            reply = self.learn_tools(reply);
        }
        self.line.deliver(call_of(request), reply);
        if let Some(mut events) = events {
            let rest = async {
                while let Ok(incoming) = events.next_message().await {
                    self.line.deliver(call_of(request), incoming);
                }
            };
            let _ = tokio::time::timeout(LINGER, rest).await;
        }
        Ok(())
    }

    /// A failure of the first request is a failed start, and says nothing about the server's era.
    fn failure(&self, error: RemoteError) -> Failure {
        match self.line.has_heard() {
            true => error.into(),
            false => Failure::Whole(error),
        }
    }

    /// A request that meets an expired session has had no effect, and goes to the next one.
    async fn call_in_session(&self, request: &Message) -> Result<Outcome, Failure> {
        let session = self.session.lock().await.clone();
        let outcome = self.ask(request, &session).await?;
        if !matches!(&outcome, Outcome::Refused(status, error) if session.is_expired(*status, error))
        {
            return Ok(outcome);
        }
        let session = self.renew_session(&session).await.map_err(Failure::Whole)?;
        Ok(self.ask(request, &session).await?)
    }

    /// A call that lacks its tool's headers has had no effect either, and is sent again with them.
    async fn call_stateless(&self, request: &Message) -> Result<Outcome, RemoteError> {
        let none = Session::default();
        let outcome = self.ask(request, &none).await?;
        let is_mismatch = matches!(&outcome, Outcome::Refused(_, Some(error))
            if error.get(&["code"]) == Some(HEADER_MISMATCH));
        if !is_mismatch || request.method() != "tools/call" {
            return Ok(outcome);
        }
        let mut cursor = None;
        for _ in 0..MAX_PAGES {
            let Some(list) = mirror::list_request(request, cursor.as_deref()) else {
                return Ok(outcome);
            };
            let Outcome::Reply(Incoming::One(page), _) = self.ask(&list, &none).await? else {
                return Ok(outcome);
            };
            cursor = page.get_string(&["nextCursor"]).map(String::from);
            self.learn_tools(Incoming::One(page));
            if cursor.is_none() {
                break;
            }
        }
        self.ask(request, &none).await
    }

    fn learn_tools(&self, reply: Incoming) -> Incoming {
        let Incoming::One(page) = &reply else {
            return reply;
        };
        let (edited, warnings) = lock(&self.mirror).learn(page);
        warnings.iter().for_each(|text| self.line.note(text));
        edited.map_or(reply, Incoming::parse)
    }

    async fn ask(&self, request: &Message, session: &Session) -> Result<Outcome, RemoteError> {
        let response = self.post(request, session).await?;
        self.read_reply(request, response, session).await
    }

    /// Posts a message that gets no reply.
    pub(super) async fn tell(
        &self,
        message: &Message,
        session: &Session,
    ) -> Result<(), RemoteError> {
        let status = self.post(message, session).await?.status();
        status
            .is_success()
            .then_some(())
            .ok_or(RemoteError::Status(status))
    }

    pub(super) async fn post(
        &self,
        message: &Message,
        session: &Session,
    ) -> Result<Response, RemoteError> {
        let mut headers = accepting("application/json, text/event-stream");
        match mirror::version(message) {
            Some(version) => lock(&self.mirror).add_headers(message, &version, &mut headers),
            None => session.add_headers(&mut headers),
        }
        let (endpoint, body) = (self.endpoint, message.text().as_bytes().clone());
        (endpoint.send(Method::POST, &endpoint.url, headers, Some(body))).await
    }

    /// Passes on whatever comes before the reply.
    pub(super) async fn read_reply(
        &self,
        request: &Message,
        response: Response,
        session: &Session,
    ) -> Result<Outcome, RemoteError> {
        let (status, limit) = (response.status(), self.line.max_message_bytes());
        if !status.is_success() {
            let error = match read_body(response, limit).await {
                Ok(Some(Incoming::One(body))) if body.kind() == Kind::Failure => Some(body),
                _ => None,
            };
            return Ok(Outcome::Refused(status, error));
        }
        if !has_type(&response, EVENT_STREAM) {
            return match read_body(response, limit).await? {
                Some(body) if answers(&body, request) => Ok(Outcome::Reply(body, None)),
                Some(Incoming::One(error)) if error.kind() == Kind::Failure => {
                    Ok(Outcome::Refused(status, Some(error)))
                }
                _ if request.method() == "server/discover" => {
                    Ok(Outcome::Reply(no_such_method(request), None))
                }
                _ => Err(RemoteError::Protocol(
                    "the server's answer holds no JSON-RPC reply. Check its URL and its transport",
                )),
            };
        }
        let mut events = Events::new(response, limit, Position::default());
        loop {
            match events.next_message().await {
                Ok(incoming) if answers(&incoming, request) => {
                    return Ok(Outcome::Reply(incoming, Some(Box::new(events))));
                }
                Ok(incoming) => self.line.deliver(call_of(request), incoming),
                Err(error) => {
                    let position = events.into_position();
                    if position.last_id.is_none() || mirror::version(request).is_some() {
                        return Err(error);
                    }
                    position.pause().await;
                    // Whatever stops the resumption, the call itself may have run.
                    events = self.open_stream(session, position).await.or(Err(error))?;
                }
            }
        }
    }
}

/// Whether `status` says that the server lacks the stateless era, and not that it wants
/// credentials or patience.
pub(in crate::remote) fn refuses_era(request: &Message, status: StatusCode) -> bool {
    request.method() == "server/discover"
        && status.is_client_error()
        && !matches!(status.as_u16(), 401 | 407 | 408 | 429)
}

pub(in crate::remote) fn no_such_method(request: &Message) -> Incoming {
    let answer = Answer::Failed(CallError::MethodNotFound("server/discover"));
    Incoming::parse(Frame::reply(&request.id(), &answer).render())
}

/// A server that refuses a POST may not have read its id, or may make one up.
pub(super) fn under_id_of(request: &Message, error: &Message) -> Incoming {
    let id = request.id();
    if error.id() == id {
        return Incoming::One(error.clone());
    }
    let (id, error) = (id.as_json(), error.body());
    Incoming::parse(format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#))
}

fn answers(incoming: &Incoming, request: &Message) -> bool {
    let wanted = request.id();
    let is_wanted = |id: &mcpool_core::message::RawId| {
        *id == wanted || (id.issued()).is_some_and(|id| Some(id) == wanted.issued())
    };
    let is_reply = |message: &Message| {
        matches!(message.kind(), Kind::Success | Kind::Failure) && is_wanted(&message.id())
    };
    match incoming {
        Incoming::One(message) => is_reply(message),
        Incoming::Batch(members) => members.iter().flatten().any(is_reply),
        Incoming::Invalid(invalid) => {
            invalid.is_reply && invalid.id.as_ref().is_some_and(is_wanted)
        }
    }
}
