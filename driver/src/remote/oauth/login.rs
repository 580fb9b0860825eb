//! Signing in through a browser.

use async_compat::Compat;
use mcpool_core::{OAuthConfig, OsBytes};
use reqwest::Url;
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, CredentialStore, InMemoryCredentialStore,
    OAuthClientConfig, WWWAuthenticateParams,
};

use super::callback::Callback;
use super::issuer::{self, failed, is_loopback, untraced};
use super::store::{Folder, Grant};
use super::{LoginRequest, TokenStore};
use crate::remote::RemoteError;
use crate::remote::network::{Network, blocking, host};

/// A login that waits for the user to visit its [`url`](Self::url). It works on any runtime.
pub struct Login {
    request: LoginRequest,
    folder: Folder,
    manager: AuthorizationManager,
    tokens: InMemoryCredentialStore,
    metadata: AuthorizationMetadata,
    client_secret: Option<String>,
    callback: Callback,
    url: Url,
    server: String,
}

impl Login {
    /// Finds the server's issuer, registers with it if need be, and listens for the browser.
    ///
    /// `env` has the proxy and certificate variables. `client_metadata_url` is the address of a
    /// client ID metadata document, which takes the place of registration where an issuer allows.
    pub async fn begin(
        store: &TokenStore,
        request: LoginRequest,
        env: &[(OsBytes, OsBytes)],
        client_metadata_url: Option<&str>,
    ) -> Result<Self, RemoteError> {
        let folder = store.folder(&request.identity);
        let login = Self::prepare(folder, request, Network::new(env), client_metadata_url);
        Compat::new(untraced(login)).await
    }

    async fn prepare(
        folder: Folder,
        mut request: LoginRequest,
        network: Network,
        client_metadata_url: Option<&str>,
    ) -> Result<Self, RemoteError> {
        let reader = folder.clone();
        let (earlier, asked) = blocking(move || Ok((reader.grant()?, reader.request()?))).await?;
        request.challenge = asked.map(|asked| asked.challenge).unwrap_or_default();
        let (identity, config) = (&request.identity, &request.identity.oauth);
        let failed = |error| failed(&error, &[config.client_secret.as_ref()]);
        let resource = identity.resource()?;

        let (mut manager, tokens) = issuer::manager(identity, &network, None).await?;
        let challenge = Some(&*request.challenge).filter(|challenge| !challenge.is_empty());
        let discovered = manager.resolve_metadata_from_challenge(challenge).await;
        let discovered = match discovered {
            Ok(resolution) => resolution.metadata,
            Err(_) if config.authorization_url.is_some() && config.token_url.is_some() => {
                AuthorizationMetadata::default()
            }
            Err(error) => return Err(failed(error)),
        };
        let metadata = configured(discovered, config)?;
        manager.set_metadata(metadata.clone());
        // The user vouches for the pairing of endpoints that they chose themselves.
        manager.set_allow_missing_response_issuer(config.authorization_url.is_some());

        let demanded = WWWAuthenticateParams::parse(&request.challenge, &resource);
        let mut scopes = match config.scopes.is_empty() {
            true => manager.select_initial_scopes(&[]).await,
            false => config.scopes.clone(),
        };
        if demanded.is_insufficient_scope() {
            let held = earlier.filter(|grant| grant.issuer.issuer == metadata.issuer);
            scopes.extend(held.into_iter().flat_map(|g| g.credentials.granted_scopes));
            scopes
                .extend((demanded.scope.iter()).flat_map(|s| s.split_whitespace().map(Into::into)));
            scopes.sort_unstable();
            scopes.dedup();
        }
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

        let callback = Callback::listen(config.redirect_uri.as_deref()).await?;
        let takes_documents = (metadata.additional_fields)
            .get("client_id_metadata_document_supported")
            .is_some_and(|supported| supported == true);
        let known =
            (config.client_id.as_deref()).or(client_metadata_url.filter(|_| takes_documents));
        let client_secret = if let Some(id) = known {
            let mut client = OAuthClientConfig::new(id, callback.uri());
            client.client_secret.clone_from(&config.client_secret);
            manager.configure_client(client).map_err(failed)?;
            None
        } else if metadata.registration_endpoint.is_some() {
            let client = manager.register_client("mcpool", callback.uri(), &scopes);
            client.await.map_err(failed)?.client_secret
        } else {
            return Err(RemoteError::OAuth(
                "the issuer does not register clients by itself. Register one there, and give \
                 its id as `clientId` or --oauth-client-id"
                    .into(),
            ));
        };

        let url = manager.get_authorization_url(&scopes).await;
        let mut url = Url::parse(&url.map_err(failed)?).map_err(|error| failed(error.into()))?;
        url.query_pairs_mut()
            .extend_pairs(issuer::audience(identity));
        Ok(Self {
            server: host(&resource),
            request,
            folder,
            manager,
            tokens,
            metadata,
            client_secret,
            callback,
            url,
        })
    }

    /// The page where the user signs in. Its scheme is `http` or `https`.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// The host and port of the server that the tokens are for.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// Waits for the browser to come back, for as long as it takes, and stores the tokens.
    pub async fn finish(self) -> Result<(), RemoteError> {
        Compat::new(untraced(self.exchange())).await
    }

    async fn exchange(self) -> Result<(), RemoteError> {
        let sent = |name: &str| {
            let found = self.url.query_pairs().filter(|(key, _)| key == name).last();
            found
                .map(|(_, value)| value.into_owned())
                .unwrap_or_default()
        };
        let (state, resource) = (sent("state"), sent("resource"));
        let visit = self.callback.wait(&state).await?;
        let stored = async {
            let (code, issuer) = (visit.code()?, visit.get("iss"));
            let configured = self.request.identity.oauth.client_secret.as_ref();
            let secrets = [Some(&code), configured, self.client_secret.as_ref()];
            let failed = |error| failed(&error, &secrets);
            // With endpoints from the config there may be no issuer to compare with.
            let is_unknown = self.metadata.issuer.is_none();
            let issuer = issuer.as_deref().filter(|_| !is_unknown);
            let exchange =
                (self.manager).exchange_code_for_token_with_issuer(&code, &state, issuer);
            exchange.await.map_err(failed)?;
            let credentials = self.tokens.load().await.map_err(failed)?;
            let grant = credentials.map(|credentials| Grant {
                issuer: self.metadata.clone(),
                resource,
                client_secret: self.client_secret.clone(),
                credentials,
                signed_in_at: std::time::SystemTime::now(),
            });
            let (folder, mut request) = (self.folder.clone(), self.request.clone());
            request.is_open = false;
            blocking(move || {
                folder.take_turn()?.store(grant.as_ref())?;
                folder.store_request(&request)
            })
            .await
        };
        let result = stored.await;
        visit.answer(result.is_ok()).await;
        result
    }
}

/// `metadata` with the endpoints that the config names.
fn configured(
    mut metadata: AuthorizationMetadata,
    config: &OAuthConfig,
) -> Result<AuthorizationMetadata, RemoteError> {
    let choose = |chosen: &Option<String>, found| chosen.clone().unwrap_or(found);
    metadata.authorization_endpoint =
        choose(&config.authorization_url, metadata.authorization_endpoint);
    metadata.token_endpoint = choose(&config.token_url, metadata.token_endpoint);
    metadata.registration_endpoint =
        (config.registration_url.clone()).or(metadata.registration_endpoint);
    let registration =
        (metadata.registration_endpoint.as_ref()).filter(|_| config.client_id.is_none());
    let endpoints = [
        ("authorization", Some(&metadata.authorization_endpoint)),
        ("token", Some(&metadata.token_endpoint)),
        ("registration", registration),
    ];
    let is_safe = |url: Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url);
    for (name, url) in endpoints {
        if url.is_some_and(|url| !Url::parse(url).is_ok_and(is_safe)) {
            return Err(RemoteError::OAuth(format!(
                "the {name} endpoint must be an https URL, or an http one on this machine"
            )));
        }
    }
    Ok(metadata)
}
