//! Exported approvals keep their origin.

use crate::bed;
use crate::support::*;

const ORIGINAL: &str = "# Ours.\r\nversion: 1\r\nnetwork_policies:\r\n  api: # why\r\n    endpoints: [{host: a.example.com, port: 80}]\r\n    binaries: [/usr/bin/curl]\r\n# The end.\r\n";

#[test]
fn a_proposal_borrows_no_trust_from_the_rule_whose_name_it_takes() {
    let bed = bed();
    bed.dns().set("a.example.com", &["10.0.1.42"]);
    bed.write(POLICY, ORIGINAL);
    let mut agent = bed.agent(&[]);
    let rule = r#"{"name":"api","endpoints":[{"host":"private.example.com","port":80}],"binaries":[{"path":"/usr/bin/curl"}]}"#;
    agent.json(&format!(r#"policy.local/v1/proposals -d '{{"operations":[{{"addRule":{{"ruleName":"api","rule":{rule}}}}}]}}'"#));
    let id = bed.approve("private.example.com");
    let reach = |agent: &mut Agent| (agent.reaches("a.example.com"), agent.reaches("private.example.com"));
    assert_eq!(reach(&mut agent), (true, false));

    let printed = bed.advisor("export --policy policy.yaml").success().stdout.clone();
    assert_eq!(bed.read(POLICY), ORIGINAL);
    bed.advisor("export --policy policy.yaml --write").success();
    assert_eq!(bed.read(POLICY), printed);
    let (start, end) = ORIGINAL.split_at(ORIGINAL.find("# The end").unwrap());
    assert!(
        printed.starts_with(start)
            && printed.ends_with(end)
            && printed.contains("advisor_proposed: true\r\n"),
        "{printed}"
    );
    bed.outgate(&["reload"]).run().success();
    assert_eq!(reach(&mut agent), (true, false));
    assert_eq!(reach(&mut bed.agent(&[])), (true, false));

    bed.advisor(&format!("approve {id} --declare")).success();
    assert_eq!(reach(&mut agent), (true, true));
}

#[test]
fn the_second_approval_is_exported_and_needs_no_store() {
    for (second_step, origin) in [("--declare", "declared"), ("--allow-ips=10.0.1.0/24", "proposed")] {
        let bed = bed();
        bed.policy(&[]);
        bed.curl("private.example.com");
        let id = bed.approve("private.example.com");
        bed.curl("private.example.com");
        bed.advisor(&format!("approve {id} {second_step}")).success();
        bed.advisor("export --policy policy.yaml --write").success();
        bed.advisor(&format!("revoke {id}")).success().stderr_has("still holds the exported rule");
        bed.curl("private.example.com").allowed();
        bed.record().has(&[("unmapped.origin", origin)]);
    }
}

#[test]
fn every_rule_that_a_proposal_was_exported_as_is_named_when_it_is_revoked() {
    let bed = bed();
    bed.policy(&[]);
    bed.curl("private.example.com");
    let id = bed.approve("private.example.com");
    bed.curl("private.example.com");
    for step in ["--declare", "--allow-ips=10.9.9.9"] {
        bed.advisor(&format!("approve {id} {step}")).success();
        bed.advisor("export --policy policy.yaml --write").success();
    }
    bed.advisor(&format!("revoke {id}")).stderr_has("_declared. Remove it").stderr_has("_pinned_");
}
