//! Every way for a server to end, and what is left afterwards.

use std::future::{pending, ready};

use mcpool_driver::process::{self, Child, ProcessInfo};
use smol::future::poll_once;

use super::roles::{Start, next_process, role, runs};
use crate::support::{Setup, Wire};

/// Also returns an orphaned grandchild, a child and the server.
async fn stubborn_tree(setup: &Setup) -> (Child, Wire, [ProcessInfo; 3]) {
    let (child, stdin, stdout) = setup.spawn(&role("stubborn")).await;
    let next = || next_process(&stdout);
    let tree = [next().await, next().await, next().await];
    assert!(tree.iter().all(runs));
    assert_eq!((tree[1].ppid, tree[2].pid), (child.pid(), child.pid()));
    (child, stdin, tree)
}

pub async fn a_polite_server_finishes(setup: &Setup) {
    let (child, stdin, stdout) = setup.spawn(&role("report")).await;
    Start::read(&stdout).await;
    assert_eq!(child.close(stdin, pending()).await.error, None);
    assert_eq!(stdout.rest().await, "done\n");
}

pub async fn a_stubborn_tree_is_killed(setup: &Setup) {
    let (child, stdin, tree) = stubborn_tree(setup).await;
    assert!(process::tree_memory(child.pid()).unwrap() > 100_000);
    let result = child.close(stdin, pending()).await;
    // The console's host may be one more.
    assert!(
        result.error.is_none() && matches!(result.signalled, 2 | 3),
        "{result:?}"
    );
    assert!(!tree.iter().any(runs));
}

pub async fn a_crash_is_seen_while_a_child_lives(setup: &Setup) {
    let (mut child, stdin, tree) = stubborn_tree(setup).await;
    assert_eq!(poll_once(child.exited()).await, None);
    stdin.write(b"crash\n").await.unwrap();
    for _ in 0..2 {
        assert_eq!(child.exited().await.unwrap().code(), Some(3));
    }
    assert_eq!(tree.each_ref().map(runs), [true, true, false]);
    assert_eq!(child.close(stdin, pending()).await.error, None);
    assert!(!tree.iter().any(runs));
}

pub async fn dropping_the_child_kills_the_tree(setup: &Setup) {
    let (child, _stdin, tree) = stubborn_tree(setup).await;
    drop(child);
    assert!(!tree.iter().any(runs));
}

pub async fn dropping_the_close_kills_the_tree(setup: &Setup) {
    let (child, stdin, tree) = stubborn_tree(setup).await;
    assert_eq!(poll_once(child.close(stdin, pending())).await, None);
    assert!(!tree.iter().any(runs));
}

/// A server's job lets nothing break away, so this is also how `detach` fares in such a job.
pub async fn a_detached_descendant_stays_in_the_job(setup: &Setup) {
    let spawned = process::spawn(&setup.runtime, &setup.keeper, &role("detacher")).await;
    let (mut child, pipes) = spawned.unwrap();
    let [_stdin, _, stderr] = pipes.into_streams(&*setup.runtime).unwrap().map(Wire);
    let detached = ProcessInfo::read(Start::read(&stderr).await.pid)
        .unwrap()
        .unwrap();
    assert!(child.exited().await.unwrap().success() && runs(&detached));
    assert_eq!(child.close((), ready(())).await.error, None);
    assert!(!runs(&detached));
}
