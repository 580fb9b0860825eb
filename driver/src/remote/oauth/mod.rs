//! OAuth: a connection's tokens, and their refresh. rmcp speaks the protocol.

mod callback;
mod issuer;
mod login;
mod store;

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue};
use reqwest::Url;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;

use self::store::{Folder, Grant};
use super::RemoteError;
use super::network::{Network, blocking};

pub use login::Login;
pub(super) use store::Identity;
pub use store::{LoginRequest, TokenStore};

/// After a refresh has failed, a token that may still be good is sent as it is for this long.
const REFRESH_PAUSE: Duration = Duration::from_secs(10);

/// A server's demand for a token.
pub(super) struct Challenge {
    /// Its `WWW-Authenticate`.
    header: String,
    /// The token is good, but does not allow enough, which no refresh changes.
    pub(super) wants_more_scope: bool,
}

impl Challenge {
    /// Whether the server has not said how to authenticate.
    pub(super) fn is_silent(&self) -> bool {
        self.header.is_empty()
    }

    pub(super) fn parse(header: String, url: &Url) -> Self {
        let wants_more_scope = WWWAuthenticateParams::parse(&header, url).is_insufficient_scope();
        Self {
            header,
            wants_more_scope,
        }
    }
}

/// A token to try in place of another.
pub(super) struct Replacement {
    pub(super) token: String,
    /// It was issued just now, so if it is refused another refresh would not help.
    pub(super) is_new: bool,
}

/// One connection's view of the tokens of an identity.
pub(super) struct Credentials {
    folder: Folder,
    identity: Identity,
    network: Network,
    server: String,
    /// It is locked for the length of a refresh.
    held: Mutex<Held>,
}

struct Held {
    /// As last read.
    grant: Option<Grant>,
    /// That of the file, from before it was read.
    version: Option<SystemTime>,
    refresh_failed_at: Option<Instant>,
}

/// When a token may be refreshed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refresh {
    Never,
    UnlessItJustFailed,
    Now,
}

impl Credentials {
    pub(super) async fn load(
        store: TokenStore,
        identity: Identity,
        network: Network,
        server: String,
    ) -> Result<Arc<Self>, RemoteError> {
        let folder = store.folder(&identity);
        let reader = folder.clone();
        let (version, grant) =
            blocking(move || Ok((reader.grant_version(), reader.grant()?))).await?;
        let held = Mutex::new(Held {
            grant,
            version,
            refresh_failed_at: None,
        });
        Ok(Arc::new(Self {
            folder,
            identity,
            network,
            server,
            held,
        }))
    }

    /// Reads from the grant as it is stored now: the user may have signed out, or in again.
    async fn current<T>(&self, read: impl FnOnce(&Grant) -> T) -> Result<Option<T>, RemoteError> {
        let mut held = self.held.lock().await;
        // With no grant there is nothing to take back, and a refusal brings the first.
        if held.grant.is_some() {
            let (version, folder) = (self.folder.grant_version(), self.folder.clone());
            if version.is_none() || version != held.version {
                held.grant = blocking(move || folder.grant()).await?;
                held.version = version;
            }
        }
        Ok(held.grant.as_ref().map(read))
    }

    /// What tells the present login from any other.
    pub(super) async fn login(&self) -> Result<Option<SystemTime>, RemoteError> {
        self.current(|grant| grant.signed_in_at).await
    }

    /// The token to send, refreshed first if it is about to expire.
    pub(super) async fn token(self: &Arc<Self>) -> Result<Option<String>, RemoteError> {
        let current = self.current(|grant| (grant.token(), grant.is_due()));
        let Some((token, is_due)) = current.await? else {
            return Ok(None);
        };
        if !is_due {
            return Ok(Some(token));
        }
        // If the issuer is down the old token may still do. If not, the server says so.
        let replaced = self.replace(Some(token.clone()), Refresh::UnlessItJustFailed);
        let replacement = replaced.await.ok().flatten();
        Ok(Some(replacement.map_or(token, |it| it.token)))
    }

    pub(super) fn attach(
        &self,
        token: &str,
        url: &mut Url,
        headers: &mut HeaderMap,
    ) -> Result<(), RemoteError> {
        if let Some(name) = &self.identity.oauth.token_param_name {
            url.query_pairs_mut().append_pair(name, token);
            return Ok(());
        }
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| RemoteError::OAuth("the issuer's token cannot go in a header".into()))?;
        value.set_sensitive(true);
        headers.insert(AUTHORIZATION, value);
        Ok(())
    }

    /// A token other than `stale`: one that somebody else has got since, or else a refreshed one.
    pub(super) async fn replace(
        self: &Arc<Self>,
        stale: Option<String>,
        refresh: Refresh,
    ) -> Result<Option<Replacement>, RemoteError> {
        // In a task of its own: were it cancelled with its call, a rotated token would be lost.
        let this = self.clone();
        let task = tokio::spawn(async move { this.replace_in_turn(stale, refresh).await });
        (task.await).map_err(|error| RemoteError::OAuth(error.to_string()))?
    }

    async fn replace_in_turn(
        &self,
        stale: Option<String>,
        refresh: Refresh,
    ) -> Result<Option<Replacement>, RemoteError> {
        let mut held = self.held.lock().await;
        let has_just_failed =
            (held.refresh_failed_at).is_some_and(|at| at.elapsed() < REFRESH_PAUSE);
        if refresh == Refresh::UnlessItJustFailed && has_just_failed {
            return Ok(None);
        }
        let folder = self.folder.clone();
        let (turn, stored) = blocking(move || Ok((folder.take_turn()?, folder.grant()?))).await?;
        held.grant.clone_from(&stored);
        let Some(stored) = stored else {
            return Ok(None);
        };
        if Some(stored.token()) != stale && !stored.is_due() {
            let (token, is_new) = (stored.token(), false);
            return Ok(Some(Replacement { token, is_new }));
        }
        if refresh == Refresh::Never {
            return Ok(None);
        }
        let refreshed = issuer::refresh(&stored, &self.identity, &self.network).await;
        held.refresh_failed_at = refreshed.is_err().then(Instant::now);
        let refreshed = refreshed?;
        held.grant.clone_from(&refreshed);
        // A rejected grant is removed, so that nobody else presents it.
        blocking(move || turn.store(refreshed.as_ref())).await?;
        let replacement = |grant: &Grant| Replacement {
            token: grant.token(),
            is_new: true,
        };
        Ok(held.grant.as_ref().map(replacement))
    }

    /// Records what a login needs to know, and gives the error that asks for one.
    pub(super) async fn ask_for_login(&self, challenge: Challenge) -> RemoteError {
        let request = LoginRequest::new(&self.server, &self.identity, challenge.header);
        let folder = self.folder.clone();
        let stored = blocking(move || folder.store_request(&request)).await;
        (stored.err()).unwrap_or_else(|| RemoteError::NeedsLogin(self.server.clone()))
    }

    pub(super) async fn finish_refresh(&self) {
        drop(self.held.lock().await);
    }
}
