//! Recognises a command line that is `mcpool run` already.

use std::path::Path;

use clap::Parser;

use crate::cli::{Cli, Command, Run};

/// What `words` ask of `mcpool run`, or `None` if they start something else.
pub fn wrapped(words: &[String]) -> Option<Result<Run, clap::error::ErrorKind>> {
    if !is_wrapped(words) {
        return None;
    }
    // The error's own text quotes arguments, which may be secrets.
    match Cli::try_parse_from(words).map(|cli| cli.command) {
        Ok(Command::Run(run)) => Some(Ok(run)),
        Ok(_) => None,
        Err(error) => Some(Err(error.kind())),
    }
}

fn is_wrapped(words: &[String]) -> bool {
    let [program, subcommand, ..] = words else {
        return false;
    };
    let name = program.rsplit(['/', '\\']).next();
    let is_this_program = || {
        let real = Path::new(program).canonicalize();
        real.is_ok_and(|real| std::env::current_exe().is_ok_and(|this| this == real))
    };
    subcommand == "run" && (matches!(name, Some("mcpool" | "mcpool.exe")) || is_this_program())
}
