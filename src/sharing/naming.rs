//! The name that a server has in `status` and `logs`.

use std::path::Path;

use super::PlanError;
use super::files::anchored;
use super::known::{Known, installed_package};
use super::launch::{Launch, Target, has_script_extension};
use super::launchers::among;
use crate::platform::System;
use crate::terminal::printable;

pub(super) const MAX_NAME_CHARS: usize = 128;

/// Names of files and folders that say nothing about which server this is.
const GENERIC: &str = "index main __main__ server mcp mcp-server mcp_server app cli run start \
                       stdio dist build out src lib bin scripts";

/// `name`, if it can be a server's.
pub fn validate(name: &str) -> Result<String, PlanError> {
    if name.trim().is_empty() || name.chars().count() > MAX_NAME_CHARS || printable(name) != name {
        return Err(PlanError::BadName);
    }
    Ok(name.to_owned())
}

/// Names the package, script or program. Other arguments are never used: they may be secrets.
pub(super) fn default_name(launch: &Launch, known: Option<&Known>, program: &Path) -> String {
    let name = match &launch.target {
        Target::Package(package) => Some(of_package(package)),
        Target::Module(module) => {
            let telling = module.rsplit('.').find(|part| !among(GENERIC, part));
            telling
                .map(str::to_owned)
                .or_else(|| of_folder(&launch.directory))
        }
        Target::Script(script) => of_script(launch.system, &anchored(script, &launch.directory)),
        Target::Program(file) if has_script_extension(file) => of_script(launch.system, file),
        Target::Program(file) => launch.system.program_name(file),
        Target::Project => of_folder(&anchored(".".as_ref(), &launch.directory)),
        Target::Unknown => known.map(|known| of_package(known.package)),
    };
    let name = name.filter(|name| !name.trim().is_empty());
    let name = (name.or_else(|| launch.system.program_name(program))).unwrap_or_default();
    printable(&name).chars().take(MAX_NAME_CHARS).collect()
}

/// `@acme/weather` is `weather`, but `@acme/mcp` is `acme-mcp`.
fn of_package(package: &str) -> String {
    let mut parts = package.trim_start_matches('@').rsplit('/');
    match (parts.next().unwrap_or(package), parts.next()) {
        (name, Some(owner)) if among(GENERIC, name) => format!("{owner}-{name}"),
        (name, _) => name.to_owned(),
    }
}

fn of_script(system: System, script: &Path) -> Option<String> {
    if let Some(package) = installed_package(system, script) {
        return Some(of_package(&package));
    }
    let stem = script.file_stem()?.to_string_lossy();
    let folder = among(GENERIC, &stem).then(|| of_folder(script.parent()?));
    folder.flatten().or(Some(stem.into_owned()))
}

fn of_folder(folder: &Path) -> Option<String> {
    (folder.ancestors())
        .filter_map(|folder| Some(folder.file_name()?.to_string_lossy()))
        .find(|name| !among(GENERIC, name))
        .map(Into::into)
}
