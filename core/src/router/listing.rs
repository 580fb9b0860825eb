//! One of a server's lists, with all its pages joined.

use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::hash::{Hash, Hasher};

use siphasher::sip::SipHasher13;

use crate::message::{Message, Text, json};
use crate::{CallError, Filter};

const MAX_PAGES: usize = 10_000;
/// Paging ends after this many pages in a row with nothing new.
const MAX_BARREN_PAGES: usize = 64;

/// The lists that a server offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ListKind {
    /// `tools/list`.
    Tools,
    /// `prompts/list`.
    Prompts,
    /// `resources/list`.
    Resources,
    /// `resources/templates/list`.
    Templates,
}

impl ListKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [Self::Tools, Self::Prompts, Self::Resources, Self::Templates];

    /// The kind that `method` lists.
    pub(crate) fn listed_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    /// The method that lists it.
    pub fn method(self) -> &'static str {
        [
            "tools/list",
            "prompts/list",
            "resources/list",
            "resources/templates/list",
        ][self as usize]
    }

    /// The capability that advertises it, which also names its `list_changed` notice.
    pub(super) fn capability(self) -> &'static str {
        ["tools", "prompts", "resources", "resources"][self as usize]
    }

    pub(super) fn array(self) -> &'static str {
        ["tools", "prompts", "resources", "resourceTemplates"][self as usize]
    }

    /// The field that no two items share.
    fn identity(self) -> &'static str {
        ["name", "name", "uri", "uriTemplate"][self as usize]
    }

    pub(super) fn is_filtered_by(self, filter: &Filter) -> bool {
        !filter.is_open() && matches!(self, Self::Tools | Self::Prompts)
    }
}

/// A whole list, unfiltered. Its items keep their exact bytes.
#[derive(Debug)]
pub struct Listing {
    kind: ListKind,
    /// The first page's result without its items, for the fields beside them.
    shell: String,
    items: Vec<Item>,
    unfiltered: Text,
    digest: u64,
}

#[derive(Clone, Debug, Hash)]
struct Item {
    name: Text,
    json: Text,
    digest: u64,
}

impl Hash for Listing {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl Listing {
    /// The JSON of each item that passes `filter`.
    pub fn items(&self, filter: &Filter) -> impl Iterator<Item = &str> {
        self.passing(filter).map(|item| &*item.json)
    }

    fn passing(&self, filter: &Filter) -> impl Iterator<Item = &Item> {
        let passes =
            move |item: &&Item| !self.kind.is_filtered_by(filter) || filter.accepts(&item.name);
        self.items.iter().filter(passes)
    }

    /// A number that changes when the view through `filter` does.
    pub fn digest(&self, filter: &Filter) -> u64 {
        if self.kind.is_filtered_by(filter) {
            digest_of(self.passing(filter))
        } else {
            self.digest
        }
    }

    /// The result of the list's method, as seen through `filter`.
    pub(super) fn result(&self, filter: &Filter) -> Text {
        if self.kind.is_filtered_by(filter) {
            self.render(filter)
        } else {
            self.unfiltered.clone()
        }
    }

    fn render(&self, filter: &Filter) -> Text {
        let array = format!("[{}]", self.items(filter).collect::<Vec<_>>().join(","));
        with_array(self.kind, &self.shell, &array).into()
    }
}

fn with_array(kind: ListKind, result: &str, array: &str) -> String {
    json::rewrite(result, |key, value| match key {
        "nextCursor" => None,
        _ if key == kind.array() => Some(array),
        _ => Some(value),
    })
}

fn digest_of<'a>(items: impl Iterator<Item = &'a Item>) -> u64 {
    let mut hasher = SipHasher13::new();
    items.for_each(|item| hasher.write_u64(item.digest));
    hasher.finish()
}

/// The pages so far.
#[derive(Clone, Debug, Default, Hash)]
pub(super) struct Pages {
    shell: Option<String>,
    items: Vec<Item>,
    names: BTreeSet<Text>,
    cursors: BTreeSet<Text>,
    bytes: usize,
    barren: usize,
}

impl Pages {
    /// Adds a page, and returns the raw cursor of the next one if there is one worth asking for.
    pub(super) fn add(
        &mut self,
        kind: ListKind,
        page: &Message,
        max_bytes: usize,
    ) -> Result<Option<Text>, CallError> {
        let malformed =
            || CallError::BadReply(format!("its result has no \"{}\" array", kind.array()));
        let [array, cursor] = json::pick(
            page.body(),
            [kind.array(), "nextCursor"],
            json::OtherCase::Counts,
        )
        .map_err(|_| malformed())?;
        // Go writes an empty list as null.
        let array = array.ok_or_else(malformed)?;
        let elements =
            json::elements(if array == "null" { "[]" } else { array }).map_err(|_| malformed())?;
        self.shell
            .get_or_insert_with(|| with_array(kind, page.body(), "[]"));
        self.barren += 1;
        for element in elements {
            let json = page.text().slice_ref(element);
            let name = json::get_string(element, &[kind.identity()]);
            let name = name.map_or_else(|| json.clone(), |name| name.into_owned().into());
            if self.names.insert(name.clone()) {
                (self.barren, self.bytes) = (0, self.bytes + element.len());
                let digest = SipHasher13::new().hash(element.as_bytes());
                self.items.push(Item { name, json, digest });
            }
        }
        let cursor = cursor
            .filter(|cursor| !matches!(*cursor, "null" | "\"\""))
            .map(Text::from);
        let cursor = cursor
            .filter(|cursor| self.barren < MAX_BARREN_PAGES && self.cursors.insert(cursor.clone()));
        self.bytes += cursor.as_ref().map_or(0, |cursor| cursor.len());
        if self.bytes > max_bytes {
            return Err(CallError::TooLarge {
                size: self.bytes,
                limit: max_bytes,
            });
        }
        if self.cursors.len() >= MAX_PAGES {
            return Err(CallError::BadReply(format!(
                "{} has more than {MAX_PAGES} pages",
                kind.method()
            )));
        }
        Ok(cursor)
    }

    pub(super) fn join(self, kind: ListKind) -> Listing {
        let mut listing = Listing {
            kind,
            shell: self.shell.unwrap_or_default(),
            digest: digest_of(self.items.iter()),
            items: self.items,
            unfiltered: Text::new(),
        };
        listing.unfiltered = listing.render(&Filter::default());
        listing
    }
}
