//! `mcpool doctor`: looks for what keeps the pool from working, and says what to do about it.
//!
//! It starts no daemon and no server, and changes no file.

mod configs;
mod pool;

use std::fmt::Display;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use crate::console::text::{self, Line, Tone, count, wrap};
use crate::console::{Progress, print_json};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// It works, and could be better; or it cannot be checked from here.
    Note,
    Problem,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Topic {
    Home,
    Settings,
    Sandbox,
    Daemon,
    Config,
    Command,
}

#[derive(Serialize)]
struct Finding {
    topic: Topic,
    level: Level,
    message: String,
    remedy: Option<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn ok(&mut self, topic: Topic, message: impl Display) {
        self.add(topic, Level::Ok, message, None);
    }

    fn note(&mut self, topic: Topic, message: impl Display, remedy: impl Display) {
        self.add(topic, Level::Note, message, Some(remedy.to_string()));
    }

    fn problem(&mut self, topic: Topic, message: impl Display, remedy: impl Display) {
        self.add(topic, Level::Problem, message, Some(remedy.to_string()));
    }

    /// A problem from an error in the usual form: its cause, a semicolon, and its remedy.
    fn error(&mut self, topic: Topic, error: impl Display, otherwise: &str) {
        let error = format!("{error:#}");
        let (cause, remedy) = error.rsplit_once("; ").unwrap_or((&error, otherwise));
        self.problem(topic, cause, remedy);
    }

    fn add(&mut self, topic: Topic, level: Level, message: impl Display, remedy: Option<String>) {
        self.0.push(Finding {
            topic,
            level,
            message: message.to_string(),
            remedy,
        });
    }

    fn problems(&self) -> usize {
        self.0.iter().filter(|f| f.level == Level::Problem).count()
    }

    fn page(&self, width: usize) -> Vec<Line> {
        let mut lines = Vec::new();
        for finding in &self.0 {
            let (tone, lead) = match finding.level {
                Level::Ok => (Tone::Plain, "ok       "),
                Level::Note => (Tone::Warning, "note     "),
                Level::Problem => (Tone::Bad, "PROBLEM  "),
            };
            lines.extend(wrap(tone, lead, &finding.message, width));
            if let Some(remedy) = &finding.remedy {
                lines.extend(wrap(Tone::Plain, "         → ", remedy, width));
            }
        }
        lines.push(Line::default());
        lines.push(match self.problems() {
            0 => Line::new(Tone::Good, "No problems.", width),
            some => Line::new(Tone::Bad, &format!("{}.", count(some, "problem")), width),
        });
        lines
    }
}

/// Checks the pool, and `files` or else the user's clients' configs. Fails if there is a problem.
pub fn run(files: &[PathBuf], json: bool) -> Result<ExitCode> {
    let mut findings = Findings::default();
    let progress = Progress::begin("Asking the daemon");
    pool::check(&mut findings);
    progress.say("Reading the configs");
    configs::check(files, &mut findings);
    drop(progress);
    let problems = findings.problems();
    if json {
        print_json(&json!({"problems": problems, "findings": findings.0}))?;
    } else {
        text::show(&findings.page(text::stdout_width()))?;
    }
    Ok(ExitCode::from(u8::from(problems > 0)))
}
