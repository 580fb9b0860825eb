//! A running server.

use std::process::ExitStatus;
use std::sync::Arc;
use std::{fmt, io};

use super::handle::Clock;
use super::kept::Kept;
use super::pipes::LargePipe;
use super::recipe::explain_system;
use super::watched::Watched;
use super::{Keeper, Pipes, Recipe, SweepResult};
use crate::Runtime;

/// A server and all its descendants.
///
/// Dropping it, or the future of [`close`](Self::close), kills them all. That needs no runtime, and
/// blocks until they are gone: normally milliseconds, and some seconds at worst.
pub struct Child {
    pid: u32,
    tree: Tree,
    _large_pipe: Option<LargePipe>,
}

enum Tree {
    Kept(Kept),
    Watched(Watched),
}

/// Starts a server, with default signal handling, a process group apart from the host's, and no
/// descriptor but its three pipes. Dropping the future leaves no process.
pub async fn spawn(
    runtime: &Arc<dyn Runtime>,
    keeper: &Keeper,
    recipe: &Recipe,
) -> io::Result<(Child, Pipes)> {
    let start = async {
        let image = recipe.image()?;
        let (pipes, stdio) = Pipes::new()?;
        let large_pipe = LargePipe::claim(&pipes.stdout);
        let clock = Clock(Arc::clone(runtime));
        let (tree, pid) = match keeper {
            Keeper::None => {
                let (watched, pid) = Watched::spawn(clock, &image, stdio)?;
                (Tree::Watched(watched), pid)
            }
            Keeper::Program(program) => {
                let (kept, pid) = Kept::spawn(clock, program, &image, stdio).await?;
                (Tree::Kept(kept), pid)
            }
        };
        Ok((
            Child {
                pid,
                tree,
                _large_pipe: large_pipe,
            },
            pipes,
        ))
    };
    start
        .await
        .map_err(|error| explain_system(&recipe.program, error))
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
        match &mut self.tree {
            Tree::Kept(kept) => kept.exited().await,
            Tree::Watched(watched) => watched.exited().await,
        }
    }

    /// Ends the whole tree, and returns when it is gone.
    ///
    /// Drops `stdin`, which should be the last owner of the server's input; waits up to 2 s; sends
    /// SIGTERM; waits up to 2 s; sends SIGKILL. Descendants of a server that exits before SIGTERM
    /// get it at once, and SIGKILL 0.2 s later. When `kill_now` resolves, skips to SIGKILL.
    pub async fn close(
        self,
        stdin: impl Send,
        kill_now: impl Future<Output = ()> + Send,
    ) -> SweepResult {
        let result = match self.tree {
            Tree::Kept(kept) => kept.close(stdin, kill_now).await,
            Tree::Watched(watched) => watched.close(stdin, kill_now).await,
        };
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
