use outgate_policy::*;

use crate::support::*;

#[test]
fn each_host_has_one_spelling() {
    for (text, canonical) in [
        ("API.Example.COM.", "api.example.com"),
        ("_sip._tcp.example.com", "_sip._tcp.example.com"),
        ("Bücher.example", "xn--bcher-kva.example"),
        ("a。example。", "a.example"),
        ("1.2.3.4.example", "1.2.3.4.example"),
        ("0xg", "0xg"),
    ] {
        assert!(matches!(text.parse(), Ok(Host::Name(name)) if name.as_str() == canonical), "{text}");
    }
    for text in [
        "2130706433",
        "0x7f.1",
        "0X7F000001",
        "0177.0.0.01",
        "127.1",
        "127.0.1",
        "127.0.0.1.",
        "１２７.０.０.１",
        "[::ffff:7f00:1]",
    ] {
        assert_eq!(text.parse(), Ok(Host::Ip(ip("127.0.0.1"))), "{text}");
    }
    assert_eq!("10.1.258".parse(), Ok(Host::Ip(ip("10.1.1.2"))));
    assert_eq!("FD00::5".parse(), Ok(Host::Ip(ip("fd00::5"))));
}

#[test]
fn malformed_hosts_are_refused() {
    use HostError::*;
    for (text, error) in [
        ("", Empty),
        (".", Empty),
        ("a..b", EmptyLabel),
        ("a.b..", EmptyLabel),
        ("127.0.0.1 x", Character(' ')),
        ("a\0.example", Character('\0')),
        ("a@b.example", Character('@')),
        ("*.example.com", Character('*')),
        ("＊.example.com", Character('*')),
        ("256.0.0.1", Address),
        ("1.2.3.256", Address),
        ("1.2.3.4.5", Address),
        ("08.1.1.1", Address),
        ("4294967296", Address),
        ("name.1", Address),
        ("fe80::1%eth0", Address),
        ("[10.0.0.1]", Address),
        (&"a".repeat(64), TooLong),
        (&"a.".repeat(128), TooLong),
        (&"ü".repeat(100_000), TooLong),
    ] {
        assert_eq!(text.parse::<Host>(), Err(error), "{text}");
    }
}

#[test]
fn destinations() {
    for (text, default, expected) in [
        ("Example.com:8443", None, Ok("example.com:8443")),
        ("example.com", Some(443), Ok("example.com:443")),
        ("[fd00::5]:22", None, Ok("[fd00::5]:22")),
        ("[fd00::5]", Some(443), Ok("[fd00::5]:443")),
        ("fd00::5:22", Some(443), Ok("[fd00::5:22]:443")),
        ("example.com", None, Err(HostError::MissingPort)),
        ("example.com:", Some(443), Err(HostError::Port)),
        ("example.com:0", None, Err(HostError::Port)),
        ("example.com:65536", None, Err(HostError::Port)),
        ("https://example.com", Some(443), Err(HostError::Url)),
    ] {
        assert_eq!(
            Destination::parse(text, default).map(|to| to.to_string()),
            expected.map(String::from),
            "{text}"
        );
    }
}

#[test]
fn wildcards_match_label_by_label() {
    for (pattern, matches, misses) in [
        (
            "*.example.com",
            &["a.example.com"][..],
            &["example.com", "a.b.example.com", "aexample.com", "a.example.com.evil.test"][..],
        ),
        ("**.Example.com.", &["a.example.com", "a.b.example.com"], &["example.com", "a.badexample.com"]),
        ("*-api.example.com", &["eu-api.example.com"], &["api.example.com", "a.eu-api.example.com"]),
        (
            "ab*b*ba.example.com",
            &["abbba.example.com", "ab1b2ba.example.com"],
            &["aba.example.com", "abba.example.com"],
        ),
        (
            "s3.*.example.com",
            &["s3.eu.example.com"],
            &["s3.example.com", "s3.a.b.example.com", "s4.eu.example.com"],
        ),
        ("*.bücher.example", &["a.xn--bcher-kva.example"], &["a.bucher.example"]),
        ("8.8.8.*", &["8.8.8.example"], &["8.8.8.8"]),
        ("*.*.*.*", &["a.b.c.d"], &["8.8.8.8"]),
    ] {
        let policy = policy(&endpoint(&format!("host: '{pattern}', port: 443")));
        for host in matches.iter().chain(misses) {
            assert_eq!(policy.permit(&to(host), None).is_ok(), matches.contains(host), "{pattern} {host}");
        }
    }
}

#[test]
fn malformed_and_broad_wildcards_are_errors() {
    for pattern in [
        "*",
        "**",
        "*.com",
        "**.com",
        "*.com.",
        "a**.example.com",
        "a.**.example.com",
        "a.b*.example.com",
        "ü*.example.com",
        "*.{a,b}.com",
    ] {
        assert!(load(endpoint(&format!("host: '{pattern}', port: 443"))).policy.is_none(), "{pattern}");
        assert!(load_all(&["version: 1"], &[pattern]).policy.is_none(), "{pattern}");
    }
}
