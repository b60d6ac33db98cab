//! Each version of HTTP from the client, to each version at the server, with TLS and without.

use super::*;

#[test]
fn curl_reaches_every_server() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    let sum = bed.script_outside("head -c 3000000 /dev/urandom | tee large | sha256sum")[..64].to_owned();
    for mix in Mix::all() {
        let version = if mix.server() == 2 { "2.0" } else { "1.1" };
        for (flag, method) in [("-G", "GET"), ("-dsmall", "POST")] {
            let outcome =
                curl(&bed, &[], &format!("{flag} -b a=1 -w \\n%{{http_version}} {}", mix.curl("/hello")));
            let seen = outcome.allowed();
            assert!(seen.starts_with(&format!("{method} HTTP/{version} {HOST}")), "{outcome}");
            assert!(seen.contains(&format!(" a=1\n{}", mix.client)), "{outcome}");
        }
        let first = if (mix.client, mix.port) == (1, 82) {
            format!("-o first {} --next ", mix.curl("/hello"))
        } else {
            String::new()
        };
        let outcome = curl(&bed, &[], &format!("{first}-H Expect: -T large {}", mix.curl("/sum")));
        assert_eq!(outcome.allowed(), sum, "{outcome}");
    }
}

#[test]
fn bodies_stream_both_ways_at_once() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    for mix in Mix::streaming() {
        let mut client = mix.node(&bed, "POST", "/echo").start();
        for line in ["one", "two"] {
            client.send_line(line);
            assert_eq!(client.read_line(), line, "{mix:?}");
        }
        assert_eq!(client.finish().allowed(), "one\ntwo\n200 undefined\n", "{mix:?}");
    }
}

#[test]
fn trailers_pass_both_ways() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    let sum = bed.script_outside("echo body | sha256sum")[..64].to_owned();
    for mix in Mix::streaming() {
        let mut client = mix.node(&bed, "POST", "/sum").start();
        client.send_line("body");
        assert_eq!(client.finish().allowed(), format!("{sum}200 trailer\n"), "{mix:?}");
    }
}

#[test]
fn split_cookies_are_joined_and_a_host_beside_the_authority_is_checked() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    let send = |headers| Mix { client: 2, port: 443 }.node(&bed, "POST", "/hello").arg(headers).run();
    send(r#"{"cookie": ["a=1", "b=2"]}"#).stdout_has(" a=1; b=2200");
    send(r#"{":authority": "other.example.com"}"#).stdout_has("request_authority_mismatch");
    send(r#"{":authority": "api.example.com", "host": "other.example.com"}"#)
        .stdout_has("request_authority_mismatch");
}

#[test]
fn the_server_accepts_or_declines_an_expectation() {
    let bed = bed(EVERYTHING);
    let _site = site(&bed);
    let sum = bed.script_outside("head -c 3000000 /dev/urandom | tee large | sha256sum")[..64].to_owned();
    // curl would wait for longer than a test may take.
    let upload = "-H Expect:100-continue --expect100-timeout 100 -T large -w :%{http_code}:%{size_upload}:";
    for mix in Mix::streaming().filter(|mix| mix.client == 1) {
        let accepted = curl(&bed, &[], &format!("{upload} {}", mix.curl("/sum")));
        assert_eq!(accepted.allowed(), format!("{sum}:200:3000000:"), "{mix:?}");
        if mix.server() == 1 {
            let declined =
                curl(&bed, &[], &format!("{upload} {} --next {}", mix.curl("/decline"), mix.curl("/hello")));
            assert!(declined.allowed().starts_with("declined:413:0:GET HTTP/1.1"), "{declined}");
        }
    }
}
