//! Memory and descriptors stay flat.

use rustix::process::{Resource, getrlimit};

use crate::support::*;
use crate::{HOST, bed, descriptors, kibibytes, load, settle};

#[test]
fn thousands_of_open_connections_all_work_and_leave_nothing() {
    let bed = bed();
    // Each takes two of outgate's descriptors.
    let count = (getrlimit(Resource::Nofile).maximum.unwrap() / 2 - 100).min(10_000);
    assert!(count >= 2000, "raise the hard limit on open files");
    let mut agent = bed.agent(&[]);
    let open = descriptors(&agent);
    agent.begin(&format!("mkfifo release; {} <> release", load("hold", count)));
    assert_eq!(agent.0.read_line(), count.to_string());
    assert!(kibibytes(&agent) < 8192 + 8 * count);
    bed.script_outside("echo > release");
    assert_eq!(agent.result(), count.to_string());
    settle(&agent, open);
}

#[test]
fn short_connections_and_a_storm_of_denials_cost_no_memory_and_each_is_recorded() {
    const EACH: u64 = 3000;
    let bed = bed();
    let mut agent = bed.agent(&[]);
    let (open, mut sizes) = (descriptors(&agent), Vec::new());
    for round in 0..3 {
        assert_eq!(agent.run(&load("churn", EACH)), EACH.to_string());
        assert_eq!(agent.run(&format!("python3 load.py storm r{round}.example.com 7 {EACH}")), "0");
        sizes.push(kibibytes(&agent));
    }
    settle(&agent, open);
    assert!(sizes[2] < sizes[1] + 1024, "{sizes:?}");
    let end = agent.0.finish();
    end.stderr_has(&format!("{0} allowed, {0} denied", 3 * EACH));
    assert!(end.stderr.lines().count() < 250);
    assert_eq!(bed.read(bed.log()).lines().count() as u64, 6 * EACH);
}

#[test]
fn out_of_descriptors_it_refuses_quietly_and_recovers() {
    let bed = bed();
    let mut limited = bed.command("prlimit");
    let mut agent = Agent(limited.args(["--nofile=256", "outgate", "run", "--policy", POLICY, "sh"]).start());
    agent.run("true");
    let open = descriptors(&agent);
    agent.begin(&format!("mkfifo release; {} <> release", load("hold", 1000)));
    let held: u32 = agent.0.read_line().parse().unwrap();
    assert!((50..128).contains(&held), "{held}");
    bed.script_outside("echo > release");
    assert_eq!(agent.result(), held.to_string());

    settle(&agent, open);
    assert_eq!(agent.run(&load("churn", 200)), "200");
    assert_eq!(agent.run(&format!("python3 load.py churn {HOST} 8 1")), "0");
    let end = agent.0.finish();
    end.stderr_has("Too many open files").stderr_has(&format!("{} failed", 1000 - held));
    assert!(end.stderr.lines().count() < 30, "{end}");
}

#[test]
fn a_large_program_is_not_read() {
    let bed = bed();
    bed.script_outside(&format!("cp {PYTHON} large; truncate --size 150M large"));
    bed.policy(&[rule(
        "echo",
        &real_path(bed.project().join("large")),
        &[&format!("host: {HOST}, port: 7")],
    )]);
    let mut agent = bed.agent(&[]);
    assert_eq!(agent.run(&load("burst", 20).replace("python3", "./large")), "20");
    assert!(kibibytes(&agent) < 16 * 1024);
}
