//! `/mcp/NAME`: turns an HTTP request into an event of the front.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use mcpool_core::front::{
    Accept, Class, Event, Headers, Post, Refusal, Sender, SessionKey, classify,
};
use mcpool_core::message::mirror::PARAMETER_PREFIX;
use mcpool_core::{CallError, Name};

use super::body::{self, EVENTS, JSON, Reply};
use super::connection::Connection;
use super::routes::{Request, wrong_method};
use super::{Site, token};

static SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
static VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
static METHOD: HeaderName = HeaderName::from_static("mcp-method");
static NAME: HeaderName = HeaderName::from_static("mcp-name");
static HOLDER: HeaderName = HeaderName::from_static("mcpool-client");

const MAX_HOLDER_BYTES: usize = 256;

pub async fn answer(
    site: &Site,
    connection: &Arc<Connection>,
    server: Name,
    request: Request,
) -> Result<Reply, Refusal> {
    if request.method() == Method::POST {
        return post(site, connection, server, request).await;
    }
    site.board.catalog().find(&server)?;
    let headers = request.headers();
    let event = match *request.method() {
        _ if !headers.contains_key(&SESSION) => return Ok(wrong_method("POST")),
        Method::GET if accepted(headers)? == Accept::Json => {
            return Err(Refusal::new(406, format!("a GET must accept {EVENTS}")));
        }
        Method::GET => Event::Get,
        Method::DELETE => Event::Delete,
        _ => return Ok(wrong_method("POST, GET, DELETE")),
    };
    let key = session(headers)?;
    let exchange = site.board.begin(|stream| event(stream, server, key));
    Ok(body::relay(exchange, connection.busy()).await)
}

async fn post(
    site: &Site,
    connection: &Arc<Connection>,
    server: Name,
    request: Request,
) -> Result<Reply, Refusal> {
    let (head, content) = request.into_parts();
    let headers = head.headers;
    let content = read(site, content).await?;
    if !text(&headers, &CONTENT_TYPE).is_some_and(|it| media_type(it).eq_ignore_ascii_case(JSON)) {
        return Err(Refusal::new(
            415,
            format!("the Content-Type must be {JSON}"),
        ));
    }
    let accept = accepted(&headers)?;
    let body = mcpool_driver::io::parse(content.into()).await;
    let mirrored = Headers {
        has_session: headers.contains_key(&SESSION),
        version: text(&headers, &VERSION),
        method: text(&headers, &METHOD),
        name: text(&headers, &NAME),
    };
    let class = classify(mirrored, &body);
    let is_private = {
        let mut catalog = site.board.catalog();
        if class == Ok(Class::Initialize) || catalog.find(&server).is_err() {
            catalog.refresh(&server);
        }
        catalog.find(&server)?.sharing.private
    };
    let mut new_key = None;
    let sender = match class? {
        Class::Initialize => Sender::New(*new_key.insert(SessionKey(token::random()))),
        Class::Session => Sender::Session(session(&headers)?),
        Class::Stateless => Sender::Holder(holder(&headers, is_private)?),
        Class::Stray => return Ok(body::empty(202)),
    };
    let parameters = (headers.iter())
        .filter(|(name, _)| name.as_str().starts_with(PARAMETER_PREFIX))
        .map(|(name, value)| (name.to_string(), value.to_str().unwrap_or_default().into()))
        .collect();
    // They point into hyper's read buffer, which it can use again once they are gone.
    drop((headers, head.uri));
    let post = Post {
        server,
        sender,
        accept,
        parameters,
        body,
    };
    let exchange = site.board.begin(|stream| Event::Post(stream, post));
    let mut reply = body::relay(exchange, connection.busy()).await;
    if let Some(SessionKey(key)) = new_key.filter(|_| reply.status().is_success()) {
        let key = HeaderValue::try_from(format!("{key:032x}")).expect("hex is a valid value");
        reply.headers_mut().insert(&SESSION, key);
    }
    Ok(reply)
}

/// A body that comes in one piece is not copied.
async fn read(site: &Site, mut content: Incoming) -> Result<Bytes, Refusal> {
    let limit = site.board.engine.max_message_bytes();
    let mut whole = Vec::new();
    loop {
        let promised = usize::try_from(content.size_hint().lower()).unwrap_or(usize::MAX);
        let size = whole.len().saturating_add(promised);
        if size > limit {
            // Most clients read the response only when they have sent everything.
            let discard = async move { while let Some(Ok(_)) = content.frame().await {} };
            site.board.engine.runtime().spawn(Box::pin(discard));
            return Err(Refusal::of(413, &CallError::TooLarge { size, limit }));
        }
        let Some(frame) = content.frame().await else {
            return Ok(whole.into());
        };
        let broken = |error| Refusal::new(400, format!("the body cannot be read: {error}"));
        let piece = frame.map_err(broken)?.into_data().unwrap_or_default();
        if whole.is_empty() && content.is_end_stream() && piece.len() <= limit {
            return Ok(piece);
        }
        whole.reserve(promised);
        whole.extend_from_slice(&piece);
    }
}

/// A header that is repeated, or is not ASCII, is empty, and so matches nothing.
fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    let value = values.next()?.to_str().ok();
    Some(
        value
            .filter(|_| values.next().is_none())
            .unwrap_or_default(),
    )
}

fn media_type(value: &str) -> &str {
    value.split(';').next().unwrap_or_default().trim_ascii()
}

fn accepted(headers: &HeaderMap) -> Result<Accept, Refusal> {
    let (mut json, mut events) = (false, false);
    let values = headers.get_all(ACCEPT).iter().flat_map(HeaderValue::to_str);
    for offer in values.flat_map(|value| value.split(',')).map(media_type) {
        let is_any_of = |types: [&str; 3]| types.iter().any(|it| it.eq_ignore_ascii_case(offer));
        json |= is_any_of([JSON, "application/*", "*/*"]);
        events |= is_any_of([EVENTS, "text/*", "*/*"]);
    }
    match (json, events) {
        (true, false) => Ok(Accept::Json),
        (false, true) => Ok(Accept::Events),
        (false, false) if headers.contains_key(ACCEPT) => Err(Refusal::new(
            406,
            format!("the Accept header must list {JSON} and {EVENTS}"),
        )),
        _ => Ok(Accept::Either),
    }
}

fn session(headers: &HeaderMap) -> Result<SessionKey, Refusal> {
    let key = text(headers, &SESSION).and_then(|key| u128::from_str_radix(key, 16).ok());
    key.map(SessionKey).ok_or_else(Refusal::unknown_session)
}

fn holder(headers: &HeaderMap, is_private: bool) -> Result<Name, Refusal> {
    match text(headers, &HOLDER) {
        Some(name) if (1..=MAX_HOLDER_BYTES).contains(&name.len()) => Ok(name.into()),
        Some(_) => Err(Refusal::new(
            400,
            format!("the header Mcpool-Client must have 1 to {MAX_HOLDER_BYTES} ASCII characters"),
        )),
        None if is_private => Err(Refusal::new(
            400,
            "this server keeps a process for each conversation, and this protocol version has no \
             sessions. Send the header Mcpool-Client, with a value of the conversation's own",
        )),
        None => Ok(Name::default()),
    }
}
