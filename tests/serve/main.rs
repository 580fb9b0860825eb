//! `mcpool serve` as its users meet it: a real process on loopback, and real server processes.

#[path = "../fixture/mod.rs"]
mod fixture;
mod harness;
mod http;

mod guards;
mod operating;
mod reloading;
mod sessions;
mod stateless;

fn main() -> std::process::ExitCode {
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
