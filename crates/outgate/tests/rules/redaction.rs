//! The built-in middleware.

use crate::support::*;
use crate::{Api, HOST, PUBLIC, declare, websocket};

const TEXT: &str = "my key is sk-0123456789abcdefXYZ.";
const REDACTED: &str = "my key is [REDACTED].";

fn add_middleware(bed: &Bed, on_error: &str) {
    let keys = format!("middleware: openshell/regex, on_error: {on_error}, endpoints: {{include: [{HOST}]}}");
    bed.write(POLICY, bed.read(POLICY) + &format!("network_middlewares:\n  keys: {{{keys}}}\n"));
}

#[test]
fn a_key_is_redacted_on_a_plain_endpoint_and_what_cannot_be_read_is_refused() {
    let api = Api::at(PUBLIC, CURL, &["tls: terminate"]);
    add_middleware(&api.bed, "fail_closed");
    assert_eq!(api.passes("/", &["-d", TEXT]).body, REDACTED.as_bytes());
    api.refuses("/", &api.gzipped(TEXT), 403, "compressed").has(&[("error", "middleware_failed")]);
    api.bed.write("large", TEXT.repeat(10_000));
    api.refuses("/", &["-d@large"], 403, "middleware `keys` cannot read");
}

#[test]
fn fail_open_lets_what_cannot_be_read_pass() {
    let api = Api::new(&["access: read-write"]);
    add_middleware(&api.bed, "fail_open");
    api.bed.write("large", TEXT.repeat(10_000));
    assert_eq!(api.passes("/", &["-d@large"]).body.len(), TEXT.len() * 10_000);
    assert_eq!(api.passes("/", &["-d", TEXT]).body, REDACTED.as_bytes());
}

#[test]
fn a_key_is_redacted_in_a_text_message() {
    let bed = Bed::new();
    declare(&bed, PYTHON, &["protocol: websocket, access: read-write"]);
    add_middleware(&bed, "fail_closed");
    assert_eq!(websocket::say(&bed, "/", &[TEXT]).1, [REDACTED]);
}
