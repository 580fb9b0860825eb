//! The `mcpool` command as its users meet it: real shims, a real daemon and real server processes.
//!
//! Each module is one topic, so `cargo test --test command roots::` runs one.

#[path = "../fixture/mod.rs"]
mod fixture;
mod harness;

mod asking;
mod cleanup;
mod configs;
mod crashes;
mod demo;
mod doctor;
mod exhaustion;
mod fixture_itself;
mod installing;
mod isolation;
mod keys;
mod listening;
mod lists;
mod messages;
mod misbehaving;
mod operating;
mod parking;
mod private;
mod probing;
mod roots;
mod sandbox;
mod secrets;
mod seeing;
mod settings;
mod sharing;
mod shim;
mod starting;
mod stateless;
mod subscriptions;
mod tasks;

fn main() -> std::process::ExitCode {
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
