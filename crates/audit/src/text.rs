//! Text that a sandboxed program chose, made safe to show.

/// Escapes whatever a terminal would act on or hide, so the text stays on its line and reads as it is.
pub fn inert(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\'' | '"' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_and_direction_overrides_are_escaped() {
        assert_eq!(super::inert("a\x1b[2J\n\u{202e}é\"b"), r#"a\u{1b}[2J\n\u{202e}é"b"#);
    }
}
