//! An event as one line of JSON: an OCSF 1.8.0 Network Activity record.

use std::time::UNIX_EPOCH;

use outgate_policy::Host;
use serde_json::{Value, json};

use crate::{Event, Verdict};

pub fn write(event: &Event, line: &mut Vec<u8>) {
    let mut record = record(event);
    drop_nulls(&mut record);
    line.extend(record.to_string().bytes().chain([b'\n']));
}

fn record(event: &Event) -> Value {
    let ((action_id, action), disposition, (severity_id, severity)) = match event.verdict {
        Verdict::Allowed => ((1, "Allowed"), "Allowed", (1, "Informational")),
        Verdict::Failed { .. } => ((1, "Allowed"), "Allowed", (2, "Low")),
        Verdict::Denied { .. } => ((2, "Denied"), "Blocked", (3, "Medium")),
    };
    let (status_id, status) = if event.reason().is_none() { (1, "Success") } else { (2, "Failure") };
    let (domain, literal) = match &event.to.host {
        Host::Name(name) => (Some(name.as_str()), None),
        Host::Ip(ip) => (None, Some(*ip)),
    };
    let paths: Vec<_> = event.actor.lineage.iter().map(|program| program.path.to_string_lossy()).collect();
    let process = paths.first().map(|path| {
        let name = path.rsplit('/').next();
        json!({"process": {"pid": event.actor.pid, "name": name, "file": {"name": name, "path": path, "type_id": 1}}})
    });
    json!({
        "class_uid": 4001, "class_name": "Network Activity",
        "category_uid": 4, "category_name": "Network Activity",
        "activity_id": 1, "activity_name": "Open", "type_uid": 400_101,
        "time": event.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64,
        "message": event.to_string(),
        "severity_id": severity_id, "severity": severity,
        "status_id": status_id, "status": status, "status_detail": event.reason(),
        "action_id": action_id, "action": action,
        "disposition_id": action_id, "disposition": disposition,
        "metadata": {
            "version": "1.8.0",
            "profiles": ["security_control", "host"],
            "product": {"name": "outgate", "vendor_name": "outgate", "version": env!("CARGO_PKG_VERSION")},
        },
        "actor": process,
        "dst_endpoint": {"domain": domain, "ip": event.address.map(|(ip, _)| ip).or(literal), "port": event.to.port},
        "firewall_rule": {"name": event.rule.as_ref().map_or("-", |rule| rule.name()), "type": event.engine().as_str()},
        "unmapped": {
            "origin": event.rule.as_ref().map(|rule| rule.origin().as_str()),
            "source": event.rule.as_ref().map(|rule| rule.source()),
            "address_class": event.address.map(|(_, class)| class.as_str()),
            "ancestors": paths.get(1..),
            "hint": event.hint(),
        },
    })
}

/// OCSF leaves out what is unknown.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
}
