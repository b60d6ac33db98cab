//! Reads what an agent proposes. Only listed keys are kept, so nothing else can reach a rule.

use outgate_policy::{Destination, Host, Policy};
use serde_json::Value;

use crate::mapper::{MAX_BINARY_BYTES, can_be_reached, restrictions_at};
use crate::{Keys, Reach, Wish};

const MAX_OPERATIONS: usize = 16;
/// The most hosts times ports times programs in one operation.
pub const MAX_WISHES: usize = 16;
const MAX_RULE_BYTES: usize = 8 << 10;

const ENDPOINT_KEYS: [&str; 7] =
    ["protocol", "path", "access", "rules", "deny_rules", "allow_encoded_slash", "mcp"];
const MATCHER_KEYS: [&str; 9] =
    ["method", "path", "query", "command", "operation_type", "operation_name", "fields", "tool", "arguments"];

pub struct Operation {
    pub rule_name: String,
    pub wishes: Vec<Wish>,
}

/// `caller` stands in where the rule lists no program.
pub fn read(body: &Value, caller: Option<&str>, policy: &Policy) -> Result<Vec<Operation>, String> {
    refuse_claims(body)?;
    match items(&body["operations"]) {
        [] => Err("`operations` needs one `addRule` at least".into()),
        operations if operations.len() > MAX_OPERATIONS => {
            Err(format!("a proposal has {MAX_OPERATIONS} operations at most"))
        }
        operations => operations.iter().map(|operation| read_operation(operation, caller, policy)).collect(),
    }
}

/// Refuses, wherever it stands, whatever would take the second approval or switch inspection off.
fn refuse_claims(value: &Value) -> Result<(), String> {
    for (key, value) in value.as_object().into_iter().flatten() {
        let is = |word: &str| value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word));
        match key.to_ascii_lowercase().replace(['_', '-'], "").as_str() {
            // These hold names of the server's choosing.
            "query" | "arguments" => continue,
            "allowedips" if !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()) => {
                return Err("a proposal cannot hold `allowed_ips`. Leave it out; a person approves private addresses in a second step".into());
            }
            "tls" if is("skip") => return Err("a proposal cannot hold `tls: skip`. Leave it out".into()),
            "advisorproposed" if *value != true => return Err(DECLARED.into()),
            "declared" | "userdeclared" | "declare" if *value != false => return Err(DECLARED.into()),
            "origin" | "provenance" if !is("proposed") => return Err(DECLARED.into()),
            _ => refuse_claims(value)?,
        }
    }
    items(value).iter().try_for_each(refuse_claims)
}

const DECLARED: &str =
    "a proposal cannot claim to be declared; only the user declares an endpoint. Leave that key out";

fn read_operation(operation: &Value, caller: Option<&str>, policy: &Policy) -> Result<Operation, String> {
    let add =
        operation.get("addRule").or(operation.get("add_rule")).ok_or("`addRule` is the only operation")?;
    let rule = &add["rule"];
    let names = [&add["ruleName"], &add["rule_name"], &rule["name"]];
    let name = names.into_iter().filter_map(Value::as_str).find(|name| !name.trim().is_empty());
    let rule_name = format!("{:.100}", name.ok_or("`addRule` needs `ruleName`")?);

    let mut binaries = items(&rule["binaries"]).iter().map(read_binary).collect::<Result<Vec<_>, _>>()?;
    binaries.extend(caller.filter(|_| binaries.is_empty()));
    let mut wishes = Vec::new();
    for endpoint in items(&rule["endpoints"]) {
        for to in read_destinations(endpoint)? {
            let restrictions = read_restrictions(endpoint, restrictions_at(policy, &to))?;
            for binary in &binaries {
                let wish =
                    Wish { to: to.clone(), binary: binary.to_string(), restrictions: restrictions.clone() };
                if wishes.len() == MAX_WISHES {
                    return Err(format!(
                        "a rule has {MAX_WISHES} combinations of host, port and program at most"
                    ));
                }
                wish.fault(&Reach::Public).map_or(Ok(()), Err)?;
                wishes.push(wish);
            }
        }
    }
    if wishes.is_empty() {
        Err("the rule needs an endpoint and a program".into())
    } else {
        Ok(Operation { rule_name, wishes })
    }
}

fn read_binary(entry: &Value) -> Result<&str, String> {
    let path = entry
        .get("path")
        .unwrap_or(entry)
        .as_str()
        .filter(|path| path.starts_with('/') && path.len() <= MAX_BINARY_BYTES);
    path.ok_or_else(|| {
        format!("each entry of `binaries` needs an absolute `path` of {MAX_BINARY_BYTES} bytes at most")
    })
}

fn read_destinations(endpoint: &Value) -> Result<Vec<Destination>, String> {
    let text = endpoint["host"].as_str().ok_or("each endpoint needs a `host`")?;
    let host: Host = text
        .parse()
        .map_err(|error| format!("{text:.100?} is not an exact host name or address: {error}"))?;
    if !can_be_reached(&host) {
        return Err(format!("no rule can allow {host}"));
    }
    let ports = Some(items(&endpoint["ports"])).filter(|ports| !ports.is_empty());
    let port = |port: &Value| {
        let port = port
            .as_str()
            .map_or_else(|| port.to_string(), str::to_owned)
            .parse()
            .ok()
            .filter(|&port| port > 0);
        Ok(Destination {
            host: host.clone(),
            port: port.ok_or("each endpoint needs a `port` from 1 to 65535")?,
        })
    };
    ports.unwrap_or(std::slice::from_ref(&endpoint["port"])).iter().map(port).collect()
}

/// An endpoint that is inspected already keeps its restrictions, or at least its deny rules.
fn read_restrictions(endpoint: &Value, existing: Vec<Keys>) -> Result<Vec<Keys>, String> {
    let mut keys = only(endpoint, &ENDPOINT_KEYS);
    if !keys.contains_key("rules") && !keys.contains_key("access") {
        let is_plain = keys.get("protocol").is_none_or(|protocol| protocol == "tcp");
        if is_plain || !existing.is_empty() {
            return Ok(existing);
        }
    }
    if keys.get("access").is_some_and(|access| access == "full") && !keys.contains_key("protocol") {
        return Ok(existing);
    }
    let allows: Vec<_> =
        items(&endpoint["rules"]).iter().map(|rule| only(&rule["allow"], &MATCHER_KEYS)).collect();
    if allows
        .iter()
        .any(|allow| allow.get("path").and_then(Value::as_str).is_some_and(|path| path.contains('?')))
    {
        return Err("an allow rule's `path` cannot hold `?`".into());
    }
    if !allows.is_empty() {
        keys.insert(
            "rules".into(),
            allows.into_iter().map(|allow| serde_json::json!({"allow": allow})).collect(),
        );
    }
    let protocol =
        |keys: &Keys| keys.get("protocol").and_then(Value::as_str).unwrap_or("rest").to_ascii_lowercase();
    if !existing.is_empty() && existing.iter().all(|known| protocol(known) != protocol(&keys)) {
        return Err(format!(
            "this endpoint is inspected as `{}`, so propose rules for that protocol",
            protocol(&existing[0])
        ));
    }
    let kept = existing
        .iter()
        .filter(|known| protocol(known) == protocol(&keys))
        .filter_map(|known| known.get("deny_rules"));
    let own = items(&endpoint["deny_rules"]).iter().map(|rule| Value::Object(only(rule, &MATCHER_KEYS)));
    let denies: Vec<Value> = own.chain(kept.flat_map(items).cloned()).collect();
    if !denies.is_empty() {
        keys.insert("deny_rules".into(), denies.into());
    }
    if Value::from(keys.clone()).to_string().len() > MAX_RULE_BYTES {
        return Err(format!("an endpoint has {} KiB of rules at most", MAX_RULE_BYTES >> 10));
    }
    Ok(vec![keys])
}

/// The listed keys of a mapping, without those whose value means "absent".
fn only(mapping: &Value, keys: &[&str]) -> Keys {
    let is_absent = |value: &Value| {
        value.is_null() || value == "" || value == false || value.as_array().is_some_and(Vec::is_empty)
    };
    keys.iter()
        .filter(|key| !is_absent(&mapping[key]))
        .map(|key| (key.to_string(), mapping[key].clone()))
        .collect()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
