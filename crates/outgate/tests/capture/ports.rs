//! `--host-port` and `--publish`.

use std::io::read_to_string;

use outgate_lab::HOST_ADDRESS;

use crate::support::*;

#[test]
fn a_policy_cannot_open_the_hosts_loopback_and_says_what_can() {
    let bed = Bed::new();
    let server = bed.http("127.0.0.1:5432");
    bed.policy(&[rule("local", CURL, &["host: localhost, port: 5432"])]);
    bed.curl("http://localhost:5432/").failure().stderr_has("--host-port 5432");
    assert_eq!(server.connections(), 0);
}

#[test]
fn one_host_port_is_forwarded_and_the_rest_stay_closed() {
    let bed = Bed::new();
    let (_open, closed, _v6) =
        (bed.http("127.0.0.1:5432"), bed.http("127.0.0.1:8000"), bed.http("[::1]:6000"));
    let flags = ["--host-port", "5432", "--host-port", "6000", "--host-port", "7000", "--env", "NO_PROXY=*"];
    let curl = |url: &str| bed.sandbox(&flags, &[CURL, "-sS", url]).run();
    for host in ["localhost", "127.0.0.1", "[::1]", "host.openshell.internal"] {
        assert_eq!(curl(&format!("http://{host}:5432/")).allowed(), "hello from 127.0.0.1:5432\n");
        bed.record().has(&[("firewall_rule.name", "--host-port"), ("dst_endpoint.ip", "127.0.0.1")]);
    }
    assert_eq!(curl("http://localhost:6000/").allowed(), "hello from [::1]:6000\n");
    curl("http://localhost:8000/").exits(7);
    curl("http://localhost:7000/").exits(7);
    assert_eq!(closed.connections(), 0);
    assert_eq!(
        bed.python(KERNELS[0], &flags, "sockets.py", &["own_server", "localhost", "8000"]).allowed(),
        "inside\n"
    );
}

#[test]
fn a_published_port_is_on_the_hosts_loopback_only_while_the_command_runs() {
    let bed = Bed::new();
    for inside in ["127.0.0.1", "::1"] {
        let server = [PYTHON, bed.program("sockets.py"), "serve", inside, "3000"];
        let mut run = bed.sandbox(&["--publish", "3000", "--publish", "4000:3000"], &server).start();
        run.read_line();
        for address in ["127.0.0.1:3000", "[::1]:3000", "127.0.0.1:4000"] {
            assert_eq!(read_to_string(bed.connect(Side::Host, address).unwrap()).unwrap(), "inside");
        }
        assert!(bed.connect(Side::World, &format!("{HOST_ADDRESS}:3000")).is_err());
        run.finish().success();
        assert!(bed.connect(Side::Host, "127.0.0.1:3000").is_err());
    }
}

#[test]
fn an_unpublished_port_stays_closed_and_a_taken_one_is_an_error() {
    let bed = Bed::new();
    let mut run = bed.sandbox(&[], &[PYTHON, bed.program("sockets.py"), "serve", "0.0.0.0", "3000"]).start();
    run.read_line();
    assert!(bed.connect(Side::Host, "127.0.0.1:3000").is_err());
    bed.http("127.0.0.1:3000");
    bed.sandbox(&["--publish", "3000"], &["true"]).run().exits(125).stderr_has("--publish HOST_PORT:3000");
}
