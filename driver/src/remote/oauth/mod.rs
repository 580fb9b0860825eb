//! OAuth: a connection's tokens, and their refresh. rmcp speaks the protocol.

mod callback;
mod issuer;
mod login;
mod store;

use std::sync::Arc;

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

/// A server's demand for a token.
pub(super) struct Challenge {
    /// Its `WWW-Authenticate`.
    header: String,
    /// The token is good, but does not allow enough, which no refresh changes.
    pub(super) wants_more_scope: bool,
}

impl Challenge {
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
    /// As last read. It is held for the length of a refresh.
    grant: Mutex<Option<Grant>>,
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
        let grant = Mutex::new(blocking(move || reader.grant()).await?);
        Ok(Arc::new(Self {
            folder,
            identity,
            network,
            server,
            grant,
        }))
    }

    /// The token to send, refreshed first if it is about to expire.
    pub(super) async fn token(self: &Arc<Self>) -> Result<Option<String>, RemoteError> {
        let held = self.grant.lock().await;
        let Some((token, is_due)) = held.as_ref().map(|grant| (grant.token(), grant.is_due()))
        else {
            return Ok(None);
        };
        drop(held);
        if !is_due {
            return Ok(Some(token));
        }
        // If the issuer is down the old token may still do. If not, the server says so.
        Ok(Some(match self.replace(Some(token.clone()), true).await {
            Ok(Some(replacement)) => replacement.token,
            _ => token,
        }))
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
        may_refresh: bool,
    ) -> Result<Option<Replacement>, RemoteError> {
        // In a task of its own: were it cancelled with its call, a rotated token would be lost.
        let this = self.clone();
        let task = tokio::spawn(async move { this.replace_in_turn(stale, may_refresh).await });
        (task.await).map_err(|error| RemoteError::OAuth(error.to_string()))?
    }

    async fn replace_in_turn(
        &self,
        stale: Option<String>,
        may_refresh: bool,
    ) -> Result<Option<Replacement>, RemoteError> {
        let mut held = self.grant.lock().await;
        let folder = self.folder.clone();
        let (turn, stored) = blocking(move || Ok((folder.take_turn()?, folder.grant()?))).await?;
        held.clone_from(&stored);
        let Some(stored) = stored else {
            return Ok(None);
        };
        if Some(stored.token()) != stale && !stored.is_due() {
            let (token, is_new) = (stored.token(), false);
            return Ok(Some(Replacement { token, is_new }));
        }
        if !may_refresh {
            return Ok(None);
        }
        // A rejected grant is removed, so that nobody else presents it.
        *held = issuer::refresh(&stored, &self.identity, &self.network).await?;
        let refreshed = held.clone();
        blocking(move || turn.store(refreshed.as_ref())).await?;
        let replacement = |grant: &Grant| Replacement {
            token: grant.token(),
            is_new: true,
        };
        Ok(held.as_ref().map(replacement))
    }

    /// Records what a login needs to know, and gives the error that asks for one.
    pub(super) async fn ask_for_login(&self, challenge: Challenge) -> RemoteError {
        let request = LoginRequest::new(&self.server, &self.identity, challenge.header);
        let folder = self.folder.clone();
        let stored = blocking(move || folder.store_request(&request)).await;
        (stored.err()).unwrap_or_else(|| RemoteError::NeedsLogin(self.server.clone()))
    }

    pub(super) async fn finish_refresh(&self) {
        drop(self.grant.lock().await);
    }
}
