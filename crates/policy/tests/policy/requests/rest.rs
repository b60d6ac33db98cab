use super::*;

fn lines<const N: usize>(endpoint: &str, cases: [(&str, Outcome); N]) {
    check(&with(&[endpoint]), cases.map(|(line, expected)| (ask(line), expected)));
}

#[test]
fn access_levels() {
    let methods = ["GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", "PROPFIND"];
    for (access, count) in [("read-only", 3), ("read-write", 6), ("full", 8)] {
        let policy = with(&[&format!("protocol: rest, access: {access}")]);
        let case = |(n, method)| (ask(&format!("{method} /a")), if n < count { Pass } else { Denied });
        check(&policy, methods.into_iter().enumerate().map(case));
    }
}

#[test]
fn a_body_streams_and_grpc_methods_are_paths() {
    let policy = with(&["rules: [{allow: {method: POST, path: /pkg.Echo/Say}}, {allow: {method: POST}}]"]);
    let grpc =
        |path| post(path, "\0").header("content-type", "application/grpc").header("content-encoding", "gzip");
    assert_eq!(grpc("/pkg.Echo/Say").head(&policy).unwrap().body_limit(), None);
    assert!(grpc("/pkg.Echo/Drop").head(&policy).is_err());
}

#[test]
fn deny_rules_are_not_dodged() {
    lines(
        "protocol: rest, access: full, allow_encoded_slash: true, deny_rules: [{method: GET, path: /keys}, {path: /admin/**},
         {method: DELETE}, {path: /dir/}, {path: /café}, {path: '/repos/*/hooks'}]",
        [
            ("GET /keys", Denied),
            ("HEAD /keys", Denied),
            ("get /keys", Denied),
            ("GET /keys/", Denied),
            ("GET /keys/.", Denied),
            ("GET /keys%2f", Denied),
            ("GET //x/../%6beys;a?b", Denied),
            ("PUT /keys", Pass),
            ("GET /keys/1", Pass),
            ("PUT /admin/", Denied),
            ("PUT /admin%2f%2Fusers", Denied),
            ("DELETE /anything", Denied),
            ("GET /dir", Denied),
            ("GET /dir/", Denied),
            ("GET /caf%C3%A9", Denied),
            ("GET /repos/a%2Fb/hooks/", Denied),
        ],
    );
}

#[test]
fn queries() {
    lines(
        "rules: [{allow: {method: GET, path: /s, query: {tag: {any: ['a *', b]}}}}], deny_rules: [{query: {force: 'true'}}]",
        [
            ("GET /s?tag=b", Pass),
            ("GET /s?t%61g=a+1&tag=%62&other=x", Pass),
            ("GET /s", Denied),
            ("GET /s?tag", Denied),
            ("GET /s?tag=b&tag=c", Denied),
            ("GET /s?tag=b&x=1;tag=c", Denied),
            ("GET /s?x=1;tag=b", Denied),
            ("GET /s?tag=b&force=no", Pass),
            ("GET /s?tag=b&force=no&force=tru%65", Denied),
            ("GET /s?tag=b&force=true;x", Denied),
        ],
    );
}

#[test]
fn overrides_are_refused_even_under_audit() {
    let overriding = || {
        ["X-HTTP-Method-Override", "X-HTTP-Method", "X_Method_Override"]
            .map(|name| ask("POST /a").header(name, "DELETE"))
            .into_iter()
            .chain([ask("POST /a?_method=DELETE")])
    };
    let audit = with(&["access: read-write, enforcement: audit"]);
    check(&audit, overriding().map(|ask| (ask, Denied)));
    check(
        &with(&["protocol: rest, access: full, deny_rules: [{method: DELETE}]"]),
        overriding().map(|ask| (ask, Denied)),
    );
    check(&with(&["protocol: rest, access: full"]), overriding().map(|ask| (ask, Pass)));
    check(&audit, [(ask("GET /a").header("x-original-url", "/admin"), Denied), (ask("DELETE /a"), Audited)]);
}

#[test]
fn credentials_come_from_the_endpoint_that_covers_the_request() {
    let policy = with(&[
        "protocol: rest, access: full, websocket_credential_rewrite: true",
        "protocol: rest, access: full, path: /s3/**, credential_signing: 'sigv4:no_body', signing_service: s3",
        &format!(
            "protocol: rest, access: full, path: /s3/deep/**, request_body_credential_rewrite: true, {PROPOSED}"
        ),
    ]);
    let of = |line| ask(line).judge(&policy).unwrap().credentials().clone();
    let signing = Some(Signing { service: "s3".into(), region: None, payload: Payload::Unsigned });
    assert_eq!(of("GET /a"), Credentials { in_websocket: true, ..Credentials::default() });
    assert_eq!(of("GET /s3/deep/a"), Credentials { signing, ..Credentials::default() });

    let policy =
        with(&["access: read-only", "credential_signing: sigv4, signing_service: sts, signing_region: r1"]);
    let signing = Signing { service: "sts".into(), region: Some("r1".into()), payload: Payload::Auto };
    assert_eq!(ask("GET /").judge(&policy).unwrap().credentials().signing, Some(signing));
    check(&policy, [(ask("POST /"), Denied)]);
}
