//! The files that a start depends on: the executable, scripts, and what the cwd holds.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::launch::{Launch, Target, has_script_extension, split_option};
use super::{PlanError, environment};
use crate::terminal::printable;

/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Files in the cwd that servers and their launchers read unasked.
const LOCAL_SETTINGS: &[&str] = &[".env", ".npmrc", "uv.toml"];

/// A session's `PATH`, with its directories made absolute and their symlinks resolved.
pub(super) struct SearchPath(Vec<PathBuf>);

impl SearchPath {
    pub(super) fn new(path: Option<&OsString>, cwd: &Path) -> Self {
        let path = path.map_or(OsStr::new(DEFAULT_PATH), OsString::as_os_str);
        let mut directories = Vec::new();
        for directory in std::env::split_paths(path) {
            let directory = resolved(cwd.join(directory));
            if !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        Self(directories)
    }

    /// As a variable's value, unless a resolved directory has the separator in its name.
    pub(super) fn joined(&self) -> Option<OsString> {
        std::env::join_paths(&self.0).ok()
    }

    /// Finds `program` as a shell would. The file's own symlink stays: a virtual environment's
    /// `python` and multi-call binaries go by the path that they were started with.
    pub(super) fn find(&self, program: &OsStr, cwd: &Path) -> Result<PathBuf, PlanError> {
        let is_path = program.as_bytes().contains(&b'/');
        let direct = is_path.then(|| anchored(program.as_ref(), cwd));
        let searched = self.0.iter().filter(|_| !is_path).map(|d| d.join(program));
        let mut unusable = None;
        for candidate in direct.into_iter().chain(searched) {
            if !candidate.is_file() {
                continue;
            }
            if rustix::fs::access(&candidate, Access::EXEC_OK).is_ok() {
                return Ok(candidate);
            }
            unusable.get_or_insert(candidate);
        }
        Err(unusable.map_or_else(|| not_found(program, is_path), PlanError::NotExecutable))
    }
}

fn not_found(program: &OsStr, is_path: bool) -> PlanError {
    let program = program.to_string_lossy();
    // A whole command line or an assignment in the program's place may go on with a secret.
    let (shown, remedy) = match program.find([' ', '=']) {
        Some(end) => (
            format!("{}…", &program[..=end]),
            "check the path, give each argument as a word of its own, and set variables with `env`",
        ),
        None if is_path => (program.into(), "check the path"),
        None => (
            program.into(),
            "it is not on this session's PATH, so install it or give its full path",
        ),
    };
    let program = printable(&shown).into_owned();
    PlanError::NotFound { program, remedy }
}

fn resolved(directory: PathBuf) -> PathBuf {
    directory.canonicalize().unwrap_or(directory)
}

/// `path` made absolute, with symlinks resolved in all but its last part.
pub(super) fn anchored(path: &Path, cwd: &Path) -> PathBuf {
    let path = cwd.join(path);
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolved(parent.into()).join(name),
        _ => resolved(path),
    }
}

/// The versions of the code and settings that a new process would load.
pub(super) fn stamps(program: &Path, launch: &Launch, cwd: &Path) -> Vec<(String, String)> {
    let mut executables = vec![program.to_owned()];
    let mut scripts: Vec<PathBuf> = (launch.words.iter().skip(1))
        .map(|word| split_option(word).1)
        .filter(|word| has_script_extension(word.as_ref()))
        .map(|word| launch.directory.join(word))
        .collect();
    match &launch.target {
        Target::Program(inner) if inner != program => executables.push(inner.clone()),
        Target::Script(script) if !has_script_extension(script) => {
            let script = launch.directory.join(script);
            scripts.extend([script.with_extension("js"), script.join("index.js"), script]);
        }
        Target::Module(module) => {
            let module = launch.directory.join(module.replace('.', "/"));
            scripts.extend([module.with_extension("py"), module.join("__main__.py")]);
        }
        _ => {}
    }
    let settings = vec![cwd.join(".env")];
    [
        ("executable", executables),
        ("script", scripts),
        (".env", settings),
    ]
    .into_iter()
    .filter_map(|(label, files)| {
        let versions: Vec<_> = files.iter().filter_map(|file| version(file)).collect();
        (!versions.is_empty()).then(|| (label.to_owned(), versions.join(" ")))
    })
    // A folder that was removed and made again has its old path, and a process in it sees nothing.
    .chain(cwd.metadata().map(|folder| {
        (
            "folder".to_owned(),
            format!("{}:{}", folder.dev(), folder.ino()),
        )
    }))
    .collect()
}

fn version(file: &Path) -> Option<String> {
    let file = file.metadata().ok().filter(|file| file.is_file())?;
    let (seconds, nanos) = (file.mtime(), file.mtime_nsec());
    Some(format!(
        "{seconds}.{nanos:09}:{}:{}",
        file.size(),
        file.ino()
    ))
}

/// Whether the server might start differently in another folder.
pub(super) fn depends_on_cwd(launch: &Launch, cwd: &Path) -> bool {
    cannot_leave_cwd(launch, cwd)
        || LOCAL_SETTINGS.iter().any(|file| cwd.join(file).is_file())
        || launch.words.iter().enumerate().any(|(index, word)| {
            let text = word.to_string_lossy();
            let value = split_option(word).1;
            text.starts_with("--env-file")
                || environment::mentions_project_variable(&text)
                || is_relative_path(value, launch, cwd)
                || (index > 0 && names_local_file(value, launch, cwd))
        })
}

/// Whether the command finds its code through the cwd in a way that no argument can replace.
pub(super) fn cannot_leave_cwd(launch: &Launch, cwd: &Path) -> bool {
    let local_code = match &launch.target {
        Target::Package(package) => cwd.join("node_modules").join(package).exists(),
        Target::Module(module) => {
            let top = cwd.join(module.split('.').next().unwrap_or(module));
            top.is_dir() || top.with_extension("py").is_file()
        }
        _ => false,
    };
    let relative = |word: &OsString| is_relative_path(split_option(word).1, launch, cwd);
    local_code
        || (launch.uses_project && !launch.has_own_directory)
        || launch.has_relative_directory
        || (launch.uses_shell && launch.words.iter().skip(1).any(relative))
}

/// Makes the relative paths among `args` absolute, so that they hold in another folder.
pub(super) fn anchor_paths(args: &mut [OsString], launch: &Launch, cwd: &Path) {
    if launch.has_own_directory {
        return;
    }
    for arg in args {
        let (option, value) = split_option(arg);
        let is_file = names_local_file(value, launch, cwd) && value.as_bytes().contains(&b'.');
        if is_file || is_relative_path(value, launch, cwd) {
            let mut whole = option.to_owned();
            whole.push(anchored(value.as_ref(), cwd));
            *arg = whole;
        }
    }
}

/// Whether `word` is certainly a relative path. A bare word such as `stdio` is not, even if a
/// file has that name.
fn is_relative_path(word: &OsStr, launch: &Launch, cwd: &Path) -> bool {
    let path = Path::new(word);
    let is_script = matches!(&launch.target, Target::Script(script) if script == path);
    path.starts_with(".")
        || path.starts_with("..")
        || word.as_bytes().starts_with(b".:")
        || (is_script && path.is_relative() && !launch.has_own_directory)
        || (word.as_bytes().contains(&b'/') && names_local_file(word, launch, cwd))
}

fn names_local_file(word: &OsStr, launch: &Launch, cwd: &Path) -> bool {
    !word.is_empty()
        && Path::new(word).is_relative()
        && launch.target_word.as_deref() != Some(word)
        && cwd.join(word).exists()
}
