//! How programs, files and variables are named.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf, Prefix};

use crate::process::Recipe;

/// All that can be started without an interpreter. `PATHEXT` may list more, such as `.JS`.
const EXTENSIONS: [&str; 4] = ["com", "exe", "bat", "cmd"];

/// Reads UTF-8 that may also hold unpaired surrogates. The bytes may come from another process.
pub(in crate::platform) fn decode(mut bytes: &[u8]) -> OsString {
    let mut units = Vec::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        units.extend(chunk.valid().encode_utf16());
        bytes = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xED, high @ 0xA0..=0xBF, low @ 0x80..=0xBF, rest @ ..] => {
                units.push(0xD000 | u16::from(high & 0x3F) << 6 | u16::from(low & 0x3F));
                rest
            }
            [_, rest @ ..] => {
                units.push(char::REPLACEMENT_CHARACTER as u16);
                rest
            }
        };
    }
    OsString::from_wide(&units)
}

pub(crate) fn is_same_variable(name: &OsStr, other: &str) -> bool {
    name.eq_ignore_ascii_case(other)
}

/// `cmd.exe` leaves names that begin with `=`, such as `=C:` for that drive's directory.
pub(crate) fn is_variable_name(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [_, rest @ ..] if !rest.contains(&b'='))
}

/// The file names that the recipe's program may have. A name with no extension is not one: beside
/// `npx.cmd` lies `npx`, a script for Unix.
pub(crate) fn spellings(recipe: &Recipe) -> Vec<OsString> {
    let listed = (recipe.variable("PATHEXT").map(OsString::from))
        .or_else(|| std::env::var_os("PATHEXT"))
        .unwrap_or_default();
    let listed = listed.to_string_lossy().to_ascii_lowercase();
    let listed = listed
        .split(';')
        .filter_map(|it| it.trim().strip_prefix('.'));
    let mut extensions: Vec<_> = listed.filter(|it| EXTENSIONS.contains(it)).collect();
    if extensions.is_empty() {
        extensions.extend(EXTENSIONS);
    }
    let extended = extensions.into_iter().map(|extension| {
        let mut name = recipe.program.clone();
        name.extend([".", extension].map(OsStr::new));
        name
    });
    let as_given = is_executable(recipe.program.as_ref()).then(|| recipe.program.clone());
    as_given.into_iter().chain(extended).collect()
}

/// The folders in a recipe's `PATH`. Unlike in `cmd.exe`, the working directory is not implied, so
/// a file in a project cannot stand in for an installed program.
pub(crate) fn search_path(path: Option<&OsStr>) -> Vec<PathBuf> {
    match path {
        Some(path) => (std::env::split_paths(path).filter(|it| it != Path::new(""))).collect(),
        None => vec![system_root().join("System32"), system_root()],
    }
}

/// The URI of an absolute path: `file:///C:/work`, or for a share `file://host/share/work`.
pub(crate) fn file_uri(path: &Path, escape: fn(&[u8]) -> String) -> String {
    let text = |part: &OsStr| escape(part.as_encoded_bytes());
    let parts = path.components().filter_map(|part| match part {
        Component::RootDir => None,
        Component::Prefix(prefix) => Some(match prefix.kind() {
            Prefix::Disk(letter) | Prefix::VerbatimDisk(letter) => {
                format!("/{}:", char::from(letter))
            }
            Prefix::UNC(host, share) | Prefix::VerbatimUNC(host, share) => {
                format!("{}/{}", text(host), text(share))
            }
            _ => format!("/{}", text(prefix.as_os_str())),
        }),
        _ => Some(text(part.as_os_str())),
    });
    // `C:` alone would mean that drive's current directory.
    let end = if path.parent().is_none() { "/" } else { "" };
    format!("file://{}{end}", parts.collect::<Vec<_>>().join("/"))
}

pub(crate) fn is_executable(file: &Path) -> bool {
    has_extension(file, &EXTENSIONS)
}

pub(super) fn is_batch_file(file: &Path) -> bool {
    has_extension(file, &["bat", "cmd"])
}

pub(super) fn system_root() -> PathBuf {
    std::env::var_os("SystemRoot").map_or_else(|| r"C:\Windows".into(), PathBuf::from)
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    // Not `Path::extension`, for which a file named `.cmd` has none.
    let mut parts = file
        .as_os_str()
        .as_encoded_bytes()
        .rsplitn(2, |byte| *byte == b'.');
    let (Some(last), Some(_)) = (parts.next(), parts.next()) else {
        return false;
    };
    extensions
        .iter()
        .any(|it| last.eq_ignore_ascii_case(it.as_bytes()))
}
