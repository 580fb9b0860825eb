//! The files that a start depends on: the executable, scripts, and what the cwd holds.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf, is_separator};
use std::time::UNIX_EPOCH;

use super::launch::{Launch, Target, has_script_extension, split_option};
use super::{Environment, PlanError, environment};
use crate::platform::System;
use crate::platform::files::{facts_at, may_execute, real_path};
use crate::terminal::printable;

/// Files in the cwd that servers and their launchers read unasked.
const LOCAL_SETTINGS: &[&str] = &[".env", ".npmrc", "uv.toml"];

/// A session's `PATH`, with its directories made absolute and their symlinks resolved.
pub(super) struct SearchPath {
    pub system: System,
    directories: Vec<PathBuf>,
    /// The value of `PATHEXT`.
    extensions: Option<OsString>,
}

impl SearchPath {
    pub(super) fn new(env: &Environment, cwd: &Path) -> Self {
        let system = env.system();
        let path = (env.get("PATH")).map_or(system.default_path().as_ref(), OsString::as_os_str);
        // An empty entry means the cwd on Unix. On Windows it is common, and means nothing.
        let counts = |entry: &PathBuf| system != System::Windows || !entry.as_os_str().is_empty();
        let mut directories = Vec::new();
        for directory in std::env::split_paths(path).filter(counts) {
            let directory = resolved(cwd.join(directory));
            if !directories.contains(&directory) {
                directories.push(directory);
            }
        }
        Self {
            system,
            directories,
            extensions: env.get("PATHEXT").cloned(),
        }
    }

    /// As a variable's value, unless a resolved directory has the separator in its name.
    pub(super) fn joined(&self) -> Option<OsString> {
        std::env::join_paths(&self.directories).ok()
    }

    /// Finds `program` as a shell would. The file's own symlink stays: a virtual environment's
    /// `python` and multi-call binaries go by the path that they were started with.
    pub(super) fn find(&self, program: &OsStr, cwd: &Path) -> Result<PathBuf, PlanError> {
        let is_path = has_separator(program);
        let direct = is_path.then(|| anchored(program.as_ref(), cwd));
        let searched = self
            .directories
            .iter()
            .filter(|_| !is_path)
            .map(|d| d.join(program));
        let mut unusable = None;
        for path in direct.into_iter().chain(searched) {
            let files = (self.system).program_files(path.clone(), self.extensions.as_deref());
            if let Some(file) = (files.into_iter()).find(|file| file.is_file() && may_execute(file))
            {
                return Ok(file);
            }
            unusable = unusable.or_else(|| path.is_file().then_some(path));
        }
        Err(unusable.map_or_else(|| not_found(program, is_path), PlanError::NotExecutable))
    }
}

fn has_separator(word: &OsStr) -> bool {
    (word.as_encoded_bytes().iter()).any(|&byte| is_separator(byte.into()))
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
    real_path(&directory).unwrap_or(directory)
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
    let env_files = launch.words.windows(2).filter_map(|pair| {
        let (option, value) = split_option(&pair[1]);
        let option = if option.is_empty() { &pair[0] } else { option };
        (option.as_encoded_bytes().starts_with(b"--env-file")).then(|| launch.directory.join(value))
    });
    let settings = [cwd.join(".env")].into_iter().chain(env_files).collect();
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
    .chain(facts_at(cwd).map(|folder| {
        (
            "folder".to_owned(),
            format!("{}:{}", folder.id.0, folder.id.1),
        )
    }))
    .collect()
}

fn version(path: &Path) -> Option<String> {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    let modified = file.modified().ok()?.duration_since(UNIX_EPOCH);
    let modified = modified.unwrap_or_else(|before| before.duration());
    let (seconds, nanos) = (modified.as_secs(), modified.subsec_nanos());
    let number = facts_at(path).map_or(0, |facts| facts.id.1);
    Some(format!("{seconds}.{nanos:09}:{}:{number}", file.len()))
}

/// Whether a server that can leave the cwd might still start differently in another folder.
pub(super) fn depends_on_cwd(launch: &Launch, cwd: &Path) -> bool {
    launch.has_shell_code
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
    // `anchor_paths` mends only a word that is a path as a whole.
    let sets_local_path = |word: &OsString| {
        let assignment = split_option(word)
            .1
            .to_str()
            .and_then(|word| word.split_once('='));
        assignment.is_some_and(|(_, value)| is_local_path(value.as_ref(), launch, cwd))
    };
    local_code
        || launch.words.iter().any(sets_local_path)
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
        let is_file =
            names_local_file(value, launch, cwd) && value.as_encoded_bytes().contains(&b'.');
        if is_file || is_relative_path(value, launch, cwd) {
            let mut whole = option.to_owned();
            whole.push(anchored(value.as_ref(), cwd));
            *arg = whole;
        }
    }
}

/// Whether a variable's value would mean another file in another folder.
pub(super) fn is_local_path(value: &OsStr, launch: &Launch, cwd: &Path) -> bool {
    let text = value.to_string_lossy();
    let has_relative_part = (text.split([' ', ',', '='])).any(|part| part.starts_with("./"))
        || text.split(',').any(|part| part.ends_with("=."));
    has_relative_part
        || is_relative_path(value, launch, cwd)
        || (Path::new(value).is_relative() && cwd.join(value).is_file())
}

/// Whether `word` is certainly a relative path. A bare word such as `stdio` is not, even if a
/// file has that name.
fn is_relative_path(word: &OsStr, launch: &Launch, cwd: &Path) -> bool {
    let path = Path::new(word);
    let is_script = matches!(&launch.target, Target::Script(script) if script == path);
    path.starts_with(".")
        || path.starts_with("..")
        || word.as_encoded_bytes().starts_with(b".:")
        || (is_script && path.is_relative() && !launch.has_own_directory)
        || (has_separator(word) && names_local_file(word, launch, cwd))
}

fn names_local_file(word: &OsStr, launch: &Launch, cwd: &Path) -> bool {
    !word.is_empty()
        && Path::new(word).is_relative()
        && launch.target_word.as_deref() != Some(word)
        && cwd.join(word).exists()
}
