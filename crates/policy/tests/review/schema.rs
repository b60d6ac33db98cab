//! The schemas take their keys from the readers' tables, so what is left to test is the shape of each value.

use outgate_policy::{cases_schema, policy_schema};
use serde_json::{Value, json};

use crate::support::*;

/// For each key at any depth: its path, and a value with only that key, filled as the schema says.
fn samples(schema: &Value, root: &Value) -> Vec<(String, Value)> {
    assert_ne!(*schema, false, "a key is not described");
    if let Some(pointer) = schema["$ref"].as_str() {
        return samples(root.pointer(&pointer[1..]).unwrap(), root);
    }
    let inside = |schema, name: &str, wrap: &dyn Fn(Value) -> Value| -> Vec<_> {
        samples(schema, root)
            .into_iter()
            .map(|(path, value)| (format!("/{name}{path}"), wrap(value)))
            .collect()
    };
    let values = match (schema["type"].as_str().or(schema["type"][0].as_str()), schema) {
        _ if let Some(words) = schema["enum"].as_array() => words.clone(),
        _ if let Some(keys) = schema["properties"].as_object() => {
            return keys
                .iter()
                .flat_map(|(key, schema)| inside(schema, key, &|value| json!({key: value})))
                .collect();
        }
        (Some("object"), _) => {
            return inside(&schema["additionalProperties"], "*", &|value| json!({"k": value}));
        }
        (Some("array"), _) => return inside(&schema["items"], "*", &|value| json!([value])),
        (Some("integer"), _) => vec![schema["maximum"].clone()],
        (Some("boolean"), _) => vec![true.into()],
        (Some("string"), _) if schema["pattern"].is_string() => Vec::new(),
        (Some("null"), _) => Vec::new(),
        (None, _) if let Some(choices) = schema["anyOf"].as_array() => {
            return choices.iter().flat_map(|choice| samples(choice, root)).collect();
        }
        _ => vec!["text".into()],
    };
    values.into_iter().filter(|value| !value.is_null()).map(|value| (String::new(), value)).collect()
}

#[test]
fn the_loader_takes_each_key_word_and_type_of_the_schema_where_the_schema_puts_it() {
    let schema = policy_schema();
    let samples = samples(&schema, &schema);
    assert!(samples.len() > 100, "{}", samples.len());
    for (path, file) in samples {
        for diagnostic in load(file.to_string()).diagnostics {
            let misfits = ["unknown key", "unknown value", "expected ", "is not a port", "is not a size"];
            assert!(!misfits.iter().any(|it| diagnostic.message().contains(it)), "{path}: {diagnostic}");
        }
    }
}

#[test]
fn the_reader_of_cases_does_too() {
    let schema = cases_schema();
    for (path, file) in samples(&schema, &schema) {
        let read = outgate_policy::read_cases("c", file.to_string().as_bytes(), |_| Ok(to("a.example.com")));
        for diagnostic in read.err().expect("one key is no whole case") {
            assert!(
                !diagnostic.message().starts_with("unknown") && !diagnostic.message().starts_with("expected"),
                "{path}: {diagnostic}"
            );
        }
    }
}
