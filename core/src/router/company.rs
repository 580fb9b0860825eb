//! Whether a process is one client's alone.

use crate::ClientId;

/// How many different clients something has had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Company {
    /// None.
    Nobody,
    /// Only this one.
    Only(ClientId),
    /// More than one.
    Several,
}

impl Company {
    pub(super) fn with(self, client: ClientId) -> Self {
        if self.is_at_most(client) {
            Self::Only(client)
        } else {
            Self::Several
        }
    }

    /// Whether there has been no client but `client`.
    pub(super) fn is_at_most(self, client: ClientId) -> bool {
        self == Self::Nobody || self == Self::Only(client)
    }
}
