//! The `mcpool` command as its users meet it: real shims, a real daemon and real server processes.
//!
//! Each module is one topic, so `cargo test --test command roots::` runs one.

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

    pub mod asking;
    pub mod cleanup;
    pub mod configs;
    pub mod crashes;
    pub mod demo;
    pub mod doctor;
    pub mod exhaustion;
    pub mod fixture_itself;
    pub mod installing;
    pub mod isolation;
    pub mod keys;
    pub mod listening;
    pub mod lists;
    pub mod messages;
    pub mod misbehaving;
    pub mod operating;
    pub mod parking;
    pub mod private;
    pub mod probing;
    pub mod roots;
    pub mod sandbox;
    pub mod secrets;
    pub mod seeing;
    pub mod settings;
    pub mod sharing;
    pub mod shim;
    pub mod starting;
    pub mod stateless;
    pub mod subscriptions;
    pub mod tasks;

    pub fn main() -> std::process::ExitCode {
        fixture::main(|| {
            let topics = [
                // First, because its longest test waits out the 30 s probe while the others run.
                misbehaving::tests,
                asking::tests,
                cleanup::tests,
                configs::tests,
                crashes::tests,
                demo::tests,
                exhaustion::tests,
                doctor::tests,
                fixture_itself::tests,
                installing::tests,
                isolation::tests,
                keys::tests,
                listening::tests,
                lists::tests,
                messages::tests,
                operating::tests,
                parking::tests,
                private::tests,
                probing::tests,
                roots::tests,
                sandbox::tests,
                secrets::tests,
                seeing::tests,
                settings::tests,
                sharing::tests,
                shim::tests,
                starting::tests,
                stateless::tests,
                subscriptions::tests,
                tasks::tests,
            ];
            topics.into_iter().flat_map(|tests| tests()).collect()
        })
    }
}
