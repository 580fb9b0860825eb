//! The calls that neither std nor rustix offers safely.

#![allow(unsafe_code)]

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr;

use rustix::io::Errno;
use rustix::process::{self, Pid, Rlimit, Signal};

use super::memory::Unused;
use crate::platform::unix::{Failure, Image, Placement, Step, settle_in};

/// What the parent prepares for the child, which must not allocate, and the child's answer.
struct Launch<'a> {
    image: &'a Image,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
    stdio: [BorrowedFd<'a>; 3],
    placement: Placement,
    descriptor_limit: Option<Rlimit>,
    parent: Pid,
    grandchild_stack: *mut c_void,
    failure: Option<Failure>,
}

/// The child borrows our memory, and we stand still until it has executed or exited.
const BORROW_MEMORY: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;

/// Starts `image` with default signal handling and no descriptor but `stdio`. Returns the child's
/// pid and pidfd; the caller must reap it.
///
/// This works as `posix_spawn` does, so its cost does not grow with the host's memory as a fork's
/// would. `posix_spawn` itself cannot set a umask, a limit or a parent-death signal.
pub(crate) fn launch(
    image: &Image,
    stdio: [BorrowedFd<'_>; 3],
    placement: Placement,
    descriptor_limit: Option<Rlimit>,
) -> Result<(Pid, OwnedFd), Failure> {
    let pointers = |strings: &[CString]| -> Vec<_> {
        strings
            .iter()
            .map(|string| string.as_ptr())
            .chain([ptr::null()])
            .collect()
    };
    // Two stacks, in 16-byte words. `execvpe` copies argv to its stack for a script with no `#!`.
    #[repr(align(16))]
    struct Word(#[allow(dead_code)] [u8; 16]);
    let words = 4096 + image.argv.len();
    let mut stacks = Box::<[Word]>::new_uninit_slice(2 * words);
    let bottom = stacks.as_mut_ptr();
    let mut launch = Launch {
        image,
        argv: pointers(&image.argv),
        envp: pointers(&image.envp),
        stdio,
        placement,
        descriptor_limit,
        parent: process::getpid(),
        grandchild_stack: bottom.wrapping_add(words).cast(),
        failure: None,
    };
    let entry = if placement == Placement::Detached {
        run_go_between
    } else {
        run_child
    };
    let mut pidfd: c_int = -1;

    let mask = set_signal_mask(&signal_set(libc::sigfillset));
    // SAFETY: The stack and `launch` outlive the child's use of them, because this thread is
    // suspended meanwhile. The child takes no lock and allocates nothing, so other threads cannot
    // harm it, and with signals blocked none of the host's handlers runs in it.
    let started = check(unsafe {
        libc::clone(
            entry,
            bottom.wrapping_add(2 * words).cast(),
            BORROW_MEMORY | libc::CLONE_PIDFD,
            (&raw mut launch).cast(),
            &raw mut pidfd,
        )
    });
    set_signal_mask(&mask);

    let pid = Pid::from_raw(started?).ok_or(Errno::SRCH)?;
    if pidfd < 0 {
        // An old kernel ignored the flag. Its child has failed too, for want of `close_range`.
        launch.failure = Some(Errno::NOSYS.into());
    }
    // SAFETY: `CLONE_PIDFD` stored a new descriptor that nothing else owns.
    let pidfd = (pidfd >= 0).then(|| unsafe { OwnedFd::from_raw_fd(pidfd) });
    match (launch.failure, pidfd) {
        (None, Some(pidfd)) => Ok((pid, pidfd)),
        (failure, _) => {
            let _ = rustix::io::retry_on_intr(|| {
                process::waitpid(Some(pid), process::WaitOptions::empty())
            });
            Err(failure.unwrap_or(Errno::NOSYS.into()))
        }
    }
}

extern "C" fn run_go_between(argument: *mut c_void) -> c_int {
    let launch = argument.cast::<Launch<'_>>();
    // SAFETY: As for the `clone` in `launch`. The grandchild has a stack of its own, and this
    // process touches `launch` only before it starts and after it has let go.
    unsafe {
        match check(libc::clone(
            run_child,
            (*launch).grandchild_stack,
            BORROW_MEMORY,
            argument,
        )) {
            Err(errno) => (*launch).failure = Some(errno.into()),
            Ok(pid) if (*launch).failure.is_some() => drop(libc::waitpid(pid, ptr::null_mut(), 0)),
            Ok(_) => {}
        }
    }
    0
}

extern "C" fn run_child(argument: *mut c_void) -> c_int {
    // SAFETY: `argument` is the `Launch` of a parent that is suspended, so access is exclusive.
    let launch = unsafe { &mut *argument.cast::<Launch<'_>>() };
    let Err(failure) = execute(launch);
    launch.failure = Some(failure);
    127
}

/// Runs in the child, on borrowed memory: system calls only.
fn execute(launch: &Launch<'_>) -> Result<Infallible, Failure> {
    launch.placement.take()?;
    if launch.placement == Placement::Tied {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(launch.parent) {
            return Err(Errno::SRCH.into());
        }
    }
    // SAFETY: The child has its own descriptor table and signal dispositions, and uses no Rust
    // value that owns a descriptor after this. An all-zero kernel `sigaction` means `SIG_DFL`;
    // the raw call also reaches the two signals that libc reserves.
    unsafe {
        let mut sources = launch.stdio.map(|source| source.as_raw_fd());
        for source in sources.iter_mut().filter(|source| **source < 3) {
            *source = check(libc::fcntl(*source, libc::F_DUPFD, 3))?;
        }
        for (target, source) in (0..).zip(sources) {
            check(libc::dup2(source, target))?;
        }
        check(
            libc::syscall(libc::SYS_close_range, 3 as c_uint, c_uint::MAX, 0 as c_uint) as c_int,
        )?;
        let default = [0_u64; 4];
        for signal in 1..=64 as c_int {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                default.as_ptr(),
                ptr::null::<c_void>(),
                8_usize,
            );
        }
    }
    settle_in(launch.descriptor_limit, launch.image.umask)?;
    if let Some(cwd) = &launch.image.cwd {
        process::chdir::<&CStr>(cwd).map_err(|errno| Failure::at(Step::EnterDirectory, errno))?;
    }
    set_signal_mask(&signal_set(libc::sigemptyset));
    // SAFETY: Both arrays end in a null pointer, and point into `image`, which is alive. The path
    // has a slash, so the host's environment is not read.
    unsafe {
        libc::execvpe(
            launch.image.path.as_ptr(),
            launch.argv.as_ptr(),
            launch.envp.as_ptr(),
        )
    };
    Err(Failure::at(Step::Execute, last_errno()))
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}

fn check(result: c_int) -> Result<c_int, Errno> {
    if result < 0 {
        Err(last_errno())
    } else {
        Ok(result)
    }
}

/// `initialize` is `sigemptyset` or `sigfillset`.
fn signal_set(initialize: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: The pointer is valid for writes, and any bytes are a valid set.
    unsafe {
        initialize(set.as_mut_ptr());
        set.assume_init()
    }
}

/// Sets this thread's mask, and returns the one before.
fn set_signal_mask(mask: &libc::sigset_t) -> libc::sigset_t {
    let mut before = signal_set(libc::sigemptyset);
    // SAFETY: Both pointers come from references.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, mask, &mut before) };
    before
}

/// Every signal that can be caught, as data. For a process with one thread.
pub(crate) struct Signals(pub OwnedFd);

impl Signals {
    /// Blocks all signals, so that they arrive here and nowhere else.
    pub fn capture() -> io::Result<Self> {
        let all = signal_set(libc::sigfillset);
        set_signal_mask(&all);
        // SAFETY: The set is valid, and on success the result is a descriptor that nothing owns.
        Ok(Self(unsafe {
            OwnedFd::from_raw_fd(check(libc::signalfd(
                -1,
                &all,
                libc::SFD_CLOEXEC | libc::SFD_NONBLOCK,
            ))?)
        }))
    }

    /// The next pending signal's number, and whether `host` sent it.
    pub fn take(&self, host: Option<Pid>) -> Option<(c_int, bool)> {
        let mut record = [0_u8; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        // SAFETY: The array has the record's size, and the record holds only integers.
        let record = unsafe {
            record
                .as_ptr()
                .cast::<libc::signalfd_siginfo>()
                .read_unaligned()
        };
        let sender = i32::try_from(record.ssi_pid).ok().and_then(Pid::from_raw);
        Some((record.ssi_signo as c_int, sender == host))
    }
}

/// Hands freed heap pages back to the system. Other C libraries do that by themselves.
pub(super) fn trim_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` is thread-safe and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

pub(super) fn discard(unused: Unused) {
    let range = unused.range();
    let start = ptr::without_provenance_mut(range.start);
    // SAFETY: `Unused` is either an unchanged copy of a file that stays mapped, or a part of this
    // thread's stack that no frame has. A failure leaves the pages as they were.
    unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
}
