//! The configured servers, and what a new version of the file changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use mcpool_core::front::Refusal;
use mcpool_core::hub::Sharing;
use mcpool_core::{Filter, Key, Launch, Name, Profile};
use serde::de::IgnoredAny;

use crate::cli::Run;
use crate::clients::{self, Entry, Source};
use crate::sharing::Surroundings;
use crate::terminal::complain;

/// How an HTTP client's server is started and seen.
#[derive(Clone)]
pub struct Recipe {
    pub launch: Arc<Launch>,
    pub sharing: Sharing,
    pub filter: Filter,
    pub start_timeout: Option<Duration>,
}

pub struct Server {
    entry: Entry,
    /// Or why it cannot be started.
    pub recipe: Result<Recipe, String>,
}

/// What a reload means for a server's sessions.
pub enum Change {
    /// They stay, and see it through this filter.
    Filter(Filter),
    /// They end.
    Replaced,
}

pub struct Catalog {
    source: Source,
    surroundings: Surroundings,
    pub servers: BTreeMap<Name, Server>,
}

impl Catalog {
    pub fn load(source: Source) -> Result<Self> {
        let mut catalog = Self {
            source,
            surroundings: Surroundings::current()?,
            servers: BTreeMap::new(),
        };
        catalog.reload()?;
        Ok(catalog)
    }

    /// A broken file changes nothing, and a broken entry keeps its last good version.
    pub fn reload(&mut self) -> Result<Vec<(Name, Change)>> {
        let entries = self.source.servers(&self.surroundings)?;
        // The reader forgives an empty or unfinished file, which here is a save that was cut short.
        if entries.is_empty() && !self.servers.is_empty() {
            let is_whole = serde_json::from_str::<IgnoredAny>(&self.source.text()?).is_ok();
            let path = self.source.path.display();
            ensure!(
                is_whole,
                "{path} is empty or unfinished; to have no servers, write {{}}"
            );
        }
        let mut old = std::mem::take(&mut self.servers);
        let mut changes = Vec::new();
        for entry in entries {
            let name = Name::new(&entry.name);
            let recipe = recipe(&entry, &self.surroundings);
            let new = Server { entry, recipe };
            let server = match (old.remove(&name), &new.recipe) {
                (Some(old), Err(why)) if new.entry.enabled && old.usable().is_some() => {
                    complain(format_args!("{why}. Its last good config stays in use"));
                    old
                }
                (old, recipe) => {
                    if let (Err(why), true) = (recipe, new.entry.enabled) {
                        complain(why);
                    }
                    changes.extend(old.and_then(|old| Some((name.clone(), old.change(&new)?))));
                    new
                }
            };
            self.servers.insert(name, server);
        }
        changes.extend(old.into_keys().map(|name| (name, Change::Replaced)));
        Ok(changes)
    }

    /// Reads one entry again, for its file of variables is not watched. A file that is broken or
    /// lacks the entry is left to the next reload.
    pub fn reread(&mut self, name: &Name) -> Result<Option<Change>, String> {
        let entries = self.source.servers(&self.surroundings).unwrap_or_default();
        let entry = (entries.into_iter()).find(|entry| entry.name == *name && entry.enabled);
        let (Some(entry), Some(old)) = (entry, self.servers.get_mut(name)) else {
            self.refresh(name);
            return Ok(None);
        };
        let recipe = Ok(recipe(&entry, &self.surroundings)?);
        Ok(std::mem::replace(old, Server { entry, recipe }).change(old))
    }

    /// Looks at the server's files again, so that a new session gets code that was edited.
    pub fn refresh(&mut self, name: &str) {
        if let Some(server) = self.servers.get_mut(name) {
            match recipe(&server.entry, &self.surroundings) {
                // Its sessions may have a running process, and a failed start says what is wrong.
                Err(_) if server.recipe.is_ok() => {}
                recipe => server.recipe = recipe,
            }
        }
    }

    pub fn find(&self, name: &str) -> Result<&Recipe, Refusal> {
        let Some(server) = self.servers.get(name).filter(|it| it.entry.enabled) else {
            let why = format!("no server {name:?} is configured and enabled. See /workspace/mcp");
            return Err(Refusal::new(404, why));
        };
        server.recipe.as_ref().map_err(|why| Refusal::new(503, why))
    }

    /// What the hub needs to restart a server that has no session.
    pub fn keys(&self) -> BTreeMap<Name, Option<Key>> {
        let key = |name: &Name, recipe: &Recipe| Key {
            name: name.clone(),
            launch: recipe.launch.clone(),
            profile: Profile::default(),
            serial: recipe.sharing.serial,
        };
        (self.servers.iter())
            .map(|(name, server)| (name.clone(), server.usable().map(|it| key(name, it))))
            .collect()
    }
}

impl Server {
    fn usable(&self) -> Option<&Recipe> {
        self.recipe.as_ref().ok().filter(|_| self.entry.enabled)
    }

    /// Why it is enabled and yet cannot be started.
    pub fn problem(&self) -> Option<&String> {
        self.recipe.as_ref().err().filter(|_| self.entry.enabled)
    }

    fn change(&self, new: &Self) -> Option<Change> {
        // An edit to the server's own files is no change of config.
        let config = |recipe: &Recipe| {
            let mut launch = Launch::clone(&recipe.launch);
            launch.stamps = Default::default();
            (launch, recipe.sharing)
        };
        match (self.usable()?, new.usable()) {
            (old, Some(new)) if config(old) == config(new) => {
                (old.filter != new.filter).then(|| Change::Filter(new.filter.clone()))
            }
            _ => Some(Change::Replaced),
        }
    }
}

fn recipe(entry: &Entry, surroundings: &Surroundings) -> Result<Recipe, String> {
    let hello = clients::hello(entry, &Run::default(), surroundings);
    let hello = hello.map_err(|error| format!("{error:#}"))?;
    Ok(Recipe {
        launch: Arc::new(hello.launch),
        start_timeout: hello.start_timeout,
        sharing: Sharing {
            // Many HTTP clients open a session for each call, and do not mean to start afresh.
            starts_fresh: false,
            ..hello.sharing
        },
        filter: Filter::new(hello.include_tools.as_deref(), &hello.exclude_tools),
    })
}
