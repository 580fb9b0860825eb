//! The HTTP transport of 2024-11-05: one event stream for all that the server says, and a POST
//! for each message to it.

use std::convert::Infallible;

use futures_lite::FutureExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderMap, Method};
use mcpool_core::message::{Incoming, Kind, Message};
use reqwest::Url;

use super::endpoint::{EVENT_STREAM, Endpoint, accepting, has_type};
use super::events::{Events, Position, read_body};
use super::line::Line;
use super::streamable::{no_such_method, refuses_era};
use super::{RemoteError, alongside};

/// Runs until the connection is lost.
///
/// `refused` is an `initialize` that the server did not take as Streamable HTTP, and why. That
/// remains the error unless the server turns out to speak this transport.
pub(super) async fn run(
    endpoint: &Endpoint,
    line: &Line,
    refused: Option<(Message, RemoteError)>,
) -> RemoteError {
    let (initialize, refusal) = refused.unzip();
    let (mut events, url) = match open(endpoint, line).await {
        Ok(opened) => opened,
        Err(error @ RemoteError::NeedsLogin(_)) => return error,
        Err(error) => return refusal.unwrap_or(error),
    };
    let write = async {
        match initialize {
            Some(initialize) => post(endpoint, line, &url, &initialize).await?,
            None => line.link.opened(None),
        }
        write(endpoint, line, &url).await
    };
    let read = async {
        loop {
            line.deliver(None, events.next_message().await?);
        }
    };
    let Err(error) = write.or(read).await;
    error
}

/// Opens the stream, whose first event says where messages go.
async fn open(endpoint: &Endpoint, line: &Line) -> Result<(Events, Url), RemoteError> {
    let request = endpoint.send(Method::GET, &endpoint.url, accepting(EVENT_STREAM), None);
    let response = request.await?;
    if !response.status().is_success() {
        return Err(RemoteError::Status(response.status()));
    }
    let not_sse = RemoteError::Protocol(
        "the server does not speak the SSE transport. Check its URL, or try the transport http",
    );
    if !has_type(&response, EVENT_STREAM) {
        return Err(not_sse);
    }
    let base = response.url().clone();
    let mut events = Events::new(response, line.max_message_bytes(), Position::default());
    let event = events.next().await?;
    let (b"endpoint", Incoming::Invalid(data)) = (&*event.name, event.data) else {
        return Err(not_sse);
    };
    let url = base.join(&String::from_utf8_lossy(&data.bytes));
    let mut url = url.map_err(|_| not_sse)?;
    if url.origin() != endpoint.url.origin() {
        return Err(RemoteError::Protocol(
            "the server wants its messages sent to another origin, which gets no credentials. \
             Give a URL of that origin",
        ));
    }
    // Neither can fail on an address that has a host.
    let _ = url.set_username(endpoint.url.username());
    let _ = url.set_password(endpoint.url.password());
    Ok((events, url))
}

async fn write(endpoint: &Endpoint, line: &Line, url: &Url) -> Result<Infallible, RemoteError> {
    let mut posts = FuturesUnordered::new();
    loop {
        let message = alongside(&mut posts, line.next()).await?;
        // Requests go side by side. Anything else is taken before what follows it is sent.
        if message.kind() == Kind::Request {
            line.sent(&message);
            posts.push(async move { post(endpoint, line, url, &message).await });
        } else {
            alongside(&mut posts, post(endpoint, line, url, &message)).await??;
            line.sent(&message);
        }
    }
}

/// An error means that the whole connection is of no use.
async fn post(
    endpoint: &Endpoint,
    line: &Line,
    url: &Url,
    message: &Message,
) -> Result<(), RemoteError> {
    let body = Some(message.text().as_bytes().clone());
    let error = match endpoint
        .send(Method::POST, url, HeaderMap::new(), body)
        .await
    {
        Ok(response) if response.status().is_success() => {
            // Read only so that the connection can be used again.
            let _ = read_body(response, 0).await;
            return Ok(());
        }
        Ok(response) => RemoteError::Status(response.status()),
        Err(error) => error,
    };
    match &error {
        RemoteError::Connect { .. } => return Err(error),
        RemoteError::Status(status) if matches!(status.as_u16(), 404 | 410) => return Err(error),
        _ if message.method() == "initialize" => return Err(error),
        RemoteError::Status(status) if refuses_era(message, *status) => {
            line.deliver(None, no_such_method(message));
        }
        _ => line.fail(message, &error),
    }
    Ok(())
}
