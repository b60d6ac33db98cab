use super::*;

const KEY: &str = "sk-0123456789abcd_-";

fn redacting(on_error: &str, endpoint: &str) -> Policy {
    let middleware = format!(
        "version: 1\nnetwork_middlewares: {{m: {{middleware: openshell/regex, on_error: {on_error}, endpoints: {{include: [{HOST}]}}}}}}"
    );
    loads(load_all(&[files(&[endpoint]), vec![middleware]].concat(), &[]))
}

#[test]
fn keys_leave_bodies_and_messages() {
    let policy = redacting("fail_closed", "access: full");
    let socket = upgrade("/").judge(&policy).unwrap();
    assert!(socket.inspects_messages());
    for (text, expected) in [
        (format!("{KEY} é sk-short {KEY}more."), Some("[REDACTED] é sk-short [REDACTED].")),
        (KEY[..KEY.len() - 1].into(), None),
    ] {
        let body = post("/", &text).judge(&policy).unwrap().take_body();
        assert_eq!(body.as_deref(), expected.map(str::as_bytes));
        assert_eq!(socket.judge_message(&text).unwrap().redacted.as_deref(), expected);
    }
    assert_eq!(ask("GET /").head(&policy).unwrap().body_limit(), None);
    assert!(socket.judge_message(&"a".repeat(262_145)).is_err());
}

#[test]
fn on_error_decides_about_a_body_that_cannot_be_read() {
    let large = || post("/", "a".repeat(262_145));
    let unreadable = || {
        [
            post("/", KEY).header("content-encoding", "gzip"),
            post("/", 0).body([0xff]),
            large().header("content-length", "262145"),
        ]
    };
    for ask in unreadable().into_iter().chain([large()]) {
        assert_eq!(
            ask.judge(&redacting("fail_closed", "access: full")).unwrap_err().code(),
            "middleware_failed"
        );
    }
    check(&redacting("fail_open", "access: full"), unreadable().map(|ask| (ask, Pass)));
}

#[test]
fn rules_judge_the_redacted_body_within_the_smaller_limit() {
    let endpoint = "protocol: mcp, mcp: {max_body_bytes: 999999}, rules: [{allow: {method: tools/call, arguments: {k: '\\[*'}}}]";
    let ask = post("/", tool("t", json!({"k": KEY})));
    for (on_error, limit) in [("fail_closed", 262_144), ("fail_open", 999_999)] {
        let policy = redacting(on_error, endpoint);
        assert_eq!(ask.head(&policy).unwrap().body_limit(), Some(limit));
        assert!(ask.judge(&policy).unwrap().take_body().is_some());
    }
}
