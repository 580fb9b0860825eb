//! The stdio transport: a child process, with a task for each of its pipes.

use std::io;
use std::ops::ControlFlow;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_channel::{Receiver, bounded};
use bytes::Bytes;
use futures_lite::FutureExt;

use mcpool_core::hub::Event;
use mcpool_core::message::Sink;
use mcpool_core::{Cause, Key, Launch, OsBytes};

use crate::engine::{Connector, Link, Outbound};
use crate::io::{Outlet, read_chunks, read_lines};
use crate::process::{self, Child, Keeper, Recipe};
use crate::{Runtime, Task, os_string, platform};

/// How long a server's last output may lag behind its exit. Only a descendant that keeps the
/// pipes open makes this wait run out.
const LAST_OUTPUT: Duration = Duration::from_millis(100);
/// How long its exit status may lag behind the end of a pipe.
const LAST_STATUS: Duration = Duration::from_millis(500);

/// Starts stdio servers.
#[derive(Clone)]
pub struct StdioConnector {
    /// The runtime for their pipes.
    pub runtime: Arc<dyn Runtime>,
    /// The program that ends them if the host is killed.
    pub keeper: Keeper,
    /// The variables that every server gets beneath its own.
    pub host_env: Arc<[(OsBytes, OsBytes)]>,
}

impl Connector for StdioConnector {
    fn connect(&self, key: Arc<Key>, link: Link) -> (Outbound, Task) {
        let (connector, outlet) = (self.clone(), Outlet::default());
        let input = Input(outlet.clone());
        let outbound = move |frame: mcpool_core::message::Frame| {
            outlet.send(|queue| {
                frame.write(queue);
                queue.copy("\n");
            });
        };
        (
            Box::new(outbound),
            Box::pin(async move { connector.run(&key.launch, &link, input).await }),
        )
    }
}

/// The server's stdin, closed on drop.
struct Input(Outlet);

impl Drop for Input {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// A task that serves one pipe. Dropping this stops it.
struct PipeTask {
    ended: Receiver<()>,
    _stop: async_channel::Sender<()>,
}

impl PipeTask {
    async fn ended(&self) {
        self.ended.recv().await.unwrap_or_default();
    }
}

impl StdioConnector {
    async fn run(&self, launch: &Launch, link: &Link, input: Input) {
        let is_behind = Arc::<AtomicBool>::default();
        let start = async { Some(self.start(launch, link, &input, is_behind.clone()).await) };
        let started = start.or(async {
            link.closed().await;
            None
        });
        let (mut child, [stdin, stdout, stderr]) = match started.await {
            Some(Ok(started)) => started,
            Some(Err(error)) => return link.lost(Cause::Unreachable(error.to_string())),
            None => return,
        };
        link.opened(Some(child.pid()));
        let watch = async {
            let ended = async {
                stdout.ended().or(stdin.ended()).await;
                self.sleep(LAST_STATUS).await;
                None
            };
            let status = child.exited().or(ended).await;
            let output = async {
                stdout.ended().await;
                stderr.ended().await;
            };
            let patience = async {
                self.sleep(LAST_OUTPUT).await;
                // A long last reply may still be being checked.
                while is_behind.load(Ordering::Relaxed) {
                    self.sleep(LAST_OUTPUT).await;
                }
            };
            output.or(patience).await;
            link.lost(cause(status));
        };
        link.closed().or(watch).await;
        child.close(input, link.killed()).await;
        stderr.ended().or(self.sleep(LAST_OUTPUT)).await;
    }

    async fn start(
        &self,
        launch: &Launch,
        link: &Link,
        input: &Input,
        is_behind: Arc<AtomicBool>,
    ) -> io::Result<(Child, [PipeTask; 3])> {
        let (child, pipes) =
            process::spawn(&self.runtime, &self.keeper, &self.recipe(launch)?).await?;
        let [stdin, stdout, stderr] = pipes.into_streams(&*self.runtime)?;
        let spawn = link.spawn();
        let max_bytes = link
            .engine()
            .upgrade()
            .map_or(0, |engine| engine.max_message_bytes());

        let (engine, outlet) = (link.engine().clone(), input.0.clone());
        let write = self.serve(async move {
            let report = || {
                engine.with(|state| state.step(Event::ServerBacklog(spawn, outlet.backlog())));
            };
            outlet.pump(&*stdin, report).await
        });
        let engine = link.engine().clone();
        let read = self.serve(async move {
            let read = read_lines(&*stdout, max_bytes, &is_behind, |lines| {
                engine.with(|state| {
                    lines.for_each(|line| state.step(Event::FromServer(spawn, line)))
                });
            });
            read.await.inspect_err(|error| {
                if error.kind() == io::ErrorKind::InvalidData {
                    let why = format!(
                        "the server wrote {error}. Each message must end with a line break"
                    );
                    engine.step(Event::Lost(spawn, Cause::Transport(why)));
                }
            })
        });
        let engine = link.engine().clone();
        let drain = self.serve(async move {
            read_chunks(&*stderr, |chunk| {
                engine
                    .with(|state| state.step(Event::Stderr(spawn, Bytes::copy_from_slice(chunk))));
                ControlFlow::Continue(())
            })
            .await
        });
        Ok((child, [write, read, drain]))
    }

    fn recipe(&self, launch: &Launch) -> io::Result<Recipe> {
        let missing =
            || io::Error::other("its config has no command. Give it a `command`, or a `url`");
        let env = self.host_env.iter().chain(&launch.env);
        Ok(Recipe {
            program: os_string(launch.command.as_ref().ok_or_else(missing)?),
            args: launch.args.iter().map(os_string).collect(),
            cwd: launch.cwd.as_ref().map(|cwd| os_string(cwd).into()),
            env: env
                .map(|(name, value)| (os_string(name), os_string(value)))
                .collect(),
            umask: launch.umask,
        })
    }

    /// An error on a pipe means what its end does: the server has gone.
    fn serve(&self, work: impl Future<Output = io::Result<()>> + Send + 'static) -> PipeTask {
        let ((running, ended), (stop, stopped)) = (bounded::<()>(1), bounded(1));
        self.runtime.spawn(Box::pin(async move {
            let stopped = async { stopped.recv().await.or(Ok(())) };
            if let Err(error) = work.or(stopped).await {
                tracing::debug!("a server's pipe broke: {error}");
            }
            drop(running);
        }));
        PipeTask { ended, _stop: stop }
    }

    fn sleep(&self, duration: Duration) -> Task {
        self.runtime.sleep_until(self.runtime.now() + duration)
    }
}

fn cause(status: Option<ExitStatus>) -> Cause {
    status.and_then(platform::exit_of).map_or_else(
        || Cause::Transport("the server closed its input or output".into()),
        Cause::Exited,
    )
}
