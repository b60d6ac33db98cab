//! `Policy::decide`, which serves a caller that does not read requests.

use outgate_policy::*;

use crate::support::*;

#[test]
fn decide_denies_what_needs_inspection_and_loading_says_so() {
    let middleware = "version: 1\nnetwork_middlewares: {m: {middleware: openshell/regex, endpoints: {include: [b.example]}}}";
    let files = [endpoint("host: a.example, port: 443, access: read-only"), middleware.into()];
    let loaded = load_all(&files, &["a.example", "b.example"]);
    assert!(loaded.diagnostics[0].message().starts_with("1 endpoint needs request inspection"));
    let policy = loads(loaded);
    for host in ["a.example", "b.example"] {
        assert_eq!(refusal(connect(&policy, host, "8.8.8.8")), Some(DenialKind::NeedsInspection));
    }
}
