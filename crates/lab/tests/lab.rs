//! The lab keeps the promises that outgate's tests rest on.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use outgate_lab::{HOST_ADDRESS, Lab, Query, RecordType, Run, Side};

fn shell(lab: &Lab, script: &str) -> String {
    lab.command("sh").args(["-ec", script]).run().success().stdout.clone()
}

#[test]
fn servers_answer_on_any_address_and_count_what_they_get() {
    let lab = Lab::new();
    for address in ["[2a00:77::5]:443", "10.0.1.42:443", "169.254.77.7:443", "[::1]:443", "172.30.0.2:443"] {
        let server = lab.https(address);
        let curl = lab.command("curl").args(["-d", "body", &format!("https://{address}/a?b")]).run();
        assert_eq!(curl.success().stdout, format!("hello from {address}\n"));
        assert_eq!(server.connections(), 1);
        let [request] = &server.requests()[..] else { panic!("{:?}", server.requests()) };
        assert_eq!((&*request.method, &*request.path, &*request.body), ("POST", "/a?b", &b"body"[..]));
    }
}

#[test]
fn each_side_has_only_its_loopback_and_the_link() {
    let lab = Lab::new();
    for side in [Side::Host, Side::World] {
        let devices = lab.command_in(side, "cat").arg("/proc/net/if_inet6").run();
        let mut names: Vec<_> =
            devices.stdout.lines().filter_map(|line| line.split(' ').next_back()).collect();
        names.sort_unstable();
        names.dedup();
        assert_eq!(names, ["lab0", "lo"]);
    }
    lab.echo("127.0.0.1:7");
    assert!(lab.connect(Side::Host, "127.0.0.1:7").is_ok());
    assert_eq!(lab.connect(Side::World, "127.0.0.1:7").unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn the_world_reaches_the_host_at_its_own_address() {
    let lab = Lab::new();
    lab.echo("0.0.0.0:7");
    let mut stream = lab.connect(Side::World, &format!("{HOST_ADDRESS}:7")).unwrap();
    stream.write_all(b"ping").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    assert_eq!(reply, "ping");
}

#[test]
fn an_address_can_be_unroutable_or_a_black_hole() {
    let lab = Lab::new();
    for (unroutable, hole, url) in
        [("10.9.0.1", "10.9.0.2", "http://10.9.0.2/"), ("fd09::1", "fd09::2", "http://[fd09::2]/")]
    {
        lab.make_unroutable(unroutable);
        lab.make_black_hole(hole);
        let address = std::net::SocketAddr::new(unroutable.parse().unwrap(), 80).to_string();
        assert_eq!(lab.connect(Side::Host, &address).unwrap_err().kind(), ErrorKind::HostUnreachable);
        lab.command("curl").args(["--connect-timeout", "0.3", url]).run().exits(28);
    }
}

#[test]
fn records_change_and_queries_are_logged() {
    let lab = Lab::new();
    lab.set_search_domains(&["example.com"]);
    for ip in ["10.0.0.1", "10.0.0.2"] {
        lab.dns().set("a.example.com", &[ip]);
        assert!(shell(&lab, "getent ahostsv4 a").starts_with(ip));
    }
    assert_eq!(lab.dns().queries(), vec![Query { name: "a.example.com".into(), kind: RecordType::A }; 2]);
    lab.command("getent").args(["hosts", "b.example.com"]).run().exits(2);
}

#[test]
fn a_long_answer_comes_over_tcp() {
    let lab = Lab::new();
    let ips: Vec<String> = (1..=60).map(|host| format!("10.0.0.{host}")).collect();
    lab.dns().set("many.example.com", &ips.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(shell(&lab, "getent ahostsv4 many.example.com | grep -c STREAM"), "60\n");
    assert_eq!(lab.dns().queries().len(), 2);
}

#[test]
fn commands_run_unprivileged_in_the_project() {
    let lab = Lab::new();
    lab.write("deep/note", "one\n");
    let output =
        shell(&lab, "id -un; pwd; echo two >> deep/note; grep CapEff /proc/self/status > /dev/stdout");
    assert_eq!(output, format!("lab\n{}\nCapEff:\t0000000000000000\n", lab.project().display()));
    assert_eq!(lab.read("deep/note"), "one\ntwo\n");
}

#[test]
fn overlays_are_seen_only_in_the_lab() {
    let lab = Lab::new();
    for name in ["one", "two", "three"] {
        lab.overlay(format!("/etc/ssl/lab.d/{name}"), name);
    }
    lab.set_hosts("10.0.0.9 listed");
    assert_eq!(shell(&lab, "cat /etc/ssl/lab.d/*; grep listed /etc/hosts"), "onethreetwo10.0.0.9 listed\n");
    assert_eq!(shell(&lab, "cat $SSL_CERT_FILE"), lab.ca().pem());
    assert!(!std::fs::exists("/etc/ssl/lab.d").unwrap());
}

#[test]
fn processes_and_files_go_with_the_lab() {
    let lab = Lab::new();
    lab.install("/bin/sleep", "nap");
    let orphan = shell(&lab, "nap 100 > /dev/null 2>&1 & echo $!");
    let network = format!("/proc/{}/ns/net", orphan.trim());
    let scratch = lab.home().parent().unwrap().to_owned();
    assert!(std::fs::metadata(&network).is_ok());
    drop(lab);
    assert!(std::fs::metadata(&network).is_err());
    assert!(!scratch.exists());
}
