//! Puts known bugs back into a copy of the core, one at a time, and shows that random runs alone
//! catch each under the right checker and shrink it to a few steps.
//!
//! Run `cargo run -p mcpool-sim --example bugs`, with the names of some bugs or with none for all.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use mcpool_sim::Script;
use serde::Deserialize;

const MOST_STEPS: usize = 15;
const MOST_RUNS: &str = "20000";
const SOURCES: [&str; 6] = [
    "Cargo.toml",
    "core/Cargo.toml",
    "core/src",
    "sim/Cargo.toml",
    "sim/src",
    "sim/bugs",
];

type Outcome<T> = Result<T, Box<dyn Error>>;
/// Contents, by path from the root of the workspace.
type Tree = BTreeMap<PathBuf, String>;

#[derive(Deserialize)]
struct Catalog {
    version: u32,
    bug: Vec<Bug>,
}

#[derive(Deserialize)]
struct Bug {
    name: String,
    what: String,
    checker: String,
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    file: PathBuf,
    find: String,
    replace: String,
}

fn bugs() -> Outcome<Vec<Bug>> {
    match toml::from_str(include_str!("bugs.toml"))? {
        Catalog { version: 1, bug } => Ok(bug),
        Catalog { version, .. } => Err(format!("bugs.toml has version {version}, not 1").into()),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("the simulator is a folder of the workspace")
}

/// Those of the [`SOURCES`] that `folder` has.
fn read(folder: &Path) -> Outcome<Tree> {
    let mut tree = Tree::new();
    let mut paths = Vec::from(SOURCES.map(PathBuf::from));
    while let Some(path) = paths.pop() {
        let place = folder.join(&path);
        if place.is_dir() {
            for child in fs::read_dir(place)? {
                paths.push(path.join(child?.file_name()));
            }
        } else if place.exists() {
            tree.insert(path, fs::read_to_string(place)?);
        }
    }
    Ok(tree)
}

/// The core and the simulator, as a workspace of their own.
fn sound_tree() -> Outcome<Tree> {
    let mut tree = read(root())?;
    let mut manifest: toml::Table = tree[Path::new("Cargo.toml")].parse()?;
    manifest.retain(|section, _| ["workspace", "profile"].contains(&section));
    manifest["workspace"]["members"] = vec!["core", "sim"].into();
    tree.insert("Cargo.toml".into(), manifest.to_string());
    Ok(tree)
}

impl Bug {
    fn put_into(&self, mut tree: Tree) -> Outcome<Tree> {
        for Edit {
            file,
            find,
            replace,
        } in &self.edit
        {
            let text = tree.get_mut(&Path::new("core/src").join(file));
            let text = text.ok_or_else(|| format!("{}: there is no {file:?}", self.name))?;
            let places: Vec<_> = text
                .char_indices()
                .filter_map(|(at, _)| Some(at..at + matched(&text[at..], find)?))
                .collect();
            let [place] = &places[..] else {
                let (name, count) = (&self.name, places.len());
                return Err(format!("{name}: {file:?} has {find:?} {count} times, not once. Update sim/bugs/bugs.toml").into());
            };
            text.replace_range(place.clone(), replace);
        }
        Ok(tree)
    }
}

/// The length of `pattern` at the start of `text`, however its lines are broken there.
fn matched(text: &str, pattern: &str) -> Option<usize> {
    let mut words = pattern.split_whitespace();
    let rest = text.strip_prefix(words.next()?)?;
    let rest = words.try_fold(rest, |rest, word| rest.trim_start().strip_prefix(word))?;
    Some(text.len() - rest.len())
}

/// Writes only what differs, so that cargo rebuilds no more than it must.
fn write(tree: &Tree, folder: &Path) -> Outcome<()> {
    let before = read(folder)?;
    for path in before.keys().filter(|path| !tree.contains_key(*path)) {
        fs::remove_file(folder.join(path))?;
    }
    for (path, text) in tree {
        if before.get(path) != Some(text) {
            let path = folder.join(path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(path, text)?;
        }
    }
    Ok(())
}

/// Builds the copy in `folder`, and says how random runs caught its bug.
fn hunt(bug: &Bug, folder: &Path) -> Outcome<String> {
    let found = folder.join(format!("{}.sim", bug.name));
    let output = Command::new(env!("CARGO"))
        .args([
            "run",
            "--quiet",
            "--profile",
            "quick",
            "--target-dir",
            "target",
            "--package",
            "mcpool-sim",
        ])
        .args(["--", "run", "--runs", MOST_RUNS, "--out"])
        .arg(&found)
        .current_dir(folder)
        .output()?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let verdict = printed.lines().next().unwrap_or_default();
    if output.status.success() {
        return Err(format!("{MOST_RUNS} runs did not catch it").into());
    }
    if !verdict.contains(&format!("fails under {}:", bug.checker)) {
        let errors = String::from_utf8_lossy(&output.stderr);
        return Err(format!("it should fail under {}:\n{printed}{errors}", bug.checker).into());
    }
    if Script::parse(&fs::read_to_string(found)?)?.actions.len() > MOST_STEPS {
        return Err(format!("it should shrink to {MOST_STEPS} steps:\n{printed}").into());
    }
    Ok(verdict.into())
}

fn main() -> Outcome<ExitCode> {
    let (names, mut bugs): (Vec<_>, _) = (std::env::args().skip(1).collect(), bugs()?);
    if let Some(name) = names
        .iter()
        .find(|name| bugs.iter().all(|bug| bug.name != **name))
    {
        return Err(format!("there is no bug {name:?} in sim/bugs/bugs.toml").into());
    }
    bugs.retain(|bug| names.is_empty() || names.contains(&bug.name));
    let (sound, folder) = (sound_tree()?, root().join("target/bugs"));
    fs::create_dir_all(&folder)?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let mut caught = 0;
    for bug in &bugs {
        write(&bug.put_into(sound.clone())?, &folder)?;
        let outcome = hunt(bug, &folder);
        caught += usize::from(outcome.is_ok());
        let outcome = outcome.unwrap_or_else(|error| format!("MISSED: {error}"));
        println!("{}: {}\n    {outcome}", bug.name, bug.what);
    }
    println!(
        "{caught} of {} caught. Their scripts are in target/bugs",
        bugs.len()
    );
    Ok(ExitCode::from(u8::from(caught < bugs.len())))
}

#[test]
fn every_bug_still_applies() -> Outcome<()> {
    let sound = sound_tree()?;
    for bug in bugs()? {
        assert!(
            bug.put_into(sound.clone())? != sound,
            "{} changes nothing",
            bug.name
        );
    }
    Ok(())
}

#[test]
fn the_copy_keeps_no_file_that_has_moved() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    for path in ["core/src/key.rs", "core/src/key/mod.rs"] {
        let tree = Tree::from([(path.into(), String::new())]);
        write(&tree, folder.path())?;
        assert_eq!(read(folder.path())?, tree);
    }
    Ok(())
}
