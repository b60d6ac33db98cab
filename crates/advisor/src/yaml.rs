//! Writes YAML in which every string stays a string, whoever chose it.

use std::fmt::Write as _;

use serde_json::{Value, json};

use crate::Keys;

/// A whole policy with these rules.
pub fn policy(rules: &[(String, Value)]) -> String {
    document(&json!({"version": 1, "network_policies": rules.iter().cloned().collect::<Keys>()}))
}

/// A mapping in block style.
pub fn document(value: &Value) -> String {
    block(value).into_iter().map(|line| line + "\n").collect()
}

fn block(value: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                if is_nested(value) {
                    lines.push(format!("{}:", scalar(key)));
                    lines.extend(block(value).iter().map(|line| format!("  {line}")));
                } else {
                    lines.push(format!("{}: {}", scalar(key), flow(value)));
                }
            }
        }
        Value::Array(items) if is_nested(value) => {
            for (number, line) in items.iter().flat_map(|item| block(item).into_iter().enumerate()) {
                lines.push(format!("{} {line}", if number == 0 { '-' } else { ' ' }));
            }
        }
        _ => lines.push(flow(value)),
    }
    lines
}

fn is_nested(value: &Value) -> bool {
    match value {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => items.iter().any(Value::is_object),
        _ => false,
    }
}

/// A value on one line.
pub fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}

/// Quotes all but plain words, and escapes all but printable ASCII, so look-alike letters show too.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(quoted, "\\{c}"),
            ' '..='~' => write!(quoted, "{c}"),
            ..='\u{ffff}' => write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => write!(quoted, "\\U{:08x}", u32::from(c)),
        };
    }
    quoted + "\""
}
