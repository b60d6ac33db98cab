//! Reads MCP over Streamable HTTP.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::ACCEPT;
use serde_json::Value;

use super::cause::Cause;
use super::headers::single;
use super::json::{self, Flaw, Object};
use super::reading::{Listing, Reading};
use super::rpc::{self, Frame};
use super::scope::Scope;
use crate::rules::{Call, MCP_REVISIONS, Protocol, Rpc, Rules, Standing, TOOL_CALL};

/// The revision of a request that names none, and the last one with batches. Revisions sort as text.
const UNNAMED: &str = "2025-03-26";
/// It predates this transport, yet a client names it after a handshake with an old server.
pub(crate) const OLDEST: &str = "2024-11-05";
/// The first revision without a handshake, sessions or a GET stream.
pub(crate) const STATELESS: &str = "2026-07-28";
const MAX_BATCH: usize = 64;

pub(super) fn read_request(
    reading: &mut Reading,
    scope: &Scope,
    rules: &Rules,
    strict_names: bool,
    body: &[u8],
) -> Result<(), Flaw> {
    let revision = single(&scope.headers, "mcp-protocol-version")?.unwrap_or(UNNAMED);
    if &*scope.line.method != "POST" {
        read_bodiless(reading, scope, revision);
        reading.objection = reading.objection.take().or_else(|| object_to_revision(revision, rules));
        return Ok(());
    }
    rpc::check_post(scope)?;
    let body = json::parse(body)?;
    let frames = rpc::frames(reading, &body)?;
    if body.is_array() && (revision > UNNAMED || frames.len() > MAX_BATCH) {
        return Err("only revision 2025-03-26 has batches, of at most 64 messages");
    }
    if !matches!(frames[..], [Frame { method: Some("initialize"), .. }]) {
        reading.objection = object_to_revision(revision, rules);
    }
    let mut listings = Vec::new();
    for frame in &frames {
        reading.calls.push(call(frame, strict_names)?);
        check_mirrors(scope, frame, revision)?;
        listings.extend(frame.id.filter(|_| frame.method == Some("tools/list")).cloned());
    }
    reading.listing = (!listings.is_empty()).then_some(Listing::Ids(listings));
    Ok(())
}

/// Reads the calls in a WebSocket message, which has no headers to agree with.
pub(super) fn read_message(reading: &mut Reading, strict_names: bool, text: &str) -> Result<(), Flaw> {
    for frame in rpc::frames(reading, &json::parse(text.as_bytes())?)? {
        reading.calls.push(call(&frame, strict_names)?);
    }
    Ok(())
}

pub(super) fn check_tool_name(name: &str, is_strict: bool) -> Result<(), Flaw> {
    let is_usual =
        name.len() <= 128 && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte));
    if name.is_empty() || name.contains(char::is_control) || (is_strict && !is_usual) {
        return Err("a tool's name must be 1 to 128 of `A-Z a-z 0-9 _ . -` (see `strict_tool_names`)");
    }
    Ok(())
}

/// The GET that opens the server's stream, and the DELETE that ends a session.
fn read_bodiless(reading: &mut Reading, scope: &Scope, revision: &str) {
    let headers = &scope.headers;
    let accepts_events = || {
        let mut values = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
        values.any(|value| value.to_ascii_lowercase().contains("text/event-stream"))
    };
    let is_transport = match &*scope.line.method {
        "GET" => accepts_events(),
        "DELETE" => headers.contains_key("mcp-session-id"),
        _ => false,
    };
    if is_transport
        && !scope.has_body
        && revision != STATELESS
        && !scope.line.target.query().may_have("method")
    {
        reading.calls.push(Call::Transport);
        reading.listing = headers.contains_key("last-event-id").then_some(Listing::Resumed);
    } else {
        reading.objection = Some(Cause::NotACall(Protocol::Mcp));
    }
}

fn object_to_revision(revision: &str, rules: &Rules) -> Option<Cause> {
    let listed = &rules.mcp.revisions;
    match MCP_REVISIONS.iter().chain([&OLDEST]).find(|known| **known == revision) {
        None => Some(Cause::UnknownRevision),
        Some(known) if !listed.is_empty() && !listed.contains(known) => Some(Cause::Revision(known)),
        Some(_) => None,
    }
}

fn call(frame: &Frame, strict_names: bool) -> Result<Call, Flaw> {
    if json::text(frame.object, "jsonrpc")? != Some("2.0") {
        return Err("`jsonrpc` is not `2.0`");
    }
    let Some(method) = frame.method else { return Ok(Call::Transport) };
    let params = json::object(frame.object, "params")?;
    let standing = match method {
        TOOL_CALL => {
            let params = params.ok_or("a tool call has no `params`")?;
            let name = json::text(params, "name")?.unwrap_or_default();
            check_tool_name(name, strict_names)?;
            let arguments = json::object(params, "arguments")?.cloned().unwrap_or_default();
            return Ok(Call::Rpc(Rpc::tool(name, Some(arguments.into()))));
        }
        "ping"
        | "notifications/cancelled"
        | "notifications/progress"
        | "notifications/roots/list_changed" => Standing::Free,
        "notifications/initialized" | "server/discover" => Standing::GoesWith("initialize"),
        "subscriptions/listen" if watches_resources(params)? => Standing::GoesWith("resources/subscribe"),
        "subscriptions/listen" => Standing::Free,
        _ => Standing::NeedsRule,
    };
    Ok(Call::Rpc(Rpc { standing, ..Rpc::plain(method) }))
}

fn watches_resources(params: Option<&Object>) -> Result<bool, Flaw> {
    let Some(filter) = below(params, "notifications")? else { return Ok(false) };
    let is_none = |uris: &Value| uris.is_null() || uris.as_array().is_some_and(Vec::is_empty);
    Ok(json::member(filter, "resourceSubscriptions")?.is_some_and(|uris| !is_none(uris)))
}

/// A gateway may route by the headers that repeat parts of the body, so they must agree with it.
fn check_mirrors(scope: &Scope, frame: &Frame, revision: &str) -> Result<(), Flaw> {
    let are_required = revision == STATELESS && frame.method.is_some() && frame.id.is_some();
    let agree = |sent: Option<&str>, actual: Option<&str>| {
        if sent.is_some() { sent == actual } else { !are_required }
    };
    let params = json::object(frame.object, "params")?;
    let text = |object: Option<_>, key| object.map_or(Ok(None), |object| json::text(object, key));

    if !agree(text(below(params, "_meta")?, "io.modelcontextprotocol/protocolVersion")?, Some(revision)) {
        return Err("the revision in `_meta` is missing, or differs from `MCP-Protocol-Version`");
    }
    if !agree(single(&scope.headers, "mcp-method")?, frame.method) {
        return Err("`Mcp-Method` is missing, or differs from the body");
    }
    let name = match frame.method {
        Some(TOOL_CALL | "prompts/get") => text(params, "name")?,
        Some("resources/read") => text(params, "uri")?,
        _ => return Ok(()),
    };
    let sent = single(&scope.headers, "mcp-name")?;
    let encoded = sent.and_then(|sent| sent.strip_prefix("=?base64?")?.strip_suffix("?="));
    let decoded = encoded.and_then(|encoded| String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok());
    if !agree(decoded.as_deref().or(sent), name) {
        return Err("`Mcp-Name` is missing, or differs from the body");
    }
    Ok(())
}

fn below<'o>(object: Option<&'o Object>, key: &str) -> Result<Option<&'o Object>, Flaw> {
    object.map_or(Ok(None), |object| json::object(object, key))
}
