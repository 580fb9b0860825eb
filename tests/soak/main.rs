//! A soak: 200 sessions through shims and HTTP, under random faults, until the time is up.
//!
//! `cargo test --test soak -- [SECONDS [SEED]]`. It runs for 30 s by default, with a new seed. A
//! seed fixes what is done in each round, though not how the processes interleave.
//!
//! It fails on a reply that is misdelivered, repeated or missing, on a process that is left behind,
//! and on memory or descriptors that grow. The daemon is killed in the first third only. The last
//! one fills its tables in the second, and the third shows whether it goes on growing.

#[path = "../fixture/mod.rs"]
mod fixture;
#[allow(dead_code, unused_imports, reason = "only a part is used here")]
#[path = "../command/harness/mod.rs"]
mod harness;
#[allow(dead_code, reason = "only a part is used here")]
#[path = "../serve/harness.rs"]
mod host;
#[allow(dead_code, reason = "only a part is used here")]
#[path = "../serve/http.rs"]
mod http;

mod crowd;
mod session;
mod site;

use std::time::{Duration, Instant};

use clap::Parser;

use crowd::{Crowd, Fault};
use site::Site;

/// The pause after each round, which leaves most of the machine to others.
const PAUSE: Duration = Duration::from_millis(400);

#[derive(Parser)]
struct Arguments {
    /// How long faults go on
    #[arg(default_value_t = 30)]
    seconds: u64,
    /// The seed of an earlier run
    seed: Option<u64>,
}

fn main() {
    fixture::take_role();
    let Arguments { seconds, seed } = Arguments::parse();
    let seed = seed.unwrap_or_else(|| fastrand::u64(..));
    println!("soak: {seconds} s with seed {seed}");
    let third = Duration::from_secs(seconds) / 3;
    let mut site = Site::new();
    let mut crowd = Crowd::new(&site, seed);

    play(&mut crowd, &mut site, third, &Fault::ALL);
    let sparing = Fault::ALL.into_iter().filter(|&it| it != Fault::KillDaemon);
    let sparing: Vec<_> = sparing.collect();
    play(&mut crowd, &mut site, third, &sparing);
    crowd.call_the_roll();
    let warm = site.await_usage(&crowd.shims(), |_| true);
    println!("when warm: {warm:?}");
    play(&mut crowd, &mut site, third, &sparing);
    crowd.call_the_roll();
    let last = site.await_usage_of(&warm, &crowd.shims());
    println!("at the end: {last:?}");

    site.note_processes();
    let (faults, tally) = crowd.leave();
    site.stop();
    println!("{faults:?}\n{tally:?}");
    assert!(tally.failed < tally.succeeded, "most calls failed");
    println!("soak: ok");
}

/// Each of `faults` happens at least once, however slow the machine is.
fn play(crowd: &mut Crowd, site: &mut Site, duration: Duration, faults: &[Fault]) {
    let start = Instant::now();
    for played in 0.. {
        let mut deck = faults.to_vec();
        crowd.random.shuffle(&mut deck);
        for fault in deck {
            if played > 0 && start.elapsed() >= duration {
                return;
            }
            crowd.round(site, fault);
            std::thread::sleep(PAUSE);
        }
    }
}
