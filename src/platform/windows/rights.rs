//! Compares the rights of processes, by their access tokens.

use std::io;
use std::os::windows::io::AsHandle;

use super::sys::security::{Access, Token};
use crate::platform::{Mismatch, Rights, Socket, compare};

/// The last number of the integrity level that ordinary programs have.
const MEDIUM_INTEGRITY: u32 = 0x2000;

/// Checks that the peer has this process's user, integrity level and Windows session, and,
/// `with_confinement`, that both or neither are confined.
pub fn check_peer(socket: &Socket, with_confinement: bool) -> Result<(), Mismatch> {
    let ours = own_token()?;
    // A process id can pass to another process. A pipe's owner cannot be feigned.
    if Access::of(socket.as_handle())?.owner()?.as_ref() != Some(&ours.user) {
        return Err(Mismatch::Differs(vec!["user"]));
    }
    let theirs = match Token::of(socket.peer()?) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && !socket.is_hung_up() => {
            return Err(Mismatch::Differs(vec!["user or integrity level"]));
        }
        theirs => theirs?,
    };
    compare(
        &rights(ours, with_confinement),
        &rights(theirs, with_confinement),
    )
}

/// Why this process may be confined in ways that cannot be compared, if it may.
pub fn confinement() -> Option<&'static str> {
    own_token().map_or(
        Some("the access token cannot be read, as in a sandbox"),
        |token| confinement_of(&token),
    )
}

pub(super) fn own_token() -> io::Result<Token> {
    Token::of(std::process::id())
}

fn confinement_of(token: &Token) -> Option<&'static str> {
    let level = token
        .integrity
        .rsplit('-')
        .next()
        .and_then(|level| level.parse().ok());
    if token.is_app_container {
        Some("this process is in an AppContainer")
    } else if token.is_restricted {
        Some("the access token is restricted, as it is in a sandbox")
    } else if level.is_none_or(|level: u32| level < MEDIUM_INTEGRITY) {
        Some("the integrity level is low, as it is in a sandbox")
    } else {
        None
    }
}

fn rights(token: Token, with_confinement: bool) -> Rights {
    let confinement = confinement_of(&token).filter(|_| with_confinement);
    vec![
        ("user", token.user),
        ("integrity level", token.integrity),
        ("Windows session", token.session.to_string()),
        ("sandbox", confinement.unwrap_or_default().into()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_named() {
        let differences = |change: fn(&mut Token)| {
            let mut theirs = own_token().unwrap();
            change(&mut theirs);
            match compare(&rights(own_token().unwrap(), true), &rights(theirs, true)) {
                Err(Mismatch::Differs(aspects)) => aspects.join(", "),
                other => format!("{other:?}"),
            }
        };
        assert_eq!(differences(|_| {}), "Ok(())");
        assert_eq!(differences(|token| token.user.push('0')), "user");
        assert_eq!(differences(|token| token.session += 1), "Windows session");
        assert_eq!(differences(|token| token.is_restricted = true), "sandbox");
        assert_eq!(
            differences(|token| token.is_app_container = true),
            "sandbox"
        );
        let lower = |token: &mut Token| token.integrity = "S-1-16-4096".into();
        assert_eq!(differences(lower), "integrity level, sandbox");
    }
}
