//! Finds the members of an object that is already known to be valid JSON.
//!
//! A message is checked once, when it is read. Its params are then looked into several times, and
//! checking them again each time would cost more than all the rest of routing.

/// The raw key and value of each member. Text that is not valid JSON gives nonsense, but no panic.
pub(super) fn members(object: &str) -> Option<impl Iterator<Item = (&str, &str)>> {
    let mut rest = object.trim_ascii_start().strip_prefix('{')?;
    Some(core::iter::from_fn(move || {
        let member = rest.trim_ascii_start();
        let (key, after) = member.split_at_checked(end_of_string(member.as_bytes(), 0)?)?;
        let after = after
            .trim_ascii_start()
            .strip_prefix(':')?
            .trim_ascii_start();
        let (value, after) = after.split_at_checked(end_of_value(after.as_bytes())?)?;
        rest = after.get(1..)?;
        Some((key, value.trim_ascii_end()))
    }))
}

/// The place after the string that begins at `start`.
fn end_of_string(bytes: &[u8], start: usize) -> Option<usize> {
    const SHORT: usize = 32;
    let mut at = (*bytes.get(start)? == b'"').then_some(start + 1)?;
    loop {
        let rest = bytes.get(at..)?;
        // Most strings end before a vector search has paid for itself.
        let near = rest.iter().take(SHORT).position(|byte| *byte == b'"');
        let quote = near.or_else(|| memchr::memchr(b'"', rest))?;
        at += quote + 1;
        let before = rest[..quote].iter().rev();
        if before.take_while(|byte| **byte == b'\\').count() % 2 == 0 {
            return Some(at);
        }
    }
}

/// The place of the comma or brace that follows a value.
fn end_of_value(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => {
                at = end_of_string(bytes, at)?;
                continue;
            }
            b',' | b'}' | b']' if depth == 0 => return Some(at),
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    #[test]
    fn agrees_with_the_parser_and_survives_any_prefix() {
        let long = "é\\\"".repeat(40) + &"x".repeat(80);
        let object = alloc::format!(
            r#" {{ "a\"}}" : [1, {{"b":"]\\"}}] ,"":-1.10e3 , "é":"{long}","n":{{}},"z" :null }} "#
        );
        let mut expected = Vec::new();
        crate::message::json::members(&object, |key, value| expected.push((key, value))).unwrap();
        assert_eq!(
            super::members(&object).unwrap().collect::<Vec<_>>(),
            expected
        );
        for (end, _) in object.char_indices() {
            let found: Vec<_> = super::members(&object[..end])
                .into_iter()
                .flatten()
                .collect();
            assert_eq!(found, expected[..found.len()]);
        }
    }
}
