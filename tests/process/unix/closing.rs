//! Every way for a server to end, and what is left afterwards.

use std::future::{pending, ready};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use mcpool_driver::process::{Child, SweepResult};
use rustix::process::Signal;
use smol::future::poll_once;

use super::roles::stubborn_server;
use super::support::{Process, Setup, Wire, shell};

/// Ignores the end of its input, and says so when SIGTERM ends it.
const NEEDS_SIGTERM: &str =
    "trap 'echo term; exit' TERM; echo ready; while :; do sleep 300 & wait; done";

struct StubbornTree {
    daemon: Process,
    grandchild: Process,
    child: Process,
    server: Process,
    guard: Process,
}

impl StubbornTree {
    async fn read(setup: &Setup, stdout: &Wire) -> Self {
        let (daemon, grandchild) = (stdout.process().await, stdout.process().await);
        let (child, server) = (stdout.process().await, stdout.process().await);
        assert_eq!(daemon.info.session, daemon.info.pid);
        assert_eq!(grandchild.info.session, grandchild.info.pid);
        Self {
            daemon,
            grandchild,
            child,
            guard: server.guard(setup),
            server,
        }
    }

    async fn spawn(setup: &Setup) -> (Child, Wire, Self) {
        let (child, stdin, stdout) = setup.spawn(&shell(&stubborn_server())).await;
        let tree = Self::read(setup, &stdout).await;
        assert_eq!(child.pid(), tree.server.info.pid);
        (child, stdin, tree)
    }

    fn assert_gone(&self, setup: &Setup) {
        assert!(self.server.is_reaped() && self.guard.is_reaped());
        assert!(!self.child.runs() && !self.grandchild.runs());
        assert_eq!(self.daemon.is_reaped(), setup.adopts_orphans());
    }
}

fn swept(count: usize) -> SweepResult {
    SweepResult {
        found: count,
        signalled: count,
        error: None,
    }
}

pub async fn a_polite_server_gets_no_signal(setup: &Setup) {
    let (child, stdin, stdout) = setup
        .spawn(&shell("trap 'echo term' TERM; read _; echo done"))
        .await;
    let server = Process::new(child.pid());
    let guard = server.guard(setup);
    assert_eq!(child.close(stdin, pending()).await, swept(0));
    assert!(server.is_reaped() && guard.is_reaped());
    assert_eq!(stdout.rest().await, "done\n");
}

pub async fn sigterm_comes_before_sigkill(setup: &Setup) {
    let (child, stdin, stdout) = setup.spawn(&shell(NEEDS_SIGTERM)).await;
    stdout.line().await;
    assert_eq!(child.close(stdin, pending()).await.error, None);
    assert_eq!(stdout.rest().await, "term\n");
}

pub async fn kill_now_skips_sigterm(setup: &Setup) {
    let (child, stdin, stdout) = setup.spawn(&shell(NEEDS_SIGTERM)).await;
    stdout.line().await;
    assert_eq!(child.close(stdin, ready(())).await.error, None);
    assert_eq!(stdout.rest().await, "");
}

pub async fn a_stubborn_tree_is_killed(setup: &Setup) {
    let (child, stdin, tree) = StubbornTree::spawn(setup).await;
    let descendants = if setup.adopts_orphans() { 3 } else { 2 };
    assert_eq!(child.close(stdin, pending()).await, swept(descendants));
    tree.assert_gone(setup);
}

pub async fn a_crash_is_seen_while_a_child_lives(setup: &Setup) {
    let (mut child, stdin, tree) = StubbornTree::spawn(setup).await;
    assert_eq!(poll_once(child.exited()).await, None);
    tree.server.signal(Signal::KILL);
    for _ in 0..2 {
        assert_eq!(child.exited().await.unwrap().signal(), Some(9));
    }
    assert!(tree.child.runs());
    assert_eq!(child.close(stdin, pending()).await.error, None);
    tree.assert_gone(setup);
}

pub async fn a_tree_past_the_sweep_limits_is_killed(setup: &Setup) {
    let script = "i=0; while [ $i -lt 300 ]; do sleep 300 & i=$((i+1)); done; echo ready; wait";
    let (child, stdin, stdout) = setup.spawn(&shell(script)).await;
    stdout.line().await;
    let result = child.close(stdin, ready(())).await;
    assert_eq!(result.error.is_none(), setup.adopts_orphans(), "{result:?}");
    // Each of them holds the pipe open.
    assert_eq!(stdout.rest().await, "");
}

pub async fn dropping_the_child_kills_the_tree(setup: &Setup) {
    let (child, _stdin, tree) = StubbornTree::spawn(setup).await;
    drop(child);
    tree.assert_gone(setup);
}

pub async fn dropping_the_close_kills_the_tree(setup: &Setup) {
    let (child, stdin, tree) = StubbornTree::spawn(setup).await;
    assert_eq!(poll_once(child.close(stdin, pending())).await, None);
    tree.assert_gone(setup);
}

pub async fn dropping_the_spawn_leaves_nothing(setup: &Setup) {
    let output = setup.host("cancelled", "exec sleep 300").output().unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "0 children\n",
        "{output:?}"
    );
}

fn start_host(setup: &Setup, script: &str) -> (std::process::Child, Wire) {
    let mut host = setup
        .host("relay", script)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let stdout = setup.adopt(host.stdout.take().unwrap());
    (host, stdout)
}

pub async fn killing_the_host_kills_the_tree(setup: &Setup) {
    let (mut host, stdout) = start_host(setup, &stubborn_server());
    let tree = StubbornTree::read(setup, &stdout).await;
    host.kill().unwrap();
    host.wait().unwrap();
    for process in [&tree.server, &tree.child, &tree.guard] {
        process.ended().await;
    }
    assert!(!setup.has_keeper() || !tree.grandchild.runs());
    if setup.adopts_orphans() {
        assert!(tree.grandchild.is_reaped() && tree.daemon.is_reaped());
    }
}

pub async fn killing_the_host_lets_a_polite_server_finish(setup: &Setup) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("finished");
    let (mut host, stdout) =
        start_host(setup, &format!("echo $$; read _; : > '{}'", file.display()));
    let server = stdout.process().await;
    let guard = server.guard(setup);
    host.kill().unwrap();
    host.wait().unwrap();
    guard.ended().await;
    assert!(file.exists());
}

pub async fn killing_the_keeper_kills_the_server(setup: &Setup) {
    let (mut child, stdin, tree) = StubbornTree::spawn(setup).await;
    tree.guard.signal(Signal::KILL);
    if cfg!(target_os = "linux") {
        // With no help from the host.
        tree.server.ended().await;
    }
    assert_eq!(child.exited().await, None);
    assert!(!tree.server.runs() && !tree.child.runs() && !tree.grandchild.runs());
    let result = child.close(stdin, pending()).await;
    assert!(result.error.unwrap().contains("keeper was killed"));
    assert!(tree.guard.is_reaped());
}

pub async fn the_keeper_cleans_up_on_sigterm_alone(setup: &Setup) {
    let (mut child, stdin, tree) = StubbornTree::spawn(setup).await;
    for signal in [Signal::INT, Signal::HUP, Signal::QUIT, Signal::TERM] {
        tree.guard.signal(signal);
    }
    // A keeper that the first three had killed could not report this.
    assert_eq!(child.exited().await.unwrap().signal(), Some(9));
    tree.guard.ended().await;
    assert_eq!(tree.daemon.is_reaped(), setup.adopts_orphans());
    let descendants = if setup.adopts_orphans() { 3 } else { 2 };
    assert_eq!(child.close(stdin, pending()).await, swept(descendants));
    tree.assert_gone(setup);
}
