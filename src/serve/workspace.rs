//! The operator's routes: what runs, what is offered, and restarts.

use mcpool_core::Name;
use mcpool_core::front::Refusal;
use mcpool_core::pool::{Budget, Snapshot};
use serde_json::json;

use super::Site;
use super::body::{self, JSON, Reply};

/// The pool now, with a row for every configured server.
pub fn snapshot(site: &Site) -> (Snapshot, Budget) {
    let (mut snapshot, budget) = site
        .board
        .engine
        .inspect(|hub| (hub.snapshot(), hub.budget()));
    for name in site.board.catalog().servers.keys() {
        snapshot.by_name.entry(name.clone()).or_default();
    }
    (snapshot, budget)
}

pub fn status(site: &Site) -> Reply {
    let (snapshot, budget) = snapshot(site);
    let mut status = json!(snapshot);
    status["budget"] = json!(budget);
    for (name, server) in &site.board.catalog().servers {
        if let Some(problem) = server.problem() {
            status["byName"][name.as_str()]["error"] = json!(problem);
        }
    }
    body::whole(200, JSON, status.to_string())
}

pub fn capabilities(site: &Site) -> Reply {
    let mut features = vec!["mcp_streamable_http", "metrics"];
    if site.is_pooling {
        features.extend(["mcp_workspace_pool", "mcp_pool_restart"]);
    }
    body::whole(200, JSON, json!({ "features": features }).to_string())
}

pub async fn restart(site: &Site, name: Name, query: Option<&str>) -> Result<Reply, Refusal> {
    // A mistyped query must not restart every entry.
    let index = query.filter(|query| !query.is_empty()).map(|query| {
        let index = query
            .strip_prefix("entryIndex=")
            .and_then(|it| it.parse().ok());
        index
            .ok_or_else(|| Refusal::new(400, "the query must be entryIndex=N, with a whole number"))
    });
    let index = index.transpose()?;
    site.board
        .reread(&name)
        .map_err(|why| Refusal::new(503, why))?;
    let result = site.board.engine.restart(name, index).await;
    Ok(body::whole(200, JSON, json!(result).to_string()))
}
