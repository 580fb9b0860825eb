//! Which of a session's variables reach a shared server.

use std::ffi::OsStr;
use std::path::Path;

use super::files::SearchPath;
use super::{Environment, PlanError, Request, Scope};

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

    let mut env = session.clone();
    if scope != Scope::Session {
        env.insert("PWD".into(), cwd.into());
        if let Some(path) = env.get_mut(OsStr::new("PATH"))
            && let Some(resolved) = search_path.joined()
        {
            *path = resolved;
        }
    }
    env.retain(|name, _| {
        let unwanted = listed(&request.drop_env, name)
            || (scope != Scope::Session && listed(NOISE, name))
            || (scope == Scope::Global && listed(PROJECT, name));
        !unwanted || listed(&request.keep_env, name)
    });
    Ok(env)
}

/// Whether `word` refers to a variable that the global scope drops or changes.
pub(super) fn mentions_project_variable(word: &str) -> bool {
    word.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .any(|name| name.eq_ignore_ascii_case("PWD") || listed(PROJECT, name.as_ref()))
}

/// Whether a variable differs between windows and means nothing to a server. `PWD` only repeats
/// the working directory.
pub fn is_noise(name: &OsStr) -> bool {
    name == "PWD" || listed(NOISE, name)
}

/// Whether a variable is among `patterns`. A trailing `*` matches any ending.
pub fn listed(patterns: &[impl AsRef<str>], name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    patterns.iter().any(|pattern| {
        let pattern = pattern.as_ref().as_bytes();
        match pattern.strip_suffix(b"*") {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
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
