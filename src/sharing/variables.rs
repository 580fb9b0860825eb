//! A set of environment variables, with a system's rule for which names are the same.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

use crate::platform::System;

/// Environment variables, in the order of their names. They need not be UTF-8.
#[derive(Clone, PartialEq, Eq)]
pub struct Environment {
    system: System,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// No variables, under the rules of `system`.
    pub fn on(system: System) -> Self {
        let variables = BTreeMap::new();
        Self { system, variables }
    }

    /// The system whose rules hold.
    pub fn system(&self) -> System {
        self.system
    }

    /// A variable's value.
    pub fn get(&self, name: impl AsRef<OsStr>) -> Option<&OsString> {
        self.variables.get(self.spelling(name.as_ref()))
    }

    /// Sets a variable, in place of any that is the same under another spelling.
    pub fn insert(&mut self, name: OsString, value: OsString) {
        self.remove(&name);
        self.variables.insert(name, value);
    }

    /// Unsets a variable.
    pub fn remove(&mut self, name: impl AsRef<OsStr>) {
        let name = self.spelling(name.as_ref()).to_owned();
        self.variables.remove(&name);
    }

    /// Keeps the variables whose names pass.
    pub fn retain(&mut self, keep: impl Fn(&OsStr) -> bool) {
        self.variables.retain(|name, _| keep(name));
    }

    /// Each name, as it was last spelled, and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    fn spelling<'a>(&'a self, name: &'a OsStr) -> &'a OsStr {
        if self.system != System::Windows {
            return name;
        }
        let mut known = self.variables.keys().map(OsString::as_os_str);
        (known.find(|known| known.eq_ignore_ascii_case(name))).unwrap_or(name)
    }
}

impl Default for Environment {
    fn default() -> Self {
        Self::on(System::HERE)
    }
}

impl Extend<(OsString, OsString)> for Environment {
    fn extend<I: IntoIterator<Item = (OsString, OsString)>>(&mut self, pairs: I) {
        (pairs.into_iter()).for_each(|(name, value)| self.insert(name, value));
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(pairs: I) -> Self {
        let mut env = Self::default();
        env.extend(pairs);
        env
    }
}
