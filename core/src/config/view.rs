//! What belongs to one lease, and never decides sharing.

use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::sync::Arc;
use core::time::Duration;

/// One lease's settings. Changing them needs no reconnect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SessionView {
    /// Which tools and prompts the lease sees and may call.
    pub filter: Filter,
    /// Whether the host trusts the server's tools.
    pub trust: Option<bool>,
    /// The host's description of the server.
    pub description: Option<String>,
    /// The host's extension that supplied the config.
    pub extension_name: Option<String>,
    /// How long a start that this lease causes may take.
    pub discovery_timeout: Option<Duration>,
}

/// A compiled filter on the names of tools and prompts. The default accepts all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Filter(Option<Arc<Names>>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Names {
    include: Option<BTreeSet<String>>,
    exclude: BTreeSet<String>,
}

impl Filter {
    /// Compiles a filter. An `include` item is cut at its first `(`; `exclude` is exact and wins.
    pub fn new(include: Option<&[String]>, exclude: &[String]) -> Self {
        if include.is_none() && exclude.is_empty() {
            return Self(None);
        }
        let name = |item: &String| item.split_once('(').map_or(&**item, |cut| cut.0).into();
        Self(Some(Arc::new(Names {
            include: include.map(|items| items.iter().map(name).collect()),
            exclude: exclude.iter().cloned().collect(),
        })))
    }

    /// Whether the tool or prompt called `name` passes.
    pub fn accepts(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|names| {
            !names.exclude.contains(name)
                && names.include.as_ref().is_none_or(|set| set.contains(name))
        })
    }

    /// Whether everything passes.
    pub fn is_open(&self) -> bool {
        self.0.is_none()
    }
}
