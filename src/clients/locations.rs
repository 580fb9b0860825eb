//! Where each client keeps its user's own config. A project's files are never looked for.

use std::path::{Path, PathBuf};

use super::Client::{self, *};
use super::Source;
use crate::platform::System;
use crate::sharing::Surroundings;

/// A folder that paths start from.
#[derive(Clone, Copy)]
enum Base {
    /// A folder in the user's home.
    Home(&'static str),
    /// A variable's value, or else this folder in the home.
    Variable(&'static str, &'static str),
    /// One base each for Linux, macOS and Windows.
    BySystem(&'static [Base; 3]),
}

const XDG_CONFIG: Base = Base::Variable("XDG_CONFIG_HOME", ".config");
const APP_DATA: Base = Base::Variable("APPDATA", "AppData/Roaming");
const APPLICATIONS: Base = Base::BySystem(&[
    XDG_CONFIG,
    Base::Home("Library/Application Support"),
    APP_DATA,
]);
const ZED: Base = Base::BySystem(&[XDG_CONFIG, Base::Home(".config"), APP_DATA]);

/// A `*` matches the rest of one folder's name.
#[rustfmt::skip]
const LOCATIONS: &[(Client, Base, &[&str])] = &[
    (ClaudeCode, Base::Variable("CLAUDE_CONFIG_DIR", ""), &[".claude.json"]),
    (ClaudeDesktop, APPLICATIONS, &["Claude/claude_desktop_config.json"]),
    // As a packaged app on Windows, it has a private copy of its `APPDATA`.
    (ClaudeDesktop, Base::Variable("LOCALAPPDATA", "AppData/Local"), &[
        "Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
    ]),
    (Cursor, Base::Home(""), &[".cursor/mcp.json"]),
    (VsCode, APPLICATIONS, &[
        "Code/User/mcp.json", "Code/User/profiles/*/mcp.json",
        "Code - Insiders/User/mcp.json", "Code - Insiders/User/profiles/*/mcp.json",
        "VSCodium/User/mcp.json", "VSCodium/User/profiles/*/mcp.json",
    ]),
    (Codex, Base::Variable("CODEX_HOME", ".codex"), &["config.toml"]),
    (Gemini, Base::Variable("GEMINI_CLI_HOME", ""), &[".gemini/settings.json"]),
    (Qwen, Base::Variable("QWEN_HOME", ".qwen"), &["settings.json"]),
    (Opencode, XDG_CONFIG, &[
        "opencode/config.json", "opencode/opencode.json", "opencode/opencode.jsonc",
    ]),
    // Windows spells it `Zed`, and ignores case.
    (Zed, ZED, &["zed/settings.json"]),
    (Windsurf, Base::Home(""), &[".codeium/windsurf/mcp_config.json", ".codeium/mcp_config.json"]),
];

/// The user's config files that exist, each once even if it has several names.
pub fn discover(surroundings: &Surroundings) -> Vec<Source> {
    let mut found: Vec<Source> = Vec::new();
    for &(client, base, patterns) in LOCATIONS {
        let base = base.resolve(surroundings);
        for path in patterns.iter().flat_map(|pattern| matches(&base, pattern)) {
            if path.is_file() && !found.iter().any(|other| same_file(&other.path, &path)) {
                // This gives it the separators of the system.
                let path = path.components().collect();
                found.push(Source { path, client });
            }
        }
    }
    found
}

/// Whether two paths lead to one file.
pub fn same_file(a: &Path, b: &Path) -> bool {
    a == b || matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

impl Base {
    fn resolve(self, surroundings: &Surroundings) -> PathBuf {
        let Surroundings { env, cwd, home } = surroundings;
        match self {
            Self::Home(folder) => home.join(folder),
            Self::Variable(name, folder) => match env.get(name) {
                Some(value) if !value.is_empty() => cwd.join(value),
                _ => home.join(folder),
            },
            Self::BySystem([linux, macos, windows]) => match env.system() {
                System::MacOs => macos.resolve(surroundings),
                System::Windows => windows.resolve(surroundings),
                System::Linux => linux.resolve(surroundings),
            },
        }
    }
}

fn matches(base: &Path, pattern: &str) -> Vec<PathBuf> {
    let Some((start, rest)) = pattern.split_once("*/") else {
        return vec![base.join(pattern)];
    };
    let (parent, start) = start.rsplit_once('/').unwrap_or(("", start));
    let folders = base.join(parent).read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = folders
        .filter(|folder| folder.file_name().to_string_lossy().starts_with(start))
        .map(|folder| folder.path().join(rest))
        .collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sharing::Environment;

    #[test]
    fn each_system_has_its_own_folders() {
        let scratch = tempfile::tempdir().unwrap();
        let expected = [
            (
                System::Linux,
                ["xdg/Code/User/profiles/1/mcp.json", "xdg/zed/settings.json"],
            ),
            (
                System::MacOs,
                [
                    "Library/Application Support/Code/User/mcp.json",
                    ".config/zed/settings.json",
                ],
            ),
            (
                System::Windows,
                [
                    "AppData/Roaming/Code/User/mcp.json",
                    "AppData/Roaming/zed/settings.json",
                ],
            ),
        ];
        for file in expected.iter().flat_map(|(_, files)| files) {
            let file = scratch.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "{}").unwrap();
        }
        for (system, files) in expected {
            let mut env = Environment::on(system);
            env.insert("XDG_CONFIG_HOME".into(), scratch.path().join("xdg").into());
            let (cwd, home) = (scratch.path().into(), scratch.path().into());
            let files = files.map(|file| Source::at(&scratch.path().join(file)));
            assert_eq!(
                discover(&Surroundings { env, cwd, home }),
                files,
                "{system:?}"
            );
        }
    }

    #[test]
    fn a_packaged_claude_desktop_is_found_and_no_other_package() {
        let scratch = tempfile::tempdir().unwrap();
        let [ours, _] = ["Claude_1x2y", "Other_1x2y"].map(|package| {
            let folder = format!("local/Packages/{package}/LocalCache/Roaming/Claude");
            let path = scratch
                .path()
                .join(folder)
                .join("claude_desktop_config.json");
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, "{}").unwrap();
            path
        });
        let mut env = Environment::on(System::Windows);
        env.insert("LocalAppData".into(), scratch.path().join("local").into());
        let (cwd, home) = (scratch.path().into(), scratch.path().into());
        let (path, client) = (ours, ClaudeDesktop);
        assert_eq!(
            discover(&Surroundings { env, cwd, home }),
            [Source { path, client }]
        );
    }
}
