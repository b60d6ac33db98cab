//! Why a request is refused, and what the user can do about it.
//!
//! The sandboxed program chooses the request, so no hint holds a rule to paste. Nothing here holds a query's values
//! or a tool's arguments.

use std::net::IpAddr;

use super::json::Flaw;
use crate::rules::Protocol;
use crate::text::quoted;

#[derive(Clone, Debug)]
pub(super) enum Cause {
    /// No grant admits the dialled address.
    Address(IpAddr),
    Target(Flaw),
    EncodedSlash,
    /// A header or parameter that tells the server to act on another method or path.
    Override(&'static str),
    Malformed(Protocol, Flaw),
    TooLarge(Protocol, usize),
    Binary,
    /// The middleware with this key cannot read the body or message.
    Unredactable(String, Flaw),
    /// No endpoint's `path` covers the request.
    NoEndpoint,
    /// These two name the call.
    DenyRule(String),
    NoRule(String),
    /// A plain request to a `websocket` endpoint.
    NotAnUpgrade,
    /// An upgrade at an endpoint with this protocol.
    NoWebsocket(Protocol),
    /// The protocol makes no use of such a request.
    NotACall(Protocol),
    /// A JSON-RPC response from the client.
    Response,
    /// A persisted GraphQL query that the policy does not know.
    Unregistered,
    UnknownRevision,
    /// An MCP revision that the endpoint does not list.
    Revision(&'static str),
}

use Cause::*;

impl Cause {
    /// Whether the request is understood and breaks the rules, which is all that `enforcement: audit` lets pass.
    pub fn is_violation(&self) -> bool {
        matches!(
            self,
            DenyRule(_)
                | NoRule(_)
                | NotAnUpgrade
                | NoWebsocket(_)
                | NotACall(_)
                | Response
                | Unregistered
                | Revision(_)
        )
    }

    /// The HTTP status, and OpenShell's `error`.
    pub fn status_and_code(&self) -> (u16, &'static str) {
        match self {
            Address(_) => (403, "ssrf_denied"),
            Target(_) | EncodedSlash => (400, "invalid_request_target"),
            Malformed(Protocol::Graphql, _) | TooLarge(Protocol::Graphql, _) => {
                (400, "invalid_graphql_request")
            }
            Malformed(Protocol::JsonRpc, _) | TooLarge(Protocol::JsonRpc, _) => {
                (400, "invalid_jsonrpc_request")
            }
            Malformed(Protocol::Mcp, _) | TooLarge(Protocol::Mcp, _) => (400, "invalid_mcp_request"),
            UnknownRevision => (400, "unsupported_mcp_protocol_version"),
            Revision(_) => (403, "mcp_protocol_version_not_allowed"),
            Unredactable(..) => (403, "middleware_failed"),
            _ => (403, "policy_denied"),
        }
    }

    /// `request` is the method and path.
    pub fn reason(&self, request: &str) -> String {
        match self {
            Address(ip) => format!("no rule that matches {request} admits the address {ip}"),
            Target(flaw) => format!("the target of {request} {flaw}"),
            EncodedSlash => {
                format!("{request} has an encoded slash, and the endpoint lacks `allow_encoded_slash`")
            }
            Override(name) => {
                format!("{request} has `{name}`, which can change what the server takes it for")
            }
            Malformed(protocol, flaw) => {
                format!("{request} cannot be judged as {}: {flaw}", protocol.as_str())
            }
            TooLarge(Protocol::Websocket, limit) => {
                format!("a text message after {request} has over {limit} bytes")
            }
            TooLarge(_, limit) => {
                format!("the body of {request} is larger than the {limit} bytes that rules read")
            }
            Binary => format!("a binary message after {request} cannot be judged"),
            Unredactable(key, flaw) => {
                format!("middleware {} cannot read what {request} sends: {flaw}", quoted(key))
            }
            NoEndpoint => format!("{request} not permitted by policy"),
            NoRule(call) => format!("{call} not permitted by policy"),
            DenyRule(call) => format!("{call} blocked by deny rule"),
            NotAnUpgrade => {
                format!("{request} is no WebSocket upgrade, and the endpoint allows nothing else")
            }
            NoWebsocket(protocol) => {
                format!("{request} opens a WebSocket at a {} endpoint", protocol.as_str())
            }
            NotACall(protocol) => {
                format!("{request} is no {} request, and the endpoint allows nothing else", protocol.as_str())
            }
            Response => format!("{request} sends a JSON-RPC response, and only calls are allowed"),
            Unregistered => format!("{request} names a persisted query that the policy does not register"),
            UnknownRevision => format!("{request} names an MCP revision that outgate does not know"),
            Revision(revision) => format!("MCP revision {revision} not permitted by policy"),
        }
    }

    /// `rule` names the rule that came closest.
    pub fn hint(&self, rule: &str) -> String {
        match self {
            Address(_) => "Check what the host resolves to, and which addresses its rules admit.".into(),
            Target(_) => {
                "Have the program send a plain, well-formed path. No rule can allow this one.".into()
            }
            EncodedSlash => format!(
                "If the server needs `%2F` in paths, as an npm registry does, set `allow_encoded_slash` on the endpoint in {rule}."
            ),
            Override(_) => "Have the program send the method and path that it means.".into(),
            Malformed(..) => format!(
                "Have the program send one unambiguous request, as uncompressed UTF-8 JSON. If this path serves something else, narrow the `path` of the endpoint in {rule}."
            ),
            TooLarge(Protocol::Websocket, _) => "Have the program send smaller messages.".into(),
            TooLarge(protocol, _) => {
                let key = match protocol {
                    Protocol::Graphql => "graphql_max_body_bytes",
                    Protocol::Mcp => "mcp.max_body_bytes",
                    _ => "json_rpc.max_body_bytes",
                };
                format!("If such bodies are expected, raise `{key}` on the endpoint in {rule}.")
            }
            Binary => "Have the program send its calls as text messages.".into(),
            Unredactable(key, _) => format!(
                "Send plain text of at most 256 KiB or, if this may pass unread, take the host out of the `endpoints` of middleware {}.",
                quoted(key)
            ),
            NoEndpoint => format!(
                "No endpoint's `path` covers it. If you trust this request, add an endpoint for it beside the one in {rule}."
            ),
            NoRule(_) => {
                format!("If you trust this request, allow it under the `rules` of the endpoint in {rule}.")
            }
            DenyRule(_) => format!(
                "No allow rule overrides the `deny_rules` in {rule}. If you trust this request, narrow them."
            ),
            NotAnUpgrade => {
                format!("If you trust this request, add a `rest` endpoint for it beside the one in {rule}.")
            }
            NoWebsocket(_) => {
                format!("If you trust it, add a `websocket` endpoint beside the one in {rule}.")
            }
            NotACall(_) => format!(
                "If this path serves something else, narrow the `path` of the endpoint in {rule} and add a `rest` endpoint beside it."
            ),
            Response => format!("If the server speaks MCP, change the protocol of the endpoint in {rule}."),
            Unregistered => format!(
                "Have the program send the whole document, or register the query in {rule} with `persisted_queries` and `graphql_persisted_queries`."
            ),
            UnknownRevision => {
                "Have the client use one of the revisions that `mcp.versions` can list.".into()
            }
            Revision(_) => {
                format!("Have the client use a listed revision, or add this one to `mcp.versions` in {rule}.")
            }
        }
    }
}
