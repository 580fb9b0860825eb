//! Runs every scenario on every side in interleaved rounds, so that drift touches all sides alike.

use std::time::{Duration, Instant};

use clap::Parser;

use super::Result;
use super::table::{Measure, Row};

/// Times the sides in interleaved rounds, and prints the medians as a Markdown table.
#[derive(Parser)]
pub struct Options {
    /// Run only the scenarios with a measure whose name contains one of these
    filters: Vec<String>,
    /// Run only these sides
    #[arg(long, value_delimiter = ',')]
    sides: Vec<String>,
    /// How often each scenario runs on each side
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How long each of those runs is timed, in milliseconds
    #[arg(long, default_value_t = 300, value_parser = clap::value_parser!(u64).range(1..))]
    millis: u64,
    /// Passed by `cargo bench`, and not by `cargo test`
    #[arg(long, hide = true)]
    pub bench: bool,
}

/// One kind of load, and the measures that a run of it yields.
pub struct Scenario<Side> {
    /// What `run` returns, in order.
    pub measures: &'static [Measure],
    /// Starts the side afresh, and times it for about the given while.
    pub run: fn(Side, Duration) -> Result<Vec<f64>>,
}

impl Options {
    /// Runs what was asked for and prints the table. `peers` are the sides that must be installed.
    pub fn compare<Side: Copy + PartialEq>(
        &self,
        all: &[(&'static str, Side)],
        peers: &[Side],
        scenarios: &[Scenario<Side>],
    ) -> Result<()> {
        if !self.bench {
            eprintln!("Nothing was timed: run `cargo bench`.");
            return Ok(());
        }
        let sides = self.sides(all)?;
        if sides.iter().any(|(_, side)| peers.contains(side)) {
            super::programs::install_peers()?;
        }
        let rows = self.run(scenarios, &sides)?;
        let names: Vec<_> = sides.iter().map(|(name, _)| *name).collect();
        super::table::print(&names, "mcpool", &rows);
        if cfg!(debug_assertions) {
            println!("This is an unoptimized build, so the figures cannot be compared.");
        }
        Ok(())
    }

    /// The sides that were asked for, out of `all`.
    pub fn sides<Side: Copy>(
        &self,
        all: &[(&'static str, Side)],
    ) -> Result<Vec<(&'static str, Side)>> {
        let names: Vec<_> = all.iter().map(|(name, _)| *name).collect();
        if let Some(unknown) = self
            .sides
            .iter()
            .find(|side| !names.contains(&side.as_str()))
        {
            return Err(format!("there is no side {unknown:?}; choose from {names:?}").into());
        }
        let wanted = |name| self.sides.is_empty() || self.sides.iter().any(|side| side == name);
        Ok(all
            .iter()
            .copied()
            .filter(|(name, _)| wanted(*name))
            .collect())
    }

    /// Runs the scenarios that were asked for.
    pub fn run<Side: Copy>(
        &self,
        scenarios: &[Scenario<Side>],
        sides: &[(&str, Side)],
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for scenario in scenarios
            .iter()
            .filter(|scenario| self.wants(scenario.measures))
        {
            let title = scenario.measures[0].name;
            eprintln!("{title}");
            let first = rows.len();
            rows.extend(scenario.measures.iter().map(|&measure| Row {
                measure,
                samples: vec![Vec::new(); sides.len()],
            }));
            for round in 0..usize::from(self.rounds) {
                // Each round begins with another side, so that none always runs first.
                for column in (0..sides.len()).map(|turn| (turn + round) % sides.len()) {
                    let (name, side) = sides[column];
                    let values = (scenario.run)(side, Duration::from_millis(self.millis))
                        .map_err(|error| format!("{title}, on {name}: {error}"))?;
                    for (row, value) in rows[first..].iter_mut().zip(values) {
                        row.samples[column].push(value);
                    }
                }
            }
        }
        if rows.is_empty() {
            let names: Vec<_> = scenarios
                .iter()
                .flat_map(|s| s.measures)
                .map(|m| m.name)
                .collect();
            return Err(format!(
                "no measure matches {:?}; the measures are {names:?}",
                self.filters
            )
            .into());
        }
        Ok(rows)
    }

    fn wants(&self, measures: &[Measure]) -> bool {
        let matches =
            |filter: &String| measures.iter().any(|measure| measure.name.contains(filter));
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

/// The median of the times that `once` reports, in seconds, over `window` and after a warm-up.
pub fn median_seconds(window: Duration, mut once: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let mut sample = |window| -> Result<Vec<f64>> {
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < 3 || began.elapsed() < window {
            times.push(once()?.as_secs_f64());
        }
        Ok(times)
    };
    sample(warm_up(window))?;
    Ok(median(&sample(window)?))
}

/// The median time of `once`, in seconds, over `window` and after a warm-up.
pub async fn median_seconds_async(
    window: Duration,
    once: impl AsyncFn() -> Result<()>,
) -> Result<f64> {
    let mut times = Vec::new();
    for window in [warm_up(window), window] {
        times.clear();
        let end = Instant::now() + window;
        while times.is_empty() || Instant::now() < end {
            let began = Instant::now();
            once().await?;
            times.push(began.elapsed().as_secs_f64());
        }
    }
    Ok(median(&times))
}

/// How long `work` takes.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let began = Instant::now();
    let _made = work()?;
    Ok(began.elapsed())
}

/// How long to run untimed before a timed `window`.
pub fn warm_up(window: Duration) -> Duration {
    window / 5
}

/// The median of one or more values.
pub fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
