//! The end of a log, as `top` shows it.

use std::collections::VecDeque;

use mcpool_core::Name;

use crate::console::text::{Line, Tone, wrap};
use crate::home::Home;
use crate::logs::Reader;
use crate::terminal::printable;

const KEPT_LINES: usize = 2000;

pub(super) struct Log {
    home: Home,
    /// `None` for all logs.
    pub name: Option<Name>,
    reader: Option<Reader>,
    lines: VecDeque<String>,
    /// How many lines lie below the screen. With none, it follows the log.
    below: usize,
    problem: Option<String>,
}

impl Log {
    pub fn new(home: Home, name: Option<Name>) -> Self {
        Self {
            home,
            name,
            reader: None,
            lines: VecDeque::new(),
            below: 0,
            problem: None,
        }
    }

    /// Takes in what has been logged since the last time.
    pub fn refresh(&mut self) {
        self.problem = self.read().err().map(|error| format!("{error:#}"));
    }

    fn read(&mut self) -> anyhow::Result<()> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            none => none.insert(Reader::new(&self.home, self.name.as_deref())?),
        };
        let mut text = Vec::new();
        reader.print_new(&mut text)?;
        self.extend(&String::from_utf8_lossy(&text));
        Ok(())
    }

    /// Adds lines as `mcpool logs` prints them, less the date and the name that the title gives.
    pub fn extend(&mut self, text: &str) {
        let label = (self.name.as_ref()).map_or(String::new(), |n| format!("[{}] ", printable(n)));
        for line in text.lines() {
            let (time, rest) = line.split_once(' ').unwrap_or(("", line));
            let rest = rest
                .strip_prefix(&label)
                .unwrap_or(rest)
                .replace('\t', "    ");
            let time = time.get(11..19).unwrap_or(time);
            self.lines.push_back(format!("{time} {rest}"));
            self.below += usize::from(self.below > 0);
        }
        let excess = self.lines.len().saturating_sub(KEPT_LINES);
        self.lines.drain(..excess);
    }

    pub fn scroll(&mut self, down: isize) {
        self.below = self
            .below
            .saturating_add_signed(-down)
            .min(self.lines.len());
    }

    /// What fits on a screen of this size.
    pub fn screen(&mut self, width: usize, height: usize) -> Vec<Line> {
        if let Some(problem) = &self.problem {
            return wrap(Tone::Warning, "", problem, width);
        }
        if self.lines.is_empty() {
            return wrap(Tone::Faint, "", "Nothing has been logged yet.", width);
        }
        let wrapped = |line: &String| wrap(Tone::Plain, "", line, width);
        let mut filled = 0;
        let first_page = self.lines.iter().take_while(|line| {
            filled += wrapped(line).len();
            filled <= height
        });
        self.below = self.below.min(self.lines.len() - first_page.count().max(1));
        let upwards = self.lines.iter().rev().skip(self.below);
        let upwards = upwards.flat_map(|line| wrapped(line).into_iter().rev());
        let mut screen: Vec<_> = upwards.take(height).collect();
        screen.reverse();
        screen
    }
}
