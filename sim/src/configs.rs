//! What a script's words for a server, a config and a filter mean to the core.

use std::sync::{Arc, LazyLock};

use mcpool_core::{Filter, Launch, Name, OAuthConfig, ServerConfig, Transport};
use strum::VariantArray;

use crate::action::{Config, Millis, Server, View};

/// How long a call to a [`Config::Hasty`] server may take. No config allows less.
pub(crate) const HASTY_TIMEOUT: Millis = 20_000;

static LAUNCHES: LazyLock<Vec<Arc<Launch>>> = LazyLock::new(|| {
    let launch = |config: &Config| Arc::new(config.server_config().split().0);
    Config::VARIANTS.iter().map(launch).collect()
});

impl Config {
    pub(crate) fn launch(self) -> Arc<Launch> {
        LAUNCHES[self as usize].clone()
    }

    /// Found by address, so that the answer does not rest on the core's idea of equal configs.
    pub(crate) fn of(launch: &Arc<Launch>) -> Self {
        let at = LAUNCHES.iter().position(|known| Arc::ptr_eq(known, launch));
        Self::VARIANTS[at.expect("the hub starts only what it was given")]
    }

    fn server_config(self) -> ServerConfig {
        let mut config = ServerConfig::stdio("server", ["--stdio"]);
        let mut oauth = OAuthConfig::default();
        match self {
            Self::Plain => {}
            Self::OtherEnv => config.env = [("TOKEN".into(), "other".into())].into(),
            Self::OtherSecret => oauth.client_secret = Some("other".into()),
            Self::OtherAudience => oauth.audiences = vec!["other".into()],
            Self::OtherRedirect => oauth.redirect_uri = Some("other".into()),
            Self::Hasty => config.timeout = Some(HASTY_TIMEOUT),
            Self::Http => config.transport = Some(Transport::Http),
        }
        config.oauth = Some(oauth);
        config
    }
}

impl View {
    pub(crate) fn filter(self) -> Filter {
        match self {
            Self::AllTools => Filter::default(),
            Self::NoWrite => Filter::new(None, &["write".into()]),
            Self::OnlyRead => Filter::new(Some(&["read(path)".into()]), &[]),
        }
    }
}

impl Server {
    pub(crate) fn name(self) -> Name {
        Name::new_static(["a", "a::b", "b"][self as usize])
    }

    pub(crate) fn named(name: &str) -> Self {
        name.parse()
            .expect("the hub knows only the names that it was given")
    }
}
