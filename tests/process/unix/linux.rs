//! What only Linux does, or only its `/proc` shows.

use std::fs;
use std::future::pending;
use std::process::Command;

use super::starting::{copy_this_binary, stdout_of};
use super::support::{Process, Setup, shell};

pub fn descriptors(pid: u32) -> Vec<String> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    // One may close between the listing and the look.
    entries
        .filter_map(|entry| fs::read_link(entry.unwrap().path()).ok())
        .map(|target| target.display().to_string())
        .collect()
}

pub async fn no_signal_setting_or_descriptor_is_inherited(setup: &Setup) {
    let script = "ls /proc/$$/fd; exec grep -E '^Sig(Blk|Ign)' /proc/self/status";
    let expected = "0\n1\n2\nSigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n";
    assert_eq!(stdout_of(&mut setup.host("raised", script)), expected);
}

pub async fn the_keeper_holds_nothing_of_the_server(setup: &Setup) {
    let (child, stdin, _stdout) = setup.spawn(&shell("read _")).await;
    let server = Process::new(child.pid());
    let keeper = server.guard(setup);
    let read = |file| fs::read_to_string(format!("/proc/{}/{file}", keeper.info.pid)).unwrap();
    assert_eq!(read("cmdline"), "mcpool-keeper\0--run-as-keeper\0");
    assert_eq!(read("comm"), "mcpool-keeper\n");
    assert!(
        read("environ")
            .split_terminator('\0')
            .all(|pair| pair.starts_with("LD_LIBRARY_PATH="))
    );
    assert!(read("status").contains("Threads:\t1\n"));
    assert!(
        !descriptors(keeper.info.pid)
            .iter()
            .any(|target| target.starts_with("pipe:"))
    );
    assert_eq!(server.info.group, server.info.pid);
    child.close(stdin, pending()).await;
}

pub async fn a_keeper_starts_after_its_file_is_replaced(setup: &Setup) {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let copy = directory.path().join("host");
    copy_this_binary(&copy);
    let host = setup.host("replaced", "cat /proc/$PPID/comm");
    assert_eq!(
        stdout_of(Command::new(copy).args(host.get_args())),
        "mcpool-keeper\n"
    );
}
