//! What `serve` refuses to start with, and what it says when it starts.

use outgate_lab::HOST_ADDRESS;

use crate::*;

#[test]
fn unsafe_or_pointless_flags_are_refused() {
    let bed = bed("");
    bed.write("token", TOKEN);
    bed.write("short", "guessable");
    bed.write("other", "another-token-that-is-long");
    let _taken = bed.listen("127.0.0.1:3128");
    for (flags, words) in [
        ("--listen=0.0.0.0:0", "clients must authenticate"),
        ("--listen=[::]:0", "clients must authenticate"),
        ("--listen=172.30.0.2:0", "clients must authenticate"),
        ("--listen=localhost:3128", "could not listen on 127.0.0.1:3128"),
        ("--client=a", "needs token=FILE"),
        ("--client=a,token=short", "16 characters at least"),
        ("--client=a,token=missing", "is missing"),
        ("--client=a,token=/dev/null", "not a regular file"),
        ("--client=a,token=token --client=b,token=token", "client b shares"),
        ("--client=a,token=token --client=a,token=other", "client a shares"),
        ("--client=a,token=token,secret=KEY", "which no --secret gives"),
        ("--client=a,token=token,policy=policy.yaml", "would have no effect"),
        ("--policy=token", "the policy has errors"),
    ] {
        serve(&bed, flags).run().exits(2).stderr_has(words);
    }
}

#[test]
fn a_rule_for_named_binaries_applies_only_if_they_are_ignored() {
    let bed = bed("");
    let endpoint = format!("host: {HOST}, port: 7");
    bed.policy(&[
        rule("for_curl", CURL, &[&endpoint]),
        rule("for_all", ANY_PROGRAM, &["host: b.example.com, port: 7"]),
    ]);
    for (flags, status, words) in
        [("", 403, "do not apply"), ("--ignore-binaries", 200, "apply to every program")]
    {
        let proxy = Proxy::start(&bed, flags);
        let said = proxy.process.stderr();
        assert!(said.lines().any(|line| line.contains(words) && line.ends_with(": for_curl")), "{said}");
        assert_eq!(proxy.try_tunnel(ECHO, "").0, status);
    }
}

#[test]
fn it_never_dials_itself() {
    let bed = Bed::new();
    bed.write("token", TOKEN);
    bed.dns().set("self.example.com", &[&HOST_ADDRESS.to_string()]);
    bed.dns().set("mapped.example.com", &[&format!("::ffff:{HOST_ADDRESS}")]);
    bed.echo("172.30.0.2:7007");
    let hosts = ["self.example.com", "mapped.example.com", "172.30.0.2"];
    let mut serve =
        bed.outgate(&["serve", "--listen=0.0.0.0:3128", "--admin=0.0.0.0:9090", "--client=a,token=token"]);
    serve.args(hosts.iter().flat_map(|host| [3128, 9090, 7007].map(|port| format!("--allow={host}:{port}"))));
    let proxy = Proxy::of(&bed, &mut serve);
    for host in hosts {
        assert_eq!(proxy.try_tunnel(&format!("{host}:7007"), TOKEN).0, 200, "{host}");
        for port in [3128, 9090] {
            let (status, mut wire) = proxy.try_tunnel(&format!("{host}:{port}"), TOKEN);
            assert!(status == 403 && wire.rest().contains("is outgate itself"), "{host}:{port}");
        }
    }
}

#[test]
fn it_is_not_its_own_upstream_proxy() {
    let bed = bed("");
    let mut serve = serve(&bed, "--listen=127.0.0.1:3128");
    serve.env("HTTPS_PROXY", "http://localhost:3128").run().exits(2).stderr_has("is outgate itself");
}
