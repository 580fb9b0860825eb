//! The pool's home: one folder with the daemon's socket, lock, settings and logs.

use std::io;
use std::path::{Path, PathBuf};

use mcpool_driver::create_private_folder;

use crate::platform::{Exposure, Listener, System, files};

/// Where a pool keeps its files. There is one daemon for each.
#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

/// Why a home cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum HomeError {
    /// Neither the environment nor the user database gives a home.
    #[error("cannot find your home folder; set HOME or MCPOOL_HOME to an absolute path")]
    Unknown,
    /// The folder cannot be made or read.
    #[error("cannot use {0:?} as the pool's home: {1}; set MCPOOL_HOME to a folder of your own")]
    Io(PathBuf, io::Error),
    /// The home, or a folder above it, is someone else's.
    #[error(
        "{0:?} belongs to another user ({1}), who could replace the pool's socket; \
         set MCPOOL_HOME to a folder of your own"
    )]
    Foreign(PathBuf, String),
    /// Others may write to the home, or rename a folder above it.
    #[error(
        "other users can write to {0:?}, and so replace the pool's socket; \
         {remedy}, or set MCPOOL_HOME to a folder of your own",
        remedy = System::HERE.how_to_close_a_folder()
    )]
    Exposed(PathBuf),
}

impl Home {
    /// `MCPOOL_HOME`, or else `~/.mcpool`. Nothing else counts: some clients strip variables such
    /// as `XDG_RUNTIME_DIR`, and all must find the same daemon.
    pub fn locate() -> Result<Self, HomeError> {
        let chosen = std::env::var_os("MCPOOL_HOME").filter(|path| !path.is_empty());
        Self::resolve(chosen.map(PathBuf::from), std::env::home_dir)
    }

    fn resolve(
        chosen: Option<PathBuf>,
        user_home: impl FnOnce() -> Option<PathBuf>,
    ) -> Result<Self, HomeError> {
        let path = chosen.unwrap_or_else(|| Path::new("~").join(".mcpool"));
        // No shell expands the `~` in a client's config file.
        let path = match path.strip_prefix("~") {
            Ok(rest) => (user_home().filter(|home| home.is_absolute()))
                .ok_or(HomeError::Unknown)?
                .join(rest),
            Err(_) => std::path::absolute(&path).map_err(|error| HomeError::Io(path, error))?,
        };
        Ok(Self::at(path))
    }

    /// The home at an absolute `path`.
    pub fn at(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into() }
    }

    /// Makes the folder if need be, and checks that no other user controls it.
    pub fn create(&self) -> Result<(), HomeError> {
        let failed = |error| HomeError::Io(self.path.clone(), error);
        create_private_folder(&self.path).map_err(failed)?;
        match files::exposure(&self.path).map_err(failed)? {
            None => Ok(()),
            Some(Exposure::Foreign(path, owner)) => Err(HomeError::Foreign(path, owner)),
            Some(Exposure::Writable(path)) => Err(HomeError::Exposed(path)),
        }
    }

    /// The folder, as an absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The daemon's socket, or on Windows the file that names its pipe.
    pub fn socket_file(&self) -> PathBuf {
        self.path.join(Listener::FILE)
    }

    /// The settings.
    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    /// The names of the servers that ask their clients questions.
    pub fn askers_file(&self) -> PathBuf {
        self.path.join("askers.json")
    }

    /// The token that `mcpool serve` has generated.
    pub fn token_file(&self) -> PathBuf {
        self.path.join("token.json")
    }

    /// The folder of the logs.
    pub fn logs_dir(&self) -> PathBuf {
        self.path.join("logs")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_home_is_always_absolute() {
        let user = std::path::absolute("/u").unwrap();
        let resolve = |chosen: Option<&str>| {
            let home = Home::resolve(chosen.map(Into::into), || Some(user.clone()));
            home.unwrap().path
        };
        assert_eq!(resolve(None), user.join(".mcpool"));
        assert_eq!(resolve(Some("~/p")), user.join("p"));
        assert_eq!(
            resolve(Some("p")),
            std::env::current_dir().unwrap().join("p")
        );
        assert!(matches!(
            Home::resolve(None, || None),
            Err(HomeError::Unknown)
        ));
    }
}
