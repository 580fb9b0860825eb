//! What a session asks the daemon for, each time that it connects.

use std::path::Path;

use anyhow::Result;
use mcpool_core::hub::Resume;
use mcpool_driver::os_string;

use super::{Connection, wanted, welcomed};
use crate::cli::Run;
use crate::control::{Hello, Request};
use crate::dial::{self, IfAbsent};
use crate::home::Home;

pub(super) struct Dialer<'a> {
    pub home: Home,
    pub run: &'a Run,
    pub hello: Hello,
}

impl Dialer<'_> {
    pub(super) fn connect(&mut self, resume: Option<Resume>) -> Result<Connection> {
        self.follow_program();
        let request = Request::Run(Box::new(Hello {
            resume,
            ..self.hello.clone()
        }));
        welcomed(dial::ask(&self.home, &request, IfAbsent::Start)?)
    }

    /// Finds the program anew if it has gone, as an upgrade behind a symlink makes it. Says whether
    /// it did.
    pub(super) fn follow_program(&mut self) -> bool {
        let program = self.hello.launch.command.as_ref().map(os_string);
        program.is_some_and(|program| !Path::new(&program).exists()) && self.plan_again()
    }

    #[cold]
    #[inline(never)] // Its large frame must not stay under the shim.
    fn plan_again(&mut self) -> bool {
        wanted(self.run).map(|hello| self.hello = hello).is_ok()
    }
}
