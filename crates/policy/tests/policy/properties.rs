//! Seeded property tests. The reference shares no code with the crate: it reads the trust table off
//! lists in which each address and range is labelled.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;
use outgate_policy::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::addresses::FORBIDDEN;
use crate::format::EVERYTHING;
use crate::support::*;

const HOSTS: &[&str] =
    &["a.x.test", "b.x.test", "ab.x.test", "a.b.x.test", "x.test", "a.y.test", "10.0.0.1", "8.8.8.8"];
const PATTERNS: &[&str] = &[
    "a.x.test",
    "A.B.x.test.",
    "10.0.0.1",
    "8.8.8.8",
    "*.x.test",
    "**.x.test",
    "a*.x.test",
    "a.*.test",
    "*.*.*.*",
    "",
];
const PROGRAMS: &[&str] = &["/usr/bin/curl", "/usr/bin/git", "/opt/a/run", "/opt/a/b/run"];
const BINARIES: &[&str] = &["/usr/bin/curl", "/usr/bin/g*", "/opt/*/run", "/opt/**", "/**"];
const ADDRESSES: &[(&str, &str)] = &[
    ("8.8.8.8", "public"),
    ("11.0.0.1", "public"),
    ("2600::1", "public"),
    ("10.0.0.1", "private"),
    ("10.9.0.1", "private"),
    ("fd00::1", "private"),
    ("127.0.0.1", "forbidden"),
    ("fd00:ec2::1", "forbidden"),
];
/// Each with whether it is wholly private.
const RANGES: &[(&str, bool)] = &[
    ("public", false),
    ("0.0.0.0/0", false),
    ("10.0.0.0/7", false),
    ("8.8.8.8/32", false),
    ("10.0.0.0/8", true),
    ("10.0.0.0/24", true),
    ("fc00::/7", true),
];

#[derive(Clone, Debug)]
struct Endpoint {
    host: &'static str,
    ports: Vec<u16>,
    ranges: Vec<(&'static str, bool)>,
    proposed: bool,
    inspected: bool,
}

#[derive(Clone, Debug)]
struct Rule {
    key: &'static str,
    endpoints: Vec<Endpoint>,
    binaries: Vec<&'static str>,
}

fn rules() -> impl Strategy<Value = Vec<Rule>> {
    let ranges = prop_oneof![Just(Vec::new()), vec(select(RANGES), 1..3)];
    let endpoint = (select(PATTERNS), vec(1..3u16, 1..3), ranges, any::<bool>(), prop::bool::weighted(0.05))
        .prop_map(|(host, ports, ranges, proposed, inspected)| Endpoint {
            host,
            ports,
            ranges,
            proposed,
            inspected,
        })
        .prop_filter("needs a host or ranges", |endpoint| {
            !endpoint.host.is_empty() || !endpoint.ranges.is_empty()
        });
    let rule = (select(&["a", "b", "c"][..]), vec(endpoint, 1..4), vec(select(BINARIES), 0..3));
    vec(rule.prop_map(|(key, endpoints, binaries)| Rule { key, endpoints, binaries }), 1..5)
}

/// One file for each rule, so that keys can repeat.
fn yaml(Rule { key, endpoints, binaries }: &Rule) -> String {
    let endpoints = endpoints.iter().map(|Endpoint { host, ports, ranges, proposed, inspected }| {
        let ranges: Vec<_> = ranges.iter().map(|(range, _)| range).collect();
        let access = if *inspected { "read-only" } else { "full" };
        format!("host: {host:?}, ports: {ports:?}, allowed_ips: {ranges:?}, advisor_proposed: {proposed}, access: {access}")
    });
    rule(key, &endpoints.collect::<Vec<_>>().join("}\n      - {"), &binaries.join(", "))
}

/// Plain backtracking: `*` stops at the separator and `**` does not.
fn glob(pattern: &str, text: &str, separator: char) -> bool {
    match (pattern.strip_prefix("**"), pattern.strip_prefix('*')) {
        (Some(rest), _) => (0..=text.len()).any(|n| glob(rest, &text[n..], separator)),
        (_, Some(rest)) => {
            (0..=text.find(separator).unwrap_or(text.len())).any(|n| glob(rest, &text[n..], separator))
        }
        _ if pattern.is_empty() || text.is_empty() => pattern == text,
        _ => pattern[..1] == text[..1] && glob(&pattern[1..], &text[1..], separator),
    }
}

fn admits(endpoint: &Endpoint, address: &str, class: &str) -> bool {
    let listed = |&(range, wholly_private): &(&str, bool)| match range {
        "public" => class == "public",
        _ => range.parse::<IpNet>().unwrap().contains(&ip(address)) && (class == "public" || wholly_private),
    };
    match class {
        "forbidden" => false,
        _ if !endpoint.ranges.is_empty() => endpoint.ranges.iter().any(listed),
        "private" => !endpoint.proposed && !endpoint.host.contains('*'),
        _ => true,
    }
}

/// `None` if the name may not be looked up, else each admitted address with its rule.
fn reference(rules: &[Rule], programs: &[&str], host: &str, port: u16) -> Option<Vec<(IpAddr, String)>> {
    let is_literal = host.parse::<IpAddr>().is_ok();
    let mut matching = Vec::new();
    for rule in rules.iter().filter(|rule| {
        rule.binaries.iter().any(|binary| programs.iter().any(|program| glob(binary, program, '/')))
    }) {
        for endpoint in rule.endpoints.iter().filter(|endpoint| endpoint.ports.contains(&port)) {
            let pattern = endpoint.host.trim_end_matches('.').to_lowercase();
            if pattern.is_empty() || pattern == host || (!is_literal && glob(&pattern, host, '.')) {
                matching.push((rule.key, endpoint));
            }
        }
    }
    if matching.is_empty() {
        return None;
    }
    let answers = ADDRESSES.iter().filter(|(address, _)| !is_literal || *address == host);
    let admitted = answers.filter_map(|(address, class)| {
        let key = matching
            .iter()
            .filter(|(_, endpoint)| admits(endpoint, address, class))
            .map(|(key, _)| key)
            .min()?;
        Some((ip(address), key.to_string()))
    });
    Some(admitted.collect())
}

fn forbidden_address() -> impl Strategy<Value = IpAddr> {
    let listed: Vec<IpAddr> =
        FORBIDDEN.iter().flat_map(|(_, addresses)| addresses.split(' ')).map(ip).collect();
    let blocks = select(&[(0u32, 8), (0x7f00_0000, 8), (0xa9fe_0000, 16), (0xe000_0000, 4)][..]);
    let drawn = (blocks, any::<u32>(), 0..6usize).prop_map(|((block, length), bits, form)| {
        let v4 = block | bits >> length;
        let wide = u128::from(v4);
        let wrapped = [
            0xffff << 32 | wide,
            wide,
            0x64_ff9b << 96 | wide,
            0x2002 << 112 | wide << 80,
            0x2001_0000_0808_0808 << 64 | u128::from(!v4),
        ];
        wrapped.get(form).map_or(Ipv4Addr::from(v4).into(), |bits| IpAddr::V6((*bits).into()))
    });
    prop_oneof![select(listed), drawn]
}

const FRAGMENTS: &[&[u8]] = &[
    b"",
    b" ",
    b"\n",
    b"\r",
    b"\t",
    b"\0",
    b"\xff",
    b"\x1b",
    "é".as_bytes(),
    "\u{feff}".as_bytes(),
    b"[",
    b"]",
    b"{",
    b"}",
    b": ",
    b"- ",
    b"? ",
    b",",
    b"'",
    b"\"",
    b"\\",
    b"*",
    b"**",
    b"/",
    b".",
    b"~",
    b"&a ",
    b"*a",
    b"!x ",
    b"|\n",
    b"#",
    b"\n---\n",
    b"<<: ",
    b"99999999999999999999",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 512, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_matcher_agrees_with_the_reference(rules in rules(), programs in vec(select(PROGRAMS), 1..3)) {
        let policy = loads(load_all(&rules.iter().map(yaml).collect::<Vec<_>>(), &[]));
        let answers: Vec<IpAddr> = ADDRESSES.iter().map(|(address, _)| ip(address)).collect();
        for (host, port) in HOSTS.iter().flat_map(|host| [(host, 1), (host, 2)]) {
            let actual = policy.permit(&to(&format!("{host}:{port}")), Some(&lineage(&programs))).ok().map(|permit| {
                let vetted = permit.vet(&answers, &[]);
                vetted.iter().flat_map(Vetted::targets).map(|target| (target.address().ip(), target.grant().rule().into())).collect()
            });
            prop_assert_eq!(actual, reference(&rules, &programs, host, port), "{}:{}", host, port);
        }
    }

    #[test]
    fn no_policy_admits_a_forbidden_address(rules in rules(), address in forbidden_address(), length in 0..=128u8) {
        // Beside the random rules stands all that could speak for the address, as far as it loads.
        let range = IpNet::new(address, if address.is_ipv4() { length / 4 } else { length }).unwrap();
        let pinned = Some(endpoint(&format!("port: 1, allowed_ips: [public, '{range}']"))).filter(|file| load(file).policy.is_some());
        let literal = endpoint(&format!("host: '{address}', port: 1"));
        let files: Vec<String> = rules.iter().map(yaml).chain(pinned).chain([literal]).collect();
        let policy = loads(load_all(&files, &["a.x.test:1", "**.x.test:1"]));
        let curl = lineage(&[CURL]);
        for host in HOSTS.iter().map(|host| host.parse().unwrap()).chain([Host::Ip(address)]) {
            prop_assert!(policy.check_server_name(&host, (address, 1).into(), &curl, &[range]).is_err());
            let vetted = policy.permit(&Destination { host, port: 1 }, Some(&curl)).and_then(|permit| permit.vet(&[address, ip("8.8.8.8")], &[range]));
            prop_assert!(vetted.iter().flat_map(Vetted::targets).all(|target| target.address().ip() != address.to_canonical()));
        }
    }

    #[test]
    fn a_mutated_file_loads_or_says_why_not(edits in vec((any::<Index>(), 0..6usize, select(FRAGMENTS)), 1..4)) {
        let mut file = EVERYTHING.as_bytes().to_vec();
        for (place, removed, fragment) in edits {
            let start = place.index(file.len());
            file.splice(start..file.len().min(start + removed), fragment.iter().copied());
        }
        let loaded = load(file);
        prop_assert_eq!(loaded.policy.is_none(), loaded.diagnostics.iter().any(Diagnostic::is_error));
        prop_assert!(!rendered(&loaded).contains(|c: char| c.is_control() && c != '\n'));
    }

    #[test]
    fn a_host_survives_being_written_out(text in "[0-9a-fxXü.:*_ -]{0,10}") {
        if let Ok(host) = text.parse::<Host>() {
            prop_assert_eq!(host.to_string().parse(), Ok(host));
        }
    }
}
