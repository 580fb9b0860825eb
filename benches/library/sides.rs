//! What is compared, and the runtimes that it runs on.

use mcpool_smol::runtime::Task;
use mcpool_smol::{Builder, ServerConfig};
use rmcp::service::{RoleClient, RunningService, ServiceExt};
use rmcp::transport::TokioChildProcess;

use crate::support::{Result, echo};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Qwen,
    /// An rmcp client that has the server to itself.
    Rmcp(Runtime),
    Pool(Runtime),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// smol's global executor.
    Smol,
    /// tokio on one thread.
    Tokio,
    /// tokio with a thread for each core.
    TokioThreads,
}

impl Runtime {
    pub const ALL: [Self; 3] = [Self::Smol, Self::Tokio, Self::TokioThreads];

    pub fn block_on<T>(self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut builder = match self {
            Self::Smol => return smol::block_on(work),
            Self::Tokio => tokio::runtime::Builder::new_current_thread(),
            Self::TokioThreads => tokio::runtime::Builder::new_multi_thread(),
        };
        builder.enable_all().build()?.block_on(work)
    }

    pub fn spawn(self, task: Task) {
        match self {
            Self::Smol => smol::spawn(task).detach(),
            Self::Tokio | Self::TokioThreads => drop(tokio::spawn(task)),
        }
    }

    pub fn builder(self) -> Builder {
        match self {
            Self::Smol => mcpool_smol::builder(),
            Self::Tokio | Self::TokioThreads => mcpool_tokio::builder(),
        }
    }
}

/// With no flavour, they are those that Qwen Code's pool gets.
fn echo_arguments(flavour: &str) -> impl Iterator<Item = &str> {
    [echo::ROLE, flavour]
        .into_iter()
        .filter(|word| !word.is_empty())
}

pub fn echo_config(flavour: &str) -> Result<ServerConfig> {
    let program = std::env::current_exe()?.display().to_string();
    Ok(ServerConfig::stdio(program, echo_arguments(flavour)))
}

pub async fn rmcp_client(flavour: &str) -> Result<RunningService<RoleClient, ()>> {
    let mut command = tokio::process::Command::new(std::env::current_exe()?);
    command.args(echo_arguments(flavour));
    Ok(().serve(TokioChildProcess::new(command)?).await?)
}
