//! `mcpool serve` as its users meet it: a real process on loopback, and real server processes.

#[cfg(target_os = "linux")]
use suite::*;

/// It watches processes through `/proc`. `tests/platform` is the suite for every system.
#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
#[path = "."]
mod suite {
    #[path = "../fixture/mod.rs"]
    pub mod fixture;
    pub mod harness;
    pub mod http;

    pub mod guards;
    pub mod operating;
    pub mod reloading;
    pub mod sessions;
    pub mod stateless;

    pub fn main() -> std::process::ExitCode {
        fixture::main(|| {
            let topics = [
                guards::tests,
                operating::tests,
                reloading::tests,
                sessions::tests,
                stateless::tests,
            ];
            topics.into_iter().flat_map(|tests| tests()).collect()
        })
    }
}
