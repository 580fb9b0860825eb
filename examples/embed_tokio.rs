//! Three sessions share one server, on tokio: `cargo run --example embed_tokio`.

mod support;

use std::error::Error;

use mcpool_tokio::ServerConfig;
use mcpool_tokio::rmcp::model::CallToolRequestParams;

fn main() -> Result<(), Box<dyn Error>> {
    support::serve_if_asked();
    tokio::runtime::Runtime::new()?.block_on(host())
}

async fn host() -> Result<(), Box<dyn Error>> {
    let pool = mcpool_tokio::builder().build();
    let this_program = std::env::current_exe()?.display().to_string();
    let config = ServerConfig::stdio(this_program, [support::SERVE]);

    let mut held = Vec::new();
    for number in 1..=3 {
        let session = pool.session();
        let lease = session.acquire("greeter", &config).await?;
        for tool in lease.tools() {
            let result = lease
                .call_tool(CallToolRequestParams::new(tool.name))
                .await?;
            println!(
                "session {number}: {}",
                serde_json::to_string(&result.content)?
            );
        }
        held.push((session, lease));
    }

    println!("{}", serde_json::to_string(&pool.snapshot())?);
    println!("{}", serde_json::to_string(&pool.drain_all().await)?);
    Ok(())
}
