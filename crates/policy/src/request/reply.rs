//! A refusal in the form that the client can read.

use serde_json::{Value, json};

use super::Refusal;
use super::cause::Cause;
use super::reading::Expects;
use crate::host::Destination;

/// In the range that JSON-RPC leaves to servers, and clear of the codes that MCP and its SDKs use.
const RPC_REFUSED: i32 = -32003;
const RPC_INVALID_REQUEST: i32 = -32600;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    pub content_type: &'static str,
    pub body: Vec<u8>,
}

impl Refusal {
    /// `binary` is the path of the program that sent the request.
    pub fn reply(&self, host: &Destination, binary: Option<&str>) -> Reply {
        let mut details = self.details(host, binary);
        let message = format!("outgate: {}", self.reason());
        let (status, body) = match self.expects() {
            Expects::Rpc { ids, is_batch, is_probe } if !ids.is_empty() => {
                let code = if self.status() == 400 { RPC_INVALID_REQUEST } else { RPC_REFUSED };
                // The details come once, so that a batch of tiny calls gets no huge answer.
                let mut data = Some(details);
                let mut errors = ids.iter().map(|id| {
                    let mut error = json!({"code": code, "message": message});
                    if let Some(data) = data.take() {
                        error["data"] = data;
                    }
                    json!({"jsonrpc": "2.0", "id": id, "error": error})
                });
                let body = if *is_batch { errors.collect() } else { errors.next().unwrap_or_default() };
                // Clients show the error only if the status is 200. A 400 makes one that is probing for a newer
                // revision fall back to the handshake.
                let falls_back =
                    *is_probe && matches!(self.cause(), Cause::Revision(_) | Cause::UnknownRevision);
                (if falls_back { 400 } else { 200 }, body)
            }
            Expects::Graphql => {
                details["errors"] = json!([{"message": message, "extensions": {"code": self.code()}}]);
                (self.status(), details)
            }
            _ => (self.status(), details),
        };
        Reply { status, content_type: "application/json", body: body.to_string().into_bytes() }
    }

    /// OpenShell's shape, in which `protocol` and `type` are constants.
    fn details(&self, to: &Destination, binary: Option<&str>) -> Value {
        let with_request = |mut object: Value| {
            object["method"] = self.method().into();
            object["path"] = self.path().into();
            object["host"] = to.host.to_string().into();
            object["port"] = to.port.into();
            if let Some(binary) = binary {
                object["binary"] = binary.into();
            }
            object
        };
        let mut details = with_request(json!({
            "error": self.code(),
            "policy": self.grant().rule(),
            "rule": format!("{} {}", self.method(), self.path()),
            "detail": self.reason(),
            "layer": "l7",
            "protocol": "rest",
        }));
        if self.code() == "policy_denied" {
            details["rule_missing"] = with_request(json!({"type": "rest_allow", "layer": "l7"}));
        }
        if let Cause::Unredactable(key, _) = self.cause() {
            details["middleware"] = key.as_str().into();
        }
        details["next_steps"] = json!([
            {"action": "inspect_policy", "method": "GET", "url": "http://policy.local/v1/policy/current"},
            {"action": "inspect_recent_denials", "method": "GET", "url": "http://policy.local/v1/denials?last=10"},
            {
                "action": "submit_proposal",
                "method": "POST",
                "url": "http://policy.local/v1/proposals",
                "body_type": "PolicyMergeOperation",
            },
        ]);
        details
    }
}
