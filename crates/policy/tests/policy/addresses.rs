use outgate_policy::*;

use crate::support::*;

pub const FORBIDDEN: [(&str, &str); 5] = [
    (
        "loopback",
        "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b::7f00:1 2002:7f00:1:: 2001:0:808:808::80ff:fffe",
    ),
    ("link-local", "169.254.77.7 fe80::1 febf::1 64:ff9b:1::a9fe:4d07 2001:0:a9fe:4d07::f7f7:f7f7"),
    ("unspecified", "0.0.0.0 0.1.2.3 :: ::2"),
    ("multicast", "224.0.0.1 239.255.255.255 ff02::1"),
    (
        "cloud metadata",
        "100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::254 fd00:ec2:1::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42 fd00:a9fe:a9fe::1 fd00:100::100:200 64:ff9b::a83f:8110",
    ),
];

#[test]
fn every_address_has_its_class() {
    let private = "10.0.1.42 172.16.0.0 172.31.255.255 192.168.50.5 100.64.0.5 100.127.255.255 192.0.0.8 192.0.2.1 198.19.0.1 198.51.100.1 \
        203.0.113.1 240.0.0.1 fc00::1 fdff::1 fec0::1 100::1 2001:2::1 2001:db8::1 3fff::1 5f00::1 ::ffff:10.0.0.1 64:ff9b::a00:1 \
        64:ff9b:1::808:808 2002:c0a8:101::1 2001:0:808:808::f7f7:f7f7";
    let public = "8.8.8.8 9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 168.63.129.17 192.0.0.9 198.20.0.0 \
        223.255.255.255 2600::1 2001:200::1 2001:3::1 ::ffff:8.8.8.8 64:ff9b::808:808 2002:808:808::1";
    let others = [
        (Class::Private, private),
        (Class::Public, public),
        (Class::Forbidden("broadcast"), "255.255.255.255"),
    ];
    for (class, addresses) in
        FORBIDDEN.map(|(what, addresses)| (Class::Forbidden(what), addresses)).into_iter().chain(others)
    {
        for address in addresses.split_whitespace() {
            assert_eq!(classify(ip(address), &[]), class, "{address}");
        }
    }
}

#[test]
fn the_machines_own_subnets_are_private_and_lift_no_ban() {
    let own = ["44.1.2.3/24", "2600:1::5/64", "127.0.0.1/8"].map(|subnet| subnet.parse().unwrap());
    for address in ["44.1.2.200", "::ffff:44.1.2.3", "64:ff9b::44.1.2.9", "2600:1::9"] {
        assert_eq!(classify(ip(address), &own), Class::Private, "{address}");
    }
    assert_eq!(classify(ip("44.1.3.1"), &own), Class::Public);
    assert_eq!(classify(ip("127.0.0.1"), &own), Class::Forbidden("loopback"));
}

#[test]
fn a_range_admits_a_private_address_only_if_it_is_wholly_private() {
    let own = ["44.1.2.0/24", "44.1.3.0/24"].map(|subnet| subnet.parse().unwrap());
    for (entry, address, admitted) in [
        ("0.0.0.0/0", "8.8.8.8", true),
        ("0.0.0.0/0", "10.0.0.1", false),
        ("0.0.0.0/0", "2600::1", false),
        ("::/0", "fd00::1", false),
        ("10.0.0.0/7", "10.0.0.1", false),
        ("10.0.0.0/8", "10.0.0.1", true),
        ("10.0.0.0/8", "::ffff:10.0.0.1", true),
        ("10.0.0.0/8", "64:ff9b::10.0.0.1", false),
        ("10.0.0.0/8", "8.8.8.8", false),
        ("::ffff:10.0.0.0/104", "10.0.0.1", true),
        ("64:ff9b::/96", "64:ff9b::10.0.0.1", false),
        ("64:ff9b::10.0.0.0/104", "64:ff9b::10.0.0.1", true),
        ("2002::/16", "2002:a00:1::", false),
        ("2002:a00::/24", "2002:a00:1::", true),
        ("100.64.0.0/10", "100.64.0.5", true),
        ("100.64.0.0/10", "100.100.100.200", false),
        ("fc00::/7", "fd00::1", true),
        ("fc00::/7", "fd00:ec2::254", false),
        ("44.0.0.0/8", "44.1.2.3", false),
        ("44.1.2.0/24", "44.1.2.3", true),
        ("44.1.2.0/23", "44.1.2.3", true),
        ("44.1.0.0/22", "44.1.2.3", false),
        ("Public", "44.1.2.3", false),
        ("Public", "2600::1", true),
    ] {
        let policy = policy(&endpoint(&format!("host: a.example, port: 443, allowed_ips: ['{entry}']")));
        let permit = policy.permit(&to("a.example"), None).unwrap();
        assert_eq!(permit.vet(&[ip(address)], &own).is_ok(), admitted, "{entry} {address}");
    }
}

#[test]
fn a_wholly_forbidden_entry_is_an_error_that_names_it() {
    let ranges = [
        "127.0.0.0/8",
        "169.254.77.0/24",
        "fe80::/64",
        "::ffff:127.0.0.0/104",
        "2002:7f00::/24",
        "64:ff9b::a9fe:0/112",
    ];
    for entry in FORBIDDEN.iter().flat_map(|(_, addresses)| addresses.split(' ')).chain(ranges) {
        let loaded = load(endpoint(&format!("port: 443, allowed_ips: [10.0.0.0/8, '{entry}']")));
        assert!(loaded.policy.is_none(), "{entry}");
        assert!(
            loaded.diagnostics[0].message().starts_with(&format!("`{entry}` in `allowed_ips` is forbidden"))
        );
    }
}

#[test]
fn the_blocks_of_ianas_special_purpose_registries_have_their_reach() {
    let unreachable = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.0.170/31 \
        192.0.2.0/24 192.88.99.2/32 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4 ::/127 \
        64:ff9b:1::/48 100::/64 100:0:0:1::/64 2001::/23 2001:2::/48 2001:10::/28 2001:db8::/32 3fff::/20 5f00::/16 fc00::/7 fe80::/10";
    let reachable = "192.0.0.9/32 192.0.0.10/32 192.31.196.0/24 192.52.193.0/24 192.175.48.0/24 2001:1::1/128 2001:1::2/128 \
        2001:1::3/128 2001:3::/32 2001:4:112::/48 2001:20::/28 2001:30::/28 2620:4f:8000::/48";
    for (blocks, is_public) in [(unreachable, false), (reachable, true)] {
        for block in blocks.split_whitespace().map(|block| block.parse::<ipnet::IpNet>().unwrap()) {
            let ends = [block.network(), block.broadcast()].map(|end| classify(end, &[]) == Class::Public);
            assert_eq!(ends, [is_public; 2], "{block}");
        }
    }
}
