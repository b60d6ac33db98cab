//! Reads GraphQL requests, over HTTP and over WebSocket.

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::cause::Cause;
use super::json::{self, Flaw, Object};
use super::reading::{Expects, Reading};
use super::scope::Scope;
use super::{graphql_document, headers};
use crate::rules::{Call, Protocol, Rules};

/// Each names a document that the server holds.
const ID_KEYS: [&str; 4] = ["id", "documentId", "queryId", "doc_id"];
const OTHER_KEYS: [&str; 4] = ["query", "operationName", "extensions", "variables"];

pub(super) fn read_request(
    reading: &mut Reading,
    scope: &Scope,
    rules: &Rules,
    body: &[u8],
) -> Result<(), Flaw> {
    reading.expects = Expects::Graphql;
    let query = scope.line.target.query();
    let is_in_url = ID_KEYS.iter().chain(&OTHER_KEYS).any(|key| query.may_have(key));
    match &*scope.line.method {
        "GET" if scope.has_body => Err("a GET has a body"),
        "GET" if is_in_url => read_parameters(reading, rules, &from_url(scope)?),
        "POST" if is_in_url => Err("a POST has GraphQL parameters in its URL"),
        "POST" => {
            if !headers::plain_text_type(&scope.headers)?
                .is_some_and(|media_type| headers::is_json(&media_type))
            {
                return Err("the `Content-Type` is not JSON");
            }
            let body = json::parse(body)?;
            json::objects(&body)?.0.into_iter().try_for_each(|object| read_parameters(reading, rules, object))
        }
        _ => {
            reading.objection = Some(Cause::NotACall(Protocol::Graphql));
            Ok(())
        }
    }
}

/// Reads a message of `graphql-transport-ws` or of the older `graphql-ws`.
pub(super) fn read_message(reading: &mut Reading, rules: &Rules, text: &str) -> Result<(), Flaw> {
    let message = json::parse(text.as_bytes())?;
    let message = message.as_object().ok_or("a message is not a JSON object")?;
    match json::text(message, "type")? {
        Some("subscribe" | "start") => read_parameters(
            reading,
            rules,
            json::object(message, "payload")?.ok_or("a message has no payload")?,
        ),
        Some("connection_init" | "connection_terminate" | "ping" | "pong" | "complete" | "stop") => {
            reading.calls.push(Call::Transport);
            Ok(())
        }
        _ => Err("a message has an unknown type"),
    }
}

fn from_url(scope: &Scope) -> Result<Object, Flaw> {
    let query = scope.line.target.query();
    let mut parameters = Object::new();
    for key in ID_KEYS.into_iter().chain(OTHER_KEYS) {
        let mut values = query.values(key);
        let value = values.next();
        if values.next().is_some() || query.possible_values(key).any(|other| Some(&other) != value.as_ref()) {
            return Err("a parameter in the URL is repeated, or has a raw `;`");
        }
        let value = match value {
            Some(value) if key == "extensions" && !value.is_empty() => json::parse(&value)?,
            Some(value) if !value.is_empty() => {
                str::from_utf8(&value).map_err(|_| "the URL is not UTF-8")?.into()
            }
            _ => continue,
        };
        parameters.insert(key.into(), value);
    }
    Ok(parameters)
}

/// A server may run either the document or one that an id names, so each of them is a call.
fn read_parameters(reading: &mut Reading, rules: &Rules, parameters: &Object) -> Result<(), Flaw> {
    let text = |key| Ok::<_, Flaw>(json::text(parameters, key)?.filter(|text| !text.is_empty()));
    let (document, name) = (text("query")?, text("operationName")?);
    let mut ids = Vec::new();
    for key in ID_KEYS {
        match json::member(parameters, key)? {
            None | Some(Value::Null) => {}
            Some(Value::String(id)) => ids.push(id.clone()),
            Some(id) => ids.push(id.to_string()),
        }
    }
    if let Some(extensions) = json::object(parameters, "extensions")?
        && let Some(persisted) = json::object(extensions, "persistedQuery")?
    {
        let hash = json::text(persisted, "sha256Hash")?.ok_or("a persisted query has no hash")?;
        if document.is_none_or(|document| format!("{:x}", Sha256::digest(document)) != hash) {
            ids.push(hash.into());
        }
    }
    match document {
        Some(document) => reading.calls.push(Call::Operation(graphql_document::operation(document, name)?)),
        None if ids.is_empty() => return Err("there is neither a document nor the id of one"),
        None => {}
    }
    for id in ids {
        // A stored document may hold several operations, and only one of them is registered.
        let is_named = |known: &str| name.is_none_or(|name| known.is_empty() || known == name);
        match rules.persisted.get(&id).filter(|operation| is_named(&operation.name)) {
            Some(operation) => reading.calls.push(Call::Operation(operation.clone())),
            None => reading.objection = Some(Cause::Unregistered),
        }
    }
    Ok(())
}
