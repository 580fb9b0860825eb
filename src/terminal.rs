//! Keeps other people's text from acting on a terminal.

use std::borrow::Cow;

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
