//! HTTP clients that take their proxies and certificates from a session's variables.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use mcpool_core::OsBytes;
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, NoProxy, Proxy, Url};
use rustls::{ClientConfig, RootCertStore};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use super::RemoteError;
use crate::os_string;
use crate::platform::is_same_variable;

/// The variables that choose a proxy. Of each pair, the lowercase one wins.
pub const PROXY_VARIABLES: [&str; 8] = [
    "http_proxy",
    "HTTP_PROXY",
    "https_proxy",
    "HTTPS_PROXY",
    "all_proxy",
    "ALL_PROXY",
    "no_proxy",
    "NO_PROXY",
];

/// The variables that name trusted certificates. The first two replace the system's roots, and the
/// last adds to them.
pub const CERTIFICATE_VARIABLES: [&str; 3] =
    ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// Below the 5 s after which Node and uvicorn close an idle connection. A call that met that close
/// would be lost, since none is sent twice.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const MAX_REDIRECTS: usize = 5;

/// What a client is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Messages,
    WebSocket,
    OAuth,
}

/// The variables that say how servers are reached. Of two with one name, the later counts.
#[derive(Clone)]
pub(super) struct Network(Vec<(OsString, OsString)>);

impl Network {
    pub(super) fn new<'a>(env: impl IntoIterator<Item = &'a (OsBytes, OsBytes)>) -> Self {
        let counts = |name: &OsStr| {
            let mut known = PROXY_VARIABLES.iter().chain(&CERTIFICATE_VARIABLES);
            known.any(|known| is_same_variable(name, known))
        };
        let env = env.into_iter();
        let env = env.map(|(name, value)| (os_string(name), os_string(value)));
        Self(env.filter(|(name, _)| counts(name)).collect())
    }

    pub(super) async fn client(&self, purpose: Purpose) -> Result<Client, RemoteError> {
        let network = self.clone();
        blocking(move || network.build(purpose)).await
    }

    fn build(&self, purpose: Purpose) -> Result<Client, RemoteError> {
        let unusable = |error: &dyn std::error::Error| {
            RemoteError::Config(format!("cannot set up an HTTP client: {error}"))
        };
        // It lacks post-quantum key exchange, but builds in a fraction of the time of aws-lc.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(&error))?
            .with_root_certificates(self.roots()?)
            .with_no_client_auth();
        if purpose != Purpose::WebSocket {
            tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        }
        let builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("mcpool/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT)
            .referer(false)
            .redirect(match purpose {
                Purpose::OAuth => Policy::none(),
                _ => Policy::custom(follow_within_origin),
            })
            .no_proxy();
        let proxies = self.proxies()?.into_iter();
        let builder = proxies.fold(builder, |builder, proxy| builder.proxy(proxy));
        builder.build().map_err(|error| unusable(&error))
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        let (_, value) = self
            .0
            .iter()
            .rfind(|(key, _)| is_same_variable(key, name))?;
        Some(value.as_os_str()).filter(|value| !value.is_empty())
    }

    fn proxies(&self) -> Result<Vec<Proxy>, RemoteError> {
        let either_case = |name: &str| {
            let value = self.get(name).or_else(|| self.get(&name.to_uppercase()))?;
            Some(value.to_string_lossy().into_owned())
        };
        let exceptions = either_case("no_proxy").and_then(|list| {
            let hosts: Vec<_> = list.split(',').map(without_port).collect();
            NoProxy::from_string(&hosts.join(","))
        });
        let kinds: [(_, fn(String) -> _); 3] = [
            ("http_proxy", Proxy::http),
            ("https_proxy", Proxy::https),
            ("all_proxy", Proxy::all),
        ];
        let proxy = |(name, kind): (&str, fn(String) -> reqwest::Result<Proxy>)| {
            Some(match kind(either_case(name)?) {
                Ok(proxy) => Ok(proxy.no_proxy(exceptions.clone())),
                Err(_) => Err(RemoteError::Config(format!(
                    "{name} is not a URL such as http://proxy:3128"
                ))),
            })
        };
        kinds.into_iter().filter_map(proxy).collect()
    }

    fn roots(&self) -> Result<RootCertStore, RemoteError> {
        let [file, folders, extra] = CERTIFICATE_VARIABLES.map(|name| self.get(name));
        let mut roots = RootCertStore::empty();
        for (name, file) in [("SSL_CERT_FILE", file), ("NODE_EXTRA_CA_CERTS", extra)] {
            let Some(file) = file else { continue };
            let found = load_certs_from_paths(Some(Path::new(file)), None);
            if roots.add_parsable_certificates(found.certs).0 == 0 {
                return Err(RemoteError::Config(format!(
                    "{name} names no readable file of PEM certificates. Correct it, or unset it"
                )));
            }
        }
        for folder in folders.into_iter().flat_map(std::env::split_paths) {
            roots.add_parsable_certificates(load_certs_from_paths(None, Some(&folder)).certs);
        }
        if file.is_none() && folders.is_none() {
            roots.add_parsable_certificates(load_native_certs().certs);
        }
        Ok(roots)
    }
}

/// reqwest would ignore an exception with a port, and send its credentials to the proxy.
fn without_port(exception: &str) -> &str {
    match exception.rsplit_once(':') {
        Some((host, _)) if !host.contains(':') || host.ends_with(']') => {
            host.trim().trim_matches(['[', ']'])
        }
        _ => exception,
    }
}

/// Any header, and the body, may hold credentials. The other redirects turn a POST into a GET.
fn follow_within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let earlier = attempt.previous();
    let stays = earlier
        .iter()
        .all(|url| url.origin() == attempt.url().origin());
    if stays && earlier.len() <= MAX_REDIRECTS && matches!(attempt.status().as_u16(), 307 | 308) {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// The host and port, which are all of an address that may be shown.
pub(super) fn host(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port()
        .map_or(host.into(), |port| format!("{host}:{port}"))
}

/// Runs file work on a thread that may block.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, RemoteError> + Send + 'static,
) -> Result<T, RemoteError> {
    let result = tokio::task::spawn_blocking(work).await;
    result.map_err(|error| RemoteError::Broken(error.to_string()))?
}
