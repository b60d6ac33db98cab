use outgate_policy::DenialKind::*;
use outgate_policy::*;

use crate::support::*;

const NAME: &str = "mcp.corp.example";

#[test]
fn the_trust_table() {
    for (keys, public, private) in [
        ("host: mcp.corp.example", None, None),
        ("host: mcp.corp.example, advisor_proposed: false", None, None),
        ("host: '*.corp.example'", None, Some(WildcardToPrivate)),
        ("host: mcp.corp.example, advisor_proposed: true", None, Some(ProposedToPrivate)),
        ("host: mcp.corp.example, allowed_ips: [public]", None, Some(PublicOnly)),
        (
            "host: mcp.corp.example, allowed_ips: [10.9.0.0/16]",
            Some(OutsideAllowedIps),
            Some(OutsideAllowedIps),
        ),
        ("host: '*.corp.example', allowed_ips: [10.0.0.0/16]", Some(OutsideAllowedIps), None),
        (
            "host: mcp.corp.example, advisor_proposed: true, allowed_ips: [10.0.1.42]",
            Some(OutsideAllowedIps),
            None,
        ),
        ("allowed_ips: [10.0.0.0/16]", Some(OutsideAllowedIps), None),
        ("allowed_ips: [public, 10.0.0.0/16]", None, None),
    ] {
        let policy = policy(&endpoint(&format!("{keys}, port: 443")));
        assert_eq!(refusal(connect(&policy, NAME, "8.8.8.8")), public, "{keys}");
        assert_eq!(refusal(connect(&policy, NAME, "10.0.1.42")), private, "{keys}");
        assert_eq!(refusal(connect(&policy, NAME, "127.0.0.1")), Some(Forbidden), "{keys}");
    }
}

#[test]
fn literals() {
    let declared = policy(&endpoint("host: 192.168.50.5, port: 443"));
    let vetted = connect(&declared, "0xc0a83205", "8.8.8.8").unwrap();
    assert_eq!(vetted.targets()[0].address().to_string(), "192.168.50.5:443");
    assert_eq!(refusal(connect(&declared, "192.168.50.6", "192.168.50.6")), Some(UnknownHost));
    let mapped = Destination { host: Host::Ip(ip("::ffff:192.168.50.5")), port: 443 };
    assert_eq!(declared.permit(&mapped, None).unwrap().destination(), &to("192.168.50.5"));

    let proposed = policy(&endpoint("host: 192.168.50.5, port: 443, advisor_proposed: true"));
    assert_eq!(refusal(connect(&proposed, "192.168.50.5", "192.168.50.5")), Some(ProposedToPrivate));
    let hostless = policy(&endpoint("port: 443, allowed_ips: [192.168.50.0/24]"));
    assert!(connect(&hostless, "192.168.50.5", "192.168.50.5").is_ok());
    assert_eq!(refusal(connect(&hostless, "192.168.51.5", "192.168.50.5")), Some(OutsideAllowedIps));
}

#[test]
fn a_forbidden_literal_is_refused_before_any_rule() {
    for file in ["version: 1".into(), endpoint("host: 169.254.77.7, port: 443")] {
        let denial = policy(&file).permit(&to("169.254.77.7"), Some(&lineage(&[CURL]))).unwrap_err();
        assert_eq!((denial.kind(), denial.engine()), (&Forbidden, Engine::Ssrf));
        assert_eq!(denial.address(), Some((ip("169.254.77.7"), Class::Forbidden("link-local"))));
    }
}

#[test]
fn trust_does_not_leak_between_files_that_share_a_key() {
    let proposed = endpoint("host: mcp.corp.example, port: 443, advisor_proposed: true");
    for declared in [
        rule("r", "host: mcp.corp.example, port: 443", "/usr/bin/git"),
        rule("r", "host: mcp.corp.example, port: 443", ""),
        endpoint("host: mcp.corp.example, port: 8443"),
        endpoint("host: other.corp.example, port: 443"),
        endpoint("host: 10.0.1.42, port: 443"),
        endpoint("host: '*.corp.example', port: 443"),
    ] {
        for files in [[&proposed, &declared], [&declared, &proposed]] {
            let policy = loads(load_all(&files, &[]));
            assert_eq!(refusal(connect(&policy, NAME, "10.0.1.42")), Some(ProposedToPrivate), "{declared}");
        }
    }
}

#[test]
fn each_answer_is_judged_alone_and_credited_to_the_first_grant_that_admits_it() {
    let files = [
        rule("z", "host: mcp.corp.example, port: 443", CURL),
        rule("a", "host: mcp.corp.example, port: 443, advisor_proposed: true", CURL),
    ];
    let permit = loads(load_all(&files, &[])).permit(&to(NAME), Some(&lineage(&[CURL]))).unwrap();
    assert_eq!(permit.grants().map(Grant::rule).collect::<Vec<_>>(), ["a", "z"]);

    let vetted =
        permit.vet(&["::1", "10.0.1.42", "8.8.8.8", "::ffff:10.0.1.42", "::1"].map(ip), &[]).unwrap();
    let targets = vetted.targets().iter().map(|target| {
        let grant = target.grant();
        format!(
            "{} {} {} {}",
            target.address(),
            target.class().as_str(),
            grant.origin().as_str(),
            grant.source()
        )
    });
    assert_eq!(
        targets.collect::<Vec<_>>(),
        ["10.0.1.42:443 private declared 0.yaml:5", "8.8.8.8:443 public proposed 1.yaml:5"]
    );
    assert_eq!(vetted.dropped(), [(ip("::1"), Class::Forbidden("loopback"))]);
    assert_eq!(refusal(permit.vet(&[], &[])), Some(NoAddress));
}

#[test]
fn allow_declares_a_host_for_every_program() {
    let policy = loads(load_all(&["version: 1"], &[NAME, "*.cdn.example:8443", "[fd00::5]:22"]));
    let changed = [Executable { path: "/project/a.out".into(), integrity: Integrity::Changed }];
    let vetted = policy.permit(&to(NAME), Some(&changed)).unwrap().vet(&[ip("10.0.1.42")], &[]).unwrap();
    let grant = vetted.targets()[0].grant();
    assert_eq!((grant.rule(), grant.source(), grant.binaries()), ("--allow", "--allow", vec!["/**".into()]));
    assert_eq!(refusal(connect(&policy, "a.cdn.example:8443", "10.0.1.42")), Some(WildcardToPrivate));
    assert!(connect(&policy, "[fd00::5]:22", "fd00::5").is_ok());
    assert_eq!((policy.rule_count(), policy.endpoint_count()), (3, 3));
}

#[test]
fn a_server_name_needs_a_grant_that_admits_the_dialled_address() {
    let files = [
        endpoint("host: mcp.corp.example, port: 443"),
        endpoint("host: '*.corp.example', port: 443"),
        endpoint("host: 10.0.1.43, port: 443"),
        endpoint("host: rest.example, port: 443, protocol: rest, access: full"),
        rule("git", "host: git.example, port: 443", "/usr/bin/git"),
    ];
    let policy = loads(load_all(&files, &[]));
    for (name, dialled, expected) in [
        (NAME, "10.0.1.42:443", None),
        (NAME, "[::ffff:10.0.1.42]:443", None),
        (NAME, "10.0.1.42:8443", Some(Fronting)),
        ("wiki.corp.example", "8.8.8.8:443", None),
        ("wiki.corp.example", "10.0.1.42:443", Some(Fronting)),
        ("unknown.example", "8.8.8.8:443", Some(Fronting)),
        ("git.example", "8.8.8.8:443", Some(Fronting)),
        ("10.0.1.43", "10.0.1.43:443", None),
        ("10.0.1.43", "10.0.1.42:443", Some(Fronting)),
        ("rest.example", "8.8.8.8:443", Some(Fronting)),
    ] {
        let outcome = policy.check_server_name(
            &name.parse().unwrap(),
            dialled.parse().unwrap(),
            &lineage(&[CURL]),
            &[],
        );
        assert_eq!(refusal(outcome), expected, "{name} at {dialled}");
    }
}

#[test]
fn only_exact_declared_names_of_working_rules_are_declared() {
    let Ok(Host::Name(name)) = NAME.parse() else { panic!("not a name") };
    for (keys, binaries, declared) in [
        ("host: MCP.corp.example.", CURL, true),
        ("host: mcp.corp.example, advisor_proposed: true", CURL, false),
        ("host: '*.corp.example'", CURL, false),
        ("allowed_ips: [public]", CURL, false),
        ("host: mcp.corp.example", "", false),
        ("host: mcp.corp.example", "/usr/bin/npm", false),
    ] {
        assert_eq!(
            policy(&rule("r", &format!("{keys}, port: 1"), binaries)).declares(&name),
            declared,
            "{keys} {binaries}"
        );
    }
}

#[test]
fn an_openshell_export_loads_as_proposed_until_its_header_is_gone() {
    let body = rule("mcp", "host: mcp.corp.example, port: 443, advisor_proposed: false", CURL);
    for newline in ["\n", "\r\n"] {
        let loaded =
            load(format!("Version:  3\nHash:     0fa1\nError:    é: b\n---\n{body}").replace('\n', newline));
        assert!(loaded.diagnostics[0].fix().contains("delete the header"));
        let denial = connect(&loads(loaded), NAME, "10.0.1.42").unwrap_err();
        assert_eq!((denial.kind(), denial.grant().unwrap().source()), (&ProposedToPrivate, "0.yaml:9"));
    }
    assert!(load(format!("Version: 3\n---\n{body}")).policy.is_none());
    assert!(connect(&policy(&format!("---\n{body}")), NAME, "10.0.1.42").is_ok());
}
