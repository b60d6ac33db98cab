//! `run --fail-on-denial`.

use crate::*;

#[test]
fn a_denial_that_the_command_shrugs_off_fails_the_run() {
    let bed = bed("protocol: rest, access: read-only");
    bed.https("10.0.1.42:443");
    bed.dns().set("a.wild.example.com", &[IP]);
    for (command, engine) in [
        ("curl https://other.example.com/", "policy"),
        ("curl https://a.wild.example.com/", "ssrf"),
        ("curl -XDELETE https://api.example.com/", "l7"),
    ] {
        let (script, wildcard) = (format!("{command} || true"), "--allow=*.wild.example.com");
        assert_eq!(
            bed.script_inside(&[wildcard, "--fail-on-denial"], &script).exits(77).denial().engine,
            engine
        );
        bed.script_inside(&[wildcard], &script).success();
    }
}

#[test]
fn the_commands_own_failure_comes_first() {
    let bed = bed("");
    bed.script_inside(&["--fail-on-denial"], "curl https://other.example.com/ || exit 3").exits(3).denial();
}

#[test]
fn what_is_allowed_audited_or_unreachable_does_not_fail_it() {
    let bed = bed("protocol: rest, access: read-only, enforcement: audit");
    bed.https("10.0.1.42:443");
    let script = "curl -f https://api.example.com/; curl -fXDELETE https://api.example.com/; ! curl http://api.example.com/";
    bed.script_inside(&["--fail-on-denial"], script).success().stderr_has("AUDITED").stderr_has("FAILED");
}
