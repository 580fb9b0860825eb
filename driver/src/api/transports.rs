//! Picks the connector for each transport.

use std::sync::Arc;

use mcpool_core::{Key, Transport};

use crate::engine::{Connector, Link, Outbound};
use crate::{StdioConnector, Task};

/// The transports on this machine. With the `remote` feature, the others never get here.
pub(super) struct Transports {
    pub(super) stdio: StdioConnector,
    #[cfg(feature = "sdk")]
    pub(super) sdk: crate::sdk::SdkConnector,
}

impl Connector for Transports {
    fn connect(&self, key: Arc<Key>, link: Link) -> (Outbound, Task) {
        match key.launch.transport {
            Transport::Stdio => self.stdio.connect(key, link),
            #[cfg(feature = "sdk")]
            Transport::Sdk => self.sdk.connect(key, link),
            #[cfg(not(feature = "sdk"))]
            Transport::Sdk => link.refuse("this build lacks the `sdk` feature. Turn it on".into()),
            Transport::Http | Transport::Sse | Transport::Websocket => {
                link.refuse("this build lacks the `remote` feature. Turn it on".into())
            }
        }
    }
}
