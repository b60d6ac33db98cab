//! Keeps an inspected endpoint's own keys, so that the advisor can repeat them.

use serde_json::{Map, Value as Json};

use crate::yaml::{Entry, Node, Value};

/// They say where an endpoint leads and who wrote it.
pub(super) const PLACE_KEYS: [&str; 5] = ["host", "port", "ports", "allowed_ips", "advisor_proposed"];

/// What kind of mapping a node is or holds.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Endpoint,
    /// `mcp` and `json_rpc`
    Options,
    /// An allow rule or a matcher, which may have a `review`.
    Rule,
    /// The keys are the user's, and every scalar is text.
    Open,
}

/// The keys as one compact JSON object.
pub(super) fn keep(endpoint: &Node) -> Box<str> {
    convert(endpoint, Level::Endpoint).to_string().into()
}

fn convert(node: &Node, level: Level) -> Json {
    match &node.value {
        Value::Null => Json::Null,
        Value::Text(text) if level == Level::Options => typed(text),
        Value::Text(text) => text.as_ref().into(),
        Value::List(items) => items.iter().map(|item| convert(item, level)).collect(),
        Value::Map(entries) => {
            entries.iter().filter_map(|entry| member(entry, level)).collect::<Map<_, _>>().into()
        }
    }
}

fn member(entry: &Entry, level: Level) -> Option<(String, Json)> {
    let inner = match (level, &*entry.key) {
        (Level::Endpoint | Level::Rule, "review") => return None,
        (Level::Endpoint, key) if PLACE_KEYS.contains(&key) => return None,
        (Level::Endpoint, "rules" | "deny_rules") | (Level::Rule, "allow") => Level::Rule,
        (Level::Endpoint, "graphql_persisted_queries" | "credential_binding") => Level::Open,
        (Level::Endpoint | Level::Options, _) => Level::Options,
        (Level::Rule | Level::Open, _) => Level::Open,
    };
    Some((entry.key.to_string(), convert(&entry.value, inner)))
}

/// A flag or a number, if that is spelt the same as the text.
fn typed(text: &str) -> Json {
    match (text.parse::<bool>(), text.parse::<u32>()) {
        (Ok(flag), _) => flag.into(),
        (_, Ok(number)) if number.to_string() == text => number.into(),
        _ => text.into(),
    }
}
