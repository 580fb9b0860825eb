//! Names for a key that show nothing of it.

use alloc::string::String;
use core::fmt;
use core::hash::Hash;

use siphasher::sip128::{Hasher128, SipHasher};

use super::Key;

/// A keyed hash that names a [`Key`]. Only equality of keys decides who shares.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Fingerprint(u128);

impl Fingerprint {
    /// SipHash-128 of `key`, whose `Hash` encoding delimits every field.
    pub fn of(secret: &[u8; 16], key: &Key) -> Self {
        let mut hasher = SipHasher::new_with_key(secret);
        key.hash(&mut hasher);
        Self(hasher.finish128().as_u128())
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Fingerprint(..)")
    }
}

/// Names a connection: `name::fingerprint`, or `name::unpooled-N`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ConnectionId(String);

impl ConnectionId {
    pub(crate) fn pooled(name: &str, fingerprint: Fingerprint) -> Self {
        Self(alloc::format!("{name}::{:032x}", fingerprint.0))
    }

    pub(crate) fn unpooled(name: &str, number: u64) -> Self {
        Self(alloc::format!("{name}::unpooled-{number}"))
    }

    /// The whole id. It holds the fingerprint, so keep it out of logs.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The server's name, which may itself hold `::`.
    pub fn server(&self) -> &str {
        self.0.rsplit_once("::").map_or("", |(name, _)| name)
    }
}

impl fmt::Debug for ConnectionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}::..", self.server())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_connection_id_splits_at_the_last_separator() {
        assert_eq!(ConnectionId::unpooled("a::b", 3).server(), "a::b");
        assert_eq!(
            ConnectionId::unpooled("a::b", 3).as_str(),
            "a::b::unpooled-3"
        );
    }
}
