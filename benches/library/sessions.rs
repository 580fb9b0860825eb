//! What a session costs, in time and in memory.

use std::process::Command;
use std::time::{Duration, Instant};

use mcpool_smol::{Lease, Pool, ServerConfig, Session, Transport};

use crate::qwen;
use crate::sides::{Runtime, Side, echo_config};
use crate::support::Result;
use crate::support::processes::pss;
use crate::support::rounds::{median, median_seconds_async};

/// The first argument that makes this executable print the memory of a crowd of sessions.
pub const WEIGH: &str = "weigh-sessions";
const CROWD: usize = 10_000;
/// Single operations are too short to time.
const BATCH: u32 = 100;

struct Empty;

impl rmcp::ServerHandler for Empty {}

async fn join(pool: &Pool, name: &str, config: &ServerConfig) -> Result<(Session, Lease)> {
    let session = pool.session();
    let lease = session.acquire(name, config).await?;
    Ok((session, lease))
}

/// A session's whole life, on a server that another session holds.
pub fn warm_acquire(side: Side, window: Duration) -> Result<Vec<f64>> {
    let runtime = match side {
        Side::Qwen => return Ok(vec![qwen::run("acquire", window)?]),
        Side::Rmcp(_) => return Ok(vec![0.0]),
        Side::Pool(runtime) => runtime,
    };
    runtime.block_on(async {
        let (pool, config) = (runtime.builder().build(), echo_config("")?);
        let _holder = join(&pool, "echo", &config).await?;
        let batch = async || {
            for _ in 0..BATCH {
                drop(join(&pool, "echo", &config).await?);
            }
            Ok(())
        };
        let seconds = median_seconds_async(window, batch).await?;
        pool.drain_all().await;
        Ok(vec![seconds / f64::from(BATCH)])
    })
}

/// Two pools, timed in turn. All but one of their entries are servers inside this process.
pub fn release(side: Side, window: Duration) -> Result<Vec<f64>> {
    let Side::Pool(runtime) = side else {
        return Ok(vec![0.0; 2]);
    };
    let inside = ServerConfig {
        transport: Some(Transport::Sdk),
        ..ServerConfig::default()
    };
    runtime.block_on(async {
        let (config, mut pools, mut holders) = (echo_config("")?, Vec::new(), Vec::new());
        for entries in [10, CROWD] {
            let pool = runtime.builder().sdk_server("inside", || Empty).build();
            holders.push(join(&pool, "echo", &config).await?);
            for _ in 1..entries {
                holders.push(join(&pool, "inside", &inside).await?);
            }
            if pool.snapshot().total != entries {
                return Err(format!("the pool does not have {entries} entries").into());
            }
            pools.push((pool, Vec::new()));
        }
        let end = Instant::now() + window;
        while pools[0].1.is_empty() || Instant::now() < end {
            for (pool, times) in &mut pools {
                let mut batch = Vec::new();
                for _ in 0..BATCH {
                    batch.push(join(pool, "echo", &config).await?);
                }
                let began = Instant::now();
                batch.iter().for_each(|held| held.0.release_session());
                times.push(began.elapsed().as_secs_f64());
            }
        }
        for (pool, _) in &pools {
            pool.drain_all().await;
        }
        Ok(pools.iter().map(|(_, times)| median(times)).collect())
    })
}

/// The growth of a fresh process, with its allocator's waste. Qwen's is taken after a collection.
pub fn memory(side: Side, window: Duration) -> Result<Vec<f64>> {
    Ok(vec![match side {
        Side::Qwen => qwen::run("memory", window)?,
        Side::Rmcp(_) => 0.0,
        Side::Pool(runtime) => {
            let mut command = Command::new(std::env::current_exe()?);
            qwen::figure(command.args([WEIGH, &format!("{runtime:?}")]))?
        }
    }])
}

pub fn weigh(runtime: &str) -> Result<()> {
    let mut runtimes = Runtime::ALL.into_iter();
    let runtime = runtimes.find(|known| format!("{known:?}") == runtime);
    let runtime = runtime.ok_or("there is no such runtime")?;
    runtime.block_on(async {
        let (pool, config) = (runtime.builder().build(), echo_config("")?);
        let mut crowd = vec![join(&pool, "echo", &config).await?];
        let before = pss(&[std::process::id()])?;
        for _ in 0..CROWD {
            crowd.push(join(&pool, "echo", &config).await?);
        }
        println!("{}", pss(&[std::process::id()])? - before);
        pool.drain_all().await;
        Ok(())
    })
}
