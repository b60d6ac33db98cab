//! Open Policy Agent gives the same answers on the same inputs.

use serde_json::Value;

use super::*;

/// Asks both about what `explain` makes of these words, and returns their common answer.
#[track_caller]
fn compare(bed: &Bed, file: &str, rule: &str, words: &str) -> String {
    let is_last = if words.contains("://") { "input.request" } else { "true" };
    // A reason is too short for the whole input.
    let part = |value: &str| {
        let show = rego(bed, "show.rego", &format!("{rule} contains json.marshal({value}) if {is_last}"));
        Record::parse(&explain(bed, &format!("--rego {show} {words}")).get("reason")).0
    };
    let mut input = part("object.remove(input, [`grant`, `request`])");
    let rest = ["grant", "request"].map(|field| part(&format!("object.filter(input, [`{field}`])")));
    input.as_object_mut().unwrap().extend(rest.iter().flat_map(|part| part.as_object().unwrap().clone()));
    let input = bed.write("input.json", input.to_string());
    let mut opa = Command::new(dev_tools().join("opa/bin/opa"));
    opa.args(["eval", "--strict-builtin-errors", "--format=raw", &format!("data.outgate.{rule}"), "--input"]);
    let theirs = opa.arg(input).arg("--data").arg(bed.project().join(file)).run();
    let theirs: Vec<Value> = serde_json::from_str(&theirs.success().stdout).unwrap();
    let theirs = theirs.iter().map(|message| message.as_str().unwrap()).collect::<Vec<_>>().join("; ");
    assert_eq!(explain(bed, &format!("--rego {file} {words}")).get("reason"), theirs, "{file}: {words}");
    theirs
}

#[test]
fn on_the_examples() {
    let bed = bed(&[
        "host: api.example.com, port: 443",
        "host: wiki.corp.example.com, port: 443",
        "host: '**.example.net', ports: [22, 443], advisor_proposed: true",
        "host: git.example.com, port: 443, protocol: rest, access: full",
        "host: git.example.com, port: 8443, protocol: mcp, rules: [{allow: {method: tools/call}}]",
        "host: git.example.com, port: 22",
    ]);
    let call = |tool: &str| {
        let body =
            serde_json::json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}});
        format!("--data {body} https://git.example.com:8443/")
    };
    let cases = [
        ("private-hosts.rego", PRIVATE, HOST, true),
        ("private-hosts.rego", PRIVATE, "wiki.corp.example.com", false),
        ("private-hosts.rego", PUBLIC, HOST, false),
        ("networks.rego", "10.20.3.4", HOST, true),
        ("networks.rego", "fd00:20::1", HOST, true),
        ("networks.rego", PRIVATE, HOST, false),
        ("approvals.rego", PUBLIC, "paste.example.net:22", true),
        ("approvals.rego", PUBLIC, "a.b.tunnel.example.net", true),
        ("approvals.rego", PUBLIC, "tunnel.example.net", false),
        ("approvals.rego", PUBLIC, "git.example.com:22", false),
        ("requests.rego", PUBLIC, "git.example.com:22", true),
        ("requests.rego", PUBLIC, "--method DELETE https://git.example.com/r", true),
        ("requests.rego", PUBLIC, "https://git.example.com/r", false),
        ("requests.rego", PUBLIC, &call("Delete_repo"), true),
        ("requests.rego", PUBLIC, &call("get_issue"), false),
        ("flags.rego", PUBLIC, "--host-port 22 --host-port 23 api.example.com", true),
        ("flags.rego", PUBLIC, "--host-port 5432 api.example.com", false),
    ];
    for (file, ip, words, is_denied) in cases {
        let rule = if file == "flags.rego" { "deny_flags" } else { "deny" };
        let answer = compare(&bed, example(&bed, file), rule, &format!("--resolves-to {ip} {words}"));
        assert_eq!(!answer.is_empty(), is_denied, "{file}: {words}");
    }
    let shipped =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/guardrails")).unwrap();
    for name in shipped.map(|entry| entry.unwrap().file_name()) {
        assert!(cases.iter().any(|(file, ..)| name == *file), "{name:?} has no case");
    }
}

#[test]
fn on_common_rego() {
    let bed = bed(&["host: api.example.com, port: 443"]);
    let globs = r#"concat("", [substring(json.marshal(glob.match(p, d, v)), 0, 1) | some p in ["*.b", "**.b", "a**", "a?b", "{a,c}*", "[!a]*", "[a-c].*", "a/**/b", "a:*"]
        some d in [[], ["/"], [":", "."], null]; some v in ["a.b", "c.a.b", "a/b", "a/x/b", "a:b:c", "b"]])"#;
    for expression in [
        globs,
        r#"[regex.match(`^\w+\.\D+\b`, input.host), regex.match(`(?i)^API`, input.host), regex.split(`\.`, input.host)]"#,
        r#"[net.cidr_contains(n, input.address.ip) | some n in ["93.184.0.0/16", "10.0.0.0/8", "fd00::/8", "93.184.216.1/24"]]"#,
        r#"sprintf("%s:%d %v %q %.1f", [input.host, input.port, [1, "a"], "x", 2.27])"#,
        r#"[semver.compare("1.10.0", "1.9.0"), semver.is_valid("1.2"), hex.encode("a"), base64url.encode("a?")]"#,
        r#"[object.get(input, ["request", "method"], "none"), split(upper(input.host), "."), strings.any_suffix_match(input.host, [".com"])]"#,
        r#"[1 | every label in split(input.host, ".") { count(label) > 2 }]"#,
        r#"count([path | walk(input.address, [path, _])])"#,
    ] {
        let rules =
            format!("import rego.v1\nvalue := {expression}\ndeny contains json.marshal(value) if true");
        assert_ne!(compare(&bed, rego(&bed, "common.rego", &rules), "deny", HOST), "");
    }
}
