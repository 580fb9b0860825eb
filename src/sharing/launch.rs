//! Sees through launchers (`npx`, `uv run`, `docker run`, `sh -c`…) to what a command starts.
//!
//! An unfamiliar flag ends the reading: the word after it may be a secret, and must not be
//! taken for the package.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::files::SearchPath;
use super::launchers::{DIRECTORY_OPTIONS, LAUNCHERS, Launcher, Operand, SHELLS, among};
use crate::platform::System;

const SCRIPT_EXTENSIONS: &str = "js mjs cjs ts mts cts py pyz rb pl php sh jar dll";

/// Bounds the work on a command that nests launchers without end.
const MAX_LAUNCHERS: usize = 16;

/// What a command starts in the end.
pub(super) enum Target {
    /// A package or image, without version, tag or address.
    Package(String),
    /// A Python module.
    Module(String),
    /// A script, as it was written.
    Script(PathBuf),
    /// An executable, as it was found.
    Program(PathBuf),
    /// A task of the project in [`Launch::directory`].
    Project,
    Unknown,
}

/// A command, understood as far as possible without running it.
pub(super) struct Launch {
    pub system: System,
    pub target: Target,
    /// The word that named a package or module. It is no path, whatever files exist.
    pub target_word: Option<OsString>,
    /// All of argv, then the words of any `sh -c` line.
    pub words: Vec<OsString>,
    /// The folder that the target starts in.
    pub directory: PathBuf,
    /// Whether the command moves to an absolute folder, as `uv --directory` does.
    pub has_own_directory: bool,
    /// Whether it moves to a folder relative to the cwd.
    pub has_relative_directory: bool,
    /// Whether a launcher looks for a project, as `uv run` does.
    pub uses_project: bool,
    pub uses_shell: bool,
    /// Whether a shell line does more than run one command, and so may read any file.
    pub has_shell_code: bool,
}

/// What follows a launcher's own flags.
enum Rest<'a> {
    Operands(Operand, &'a [OsString]),
    Module(&'a OsString),
    ShellLine(&'a OsString),
    CmdLine(&'a OsString),
    Unclear,
}

impl Launch {
    pub(super) fn read(command: &[OsString], cwd: &Path, search_path: &SearchPath) -> Self {
        let mut launch = Self {
            system: search_path.system,
            target: Target::Unknown,
            target_word: None,
            words: command.to_vec(),
            directory: cwd.to_owned(),
            has_own_directory: false,
            has_relative_directory: false,
            uses_project: false,
            uses_shell: false,
            has_shell_code: false,
        };
        launch.target = (launch.follow(command.to_vec(), search_path))
            .or_else(|| launch.first_script())
            .unwrap_or(Target::Unknown);
        launch
    }

    fn follow(&mut self, mut command: Vec<OsString>, search_path: &SearchPath) -> Option<Target> {
        let mut kind = Operand::Command;
        for _ in 0..MAX_LAUNCHERS {
            let (first, args) = command.split_first()?;
            let rest = match kind {
                Operand::Image | Operand::Script => None,
                _ => self.skip_launcher(first, args),
            };
            match rest {
                None => return self.classify(kind, first, search_path),
                Some(Rest::Unclear) => return None,
                Some(Rest::Module(module)) => {
                    self.target_word = Some(module.clone());
                    return Some(Target::Module(module.to_str()?.to_owned()));
                }
                Some(Rest::ShellLine(line)) => {
                    (kind, command) = (Operand::Command, self.last_command(line.to_str()?)?);
                }
                Some(Rest::CmdLine(line)) => {
                    // Its backslashes are in paths, and escape nothing.
                    let line = line.to_str()?.replace('\\', "/");
                    (kind, command) = (Operand::Command, self.last_command(&line)?);
                }
                Some(Rest::Operands(operand, operands)) => {
                    self.uses_project |=
                        matches!(operand, Operand::ProjectCommand | Operand::ProjectTask);
                    if operand == Operand::ProjectTask {
                        return Some(Target::Project);
                    }
                    (kind, command) = (operand, without_assignments(operands).to_vec());
                }
            }
        }
        None
    }

    fn classify(&mut self, kind: Operand, word: &OsStr, path: &SearchPath) -> Option<Target> {
        if kind == Operand::Command {
            return path.find(word, &self.directory).ok().map(Target::Program);
        }
        let text = word.to_string_lossy();
        let is_file = match kind {
            Operand::Image => false,
            Operand::Script => !text.starts_with("npm:") && !text.starts_with("jsr:"),
            Operand::ProjectCommand if has_script_extension(word.as_ref()) => true,
            _ => text.starts_with(['.', '/']) || Path::new(word).is_absolute(),
        };
        if is_file {
            return (!text.contains("://")).then(|| Target::Script(word.into()));
        }
        self.target_word = Some(word.to_owned());
        package_name(&text).map(|name| Target::Package(name.to_owned()))
    }

    /// `None` if `program` is no launcher.
    fn skip_launcher<'a>(&mut self, program: &OsStr, args: &'a [OsString]) -> Option<Rest<'a>> {
        let program = self.system.program_name(program.as_ref())?;
        if self.system == System::Windows && program == "cmd" {
            return Some(self.skip_cmd(args));
        }
        // python3.12 is python.
        let program = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let (rest, directory) = (LAUNCHERS.iter())
            .filter(|launcher| among(launcher.programs, program))
            .find_map(|launcher| skip_flags(launcher, program, args))?;
        if let Some(directory) = directory {
            self.move_to(directory.as_ref());
        }
        Some(rest)
    }

    /// `cmd /c npx …` is how many Windows configs start a `.cmd` file.
    fn skip_cmd<'a>(&mut self, args: &'a [OsString]) -> Rest<'a> {
        self.uses_shell = true;
        let is_switch = |word: &&OsString| word.as_encoded_bytes().starts_with(b"/");
        let mut switches = args.iter().take_while(is_switch);
        match (switches.position(|word| word.eq_ignore_ascii_case("/c"))).map(|at| &args[at + 1..])
        {
            Some([line]) if !Path::new(line).is_file() => Rest::CmdLine(line),
            Some(command) => Rest::Operands(Operand::Command, command),
            None => Rest::Unclear,
        }
    }

    fn move_to(&mut self, directory: &Path) {
        self.has_own_directory |= directory.is_absolute();
        self.has_relative_directory |= !self.has_own_directory;
        self.directory.push(directory);
    }

    /// The command that a shell line ends in, up to its first pipe.
    fn last_command(&mut self, line: &str) -> Option<Vec<OsString>> {
        self.uses_shell = true;
        self.has_shell_code |= line.contains(['(', '`', '<', ';', '&', '|', '\n']);
        let line = line
            .replace("\\\n", " ")
            .replace(['\n', ';'], " && ")
            .replace("&&", " && ");
        let words: Vec<OsString> = shlex::Shlex::new(&line).map(Into::into).collect();
        self.words.extend_from_slice(&words);
        let mut last = None;
        for command in words.split(|word| word == "&&") {
            match command {
                [] => {}
                [cd, directory] if cd == "cd" => self.move_to(directory.as_ref()),
                _ => last = command.split(|word| word == "|" || word == "||").next(),
            }
        }
        last.map(|command| without_assignments(command).to_vec())
    }

    /// An existing file's name is no secret, wherever it stands.
    fn first_script(&self) -> Option<Target> {
        (self.words.iter().skip(1).map(Path::new))
            .find(|word| has_script_extension(word) && self.directory.join(word).is_file())
            .map(|script| Target::Script(script.to_owned()))
    }
}

/// What follows the flags, and the folder that they name. `None` if the subcommand is another.
fn skip_flags<'a>(
    launcher: &Launcher,
    program: &str,
    mut args: &'a [OsString],
) -> Option<(Rest<'a>, Option<&'a OsStr>)> {
    let mut subcommand = launcher.subcommand.split_ascii_whitespace().peekable();
    let mut directory = None;
    while let Some((word, after)) = args.split_first() {
        let text = word.to_string_lossy();
        let (option, value) = split_option(word);
        if !text.starts_with('-') {
            match subcommand.next() {
                None => break,
                Some(expected) if expected == text => args = after,
                Some(_) => return None,
            }
        } else if text == "--" || among(launcher.switches, &text) {
            args = after;
        } else if let Some(option) = option.to_str().and_then(|o| o.strip_suffix('=')) {
            directory = among(DIRECTORY_OPTIONS, option)
                .then_some(value)
                .or(directory);
            args = after;
        } else if let [value, after @ ..] = after
            && among(launcher.options, &text)
        {
            directory = among(DIRECTORY_OPTIONS, &text)
                .then_some(&**value)
                .or(directory);
            args = after;
        } else if let Some(after) = skip_cluster(launcher, &text, after) {
            args = after;
        } else if subcommand.peek().is_some() {
            return None;
        } else {
            let is_shell_line = among(SHELLS, program) && text.ends_with('c');
            let rest = match (after.first(), launcher.operand) {
                (_, Operand::ProjectTask) => break,
                (Some(line), _) if is_shell_line => Rest::ShellLine(line),
                (Some(module), Operand::Script | Operand::ProjectCommand) if text == "-m" => {
                    Rest::Module(module)
                }
                (_, Operand::ProjectCommand) => Rest::Operands(launcher.operand, &[]),
                _ => Rest::Unclear,
            };
            return Some((rest, directory));
        }
    }
    (subcommand.next().is_none()).then_some((Rest::Operands(launcher.operand, args), directory))
}

/// What follows short flags in one word, such as `-qq`, `-ie NAME` or `-eNAME`, if all are known.
fn skip_cluster<'a>(
    launcher: &Launcher,
    word: &str,
    after: &'a [OsString],
) -> Option<&'a [OsString]> {
    for (at, letter) in word.char_indices().skip(1) {
        let flag = format!("-{letter}");
        if among(launcher.options, &flag) && !among(DIRECTORY_OPTIONS, &flag) {
            // A relative path that is attached would be seen by nothing else.
            let attached = &word[at + 1..];
            return after
                .get(usize::from(attached.is_empty())..)
                .filter(|_| !attached.starts_with('.'));
        }
        if !among(launcher.switches, &flag) {
            return None;
        }
    }
    (word.len() > 1).then_some(after)
}

fn without_assignments(command: &[OsString]) -> &[OsString] {
    let is_assignment = |word: &&OsString| {
        word.to_string_lossy()
            .split_once('=')
            .is_some_and(|(name, value)| {
                // `package==1.0` pins a version.
                name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                    && !value.starts_with('=')
            })
    };
    &command[command.iter().take_while(is_assignment).count()..]
}

/// Splits `--option=value` after the `=`. Any other word is all value.
pub(super) fn split_option(word: &OsStr) -> (&OsStr, &OsStr) {
    let bytes = word.as_encoded_bytes();
    let equals = bytes.iter().position(|&byte| byte == b'=');
    let split = equals.filter(|_| bytes.starts_with(b"-")).and_then(|at| {
        let option = str::from_utf8(&bytes[..=at]).ok()?;
        Some((
            option.as_ref(),
            clap_lex::OsStrExt::strip_prefix(word, option)?,
        ))
    });
    split.unwrap_or(("".as_ref(), word))
}

pub(super) fn has_script_extension(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str);
    extension.is_some_and(|extension| among(SCRIPT_EXTENSIONS, extension))
}

/// The package in an npm, PyPI, git or image reference. Paths and other URLs name none.
pub(super) fn package_name(reference: &str) -> Option<&str> {
    let mut name = (["npm:", "jsr:", "github:"].iter())
        .find_map(|prefix| reference.strip_prefix(prefix))
        .unwrap_or(reference);
    if let Some((scheme, address)) = name.split_once("://") {
        let (_, path) = address
            .split_once('/')
            .filter(|_| scheme.starts_with("git"))?;
        name = path
            .split(['@', '?', '#'])
            .next()?
            .trim_end_matches('/')
            .rsplit('/')
            .next()?;
    } else if name.starts_with(['.', '/', '~', '-']) {
        return None;
    } else if let Some((registry, image)) = name.split_once('/')
        && registry.contains(['.', ':'])
    {
        name = image;
    }
    let is_name = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
    let end = name
        .char_indices()
        .find(|&(at, c)| !(is_name(c) || (at, c) == (0, '@')));
    let name = &name[..end.map_or(name.len(), |(at, _)| at)];
    Some(name.trim_end_matches(".git")).filter(|name| !name.is_empty())
}
