//! WebSocket: one message in each frame, under the subprotocol `mcp`.

use std::convert::Infallible;

use futures_lite::FutureExt;
use futures_util::{SinkExt, StreamExt};
use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_PROTOCOL,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::{HeaderValue, Method, StatusCode};
use reqwest::Upgraded;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::CapacityError;
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message as Frame};

use super::RemoteError;
use super::endpoint::Endpoint;
use super::events::read_bytes;
use super::line::Line;

/// A message over the limit fails only its own call, unless it is over by more than this. Such a
/// one cannot be skipped without being kept, and ends the connection.
const TOLERANCE: usize = 64 << 20;
const READ_BUFFER: usize = 16 << 10;

/// Runs until the connection is closed or lost.
pub(super) async fn run(endpoint: &Endpoint, line: &Line) {
    let limit = line.max_message_bytes();
    let opened = async { Some(open(endpoint, limit).await) };
    let closed = async {
        line.link.closed().await;
        None
    };
    let (mut sink, mut source) = match opened.or(closed).await {
        Some(Ok(socket)) => socket.split(),
        Some(Err(error)) => return line.lost(&error),
        None => return,
    };
    let login = endpoint.login().await;
    line.link.opened(None);
    let broken = |error| RemoteError::Broken(describe(&error, limit));
    let write = async {
        loop {
            let message = line.next().await;
            // Only the upgrade carried a token, so the socket would go on acting for the old login.
            if endpoint.login().await != login {
                return Err(RemoteError::Protocol("its login has changed"));
            }
            sink.send(Frame::text(&**message.text()))
                .await
                .map_err(broken)?;
            line.sent(&message);
        }
    };
    let read = async {
        loop {
            let frame = source.next().await.unwrap_or(Err(Error::ConnectionClosed));
            match frame.map_err(broken)? {
                Frame::Close(Some(why)) => {
                    return Err(RemoteError::Broken(format!("the server closed it: {why}")));
                }
                frame @ (Frame::Text(_) | Frame::Binary(_)) => {
                    if let Some(incoming) = read_bytes(&frame.into_data(), limit).await {
                        line.deliver(None, incoming);
                    }
                }
                _ => {}
            }
        }
    };
    let serve = async {
        let Err::<Infallible, _>(error) = write.or(read).await;
        line.lost(&error);
    };
    line.link.closed().or(serve).await;
    // The server may have gone already.
    let _ = sink.close().await;
}

/// Upgrades an ordinary request, so that proxies, certificates and tokens work as they do for HTTP.
async fn open(endpoint: &Endpoint, limit: usize) -> Result<WebSocketStream<Upgraded>, RemoteError> {
    let key = generate_key();
    let headers = [
        (CONNECTION, "Upgrade"),
        (UPGRADE, "websocket"),
        (SEC_WEBSOCKET_VERSION, "13"),
        (SEC_WEBSOCKET_PROTOCOL, "mcp"),
        (SEC_WEBSOCKET_KEY, &key),
    ];
    let headers = headers.map(|(name, value)| {
        let value = HeaderValue::from_str(value).expect("these are plain ASCII");
        (name, value)
    });
    let request = endpoint.send(
        Method::GET,
        &endpoint.url,
        headers.into_iter().collect(),
        None,
    );
    let response = request.await?;
    let status = response.status();
    if status != StatusCode::SWITCHING_PROTOCOLS && !status.is_success() {
        return Err(RemoteError::Status(status));
    }
    let proof = response.headers().get(SEC_WEBSOCKET_ACCEPT);
    if proof.is_none_or(|proof| *proof != derive_accept_key(key.as_bytes())) {
        return Err(RemoteError::Protocol(
            "the server does not speak WebSocket. Check its URL and its transport",
        ));
    }
    let stream = response.upgrade().await.map_err(RemoteError::of_request)?;
    let largest = Some(limit.saturating_add(TOLERANCE));
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .max_message_size(largest)
        .max_frame_size(largest);
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, Some(config)).await)
}

fn describe(error: &Error, limit: usize) -> String {
    match error {
        Error::ConnectionClosed | Error::AlreadyClosed => "the server closed it".into(),
        Error::Capacity(CapacityError::MessageTooLong { size, .. }) => {
            mcpool_core::CallError::TooLarge { size: *size, limit }.to_string()
        }
        _ => error.to_string(),
    }
}
