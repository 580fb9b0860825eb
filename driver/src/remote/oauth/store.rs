//! Tokens on disk, for their owner alone.
//!
//! Each identity has a folder, named by its digest. In it are a lock, the grant in a file named by
//! the digest of its issuer, and the latest request for a login.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use mcpool_core::{Launch, OAuthConfig};
use oauth2::TokenResponse;
use reqwest::Url;
use rmcp::transport::auth::{AuthorizationMetadata, StoredCredentials};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::platform::{create_private_folder, open_private_file, sync_folder};
use crate::remote::RemoteError;
use crate::remote::endpoint::address;

const VERSION: u32 = 1;
const GRANT_EXTENSION: &str = "grant";
const REQUEST_FILE: &str = "request.json";
/// A token is refreshed this many seconds before it expires, or half way if that is later.
const REFRESH_AHEAD: u64 = 30;

/// A folder of OAuth tokens, which several processes may share.
#[derive(Clone, Debug)]
pub struct TokenStore(PathBuf);

/// Whose tokens: the server's address and every OAuth setting, but never its name.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::remote) struct Identity {
    url: String,
    pub(super) oauth: OAuthConfig,
}

/// A server's request for a login, with all that is needed to sign in to it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoginRequest {
    server: String,
    pub(super) identity: Identity,
    pub(super) challenge: String,
    pub(super) is_open: bool,
    made_at: SystemTime,
}

/// What a login gave, and what a refresh needs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Grant {
    pub(super) issuer: AuthorizationMetadata,
    /// The `resource` that the tokens are for.
    pub(super) resource: String,
    /// The secret that registration gave.
    pub(super) client_secret: Option<String>,
    pub(super) credentials: StoredCredentials,
    /// A refresh keeps it, so it tells one login from the next.
    pub(super) signed_in_at: SystemTime,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    content: T,
}

impl TokenStore {
    /// The store at `path`, which is made when it is first written to.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self(path.into())
    }

    /// The latest request for a login from a server of this name. Open ones come first.
    pub fn request(&self, server: &str) -> Result<Option<LoginRequest>, RemoteError> {
        let requests = list(&self.0)?.into_iter();
        let requests = requests.filter_map(|path| Folder(path).request().ok()?);
        let requests = requests.filter(|request| request.server == server);
        Ok(requests.max_by_key(|request| (request.is_open, request.made_at)))
    }

    pub(super) fn folder(&self, identity: &Identity) -> Folder {
        // Settings that are not set are left out, so that a new one signs nobody out.
        let oauth = serde_json::to_value(&identity.oauth).expect("it is plain data");
        let set = oauth.as_object().into_iter().flatten();
        let mut set: Vec<_> = set.filter(|(_, value)| !value.is_null()).collect();
        set.sort_by_key(|(name, _)| *name);
        let canonical = serde_json::json!([identity.url, set]).to_string();
        Folder(self.0.join(digest(&canonical)))
    }
}

impl Identity {
    pub(in crate::remote) fn of(launch: &Launch) -> Result<Self, RemoteError> {
        let mut oauth = launch.oauth.as_deref().cloned().unwrap_or_default();
        oauth.scopes.sort_unstable();
        oauth.audiences.sort_unstable();
        let url = address(launch)?.0.into();
        Ok(Self { url, oauth })
    }

    /// The address as the issuer is told it: without a password or query, which may be secrets.
    pub(super) fn resource(&self) -> Result<Url, RemoteError> {
        let mut url = Url::parse(&self.url)
            .map_err(|error| RemoteError::Config(format!("its URL is unusable: {error}")))?;
        let _ = (url.set_username(""), url.set_password(None));
        url.set_query(None);
        Ok(url)
    }
}

impl LoginRequest {
    pub(super) fn new(server: &str, identity: &Identity, challenge: String) -> Self {
        Self {
            server: server.into(),
            identity: identity.clone(),
            challenge,
            is_open: true,
            made_at: SystemTime::now(),
        }
    }

    /// A request to sign in to `launch` under the name `server`, whether or not it has asked.
    pub fn of(server: &str, launch: &Launch) -> Result<Self, RemoteError> {
        Ok(Self::new(server, &Identity::of(launch)?, String::new()))
    }

    /// Whether no login has followed it.
    pub fn is_open(&self) -> bool {
        self.is_open
    }
}

impl Grant {
    pub(super) fn token(&self) -> String {
        let tokens = self.credentials.token_response.as_ref();
        tokens.map_or_else(String::new, |tokens| tokens.access_token().secret().clone())
    }

    pub(super) fn refresh_token(&self) -> Option<&String> {
        let tokens = self.credentials.token_response.as_ref()?;
        Some(tokens.refresh_token()?.secret())
    }

    /// Whether it can be refreshed, and should be before it is used.
    pub(super) fn is_due(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH);
        let now = now.unwrap_or_default().as_secs();
        let age = now.saturating_sub(self.credentials.token_received_at.unwrap_or(now));
        let tokens = self.credentials.token_response.as_ref();
        let life = tokens.and_then(|tokens| Some(tokens.expires_in()?.as_secs()));
        life.is_some_and(|life| age >= (life - REFRESH_AHEAD.min(life / 2)).max(1))
            && self.refresh_token().is_some()
    }
}

/// The files of one identity.
#[derive(Clone)]
pub(super) struct Folder(PathBuf);

/// The sole right, among all processes, to spend or replace an identity's tokens.
pub(super) struct Turn {
    folder: Folder,
    _lock: File,
}

impl Folder {
    pub(super) fn grant(&self) -> Result<Option<Grant>, RemoteError> {
        self.grant_files()?
            .first()
            .map_or(Ok(None), |path| read(path))
    }

    /// When the grant was last written, if there is one.
    pub(super) fn grant_version(&self) -> Option<SystemTime> {
        self.grant_files()
            .ok()?
            .first()?
            .metadata()
            .ok()?
            .modified()
            .ok()
    }

    pub(super) fn request(&self) -> Result<Option<LoginRequest>, RemoteError> {
        read(&self.0.join(REQUEST_FILE))
    }

    pub(super) fn store_request(&self, request: &LoginRequest) -> Result<(), RemoteError> {
        self.write(&self.0.join(REQUEST_FILE), request)
    }

    /// Blocks until no other process or connection has the turn.
    pub(super) fn take_turn(&self) -> Result<Turn, RemoteError> {
        let take = || {
            create_private_folder(&self.0)?;
            let file = open_private_file(&self.0.join("lock"))?;
            file.lock().map(|()| file)
        };
        Ok(Turn {
            _lock: take().map_err(|error| failed("lock", &self.0, &error))?,
            folder: self.clone(),
        })
    }

    fn grant_files(&self) -> Result<Vec<PathBuf>, RemoteError> {
        let mut paths = list(&self.0)?;
        paths.retain(|path| path.extension().is_some_and(|end| end == GRANT_EXTENSION));
        Ok(paths)
    }

    fn write(&self, path: &Path, content: &impl Serialize) -> Result<(), RemoteError> {
        let version = VERSION;
        let write = || {
            create_private_folder(&self.0)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(&serde_json::to_vec(&Versioned { version, content })?)?;
            file.as_file().sync_all()?;
            // Unlike `persist`, std's rename also replaces a file that is being read on Windows.
            let (_, temporary) = file.keep()?;
            fs::rename(&temporary, path).inspect_err(|_| drop(fs::remove_file(&temporary)))?;
            sync_folder(&self.0)
        };
        write().map_err(|error| failed("write", path, &error))
    }
}

impl Turn {
    /// Replaces the grant, or with `None` removes it. One from another issuer goes either way.
    pub(super) fn store(&self, grant: Option<&Grant>) -> Result<(), RemoteError> {
        let path = grant.map(|Grant { issuer, .. }| {
            let name = digest(issuer.issuer.as_ref().unwrap_or(&issuer.token_endpoint));
            self.folder.0.join(name).with_extension(GRANT_EXTENSION)
        });
        for other in self.folder.grant_files()? {
            if Some(&other) != path.as_ref() {
                fs::remove_file(&other).map_err(|error| failed("remove", &other, &error))?;
            }
        }
        path.map_or(Ok(()), |path| self.folder.write(&path, &grant))
    }
}

fn list(folder: &Path) -> Result<Vec<PathBuf>, RemoteError> {
    match fs::read_dir(folder) {
        Ok(entries) => Ok(entries.flatten().map(|entry| entry.path()).collect()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(failed("read", folder, &error)),
    }
}

/// A damaged file counts as absent, since a login replaces it. One of a later format is an error.
fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, RemoteError> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        result => result.map_err(|error| failed("read", path, &error))?,
    };
    match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes) {
        Ok(Versioned { version, .. }) if version != VERSION => Err(RemoteError::OAuth(format!(
            "{} has format {version}, and this release reads {VERSION}. Upgrade, or delete it",
            path.display()
        ))),
        stored => Ok((stored.and_then(|stored| serde_json::from_value(stored.content))).ok()),
    }
}

fn failed(verb: &str, path: &Path, error: &io::Error) -> RemoteError {
    RemoteError::OAuth(format!("cannot {verb} {}: {error}", path.display()))
}

fn digest(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    let hex = digest.as_ref().iter().map(|byte| format!("{byte:02x}"));
    hex.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_made_locked_and_rewritten_on_this_system() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = Folder(scratch.path().join("tokens").join("identity"));
        let _turn = folder.take_turn().unwrap();
        let lock = File::open(folder.0.join("lock")).unwrap();
        assert!(matches!(lock.try_lock(), Err(fs::TryLockError::WouldBlock)));
        let path = folder.0.join(REQUEST_FILE);
        for content in [1, 2] {
            folder.write(&path, &content).unwrap();
            assert_eq!(read(&path).unwrap(), Some(content));
        }
        assert_eq!(list(&folder.0).unwrap().len(), 2);
    }
}
