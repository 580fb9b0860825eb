//! Bytes as the simulator's choices: no run breaks a promise.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpool_sim::run_bytes;

fuzz_target!(|choices: &[u8]| {
    let run = run_bytes(choices);
    assert_eq!(run.violation, None, "\n{}", run.script);
});
