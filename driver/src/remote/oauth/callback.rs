//! The loopback address to which a browser returns after signing in.

use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::issuer::is_loopback;
use crate::remote::{RemoteError, alongside};

const MAX_REQUEST_BYTES: u64 = 64 << 10;
/// Browsers open spare connections, and send nothing on them.
const MAX_CONNECTIONS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Callback {
    listener: TcpListener,
    /// As the user wrote it, since issuers compare the text.
    uri: String,
    url: Url,
}

/// A request from the browser.
pub(super) struct Visit {
    socket: TcpStream,
    url: Url,
}

impl Callback {
    /// Listens at `uri`, or else on a free port.
    pub(super) async fn listen(uri: Option<&str>) -> Result<Self, RemoteError> {
        let url = Url::parse(uri.unwrap_or("http://127.0.0.1:0/callback")).ok();
        let url = url.filter(|url| url.scheme() == "http" && is_loopback(url));
        let mut url = url.ok_or_else(|| {
            RemoteError::Config(
                "the redirect URI must be on this machine, such as http://localhost:7777/callback"
                    .into(),
            )
        })?;
        let host = match url.host_str().unwrap_or_default() {
            "localhost" => "127.0.0.1",
            host => host,
        };
        let address = format!("{host}:{}", url.port().unwrap_or(80));
        let busy = |error| RemoteError::OAuth(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(&address).await.map_err(busy)?;
        let uri = uri.filter(|_| url.port() != Some(0));
        let _ = url.set_port(Some(listener.local_addr().map_err(busy)?.port()));
        let uri = uri.unwrap_or(url.as_str()).into();
        Ok(Self { listener, uri, url })
    }

    pub(super) fn uri(&self) -> &str {
        &self.uri
    }

    /// The first visit that carries `state`. Any other is turned away, and ends nothing.
    pub(super) async fn wait(&self, state: &str) -> Result<Visit, RemoteError> {
        let mut visits = FuturesUnordered::new();
        loop {
            // The visit that is waited for ends the wait as a failure would.
            let (socket, _) = match alongside(&mut visits, self.listener.accept()).await {
                Ok(accepted) => accepted.map_err(|error| {
                    RemoteError::OAuth(format!("cannot wait for the browser: {error}"))
                })?,
                Err(visit) => return Ok(visit),
            };
            if visits.len() < MAX_CONNECTIONS {
                visits.push(async move {
                    let visit = tokio::time::timeout(PATIENCE, self.read(socket, state)).await;
                    visit.ok().flatten().map_or(Ok(()), Err)
                });
            }
        }
    }

    async fn read(&self, mut socket: TcpStream, state: &str) -> Option<Visit> {
        let mut lines = BufReader::new((&mut socket).take(MAX_REQUEST_BYTES)).lines();
        let first = lines.next_line().await.ok()??;
        // Closing a socket with headers unread would reset it, and the browser would show that.
        while !lines.next_line().await.ok()??.is_empty() {}
        let target = first.strip_prefix("GET ")?.split(' ').next()?;
        let url = self.url.join(target).ok()?;
        let visit = Visit { socket, url };
        if visit.url.path() == self.url.path() && visit.get("state").as_deref() == Some(state) {
            return Some(visit);
        }
        (visit.respond(
            "404 Not Found",
            "This is not the login that mcpool waits for.",
        ))
        .await;
        None
    }
}

impl Visit {
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let (_, value) = self.url.query_pairs().find(|(key, _)| key == name)?;
        Some(value.into())
    }

    pub(super) fn code(&self) -> Result<String, RemoteError> {
        self.get("code").ok_or_else(|| {
            // Its description is not shown, as nothing has yet proved who wrote it.
            let error = self.get("error").unwrap_or_default();
            let error: String = error.chars().take(64).collect();
            RemoteError::OAuth(format!("the issuer refused the login: {error:?}"))
        })
    }

    pub(super) async fn answer(self, succeeded: bool) {
        let (status, text) = match succeeded {
            true => ("200 OK", "Signed in. You can close this page."),
            false => (
                "400 Bad Request",
                "The login failed. The terminal says why.",
            ),
        };
        self.respond(status, text).await;
    }

    async fn respond(mut self, status: &str, text: &str) {
        let response = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n{text}",
            text.len()
        );
        // The browser may have left.
        let _ = self.socket.write_all(response.as_bytes()).await;
    }
}
