//! Typed calls one at a time, with large and deep messages.

use std::time::Duration;

use mcpool_smol::Lease;
use rmcp::model::{CallToolRequestParams, CallToolResult};
use rmcp::service::{RoleClient, RunningService};
use serde_json::Map;

use crate::sides::{Side, echo_config, rmcp_client};
use crate::support::Result;
use crate::support::echo::{self, MANY, Tool};
use crate::support::rounds::median_seconds_async;

enum Client {
    Rmcp(RunningService<RoleClient, ()>),
    Pool(Lease),
}

impl Client {
    async fn call(&self, params: CallToolRequestParams) -> Result<CallToolResult> {
        Ok(match self {
            Self::Rmcp(client) => client.call_tool(params).await?,
            Self::Pool(lease) => lease.call_tool(params).await?,
        })
    }
}

pub fn call(side: Side, window: Duration, tool: Tool, pad_bytes: usize) -> Result<Vec<f64>> {
    let pad = "x".repeat(pad_bytes);
    time(side, window, "", async |client| {
        let arguments =
            [("tag", "one"), ("pad", &pad)].map(|(name, text)| (name.into(), text.into()));
        let params =
            CallToolRequestParams::new(tool.name()).with_arguments(Map::from_iter(arguments));
        let result = client.call(params).await?;
        let text = |index: usize| Some(&*result.content.get(index)?.as_text()?.text);
        let is_whole = match tool {
            Tool::Large => text(1).is_some_and(|text| text.len() > 980_000),
            Tool::Deep => result
                .structured_content
                .as_ref()
                .is_some_and(|tree| tree["depth"] == 11),
            _ => true,
        };
        Ok(is_whole && text(0) == Some(&format!("one {pad_bytes}")))
    })
}

pub fn long_list(side: Side, window: Duration) -> Result<Vec<f64>> {
    time(side, window, echo::MANY_TOOLS, async |client| {
        let tools = match client {
            Client::Rmcp(client) => client.list_all_tools().await?,
            Client::Pool(lease) => lease.tools(),
        };
        Ok(tools.len() == MANY)
    })
}

/// `once` says whether its reply was right.
fn time(
    side: Side,
    window: Duration,
    flavour: &str,
    once: impl AsyncFn(&Client) -> Result<bool>,
) -> Result<Vec<f64>> {
    let (Side::Rmcp(runtime) | Side::Pool(runtime)) = side else {
        return Ok(vec![0.0]);
    };
    runtime.block_on(async {
        let pool = runtime.builder().build();
        let session = pool.session();
        let client = match side {
            Side::Pool(_) => Client::Pool(session.acquire("echo", &echo_config(flavour)?).await?),
            _ => Client::Rmcp(rmcp_client(flavour).await?),
        };
        let checked = async || match once(&client).await? {
            true => Ok(()),
            false => Err("a reply was wrong".into()),
        };
        let seconds = median_seconds_async(window, checked).await?;
        if let Client::Rmcp(client) = client {
            client.cancel().await?;
        }
        pool.drain_all().await;
        Ok(vec![seconds])
    })
}
