//! Recognises a command line that is `mcpool run` already.

use std::path::Path;

use clap::Parser;

use super::same_file;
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
    let is_named_so = |name: &str| name == "mcpool" || name.eq_ignore_ascii_case("mcpool.exe");
    let is_this_program =
        || std::env::current_exe().is_ok_and(|this| same_file(Path::new(program), &this));
    subcommand == "run" && (name.is_some_and(is_named_so) || is_this_program())
}
