//! Requests to an authorization server.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use oauth2::url::form_urlencoded;
use reqwest::{Client, Url};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, CredentialStore, InMemoryCredentialStore, OAuthClientConfig,
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::{Map, Value};
use tracing::instrument::{WithDispatch, WithSubscriber};
use tracing::subscriber::NoSubscriber;

use super::store::{Grant, Identity};
use crate::remote::RemoteError;
use crate::remote::endpoint::{EVENT_STREAM, has_type};
use crate::remote::network::{Network, Purpose};

/// How the body of a request for tokens begins.
const TOKEN_REQUEST: &[u8] = b"grant_type=";
const MAX_BODY_BYTES: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
/// Long enough for an issuer's reason, too short for a page that echoes the request.
const MAX_REASON_CHARS: usize = 400;

/// Carries rmcp's requests over the session's network.
struct Courier {
    client: Client,
    /// Fields that are set in each request for a token.
    token_fields: Vec<(&'static str, String)>,
}

impl OAuthHttpClient for Courier {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let wants_tokens = request.request.body().starts_with(TOKEN_REQUEST);
            let request = request.request.map(|body| match wants_tokens {
                true => self.amend(&body),
                false => body,
            });
            let mut request =
                reqwest::Request::try_from(request).map_err(RemoteError::of_request)?;
            *request.timeout_mut() = Some(TIMEOUT);
            let response = self.client.execute(request).await;
            let mut response = response.map_err(RemoteError::of_request)?;
            let mut reply = http::Response::new(Vec::new());
            (*reply.status_mut(), *reply.headers_mut()) =
                (response.status(), response.headers().clone());
            // A probe of the MCP server itself may open a stream that never ends.
            if has_type(&response, EVENT_STREAM) {
                return Ok(reply);
            }
            while let Some(chunk) = response.chunk().await.map_err(RemoteError::of_request)? {
                if reply.body().len() + chunk.len() > MAX_BODY_BYTES {
                    return Err("the issuer's answer is over the limit of 1 MiB".into());
                }
                reply.body_mut().extend_from_slice(&chunk);
            }
            if wants_tokens && let Some(tidy) = tidy_tokens(reply.body()) {
                *reply.body_mut() = tidy;
            }
            Ok(reply)
        })
    }
}

impl Courier {
    fn amend(&self, body: &[u8]) -> Vec<u8> {
        let is_set = |name: &str| self.token_fields.iter().any(|(set, _)| *set == name);
        let kept = form_urlencoded::parse(body).filter(|(name, _)| !is_set(name));
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(kept).extend_pairs(&self.token_fields);
        form.finish().into()
    }
}

/// Tokens as RFC 6749 spells them. Real issuers leave out the type, and give a lifetime as text or
/// scopes as a list.
fn tidy_tokens(body: &[u8]) -> Option<Vec<u8>> {
    let mut tokens: Map<String, Value> = serde_json::from_slice(body).ok()?;
    tokens.get("access_token")?;
    tokens.entry("token_type").or_insert("Bearer".into());
    if let Some(life) = tokens.get_mut("expires_in") {
        let seconds = life.as_f64().or_else(|| life.as_str()?.parse().ok());
        *life = seconds.map(|seconds| seconds as u64).into();
    }
    if let Some(Value::Array(scopes)) = tokens.get("scope") {
        let scopes: Vec<_> = scopes.iter().filter_map(Value::as_str).collect();
        tokens.insert("scope".into(), scopes.join(" ").into());
    }
    serde_json::to_vec(&tokens).ok()
}

/// rmcp's client for `identity`, and where it leaves the tokens that it gets.
///
/// `resource` is the one that an earlier login discovered.
pub(super) async fn manager(
    identity: &Identity,
    network: &Network,
    resource: Option<&str>,
) -> Result<(AuthorizationManager, InMemoryCredentialStore), RemoteError> {
    let resource = resource.map(|resource| ("resource", resource.into()));
    let courier = Courier {
        client: network.client(Purpose::OAuth).await?,
        token_fields: audience(identity).into_iter().chain(resource).collect(),
    };
    let manager =
        AuthorizationManager::new_with_oauth_http_client(identity.resource()?, Arc::new(courier));
    let mut manager = manager.await.map_err(|error| failed(&error, &[]))?;
    let tokens = InMemoryCredentialStore::new();
    manager.set_credential_store(tokens.clone());
    Ok((manager, tokens))
}

/// The parameter that names the configured audiences.
pub(super) fn audience(identity: &Identity) -> Option<(&'static str, String)> {
    let audiences = &identity.oauth.audiences;
    (!audiences.is_empty()).then(|| ("audience", audiences.join(" ")))
}

/// The grant after `grant`, or `None` if it cannot be refreshed and only a login helps.
pub(super) async fn refresh(
    grant: &Grant,
    identity: &Identity,
    network: &Network,
) -> Result<Option<Grant>, RemoteError> {
    let (mut manager, tokens) = manager(identity, network, Some(&grant.resource)).await?;
    let secret = (grant.client_secret.as_ref()).or(identity.oauth.client_secret.as_ref());
    let refreshed = untraced(async {
        // A refresh redirects nobody, but rmcp wants an address.
        let mut client = OAuthClientConfig::new(&grant.credentials.client_id, &grant.resource);
        client.client_secret = secret.cloned();
        manager.set_metadata(grant.issuer.clone());
        manager.configure_client(client)?;
        tokens.save(grant.credentials.clone()).await?;
        manager.refresh_token().await?;
        tokens.load().await
    });
    match refreshed.await {
        Ok(credentials) => Ok(credentials.map(|credentials| Grant {
            credentials,
            ..grant.clone()
        })),
        Err(AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_)) => Ok(None),
        // The issuer has forgotten the registration.
        Err(AuthError::TokenRefreshFailed(why)) if why.contains("invalid_client") => Ok(None),
        Err(error) => {
            let (access, refresh) = (grant.token(), grant.refresh_token());
            let why = failed(&error, &[Some(&access), refresh, secret]);
            Err(RemoteError::OAuth(format!(
                "{why}. If this lasts, sign in again with `mcpool login`"
            )))
        }
    }
}

/// rmcp traces authorization codes, which must not reach the host's log.
pub(super) fn untraced<F: Future>(work: F) -> WithDispatch<F> {
    work.with_subscriber(NoSubscriber::new())
}

/// Describes `error` without `secrets`, which an issuer may quote.
pub(super) fn failed(error: &AuthError, secrets: &[Option<&String>]) -> RemoteError {
    let mut text = error.to_string();
    if let Some(source) = error.source() {
        text = format!("{text}: {source}");
    }
    for secret in secrets.iter().flatten().filter(|secret| !secret.is_empty()) {
        text = text.replace(*secret, "<hidden>");
    }
    RemoteError::OAuth(text.chars().take(MAX_REASON_CHARS).collect())
}

/// Whether `url` is this machine.
pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || (host.parse()).is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
}
