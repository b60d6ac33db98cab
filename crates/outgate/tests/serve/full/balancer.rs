//! Two replicas behind HAProxy.

use super::*;

/// Each client's requests, at 25 a second.
const REQUESTS: usize = 200;

#[test]
fn draining_a_replica_under_load_loses_no_request() {
    let bed = bed("protocol: rest, access: full");
    let servers = [bed.https("10.0.1.42:443"), bed.http("10.0.1.42:80"), bed.https("10.0.1.42:8443")];
    make_ca(&bed, P256, "");
    bed.write("both.pem", bed.read("ca.crt") + &bed.ca().pem());
    bed.write("token", TOKEN);
    let flags = format!("{CA_FLAGS} --client=ci,token=token --allow={HOST}:8443 --drain-delay=2");
    let replicas = [Proxy::start(&bed, &flags), Proxy::start(&bed, &flags)];

    // With no retries, a connection that a replica refuses or drops is a lost request.
    let mut settings = "defaults\n mode tcp\n retries 0\n timeout connect 30s\n timeout client 30s\n timeout server 30s\n \
        timeout check 10s\nlisten outgate\n bind 127.0.0.1:3128\n balance roundrobin\n option httpchk GET /readyz\n"
        .to_owned();
    for (number, Proxy { address, admin, .. }) in replicas.iter().enumerate() {
        let port = admin.rsplit(':').next().unwrap();
        settings += &format!(" server replica{number} {address} check port {port} inter 300ms fall 2\n");
    }
    let settings = bed.write("haproxy.cfg", settings);
    let _balancer = bed.command("haproxy").args(["-db", "-n", "200", "-f"]).arg(settings).start();
    eventually("HAProxy", || bed.connect(Side::Host, "127.0.0.1:3128").ok());

    // A connection for each request, and pairs of kept connections, so that each replica has one of each pair.
    let (inspected, plain, tunnel) =
        ("https://api.example.com", "http://api.example.com", "https://api.example.com:8443");
    let new = [inspected, plain, tunnel].map(|site| (site, "--http1.1 -HConnection:close"));
    let kept =
        [(inspected, "--http2"), (inspected, "--http1.1"), (plain, "--http1.1"), (tunnel, "--http1.1")];
    let mut clients = Vec::new();
    for (site, flags) in kept.iter().flat_map(|load| [load; 2]).chain(&new) {
        let mut curl = bed.command(CURL);
        curl.args(["-sS", "--rate", "25/s", "--cacert", "both.pem", "--data", "x", "-w", "%{http_code}\n"]);
        curl.args(["--proxy", &format!("ci:{TOKEN}@127.0.0.1:3128")]).args(flags.split(' '));
        let mark = format!("/{}/", clients.len());
        clients.push(curl.arg(format!("{site}{mark}[1-{REQUESTS}]")).start());
        let has_begun =
            |server: &Server| server.requests().iter().any(|request| request.path.starts_with(&mark));
        eventually("the client's first request", || servers.iter().any(has_begun).then_some(()));
    }
    let (expected, received) =
        (clients.len() * REQUESTS, || servers.iter().map(|server| server.requests().len()).sum::<usize>());
    let [drained, remaining] = replicas;
    assert!(drained.metric("connections_open") >= kept.len() as u64);
    drained.process.signal(Signal::TERM);
    eventually("the port to close", || bed.connect(Side::Host, &drained.address).err());
    assert!(received() < expected, "the load ended before the drain");

    for client in clients {
        let outcome = client.wait();
        assert_eq!(
            outcome.success().stdout.lines().filter(|line| *line == "200").count(),
            REQUESTS,
            "{outcome}"
        );
    }
    assert_eq!(received(), expected);
    assert!(!drained.process.wait().success().stderr.contains("did not finish"));
    remaining.stop();
}
