//! Calls a second, from 64 tasks that each check every reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use mcpool_smol::Lease;

use rmcp::model::{CallToolRequestParams, CallToolResult};

use serde_json::Map;

use crate::qwen;
use crate::sides::{Runtime, Side, echo_config, rmcp_client};
use crate::support::rounds::warm_up;
use crate::support::{Result, echo};

const IN_FLIGHT: u64 = 64;

/// Which server is called, and by how many sessions in turn.
#[derive(Clone, Copy, PartialEq)]
pub struct Load {
    flavour: &'static str,
    sessions: usize,
}

/// The only load that the peers get.
pub const PLAIN: Load = Load {
    flavour: "",
    sessions: 1,
};
pub const STATELESS: Load = Load {
    flavour: echo::STATELESS,
    ..PLAIN
};
pub const CROWDED: Load = Load {
    sessions: 10_000,
    ..PLAIN
};

type Checked = std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;

pub fn raw(side: Side, window: Duration, load: Load) -> Result<Vec<f64>> {
    run(side, window, load, |lease: Lease, tag| async move {
        let params = format!(r#"{{"name":"echo","arguments":{{"tag":"{tag}","pad":""}}}}"#);
        let result = lease.call_raw("tools/call", &params).await?;
        let echoed = result
            .strip_prefix(r#"{"content":[{"text":""#)
            .and_then(|rest| Some(rest.split_once('"')?.0));
        check(echoed, tag)
    })
}

pub fn typed(side: Side, window: Duration, load: Load) -> Result<Vec<f64>> {
    run(side, window, load, |lease: Lease, tag| async move {
        check_typed(&lease.call_tool(params(tag)).await?, tag)
    })
}

fn run<F>(side: Side, window: Duration, load: Load, call: fn(Lease, u64) -> F) -> Result<Vec<f64>>
where
    F: Future<Output = Checked> + Send + 'static,
{
    let rate = match side {
        Side::Qwen | Side::Rmcp(_) if load != PLAIN => Ok(0.0),
        Side::Qwen => qwen::run("calls", window),
        Side::Rmcp(runtime) => runtime.block_on(async {
            let client = rmcp_client("").await?;
            let peer = client.peer().clone();
            let rate = rate(runtime, window, move |tag| {
                let peer = peer.clone();
                async move { check_typed(&peer.call_tool(params(tag)).await?, tag) }
            });
            let rate = rate.await;
            client.cancel().await?;
            rate
        }),
        Side::Pool(runtime) => runtime.block_on(async {
            let pool = runtime.builder().build();
            let config = echo_config(load.flavour)?;
            let sessions: Vec<_> = (0..load.sessions).map(|_| pool.session()).collect();
            let mut leases = Vec::new();
            for session in &sessions {
                leases.push(session.acquire("echo", &config).await?);
            }
            let leases = Arc::new(leases);
            let call = move |tag| call(leases[tag as usize % leases.len()].clone(), tag);
            let rate = rate(runtime, window, call).await;
            pool.drain_all().await;
            rate
        }),
    };
    Ok(vec![rate?])
}

async fn rate<F: Future<Output = Checked> + Send>(
    runtime: Runtime,
    window: Duration,
    call: impl Fn(u64) -> F + Clone + Send + 'static,
) -> Result<f64> {
    burst(runtime, warm_up(window), call.clone()).await?;
    burst(runtime, window, call).await
}

async fn burst<F: Future<Output = Checked> + Send>(
    runtime: Runtime,
    window: Duration,
    call: impl Fn(u64) -> F + Clone + Send + 'static,
) -> Result<f64> {
    let (stop, (report, counts)) = (Arc::<AtomicBool>::default(), smol::channel::unbounded());
    let began = Instant::now();
    for task in 0..IN_FLIGHT {
        let (call, stop, report) = (call.clone(), stop.clone(), report.clone());
        runtime.spawn(Box::pin(async move {
            let (mut count, mut outcome) = (0, Ok(()));
            while outcome.is_ok() && !stop.load(Ordering::Relaxed) {
                outcome = call(count * IN_FLIGHT + task).await;
                count += 1;
            }
            // The receiver has gone only if another task failed.
            let _ = report.try_send(outcome.map(|()| count));
        }));
    }
    std::thread::spawn(move || {
        std::thread::sleep(window);
        stop.store(true, Ordering::Relaxed);
    });
    let mut total = 0;
    for _ in 0..IN_FLIGHT {
        total += counts.recv().await?.map_err(|error| error.to_string())?;
    }
    Ok(total as f64 / began.elapsed().as_secs_f64())
}

fn params(tag: u64) -> CallToolRequestParams {
    let arguments = [("tag", tag.to_string()), ("pad", String::new())];
    let arguments = arguments.map(|(name, value)| (name.into(), value.into()));
    CallToolRequestParams::new("echo").with_arguments(Map::from_iter(arguments))
}

fn check_typed(result: &CallToolResult, tag: u64) -> Checked {
    let text = result.content.first().and_then(|content| content.as_text());
    check(text.map(|text| &*text.text), tag)
}

fn check(echoed: Option<&str>, tag: u64) -> Checked {
    match echoed.and_then(|text| text.strip_suffix(" 0")?.parse().ok()) == Some(tag) {
        true => Ok(()),
        false => Err(format!("call {tag} got {echoed:?}").into()),
    }
}
