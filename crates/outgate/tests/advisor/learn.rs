//! `run --learn`.

use crate::support::*;
use crate::{PUBLIC, bed};

#[test]
fn one_run_drafts_the_public_hosts_and_a_private_one_still_needs_its_second_approval() {
    let bed = bed();
    let local = bed.http("127.0.0.1:80");
    ["b.example.com", "c.example.com"].iter().for_each(|name| bed.dns().set(name, &[PUBLIC]));
    bed.dns().set("loop.example.com", &["127.0.0.1"]);
    let public = "for host in public b c; do curl -sS $host.example.com; done";
    let script =
        format!("{public}; curl -s private.example.com loop.example.com localhost || ! echo >> draft.yaml");
    let outcome = bed.script_inside(&["--learn", "draft.yaml"], &script);
    assert_eq!(outcome.success().stderr_has("drafted 4 rules").stdout.matches("hello from 93.").count(), 3);
    assert!(!outcome.stdout.contains("10.0.1.42") && local.connections() == 0);
    let draft = bed.read("draft.yaml");
    assert!(
        draft.matches("advisor_proposed: true").count() == 4
            && !draft.contains("loop")
            && !draft.contains("allowed_ips"),
        "{draft}"
    );

    bed.write(POLICY, &draft);
    bed.script_inside(&[], public).allowed();
    bed.curl("private.example.com").denied("private.example.com:80", "ssrf");
    let id = bed.proposal("private.example.com", "needs-address").get("id");
    bed.advisor(&format!("approve {id} --allow-ips 10.0.1.42")).success();
    bed.curl("private.example.com").allowed();
}

#[test]
fn an_existing_file_is_added_to_and_one_that_is_no_policy_is_left_alone() {
    let bed = bed();
    let before =
        std::fs::read_to_string(bed.policy(&[rule("own", CURL, &["host: private.example.com, port: 80"])]))
            .unwrap();
    for _ in 0..2 {
        bed.script_inside(&["--learn", POLICY], "curl -sS private.example.com public.example.com").allowed();
    }
    assert!(bed.read(POLICY).starts_with(&before) && bed.read(POLICY).matches("host:").count() == 2);
    bed.write("notes.txt", "my notes");
    bed.sandbox(&["--learn", "notes.txt"], &["touch", "ran"])
        .run()
        .exits(125)
        .stderr_has("cannot add to notes.txt");
    assert!(bed.read("notes.txt") == "my notes" && !bed.project().join("ran").exists());
}

#[test]
fn a_rejected_destination_is_neither_reached_nor_drafted() {
    let bed = bed();
    bed.dns().set("later.example.com", &[PUBLIC]);
    bed.inside(&[CURL, "-s", "public.example.com", "later.example.com"]);
    bed.advisor("reject 1").success();
    let mut agent = bed.agent(&["--learn", "draft.yaml"]);
    assert!(!agent.reaches("public.example.com") && agent.reaches("later.example.com"));
    assert_eq!(agent.run(&format!("python3 {} public.example.com", bed.program("fetch.py"))), "");
    bed.advisor("reject 2").success();
    assert!(!agent.reaches("later.example.com"));
    agent.0.finish().stderr_has("Proposal 1 for it was rejected").stderr_has("drafted 0 rules");
    assert!(!bed.dns().was_asked("public.example.com"));
}
