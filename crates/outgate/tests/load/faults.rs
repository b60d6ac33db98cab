//! Changes and failures while connections are being made.

use crate::support::*;
use crate::{HOST, bed, load};

#[test]
fn reloads_and_approvals_drop_no_connection_and_open_nothing_else() {
    let bed = bed();
    let policy = bed.read(POLICY);
    let mut agent = bed.agent(&[]);
    agent.run("python3 load.py storm example.com 7 20");
    // Denials reach the store in batches.
    eventually("the proposals", || (bed.proposals().len() == 20).then_some(()));
    agent.begin(&format!(
        "python3 load.py churn {HOST} 8 2000 > denied & {}; wait; cat denied",
        load("churn", 3000)
    ));
    for id in 1..=10 {
        bed.advisor(&format!("approve {id}")).success();
        bed.write(
            POLICY,
            policy.clone() + &rule("more", CURL, &[&format!("host: h{id}.example.com, port: 443")]),
        );
        bed.outgate(&["reload"]).run().success();
    }
    assert_eq!(agent.result(), "3000\n0");
}

#[test]
fn a_silent_resolver_holds_up_only_the_names_that_wait_for_it() {
    let bed = bed();
    let _silent = bed.udp("10.20.0.53:53");
    bed.overlay("/etc/resolv.conf", "nameserver 10.20.0.53\noptions timeout:30 attempts:5\n");
    bed.set_hosts(&format!("10.20.0.5 {HOST}\n"));
    let endpoints = ["host: '*.slow.example.com', port: 7", &format!("host: {HOST}, port: 7")];
    bed.policy(&[rule("echo", ANY_PROGRAM, &endpoints)]);
    let mut agent = bed.agent(&[]);

    agent.run("curl -s --parallel --parallel-immediate --parallel-max 200 --max-time 1 'n[1-200].slow.example.com:7'");
    assert_eq!(agent.run(&load("churn", 10)), "10");
    agent.0.finish().success();
}

#[test]
fn a_log_on_a_full_disk_stops_nothing_and_its_losses_are_counted() {
    let bed = bed();
    let mut run = bed.outgate(&["run", "--policy", POLICY, "--log", "/dev/full", "--", "sh", "-c"]);
    run.arg(load("churn", 50)).run().success().stdout_has("50").stderr_has("lacks 50 records: No space left");
}

#[test]
fn a_store_that_cannot_grow_confirms_nothing_and_keeps_what_it_had() {
    let bed = bed();
    bed.script_inside(&[], "python3 load.py storm example.com 7 2");
    bed.advisor("approve 1").success();
    let full = |command: &str| {
        bed.command("sh").args(["-c", &format!("trap '' XFSZ; ulimit -f 8; {command}")]).run()
    };

    assert!(!full("outgate advisor approve 2").exits(1).stdout.contains("is approved"));
    let script = format!("python3 load.py storm other.example.com 7 30; {}", load("churn", 5));
    assert_eq!(
        full(&format!("outgate run --policy {POLICY} -- sh -c '{script}' 2>&1 | grep -x '[0-9]*'")).stdout,
        "0\n5\n"
    );
    let statuses: Vec<_> = bed.proposals().iter().map(|proposal| proposal.get("status")).collect();
    assert_eq!(statuses[..2], ["approved", "pending"]);
}
