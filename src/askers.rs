//! Remembers which servers have sent sampling or elicitation requests, across daemon runs.

use std::collections::BTreeSet;
use std::io::{self, Write};

use serde::{Deserialize, Serialize};

use crate::home::Home;
use crate::platform::files;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<Names> {
    version: u32,
    servers: Names,
}

/// The stored names. A missing, damaged or newer file gives none: a server's next request
/// teaches the pool again.
pub fn load(home: &Home) -> BTreeSet<String> {
    let bytes = std::fs::read(home.askers_file()).unwrap_or_default();
    match serde_json::from_slice(&bytes) {
        Ok(Stored {
            version: VERSION,
            servers,
        }) => servers,
        _ => BTreeSet::new(),
    }
}

/// Replaces the stored names in one step, in a file for its owner alone.
pub fn store(home: &Home, servers: &BTreeSet<String>) -> io::Result<()> {
    let mut file = tempfile::Builder::new().make_in(home.path(), files::create_private)?;
    file.write_all(&serde_json::to_vec(&Stored {
        version: VERSION,
        servers,
    })?)?;
    file.persist(home.askers_file())?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_come_back_unless_the_file_is_unreadable() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::at(scratch.path());
        assert!(load(&home).is_empty());
        let names = BTreeSet::from(["a::b".to_owned(), "é\"".to_owned()]);
        store(&home, &names).unwrap();
        assert_eq!(load(&home), names);
        assert!(files::is_private(&home.askers_file()).unwrap());
        for text in ["{", r#"{"version":2,"servers":["a"]}"#] {
            std::fs::write(home.askers_file(), text).unwrap();
            assert!(load(&home).is_empty());
        }
    }
}
