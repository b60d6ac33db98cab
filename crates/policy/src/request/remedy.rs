//! The narrowest endpoint that would allow a refused request.

use serde_json::{Map, Value, json};

use super::scope::Covering;
use crate::glob::{SPECIAL, literal_glob};
use crate::grant::Grant;
use crate::load;
use crate::rules::{Call, Line, Protocol, TEXT_MESSAGE};

/// A batch that needs more rules than this is no case for a proposal.
const MAX_RULES: usize = 64;

#[derive(Clone, Debug)]
pub(super) struct Remedy {
    protocol: Protocol,
    /// The endpoint whose options to keep.
    model: Option<Grant>,
    /// A `path` in place of the model's.
    path: Option<String>,
    rules: Vec<Value>,
}

/// An endpoint like `lead`, with a rule for each of the calls.
pub(super) fn beside(lead: &Covering, line: &Line, calls: &[&Call]) -> Option<Remedy> {
    let mut rules = Vec::new();
    for call in calls {
        let rule = rule(line, call)?;
        if !rules.contains(&rule) {
            rules.push(rule);
        }
        if rules.len() > MAX_RULES {
            return None;
        }
    }
    let path = (!lead.is_exact).then(|| path_glob(line));
    Some(Remedy { protocol: lead.protocol(), model: Some(lead.grant.clone()), path, rules })
}

/// An endpoint for a request that no endpoint of a fitting protocol covers.
pub(super) fn new_endpoint(line: &Line, is_upgrade: bool) -> Option<Remedy> {
    let protocol = if is_upgrade { Protocol::Websocket } else { Protocol::Rest };
    // The endpoint would need `allow_encoded_slash`, which is for the user to set.
    let rule = rule(line, &Call::Http).filter(|_| !line.target.has_encoded_slash())?;
    Some(Remedy { protocol, model: None, path: Some(path_glob(line)), rules: vec![rule] })
}

impl Remedy {
    /// `None` if the format cannot express it.
    pub fn keys(&self) -> Option<Map<String, Value>> {
        let mut keys = Map::from_iter([("protocol".into(), self.protocol.as_str().into())]);
        let options = self.model.iter().flat_map(Grant::restrictions);
        keys.extend(
            options.filter(|(key, _)| !matches!(&**key, "protocol" | "access" | "rules" | "deny_rules")),
        );
        if let Some(Value::Object(mcp)) = keys.get_mut("mcp") {
            mcp.shift_remove("allow_all_known_mcp_methods");
            if mcp.is_empty() {
                keys.shift_remove("mcp");
            }
        }
        keys.extend(self.path.clone().map(|path| ("path".into(), path.into())));
        keys.insert("rules".into(), self.rules.iter().map(|rule| json!({"allow": rule})).collect());
        load::loads(keys.clone()).then_some(keys)
    }
}

fn rule(line: &Line, call: &Call) -> Option<Value> {
    // Methods take no escapes.
    let method = |method: &str| (!method.contains(SPECIAL)).then(|| method.to_owned());
    Some(match call {
        Call::Http => json!({"method": method(&line.method)?, "path": path_glob(line)}),
        Call::Text => json!({"method": TEXT_MESSAGE, "path": path_glob(line)}),
        Call::Transport => return None,
        Call::Rpc(rpc) => match &rpc.tool {
            Some(tool) => json!({"method": rpc.method, "tool": literal_glob(&tool.name)}),
            None => json!({"method": method(&rpc.method)?}),
        },
        Call::Operation(operation) => {
            let mut rule = json!({"operation_type": operation.kind});
            if !operation.name.is_empty() {
                rule["operation_name"] = literal_glob(&operation.name).into();
            }
            if !operation.fields.is_empty() {
                rule["fields"] = operation.fields.iter().map(|field| literal_glob(field)).collect();
            }
            rule
        }
    })
}

fn path_glob(line: &Line) -> String {
    let generalise = |segment| if is_id(segment) { "*".into() } else { literal_glob(segment) };
    line.target.path().split('/').map(generalise).collect::<Vec<_>>().join("/")
}

/// A number, a UUID, or sixteen or more hexadecimal digits.
fn is_id(segment: &str) -> bool {
    let is_hex = |text: &str| text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_uuid = segment.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && segment.split('-').all(is_hex);
    let is_number = !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit());
    is_number || is_uuid || (segment.len() >= 16 && is_hex(segment))
}
