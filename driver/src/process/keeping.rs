//! The keeper process: one thread, the server's parent, and heir to all its orphans.

use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::handle::{block_until_ready, number};
use super::sweep::Sweep;
use super::wire::{self, Report};
use super::{GRACE, LEFTOVER_GRACE, keeper};
use crate::sys::{self, Image, Placement, Signals};

/// Each of the two waits when no host is left, so that the tree is gone within 2 s.
const ABANDONED_GRACE: Duration = Duration::from_millis(900);

/// How soon the tree must end. It only ever rises.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    Running,
    /// The host has closed the server's input.
    Closing,
    /// The host has died, which also closed the server's input.
    Abandoned,
    /// The keeper got SIGTERM. The server's input is still open.
    Terminated,
    Now,
}

impl Urgency {
    fn grace_after_input(self) -> Option<Duration> {
        match self {
            Self::Running => None,
            Self::Terminated => Some(Duration::ZERO),
            _ => Some(self.grace_after_sigterm()),
        }
    }

    fn grace_after_sigterm(self) -> Duration {
        match self {
            Self::Running | Self::Closing => GRACE,
            Self::Abandoned | Self::Terminated => ABANDONED_GRACE,
            Self::Now => Duration::ZERO,
        }
    }
}

struct Keeping {
    lifeline: UnixStream,
    signals: Signals,
    host: Option<Pid>,
    /// Until it is reaped.
    server: Option<Pid>,
    /// A subreaper with no child has no descendant.
    childless: bool,
    urgency: Urgency,
}

pub(super) fn run() -> io::Result<()> {
    let mut keeping = Keeping {
        signals: Signals::capture()?,
        lifeline: io::stdin().as_fd().try_clone_to_owned()?.into(),
        host: process::getppid(),
        server: None,
        childless: false,
        urgency: Urgency::Running,
    };
    rustix::thread::set_name(keeper::NAME)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    if let Some(server) = keeping.start()? {
        // So as not to keep the host's directory busy. From here on, no error may end the keeper.
        let _ = process::chdir(c"/");
        sys::release_free_memory();
        keeping.keep(server);
    }
    Ok(())
}

impl Keeping {
    /// Starts the server, and lets go of its pipes and its image.
    fn start(&mut self) -> io::Result<Option<Pid>> {
        let stdio = wire::receive_stdio(&self.lifeline)?;
        self.report(&Report::Hello {
            version: wire::VERSION,
        });
        let mut line = Vec::new();
        BufReader::new(&self.lifeline).read_until(b'\n', &mut line)?;
        let image: Image =
            serde_json::from_slice(&line).map_err(|_| io::Error::other("no recipe arrived"))?;
        let launched = sys::launch(
            &image,
            stdio.each_ref().map(AsFd::as_fd),
            Placement::Tied,
            None,
        );
        drop(stdio);
        self.server = launched.as_ref().ok().map(|(pid, _)| *pid);
        self.report(&match launched {
            Ok((pid, _)) => Report::Started { pid: number(pid) },
            Err(failure) => Report::Failed(failure),
        });
        Ok(self.server)
    }

    fn keep(&mut self, server: Pid) {
        self.wait(|this| this.urgency > Urgency::Running, |_| None);
        self.wait(|this| this.server.is_none(), Urgency::grace_after_input);

        let mut sweep = Sweep::new(process::getpid());
        sweep.set_server(number(server));
        if !self.childless && self.urgency < Urgency::Now {
            sweep.look();
            sweep.signal(Signal::TERM);
            let longest = if self.server.is_some() {
                GRACE
            } else {
                LEFTOVER_GRACE
            };
            self.wait(
                |this| this.childless,
                |urgency| Some(urgency.grace_after_sigterm().min(longest)),
            );
        }
        if !self.childless {
            self.kill(&mut sweep);
        }
        sweep.settle(self.childless);
        self.report(&Report::Swept(sweep.result()));
    }

    /// The orphans of each round come to us, so the sweep's limits only add rounds.
    fn kill(&mut self, sweep: &mut Sweep) {
        let deadline = Instant::now() + super::KILL_PATIENCE;
        if let Some(server) = self.server {
            // First a snapshot, to count them. The group's id is safe until the server is reaped.
            sweep.look();
            sweep.signal(Signal::KILL);
            let _ = process::kill_process_group(server, Signal::KILL);
        }
        // A snapshot can miss a process that forks and exits meanwhile; having no child cannot.
        while !self.childless && Instant::now() < deadline {
            sweep.kill_blocking();
            self.wait(|this| this.childless, |_| Some(Duration::from_millis(10)));
        }
    }

    /// Handles events until `done`, or until the time that `limit` allows has passed.
    fn wait(&mut self, done: impl Fn(&Self) -> bool, limit: impl Fn(Urgency) -> Option<Duration>) {
        let start = Instant::now();
        loop {
            self.take_signals();
            self.reap();
            let deadline = limit(self.urgency).map(|limit| start + limit);
            if done(self) || deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return;
            }
            let mut events = [
                PollFd::new(&self.signals.0, PollFlags::IN),
                PollFd::new(&self.lifeline, PollFlags::IN),
            ];
            // The host sends nothing more, so the lifeline is readable only at its end, and for ever.
            let watched = if self.urgency < Urgency::Abandoned {
                2
            } else {
                1
            };
            block_until_ready(&mut events[..watched], deadline);
            if !events[1].revents().is_empty() {
                self.urgency = Urgency::Abandoned;
            }
        }
    }

    fn take_signals(&mut self) {
        while let Some((signal, sender)) = self.signals.take() {
            // Some programs tell their parent that they are ready with these same signals.
            let from_host = sender == self.host;
            self.urgency = self.urgency.max(match Signal::from_named_raw(signal) {
                Some(wire::CLOSE) if from_host => Urgency::Closing,
                Some(wire::KILL) if from_host => Urgency::Now,
                Some(Signal::TERM) => Urgency::Terminated,
                _ => Urgency::Running,
            });
        }
    }

    fn reap(&mut self) {
        loop {
            match process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if Some(pid) == self.server => {
                    self.server = None;
                    self.report(&Report::Exited {
                        wait_status: status.as_raw(),
                    });
                }
                Ok(Some(_)) => {}
                other => return self.childless = matches!(other, Err(Errno::CHILD)),
            }
        }
    }

    fn report(&self, report: &Report) {
        // A host that cannot hear this has closed the lifeline, which `wait` notices.
        let _ = wire::line(report).and_then(|line| (&self.lifeline).write_all(&line));
    }
}
