//! Medians and ratios as Markdown.

use super::rounds::median;

/// What a value counts.
#[derive(Clone, Copy)]
pub enum Unit {
    /// Less is better.
    Seconds,
    /// More is better.
    PerSecond,
    /// Less is better.
    Bytes,
}

/// A row's heading.
#[derive(Clone, Copy)]
pub struct Measure {
    /// Shown in the table, and matched by filters.
    pub name: &'static str,
    /// The unit of its samples.
    pub unit: Unit,
}

/// A measure in seconds.
pub const fn time(name: &'static str) -> Measure {
    Measure {
        name,
        unit: Unit::Seconds,
    }
}

/// A measure in bytes.
pub const fn size(name: &'static str) -> Measure {
    Measure {
        name,
        unit: Unit::Bytes,
    }
}

/// A measure in events a second.
pub const fn rate(name: &'static str) -> Measure {
    Measure {
        name,
        unit: Unit::PerSecond,
    }
}

/// One measure's results.
pub struct Row {
    /// What was measured.
    pub measure: Measure,
    /// For each side, one value from each round. Zero means that the side has no such cost.
    pub samples: Vec<Vec<f64>>,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            _ if value == 0.0 => "none".into(),
            Self::Seconds if value < 1e-3 => format!("{:.1} µs", value * 1e6),
            Self::Seconds => format!("{:.2} ms", value * 1e3),
            Self::PerSecond => format!("{value:.0}"),
            Self::Bytes => format!("{:.2} MB", value / 1e6),
        }
    }

    fn advantage(self, ours: f64, theirs: f64) -> String {
        match self {
            _ if ours == 0.0 || theirs == 0.0 => String::new(),
            Self::PerSecond => format!("{:.2}×", ours / theirs),
            Self::Seconds | Self::Bytes => format!("{:.2}×", theirs / ours),
        }
    }
}

/// Prints a column for each side, and then one that compares `subject` with each of the others.
pub fn print(sides: &[&str], subject: &str, rows: &[Row]) {
    let ours = sides.iter().position(|side| *side == subject);
    let pairs: Vec<(usize, usize)> = (0..sides.len())
        .filter_map(|theirs| Some((ours?, theirs)))
        .filter(|(ours, theirs)| ours != theirs)
        .collect();
    let mut head: Vec<String> = sides.iter().map(ToString::to_string).collect();
    head.extend(
        pairs
            .iter()
            .map(|&(_, theirs)| format!("vs {}", sides[theirs])),
    );
    println!(
        "| | {} |\n|---|{}",
        head.join(" | "),
        "--:|".repeat(head.len())
    );
    for Row { measure, samples } in rows {
        let medians: Vec<f64> = samples.iter().map(|rounds| median(rounds)).collect();
        let mut cells: Vec<String> = medians
            .iter()
            .map(|&value| measure.unit.show(value))
            .collect();
        cells.extend(
            pairs
                .iter()
                .map(|&(ours, theirs)| measure.unit.advantage(medians[ours], medians[theirs])),
        );
        println!("| {} | {} |", measure.name, cells.join(" | "));
    }
    let rounds = rows.first().map_or(0, |row| row.samples[0].len());
    println!("\nMedians of {rounds} interleaved rounds.");
    if !pairs.is_empty() {
        println!("A ratio above 1 is in favour of {subject}.");
    }
}
