//! Tells what may be a secret on a command line from what an error needs in order to be understood.

use alloc::vec::Vec;

/// Parts of a name that mark its value as a secret.
const SECRET_NAMES: &[&str] = &[
    "auth",
    "credential",
    "dsn",
    "header",
    "key",
    "license",
    "pass",
    "pwd",
    "secret",
    "token",
];
/// Whole names that do.
const SHORT_SECRET_NAMES: &[&str] = &["-k", "-p", "--pat", "--pw", "--user"];
/// A longer run of letters is more likely a key than a word.
const LONGEST_WORD: usize = 22;

/// Whether the value of an option or a key of this name is a secret, whatever it looks like.
pub(super) fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    SECRET_NAMES.iter().any(|part| name.contains(part))
}

/// The words to hide, other than addresses. An argument may itself be a shell line, JSON or a
/// connection string.
pub(super) fn suspects<'a>(arguments: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let is_separator = |c: char| c.is_whitespace() || "\"'=;,&{}[]()".contains(c);
    let (mut found, mut name) = (Vec::new(), "");
    for argument in arguments {
        let is_shell_line = matches!(name, "-c" | "-lc" | "-ic");
        if is_path(argument)
            && !is_shell_line
            && !argument.contains(" -")
            && !argument.contains('=')
        {
            name = "";
            continue;
        }
        for word in argument
            .split(is_separator)
            .filter(|it| !matches!(*it, "" | ":"))
        {
            if matches!(word, "Bearer" | "Basic") {
                name = "token";
                continue;
            }
            let rest = &argument[word.as_ptr().addr() - argument.as_ptr().addr() + word.len()..];
            // Base64 ends in `=` too.
            let is_key = rest.starts_with("\":")
                || word.ends_with(':')
                || (rest.strip_prefix('='))
                    .is_some_and(|value| value.starts_with(|c: char| c != '=' && c != ' '));
            let is_named = names_a_secret(name)
                || (SHORT_SECRET_NAMES.contains(&name) && !word.contains("mcp"));
            let is_kept = is_path(word) || word.contains("://");
            if !is_key && !is_kept {
                let parts = word.split([':', '@', '/', '\\', '.']);
                if (is_named && !word.starts_with('-')) || !parts.clone().all(is_readable) {
                    found.push(word);
                }
                // A server may print the password of `user:password` alone.
                found.extend(
                    word.split_once(':')
                        .map(|(_, value)| value)
                        .filter(|_| is_named),
                );
                found.extend(parts.filter(|part| !is_readable(part)));
            }
            name = if is_key || word.starts_with('-') {
                word
            } else {
                ""
            };
        }
    }
    found
}

fn is_path(word: &str) -> bool {
    ["/", "./", "../", "~/"]
        .iter()
        .any(|start| word.starts_with(start))
        || matches!(word.get(1..3), Some(":\\" | ":/"))
}

/// Whether it looks like words, a version, or the name of a package or a variable.
pub(super) fn is_readable(text: &str) -> bool {
    let is_package = text.contains("mcp") || text.starts_with("python");
    text.split(['-', '_', '$']).all(|word| {
        let count = |kind: fn(&u8) -> bool| word.bytes().filter(kind).count();
        let (capitals, digits) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_digit));
        let is_number = digits > 0 && digits + usize::from(word.starts_with('v')) == word.len();
        let is_word = count(u8::is_ascii_alphanumeric) == word.len()
            && digits <= usize::from(is_package)
            && (capitals <= 2 || (capitals == word.len() && text.contains('_')));
        (is_number && digits <= 4) || (is_word && word.len() <= LONGEST_WORD)
    })
}
