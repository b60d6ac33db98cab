//! Servers that send the value back.

use crate::support::*;
use crate::{BEARER, HOST, IP, VALUE, run};

fn mirror() -> (Bed, Running) {
    let bed = Bed::new();
    let server = listening(&mut bed.python_site("mirror_server.py", HOST, IP, 443));
    (bed, server)
}

fn masked() -> String {
    "*".repeat(VALUE.len())
}

#[test]
fn the_value_is_scrubbed_from_bodies_chunks_headers_and_trailers() {
    let (bed, _server) = mirror();
    for version in ["--http1.1", "--http2"] {
        for path in ["body", "chunks", "gzip", "header", "trailer"] {
            let script = format!("{BEARER} {version} --compressed -H TE:trailers -D - https://{HOST}/{path}");
            run(&bed, "", &[], &script).stdout_has(&format!("echo Bearer {}", masked())).allowed();
        }
    }
}

#[test]
fn a_placeholder_of_the_same_length_comes_back_as_it_was_sent() {
    let (bed, _server) = mirror();
    let script = format!("[ \"$({BEARER} https://{HOST}/chunks)\" = \"echo Bearer $TOKEN\" ]");
    run(&bed, ",same-length", &[], &script).allowed();
}

#[test]
fn basic_credentials_come_back_without_the_value() {
    let (bed, _server) = mirror();
    let encoded = bed.script_outside(&format!("printf me:{VALUE} | base64 -w0"));
    let outcome = run(&bed, "", &[], &format!("curl -sS -u \"me:$TOKEN\" https://{HOST}/chunks"));
    assert!(!outcome.stdout_has("echo Basic ").allowed().contains(&encoded[8..20]), "{outcome}");
}

#[test]
fn a_reply_that_is_compressed_unasked_is_withheld() {
    let (bed, _server) = mirror();
    run(&bed, "", &[], &format!("{BEARER} --compressed https://{HOST}/always-gzip"))
        .stdout_has("compressed its reply");
}

#[test]
fn a_redirect_carries_the_value_to_no_other_host() {
    let (bed, _server) = mirror();
    let other = bed.https("93.184.216.34:443");
    bed.dns().set("other.example.com", &["93.184.216.34"]);
    let script = format!("{BEARER} --location-trusted https://{HOST}/redirect");
    run(&bed, "", &["--allow", "other.example.com"], &script).stdout_has("hello from").allowed();
    assert!(other.requests()[0].path.starts_with("/echo?t=Bearer%20****"));
    assert!(crate::last_bearer(&other).starts_with("outgate_"));
}

#[test]
fn the_value_is_scrubbed_from_websocket_messages_also_across_frames() {
    let (bed, _server) = mirror();
    for path in ["/whole", "/halves"] {
        let script = format!("{PYTHON} {} {HOST} {path} $TOKEN 'ends in t' next", bed.program("ws_say.py"));
        assert_eq!(
            run(&bed, ",in=websocket", &[], &script).allowed(),
            format!("{}\nends in t\nnext\n", masked())
        );
    }
}
