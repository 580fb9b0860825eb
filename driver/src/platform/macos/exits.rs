//! A stand-in for pidfds: a pipe for each process, which gets a byte when the process ends.
//!
//! A kqueue cannot be handed to a runtime, since it can neither be made non-blocking nor be
//! watched for writing. So one thread waits on one kqueue, for all processes.

use std::collections::HashMap;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::process::Pid;

use super::sys::{add_exit, next_exit};
use crate::lock;

/// Made on first use. A failure, as for want of descriptors, is tried again.
static WATCHER: Mutex<Option<Arc<Watcher>>> = Mutex::new(None);

struct Watcher {
    queue: OwnedFd,
    /// Holding the reader too means that the write cannot raise SIGPIPE.
    pipes: Mutex<HashMap<Pid, (PipeReader, PipeWriter)>>,
}

/// A descriptor that is readable once the process has ended.
pub(in crate::platform) fn watch_exit(pid: Pid) -> io::Result<OwnedFd> {
    let watcher = Watcher::get()?;
    // Held until the pipe is listed, so that the thread cannot look for it too early.
    let mut pipes = lock(&watcher.pipes);
    if let Some((reader, _)) = pipes.get(&pid) {
        return Ok(reader.try_clone()?.into());
    }
    let (reader, mut writer) = io::pipe()?;
    let exit = reader.try_clone()?;
    match add_exit(&watcher.queue, pid) {
        Ok(()) => drop(pipes.insert(pid, (reader, writer))),
        // It has ended, or is ending.
        Err(Errno::SRCH) => writer.write_all(&[0])?,
        Err(errno) => return Err(errno.into()),
    }
    Ok(exit.into())
}

impl Watcher {
    fn get() -> io::Result<Arc<Self>> {
        let mut slot = lock(&WATCHER);
        if let Some(watcher) = &*slot {
            return Ok(Arc::clone(watcher));
        }
        let watcher = Arc::new(Self {
            queue: rustix::event::kqueue::kqueue()?,
            pipes: Mutex::default(),
        });
        let shared = Arc::clone(&watcher);
        let thread = std::thread::Builder::new().name("mcpool-exits".into());
        thread.spawn(move || shared.run())?;
        Ok(Arc::clone(slot.insert(watcher)))
    }

    fn run(&self) {
        loop {
            match next_exit(&self.queue) {
                Ok(pid) => {
                    let pipe = pid.and_then(|pid| lock(&self.pipes).remove(&pid));
                    // A byte, since a child that is being started may hold the writer open.
                    if let Some((_reader, mut writer)) = pipe {
                        let _ = writer.write_all(&[0]);
                    }
                }
                Err(Errno::INTR) => {}
                Err(error) => return tracing::error!(%error, "cannot wait for processes to end"),
            }
        }
    }
}
