//! A command on a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus};

use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use super::World;
use super::world::MCPOOL;
use crate::fixture::{Process, wait_for, wait_until};

/// `mcpool` with a terminal of its own, and that terminal's screen.
pub struct Terminal {
    master: File,
    child: Child,
    screen: vt100::Parser,
    /// All that the command has written so far.
    pub output: Vec<u8>,
}

impl Terminal {
    /// Starts `mcpool` with these arguments, on 24 lines of this width.
    pub fn start(world: &World, args: &[&str], columns: u16) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        unlockpt(&master).unwrap();
        let size = Winsize {
            ws_row: 24,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        tcsetwinsize(&master, size).unwrap();
        let slave = File::from(ioctl_tiocgptpeer(&master, flags).unwrap());
        rustix::io::ioctl_fionbio(&master, true).unwrap();
        // Or else the command would find the terminal that runs the tests.
        let mut command: Command = world.command("setsid");
        command.args(["--ctty", MCPOOL]).args(args);
        command.env("TERM", "xterm");
        command.stdin(slave.try_clone().unwrap());
        command.stdout(slave.try_clone().unwrap()).stderr(slave);
        Self {
            master: master.into(),
            child: world.start(&mut command),
            screen: vt100::Parser::new(24.try_into().unwrap(), columns.try_into().unwrap(), 0),
            output: Vec::new(),
        }
    }

    /// What is on screen now.
    pub fn screen(&mut self) -> String {
        let mut new = Vec::new();
        // It ends with an error: nothing more for now, or the command has gone.
        let _ = self.master.read_to_end(&mut new);
        self.screen.process(&new);
        self.output.extend(new);
        self.screen.screen().contents()
    }

    /// Waits until the screen shows `text`.
    #[track_caller]
    pub fn await_text(&mut self, text: &str) {
        let what = format!("{text:?} on the screen");
        wait_until(&what, || self.screen().contains(text));
    }

    /// Types `keys`.
    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// The command's process.
    pub fn process(&self) -> Process {
        Process::find(self.child.id()).expect("the command has ended")
    }

    /// Waits for the command's end, and takes in its last output.
    #[track_caller]
    pub fn await_exit(&mut self) -> ExitStatus {
        wait_for("the command to exit", || {
            let status = self.child.try_wait().unwrap();
            self.screen();
            status
        })
    }

    /// Whether a shell could be used on it.
    pub fn is_normal(&self) -> bool {
        let (modes, screen) = (tcgetattr(&self.master).unwrap(), self.screen.screen());
        modes
            .local_modes
            .contains(LocalModes::ECHO | LocalModes::ICANON)
            && !screen.alternate_screen()
            && !screen.hide_cursor()
    }
}
