//! The network rules in force, as one policy. The files' comments and paths stay outside.

use std::collections::HashMap;

use outgate_policy::{Origin, Policy};
use serde_json::{Value, json};

use crate::{Keys, yaml};

pub fn describe(policy: &Policy) -> String {
    let mut rules: Vec<(String, Value)> = Vec::new();
    let (mut previous, mut used) = (None, HashMap::new());
    for grant in policy.grants() {
        let mut endpoint = Keys::new();
        endpoint.extend(grant.host().map(|host| ("host".into(), host.into())));
        match grant.ports() {
            [] => continue,
            [port] => endpoint.insert("port".into(), json!(port)),
            ports => endpoint.insert("ports".into(), json!(ports)),
        };
        endpoint
            .extend((grant.origin() == Origin::Proposed).then(|| ("advisor_proposed".into(), true.into())));
        endpoint.extend(grant.allowed_ips().map(|ranges| ("allowed_ips".into(), ranges.into())));
        endpoint.extend(grant.restrictions());
        let rule = Some((grant.rule(), grant.binaries()));
        if rule != previous {
            // Files may use the same key.
            let uses: &mut usize = used.entry(grant.rule()).or_default();
            *uses += 1;
            let key = if *uses == 1 { grant.rule().to_owned() } else { format!("{} ({uses})", grant.rule()) };
            let binaries: Vec<_> = grant.binaries().into_iter().map(|path| json!({"path": path})).collect();
            rules.push((key, json!({"endpoints": [], "binaries": binaries})));
            previous = rule;
        }
        if let Some(Value::Array(endpoints)) = rules.last_mut().map(|(_, rule)| &mut rule["endpoints"]) {
            endpoints.push(endpoint.into());
        }
    }
    yaml::policy(&rules)
}
