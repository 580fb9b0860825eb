//! A running server.

use std::process::ExitStatus;
use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Clock, Keeper, Pipes, Recipe};
use crate::Runtime;
use crate::platform::Tree;

/// What closing a server did about its descendants. The server itself is not counted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SweepResult {
    /// How many descendants were found running.
    pub found: usize,
    /// How many of them were sent a signal. Others may have ended by themselves.
    pub signalled: usize,
    /// Why some process may be left.
    pub error: Option<String>,
}

/// A server and all its descendants.
///
/// Dropping it, or the future of [`close`](Self::close), kills them all. That needs no runtime, and
/// blocks until they are gone: normally milliseconds, and some seconds at worst.
pub struct Child {
    pid: u32,
    tree: Tree,
}

/// Starts a server. Dropping the future leaves no process.
///
/// On Unix it has default signal handling, a process group apart from the host's, and no descriptor
/// but its three pipes. On Windows it has a job of its own and a console with no window; like any
/// child there, it also gets the handles that the host has left inheritable.
pub async fn spawn(
    runtime: &Arc<dyn Runtime>,
    keeper: &Keeper,
    recipe: &Recipe,
) -> io::Result<(Child, Pipes)> {
    recipe.check()?;
    let (tree, pid, pipes) = Tree::spawn(Clock(Arc::clone(runtime)), keeper, recipe).await?;
    Ok((Child { pid, tree }, pipes))
}

impl Child {
    /// The server's own process id, not its keeper's.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the server itself to end. Its descendants live on until it is closed or dropped.
    ///
    /// `None` means that the status is lost, as when the keeper was killed. Cancel-safe, and may be
    /// called again.
    pub async fn exited(&mut self) -> Option<ExitStatus> {
        self.tree.exited().await
    }

    /// Ends the whole tree, and returns when it is gone.
    ///
    /// Drops `stdin`, which should be the last owner of the server's input; waits up to 2 s; sends
    /// SIGTERM; waits up to 2 s; sends SIGKILL. Descendants of a server that exits before SIGTERM
    /// get it at once, and SIGKILL 0.2 s later. When `kill_now` resolves, skips to SIGKILL.
    ///
    /// Windows has no SIGTERM, so there the first wait is the only one.
    pub async fn close(
        self,
        stdin: impl Send,
        kill_now: impl Future<Output = ()> + Send,
    ) -> SweepResult {
        let result = self.tree.close(stdin, kill_now).await;
        if let Some(error) = &result.error {
            let SweepResult {
                found, signalled, ..
            } = result;
            tracing::warn!(
                pid = self.pid,
                found,
                signalled,
                "a server's sweep was partial: {error}"
            );
        }
        result
    }
}

impl fmt::Debug for Child {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Child")
            .field("pid", &self.pid)
            .finish_non_exhaustive()
    }
}
