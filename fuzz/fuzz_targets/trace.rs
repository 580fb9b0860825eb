//! Any text is refused or replays, and what is written of it reads back the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use mcpool_core::pool::record::Record;

fuzz_target!(|text: &str| {
    let record = match Record::parse(text) {
        Ok(record) => record,
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    let again = Record::parse(&record.to_string()).expect("what was written can be read");
    assert_eq!(again.steps(), record.steps());
    let (first, second) = (record.replay(), again.replay());
    assert_eq!(first.steps, second.steps);
    assert_eq!(first.pool.snapshot(), second.pool.snapshot());
});
