//! The places in which a value could be left lying.

use crate::support::*;
use crate::{BEARER, HOST, MARK, VALUE, bed, last_bearer, run, sandbox, unseen};

/// Prints all that the sandbox can read of its processes and its own directories.
const SEARCH: &str = "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/[0-9]*/task/*/cmdline || true
    grep -rsa '' /run /tmp/. ~ /dev/shm -h | grep -a MARK || true; echo searched";

#[test]
fn nothing_in_the_sandbox_holds_the_value_even_with_env() {
    let (bed, server) = bed();
    let inline = format!(",command=echo '{VALUE}'");
    for options in ["", &inline] {
        run(&bed, options, &["--env", "TOKEN"], &format!("{BEARER} https://{HOST}; {SEARCH}"))
            .stdout_has("TOKEN=outgate_")
            .stdout_has("searched");
        assert_eq!(last_bearer(&server), VALUE);
    }
}

#[test]
fn no_log_refusal_or_proposal_holds_the_value() {
    let (bed, server) = bed();
    bed.policy(&[rule("api", CURL, &["host: api.example.com, port: 443, access: read-only"])]);
    let mut agent = Agent(sandbox(&bed, ",in=path+query+body", &[], &["sh"]).start());
    let url = format!("\"https://{HOST}/bot$TOKEN?key=$TOKEN\"");
    agent.run(&format!("{BEARER} {url}; {BEARER} {url} -d $TOKEN"));
    agent.run("curl -s policy.local/v1/denials policy.local/v1/policy/current");
    assert!(server.requests()[0].path.contains(MARK));
    bed.proposal(HOST, "pending");
    unseen(&bed, agent.0.finish()).stdout_has("policy_denied");

    assert!(bed.read(bed.log()).contains("POST /botoutgate_"));
    unseen(&bed, bed.outgate(&["log"]).run()).stdout_has("/botoutgate_");
    unseen(&bed, bed.advisor("list --json")).stdout_has("/botoutgate_");
}

#[test]
fn a_mistaken_flag_or_setting_is_not_quoted() {
    let bed = Bed::new();
    for mistake in [format!("TOKEN={VALUE}"), format!("TOKEN@{HOST},ttl=0,command=echo {VALUE}")] {
        unseen(&bed, bed.script_inside(&["--secret", &mistake], "true")).exits(125).stderr_has("--secret");
        let settings =
            bed.write("../.config/outgate/settings.yaml", format!("defaults: {{secret: '{mistake}'}}"));
        let outcome = bed.script_inside(&[], "true");
        std::fs::remove_file(settings).unwrap();
        unseen(&bed, outcome).exits(125).stderr_has("settings.yaml");
    }
}
