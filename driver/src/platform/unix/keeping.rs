//! The keeper process: the server's parent, and on Linux heir to all its orphans.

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
use super::{Image, Placement, keeper};
use crate::platform::os::{self, KEEPER_ADOPTS_ORPHANS, Signals};
use crate::process::{GRACE, KILL_PATIENCE, LEFTOVER_GRACE};

/// How often to look for descendants that are not our children, whose ends send no signal.
const LOOK_INTERVAL: Duration = Duration::from_millis(20);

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
    /// No descendant is left.
    alone: bool,
    sweep: Sweep,
    urgency: Urgency,
}

pub(super) fn run() -> io::Result<()> {
    let mut keeping = Keeping {
        signals: Signals::capture()?,
        lifeline: io::stdin().as_fd().try_clone_to_owned()?.into(),
        host: process::getppid(),
        server: None,
        alone: false,
        sweep: Sweep::new(process::getpid()),
        urgency: Urgency::Running,
    };
    os::become_keeper(keeper::NAME)?;
    if let Some(server) = keeping.start()? {
        // So as not to keep the host's directory busy. From here on, no error may end the keeper.
        let _ = process::chdir(c"/");
        os::release_unused_memory();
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
        let launched = os::launch(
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
        self.sweep.set_server(number(server));
        self.wait(|this| this.urgency > Urgency::Running, |_| None);
        if !KEEPER_ADOPTS_ORPHANS {
            // Once the server exits, nothing ties its children in other sessions to it.
            self.sweep.look();
        }
        self.wait(|this| this.server.is_none(), Urgency::grace_after_input);

        if !self.alone && self.urgency < Urgency::Now {
            self.sweep.look();
            self.sweep.signal(Signal::TERM);
            let longest = if self.server.is_some() {
                GRACE
            } else {
                LEFTOVER_GRACE
            };
            self.wait(
                |this| this.alone,
                |urgency| Some(urgency.grace_after_sigterm().min(longest)),
            );
        }
        if !self.alone {
            self.kill();
        }
        if KEEPER_ADOPTS_ORPHANS || !self.alone {
            self.sweep.settle(self.alone);
        }
        self.report(&Report::Swept(self.sweep.result()));
    }

    /// Each round finds the orphans of the last, so the sweep's limits only add rounds.
    fn kill(&mut self) {
        let deadline = Instant::now() + KILL_PATIENCE;
        if let Some(server) = self.server {
            // First a snapshot, to count them. The group's id is safe until the server is reaped.
            self.sweep.look();
            self.sweep.signal(Signal::KILL);
            let _ = process::kill_process_group(server, Signal::KILL);
        }
        // A snapshot can miss a process that forks and exits meanwhile; having no child cannot.
        while !self.alone && Instant::now() < deadline {
            self.sweep.kill_blocking();
            self.wait(|this| this.alone, |_| Some(Duration::from_millis(10)));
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
            let must_look =
                !KEEPER_ADOPTS_ORPHANS && self.server.is_none() && self.urgency > Urgency::Running;
            let look = must_look.then(|| Instant::now() + LOOK_INTERVAL);
            block_until_ready(
                &mut events[..watched],
                deadline.into_iter().chain(look).min(),
            );
            if !events[1].revents().is_empty() {
                self.urgency = Urgency::Abandoned;
            }
        }
    }

    fn take_signals(&mut self) {
        while let Some((signal, from_host)) = self.signals.take(self.host) {
            // Some programs tell their parent that they are ready with these same signals.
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
                // A subreaper with no child has no descendant.
                Err(Errno::CHILD) => {
                    return self.alone = KEEPER_ADOPTS_ORPHANS || !self.sweep.look();
                }
                _ => return self.alone = false,
            }
        }
    }

    fn report(&self, report: &Report) {
        // A host that cannot hear this has closed the lifeline, which `wait` notices.
        let _ = wire::line(report).and_then(|line| (&self.lifeline).write_all(&line));
    }
}
