//! What the tests share.

use std::future::poll_fn;
use std::io::IoSlice;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpool_driver::process::{self, Child, Keeper, Recipe};
use mcpool_driver::{Runtime, Stream};
use mcpool_smol::SmolRuntime;
use mcpool_tokio::TokioRuntime;

/// Turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub enum Flavor {
    Smol,
    Tokio,
}

pub struct Setup {
    #[cfg_attr(windows, expect(dead_code, reason = "no test there starts a host"))]
    pub flavor: Flavor,
    pub runtime: Arc<dyn Runtime>,
    pub keeper: Keeper,
}

impl Setup {
    /// Runs `test` on a thread that the runtime does not know, which is the harder case.
    pub fn run(flavor: Flavor, keeper: Keeper, test: impl AsyncFnOnce(&Self)) {
        let tokio;
        let runtime: Arc<dyn Runtime> = match flavor {
            Flavor::Smol => Arc::new(SmolRuntime::global()),
            Flavor::Tokio => {
                tokio = tokio::runtime::Builder::new_multi_thread()
                    .worker_threads(1)
                    .enable_all()
                    .build()
                    .unwrap();
                Arc::new(TokioRuntime::on(tokio.handle().clone()))
            }
        };
        let timeout = async {
            smol::Timer::at(Instant::now() + PATIENCE).await;
            panic!("the test hung");
        };
        // The timeout comes first, so that its wake-up cannot stand in for a lost one.
        smol::block_on(smol::future::or(
            timeout,
            test(&Self {
                flavor,
                runtime,
                keeper,
            }),
        ));
    }

    /// Returns the child, its input and its output.
    pub async fn spawn(&self, recipe: &Recipe) -> (Child, Wire, Wire) {
        let (child, pipes) = process::spawn(&self.runtime, &self.keeper, recipe)
            .await
            .unwrap();
        let [stdin, stdout, _] = pipes.into_streams(&*self.runtime).unwrap();
        (child, Wire(stdin), Wire(stdout))
    }
}

pub struct Wire(pub Arc<dyn Stream>);

impl Wire {
    pub async fn read(&self, buffer: &mut [u8]) -> usize {
        poll_fn(|context| self.0.poll_read(context, buffer))
            .await
            .unwrap()
    }

    pub async fn write(&self, mut bytes: &[u8]) -> std::io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes
                [poll_fn(|context| self.0.poll_write(context, &[IoSlice::new(bytes)])).await?..];
        }
        Ok(())
    }

    pub async fn line(&self) -> String {
        let (mut line, mut byte) = (String::new(), [0]);
        loop {
            assert_eq!(
                self.read(&mut byte).await,
                1,
                "the stream ended after {line:?}"
            );
            match byte {
                [b'\n'] => return line,
                [byte] => line.push(byte.into()),
            }
        }
    }

    pub async fn rest(&self) -> String {
        let (mut all, mut buffer) = (Vec::new(), [0; 4096]);
        while let count @ 1.. = self.read(&mut buffer).await {
            all.extend(&buffer[..count]);
        }
        String::from_utf8(all).unwrap()
    }
}
