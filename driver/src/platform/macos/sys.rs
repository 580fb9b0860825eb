//! The calls that neither std nor rustix offers safely.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int};
use std::io;
use std::mem::zeroed;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering};

use rustix::event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent};
use rustix::fs::{Access, access};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::process::{Pid, Rlimit};

use super::watch_exit;
use crate::platform::unix::{Failure, Image, Placement, Step, settle_in};

/// The highest signal's number.
const LAST_SIGNAL: c_int = 31;

/// Starts `image` with default signal handling and no descriptor but `stdio`. Returns the child's
/// pid and exit descriptor; the caller must reap it.
///
/// This forks, since `posix_spawn` cannot set a umask or a limit.
pub(crate) fn launch(
    image: &Image,
    stdio: [BorrowedFd<'_>; 3],
    placement: Placement,
    descriptor_limit: Option<Rlimit>,
) -> Result<(Pid, OwnedFd), Failure> {
    let mut command = command(image, stdio).map_err(|error| errno_of(&error))?;
    let umask = image.umask;
    let prepare = move || {
        // SAFETY: The child has one thread, and the process between exits with no clean-up. The
        // grandchild still holds std's pipe, so its failure reaches `spawn`.
        if placement == Placement::Detached && check(unsafe { libc::fork() })? != 0 {
            // SAFETY: As above.
            unsafe { libc::_exit(0) }
        }
        placement.take()?;
        close_others_on_exec()?;
        settle_in(descriptor_limit, umask)?;
        for signal in 1..=LAST_SIGNAL {
            // SAFETY: The default is no handler. The two signals that cannot be set just fail.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        unblock_signals();
        Ok(())
    };
    // SAFETY: `prepare` makes system calls only: it takes no lock and allocates nothing.
    let spawned = unsafe { command.pre_exec(prepare) }.spawn();
    drop(command);
    let mut child = spawned.map_err(|error| failure(image, errno_of(&error)))?;
    let pid = Pid::from_child(&child);
    match watch_exit(pid) {
        Ok(exit) => Ok((pid, exit)),
        Err(error) => {
            let _ = child.kill().and_then(|()| child.wait());
            Err(errno_of(&error).into())
        }
    }
}

fn command(image: &Image, stdio: [BorrowedFd<'_>; 3]) -> io::Result<Command> {
    fn text(string: &CStr) -> &OsStr {
        OsStr::from_bytes(string.to_bytes())
    }
    let mut command = Command::new(text(&image.path));
    if let [name, arguments @ ..] = &*image.argv {
        command
            .arg0(text(name))
            .args(arguments.iter().map(|it| text(it)));
    }
    command.env_clear();
    for pair in &image.envp {
        let mut halves = pair.as_bytes().splitn(2, |byte| *byte == b'=');
        let mut half = || OsStr::from_bytes(halves.next().unwrap_or_default());
        command.env(half(), half());
    }
    if let Some(cwd) = &image.cwd {
        command.current_dir(text(cwd));
    }
    let [stdin, stdout, stderr] = stdio.map(|it| it.try_clone_to_owned());
    command.stdin(stdin?).stdout(stdout?).stderr(stderr?);
    Ok(command)
}

/// std does not say which step failed, so this tries the directory again.
fn failure(image: &Image, errno: Errno) -> Failure {
    let inside = (image.cwd.as_ref()).map(|cwd| [cwd.as_bytes(), b"/."].concat());
    match inside.map(|path| access(path, Access::EXEC_OK)) {
        Some(Err(errno)) => Failure::at(Step::EnterDirectory, errno),
        _ => Failure::at(Step::Execute, errno),
    }
}

/// Marks every descriptor above stderr. No pipe or socket can be made with the mark, so any that
/// another thread has just made would leak. They are not closed, since one is std's.
fn close_others_on_exec() -> Result<(), Errno> {
    // SAFETY: With no buffer, this only gives the bytes for a list as long as the whole table.
    let bytes = positive(unsafe {
        libc::proc_pidinfo(libc::getpid(), libc::PROC_PIDLISTFDS, 0, ptr::null_mut(), 0)
    })?;
    for descriptor in 3..bytes / libc::PROC_PIDLISTFD_SIZE {
        // SAFETY: This closes nothing, and just fails for a number that is not open.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    Ok(())
}

fn unblock_signals() {
    // SAFETY: A set is an integer, and zero is the empty one.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), ptr::null_mut()) };
}

/// Where the signal handler writes. It is never closed.
static SIGNAL_PIPE: AtomicI32 = AtomicI32::new(-1);

/// Every signal that can be caught and is not a fault, as data.
pub(crate) struct Signals(pub OwnedFd);

impl Signals {
    /// Handles those signals, so that they arrive here and have no other effect.
    pub fn capture() -> io::Result<Self> {
        use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
        let (reader, writer) = io::pipe()?;
        ioctl_fionbio(&reader, true)?;
        ioctl_fionbio(&writer, true)?;
        SIGNAL_PIPE.store(writer.into_raw_fd(), Ordering::SeqCst);
        // Returning from a fault's handler would repeat the fault for ever.
        let faults = [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP];
        for signal in (1..=LAST_SIGNAL).filter(|signal| !faults.contains(signal)) {
            let handler: extern "C" fn(c_int) = forward_signal;
            // SAFETY: The handler is async-signal-safe. `signal` keeps it set, and restarts calls.
            unsafe { libc::signal(signal, handler as libc::sighandler_t) };
        }
        unblock_signals();
        Ok(Self(reader.into()))
    }

    /// The next pending signal's number, and whether the host sent it, which is assumed: the kernel
    /// keeps one sender for all pending signals, and a child's exit overwrites it.
    pub fn take(&self, _host: Option<Pid>) -> Option<(c_int, bool)> {
        let mut signal = [0];
        (rustix::io::read(&self.0, &mut signal) == Ok(1)).then_some((signal[0].into(), true))
    }
}

extern "C" fn forward_signal(signal: c_int) {
    let byte = signal as u8;
    // SAFETY: `write` is async-signal-safe, and reads one live byte. `errno` is this thread's, and
    // is put back for the code that was interrupted.
    unsafe {
        let errno = *libc::__error();
        libc::write(
            SIGNAL_PIPE.load(Ordering::SeqCst),
            (&raw const byte).cast(),
            1,
        );
        *libc::__error() = errno;
    }
}

/// Makes `queue` report the end of `pid`, once.
pub(super) fn add_exit(queue: &OwnedFd, pid: Pid) -> Result<(), Errno> {
    let flags = ProcessEvents::EXIT;
    let once = EventFlags::ADD | EventFlags::ONESHOT;
    let change = Event::new(EventFilter::Proc { pid, flags }, once, ptr::null_mut());
    // With no room for events, the call does not wait, and a failed change is its error.
    let no_events: &mut [Event] = &mut [];
    // SAFETY: The change names no descriptor.
    unsafe { kevent(queue, &[change], no_events, None) }.map(drop)
}

/// Blocks until `queue` reports the end of a process.
pub(super) fn next_exit(queue: &OwnedFd) -> Result<Option<Pid>, Errno> {
    let mut events = Vec::<Event>::with_capacity(1);
    // SAFETY: The queue watches no descriptor.
    unsafe {
        kevent(
            queue,
            &[],
            rustix::buffer::spare_capacity(&mut events),
            None,
        )
    }?;
    Ok(match events.first().map(Event::filter) {
        Some(EventFilter::Proc { pid, .. }) => Some(pid),
        _ => None,
    })
}

/// Fills `ids` as far as it can, and returns how many there are in it.
pub(super) fn list_processes(ids: &mut [libc::pid_t]) -> Result<usize, Errno> {
    // SAFETY: The size, in bytes, is the buffer's.
    let count =
        unsafe { libc::proc_listallpids(ids.as_mut_ptr().cast(), size_of_val(ids) as c_int) };
    Ok(positive(count)? as usize)
}

pub(super) fn describe_process(pid: libc::pid_t) -> Result<libc::proc_bsdinfo, Errno> {
    const ZOMBIES_TOO: u64 = 1;
    // SAFETY: The record holds only integers, and the size is its own.
    unsafe {
        let mut row: libc::proc_bsdinfo = zeroed();
        let (size, buffer) = (size_of_val(&row) as c_int, (&raw mut row).cast());
        positive(libc::proc_pidinfo(
            pid,
            libc::PROC_PIDTBSDINFO,
            ZOMBIES_TOO,
            buffer,
            size,
        ))?;
        Ok(row)
    }
}

/// rustix's assumes an id above zero, which the kernel's own session lacks.
pub(super) fn session_of(pid: libc::pid_t) -> Result<libc::pid_t, Errno> {
    // SAFETY: It takes no pointer.
    check(unsafe { libc::getsid(pid) })
}

pub(super) fn resource_usage(pid: libc::pid_t) -> Result<libc::rusage_info_v0, Errno> {
    // SAFETY: The record holds only integers, and is of the version asked for. Despite its type,
    // the last argument points to the record itself.
    unsafe {
        let mut usage: libc::rusage_info_v0 = zeroed();
        check(libc::proc_pid_rusage(
            pid,
            libc::RUSAGE_INFO_V0,
            (&raw mut usage).cast(),
        ))?;
        Ok(usage)
    }
}

fn errno_of(error: &io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}

fn check(result: c_int) -> Result<c_int, Errno> {
    match result {
        0.. => Ok(result),
        _ => Err(errno_of(&io::Error::last_os_error())),
    }
}

/// libproc fails with zero.
fn positive(result: c_int) -> Result<c_int, Errno> {
    check(if result == 0 { -1 } else { result })
}
