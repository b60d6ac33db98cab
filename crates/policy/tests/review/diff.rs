//! What `Diff` says of particular changes.

use outgate_policy::Kind;

use crate::compare;
use crate::support::*;

/// Each change as a line. Every example must be confirmed.
#[track_caller]
fn changes(old: &str, new: &str) -> Vec<String> {
    let line = |change: outgate_policy::Change| {
        assert!(change.example.as_ref().is_none_or(|example| example.is_confirmed()), "{change:#?}");
        let mark = ['+', '?', '-', '~'][change.kind as usize];
        let place = change.host.or(change.path.map(|path| path.display().to_string())).unwrap_or_default();
        let addresses = Vec::from_iter(change.addresses).join(", ");
        format!("{mark} {place} ({addresses}) {}: {}", change.programs.join(", "), change.what)
    };
    compare(&policy(old), &policy(new)).changes.into_iter().map(line).collect()
}

fn api(keys: &str) -> String {
    endpoint(&format!("host: api.example.com, port: 443, {keys}"))
}

/// The new one is wider in just this way, and the old one is narrower in the same.
#[track_caller]
fn widens(old: &str, new: &str, what: &str) {
    let (forth, back) = (changes(old, new), changes(new, old));
    assert!(matches!(&forth[..], [one] if one.starts_with('+') && one.contains(what)), "{forth:#?}");
    assert!(matches!(&back[..], [one] if one.starts_with('-') && one.contains(what)), "{back:#?}");
}

#[test]
fn hosts_ports_programs_and_addresses() {
    let cases = [
        ("host: '*.example.com', port: 1", "host: '**.example.com', port: 1", "**.example.com (public)"),
        ("host: 'a*b.example.com', port: 1", "host: 'a*.example.com', port: 1", "a*.example.com (public)"),
        ("host: a.example.com, port: 1", "host: a.example.com, ports: [1, 2]", "(private, public)"),
        ("host: a.example.com, port: 1, advisor_proposed: true", "host: a.example.com, port: 1", "(private)"),
        ("host: a.example.com, port: 1, allowed_ips: [public]", "host: a.example.com, port: 1", "(private)"),
        (
            "port: 1, allowed_ips: [10.0.0.0/24]",
            "port: 1, allowed_ips: [10.0.0.0/23]",
            "(private in 10.0.0.0/23)",
        ),
        ("port: 1, allowed_ips: [0.0.0.0/0]", "port: 1, allowed_ips: [public]", "any host (public)"),
        ("host: a.example.com, port: 1", "host: a.example.com, port: 1, tls: skip", "`tls: skip`"),
    ];
    for (old, new, what) in cases {
        widens(&endpoint(old), &endpoint(new), what);
    }
    let with = |programs| rule("r", "host: a.example.com, port: 1", programs);
    widens(&with("/opt/*/java"), &with("/opt/**/java"), "/opt/**/java");
    widens(&with("/usr/bin/curl"), &with("/**"), "any program");
}

#[test]
fn a_name_in_place_of_a_wildcard_is_new_private_reach() {
    let found =
        changes(&endpoint("host: '*.example.com', port: 1"), &endpoint("host: a.example.com, port: 1"));
    assert_eq!(
        found,
        [
            "+ a.example.com (private) /usr/bin/curl: any traffic",
            "- *.example.com (public) /usr/bin/curl: any traffic"
        ]
    );
}

#[test]
fn requests_and_options() {
    let mcp = |rest: &str| format!("protocol: mcp, rules: [{{allow: {{method: tools/call, {rest}}}}}]");
    let graphql = |fields: &str| {
        format!("protocol: graphql, rules: [{{allow: {{operation_type: query, fields: [{fields}]}}}}]")
    };
    let get = |rest: &str| format!("rules: [{{allow: {{method: GET, {rest}}}}}]");
    let rpc = |method: &str| format!("protocol: json-rpc, rules: [{{allow: {{method: '{method}'}}}}]");
    let cases: [(&str, &str, &str); 16] = [
        (&get("path: /a/*"), &get("path: /a/**"), "GET /a/**"),
        (&get("path: /a, query: {v: '1.*'}"), &get("path: /a, query: {v: '1.**'}"), "GET /a with v=1.**"),
        (
            "access: read-only, deny_rules: [{path: /admin/**}]",
            "access: read-only",
            "deny rule `any method on /admin/**`",
        ),
        ("access: read-only", "access: read-only, enforcement: audit", "audit"),
        ("protocol: rest, access: full", "", "no request rules"),
        ("access: read-only", "access: read-only, allow_encoded_slash: true", "encoded slash"),
        ("protocol: rest, access: full, path: /a/**", "protocol: rest, access: full", "any method on /**"),
        ("access: read-only", "access: read-only, request_body_credential_rewrite: true", "secrets filled"),
        ("protocol: websocket, access: read-only", "protocol: websocket, access: full", "text messages"),
        (&graphql("a"), &graphql("a, b"), "GraphQL query of {a, b}"),
        (&graphql("a"), &format!("{}, graphql_max_body_bytes: 70000", graphql("a")), "larger bodies"),
        (&rpc("a"), &rpc("*"), "any call"),
        (&mcp("tool: get"), &mcp("tool: 'get*'"), "tools/call get*"),
        (&mcp("tool: t, arguments: {a.b: /d/*}"), &mcp("tool: t, arguments: {a.b: /d/**}"), "a.b=/d/**"),
        (&format!("{}, mcp: {{versions: [2025-11-25]}}", mcp("tool: t")), &mcp("tool: t"), "MCP revisions"),
        ("protocol: rest, access: full, tls: skip", "protocol: rest, access: full", "rest: any method"),
    ];
    for (old, new, what) in cases {
        let (forth, back) = (changes(&api(old), &api(new)), changes(&api(new), &api(old)));
        assert!(
            forth.iter().all(|it| it.starts_with('+')) && forth.iter().any(|it| it.contains(what)),
            "{new}: {forth:#?}"
        );
        assert!(
            back.iter().all(|it| it.starts_with('-')) && back.iter().any(|it| it.contains(what)),
            "{old}: {back:#?}"
        );
    }
}

#[test]
fn middleware_counts_only_where_it_selects() {
    let with = |keys: &str| {
        format!("{}network_middlewares:\n  m: {{middleware: openshell/regex, {keys}}}\n", api(""))
    };
    let redacting = with("endpoints: {include: ['*.example.com']}");
    widens(
        &redacting,
        &with("endpoints: {include: ['**'], exclude: [api.example.com]}"),
        "no middleware redacts",
    );
    widens(&redacting, &with("on_error: fail_open, endpoints: {include: ['**']}"), "cannot read");
    assert_eq!(changes(&redacting, &with("endpoints: {include: ['**']}")), [""; 0]);
}

#[test]
fn other_spellings_are_no_change() {
    let rules = "rules: [{allow: {method: get, path: '**'}}, {allow: {method: OPTIONS, path: /**}}]";
    let split = "rules: [{allow: {method: GET, path: '/{a,b}'}}]}\n      - {host: API.example.com., port: 443, rules: [{allow: {method: GET, path: /c}}]";
    let cases = [
        (api("access: read-only"), api(rules)),
        (api(split), api("rules: [{allow: {method: GET, path: '/[a-c]'}}]")),
        (api("allowed_ips: [10.0.0.0/8]"), api("allowed_ips: [10.0.0.0/9, 10.128.0.0/9]")),
        (api("allowed_ips: [public]"), api("allowed_ips: [0.0.0.0/0, '::/0']")),
        (api("allowed_ips: [public]"), api("advisor_proposed: true")),
        (api(""), api("protocol: tcp")),
    ];
    for (old, new) in cases {
        let diff = compare(&policy(&old), &policy(&new));
        assert!(diff.changes.is_empty() && diff.is_complete, "{new}{:#?}", diff.changes);
    }
}

#[test]
fn removing_a_rule_can_widen() {
    let second = |keys: &str, program: &str| {
        format!(
            "{}  s: {{endpoints: [{{host: api.example.com, port: 443, {keys}}}], binaries: [{program}]}}\n",
            api("")
        )
    };
    let found = changes(&second("access: read-only", "/usr/bin/node"), &api(""));
    assert_eq!(found.len(), 2, "{found:#?}");
    assert!(
        found[0].starts_with('+') && found[0].contains("/usr/bin/node together with /usr/bin/curl"),
        "{found:#?}"
    );
    widens(&second("access: read-only", CURL), &api(""), "no request rules");
}

#[test]
fn what_cannot_be_proved_is_not_called_no_wider() {
    let denying = |glob: &str| {
        let deny = format!("deny_rules: [{{method: tools/call, tool: t, arguments: {{p: '{glob}'}}}}]");
        policy(&api(&format!("protocol: mcp, rules: [{{allow: {{method: tools/call, tool: t}}}}], {deny}")))
    };
    let diff = compare(&denying("/a/*"), &denying("/*"));
    assert!(!diff.is_no_wider() && diff.changes.iter().any(|change| change.kind == Kind::MayBeWider));
    let open = policy(&api("protocol: mcp, rules: [{allow: {method: tools/call, tool: t}}]"));
    assert!(compare(&open, &denying("/a/*")).is_no_wider());

    // This glob needs more states than are ever built.
    let huge = |end| {
        policy(&api(&format!("rules: [{{allow: {{method: GET, path: '/*a{}{end}'}}}}]", "?".repeat(20))))
    };
    assert!(!compare(&huge("b"), &huge("c")).is_no_wider());
}

#[test]
fn files() {
    let files = |keys: &str| format!("version: 1\nfilesystem_policy: {{{keys}}}\n");
    let cases = [
        ("read_only: [/opt/a]", "read_only: [/opt]", "/opt () : reading"),
        ("read_only: [/opt]", "read_write: [/opt]", "/opt () : writing"),
        ("read_write: [/opt], read_only: [/opt/a]", "read_write: [/opt]", "/opt/a () : writing"),
        ("read_only: [/home]", "read_only: [/home, ~/.ssh]", ".ssh () : reading"),
        ("include_workdir: true, read_only: [/srv/project/ci]", "include_workdir: true", "ci () : writing"),
        ("include_workdir: false", "include_workdir: true", "working directory"),
    ];
    for (old, new, what) in cases {
        widens(&files(old), &files(new), what);
    }
    let same = files("read_only: [/opt/a/, /usr/share, /opt], read_write: [/tmp]");
    assert_eq!(changes(&files("read_only: [/opt]"), &same), [""; 0]);
    assert_eq!(
        changes("version: 1", "version: 1\nprocess: {run_as_user: 7}"),
        ["~  () : `run_as_user` is 7, and was sandbox"]
    );
}
