//! Reads JSON in place, so that what is forwarded keeps its exact bytes.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::scan;

/// Values nested deeper than this are compared as they were written.
const CANONICAL_DEPTH: usize = 16;

/// Calls `visit` with the raw key and value of each member of `object`, at any depth of nesting.
/// Gives `None` unless all of it is one JSON object.
pub(crate) fn members<'a>(object: &'a str, mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
    let mut rest = after(b'{', object)?;
    while rest.starts_with('"') {
        let (key, tail) = split_value(rest)?;
        let (value, tail) = split_value(after(b':', tail)?)?;
        visit(key, value);
        match after(b',', tail) {
            Some(next) if next.starts_with('"') => rest = next,
            _ => return after(b'}', tail)?.is_empty().then_some(()),
        }
    }
    after(b'}', rest)?.is_empty().then_some(())
}

/// What follows `mark`, which may have white space on both sides.
fn after(mark: u8, text: &str) -> Option<&str> {
    let skip = |text: &'_ str| {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\n' | b'\r');
        text.bytes().take_while(is_space).count()
    };
    let at = skip(text);
    let rest = (*text.as_bytes().get(at)? == mark).then(|| &text[at + 1..])?;
    Some(&rest[skip(rest)..])
}

/// Checks the value that `text` begins with, and cuts it off. A `RawValue` would check it twice.
fn split_value(text: &str) -> Option<(&str, &str)> {
    // Keys and methods are short and plain, and starting the parser would cost more than they do.
    let is_plain = |byte: &u8| !matches!(byte, b'"' | b'\\' | ..0x20);
    if let Some(inner) = text.as_bytes().strip_prefix(b"\"") {
        let length = inner
            .iter()
            .take(32)
            .take_while(|byte| is_plain(byte))
            .count();
        if inner.get(length) == Some(&b'"') {
            return text.split_at_checked(length + 2);
        }
    }
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next()?.ok()?;
    text.split_at_checked(values.byte_offset())
}

/// Why [`pick`] found nothing.
pub(crate) enum Unusable {
    NotAnObject,
    /// Parsers would not agree on a member's value.
    Ambiguous,
}

/// What [`pick`] makes of a name in another case, which Go reads as the name and others do not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OtherCase {
    /// For members that are only checked or patched, which does no harm if they mean nothing.
    Counts,
    /// For members that decide what a message is.
    IsAmbiguous,
}

/// A raw key as Go compares it, but for ASCII case: two other letters have a case inside ASCII.
fn folded(raw: &str) -> Cow<'_, str> {
    if raw.bytes().all(|byte| byte.is_ascii() && byte != b'\\') {
        return Cow::Borrowed(&raw[1..raw.len() - 1]);
    }
    let key = string(raw).unwrap_or_default();
    Cow::Owned(key.replace('\u{17f}', "s").replace('\u{212a}', "k"))
}

/// The raw values of the members called `names`, in one pass.
///
/// Parsers disagree on repeated keys, and Go's ignores case. A second id or token that was not
/// patched could make a server answer under another session's, so repeats are an error.
pub(crate) fn pick<'a, const N: usize>(
    object: &'a str,
    names: [&str; N],
    other_case: OtherCase,
) -> Result<[Option<&'a str>; N], Unusable> {
    pick_by(names, other_case, |visit| {
        scan::members(object).map(|all| all.for_each(|(key, value)| visit(key, value)))
    })
}

/// [`pick`] for text that may not be JSON. Everything else here that looks up a member trusts its text.
pub(crate) fn check_and_pick<'a, const N: usize>(
    text: &'a str,
    names: [&str; N],
    other_case: OtherCase,
) -> Result<[Option<&'a str>; N], Unusable> {
    pick_by(names, other_case, |visit| members(text, visit))
}

#[inline(always)]
fn pick_by<'a, const N: usize>(
    names: [&str; N],
    other_case: OtherCase,
    walk: impl FnOnce(&mut dyn FnMut(&'a str, &'a str)) -> Option<()>,
) -> Result<[Option<&'a str>; N], Unusable> {
    let mut values = [None; N];
    let mut is_ambiguous = false;
    let mut visit = |raw: &'a str, value| {
        if let Some(at) = names
            .iter()
            .position(|name| *name == &raw[1..raw.len() - 1])
        {
            is_ambiguous |= values[at].replace(value).is_some();
            return;
        }
        let key = folded(raw);
        if let Some(at) = names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(&key))
        {
            let is_exact = || string(raw).is_some_and(|key| key == names[at]);
            is_ambiguous |= values[at].replace(value).is_some()
                || other_case == OtherCase::IsAmbiguous && !is_exact();
        }
    };
    walk(&mut visit).ok_or(Unusable::NotAnObject)?;
    if is_ambiguous {
        Err(Unusable::Ambiguous)
    } else {
        Ok(values)
    }
}

/// The raw value at `path`. Of repeated keys the last counts, as in most parsers.
pub(crate) fn get<'a>(object: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(object, |object, wanted| {
        // Escapes only make a key longer.
        let is_wanted = |(key, _): &(&str, &str)| {
            key.len() >= wanted.len() + 2 && string(key).is_some_and(|key| key == *wanted)
        };
        scan::members(object)?
            .filter(is_wanted)
            .last()
            .map(|(_, value)| value)
    })
}

/// The string at `path`.
pub(crate) fn get_string<'a>(object: &'a str, path: &[&str]) -> Option<Cow<'a, str>> {
    string(get(object, path)?)
}

/// The raw elements of `array`.
pub(crate) fn elements(array: &str) -> Result<Vec<&str>, serde_json::Error> {
    let elements: Vec<&RawValue> = serde_json::from_str(array)?;
    Ok(elements.into_iter().map(RawValue::get).collect())
}

/// The text of a raw string.
pub(crate) fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.bytes().any(|byte| byte == b'\\') {
        serde_json::from_str(raw).ok().map(Cow::Owned)
    } else {
        Some(Cow::Borrowed(inner))
    }
}

/// `text` as a JSON string.
pub(crate) fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text can be quoted")
}

/// `object` with each member's value replaced by what `edit` returns, or left out for `None`.
pub(crate) fn rewrite<'a>(
    object: &'a str,
    mut edit: impl FnMut(&str, &'a str) -> Option<&'a str>,
) -> String {
    let mut kept = Vec::new();
    let visit = |key, value| {
        let value = edit(&string(key).unwrap_or_default(), value);
        kept.extend(value.map(|value| [key, ":", value].concat()));
    };
    match members(object, visit) {
        Some(()) => ["{", &kept.join(","), "}"].concat(),
        None => object.into(),
    }
}

/// `value` without white space and with keys in order. Numbers and strings stay as written.
pub(crate) fn canonical(value: &str) -> String {
    canonical_to(CANONICAL_DEPTH, value.trim())
}

fn canonical_to(depth: usize, value: &str) -> String {
    let Some(depth) = depth.checked_sub(1).filter(|_| value != "{}") else {
        return value.into();
    };
    let mut pairs = Vec::new();
    if value.starts_with('{') && members(value, |key, value| pairs.push((key, value))).is_some() {
        pairs.sort_by_key(|(key, _)| *key);
        let member = |(key, value)| format!("{key}:{}", canonical_to(depth, value));
        format!(
            "{{{}}}",
            pairs.into_iter().map(member).collect::<Vec<_>>().join(",")
        )
    } else if value.starts_with('[')
        && let Ok(elements) = elements(value)
    {
        let elements = elements
            .into_iter()
            .map(|element| canonical_to(depth, element));
        format!("[{}]", elements.collect::<Vec<_>>().join(","))
    } else {
        value.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_refused_exactly_when_the_parser_refuses_it() {
        let pieces = [
            "", " ", "\x0c", "\n", ",", ":", "{", "}", "[", "]", "\"", "\\", "1", "e", "null",
        ];
        for object in ["{}", r#" {"a\"":-1.5e3 ,"b" : [{"c":"\u00e9"}],"":true} "#] {
            let places = (0..object.len()).flat_map(|at| [(at, at), (at, at + 1)]);
            for ((start, end), piece) in places.flat_map(|place| pieces.map(|it| (place, it))) {
                let text = [&object[..start], piece, &object[end..]].concat();
                let is_object = text.trim_start().starts_with('{')
                    && serde_json::from_str::<IgnoredAny>(&text).is_ok();
                assert_eq!(members(&text, |_, _| {}).is_some(), is_object, "{text:?}");
            }
        }
    }
}
