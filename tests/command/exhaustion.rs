//! Running out of disk, descriptors and memory, and using none of them when idle.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use serde_json::json;

use crate::fixture::{Process, tests, wait_for, wait_until};
use crate::harness::{Client, MCPOOL, World, assert_contains};

const MIB: u64 = 1 << 20;
const NO_SPACE: &str = "No space left on device";
const SMALL_MESSAGES: &str = "max_message_bytes = 1000000";
/// Half of what an endless line grows to before it is refused.
const MEMORY_CAP: Option<u64> = Some(32 * MIB);

pub fn tests() -> Vec<libtest_mimic::Trial> {
    tests![
        a_full_disk_costs_only_log_entries_and_the_log_says_so,
        a_shim_whose_output_is_on_a_full_disk_says_so,
        an_install_that_cannot_write_leaves_the_config_whole,
        a_new_session_waits_until_there_are_descriptors_again,
        a_start_with_no_descriptors_left_fails_and_later_works,
        an_endless_line_from_a_session_is_refused_and_skipped,
        a_server_that_writes_an_endless_line_is_replaced,
        an_idle_daemon_does_not_wake,
        memory_comes_back_after_a_burst,
        memory_comes_back_when_a_stopped_reader_leaves,
    ]
}

/// While it lasts, each write to a log fails as it does on a full disk.
struct FullLogs(Vec<PathBuf>);

impl FullLogs {
    fn new(world: &World) -> Self {
        let mut logs = world.pool_files();
        logs.retain(|file| file.starts_with(world.pool_home().join("logs")));
        for log in &logs {
            fs::remove_file(log).unwrap();
            symlink("/dev/full", log).unwrap();
        }
        Self(logs)
    }
}

impl Drop for FullLogs {
    fn drop(&mut self) {
        self.0.iter().for_each(|log| drop(fs::remove_file(log)));
    }
}

fn a_full_disk_costs_only_log_entries_and_the_log_says_so() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    first.emit(&[json!("before the disk was full")]);
    let full = FullLogs::new(&world);
    first.emit(&[json!("while it was full")]);
    let id = first.begin("exit", json!({}));
    first.pool_error(id);
    assert_eq!(world.launch().open().server(), second.server());
    drop(full);
    first.emit(&[json!("with room again")]);
    world.await_logged("with room again");
    assert_contains(&world.await_logged("log entries were lost"), NO_SPACE);
}

fn a_shim_whose_output_is_on_a_full_disk_says_so() {
    let world = World::new();
    let mut other = world.launch().open();
    let script = world.dir("project").join("script");
    fs::write(&script, world.launch().script(&[])).unwrap();
    let mut command = world.launch().command();
    command.stdin(File::open(script).unwrap());
    command.stdout(File::options().write(true).open("/dev/full").unwrap());
    let mut shim = world.start(&mut command);
    assert!(!wait_for("the shim to exit", || shim.try_wait().unwrap()).success());
    assert_contains(&world.shim_stderr(), NO_SPACE);
    world.await_refs(&[1]);
    other.assert_quiet();
}

fn an_install_that_cannot_write_leaves_the_config_whole() {
    let world = World::new();
    let file = world.dir("project").join(".mcp.json");
    let original = r#"{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}"#;
    fs::write(&file, original).unwrap();
    let install = ["install", "--yes", "--config", ".mcp.json"];
    // No file may grow, which is as near to a full disk as a test gets without mounting one.
    let mut command = world.command("/bin/sh");
    command.args([
        "-c",
        r#"trap '' XFSZ; ulimit -f 0; exec "$@" 2>&1"#,
        "sh",
        MCPOOL,
    ]);
    let output = command
        .args(install)
        .stdout(Stdio::piped())
        .output()
        .unwrap();
    assert_contains(&String::from_utf8_lossy(&output.stdout), "File too large");
    assert!(!output.status.success());
    assert_eq!(fs::read_to_string(&file).unwrap(), original);
    assert_eq!(fs::read_dir(world.dir("project")).unwrap().count(), 1);
    world.run(&install);
    assert_contains(&fs::read_to_string(&file).unwrap(), MCPOOL);
}

fn without_descriptors<T>(daemon: Process, work: impl FnOnce() -> T) -> T {
    daemon.limit(Resource::Nofile, Some(3));
    let result = work();
    daemon.limit(Resource::Nofile, getrlimit(Resource::Nofile).maximum);
    result
}

fn a_new_session_waits_until_there_are_descriptors_again() {
    let world = World::new();
    let mut old = world.launch().open();
    let server = old.server();
    let (mut new, id) = without_descriptors(world.daemon(), || {
        let mut new = world.launch().spawn();
        let id = new.begin_handshake();
        world.await_logged("cannot accept sessions for now: Too many open files");
        old.assert_quiet();
        (new, id)
    });
    new.finish_handshake(id);
    assert_eq!(new.server(), server);
}

fn a_start_with_no_descriptors_left_fails_and_later_works() {
    let world = World::new();
    let (mut first, mut second) = world.launch().pair();
    let server = first.server();
    without_descriptors(world.daemon(), || {
        let id = first.begin("exit", json!({}));
        first.pool_error(id);
        let id = first.begin("echo", json!({}));
        assert_contains(&first.pool_error(id), "raise `ulimit -n`");
    });
    server.await_exit();
    wait_until("the back-off to end", || {
        let id = first.begin("echo", json!({}));
        first.reply(id)["result"].is_object()
    });
    assert_eq!(first.server(), second.server());
}

fn an_endless_line_from_a_session_is_refused_and_skipped() {
    let world = World::new().with_settings(SMALL_MESSAGES);
    let (mut endless, mut other) = world.launch().pair();
    for process in [world.daemon(), endless.shim()] {
        process.limit(Resource::Data, MEMORY_CAP);
    }
    endless.write(br#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":""#);
    (0..66).for_each(|_| endless.write(&vec![b'x'; MIB as usize]));
    other.assert_quiet();
    assert_contains(&endless.pool_error(1), "over the limit of 1000000 bytes");
    endless.send(r#""}}"#);
    endless.assert_quiet();
}

fn a_server_that_writes_an_endless_line_is_replaced() {
    let world = World::new().with_settings(SMALL_MESSAGES);
    let (mut first, mut second) = world.launch().pair();
    let (daemon, server) = (world.daemon(), first.server());
    daemon.limit(Resource::Data, MEMORY_CAP);
    let ids = [
        world.hold(&mut first, "held"),
        second.begin("endless", json!({})),
    ];
    for (client, id) in [&mut first, &mut second].into_iter().zip(ids) {
        assert_contains(&client.pool_error(id), "a line that does not end");
    }
    server.await_exit();
    first.assert_quiet();
    second.assert_quiet();
    assert_eq!(world.daemon(), daemon);
}

fn an_idle_daemon_does_not_wake() {
    const STILLNESS: Duration = Duration::from_secs(6);
    let world = World::new();
    let (mut first, second) = world.launch().pair();
    let server = first.server();
    first.call("big", json!({"bytes": MIB}));
    let daemon = world.daemon();
    let mut watched = daemon.descendants();
    watched.retain(|&process| process != server);
    watched.extend([daemon, first.shim(), second.shim()]);
    let (mut last, mut since) = (0, Instant::now());
    wait_until(
        "the daemon, its keeper and the shims to stay asleep",
        || {
            let sleeps = watched.iter().map(|process| process.sleeps()).sum();
            if std::mem::replace(&mut last, sleeps) != sleeps {
                since = Instant::now();
            }
            since.elapsed() > STILLNESS
        },
    );
    first.assert_quiet();
}

/// `end` gets a session that has stopped reading, with the ids of the large replies that wait for it.
fn assert_memory_comes_back(end: fn(&mut Option<Client>, Vec<u64>)) {
    let world = World::new();
    let (mut stopped, mut other) = world.launch().pair();
    let daemon = world.daemon();
    let before = daemon.memory();
    // Once it has freed a block this large, glibc serves smaller ones from a heap that it keeps.
    other.call("big", json!({"bytes": 12 * MIB}));
    stopped.set_stalled(true);
    let ids = (0..24).map(|_| stopped.begin("big", json!({"bytes": MIB / 2})));
    let ids = ids.collect();
    world.fixture.await_received("tools/call", 3 + 24);
    other.assert_quiet();
    assert!(daemon.memory() > before + 8 * MIB);
    let mut stopped = Some(stopped);
    end(&mut stopped, ids);
    wait_until("the memory to come back", || {
        daemon.memory() < before + 2 * MIB
    });
}

fn memory_comes_back_after_a_burst() {
    assert_memory_comes_back(|client, ids| {
        let client = client.as_mut().unwrap();
        client.set_stalled(false);
        ids.into_iter().for_each(|id| drop(client.result(id)));
    });
}

fn memory_comes_back_when_a_stopped_reader_leaves() {
    assert_memory_comes_back(|client, _| *client = None);
}
