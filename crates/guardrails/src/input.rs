//! The documented input. What is not known is left out, so that it is undefined in Rego.

use outgate_policy::{Facts, RequestFacts};
use serde_json::{Map, Value, json};

pub fn of(facts: &Facts) -> Map<String, Value> {
    let Facts { to, ip, is_private, lineage, grant, request } = facts;
    let mut address = json!({"class": if *is_private { "private" } else { "public" }});
    if let Some(ip) = ip {
        address["ip"] = json!(ip);
    }
    let paths: Vec<_> = lineage.iter().map(|program| program.path.to_string_lossy()).collect();
    let grant = json!({
        "rule": grant.rule,
        "origin": grant.origin.as_str(),
        "source": grant.source,
        "exact": grant.is_exact,
        "inspected": grant.is_inspected,
        "has_allowed_ips": grant.has_allowed_ips,
    });
    let fields = [
        ("host", Some(to.host.to_string().into())),
        ("port", Some(to.port.into())),
        ("address", Some(address)),
        (
            "program",
            paths.split_first().map(|(path, ancestors)| json!({"path": path, "ancestors": ancestors})),
        ),
        ("grant", Some(grant)),
        ("request", request.as_ref().map(of_request)),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
}

fn of_request(&RequestFacts { method, target, operation }: &RequestFacts) -> Value {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut parameters = Map::new();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        if let Value::Array(values) = parameters.entry(name).or_insert(json!([])) {
            values.push(value.into());
        }
    }
    let mut request = json!({"method": method.to_ascii_uppercase(), "path": path, "query": parameters});
    if let Some(operation) = operation {
        request["operation"] = operation.into();
    }
    request
}
