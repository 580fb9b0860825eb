//! The command line as people meet it: examples, exit codes and completions.

use std::env::args_os;
use std::ffi::OsString;
use std::io;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::cli::{Cli, Command, Run};
use crate::terminal::print;

const CLOSING_WORDS: &str = "\
Examples:
  mcpool install    Put the pool in front of your clients' servers
  mcpool status     See what runs, and what that saves
  mcpool doctor     Find out why something does not work

Exit codes:
  0  Success
  1  The command failed, or `doctor` found a problem
  2  The command line is wrong

Settings are in config.toml in the pool's home: $MCPOOL_HOME, or ~/.mcpool.
MCPOOL_DISABLE=1 bypasses the pool. NO_COLOR=1 turns colour off.";

/// The examples of each subcommand.
const EXAMPLES: &[(&str, &str)] = &[
    (
        "run",
        "  mcpool run -- npx -y @modelcontextprotocol/server-filesystem .
  mcpool run --scope global --name time -- uvx mcp-server-time
  mcpool run --config .mcp.json github",
    ),
    (
        "status",
        "  mcpool status
  mcpool status --json | jq .memory.savedBytes",
    ),
    (
        "top",
        "  mcpool top    Then: arrows select, r restarts, l shows the log, q quits",
    ),
    (
        "restart",
        "  mcpool restart github
  mcpool restart github --entry 1 --json",
    ),
    (
        "stop",
        "  mcpool stop    Open sessions start a new daemon when they next need one",
    ),
    (
        "logs",
        "  mcpool logs
  mcpool logs github -f",
    ),
    ("trace", "  mcpool trace > pool.trace"),
    (
        "doctor",
        "  mcpool doctor
  mcpool doctor --config team/servers.json --json",
    ),
    (
        "demo",
        "  mcpool demo
  mcpool demo --sessions 4 -- npx -y @modelcontextprotocol/server-everything",
    ),
    (
        "list",
        "  mcpool list
  mcpool list --config .mcp.json --json",
    ),
    (
        "install",
        "  mcpool install --dry-run
  mcpool install --client codex --yes
  mcpool install --config .mcp.json",
    ),
    ("login", "  mcpool login linear"),
    ("uninstall", "  mcpool uninstall --dry-run"),
    (
        "serve",
        "  mcpool serve --config servers.json --listen 127.0.0.1:8808",
    ),
    (
        "completions",
        "  mcpool completions bash > ~/.local/share/bash-completion/completions/mcpool
  mcpool completions zsh > ~/.zfunc/_mcpool
  mcpool completions fish > ~/.config/fish/completions/mcpool.fish",
    ),
];

/// What the command line asks for. On `--help` or a mistake, this prints and exits.
#[inline(never)] // Its large frame must not stay under a shim.
pub fn parse_arguments() -> Command {
    // Every session pays for this in time and memory, so a shim builds no parser but its own.
    if args_os().nth(1).is_some_and(|word| word == "run")
        && let Ok(run) = Run::augment_args(clap::Command::new("run"))
            .try_get_matches_from(args_os().skip(1))
            .and_then(|mut matches| Run::from_arg_matches_mut(&mut matches))
    {
        return Command::Run(run);
    }
    let cli = parse(args_os().collect());
    cli.unwrap_or_else(|error| error.exit()).command
}

fn parse(words: Vec<OsString>) -> Result<Cli, clap::Error> {
    let takes_command = (words.get(1)).is_some_and(|word| word == "run" || word == "demo");
    let lacks_separator = takes_command && !words.iter().any(|word| word == "--");
    let mut matches = with_examples()
        .try_get_matches_from(words)
        .map_err(|mut error| {
            // clap's own tip puts the `--` before the server's first flag, and not before its program.
            if lacks_separator && error.kind() == ErrorKind::UnknownArgument {
                let tip = "a server's whole command goes after `--`, as in `-- npx -y PACKAGE`";
                error.insert(
                    ContextKind::Suggested,
                    ContextValue::StyledStrs(vec![tip.into()]),
                );
            }
            error
        })?;
    Cli::from_arg_matches_mut(&mut matches)
}

fn with_examples() -> clap::Command {
    let add_examples = |command: clap::Command| match EXAMPLES
        .iter()
        .find(|(name, _)| *name == command.get_name())
    {
        Some((_, examples)) if command.get_after_help().is_none() => {
            command.after_help(format!("Examples:\n{examples}"))
        }
        _ => command,
    };
    let command = Cli::command().after_help(CLOSING_WORDS);
    command.mut_subcommands(add_examples)
}

/// Prints the completion script for `shell`.
pub fn completions(shell: Shell) -> io::Result<()> {
    // The generators would offer the hidden subcommands too.
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|sub| !sub.is_hide_set());
    let mut command = clap::Command::new("mcpool")
        .version(env!("CARGO_PKG_VERSION"))
        .subcommands(shown.cloned());
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "mcpool", &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(line: &str) -> String {
        let parsed = parse(line.split(' ').map(Into::into).collect());
        parsed.err().unwrap().to_string()
    }

    #[test]
    fn each_subcommand_has_the_description_that_the_overview_gives() {
        for command in Cli::command().get_subcommands() {
            let help = printed(&format!("mcpool {} --help", command.get_name()));
            let about = command.get_about().map(ToString::to_string);
            assert!(help.starts_with(&about.unwrap_or_default()), "{help}");
        }
    }

    #[test]
    fn a_command_with_no_separator_is_told_where_it_goes() {
        for line in ["mcpool run npx -y a", "mcpool run uvx a", "mcpool demo a"] {
            assert!(printed(line).contains("whole command goes after"), "{line}");
        }
    }
}
