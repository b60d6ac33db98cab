//! Randomised tests of filtering an event stream.

use std::sync::LazyLock;

use hyper::HeaderMap;
use outgate_policy::{Destination, Executable, Head, Integrity};
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::properties::{mutated, policy};

const STREAM: &str = ": hello\n\nid: 7\ndata: {\"id\":1,\"result\":\ndata: {\"tools\":[{\"name\":\"read\"},{\"name\":\"wipe\"}]}}\n\n";
const FRAGMENTS: &[&[u8]] = &[b"\n", b"\r", b"\r\n", b"\n\n", b"data:", b" ", b"\"", b"]"];

static FILTER: LazyLock<ToolFilter> = LazyLock::new(|| {
    let rules = "[{allow: {method: tools/list}}, {allow: {method: tools/call, tool: read}}]";
    let policy = policy(&format!("host: a.example, port: 443, protocol: mcp, rules: {rules}"));
    let program = [Executable { path: "/client".into(), integrity: Integrity::Fixed }];
    let permit = policy.permit(&Destination::parse("a.example:443", None).unwrap(), Some(&program)).unwrap();
    let head =
        Head { method: "POST", target: "/", headers: &HeaderMap::new(), has_body: true, websocket: false };
    let request = permit.request([10, 0, 0, 1].into(), &[], &head).unwrap();
    request.judge(br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#).unwrap().tool_filter().unwrap()
});

/// What passes while the stream is open, and what passes at its end.
fn filtered(stream: &[u8], size: usize) -> (Vec<u8>, Bytes) {
    let mut list = ToolList::new(FILTER.clone(), true);
    (stream.chunks(size).flat_map(|chunk| list.push(chunk).unwrap()).collect(), list.finish())
}

proptest! {
    #[test]
    fn an_event_is_filtered_and_not_delayed_however_its_lines_end(
        ending in select(&["\n", "\r\n", "\r"][..]),
        size in 1..120usize,
    ) {
        let (early, late) = filtered(STREAM.replace('\n', ending).as_bytes(), size);
        let early = String::from_utf8(early).unwrap().replace("\r\n", "\n").replace('\r', "\n");
        prop_assert_eq!(early, STREAM.replace(r#",{"name":"wipe"}"#, ""));
        prop_assert!(late.is_empty());
    }

    #[test]
    fn the_cuts_in_a_damaged_stream_make_no_difference(
        stream in mutated(vec![STREAM.into(), STREAM.replace('\n', "\r\n").into()], FRAGMENTS),
        size in 1..40usize,
    ) {
        prop_assert_eq!(filtered(&stream, size), filtered(&stream, stream.len()));
    }
}
