//! A server's tree, with a keeper or without.

use std::io;
use std::process::ExitStatus;

use super::image::{Image, explain_system};
use super::kept::Kept;
use super::pipes::LargePipe;
use super::watched::Watched;
use crate::process::{Clock, Keeper, Pipes, Recipe, SweepResult};

pub(crate) struct Tree {
    guard: Guard,
    _large_pipe: Option<LargePipe>,
}

enum Guard {
    Kept(Kept),
    Watched(Watched),
}

impl Tree {
    /// Also returns the server's pid.
    pub async fn spawn(
        clock: Clock,
        keeper: &Keeper,
        recipe: &Recipe,
    ) -> io::Result<(Self, u32, Pipes)> {
        let start = async {
            let image = Image::of(recipe)?;
            let (pipes, stdio) = Pipes::new()?;
            let _large_pipe = LargePipe::claim(&pipes.stdout);
            let (guard, pid) = match keeper {
                Keeper::None => {
                    let (watched, pid) = Watched::spawn(clock, &image, stdio)?;
                    (Guard::Watched(watched), pid)
                }
                Keeper::Program(program) => {
                    let (kept, pid) = Kept::spawn(clock, program, &image, stdio).await?;
                    (Guard::Kept(kept), pid)
                }
            };
            Ok((Self { guard, _large_pipe }, pid, pipes))
        };
        start
            .await
            .map_err(|error| explain_system(&recipe.program, error))
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        match &mut self.guard {
            Guard::Kept(kept) => kept.exited().await,
            Guard::Watched(watched) => watched.exited().await,
        }
    }

    pub async fn close(self, stdin: impl Send, kill_now: impl Future<Output = ()>) -> SweepResult {
        match self.guard {
            Guard::Kept(kept) => kept.close(stdin, kill_now).await,
            Guard::Watched(watched) => watched.close(stdin, kill_now).await,
        }
    }
}
