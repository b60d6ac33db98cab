//! Reads JSON-RPC.

use serde_json::Value;

use super::cause::Cause;
use super::headers;
use super::json::{self, Flaw, Object};
use super::reading::{Expects, Reading};
use super::scope::Scope;
use crate::rules::{Call, Protocol, Rpc};

/// One message of a body.
pub(super) struct Frame<'v> {
    pub object: &'v Object,
    /// `None` for a response.
    pub method: Option<&'v str>,
    pub id: Option<&'v Value>,
}

pub(super) fn read_request(reading: &mut Reading, scope: &Scope, body: &[u8]) -> Result<(), Flaw> {
    if &*scope.line.method != "POST" {
        reading.objection = Some(Cause::NotACall(Protocol::JsonRpc));
        return Ok(());
    }
    check_post(scope)?;
    read_calls(reading, body)
}

pub(super) fn read_calls(reading: &mut Reading, text: &[u8]) -> Result<(), Flaw> {
    for frame in frames(reading, &json::parse(text)?)? {
        match frame.method {
            Some(method) => reading.calls.push(Call::Rpc(Rpc::plain(method))),
            None => reading.objection = Some(Cause::Response),
        }
    }
    Ok(())
}

/// Checks that the server can take the calls only from the body, and only as JSON.
pub(super) fn check_post(scope: &Scope) -> Result<(), Flaw> {
    let media_type = headers::plain_text_type(&scope.headers)?;
    if media_type.is_some_and(|media_type| media_type != "text/plain" && !headers::is_json(&media_type)) {
        return Err("the `Content-Type` is not JSON");
    }
    if ["method", "params"].iter().any(|name| scope.line.target.query().may_have(name)) {
        return Err("the URL has a method or parameters too");
    }
    Ok(())
}

/// Splits a body into its messages, and notes the ids that await an answer.
pub(super) fn frames<'v>(reading: &mut Reading, body: &'v Value) -> Result<Vec<Frame<'v>>, Flaw> {
    let (objects, is_batch) = json::objects(body)?;
    let frames = objects.into_iter().map(frame).collect::<Result<Vec<_>, _>>()?;
    let ids =
        frames.iter().filter(|frame| frame.method.is_some()).filter_map(|frame| frame.id.cloned()).collect();
    let is_probe = frames.iter().any(|frame| frame.method == Some("server/discover"));
    reading.expects = Expects::Rpc { ids, is_batch, is_probe };
    Ok(frames)
}

fn frame(object: &Object) -> Result<Frame<'_>, Flaw> {
    let id = json::member(object, "id")?;
    if id.is_some_and(|id| !(id.is_string() || id.is_number() || id.is_null())) {
        return Err("an id is neither text nor a number");
    }
    let is_response = json::member(object, "result")?.or(json::member(object, "error")?).is_some();
    match json::text(object, "method")? {
        Some(method) if method.is_empty() || method.contains(char::is_control) || method.trim() != method => {
            Err("a method is empty, or has control characters or space around it")
        }
        method if method.is_some() == is_response => Err("a message must be either a call or a response"),
        method => Ok(Frame { object, method, id }),
    }
}
