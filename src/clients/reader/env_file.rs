//! Reads a file of variables as the editors do. Unlike a shell, and the crates that follow one, they
//! expand nothing: `$` and `\` are common in passwords.

/// Each name and value, or the number of a line that is not `NAME=value`.
pub(super) fn parse(text: &str) -> Result<Vec<(String, String)>, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (mut pairs, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let is_bare_export = rest.starts_with("export ") && !first_line(rest).contains('=');
        if !rest.starts_with('#') && !is_bare_export {
            let line_number = || text[..text.len() - rest.len()].split('\n').count();
            let (pair, after) = assignment(rest).ok_or_else(line_number)?;
            pairs.push(pair);
            rest = after;
        }
        rest = rest[first_line(rest).len()..].trim_start();
    }
    Ok(pairs)
}

/// The pair that `text` begins with, and what follows its value.
fn assignment(text: &str) -> Option<((String, String), &str)> {
    let (name, rest) = text.split_once('=')?;
    let name = (name
        .strip_prefix("export ")
        .or(name.strip_prefix("export\t")))
    .unwrap_or(name);
    let name = name.trim_matches([' ', '\t']);
    if name.is_empty() || name.contains(char::is_whitespace) {
        return None;
    }
    let (value, rest) = quoted(rest.trim_start_matches([' ', '\t'])).unwrap_or_else(|| {
        let line = first_line(rest);
        let remark = line.find(" #").or(line.find("\t#"));
        (line[..remark.unwrap_or(line.len())].trim().into(), rest)
    });
    Some(((name.into(), value), rest))
}

/// A value in quotes, which may span lines, and ends at a quote that ends a line.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text
        .chars()
        .next()
        .filter(|first| "\"'`".contains(*first))?;
    let text = &text[1..];
    let ends_line = |at: &usize| {
        matches!(
            first_line(&text[at + 1..]).trim().chars().next(),
            None | Some('#')
        )
    };
    let mut quotes = text.match_indices(quote).map(|(at, _)| at);
    let end = quotes
        .find(|at| ends_line(at) || !text[..*at].ends_with('\\'))
        .filter(ends_line)?;
    let value = match quote {
        '"' => text[..end].replace("\\n", "\n").replace("\\\"", "\""),
        _ => text[..end].into(),
    };
    Some((value, &text[end..]))
}

fn first_line(text: &str) -> &str {
    text.split('\n').next().unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::parse;

    #[test]
    fn values_are_kept_as_they_are_written() {
        for (written, value) in [
            ("pa$$word$HOME", "pa$$word$HOME"),
            (r#"{"a":"b"}"#, r#"{"a":"b"}"#),
            (r#""$2b$10$x" # hash"#, "$2b$10$x"),
            (" Bearer a#b # remark", "Bearer a#b"),
            (r"C:\new\dir", r"C:\new\dir"),
            (r"'C:\new\'", r"C:\new\"),
            ("it's", "it's"),
            (r#""{\"a\":1}""#, r#"{"a":1}"#),
            ("'a' and 'b'", "'a' and 'b'"),
            ("\"one\\ntwo\r\nthree\"", "one\ntwo\nthree"),
            ("", ""),
        ] {
            let text =
                format!("\u{feff}# remark\r\n\r\nexport J\r\nexport K ={written}\r\nL='last'");
            let expected =
                [("K", value), ("L", "last")].map(|(name, value)| (name.into(), value.into()));
            assert_eq!(parse(&text), Ok(expected.into()), "{written}");
        }
    }

    #[test]
    fn a_line_that_sets_nothing_is_named() {
        assert_eq!(parse("A=1\n\nstray\nB=2"), Err(3));
    }
}
