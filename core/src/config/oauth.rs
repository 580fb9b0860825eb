//! The OAuth identity of a remote server.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::{Deserialize, Serialize};

use super::null_as_default;

/// How to sign in. A difference in any field means another entry.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthConfig {
    /// A client id that was registered beforehand.
    pub client_id: Option<String>,
    /// That client's secret.
    pub client_secret: Option<String>,
    /// The scopes to ask for, in any order.
    #[serde(deserialize_with = "null_as_default")]
    pub scopes: Vec<String>,
    /// The audiences to ask for, in any order.
    #[serde(deserialize_with = "null_as_default")]
    pub audiences: Vec<String>,
    /// The authorization endpoint.
    pub authorization_url: Option<String>,
    /// The token endpoint.
    pub token_url: Option<String>,
    /// Where the browser returns after signing in.
    pub redirect_uri: Option<String>,
    /// The query parameter that carries the token, in place of a header.
    pub token_param_name: Option<String>,
    /// The endpoint for dynamic client registration.
    pub registration_url: Option<String>,
}

impl OAuthConfig {
    pub(super) fn canonical(&self) -> Self {
        let mut canonical = self.clone();
        canonical.scopes.sort_unstable();
        canonical.audiences.sort_unstable();
        canonical
    }
}

impl fmt::Debug for OAuthConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("OAuthConfig")
            .finish_non_exhaustive()
    }
}
