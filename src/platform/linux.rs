//! What Linux does in its own way, mostly through `/proc`.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::socket::{getsockopt, sockopt};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, getegid, geteuid, test_kill_process};

use super::{Mismatch, Rights, Socket, compare};

const NAMESPACES: [(&str, &str); 8] = [
    ("ns/user", "user namespace"),
    ("ns/mnt", "mount namespace"),
    ("ns/net", "network namespace"),
    ("ns/pid", "pid namespace"),
    ("ns/ipc", "IPC namespace"),
    ("ns/uts", "UTS namespace"),
    ("ns/cgroup", "cgroup namespace"),
    ("ns/time", "time namespace"),
];

/// Checks that the peer has this process's user, groups, namespaces, root directory, seccomp mode
/// and security label, and, `with_confinement`, its `NoNewPrivs`.
pub fn check_peer(socket: &Socket, with_confinement: bool) -> Result<(), Mismatch> {
    let peer = getsockopt(socket, sockopt::PeerCredentials).map_err(io::Error::from)?;
    for (differs, aspect) in [
        (peer.uid() != geteuid().as_raw(), "user"),
        (peer.gid() != getegid().as_raw(), "groups"),
        // The kernel reports 0 for a process that this one cannot see.
        (peer.pid() == 0, "pid namespace"),
    ] {
        if differs {
            return Err(Mismatch::Differs(vec![aspect]));
        }
    }
    if fs::read_link("/proc/self")? != Path::new(&std::process::id().to_string()) {
        return Err(io::Error::other("/proc belongs to another pid namespace").into());
    }
    match compare_with(socket, peer.pid(), with_confinement) {
        // An ending process loses its root and its namespaces before its sockets close.
        Err(_) if is_ending(peer.pid()) => Err(Mismatch::Ended),
        compared => compared,
    }
}

fn compare_with(socket: &Socket, pid: i32, with_confinement: bool) -> Result<(), Mismatch> {
    let pidfd = match getsockopt(socket, sockopt::PeerPidfd) {
        Ok(pidfd) => Some(pidfd),
        // Before Linux 6.5, the pid is all there is.
        Err(Errno::ENOPROTOOPT) => None,
        Err(error) => return Err(io::Error::from(error).into()),
    };
    let ours = rights("/proc/self".as_ref(), with_confinement)?;
    let theirs = rights(format!("/proc/{pid}").as_ref(), with_confinement);
    // If the peer still runs, its pid was not reused while we read.
    if let Some(pidfd) = pidfd
        && has_exited(&pidfd)?
    {
        return Err(Mismatch::Ended);
    }
    match theirs {
        // A process may read another's namespaces only if it has all that one's privileges.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            Err(Mismatch::Differs(vec!["user namespace or privileges"]))
        }
        theirs => compare(&ours, &theirs?),
    }
}

/// Whether a process has gone, or has given up its memory, which is the first thing that it loses.
fn is_ending(pid: i32) -> bool {
    match fs::read(format!("/proc/{pid}/statm")) {
        Ok(sizes) => sizes.starts_with(b"0 "),
        // `/proc` may also hide one that runs.
        Err(_) => Pid::from_raw(pid).map(test_kill_process) == Some(Err(rustix::io::Errno::SRCH)),
    }
}

/// Why this process may be confined in ways that cannot be compared, if it may.
pub fn confinement() -> Option<&'static str> {
    match rustix::thread::no_new_privs() {
        Ok(false) => None,
        Ok(true) => Some("NoNewPrivs is set, as it is in a sandbox"),
        Err(_) => Some("NoNewPrivs cannot be read, as in a sandbox"),
    }
}

fn rights(process: &Path, with_confinement: bool) -> io::Result<Rights> {
    let mut fields = vec![
        ("Uid:", "user"),
        ("Gid:", "groups"),
        ("Groups:", "groups"),
        ("Seccomp:", "seccomp mode"),
        ("Seccomp_filters:", "seccomp mode"),
    ];
    // Root is confined by taking capabilities away. Other users' logins differ in harmless ones.
    if geteuid().is_root() {
        fields.push(("CapEff:", "capabilities"));
    }
    if with_confinement {
        fields.push(("NoNewPrivs:", "NoNewPrivs"));
    }
    let status = fs::read(process.join("status"))?;
    let status = String::from_utf8_lossy(&status);
    let mut rights = Rights::new();
    for (field, aspect) in fields {
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        rights.push((aspect, value.unwrap_or_default().to_owned()));
    }

    let root = process.join("root").metadata()?;
    rights.push(("root directory", format!("{}:{}", root.dev(), root.ino())));
    for (link, aspect) in NAMESPACES {
        let target = fs::read_link(process.join(link)).map(|target| target.display().to_string());
        rights.push((aspect, if_supported(target)?));
    }
    for file in ["attr/current", "attr/apparmor/current"] {
        let label = fs::read_to_string(process.join(file));
        rights.push(("security label", if_supported(label)?));
    }
    Ok(rights)
}

/// What the kernel was built without is empty for both processes, and so equal.
fn if_supported(value: io::Result<String>) -> io::Result<String> {
    use io::ErrorKind::{InvalidInput, NotFound, Unsupported};
    value.or_else(|error| match error.kind() {
        NotFound | InvalidInput | Unsupported => Ok(String::new()),
        _ => Err(error),
    })
}

fn has_exited(pidfd: &OwnedFd) -> io::Result<bool> {
    let mut watched = [PollFd::new(pidfd, PollFlags::IN)];
    let poll = || rustix::event::poll(&mut watched, Some(&Timespec::default()));
    Ok(rustix::io::retry_on_intr(poll)? > 0)
}

pub(super) fn peer_pid(socket: &Socket) -> Option<u32> {
    let peer = getsockopt(socket, sockopt::PeerCredentials).ok()?;
    peer.pid().try_into().ok()
}

/// Nothing to do: the default buffers are large enough.
pub(super) fn tune(_: &UnixStream) {}

/// Calls `action` with a short path to `folder`.
pub(super) fn with_short_path<T>(
    folder: &Path,
    action: impl FnOnce(&Path) -> io::Result<T>,
) -> io::Result<T> {
    let folder = fs::File::open(folder)?;
    action(format!("/proc/self/fd/{}", folder.as_raw_fd()).as_ref())
}

/// Names the daemon. Started through /proc/self/exe, it would otherwise be called "exe".
pub fn name_this_process() {
    let _ = rustix::thread::set_name(c"mcpool");
}

/// Whether the program that a process runs has since been replaced or removed.
pub fn runs_replaced_program(pid: u32) -> bool {
    fs::metadata(format!("/proc/{pid}/exe")).is_ok_and(|file| file.nlink() == 0)
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;
    use std::process::{Command, Stdio};

    use super::*;

    const SOCKET_VARIABLE: &str = "MCPOOL_TEST_PEER_SOCKET";

    #[test]
    fn each_difference_is_named() {
        let ours = rights("/proc/self".as_ref(), false).unwrap();
        for index in 0..ours.len() {
            let mut theirs = ours.clone();
            theirs[index].1.push('x');
            let message = compare(&ours, &theirs).unwrap_err().to_string();
            assert!(message.ends_with(ours[index].0), "{message}");
        }
    }

    #[test]
    fn confinement_is_noticed() {
        // The flag belongs to one thread, so other tests keep theirs.
        let confined = std::thread::spawn(|| {
            rustix::thread::set_no_new_privs(true).unwrap();
            confinement()
        });
        assert!(confined.join().unwrap().unwrap().contains("NoNewPrivs"));
    }

    /// Runs twice: as the listener, and in a child process as its peer.
    #[test]
    fn a_confined_or_departed_peer_is_refused() {
        if let Some(path) = std::env::var_os(SOCKET_VARIABLE) {
            let _socket = UnixStream::connect(path).unwrap();
            io::copy(&mut io::stdin(), &mut io::sink()).unwrap();
            return;
        }
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("s");
        let listener = UnixListener::bind(&path).unwrap();
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .arg("a_confined_or_departed_peer_is_refused")
            .env(SOCKET_VARIABLE, &path);
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        let spawner = std::thread::spawn(move || {
            rustix::thread::set_no_new_privs(true).unwrap();
            command.spawn().unwrap()
        });
        let mut child = spawner.join().unwrap();
        let socket = Socket::from(listener.accept().unwrap().0);

        check_peer(&socket, false).unwrap();
        assert_eq!(check_peer(&socket, true).is_ok(), confinement().is_some());
        assert!(!is_ending(child.id().cast_signed()));
        child.wait().unwrap();
        assert!(matches!(check_peer(&socket, false), Err(Mismatch::Ended)));
    }
}
