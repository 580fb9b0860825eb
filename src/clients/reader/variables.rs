//! Expands variables as each client would.

use std::ffi::OsStr;
use std::path::Path;

use crate::sharing::Surroundings;

/// A way to write a variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    /// `${V}` and `${V:-default}`.
    Braced,
    /// `$V`.
    Bare,
    /// `${env:V}`, `${workspaceFolder}`, `${userHome}` and their kin.
    Editor,
    /// `{env:V}` and `{file:path}`.
    Opencode,
}

/// What becomes of a variable that is not set.
#[derive(Clone, Copy)]
pub enum Unset {
    Error,
    Empty,
    /// It stays as it was written.
    Literal,
}

/// All that a variable can refer to.
pub(super) struct Variables<'a> {
    pub syntaxes: &'static [Syntax],
    pub unset: Unset,
    pub surroundings: &'a Surroundings,
    /// The project's folder.
    pub workspace: &'a Path,
    /// The folder of the config file.
    pub folder: &'a Path,
}

/// A variable's length in the text, and its value.
type Found = Option<(usize, Result<String, String>)>;

impl Variables<'_> {
    /// Replaces each variable, once: a value is never expanded in its turn.
    pub(super) fn expand(&self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some(start) = text.find(['$', '{']) {
            expanded.push_str(&text[..start]);
            text = &text[start..];
            let mut syntaxes = self.syntaxes.iter();
            let (length, value) = (syntaxes.find_map(|syntax| self.read(*syntax, text)))
                .unwrap_or_else(|| (1, Ok(text[..1].into())));
            expanded.push_str(&value?);
            text = &text[length..];
        }
        Ok(expanded + text)
    }

    /// The value of a variable of the session.
    pub(super) fn get(&self, name: &str) -> Result<Option<String>, String> {
        let value = self.surroundings.env.get(name);
        value.map(|value| utf8(value, name)).transpose()
    }

    fn read(&self, syntax: Syntax, text: &str) -> Found {
        let opening = match syntax {
            Syntax::Bare => {
                let rest = text.strip_prefix('$')?;
                let name = &rest[..rest.find(|c| !in_name(c)).unwrap_or(rest.len())];
                let written = &text[..=name.len()];
                return is_name(name).then(|| (written.len(), self.value(name, written)));
            }
            Syntax::Opencode => "{",
            Syntax::Braced | Syntax::Editor => "${",
        };
        let (inside, _) = text.strip_prefix(opening)?.split_once('}')?;
        let written = &text[..=opening.len() + inside.len()];
        let value = match (syntax, inside.split_once(':')) {
            (Syntax::Editor | Syntax::Opencode, Some(("env", name))) if is_name(name) => {
                self.value(name, written)
            }
            (Syntax::Editor, Some(("input" | "command" | "config", _))) => Err(format!(
                "only the editor can fill in {written}; use ${{env:NAME}} to run this elsewhere"
            )),
            (Syntax::Editor, None) => utf8(self.predefined(inside)?, inside),
            (Syntax::Opencode, Some(("file", path))) => {
                let text = super::read_text(&self.path(self.folder, path));
                (text.map(|text| text.trim().into()))
                    .map_err(|error| format!("cannot read {written}: {error}"))
            }
            (Syntax::Braced, None) if is_name(inside) => self.value(inside, written),
            (Syntax::Braced, Some((name, rest))) if is_name(name) => {
                let default = rest.strip_prefix('-')?;
                let set = |value: Option<String>| value.filter(|value| !value.is_empty());
                (self.get(name)).map(|value| set(value).unwrap_or(default.into()))
            }
            _ => return None,
        };
        Some((written.len(), value))
    }

    fn value(&self, name: &str, written: &str) -> Result<String, String> {
        match (self.get(name)?, self.unset) {
            (Some(value), _) => Ok(value),
            (None, Unset::Empty) => Ok(String::new()),
            (None, Unset::Literal) => Ok(written.into()),
            (None, Unset::Error) => Err(format!(
                "{name} is not set; set it, or give a default as in ${{{name}:-default}}"
            )),
        }
    }

    fn predefined(&self, name: &str) -> Option<&OsStr> {
        match name {
            "workspaceFolder" | "workspaceRoot" => Some(self.workspace.as_ref()),
            "workspaceFolderBasename" => self.workspace.file_name(),
            "userHome" => Some(self.surroundings.home.as_ref()),
            "cwd" => Some(self.surroundings.cwd.as_ref()),
            "pathSeparator" | "/" => Some(std::path::MAIN_SEPARATOR_STR.as_ref()),
            _ => None,
        }
    }

    /// `path` taken from `base`, or from the user's home if it starts with `~`.
    pub(super) fn path(&self, base: &Path, path: &str) -> std::path::PathBuf {
        match Path::new(path).strip_prefix("~") {
            Ok(rest) => self.surroundings.home.join(rest),
            Err(_) => base.join(path),
        }
    }
}

fn utf8(value: &OsStr, name: &str) -> Result<String, String> {
    let text = value.to_str().map(Into::into);
    text.ok_or_else(|| format!("the value of {name} is not UTF-8"))
}

fn in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(in_name)
}
