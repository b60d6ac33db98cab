//! A refused request becomes a proposal, and its approval takes effect in the running sandbox.

use crate::support::*;
use crate::{Api, HOST, JSON, PRIVATE, PUBLIC};

const READ_ONLY: &str = "protocol: rest, access: read-only, deny_rules: [{path: /admin/**}]";

fn sends(agent: &mut Agent, method: &str, path: &str) -> bool {
    agent.reaches(&format!("-X {method} https://{HOST}{path}"))
}

#[test]
fn a_method_and_path_are_proposed_once_with_ids_generalised() {
    let api = Api::new(&[READ_ONLY]);
    let mut agent = api.bed.agent(&[]);
    assert!(!sends(&mut agent, "POST", "/admin/x"));
    assert!(
        !sends(&mut agent, "POST", "/issues/12/comments")
            && !sends(&mut agent, "POST", "/issues/345/comments")
    );
    assert!(api.bed.proposal(HOST, "pending").get("requests").contains("POST /issues/*/comments"));
    api.bed.approve(HOST);
    assert_eq!(api.bed.proposals().len(), 1);

    assert!(sends(&mut agent, "POST", "/issues/6/comments") && sends(&mut agent, "GET", "/issues"));
    assert!(!sends(&mut agent, "DELETE", "/issues/6/comments") && !sends(&mut agent, "POST", "/issues/6"));
    assert_eq!(api.server.requests().len(), 2);
}

#[test]
fn on_a_private_host_a_request_takes_the_second_approval() {
    for second_step in ["--declare", "--allow-ips 10.0.1.42"] {
        let api = Api::at(PRIVATE, CURL, &[READ_ONLY]);
        let mut agent = api.bed.agent(&[]);
        assert!(!sends(&mut agent, "POST", "/issues"));
        let id = api.bed.approve(HOST);
        assert!(!sends(&mut agent, "POST", "/issues") && sends(&mut agent, "GET", "/issues"));
        api.bed.proposal(HOST, "needs-address").has(&[("id", &id)]);
        agent.0.wait_for_stderr("second approval");

        api.bed.advisor(&format!("approve {id} {second_step}")).success().stdout_has(PRIVATE);
        assert!(sends(&mut agent, "POST", "/issues") && !sends(&mut agent, "PUT", "/issues"));
    }
}

#[test]
fn a_new_program_gets_one_proposal_and_keeps_the_endpoints_restrictions() {
    let api = Api::at(PUBLIC, CURL, &[READ_ONLY]);
    let mut agent = api.bed.agent(&[]);
    let script = format!(
        "import sys, urllib.request as r
for _ in range(int(sys.argv[2])):
    try: print(r.urlopen(r.Request('https://{HOST}/a', method=sys.argv[1])).status)
    except OSError as error: print(getattr(error, 'code', 'refused'))"
    );
    api.bed.write("try.py", script);
    assert_eq!(agent.run(&format!("{PYTHON} try.py GET 50")), ["refused"; 50].join("\n"));
    eventually("fifty denials", || {
        api.bed.proposals().pop().filter(|proposal| proposal.get("count") == "50")
    });
    assert_eq!(api.bed.proposals().len(), 1);
    api.bed.approve(HOST);

    assert_eq!(agent.run(&format!("{PYTHON} try.py GET 1; {PYTHON} try.py POST 1")), "200\n403");
    assert!(sends(&mut agent, "GET", "/a") && !sends(&mut agent, "POST", "/a"));
    assert!(api.server.requests().iter().all(|request| request.method == "GET"));
}

#[test]
fn a_refused_tool_is_proposed_by_name() {
    let api = Api::new(&["path: /mcp, protocol: mcp, rules: [{allow: {method: initialize}}]"]);
    let mut agent = api.bed.agent(&[]);
    let mut calls = |tool: &str| {
        let call =
            format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"{tool}"}}}}"#);
        agent.reaches(&format!("https://{HOST}/mcp {JSON} -d '{call}'"))
    };
    assert!(!calls("search"));
    api.bed.approve(HOST);
    assert!(calls("search") && !calls("delete"));
}

#[test]
fn a_proposal_that_would_lift_a_limit_on_arguments_says_so() {
    let api = Api::new(&[
        "protocol: mcp, rules: [{allow: {method: tools/call, tool: read, arguments: {path: /docs/*}}}]",
    ]);
    let call = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{"path":"/etc"}}}"#;
    api.curl("/mcp", &[JSON, "-d", call]).denial();
    api.bed.advisor("list").stdout_has("any query or arguments");
}

#[test]
fn an_agents_rest_proposal_is_enforced_in_a_run_that_inspected_nothing() {
    let api = Api::new(&[]);
    let mut agent = api.bed.agent(&[]);
    let endpoint = format!(r#"{{"host":"{HOST}","port":443,"protocol":"rest","access":"read-only"}}"#);
    let body =
        format!(r#"{{"operations":[{{"addRule":{{"ruleName":"a","rule":{{"endpoints":[{endpoint}]}}}}}}]}}"#);
    agent.json(&format!("policy.local/v1/proposals -d '{body}'")).has(&[("status", "submitted")]);
    api.bed.approve(HOST);
    assert!(sends(&mut agent, "GET", "/a"));
    agent.json(&format!("-X POST https://{HOST}/a")).has(&[("error", "policy_denied")]);
}

#[test]
fn ask_holds_a_request_and_its_body_until_it_is_decided() {
    let api = Api::at(PRIVATE, CURL, &[READ_ONLY]);
    let mut agent = api.bed.agent(&["--ask"]);
    agent.begin(&format!("curl -s -d text https://{HOST}/issues"));
    let id = api.bed.approve(HOST);
    api.bed.proposal(HOST, "needs-address");
    assert!(api.server.requests().is_empty());
    api.bed.advisor(&format!("approve {id} --declare")).success();
    assert_eq!(agent.result(), "hello from 10.0.1.42:443");
    assert_eq!(api.server.requests()[0].body, b"text");

    agent.begin(&format!("curl -s -X DELETE https://{HOST}/issues"));
    let id = api.bed.proposal(HOST, "pending").get("id");
    api.bed.advisor(&format!("reject {id} --reason never")).success();
    Record::parse(&agent.result()).has(&[("error", "policy_denied")]);
    agent.0.finish().stderr_has("was rejected: never");
    assert_eq!(api.server.requests().len(), 1);
}
