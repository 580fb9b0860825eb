//! A remote server's address, and the credentials that go with each request to it.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use mcpool_core::{Launch, OsBytes, Transport};
use reqwest::{Client, Response, Url};

use super::network::{Network, Purpose, host};
use super::oauth::{Challenge, Credentials, Identity, Refresh};
use super::{RemoteError, TokenStore};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";

pub(super) struct Endpoint {
    /// With the scheme `http` or `https`, even for a WebSocket.
    pub(super) url: Url,
    pub(super) is_websocket: bool,
    client: Client,
    headers: HeaderMap,
    /// Absent when the config has credentials of its own, or there is nowhere to keep tokens.
    oauth: Option<Arc<Credentials>>,
}

/// Checks the address and headers of a remote server, without connecting, and gives its host.
pub fn check(launch: &Launch) -> Result<String, RemoteError> {
    headers(launch)?;
    Ok(host(&address(launch)?.0))
}

impl Endpoint {
    pub(super) async fn new(
        launch: &Launch,
        host_env: &[(OsBytes, OsBytes)],
        tokens: Option<TokenStore>,
        name: String,
    ) -> Result<Self, RemoteError> {
        let ((url, is_websocket), headers) = (address(launch)?, headers(launch)?);
        let network = Network::new(host_env.iter().chain(&launch.env));
        let purpose = match is_websocket {
            true => Purpose::WebSocket,
            false => Purpose::Messages,
        };
        let client = network.client(purpose).await?;
        let has_own = headers.contains_key(AUTHORIZATION) || !url.username().is_empty();
        let oauth = match tokens.filter(|_| launch.oauth.is_some() || !has_own) {
            Some(store) => {
                let identity = Identity::of(launch)?;
                Some(Credentials::load(store, identity, network, name).await?)
            }
            None => None,
        };
        Ok(Self {
            url,
            is_websocket,
            client,
            headers,
            oauth,
        })
    }

    /// Sends a request to `url`, which must be of the server's origin.
    ///
    /// One that is refused for its token has had no effect, and is sent again with a newer one.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        extra: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<Response, RemoteError> {
        let mut headers = self.headers.clone();
        headers.extend(extra);
        if body.is_some() {
            headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        }
        let request = |token: Option<&str>| {
            let (mut url, mut headers) = (url.clone(), headers.clone());
            if let Some((oauth, token)) = self.oauth.as_ref().zip(token) {
                oauth.attach(token, &mut url, &mut headers)?;
            }
            let mut request = self.client.request(method.clone(), url).headers(headers);
            if let Some(body) = &body {
                request = request.body(body.clone());
            }
            Ok(request.send().map_err(RemoteError::of_request))
        };
        let Some(oauth) = &self.oauth else {
            return request(None)?.await;
        };
        let mut token = oauth.token().await?;
        // The first replacement may come from another process, and have expired as well.
        let mut may_replace = true;
        loop {
            let response = request(token.as_deref())?.await?;
            let Some(challenge) = self.challenge(&response) else {
                return Ok(response);
            };
            let refresh = match challenge.wants_more_scope {
                true => Refresh::Never,
                false => Refresh::Now,
            };
            let replacement = match may_replace {
                true => oauth.replace(token, refresh).await?,
                false => None,
            };
            let Some(replacement) = replacement else {
                let blames_headers = challenge.is_silent() && !self.headers.is_empty();
                let error = oauth.ask_for_login(challenge).await;
                return Err(match blames_headers {
                    true => RemoteError::OAuth(format!(
                        "check the credentials in its headers. If they are right, {error}"
                    )),
                    false => error,
                });
            };
            (token, may_replace) = (Some(replacement.token), !replacement.is_new);
        }
    }

    fn challenge(&self, response: &Response) -> Option<Challenge> {
        let status = response.status();
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return None;
        }
        let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let values: Vec<_> = values.filter_map(|value| value.to_str().ok()).collect();
        let challenge = Challenge::parse(values.join(", "), &self.url);
        (status == StatusCode::UNAUTHORIZED || challenge.wants_more_scope).then_some(challenge)
    }

    /// What tells the present login from any other, if there is one.
    pub(super) async fn login(&self) -> Option<SystemTime> {
        self.oauth.as_ref()?.login().await.ok()?
    }

    /// Waits for a refresh that is under way. The token that it spent is worthless by now.
    pub(super) async fn finish_refresh(&self) {
        if let Some(oauth) = &self.oauth {
            oauth.finish_refresh().await;
        }
    }
}

/// The address to send requests to, and whether it is a WebSocket's.
pub(super) fn address(launch: &Launch) -> Result<(Url, bool), RemoteError> {
    let Launch {
        http_url, url, tcp, ..
    } = launch;
    let text = match launch.transport {
        Transport::Http => [http_url, url, tcp],
        Transport::Websocket => [tcp, url, http_url],
        _ => [url, http_url, tcp],
    };
    let text = text.into_iter().flatten().next();
    let text = text.ok_or_else(|| RemoteError::Config("its config has no `url`".into()))?;
    let unusable = |why: &dyn std::fmt::Display| {
        RemoteError::Config(format!(
            "its URL is unusable: {why}. Give one such as https://example.com/mcp"
        ))
    };
    let mut url = Url::parse(&text.lossy()).map_err(|error| unusable(&error))?;
    let (scheme, is_websocket) = match url.scheme() {
        "http" => ("http", false),
        "https" => ("https", false),
        "ws" => ("http", true),
        "wss" => ("https", true),
        _ => return Err(unusable(&"the scheme must be http, https, ws or wss")),
    };
    url.set_scheme(scheme)
        .expect("these four schemes are interchangeable");
    url.set_fragment(None);
    let is_websocket = is_websocket || launch.transport == Transport::Websocket;
    Ok((url, is_websocket))
}

fn headers(launch: &Launch) -> Result<HeaderMap, RemoteError> {
    let header = |(name, value): &(OsBytes, OsBytes)| {
        // A name that is no name may be a misplaced secret, so it is not shown.
        let name = HeaderName::from_bytes(&name.0).map_err(|_| {
            RemoteError::Config("a header's name may hold only letters, digits and - or _".into())
        })?;
        let mut value = HeaderValue::from_bytes(&value.0).map_err(|_| {
            RemoteError::Config(format!(
                "the header {name} holds a line break or another control character"
            ))
        })?;
        value.set_sensitive(true);
        Ok((name, value))
    };
    launch.headers.iter().map(header).collect()
}

/// Whether the response's media type is `wanted`.
pub(super) fn has_type(response: &Response, wanted: &str) -> bool {
    let value = response.headers().get(CONTENT_TYPE);
    let value = value.and_then(|value| value.to_str().ok()?.split(';').next());
    value.is_some_and(|value| value.trim().eq_ignore_ascii_case(wanted))
}

/// The headers of a request that takes these media types.
pub(super) fn accepting(types: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(http::header::ACCEPT, HeaderValue::from_static(types))])
}
