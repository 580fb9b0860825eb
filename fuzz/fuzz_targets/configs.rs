//! Any text, as any client's config: it is read or refused with a place, and wrapping its servers
//! and then unwrapping them gives back every byte.

#![no_main]
#![allow(dead_code, unused_imports, reason = "part of the command is enough")]

// The command is no library, so its reader and editor are compiled in.
#[path = "../../src/install/edit.rs"]
mod edit;
#[path = "../../src/clients/reader/mod.rs"]
pub mod reader;
#[path = "../../src/sharing/mod.rs"]
mod sharing;
#[path = "../../src/terminal.rs"]
mod terminal;
#[path = "../../src/platform"]
mod platform {
    mod facts;
    #[path = "unix/files.rs"]
    pub mod files;
    mod system;

    pub use self::{facts::*, system::System};
}
mod clients {
    pub use crate::reader;
}

use clap::ValueEnum;
use libfuzzer_sys::{Corpus, fuzz_target};

use edit::{Args, Edit, Edits};
use reader::{Client, Node, Source, outline};
use sharing::Surroundings;

fuzz_target!(|text: &str| -> Corpus {
    for &client in Client::value_variants().iter().chain([&Client::Mcpool]) {
        let path = "/nonexistent/config".into();
        if check(&Source { path, client }, text).is_none() {
            return Corpus::Reject;
        }
    }
    Corpus::Keep
});

/// `None` if the text would have the reader open a file of the fuzzer's choosing.
fn check(source: &Source, text: &str) -> Option<()> {
    let Ok(root) = Node::parse(text, source.format()) else {
        read(source, text);
        return Some(());
    };
    if names_a_file(&root) {
        return None;
    }
    read(source, text);
    let front = ["/bin/mcpool", "run", "--"].map(String::from);
    let (mut wraps, mut unwraps) = (Edits::new(), Edits::new());
    for entry in outline(&root, source.client.dialect()).unwrap_or_default() {
        if let Ok(Some(line)) = entry.command_line() {
            wraps.insert(entry.keys.clone(), Edit::Wrap(front.to_vec()));
            unwraps.insert(entry.keys, Edit::Unwrap(front.len(), Args::of(&line)));
        }
    }
    // The editor may refuse a layout, but what it has wrapped it must restore.
    if !wraps.is_empty()
        && let Some(wrapped) = edit::apply(source, text, &wraps)
    {
        let restored = edit::apply(source, &wrapped, &unwraps);
        assert_eq!(restored.as_deref(), Some(text), "from {wrapped:?}");
    }
    Some(())
}

fn read(source: &Source, text: &str) {
    let surroundings = Surroundings {
        env: [("V".into(), "${V}".into())].into_iter().collect(),
        cwd: "/nonexistent".into(),
        home: "/nonexistent".into(),
    };
    let errors = match source.parse(text, &surroundings) {
        Ok(entries) => entries.into_iter().filter_map(|e| e.server.err()).collect(),
        Err(error) => vec![error],
    };
    for error in errors {
        let (line, column) = error.position.expect("a place");
        let line = text.split('\n').nth(line - 1).expect("a line of the text");
        assert!(column <= line.chars().count() + 1);
    }
}

fn names_a_file(node: &Node) -> bool {
    match &node.value {
        reader::Value::Text(text) => text.contains("{file:"),
        reader::Value::List(items) => items.iter().any(names_a_file),
        _ => (node.members().iter()).any(|m| m.name == "envFile" || names_a_file(&m.node)),
    }
}
