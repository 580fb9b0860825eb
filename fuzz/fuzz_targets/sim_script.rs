//! Any text is refused or is a script, which reads back the same and breaks no promise.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpool_sim::{ReplayError, Script, replay};

fuzz_target!(|text: &str| {
    let script = match Script::parse(text) {
        Ok(script) => script,
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    assert_eq!(Script::parse(&script.to_string()).as_ref(), Ok(&script));
    if let (trace, Err(ReplayError::Violation(violation))) = replay(&script) {
        panic!("{violation}\n{trace}");
    }
});
