//! A policy changes whole or not at all; `outgate reload` and `outgate log`.

use crate::support::*;
use crate::{PUBLIC, bed};

fn policy(hosts: &[&str]) -> String {
    let rules = hosts
        .iter()
        .map(|host| rule(host, ANY_PROGRAM, &[&format!("host: {host}.example.com, ports: [80, 7]")]));
    format!("version: 1\nnetwork_policies:\n{}", rules.collect::<String>())
}

/// A shell that holds a connection to each host's echo server, as descriptors 3 and 4.
fn connected(bed: &Bed, flags: &[&str]) -> Agent {
    ["10.0.1.42:7", &format!("{PUBLIC}:7")].iter().for_each(|address| drop(bed.echo(address)));
    let mut agent = Agent(bed.sandbox(flags, &["bash"]).start());
    agent.run("trap '' PIPE; exec 3<>/dev/tcp/private.example.com/7 4<>/dev/tcp/public.example.com/7");
    agent
}

fn alive(agent: &mut Agent) -> String {
    agent.run("for fd in 3 4; do echo $fd >&$fd && head -n1 <&$fd; done").replace('\n', " ")
}

#[test]
fn a_reload_keeps_the_last_good_policy_and_closes_only_what_it_denies() {
    let bed = bed();
    bed.write(POLICY, policy(&["private", "public"]));
    let mut agent = connected(&bed, &[]);
    let reload = |flags: &[&str]| bed.outgate(&["reload"]).args(flags).run();

    bed.write(POLICY, policy(&["private"]) + "  broken: {endpoints: [{host: a.example.com, prot: 1}]}\n");
    reload(&[]).exits(1).stdout_has("prot: 1").stdout_has("last good one stays");
    assert_eq!(alive(&mut agent), "3 4");

    bed.write(POLICY, policy(&["private"]));
    reload(&["--dry-run"]).success().stdout_has("-  public:");
    std::thread::sleep(std::time::Duration::from_millis(700));
    assert_eq!(alive(&mut agent), "3 4", "a policy in a writable tree was reloaded unasked");

    reload(&[]).success().stdout_has("-  public:").stdout_has("in force");
    assert!(!agent.reaches("public.example.com") && agent.reaches("private.example.com"));
    assert_eq!(alive(&mut agent), "3");
    let outcome = agent.0.finish();
    assert!(
        !outcome.stderr_has("closed because the policy changed").stderr.contains("changed during the run")
    );
    reload(&[]).exits(1).stderr_has("no sandbox is running");
}

#[test]
fn a_policy_outside_writable_trees_reloads_by_itself() {
    let bed = bed();
    bed.write("../policy.yaml", policy(&["private"]));
    let mut agent = bed.agent(&["--policy", "../policy.yaml"]);
    bed.write("../policy.yaml", "version: [");
    agent.0.wait_for_stderr("last good one stays");
    assert!(agent.reaches("private.example.com"));
    bed.script_outside("mkfifo ../fifo; mv ../fifo ../policy.yaml");
    agent.0.wait_for_stderr("could not read the policy");
    bed.write("../new.yaml", policy(&["public"]));
    bed.script_outside("mv ../new.yaml ../policy.yaml");
    agent.0.wait_for_stderr("was reloaded");
    assert!(agent.reaches("public.example.com") && !agent.reaches("private.example.com"));
}

#[test]
fn a_revocation_closes_its_connections_only() {
    let bed = bed();
    let flags = ["--allow", "private.example.com:7"];
    bed.sandbox(&flags, &["bash", "-c", ": <>/dev/tcp/public.example.com/7"]).run().failure();
    let id = bed.approve("public.example.com");
    let mut agent = connected(&bed, &flags);
    assert_eq!(alive(&mut agent), "3 4");
    bed.advisor(&format!("revoke {id}")).success();
    agent.0.wait_for_stderr("closed because the policy changed");
    assert_eq!(alive(&mut agent), "3");
}

#[test]
fn log_lists_filters_and_follows() {
    let bed = bed();
    let log = |flags: &[&str]| bed.outgate(&["log"]).args(flags).run().success().stdout.clone();
    bed.curl("earlier.example.com");
    let mut agent = bed.agent(&["--allow", "public.example.com:80"]);
    let mut follower = bed.outgate(&["log", "--follow", "--denied"]).start();
    assert!(agent.reaches("public.example.com") && !agent.reaches("private.example.com"));
    assert!(follower.read_line().contains("DENIED /usr/bin/curl"));
    let runs = log(&["--list"]);
    assert!(runs.contains(" ended ") && runs.contains(" running "), "{runs}");
    agent.0.finish();
    follower.wait().success();

    assert_eq!(log(&[]).lines().count(), 2);
    assert!(log(&["--allowed"]).trim().ends_with("public.example.com:80 [policy:--allow engine:policy]"));
    assert_eq!((log(&["--host", "example.com"]).lines().count(), log(&["--binary", "git"]).len()), (2, 0));
    Record::parse(&log(&["--json", "--host", "PRIVATE.example.com"])).has(&[("action", "Denied")]);
    assert!(log(&[runs.lines().nth(1).unwrap().split(' ').next().unwrap()]).contains("earlier.example.com"));
}

#[test]
fn a_runs_own_log_is_bounded() {
    let bed = Bed::new();
    bed.inside(&[CURL, "-s", "http://a.example.com/[1-6000]", "last.example.com"]);
    let kilobytes: u64 =
        bed.script_outside("du -sk $XDG_STATE_HOME/outgate/runs | cut -f1").trim().parse().unwrap();
    let shown = bed.outgate(&["log"]).run().stdout;
    assert!(kilobytes < 4400 && (1000..6000).contains(&shown.lines().count()), "{kilobytes} KiB");
    assert!(shown.lines().last().unwrap().contains("last.example.com"));
}

#[test]
fn a_reload_that_a_stopped_run_missed_is_not_applied_later() {
    let bed = bed();
    bed.write(POLICY, policy(&["private"]));
    let mut agent = bed.agent(&[]);
    agent.0.signal(rustix::process::Signal::STOP);
    bed.outgate(&["reload"]).run().exits(1).stderr_has("nothing was reloaded");
    bed.write(POLICY, policy(&["public"]));
    agent.0.signal(rustix::process::Signal::CONT);
    bed.outgate(&["reload", "--dry-run"]).run().success().stdout_has("+  public:");
    assert!(!agent.reaches("public.example.com"));
}

#[test]
fn following_keeps_the_order_across_rotations() {
    let bed = Bed::new();
    let mut agent = bed.agent(&[]);
    let follower = bed.outgate(&["log", "--follow"]).start();
    agent.run("for n in $(seq 0 7); do curl -s \"a.example.com:[$((n * 1000 + 1000))-$((n * 1000 + 1999))]\"; sleep 0.2; done");
    agent.0.finish();
    let port = |line: &str| line.split(".com:").nth(1).unwrap()[..4].parse::<u32>().unwrap();
    assert!(follower.wait().stdout.lines().map(port).eq(1000..9000));
}
