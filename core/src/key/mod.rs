//! What makes two sessions' servers the same server.

mod fingerprint;
mod keyring;
mod profile;

use alloc::borrow::Cow;
use alloc::sync::Arc;

use crate::{Launch, Name};

pub use fingerprint::{ConnectionId, Fingerprint};
pub(crate) use keyring::Keyring;
pub use profile::{Era, Profile, Roots};

/// Sessions share a process only when their keys are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    /// The server's name.
    pub name: Name,
    /// How the server is started.
    pub launch: Arc<Launch>,
    /// What the server is told about its client.
    pub profile: Profile,
    /// Whether the server gets one call at a time.
    pub serial: bool,
}

impl Key {
    /// The names, never the values, of what differs from `other`.
    pub(crate) fn differences<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = Cow<'a, str>> {
        let (ours, theirs) = (&self.profile, &other.profile);
        let fields = [
            (
                "protocol version",
                (ours.era, &ours.version) != (theirs.era, &theirs.version),
            ),
            (
                "client capabilities",
                ours.capabilities != theirs.capabilities,
            ),
            ("roots", ours.roots != theirs.roots),
            ("serial", self.serial != other.serial),
        ];
        let fields = fields.into_iter().filter(|(_, differs)| *differs);
        let labels = fields.map(|(label, _)| label.into());
        self.launch.differences(&other.launch).chain(labels)
    }

    /// What this key has in common with those that differ from it only in their roots.
    pub(crate) fn family(&self) -> Self {
        match self.profile.roots {
            Roots::Undeclared => self.clone(),
            _ => self.with_roots(Roots::Pending),
        }
    }

    /// Whether a server would describe itself alike under both keys, roots aside.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let profile = Profile {
            roots: other.profile.roots.clone(),
            ..self.profile.clone()
        };
        self.name == other.name && profile == other.profile && self.launch.is_like(&other.launch)
    }

    /// This key with other roots.
    pub(crate) fn with_roots(&self, roots: Roots) -> Self {
        let mut key = self.clone();
        key.profile.roots = roots;
        key
    }
}
