//! What differs between the clients' config files, as data.

use std::path::{Path, PathBuf};

use mcpool_core::Transport;

use super::variables::{Syntax, Unset};

/// A program whose config files can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(name = "vscode")]
    VsCode,
    Codex,
    #[value(alias = "gemini-cli")]
    Gemini,
    #[value(alias = "qwen-code")]
    Qwen,
    Opencode,
    Zed,
    Windsurf,
    // The pool's own `servers.json`, and any file that no client claims.
    #[value(skip)]
    Mcpool,
}

/// How one client writes its servers.
pub struct Dialect {
    pub title: &'static str,
    /// The keys that lead to each table of servers. `*` stands for a project's folder.
    pub tables: &'static [&'static [&'static str]],
    /// Whether the file holds other settings too.
    pub holds_settings: bool,
    /// How a project's file ends. What precedes that is the project's folder.
    pub project_files: &'static [&'static str],
    /// How the user's own file ends, wherever it has been put.
    pub user_files: &'static [&'static str],
    pub variables: &'static [Syntax],
    pub unset: Unset,
    /// The transport of a `url` with no `type`.
    pub bare_url: Transport,
    /// The fields that limit a call, each with the milliseconds in its unit.
    pub call_timeout: &'static [(&'static str, f64)],
    /// The same for a start.
    pub start_timeout: &'static [(&'static str, f64)],
}

const PLAIN: Dialect = Dialect {
    title: "",
    tables: &[&["mcpServers"]],
    holds_settings: false,
    project_files: &[],
    user_files: &[],
    variables: &[],
    unset: Unset::Empty,
    bare_url: Transport::Http,
    call_timeout: &[("timeout", 1.0), ("tool_timeout_sec", 1e3)],
    start_timeout: &[
        ("discoveryTimeoutMs", 1.0),
        ("startup_timeout_sec", 1e3),
        ("startup_timeout_ms", 1.0),
    ],
};

const GEMINI: Dialect = Dialect {
    title: "Gemini CLI",
    holds_settings: true,
    project_files: &[".gemini/settings.json"],
    variables: &[Syntax::Braced, Syntax::Bare],
    unset: Unset::Literal,
    ..PLAIN
};

impl Client {
    /// How this client writes its servers.
    pub fn dialect(self) -> &'static Dialect {
        match self {
            Self::ClaudeCode => &Dialect {
                title: "Claude Code",
                tables: &[&["mcpServers"], &["projects", "*", "mcpServers"]],
                project_files: &[".mcp.json"],
                user_files: &[".claude.json"],
                variables: &[Syntax::Braced],
                unset: Unset::Error,
                ..PLAIN
            },
            Self::ClaudeDesktop => &Dialect {
                title: "Claude Desktop",
                user_files: &["claude_desktop_config.json"],
                ..PLAIN
            },
            Self::Cursor => &Dialect {
                title: "Cursor",
                project_files: &[".cursor/mcp.json"],
                variables: &[Syntax::Editor],
                ..PLAIN
            },
            Self::VsCode => &Dialect {
                title: "VS Code",
                tables: &[&["servers"]],
                project_files: &[".vscode/mcp.json"],
                user_files: &["User/mcp.json", "User/profiles/*/mcp.json"],
                variables: &[Syntax::Editor],
                ..PLAIN
            },
            Self::Codex => &Dialect {
                title: "Codex",
                tables: &[&["mcp_servers"]],
                holds_settings: true,
                project_files: &[".codex/config.toml"],
                ..PLAIN
            },
            Self::Gemini => &GEMINI,
            Self::Qwen => &Dialect {
                title: "Qwen Code",
                project_files: &[".qwen/settings.json"],
                bare_url: Transport::Sse,
                ..GEMINI
            },
            Self::Opencode => &Dialect {
                title: "opencode",
                tables: &[&["mcp"], &["mcp", "servers"]],
                holds_settings: true,
                project_files: &[
                    ".opencode/opencode.json",
                    ".opencode/opencode.jsonc",
                    "opencode.json",
                    "opencode.jsonc",
                ],
                user_files: &["opencode/config.json"],
                variables: &[Syntax::Opencode],
                call_timeout: &[],
                start_timeout: &[("timeout", 1.0)],
                ..PLAIN
            },
            Self::Zed => &Dialect {
                title: "Zed",
                tables: &[&["context_servers"]],
                holds_settings: true,
                project_files: &[".zed/settings.json"],
                user_files: &["zed/settings.json", "Zed/settings.json"],
                call_timeout: &[("timeout", 1e3)],
                ..PLAIN
            },
            Self::Windsurf => &Dialect {
                title: "Windsurf",
                user_files: &["mcp_config.json"],
                variables: &[Syntax::Editor],
                ..PLAIN
            },
            Self::Mcpool => &Dialect {
                title: "mcpool",
                tables: &[&["mcpServers"], &["servers"]],
                variables: &[Syntax::Editor, Syntax::Braced],
                unset: Unset::Error,
                ..PLAIN
            },
        }
    }

    /// The client that a file belongs to, going by its path.
    pub fn of(path: &Path) -> Self {
        let claims = |client: &&Self| {
            let dialect = client.dialect();
            let mut endings = dialect.project_files.iter().chain(dialect.user_files);
            endings.any(|ending| before(path, ending).is_some())
        };
        let all = <Self as clap::ValueEnum>::value_variants();
        match all.iter().find(claims) {
            Some(client) => *client,
            None if is_toml(path) => Self::Codex,
            None => Self::Mcpool,
        }
    }

    /// The name that `--client` takes.
    pub fn id(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value.map_or("mcpool".into(), |value| value.get_name().into())
    }
}

impl Dialect {
    /// The folder of the project that `path` belongs to, if it is named like a project's file.
    pub(super) fn project_of(&self, path: &Path) -> Option<PathBuf> {
        let mut endings = self.project_files.iter();
        endings.find_map(|ending| before(path, ending).map(Into::into))
    }
}

pub(super) fn is_toml(path: &Path) -> bool {
    path.extension()
        .is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}

/// What precedes `ending` in `path`. A `*` matches any one name.
fn before<'a>(path: &'a Path, ending: &str) -> Option<&'a Path> {
    ending.rsplit('/').try_fold(path, |path, part| {
        (part == "*" || path.file_name()? == part).then(|| path.parent())?
    })
}
