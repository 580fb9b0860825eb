//! Reads JSON in place, so that what is forwarded keeps its exact bytes.

use alloc::borrow::Cow;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::scan;

/// Values nested deeper than this are compared as they were written.
const CANONICAL_DEPTH: usize = 16;

/// Calls `visit` with the raw key and value of each member of `object`, at any depth of nesting.
pub(crate) fn members<'a>(
    object: &'a str,
    visit: impl FnMut(&'a str, &'a str),
) -> Result<(), serde_json::Error> {
    struct Members<F>(F);

    impl<'a, F: FnMut(&'a str, &'a str)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
            while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                self.0(key.get(), value.get());
            }
            Ok(())
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(object);
    deserializer.deserialize_map(Members(visit))?;
    deserializer.end()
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
    pick_by(names, other_case, |visit| members(text, visit).ok())
}

#[inline(always)]
fn pick_by<'a, const N: usize>(
    names: [&str; N],
    other_case: OtherCase,
    walk: impl FnOnce(&mut dyn FnMut(&'a str, &'a str)) -> Option<()>,
) -> Result<[Option<&'a str>; N], Unusable> {
    let mut values = [None; N];
    let mut is_ambiguous = false;
    let mut visit = |raw, value| {
        let key = folded(raw);
        if let Some(at) = names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(&key))
        {
            let is_exact = || {
                matches!(key, Cow::Borrowed(key) if key == names[at])
                    || string(raw).is_some_and(|key| key == names[at])
            };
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
        let is_wanted = |(key, _): &(&str, &str)| string(key).is_some_and(|key| key == *wanted);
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
        Ok(()) => ["{", &kept.join(","), "}"].concat(),
        Err(_) => object.into(),
    }
}

/// `value` without white space and with keys in order. Numbers and strings stay as written.
pub(crate) fn canonical(value: &str) -> String {
    canonical_to(CANONICAL_DEPTH, value.trim())
}

fn canonical_to(depth: usize, value: &str) -> String {
    let Some(depth) = depth.checked_sub(1) else {
        return value.into();
    };
    let mut pairs = Vec::new();
    if value.starts_with('{') && members(value, |key, value| pairs.push((key, value))).is_ok() {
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
