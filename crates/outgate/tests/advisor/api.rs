//! The agent's API at `http://policy.local`.

use crate::bed;
use crate::support::*;

fn propose(agent: &mut Agent, endpoint: &str) -> Record {
    let rule = format!(r#"{{"endpoints":[{{{endpoint}}}],"binaries":[{{"path":"/bin/curl"}}]}}"#);
    let body = format!(
        r#"{{"intent_summary":"fetch docs","operations":[{{"addRule":{{"ruleName":"docs","rule":{rule}}}}}]}}"#
    );
    agent.json(&format!("policy.local/v1/proposals -d '{body}'"))
}

#[test]
fn an_agent_reads_why_proposes_and_waits_for_the_answer() {
    let bed = bed();
    let mut agent = bed.agent(&[]);
    assert!(!agent.reaches("first.example.com") && !agent.reaches("public.example.com"));
    let denials =
        agent.json("'policy.local/v1/denials?last=1'").has(&[("log_available", "true")]).get("denials");
    assert!(
        denials.contains("OCSF NET:OPEN [MED] DENIED /usr/bin/curl(")
            && denials.contains("no rule allows public.example.com")
    );
    assert!(!denials.contains("first"));

    let submitted = propose(&mut agent, r#""host":"Public.Example.com.","port":80,"unknown":1"#);
    let id = submitted.has(&[("status", "submitted"), ("accepted_chunks", "1")]).0["accepted_chunk_ids"][0]
        .as_str()
        .unwrap();
    bed.proposal("public.example.com", "pending").has(&[
        ("id", id),
        ("binary", CURL),
        ("intent", "fetch docs"),
    ]);
    let state = agent.json(&format!("'policy.local/v1/proposals/{id}/wait?timeout=1'"));
    state.has(&[("status", "pending"), ("timed_out", "true"), ("rule_name", "docs"), ("chunk_id", id)]);

    agent.begin(&format!("curl -s policy.local/v1/proposals/{id}/wait"));
    bed.approve("public.example.com");
    Record::parse(&agent.result()).has(&[("status", "approved"), ("policy_reloaded", "true")]);
    assert!(agent.reaches("public.example.com"));
    bed.write(
        "current.yaml",
        agent.json("policy.local/v1/policy/current").has(&[("format", "yaml")]).get("policy_yaml"),
    );
    assert!(bed.read("current.yaml").contains("advisor_proposed: true"));
    bed.outgate(&["check", "current.yaml"]).run().success().stdout_has("1 rule");
    assert!(!bed.dns().was_asked("policy.local"));
}

#[test]
fn a_reload_that_allows_the_proposal_ends_the_wait() {
    let bed = bed();
    bed.policy(&[]);
    let mut agent = bed.agent(&[]);
    propose(&mut agent, r#""host":"public.example.com","port":80"#);
    agent.begin("curl -s policy.local/v1/proposals/1/wait");
    bed.policy(&[rule("own", CURL, &["host: public.example.com, port: 80"])]);
    bed.outgate(&["reload"]).run().success();
    Record::parse(&agent.result()).has(&[("status", "approved"), ("policy_reloaded", "true")]);
}

#[test]
fn an_agent_reads_the_reason_for_a_rejection() {
    let bed = bed();
    let mut agent = bed.agent(&[]);
    agent.reaches("public.example.com");
    let id = bed.proposal("public.example.com", "pending").get("id");
    bed.outgate(&["advisor", "reject", &id, "--reason", "use the mirror"]).run().success();
    agent
        .json(&format!("policy.local/v1/proposals/{id}"))
        .has(&[("status", "rejected"), ("rejection_reason", "use the mirror")]);
    agent.reaches("public.example.com");
    assert!(
        agent.json("policy.local/v1/denials").0["denials"][0].as_str().unwrap().contains("use the mirror")
    );
    propose(&mut agent, r#""host":"public.example.com","port":80"#);
    assert_eq!(
        bed.proposals().iter().map(|proposal| proposal.get("status")).collect::<Vec<_>>(),
        ["rejected"]
    );
}

#[test]
fn a_proposal_that_asks_for_too_much_is_refused_with_the_reason() {
    let bed = bed();
    let mut agent = bed.agent(&[]);
    let cases = [
        (r#""host":"a.example.com","port":80,"allowed_ips":["10.0.0.0/8"]"#, "allowed_ips"),
        (r#""host":"a.example.com","port":80,"allowedIps":"10.0.0.1""#, "allowed_ips"),
        (r#""host":"a.example.com","port":80,"tls":"SKIP""#, "tls: skip"),
        (r#""host":"a.example.com","port":80,"advisor_proposed":false"#, "declared"),
        (r#""host":"a.example.com","port":80,"origin":"declared""#, "declared"),
        (r#""host":"169.254.77.7","port":80"#, "no rule can allow"),
        (r#""host":"localhost","port":80"#, "no rule can allow"),
        (r#""host":"*.example.com","port":80"#, "exact host"),
        (r#""host":"a.example.com","port":70000"#, "port"),
        (r#""host":"a.example.com","port":80,"protocol":"smtp","access":"full""#, "smtp"),
    ];
    for (endpoint, reason) in cases {
        let detail = propose(&mut agent, endpoint).has(&[("error", "invalid_proposal")]).get("detail");
        assert!(detail.contains(reason), "{endpoint}: {detail}");
    }
    for body in ["-d '{'", "-d '[]'", "-d \"$(printf '[%.0s' $(seq 9000))\"", "--data-binary @/usr/bin/curl"]
    {
        agent.json(&format!("policy.local/v1/proposals {body}")).has(&[("error", "invalid_proposal")]);
    }
    assert!(bed.proposals().is_empty());
}

#[test]
fn nothing_inside_can_approve_or_see_another_projects_proposals() {
    let bed = bed();
    bed.sandbox(&[], &[CURL, "-s", "other.example.com"]).current_dir(bed.mkdir("../other")).run();
    let mut agent = bed.agent(&["--write", bed.home().to_str().unwrap()]);
    agent.json("policy.local/v1/proposals/1").has(&[("error", "chunk_not_found")]);
    propose(&mut agent, r#""host":"public.example.com","port":80,"status":"approved""#);
    agent.json("-X POST policy.local/v1/proposals/2/approve").has(&[("error", "not_found")]);
    assert_eq!(
        agent.run(
            "outgate advisor approve 2 || env -u OUTGATE_SANDBOX outgate advisor approve 2 || echo refused"
        ),
        "refused"
    );
    assert!(!agent.reaches("public.example.com") && bed.proposals()[1].get("status") == "pending");
}
