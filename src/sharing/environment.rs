//! Which of a session's variables reach a shared server.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::files::SearchPath;
use super::{Environment, PlanError, Request, Scope};
use crate::platform::System;

/// Variables that differ between windows and mean nothing to a server. Patterns stay narrow:
/// `CLAUDE_*` or `*_SESSION*` would match real credentials.
#[rustfmt::skip]
const NOISE: &[&str] = &[
    // Shell
    "_", "SHLVL", "OLDPWD", "COLUMNS", "LINES", "STARSHIP_SESSION_KEY", "ATUIN_SESSION",
    "ATUIN_HISTORY_ID", "FNM_MULTISHELL_PATH",
    // Terminal
    "TERM", "COLORTERM", "TERM_PROGRAM*", "TERM_SESSION_ID", "ITERM_SESSION_ID", "TMUX",
    "TMUX_PANE", "STY", "WINDOW", "WINDOWID", "ZELLIJ*", "KITTY_*", "WEZTERM_*", "ALACRITTY_*",
    "GNOME_TERMINAL_*", "KONSOLE_*", "WT_SESSION", "GPG_TTY",
    // Login
    "SSH_TTY", "SSH_CLIENT", "SSH_CONNECTION", "XDG_SESSION_ID", "SECURITYSESSIONID",
    "INVOCATION_ID", "JOURNAL_STREAM",
    // Clients
    "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SSE_PORT", "CLAUDE_CODE_MESSAGING_*", "CLAUDE_PID",
    "OPENCODE_PID", "QWEN_CODE_SESSION_ID", "VSCODE_PID", "VSCODE_IPC_HOOK*", "TRACEPARENT",
    // The daemon's own settings
    "MCPOOL_DRAIN_MS", "MCPOOL_MAX_IDLE_MS", "MCPOOL_TRANSPORTS", "MCPOOL_BUDGET",
    "MCPOOL_BUDGET_MODE",
];

/// Variables that only say which project a session is in. Most of `npm_config_*` is not here:
/// it holds the registry and its token.
#[rustfmt::skip]
const PROJECT: &[&str] = &[
    // Clients and editors
    "CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR", "QWEN_PROJECT_DIR", "CURSOR_PROJECT_DIR",
    "WORKSPACE_FOLDER", "WORKSPACE_FOLDER_PATHS", "VSCODE_CWD", "ZED_WORKTREE_ROOT",
    "GEMINI_CLI_IDE_WORKSPACE_PATH", "QWEN_CODE_IDE_WORKSPACE_PATH",
    // Package scripts
    "INIT_CWD", "PROJECT_CWD", "PNPM_SCRIPT_SRC_DIR", "npm_package_*", "npm_lifecycle_*",
    "npm_command", "npm_config_local_prefix",
    // The bookkeeping of tools that switch environments by folder
    "DIRENV_DIR", "DIRENV_FILE", "DIRENV_DIFF", "DIRENV_WATCHES", "MISE_PROJECT_ROOT",
    "MISE_CONFIG_ROOT", "MISE_ORIGINAL_CWD", "__MISE_DIFF", "__MISE_SESSION", "__MISE_WATCH",
    "PYENV_DIR", "RBENV_DIR",
];

/// Lists of folders that hold a server's code.
const CODE_PATHS: &[&str] = &["CLASSPATH", "LD_LIBRARY_PATH", "NODE_PATH", "PYTHONPATH"];

/// The whole environment of a server that runs in `cwd`.
pub(super) fn for_server(
    request: &Request,
    session: &Environment,
    scope: Scope,
    cwd: &Path,
    search_path: &SearchPath,
) -> Result<Environment, PlanError> {
    validate("--keep-env", &request.keep_env)?;
    validate("--drop-env", &request.drop_env)?;

    let system = session.system();
    let is_shared = scope != Scope::Session;
    let mut env = session.clone();
    if is_shared {
        match system {
            System::Linux | System::MacOs => env.insert("PWD".into(), cwd.into()),
            // Only a Unix shell's own spelling of the folder would be there.
            System::Windows => env.remove("PWD"),
        }
        if let Some(resolved) = env.get("PATH").and_then(|_| search_path.joined()) {
            env.insert("PATH".into(), resolved);
        }
    }
    let mut for_server = Environment::on(system);
    for (name, value) in env.iter() {
        if !is_passed(request, system, scope, name) {
            continue;
        }
        if listed_on(system, &request.keep_env, name) || !is_shared {
            for_server.insert(name.clone(), value.clone());
        } else {
            // On Windows one client passes `Path`, and another `PATH`.
            for_server.insert(system.usual_spelling(name), value.clone());
        }
    }
    Ok(for_server)
}

/// The values that a global server would get, and that may name one of the project's files.
pub(super) fn global_values(request: &Request, session: &Environment) -> Vec<OsString> {
    let (system, mut values) = (session.system(), Vec::new());
    for (name, value) in session.iter() {
        if !is_passed(request, system, Scope::Global, name)
            || listed_on(system, &["PATH", "CDPATH"], name)
        {
            continue;
        }
        if listed_on(system, CODE_PATHS, name) {
            // A `.` in one is a habit of the shell's profile.
            let folders = std::env::split_paths(value).map(|folder| Path::new(".").join(folder));
            values.extend(folders.filter(|it| it != Path::new(".")).map(Into::into));
        } else {
            values.push(value.clone());
        }
    }
    values
}

fn is_passed(request: &Request, system: System, scope: Scope, name: &OsStr) -> bool {
    let unwanted = listed_on(system, &request.drop_env, name)
        || (scope != Scope::Session && differs_by_window(system, name))
        || (scope == Scope::Global && listed_on(system, PROJECT, name));
    !unwanted || listed_on(system, &request.keep_env, name)
}

/// Whether `word` refers to a variable that the global scope drops or changes.
pub(super) fn mentions_project_variable(word: &str) -> bool {
    word.to_ascii_uppercase().contains("%CD%")
        || word
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .any(|name| name.eq_ignore_ascii_case("PWD") || listed(PROJECT, name.as_ref()))
}

/// Whether a variable differs between windows and means nothing to a server. `PWD` only repeats
/// the working directory.
pub fn is_noise(name: &OsStr) -> bool {
    name == "PWD" || differs_by_window(System::HERE, name)
}

fn differs_by_window(system: System, name: &OsStr) -> bool {
    listed_on(system, NOISE, name) || listed_on(system, system.noise(), name)
}

/// Whether a variable is among `patterns`. A trailing `*` matches any ending.
pub fn listed(patterns: &[impl AsRef<str>], name: &OsStr) -> bool {
    listed_on(System::HERE, patterns, name)
}

fn listed_on(system: System, patterns: &[impl AsRef<str>], name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    patterns.iter().any(|pattern| {
        let pattern = pattern.as_ref().as_bytes();
        match pattern.strip_suffix(b"*") {
            Some(prefix) => {
                (name.get(..prefix.len())).is_some_and(|start| system.same_name(start, prefix))
            }
            None => system.same_name(name, pattern),
        }
    })
}

fn validate(flag: &'static str, patterns: &[String]) -> Result<(), PlanError> {
    let bad = |pattern: &String| {
        let prefix = pattern.strip_suffix('*').unwrap_or(pattern);
        pattern.is_empty() || prefix.contains(['=', '*'])
    };
    if patterns.iter().any(bad) {
        return Err(PlanError::BadVariable(flag));
    }
    Ok(())
}
