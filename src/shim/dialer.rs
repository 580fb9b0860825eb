//! What a session asks the daemon for, each time that it connects.

use std::path::PathBuf;

use anyhow::Result;
use mcpool_core::Launch;
use mcpool_core::hub::Resume;
use mcpool_driver::os_string;

use super::{Connection, wanted, welcomed};
use crate::cli::Run;
use crate::control::{Hello, Request};
use crate::dial::{self, IfAbsent};
use crate::home::Home;

pub(super) struct Dialer<'a> {
    home: Home,
    run: &'a Run,
    hello: Hello,
    /// What [`missing`] gave when `hello` was made.
    missing: Vec<PathBuf>,
}

impl<'a> Dialer<'a> {
    pub(super) fn new(home: Home, run: &'a Run, hello: Hello) -> Self {
        let missing = missing(&hello.launch);
        Self {
            home,
            run,
            hello,
            missing,
        }
    }

    pub(super) fn connect(&mut self, resume: Option<Resume>) -> Result<Connection> {
        if resume.is_some() {
            self.follow_program();
        }
        let request = Request::Run(Box::new(Hello {
            resume,
            ..self.hello.clone()
        }));
        welcomed(dial::ask(&self.home, &request, IfAbsent::Start)?)
    }

    /// Finds the program anew if it or a folder on its `PATH` has gone, as after an upgrade behind a
    /// symlink. Says whether it did.
    #[cold]
    #[inline(never)] // Its large frame must not stay under the shim.
    pub(super) fn follow_program(&mut self) -> bool {
        let has_lost_some = missing(&self.hello.launch)
            .iter()
            .any(|it| !self.missing.contains(it));
        let Some(Ok(hello)) = has_lost_some.then(|| wanted(self.run)) else {
            return false;
        };
        (self.missing, self.hello) = (missing(&hello.launch), hello);
        true
    }
}

/// Those of the program and the folders on its `PATH` that do not exist.
fn missing(launch: &Launch) -> Vec<PathBuf> {
    let path = (launch.env.iter()).find(|(name, _)| name.0.eq_ignore_ascii_case(b"PATH"));
    let path = path.map(|(_, value)| os_string(value));
    let program = launch.command.iter().map(|it| os_string(it).into());
    let files = program.chain(path.iter().flat_map(std::env::split_paths));
    files.filter(|file| !file.exists()).collect()
}
