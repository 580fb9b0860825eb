//! Starts a program that outlives this one.
//!
//! std would pass on every inheritable handle, such as the pipe whose end a client waits for. So
//! this builds the command line and the variables itself, for a call that lists the handles.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::iter::repeat_n;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, BorrowedHandle, OwnedHandle};
use std::path::Path;
use std::process::Command;

use windows_sys::Win32::Foundation::ERROR_ACCESS_DENIED;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS,
};

use super::command::{command, explain};
use super::names::{is_batch_file, system_root};
use super::{sys, this_program};
use crate::process::{Recipe, can_keep};

/// Makes this program start the rest of its arguments and exit. Clients end a tree by following
/// parents' ids, as `taskkill /t` does, and so stop at a process that has gone.
const GO_BETWEEN: &str = "--run-as-mcpool-go-between";

pub(crate) fn detach(recipe: &Recipe, stdio: [Option<OwnedHandle>; 3]) -> io::Result<()> {
    let mut command = command(recipe)?;
    if recipe.cwd.is_none() {
        command.current_dir(system_root());
    }
    let program = command.get_program();
    if is_batch_file(program.as_ref()) {
        let why = format!(
            "the batch file {program:?} cannot be detached: name the program that it starts"
        );
        return Err(io::Error::new(ErrorKind::InvalidInput, why));
    }
    let start = || {
        let null = File::options().read(true).write(true).open("NUL")?;
        let stdio =
            (stdio.each_ref()).map(|it| it.as_ref().map_or(null.as_handle(), AsHandle::as_handle));
        let argv: Vec<_> = [program].into_iter().chain(command.get_args()).collect();
        if !can_keep() {
            return create(&argv, Some(&command), stdio).map(drop);
        }
        let this = this_program();
        let argv = [&[this.as_os_str(), GO_BETWEEN.as_ref()], &*argv].concat();
        let go_between = create(&argv, Some(&command), stdio)?;
        match sys::exit_code(go_between.as_handle())? {
            0 => Ok(()),
            code => Err(io::Error::from_raw_os_error(code.cast_signed())),
        }
    };
    start().map_err(|error| explain(program.as_ref(), error))
}

pub(crate) fn assist_if_asked() {
    let arguments: Vec<_> = std::env::args_os().collect();
    let argv: Vec<_> = match &*arguments {
        [_, marker, argv @ ..] if marker == GO_BETWEEN && !argv.is_empty() => {
            argv.iter().map(|it| it.as_os_str()).collect()
        }
        _ => return,
    };
    let (stdin, stdout, stderr) = (io::stdin(), io::stdout(), io::stderr());
    let started = create(
        &argv,
        None,
        [stdin.as_handle(), stdout.as_handle(), stderr.as_handle()],
    );
    std::process::exit(started.map_or_else(|error| error.raw_os_error().unwrap_or(1), |_| 0));
}

/// Starts `argv` with the variables and directory of `setting`, or with this process's.
fn create(
    argv: &[&OsStr],
    setting: Option<&Command>,
    stdio: [BorrowedHandle<'_>; 3],
) -> io::Result<OwnedHandle> {
    let (line, variables) = (command_line(argv), setting.map(variables));
    let cwd = setting.and_then(Command::get_current_dir);
    let create = |flags| {
        let flags = flags | DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
        sys::create_process(
            Path::new(argv[0]),
            &line,
            variables.as_deref(),
            cwd,
            stdio,
            flags,
        )
    };
    match create(CREATE_BREAKAWAY_FROM_JOB) {
        // The job does not allow it, so the program will end with the job.
        Err(error) if error.raw_os_error() == Some(ERROR_ACCESS_DENIED.cast_signed()) => create(0),
        result => result,
    }
}

/// Quotes each argument as the C runtime reads it: backslashes are doubled only before a quote.
fn command_line(argv: &[&OsStr]) -> Vec<u16> {
    let [quote, backslash, space] = b"\"\\ ".map(u16::from);
    let mut line = Vec::new();
    for argument in argv {
        line.push(quote);
        let mut backslashes = 0;
        for unit in argument.encode_wide() {
            if unit == quote {
                line.extend(repeat_n(backslash, backslashes + 1));
            }
            backslashes = if unit == backslash {
                backslashes + 1
            } else {
                0
            };
            line.push(unit);
        }
        line.extend(repeat_n(backslash, backslashes).chain([quote, space]));
    }
    line.pop();
    line
}

/// Each `name=value`, with a NUL after it.
fn variables(command: &Command) -> Vec<u16> {
    let pairs = command
        .get_envs()
        .filter_map(|(name, value)| Some([name, "=".as_ref(), value?, "\0".as_ref()]));
    pairs.flatten().flat_map(OsStr::encode_wide).collect()
}
