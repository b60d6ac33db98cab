//! Squid as the company's proxy, and what only it does.

use outgate_lab::{CA_BUNDLE, Ca, Response};

use super::proxy::*;
use super::*;

/// Besides the mock's options it takes `re-sign`, which opens TLS with the CA in `company.pem`.
pub fn command(bed: &Bed, options: &[&str]) -> Command {
    let has = |option| options.contains(&option);
    let hash = bed.script_outside(&format!("openssl passwd -apr1 {PASSWORD}"));
    bed.write("../proxy/proxy.users", format!("alice:{hash}"));
    let settings = [
        (true, include_str!("squid.conf")),
        (has("tls"), "https_port 3128 tls-cert=proxy.pem"),
        (!has("tls") && !has("re-sign"), "http_port 3128"),
        (has("re-sign"), "http_port 3128 ssl-bump tls-cert=company.pem tls-key=company.key"),
        (has("re-sign"), "sslcrtd_program /usr/lib/squid/security_file_certgen\nsslcrtd_children 1"),
        (has("re-sign"), "acl first at_step SslBump1\nssl_bump peek first\nssl_bump bump all"),
        (has("re-sign"), &format!("tls_outgoing_options cafile={CA_BUNDLE}")),
        (has("only-443"), "http_access deny CONNECT !https"),
        (has("only-names"), "http_access deny address"),
        (true, "http_access allow known\nhttp_access deny all\n"),
    ];
    let lines: Vec<_> = settings.iter().filter(|(applies, _)| *applies).map(|(_, line)| *line).collect();
    let mut squid = bed.command("squid");
    squid
        .args(["-N", "-d1", "-n", &service_name(bed), "-f"])
        .arg(bed.write("../proxy/squid.conf", lines.join("\n")));
    squid
}

/// It keeps apart the shared memory of those that run at once.
fn service_name(bed: &Bed) -> String {
    bed.home().to_string_lossy().chars().rev().filter(char::is_ascii_alphanumeric).take(30).collect()
}

/// Squid leaves its shared memory behind when it is killed.
impl Drop for Proxy<'_> {
    fn drop(&mut self) {
        let own = format!("{}-", service_name(self.bed));
        for entry in std::fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&own) {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }
}

#[test]
fn the_wrong_site_is_never_served_in_silence() {
    for options in [&[][..], &["only-443"]] {
        let bed = bed(&["host: api.example.com, port: 80"]);
        bed.http_with("93.184.216.34:80", |request| {
            Response::ok(if request.header("host") == Some(HOST) { "right" } else { "default" })
        });
        let proxy = Proxy::start(&bed, Kind::Squid, options);

        let fetched = proxy.run(&[], "curl -sS http://api.example.com");
        let is_warned = fetched.stderr.contains("may be answered by another site");
        assert_eq!(
            (fetched.allowed(), is_warned),
            if options.is_empty() { ("right", false) } else { ("default", true) }
        );
        assert_eq!(proxy.run(&["--proxy-resolves"], "curl -sS http://api.example.com").allowed(), "right");
    }
}

#[test]
fn its_error_pages_stay_outside() {
    let bed = bed(&["host: api.example.com, port: 80"]);
    bed.add_address(PUBLIC);
    let proxy = Proxy::start(&bed, Kind::Squid, &["only-443"]);

    let fetched = proxy.run(&[], "curl -sS http://api.example.com");

    fetched.stdout_has("the upstream proxy answered 503");
    assert!(!fetched.stdout.contains("<html"));
}

#[test]
fn a_company_ca_is_trusted_once_it_is_named_and_no_other() {
    let bed = bed(&[
        "host: api.example.com, port: 443, protocol: rest, access: full",
        "host: rogue.example.com, port: 443, protocol: rest, access: full",
    ]);
    bed.dns().set("rogue.example.com", &["93.184.216.35"]);
    let (server, rogue_ca) = (bed.https("93.184.216.34:443"), Ca::new("rogue"));
    let rogue = bed.https_as("93.184.216.35:443", move |name| rogue_ca.issue(name));
    bed.script_outside(
        "mkdir ../proxy; cd ../proxy
        openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=company -keyout company.key -out company.pem",
    );
    let mut proxy = Proxy::start(&bed, Kind::Squid, &["re-sign"]);
    let fetch_through = |proxy: &Proxy, host: &str, flags: &[&str]| {
        let script = format!("curl -sSf -H \"Authorization: Bearer $KEY\" https://{host}");
        proxy.run_with(
            &[("KEY", "the-real-key")],
            &[&["--secret", &format!("KEY@{host}")], flags].concat(),
            &script,
        )
    };
    let fetch = |host, flags: &[&str]| fetch_through(&proxy, host, flags);
    let company = ["--ca", "../proxy/company.pem"];

    fetch(HOST, &[]).failure().stderr_has("the server's certificate is not trusted").stderr_has("--ca");
    assert!(server.requests().is_empty());
    assert_eq!(fetch(HOST, &company).allowed(), hello(PUBLIC, 443));
    assert_eq!(server.requests()[0].header("authorization"), Some("Bearer the-real-key"));
    // Here it is Squid that meets the server's certificate.
    fetch("rogue.example.com", &company).failure().stderr_has("503");

    bed.overlay(CA_BUNDLE, bed.ca().pem() + &bed.read("../proxy/company.pem"));
    assert_eq!(fetch(HOST, &[]).allowed(), hello(PUBLIC, 443));

    proxy.stop();
    let tunnelling = Proxy::start(&bed, Kind::Squid, &[]);
    let fetched = fetch_through(&tunnelling, "rogue.example.com", &company);
    fetched.failure().stderr_has("the server's certificate is not trusted");
    assert_eq!((rogue.connections() > 1, rogue.requests().len()), (true, 0));
}
