//! Every cell of the trust table.

use super::*;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Connects,
    /// Refused for the address.
    Guarded,
    /// Refused because no grant matches.
    Unmatched,
}
use Verdict::{Connects, Guarded, Unmatched};

/// Makes a module of tests for each row: curl asks for `host`, at an address of each class, under a rule with
/// one endpoint. `{ip}` stands for that address.
macro_rules! table {
    ($($row:ident: $endpoint:expr, $host:expr => $public:ident, $private:ident, $forbidden:ident;)*) => {$(
        mod $row {
            use super::*;

            #[test]
            fn public() {
                check_cell($endpoint, $host, PUBLIC, "public", $public);
            }

            #[test]
            fn private() {
                check_cell($endpoint, $host, PRIVATE, "private", $private);
            }

            #[test]
            fn forbidden() {
                check_cell($endpoint, $host, LINK_LOCAL, "forbidden", $forbidden);
                // As a literal, the loopback address is the sandbox's own.
                if $host == NAME {
                    check_cell($endpoint, $host, LOOPBACK, "forbidden", $forbidden);
                }
            }
        }
    )*};
}

table! {
    declared_name: DECLARED, NAME => Connects, Connects, Guarded;
    declared_literal: "host: {ip}, port: 80", "{ip}" => Connects, Connects, Guarded;
    wildcard: WILDCARD, NAME => Connects, Guarded, Guarded;
    proposed_name: PROPOSED, NAME => Connects, Guarded, Guarded;
    proposed_literal: "host: {ip}, port: 80, advisor_proposed: true", "{ip}" => Connects, Guarded, Guarded;
    declared_listing_private: &listing(DECLARED, "10.0.1.0/24"), NAME => Guarded, Connects, Guarded;
    declared_listing_public: &listing(DECLARED, PUBLIC), NAME => Connects, Guarded, Guarded;
    declared_listing_others: &listing(DECLARED, "10.0.1.43, 93.184.216.35"), NAME => Guarded, Guarded, Guarded;
    declared_public_only: &listing(DECLARED, "public"), NAME => Connects, Guarded, Guarded;
    declared_listing_everything: &listing(DECLARED, "0.0.0.0/0"), NAME => Connects, Guarded, Guarded;
    declared_listing_a_partly_private_range: &listing(DECLARED, "10.0.0.0/7"), NAME => Guarded, Guarded, Guarded;
    wildcard_listing_private: &listing(WILDCARD, "10.0.0.0/8"), NAME => Guarded, Connects, Guarded;
    proposed_listing_private: &listing(PROPOSED, PRIVATE), NAME => Guarded, Connects, Guarded;
    hostless_listing_private: &listing("port: 80", "10.0.1.0/24"), NAME => Guarded, Connects, Guarded;
    hostless_listing_public: &listing("port: 80", "93.184.216.0/24"), NAME => Connects, Guarded, Guarded;
    hostless_by_address: &listing("port: 80", "10.0.1.0/24"), "{ip}" => Guarded, Connects, Guarded;
    other_name: "host: other.example.com, port: 80", NAME => Unmatched, Unmatched, Unmatched;
    other_port: "host: app.example.com, port: 81", NAME => Unmatched, Unmatched, Unmatched;
    address_of_a_declared_name: DECLARED, "{ip}" => Unmatched, Unmatched, Guarded;
}

fn check_cell(endpoint: &str, host: &str, ip: &str, class: &str, verdict: Verdict) {
    let host = host.replace("{ip}", ip);
    let bed = bed_with(&[&endpoint.replace("{ip}", ip)]);
    let server = site(&bed, NAME, ip);

    let curl = bed.curl(&format!("http://{host}/"));

    let target = format!("{host}:80");
    if verdict == Connects {
        assert_eq!(curl.allowed(), hello(ip));
    } else {
        let denial = curl.denied(&target, if verdict == Guarded { "ssrf" } else { "policy" });
        assert_eq!(denial.program, CURL);
        denial.reason_has(if verdict == Guarded { ip } else { &host });
        bed.record()
            .has(&[("status_detail", &denial.reason), ("actor.process.pid", &denial.pid.to_string())]);
        bed.record().has(&[
            ("action", "Denied"),
            ("status", "Failure"),
            ("firewall_rule.type", &denial.engine),
        ]);
    }
    assert_eq!(server.connections(), usize::from(verdict == Connects));
    assert_eq!(
        !bed.dns().queries().is_empty(),
        host == NAME && verdict != Unmatched,
        "{:?}",
        bed.dns().queries()
    );

    let record = bed.record();
    record.has(&[
        ("actor.process.name", "curl"),
        ("actor.process.file.path", CURL),
        ("dst_endpoint.port", "80"),
    ]);
    record.has(&[(if host == NAME { "dst_endpoint.domain" } else { "dst_endpoint.ip" }, &host)]);
    if verdict != Unmatched {
        record.has(&[("dst_endpoint.ip", ip), ("unmapped.address_class", class)]);
    }
    if verdict == Connects {
        let origin = if endpoint.contains("advisor_proposed") { "proposed" } else { "declared" };
        record.has(&[("action", "Allowed"), ("status", "Success")]);
        record.has(&[("firewall_rule.name", "only"), ("unmapped.origin", origin)]);
    }
}
