//! The differences between systems that are only data.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What Windows can start by itself, in the order of its default `PATHEXT`. That variable also
/// lists scripts, which only a shell can start.
const PROGRAM_EXTENSIONS: [&str; 4] = [".com", ".exe", ".bat", ".cmd"];

/// An operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum System {
    /// Linux.
    Linux,
    /// macOS.
    MacOs,
    /// Windows.
    Windows,
}

impl System {
    /// The one that this program was built for.
    pub const HERE: Self = if cfg!(windows) {
        Self::Windows
    } else if cfg!(target_os = "macos") {
        Self::MacOs
    } else {
        Self::Linux
    };

    /// Whether two variables' names, or the beginnings of two, mean the same.
    pub fn same_name(self, a: &[u8], b: &[u8]) -> bool {
        a == b || (self == Self::Windows && a.eq_ignore_ascii_case(b))
    }

    /// The one spelling of a variable's name that stands for all that mean the same.
    pub fn usual_spelling(self, name: &OsStr) -> OsString {
        match self {
            Self::Linux | Self::MacOs => name.into(),
            Self::Windows => name.to_ascii_uppercase(),
        }
    }

    /// Variables of this system's own that differ between windows and mean nothing to a server.
    #[rustfmt::skip]
    pub fn noise(self) -> &'static [&'static str] {
        match self {
            Self::Linux => &[],
            Self::MacOs => &[
                // Which application launchd started, and how
                "__CFBundleIdentifier", "__CF_USER_TEXT_ENCODING", "XPC_SERVICE_NAME", "XPC_FLAGS",
                "LaunchInstanceID", "COMMAND_MODE", "MallocNanoZone", "OSLogRateLimit",
                // Terminals
                "ITERM_PROFILE", "LC_TERMINAL", "LC_TERMINAL_VERSION", "COLORFGBG", "TERM_FEATURES",
            ],
            Self::Windows => &[
                // `cmd` keeps each drive's folder in `=C:` and the like, and the last exit code.
                "=*", "PROMPT",
                // Terminals, Explorer and Electron
                "WT_PROFILE_ID", "ConEmu*", "SESSIONNAME", "EFC_*", "FPS_BROWSER_*",
                "CHROME_CRASHPAD_PIPE_NAME", "ORIGINAL_XDG_CURRENT_DESKTOP",
            ],
        }
    }

    /// Variables without which ordinary programs fail here, beyond those of Unix.
    #[rustfmt::skip]
    pub fn base_variables(self) -> &'static [&'static str] {
        match self {
            Self::Linux | Self::MacOs => &[],
            Self::Windows => &[
                "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "TEMP", "TMP",
                "USERPROFILE", "USERNAME", "USERDOMAIN", "HOMEDRIVE", "HOMEPATH", "APPDATA",
                "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432",
                "PROCESSOR_ARCHITECTURE",
            ],
        }
    }

    /// What the daemon keeps of its first session's environment, beside its settings.
    pub fn daemon_variables(self) -> &'static [&'static str] {
        match self {
            Self::Linux | Self::MacOs => &[],
            // Sockets and certificates do not work without it.
            Self::Windows => &["SYSTEMROOT"],
        }
    }

    /// What is searched for a program when there is no `PATH`.
    pub fn default_path(self) -> &'static str {
        match self {
            Self::Linux | Self::MacOs => "/bin:/usr/bin",
            Self::Windows => "",
        }
    }

    /// The files that a shell would try for the command `path`, given the variable `PATHEXT`.
    pub fn program_files(self, path: PathBuf, extensions: Option<&OsStr>) -> Vec<PathBuf> {
        // On Windows, a bare `npx` stands beside `npx.cmd`, and is a script for `sh`.
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if self != Self::Windows || without_extension(&name).is_some() {
            return vec![path];
        }
        let extensions = (extensions.and_then(OsStr::to_str))
            .map_or_else(|| PROGRAM_EXTENSIONS.join(";"), str::to_ascii_lowercase);
        (extensions.split(';').map(str::trim))
            .filter(|extension| PROGRAM_EXTENSIONS.contains(extension))
            .map(|extension| OsString::from_iter([path.as_os_str(), extension.as_ref()]).into())
            .collect()
    }

    /// The name that a program goes by: on Windows, `NPX.cmd` is `npx`.
    pub fn program_name(self, file: &Path) -> Option<String> {
        let name = file.file_name()?.to_string_lossy();
        Some(match self {
            Self::Linux | Self::MacOs => name.into(),
            Self::Windows => without_extension(&name).unwrap_or(&name).to_lowercase(),
        })
    }

    /// A heading for figures of memory, which says what the system measures.
    pub const fn memory_heading(self) -> &'static str {
        match self {
            Self::Linux => "Memory (PSS)",
            Self::MacOs => "Memory (footprint)",
            Self::Windows => "Memory (private)",
        }
    }

    /// What to do about a file that cannot be started.
    pub fn how_to_start_a_file(self) -> &'static str {
        match self {
            Self::Linux | Self::MacOs => "run `chmod +x` on it, or put its interpreter first",
            Self::Windows => "put its interpreter first",
        }
    }

    /// What to do about a folder that others can write to.
    pub fn how_to_close_a_folder(self) -> &'static str {
        match self {
            Self::Linux | Self::MacOs => "run `chmod go-w` on it",
            Self::Windows => "take their access away with `icacls`",
        }
    }

    /// What to do about a daemon's socket that others have access to.
    pub fn how_to_close_a_socket(self) -> &'static str {
        match self {
            Self::Linux | Self::MacOs => "run `chmod 600` on it",
            Self::Windows => "run `mcpool stop`, and delete it",
        }
    }

    /// A command that opens the address after it in a browser, with no shell to misread its `&`.
    pub fn opener(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Linux => ("xdg-open", &[]),
            Self::MacOs => ("open", &[]),
            Self::Windows => ("rundll32.exe", &["url.dll,FileProtocolHandler"]),
        }
    }
}

fn without_extension(name: &str) -> Option<&str> {
    let (stem, extension) = name.split_at(name.rfind('.')?);
    let mut known = PROGRAM_EXTENSIONS.iter();
    (known.any(|known| known.eq_ignore_ascii_case(extension))).then_some(stem)
}
