//! Real processes, on both runtimes. This binary also plays the keeper, the hosts and the servers.

/// Adds one trial for each named async function and each runtime.
macro_rules! add {
    ($trials:ident, $label:literal, $keeper:expr, $($test:path),+ $(,)?) => {
        for flavor in [$crate::support::Flavor::Smol, $crate::support::Flavor::Tokio] {$(
            let name = format!("{}::{flavor:?}{}", stringify!($test), $label);
            $trials.push(libtest_mimic::Trial::test(name, move || {
                $crate::support::Setup::run(flavor, $keeper, $test);
                Ok(())
            }));
        )+}
    };
}

mod support;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use libtest_mimic::Arguments;

fn main() {
    system::take_role();
    let mut arguments = Arguments::from_args();
    // Most of the time goes on waiting out grace periods, which needs no core.
    arguments.test_threads.get_or_insert(8);
    libtest_mimic::run(&arguments, system::all()).exit();
}
