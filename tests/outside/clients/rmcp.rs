//! One session of the rmcp client. `session.py` describes the arguments and the lines.
#![expect(deprecated, reason = "real servers still use roots and sampling")]

use std::error::Error;

use rmcp::model::{
    ClientConfig, CreateMessageRequestParams, CreateMessageResult, ElicitRequestParams,
    ElicitResult, ListRootsResult,
};
use rmcp::service::RequestContext;
use rmcp::transport::TokioChildProcess;
use rmcp::{ClientHandler, ErrorData, RoleClient, ServiceExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Deserialize)]
struct Plan {
    command: String,
    args: Vec<String>,
    roots: Option<Value>,
    sampling: Option<Value>,
    elicitation: Option<Value>,
}

fn answer<T: DeserializeOwned>(planned: Option<&Value>) -> Result<T, ErrorData> {
    serde_json::from_value(json!(planned))
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

impl ClientHandler for Plan {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.capabilities.roots = self.roots.as_ref().map(|_| Default::default());
        config.capabilities.sampling = self.sampling.as_ref().map(|_| Default::default());
        config.capabilities.elicitation = self.elicitation.as_ref().map(|_| Default::default());
        config
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        answer(self.roots.as_ref())
    }

    async fn create_message(
        &self,
        _: CreateMessageRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<CreateMessageResult, ErrorData> {
        answer(self.sampling.as_ref())
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        _: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        answer(self.elicitation.as_ref())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let plan: Plan = serde_json::from_str(&std::env::args().nth(1).ok_or("no plan given")?)?;
    let mut command = tokio::process::Command::new(&plan.command);
    command.args(&plan.args);
    let client = plan.serve(TokioChildProcess::new(command)?).await?;
    // Read aside, so that the client goes on answering the server between calls.
    while let Some(line) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await? {
        let result = match serde_json::from_str(&line?)? {
            Some(call) => json!(client.call_tool(call).await?),
            None => json!({ "tools": client.list_all_tools().await? }),
        };
        println!("{result}");
    }
    client.cancel().await?;
    Ok(())
}
