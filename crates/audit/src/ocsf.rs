//! An event as one line of JSON: an OCSF 1.8.0 Network Activity or HTTP Activity record.

use std::borrow::Cow;
use std::net::IpAddr;
use std::time::UNIX_EPOCH;

use outgate_policy::{Class, Host};
use serde::Serialize;

use crate::{Event, Rule, Verdict};

const METADATA: &str = concat!(
    r#"{"version":"1.8.0","profiles":["security_control","host"],"#,
    r#""product":{"name":"outgate","vendor_name":"outgate","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}}"#
);

pub fn write(event: &Event, line: &mut Vec<u8>) {
    let ((action_id, action, disposition), (severity_id, severity)) = match event.verdict {
        Verdict::Allowed => ((1, "Allowed", "Allowed"), (1, "Informational")),
        Verdict::Failed { .. } => ((1, "Allowed", "Allowed"), (2, "Low")),
        Verdict::Audited { .. } => ((1, "Allowed", "Logged"), (3, "Medium")),
        Verdict::Denied { .. } => ((2, "Denied", "Blocked"), (3, "Medium")),
    };
    let has_failed = matches!(event.verdict, Verdict::Failed { .. } | Verdict::Denied { .. });
    let (status_id, status) = if has_failed { (2, "Failure") } else { (1, "Success") };
    let ((class_uid, class_name), (activity_id, activity_name)) = match &event.request {
        None => ((4001, "Network Activity"), (1, "Open")),
        Some(request) => ((4002, "HTTP Activity"), http_activity(&request.method)),
    };
    let (domain, literal) = match &event.to.host {
        Host::Name(name) => (Some(name.as_str()), None),
        Host::Ip(ip) => (None, Some(*ip)),
    };
    let paths: Vec<_> = event.actor.lineage.iter().map(|program| program.path.to_string_lossy()).collect();
    let rule = event.rule.as_ref();
    let mut record = Object::open(line);
    record.put("class_uid", class_uid).put("class_name", class_name);
    record.put("category_uid", 4).put("category_name", "Network Activity");
    record
        .put("activity_id", activity_id)
        .put("activity_name", activity_name)
        .put("type_uid", class_uid * 100 + activity_id);
    record.put("time", event.time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64);
    record.put("message", format_args!("{event}"));
    record.put("severity_id", severity_id).put("severity", severity);
    record.put("status_id", status_id).put("status", status).maybe("status_detail", event.reason());
    record.put("action_id", action_id).put("action", action);
    record
        .put("disposition_id", if disposition == "Logged" { 17 } else { action_id })
        .put("disposition", disposition);
    record.key("metadata").extend_from_slice(METADATA.as_bytes());
    if let Some(path) = paths.first() {
        let name = path.rsplit('/').next();
        let mut actor = record.object("actor");
        let mut process = actor.object("process");
        process.put("pid", event.actor.pid).put("name", name);
        process.object("file").put("name", name).put("path", path).put("type_id", 1);
    }
    if let Some((name, address)) = &event.actor.client {
        let name = Some(name).filter(|name| !name.is_empty());
        record
            .object("src_endpoint")
            .maybe("name", name)
            .put("ip", address.ip().to_canonical())
            .put("port", address.port());
    }
    let ip: Option<IpAddr> = event.address.map(|(ip, _)| ip).or(literal);
    record.object("dst_endpoint").maybe("domain", domain).maybe("ip", ip).put("port", event.to.port);
    if let Some(request) = &event.request {
        let mut http = record.object("http_request");
        http.put("http_method", &request.method);
        let hostname = domain.map_or_else(|| Cow::from(event.to.host.to_string()), Cow::from);
        http.object("url")
            .put("scheme", request.scheme())
            .put("hostname", hostname)
            .put("port", event.to.port)
            .put("path", &request.path);
    }
    record
        .object("firewall_rule")
        .put("name", rule.map_or("-", Rule::name))
        .put("type", event.engine().as_str());
    record
        .object("unmapped")
        .maybe("origin", rule.map(|rule| rule.origin().as_str()))
        .maybe("source", rule.map(Rule::source))
        .maybe("address_class", event.address.map(|(_, class): (_, Class)| class.as_str()))
        .maybe("operation", event.request.as_ref().and_then(|request| request.operation.as_ref()))
        .maybe("ancestors", paths.get(1..))
        .maybe("hint", event.hint());
    drop(record);
    line.push(b'\n');
}

fn http_activity(method: &str) -> (u32, &'static str) {
    let known = ["Connect", "Delete", "Get", "Head", "Options", "Post", "Put", "Trace", "Patch"];
    (1..).zip(known).find(|(_, name)| name.eq_ignore_ascii_case(method)).unwrap_or((99, "Other"))
}

/// A JSON object that is written as it is built, since every connection and request has a record.
struct Object<'a> {
    line: &'a mut Vec<u8>,
    is_empty: bool,
}

impl<'a> Object<'a> {
    fn open(line: &'a mut Vec<u8>) -> Object<'a> {
        line.push(b'{');
        Object { line, is_empty: true }
    }

    /// Inlined, so that each key is copied as a constant.
    #[inline(always)]
    fn key(&mut self, key: &'static str) -> &mut Vec<u8> {
        let opening: &[u8] = if std::mem::take(&mut self.is_empty) { b"\"" } else { b",\"" };
        self.line.extend_from_slice(opening);
        self.line.extend_from_slice(key.as_bytes());
        self.line.extend_from_slice(b"\":");
        self.line
    }

    #[inline(always)]
    fn put(&mut self, key: &'static str, value: impl Serialize) -> &mut Self {
        // Writing these types to memory cannot fail.
        let _ = serde_json::to_writer(self.key(key), &value);
        self
    }

    /// OCSF leaves out what is unknown.
    fn maybe(&mut self, key: &'static str, value: Option<impl Serialize>) -> &mut Self {
        match value {
            Some(value) => self.put(key, value),
            None => self,
        }
    }

    fn object(&mut self, key: &'static str) -> Object<'_> {
        Object::open(self.key(key))
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        self.line.push(b'}');
    }
}
