//! A guardrail that fails or overruns denies, and costs little.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::*;

const ENDPOINTS: [&str; 2] = ["host: api.example.com, port: 80", "host: fine.example.com, port: 80"];

/// The processes that outgate has started to run guardrails.
fn workers(outgate: &Running) -> Vec<Pid> {
    let read = |path: String| std::fs::read_to_string(path).unwrap_or_default();
    let children = read(format!("/proc/{0}/task/{0}/children", outgate.id()));
    let workers =
        children.split_whitespace().filter(|pid| read(format!("/proc/{pid}/cmdline")).contains("guardrail"));
    workers.map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap()).collect()
}

#[test]
fn errors_and_overruns_deny_quickly_and_leave_other_hosts_working() {
    let bed = bed(&ENDPOINTS);
    bed.dns().set("fine.example.com", &[PUBLIC]);
    // Each address is a question of its own.
    let addresses: Vec<_> = (1..25).map(|last| format!("93.184.216.{last}")).collect();
    bed.dns().set(HOST, &addresses.iter().map(String::as_str).collect::<Vec<_>>());
    bed.http("93.184.216.34:80");
    for (body, why) in [
        ("to_number(input.host) == 1", "slow.rego:2"),
        ("1 / (input.port - 80) == 1", "divide by zero"),
        ("conflict == 1", "rule conflicts"),
        ("endless(1)", "a guardrail failed"),
        (
            "r := numbers.range(1, 2000); some a in r; some b in r; some c in r; a + b + c < 0",
            "longer than 100ms",
        ),
        ("count(numbers.range(1, 2000000000)) == 0", "could not allocate"),
        ("count(net.cidr_expand(`fd00::/16`)) == 0", "a guardrail failed"),
        ("bits.lsh(1, 4000000000) == 0", "more than 256 MiB"),
        ("s := sprintf(`%0900000d`, [1]); replace(s, `0`, s) == ``", "a guardrail failed"),
    ] {
        let helpers =
            "conflict := 1 if input.port\nconflict := 2 if input.host\nendless(n) if endless(n + 1)";
        let rules = rego(
            &bed,
            "slow.rego",
            &format!("deny contains 1 if {{ input.host == `{HOST}`; {body} }}\n{helpers}"),
        );
        let mut agent = bed.agent(&["--rego", rules]);
        let began = Instant::now();

        assert!(!agent.reaches(HOST) && agent.reaches("fine.example.com"), "{body}");

        assert!(began.elapsed() < Duration::from_millis(2400), "{body}: {:?}", began.elapsed());
        let denial = agent.0.finish().denial();
        assert_eq!(denial.reason_has("a guardrail failed").reason_has(why).engine, "rego");
    }
}

#[test]
fn a_message_of_any_kind_denies_and_is_harmless_to_print() {
    let bed = bed(&ENDPOINTS);
    for message in ["false", "\"\"", "{\"a\": [1]}", "\"a\\u001b[2J\\nb\"", "sprintf(`%0900000d`, [1])"] {
        let rules = rego(&bed, "odd.rego", &format!("deny contains {message} if true"));
        let fetched = bed.script_inside(&["--rego", rules], "curl -s api.example.com");
        fetched.denied("api.example.com:80", "rego");
        assert!(fetched.stderr.len() < 4096 && !fetched.stderr.contains('\x1b'), "{fetched}");
    }
}

#[test]
fn the_worker_exists_only_with_rego_is_replaced_and_ends_with_outgate() {
    let bed = bed(&ENDPOINTS);
    bed.http("93.184.216.34:80");
    assert_eq!(workers(&bed.agent(&[]).0), []);
    let mut agent =
        bed.agent(&["--rego", rego(&bed, "a.rego", "deny contains 1 if input.host == `fine.example.com`")]);
    let has_ended = |pid: Pid| {
        let command = std::fs::read(format!("/proc/{}/cmdline", pid.as_raw_nonzero()));
        let has_files = std::fs::read_link(format!("/proc/{}/fd/0", pid.as_raw_nonzero())).is_ok();
        (command.unwrap_or_default().is_empty() && !has_files).then_some(())
    };

    let [first] = workers(&agent.0)[..] else { panic!("one worker") };
    // Its successor gets the text that was read at the start.
    rego(&bed, "a.rego", "deny contains 1 if true");
    kill_process(first, Signal::KILL).unwrap();
    eventually("the worker to end", || has_ended(first));
    assert!(agent.reaches(HOST));

    let [second] = workers(&agent.0)[..] else { panic!("one worker") };
    agent.0.signal(Signal::KILL);
    eventually("the worker to end with outgate", || has_ended(second));
}
