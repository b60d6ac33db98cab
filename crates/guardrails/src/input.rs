//! The documented input. What is not known is left out, so that it is undefined in Rego.

use anyhow::{Result, ensure};
use outgate_policy::{CallFacts, Facts, RequestFacts};
use serde_json::{Map, Value, json};

/// The fields of each object, by the path to it.
const FIELDS: &[(&[&str], &str)] = &[
    (&[], "mode, client, host, port, address, program, grant, request, flags"),
    (&["address"], "class, ip"),
    (&["program"], "path, ancestors"),
    (&["grant"], "rule, origin, source, exact, inspected, has_allowed_ips"),
    (&["request"], "method, path, query, calls"),
    (
        &["flags"],
        "policy, preset, allow, secret, ca, log, proxy_resolves, read, write, socket, ssh_agent, env, host_port, \
         publish, learn, ask, command, listen, client, ignore_binaries",
    ),
];

/// Whether `input`, followed by these names, can ever be defined.
pub fn check_fields(path: &[&str]) -> Result<()> {
    for (object, fields) in FIELDS {
        if let Some([field, ..]) = path.strip_prefix(*object) {
            let object = [&["input"], *object].concat().join(".");
            ensure!(
                fields.split(", ").any(|known| known == *field),
                "`{object}` has no `{field}`, only {fields}"
            );
        }
    }
    Ok(())
}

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

fn of_request(&RequestFacts { method, target, calls }: &RequestFacts) -> Value {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut parameters = Map::new();
    for (name, value) in url::form_urlencoded::parse(query.as_bytes()) {
        if let Value::Array(values) = parameters.entry(name).or_insert(json!([])) {
            values.push(value.into());
        }
    }
    let calls = calls.iter().map(|call| match call {
        CallFacts::Rpc { method, tool: Some(tool) } => json!({"method": method, "tool": tool}),
        CallFacts::Rpc { method, tool: None } => json!({"method": method}),
        CallFacts::Operation { kind, name, fields } => json!({"type": kind, "name": name, "fields": fields}),
    });
    json!({"method": method.to_ascii_uppercase(), "path": path, "query": parameters, "calls": calls.collect::<Vec<_>>()})
}
