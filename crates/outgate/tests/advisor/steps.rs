//! The two approvals, while the sandbox keeps running.

use crate::support::*;
use crate::{PRIVATE, bed};

const HOST: &str = "private.example.com";

#[test]
fn a_private_host_is_denied_proposed_approved_refused_approved_again_and_connected() {
    for (second_step, follows_a_move) in [("--allow-ips 10.0.1.42", false), ("--declare", true)] {
        let bed = bed();
        let mut agent = bed.agent(&[]);
        assert!(!agent.reaches(HOST));
        let id =
            bed.proposal(HOST, "pending").has(&[("port", "80"), ("binary", CURL), ("count", "1")]).get("id");
        bed.advisor(&format!("approve {id} {second_step}")).exits(1).stderr_has("first approval");
        assert!(!bed.dns().was_asked(HOST));

        bed.advisor(&format!("approve {id}")).success().stdout_has("advisor_proposed: true");
        bed.advisor(&format!("approve {id} {second_step}")).exits(1).stderr_has("has not been refused");
        assert!(!agent.reaches(HOST));
        agent.0.wait_for_stderr("resolves to internal address 10.0.1.42, connection rejected");
        assert_eq!(bed.proposal(HOST, "needs-address").0["addresses"][0], PRIVATE);
        bed.advisor(&format!("approve {id}")).exits(1).stderr_has(PRIVATE).stderr_has("--allow-ips");
        bed.advisor(&format!("approve {id} {id} {second_step}"))
            .exits(1)
            .stderr_has("one proposal at a time");
        assert!(!agent.reaches(HOST));

        bed.advisor(&format!("approve {id} {second_step}")).success().stdout_has(PRIVATE);
        assert!(agent.reaches(HOST));
        assert_eq!(
            agent.run(&format!(
                "{PYTHON} -c 'import socket; print(socket.socket().connect_ex((\"{HOST}\", 80)))'"
            )),
            "13"
        );
        bed.advisor(&format!("show {id}")).stdout_has(&format!("approved by lab (uid {})", bed.uid()));

        bed.http("10.0.1.43:80");
        bed.dns().set(HOST, &["10.0.1.43"]);
        assert_eq!(bed.curl(HOST).code() == 0, follows_a_move);
        assert_eq!(
            bed.proposals()[0].get("status"),
            if follows_a_move { "approved" } else { "needs-address" }
        );
        bed.dns().set(HOST, &["127.0.0.1"]);
        bed.curl(HOST).denied("private.example.com:80", "ssrf");
    }
}

#[test]
fn a_public_host_takes_one_approval_until_it_is_revoked() {
    let bed = bed();
    let mut agent = bed.agent(&[]);
    assert!(!agent.reaches("public.example.com"));
    let id = bed.approve("public.example.com");
    assert!(agent.reaches("public.example.com"));
    bed.outgate(&["explain", "--binary", CURL, "public.example.com:80"])
        .run()
        .success()
        .stdout_has("proposed");
    bed.advisor(&format!("revoke {id}")).success();
    assert!(!agent.reaches("public.example.com"));
    bed.advisor(&format!("revoke {id}")).exits(1);
    bed.advisor("approve 99").exits(1).stderr_has("no proposal 99");
}

#[test]
fn a_forbidden_or_partly_public_range_pins_nothing() {
    let bed = bed();
    bed.policy(&[rule("drafted", CURL, &["host: private.example.com, port: 80, advisor_proposed: true"])]);
    bed.curl(HOST).failure();
    let id = bed.proposal(HOST, "needs-address").get("id");
    bed.advisor(&format!("approve {id} --allow-ips 127.0.0.1")).exits(2).stderr_has("loopback");
    bed.advisor(&format!("approve {id} --allow-ips 0.0.0.0/0")).stderr_has("10.0.1.42 stays refused");
    bed.curl(HOST).denied("private.example.com:80", "ssrf");
    bed.advisor(&format!("approve {id} --allow-ips 10.0.1.0/24")).success();
    bed.curl(HOST).allowed();
}

#[test]
fn an_approval_belongs_to_one_project_with_one_set_of_policies() {
    let bed = bed();
    bed.curl("public.example.com").failure();
    bed.approve("public.example.com");
    bed.curl("public.example.com").allowed();
    let fetch = [CURL, "-s", "public.example.com"];
    bed.sandbox(&[], &fetch)
        .current_dir(bed.mkdir("../other"))
        .run()
        .denied("public.example.com:80", "policy");
    bed.policy(&[]);
    bed.inside(&fetch).denied("public.example.com:80", "policy");
}

#[test]
fn ask_holds_a_connection_through_both_steps() {
    let bed = bed();
    let mut agent = bed.agent(&["--ask"]);
    agent.begin(&format!("curl -s {HOST}"));
    let id = bed.approve(HOST);
    bed.proposal(HOST, "needs-address");
    bed.advisor(&format!("approve {id} --declare")).success();
    assert_eq!(agent.result(), "hello from 10.0.1.42:80");

    agent.begin("curl -s public.example.com");
    let id = bed.proposal("public.example.com", "pending").get("id");
    bed.advisor(&format!("reject {id} --reason unneeded")).success();
    assert_eq!(agent.result(), "");
    assert!(!agent.reaches("public.example.com"));
    agent.0.finish().stderr_has("waits for a second approval").stderr_has("was rejected: unneeded");
    assert_eq!(
        bed.records().iter().map(|record| record.get("action")).collect::<Vec<_>>(),
        ["Allowed", "Denied", "Denied"]
    );
}

#[test]
fn ask_denies_when_time_runs_out() {
    let bed = bed();
    let connect = [PYTHON, bed.program("sockets.py"), "blocking", "public.example.com", "80"];
    let outcome = bed.sandbox(&["--ask=1"], &connect).run();
    assert!(
        outcome.stdout.starts_with('E') && outcome.denial().target == "public.example.com:80",
        "{outcome}"
    );
    assert_eq!(bed.proposals()[0].get("status"), "pending");
}

#[test]
fn a_plain_approval_does_not_bypass_request_rules_that_come_later() {
    let bed = bed();
    bed.policy(&[]);
    bed.inside(&[CURL, "-s", "public.example.com", HOST]);
    bed.approve("public.example.com");
    let read_only = |host| format!("host: {host}, port: 80, protocol: rest, access: read-only");
    bed.policy(&[rule("git", "/usr/bin/git", &[&read_only("public.example.com"), &read_only(HOST)])]);
    bed.advisor("approve 2").exits(1).stderr_has("would bypass");
    let delete = || bed.inside(&[CURL, "-sf", "-X", "DELETE", "public.example.com"]);
    delete().denied("public.example.com:80", "policy");
    bed.approve("public.example.com");
    bed.curl("public.example.com").allowed();
    delete().exits(22);
}
