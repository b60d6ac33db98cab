//! Rules for a client's text messages.

use crate::support::*;
use crate::{HOST, PUBLIC, declare};

/// Sends the texts to an echoing server. Also returns those that reached it.
pub fn say(bed: &Bed, path: &str, texts: &[&str]) -> (Outcome, Vec<String>) {
    let server = listening(&mut bed.python_site("mirror_server.py", HOST, PUBLIC, 443));
    (bed.inside(&[&[PYTHON, bed.program("ws_say.py"), HOST, path], texts].concat()), printed(server))
}

#[test]
fn text_needs_a_rule_of_its_own() {
    let bed = Bed::new();
    let rules =
        "[{allow: {method: GET, path: /live/*}}, {allow: {method: WEBSOCKET_TEXT, path: /live/chat}}]";
    declare(&bed, PYTHON, &[&format!("protocol: websocket, rules: {rules}")]);
    assert_eq!(say(&bed, "/live/chat", &["one", "two"]).0.allowed(), "one\ntwo\n");

    let (listener, seen) = say(&bed, "/live/feed", &["one"]);
    listener
        .stderr_has("closed 1008")
        .denied("api.example.com:443 GET /live/feed", "l7")
        .reason_has("not permitted");
    assert_eq!(seen, [""; 0]);
    say(&bed, "/other", &["one"]).0.stderr_has("status 403").denied("api.example.com:443 GET /other", "l7");
}

#[test]
fn graphql_over_websocket_is_judged_message_by_message() {
    let bed = Bed::new();
    let rules =
        "[{allow: {method: GET, path: /live}}, {allow: {operation_type: subscription, fields: [news]}}]";
    declare(&bed, PYTHON, &[&format!("protocol: websocket, rules: {rules}")]);
    let subscribe = |query| format!(r#"{{"id":"1","type":"subscribe","payload":{{"query":"{query}"}}}}"#);
    let texts = [
        r#"{"type":"connection_init"}"#,
        &subscribe("subscription { news }"),
        &subscribe("mutation { fire }"),
    ];
    let (outcome, seen) = say(&bed, "/live", &texts);
    outcome.stderr_has("closed 1008").denied("api.example.com:443 GET /live", "l7").reason_has("mutation");
    assert_eq!(seen, texts[..2]);
}
