//! Properties of the core, on inputs that are random and the same in every run.
//!
//! `PROPTEST_RNG_SEED` and `PROPTEST_CASES` try other inputs, and more of them.

mod filters;
mod fingerprints;
mod forwarding;
mod framing;
mod line;
mod record;
mod secrets;
mod wire;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    let mut config = Config::default();
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config
}
