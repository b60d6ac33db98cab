//! `glob.match` as OPA has it. The one in regorus reads `**` and most delimiters otherwise, and so would
//! let pass what OPA denies.

use std::collections::HashMap;

use anyhow::{Result, anyhow};
use regex::{Regex, escape};
use regorus::Value;

pub const NAME: &str = "glob.match";
pub const ARGUMENTS: u8 = 3;
const MAX_CACHED: usize = 1024;

pub fn matcher() -> impl FnMut(Vec<Value>) -> Result<Value> + Clone {
    let mut cache = HashMap::<(String, String), Regex>::new();
    move |arguments| {
        let delimiters = match &arguments[1] {
            Value::Null => String::new(),
            list if list.as_array()?.is_empty() => ".".into(),
            list => list.as_array()?.iter().map(|item| Ok(&**item.as_string()?)).collect::<Result<_>>()?,
        };
        let key = (arguments[0].as_string()?.to_string(), delimiters);
        if !cache.contains_key(&key) {
            if cache.len() == MAX_CACHED {
                cache.clear();
            }
            cache.insert(key.clone(), compile(&key.0, &key.1)?);
        }
        Ok(cache[&key].is_match(arguments[2].as_string()?).into())
    }
}

pub fn compile(pattern: &str, delimiters: &str) -> Result<Regex> {
    let invalid = || anyhow!("`{pattern}` is not a glob");
    let one = if delimiters.is_empty() { ".".into() } else { format!("[^{}]", escape(delimiters)) };
    let (mut regex, mut depth, mut rest) = (String::new(), 0, pattern.chars().peekable());
    while let Some(next) = rest.next() {
        regex += &match next {
            '*' if rest.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{one}*"),
            '?' => one.clone(),
            '{' => {
                depth += 1;
                "(?:".into()
            }
            ',' if depth > 0 => "|".into(),
            '}' if depth > 0 => {
                depth -= 1;
                ")".into()
            }
            '[' => {
                let mut class = String::from(if rest.next_if_eq(&'!').is_some() { "[^" } else { "[" });
                loop {
                    class += &match rest.next().ok_or_else(invalid)? {
                        ']' => break class + "]",
                        '-' => "-".into(),
                        '\\' => escape(&rest.next().ok_or_else(invalid)?.to_string()),
                        member => escape(&member.to_string()),
                    };
                }
            }
            '\\' => escape(&rest.next().ok_or_else(invalid)?.to_string()),
            literal => escape(&literal.to_string()),
        };
    }
    // Where `**` stands between two literals, OPA lets them overlap, so that `a/**/b` matches `a/b`.
    let is_literal = |text: &str| !text.contains(['*', '?', '[', '{', '\\']);
    if let Some((start, end)) =
        pattern.split_once("**").filter(|(start, end)| is_literal(start) && is_literal(end))
    {
        let overlaps = (1..=end.len()).filter_map(|length| end.split_at_checked(length));
        for (_, rest) in overlaps.filter(|(shared, _)| start.ends_with(shared)) {
            regex += &format!("|{}{}", escape(start), escape(rest));
        }
    }
    Regex::new(&format!("(?s)^(?:{regex})$")).map_err(|_| invalid())
}
