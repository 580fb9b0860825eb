//! Keeps other people's text from acting on a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};

/// Writes a line to stdout. A reader that has left, as `head` does, is no error.
pub fn print(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes a message to stderr, each of its lines made [`printable`].
pub fn complain(message: impl Display) {
    let message = message.to_string();
    let lines: Vec<_> = message.lines().map(printable).collect();
    // There is nowhere left to report a failure.
    let _ = writeln!(io::stderr(), "mcpool: {}", lines.join("\n"));
}

/// Escapes control characters, line breaks included, and the marks that reorder text. Tabs stay.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts_on_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

fn acts_on_terminal(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_once_and_leaves_plain_text_alone() {
        assert!(matches!(printable("é\t\\ 日本"), Cow::Borrowed(_)));
        let escaped = printable("a\x1b[2J\r\n\u{9b}\u{202e}");
        assert_eq!(escaped, r"a\u{1b}[2J\r\n\u{9b}\u{202e}");
        assert_eq!(printable(&escaped), escaped);
    }
}
