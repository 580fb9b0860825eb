//! The library through its public API. Every test runs on smol and on tokio.

mod acquiring;
mod asking;
mod budget;
mod calls;
mod clock;
mod ending;
mod eras;
mod failing;
#[path = "../fixture/mod.rs"]
mod fixture;
mod host;
mod idling;
mod keys;
mod restarting;
mod rmcp_code;
mod views;
mod world;

use std::process::ExitCode;

fn main() -> ExitCode {
    mcpool_smol::run_keeper_if_asked();
    host::take_role();
    fixture::main(|| {
        let topics = [
            acquiring::all(),
            asking::all(),
            budget::all(),
            calls::all(),
            ending::all(),
            eras::all(),
            failing::all(),
            host::all(),
            idling::all(),
            keys::all(),
            restarting::all(),
            rmcp_code::all(),
            views::all(),
        ];
        topics.into_iter().flatten().collect()
    })
}
