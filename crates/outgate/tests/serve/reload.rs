//! A changed policy comes into force without a restart.

use crate::*;

#[test]
fn a_config_map_is_reloaded_and_only_what_it_denies_is_closed() {
    let bed = bed("");
    bed.policy(&[]);
    bed.echo("10.0.1.42:8");
    let publish = |ports| {
        project_volume(&bed, "map", &[(POLICY, &policy_with(&format!("host: {HOST}, ports: {ports}")))])
    };
    publish("[7]");
    let proxy = Proxy::start(&bed, "--policy=map/policy.yaml");
    let mut first = proxy.tunnel(ECHO);
    assert_eq!(proxy.try_tunnel("api.example.com:8", "").0, 403);

    publish("[7, 8]");
    proxy.process.wait_for_stderr("reloaded and is in force");
    let mut second = proxy.tunnel("api.example.com:8");
    first.echoes();

    publish("[8]");
    first.is_reset();
    second.echoes();
    assert_eq!(proxy.try_tunnel(ECHO, "").0, 403);
}

#[test]
fn a_broken_policy_leaves_the_last_good_one_and_shows_in_the_metrics() {
    let bed = bed("");
    let (proxy, good) = (Proxy::start(&bed, ""), bed.read(POLICY));
    bed.write(POLICY, "version: 1\nnetwork_policies: [");
    proxy.await_metric("policies_stale", 1);
    proxy.process.wait_for_stderr("the last good one stays");
    proxy.tunnel(ECHO).echoes();
    assert!(proxy.get("/readyz").starts_with("HTTP/1.1 200"));
    bed.write(POLICY, good);
    proxy.await_metric("policies_stale", 0);
    proxy.process.signal(Signal::HUP);
    proxy.process.wait_for_stderr("the policy is unchanged");
}

#[test]
fn a_kept_connection_gets_the_new_policy() {
    let bed = bed("");
    let server = bed.http("10.0.1.42:80");
    let proxy = Proxy::start(&bed, "");
    let mut wire = proxy.connect();
    wire.send(get("http://api.example.com/", "")).until(":80\n");
    bed.policy(&[]);
    proxy.process.wait_for_stderr("reloaded and is in force");
    assert!(wire.send(get("http://api.example.com/", "")).rest().starts_with("HTTP/1.1 403"));
    assert_eq!(server.requests().len(), 1);
}
