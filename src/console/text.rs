//! Lines of text for a terminal: safe, of a known width, and coloured where that is wanted.

use std::io::{self, IsTerminal};

use ratatui::crossterm::style::Stylize;
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::platform::console;
use crate::terminal::{print, printable};

/// How a piece of text stands out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faint,
    Good,
    Resting,
    Warning,
    Bad,
}

/// One line, in pieces. All its text has been through [`safe`].
#[derive(Clone, Debug, Default)]
pub struct Line(pub Vec<(Tone, String)>);

impl Line {
    /// A line in one tone, cut to `width`.
    pub fn new(tone: Tone, text: &str, width: usize) -> Self {
        let text = safe(text);
        Self(vec![(tone, shorten(&text, width, 0))])
    }

    /// The line as a terminal, or else a file, should get it.
    fn paint(&self, in_colour: bool) -> String {
        let paint = |(tone, text): &(Tone, String)| match (tone, text.as_str()) {
            (_, text) if !in_colour => text.into(),
            (Tone::Plain, text) => text.into(),
            (Tone::Strong, text) => text.bold().to_string(),
            (Tone::Faint, text) => text.dim().to_string(),
            (Tone::Good, text) => text.dark_green().to_string(),
            (Tone::Resting, text) => text.dark_cyan().to_string(),
            (Tone::Warning, text) => text.dark_yellow().to_string(),
            (Tone::Bad, text) => text.dark_red().to_string(),
        };
        let line: String = self.0.iter().map(paint).collect();
        line.trim_end().into()
    }
}

/// [`printable`], and with no tab, whose width depends on where it stands.
pub fn safe(text: &str) -> String {
    printable(text).replace('\t', "\\t")
}

/// Cuts `text` to `width` columns, of which the last `tail` show its end.
pub fn shorten(text: &str, width: usize, tail: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let Some(room) = width.checked_sub(1) else {
        return String::new();
    };
    let (end, end_width) = text.unicode_truncate_start(tail.min(room));
    format!("{}…{end}", text.unicode_truncate(room - end_width).0)
}

/// `text` as a paragraph. `lead` begins its first line, and the others are indented as far.
pub fn wrap(tone: Tone, lead: &str, text: &str, width: usize) -> Vec<Line> {
    let indent = " ".repeat(lead.width());
    let options = textwrap::Options::new(width)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .initial_indent(lead)
        .subsequent_indent(&indent);
    let text = safe(text);
    let lines = textwrap::wrap(&text, options);
    (lines.iter().map(|line| Line::new(tone, line, width))).collect()
}

/// Whether the user allows colour.
pub fn colour_is_allowed() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) && !is_dumb()
}

/// Whether the terminal says that it knows no escape sequences.
pub fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// The columns that stdout has: the terminal's, or else `COLUMNS`, or else no limit.
pub fn stdout_width() -> usize {
    let columns = io::stdout().is_terminal().then(console::columns);
    let columns = columns.flatten().map(usize::from);
    (columns.filter(|columns| *columns > 0))
        .or_else(|| std::env::var("COLUMNS").ok()?.parse().ok())
        .filter(|columns| *columns > 0)
        .unwrap_or(usize::MAX)
}

/// Prints `lines` on stdout.
pub fn show(lines: &[Line]) -> io::Result<()> {
    print(join(
        lines,
        io::stdout().is_terminal() && colour_is_allowed() && console::enable_escapes(),
    ))
}

/// `lines` as one text.
pub fn join(lines: &[Line], in_colour: bool) -> String {
    let lines: Vec<_> = lines.iter().map(|line| line.paint(in_colour)).collect();
    lines.join("\n")
}

/// An amount of memory, in powers of 1000.
pub fn size(bytes: i64) -> String {
    let megabytes = bytes as f64 / 1e6;
    match megabytes.abs() {
        ..0.05 => "0 MB".into(),
        ..9.95 => format!("{megabytes:.1} MB"),
        ..999.5 => format!("{megabytes:.0} MB"),
        _ => format!("{:.1} GB", megabytes / 1e3),
    }
}

/// "1 server", "2 servers".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
