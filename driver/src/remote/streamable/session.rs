//! The session of the handshake era: its id, its own event stream, and its expiry.

use std::time::Duration;

use futures_lite::FutureExt;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use mcpool_core::hub::Event;
use mcpool_core::message::{Incoming, Kind, Message};

use super::call::{Outcome, under_id_of};
use super::mirror::PROTOCOL_VERSION;
use super::{Ending, NOTICE_TIMEOUT, Streamable};
use crate::remote::RemoteError;
use crate::remote::endpoint::{EVENT_STREAM, accepting, has_type};
use crate::remote::events::{Events, Position};

const SESSION_ID: &str = "mcp-session-id";
/// How long the first calls wait for the session's own stream, without which servers drop what
/// they have to say. Some send its headers only with its first event.
const LISTEN_PATIENCE: Duration = Duration::from_millis(500);
/// The most that is added to the pause before that stream is asked for again.
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub(super) struct Session {
    id: Option<HeaderValue>,
    version: Option<HeaderValue>,
    renewals: u64,
}

impl Session {
    pub(super) fn add_headers(&self, headers: &mut HeaderMap) {
        for (name, value) in [(SESSION_ID, &self.id), (PROTOCOL_VERSION, &self.version)] {
            value.clone().map(|value| headers.insert(name, value));
        }
    }

    /// The specification says 404. Servers modelled on the TypeScript examples say 400, and why.
    pub(super) fn is_expired(&self, status: StatusCode, error: &Option<Message>) -> bool {
        let reason = error.as_ref().and_then(|e| e.get_string(&["message"]));
        let reason = reason.unwrap_or_default().to_lowercase();
        // These codes come from a server that has read the request, and a tool may have sessions of
        // its own. So only a reason that begins by blaming the session counts.
        let code = error.as_ref().and_then(|e| e.get(&["code"]));
        let is_about_the_request = matches!(code, Some("-32601" | "-32602"))
            && !reason.split(' ').take(2).any(|word| word == "session");
        self.id.is_some()
            && !is_about_the_request
            && (status == StatusCode::NOT_FOUND
                || status == StatusCode::BAD_REQUEST && reason.contains("session id"))
    }
}

impl Streamable<'_> {
    pub(super) async fn begin_session(&self, initialize: Message) -> Result<(), Ending> {
        let mut session = self.session.lock().await;
        let outcome = self.greet(&initialize, &mut session).await;
        match outcome.map_err(Ending::Lost)? {
            Outcome::Reply(reply, _) => {
                self.initialize.get_or_init(|| initialize);
                self.line.deliver(None, reply);
                Ok(())
            }
            // The router tells a server of the other era by these.
            Outcome::Refused(_, Some(error))
                if matches!(error.get(&["code"]), Some("-32022" | "-32601")) =>
            {
                self.line.deliver(None, under_id_of(&initialize, &error));
                Ok(())
            }
            Outcome::Refused(status, error) => {
                let reason = error.as_ref().and_then(|e| e.get_string(&["message"]));
                let error = match reason {
                    Some(reason) => RemoteError::Refused(reason.into()),
                    None => RemoteError::Status(status),
                };
                Err(match status.as_u16() {
                    400 | 404 | 405 => Ending::Unsupported(initialize, error),
                    _ => Ending::Lost(error),
                })
            }
        }
    }

    /// Sends `initialize`, and notes the new session's id and version.
    async fn greet(
        &self,
        request: &Message,
        session: &mut Session,
    ) -> Result<Outcome, RemoteError> {
        (session.id, session.version) = (None, None);
        let response = self.post(request, session).await?;
        let id = response.headers().get(SESSION_ID);
        session.id = id.filter(|_| response.status().is_success()).cloned();
        let outcome = self.read_reply(request, response, session).await?;
        if let Outcome::Reply(Incoming::One(reply), _) = &outcome {
            let version = reply.get_string(&["protocolVersion"]);
            session.version = version.and_then(|version| HeaderValue::from_str(&version).ok());
        }
        Ok(outcome)
    }

    pub(super) async fn complete_session(&self, initialized: &Message) -> Result<(), RemoteError> {
        let session = self.session.lock().await;
        self.tell(initialized, &session).await?;
        self.listened.send_replace(Some(session.clone()));
        let _ = tokio::time::timeout(LISTEN_PATIENCE, self.listening.notified()).await;
        Ok(())
    }

    /// The session after `expired`. Only the first to ask sets it up.
    pub(super) async fn renew_session(&self, expired: &Session) -> Result<Session, RemoteError> {
        // The listener does the work, since the call that asks may be cancelled half way.
        let mut listened = self.listened.subscribe();
        self.expired.send_if_modified(|latest| {
            let before = *latest;
            *latest = before.max(Some(expired.renewals));
            *latest != before
        });
        let is_newer = |session: &Option<Session>| {
            (session.as_ref()).is_some_and(|session| session.renewals > expired.renewals)
        };
        let renewed = listened.wait_for(is_newer).await.ok();
        renewed
            .and_then(|session| session.clone())
            .ok_or(RemoteError::Protocol("the session has expired"))
    }

    /// Keeps the session's own stream open, and replaces a session that has expired.
    pub(super) async fn keep_session(&self) -> RemoteError {
        let (mut listened, mut expired) = (self.listened.subscribe(), self.expired.subscribe());
        let _ = listened.wait_for(Option::is_some).await;
        loop {
            let session = listened.borrow().clone().unwrap_or_default();
            let reported = async {
                let _ = (expired.wait_for(|latest| *latest >= Some(session.renewals))).await;
                Ok(())
            };
            if let Err(error) = reported.or(self.listen(&session)).await {
                return error;
            }
            match tokio::time::timeout(NOTICE_TIMEOUT, self.replace_session()).await {
                Ok(Ok(())) => {
                    self.line
                        .note("the session had expired, and a new one is set up");
                    self.line.report(Event::Renewed);
                }
                Ok(Err(error)) => return error,
                Err(_) => return RemoteError::Broken("no new session was set up in time".into()),
            }
        }
    }

    async fn replace_session(&self) -> Result<(), RemoteError> {
        let mut session = self.session.lock().await;
        let version = session.version.clone();
        let initialize = self.initialize.get().expect("a session began with it");
        match self.greet(initialize, &mut session).await? {
            Outcome::Reply(Incoming::One(reply), _)
                if reply.kind() == Kind::Success && session.version == version => {}
            _ => {
                return Err(RemoteError::Protocol(
                    "the session expired, and the server did not grant another like it",
                ));
            }
        }
        let initialized = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
        if let Incoming::One(initialized) = Incoming::parse(initialized) {
            self.tell(&initialized, &session).await?;
        }
        session.renewals += 1;
        self.listened.send_replace(Some(session.clone()));
        Ok(())
    }

    /// Reads the session's own stream. It returns when the session or the server is gone.
    async fn listen(&self, session: &Session) -> Result<(), RemoteError> {
        let (mut position, mut was_open, mut backoff) =
            (Position::default(), false, Duration::ZERO);
        loop {
            let opened = self.open_stream(session, position.clone()).await;
            self.listening.notify_one();
            match opened {
                Ok(mut events) => {
                    was_open = true;
                    let since = tokio::time::Instant::now();
                    while let Ok(incoming) = events.next_message().await {
                        self.line.deliver(None, incoming);
                        backoff = Duration::ZERO;
                    }
                    backoff = backoff.saturating_sub(since.elapsed());
                    position = events.into_position();
                }
                Err(error @ RemoteError::Connect { .. }) => return Err(error),
                Err(RemoteError::Status(status)) if matches!(status.as_u16(), 400 | 404) => {
                    // At first this means only that the server has no such stream.
                    if !was_open {
                        return std::future::pending().await;
                    }
                    // A 400 may be about the event that it was asked to resume from.
                    let had_id = position.last_id.take().is_some();
                    if session.id.is_some() && (status == StatusCode::NOT_FOUND || !had_id) {
                        return Ok(());
                    }
                }
                Err(
                    RemoteError::Status(StatusCode::METHOD_NOT_ALLOWED) | RemoteError::Protocol(_),
                ) => {
                    return std::future::pending().await;
                }
                Err(_) => {}
            }
            position.pause().await;
            tokio::time::sleep(backoff).await;
            backoff = (backoff * 2 + LISTEN_PATIENCE).min(LONGEST_BACKOFF);
        }
    }

    /// Opens the session's own stream, or resumes the one that `position` is in.
    pub(super) async fn open_stream(
        &self,
        session: &Session,
        position: Position,
    ) -> Result<Events, RemoteError> {
        let mut headers = accepting(EVENT_STREAM);
        session.add_headers(&mut headers);
        if let Some(Ok(id)) = position.last_id.as_deref().map(HeaderValue::from_bytes) {
            headers.insert("last-event-id", id);
        }
        let endpoint = self.endpoint;
        let response = (endpoint.send(Method::GET, &endpoint.url, headers, None)).await?;
        if !response.status().is_success() {
            return Err(RemoteError::Status(response.status()));
        }
        if !has_type(&response, EVENT_STREAM) {
            return Err(RemoteError::Protocol("the server sent no event stream"));
        }
        let limit = self.line.max_message_bytes();
        Ok(Events::new(response, limit, position))
    }

    /// Lets the server free the session, if there is one. It is free to refuse.
    pub(in crate::remote) async fn end_session(&self) {
        let session = self.session.lock().await;
        if session.id.is_some() {
            let (endpoint, mut headers) = (self.endpoint, HeaderMap::new());
            session.add_headers(&mut headers);
            let _ = (endpoint.send(Method::DELETE, &endpoint.url, headers, None)).await;
        }
    }
}
