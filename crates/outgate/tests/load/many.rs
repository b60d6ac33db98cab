//! Memory and descriptors stay flat.

use rustix::process::{Resource, getrlimit};

use crate::*;

each_way!(
    thousands_of_open_connections_all_work_and_leave_nothing,
    short_connections_and_a_storm_of_denials_cost_no_memory_and_each_is_recorded,
);

fn thousands_of_open_connections_all_work_and_leave_nothing(way: Way) {
    let bed = bed();
    // Each takes two of outgate's descriptors.
    let count = (getrlimit(Resource::Nofile).maximum.unwrap() / 2 - 128).min(10_000);
    assert!(count >= 2000, "raise the hard limit on open files");
    let mut outgate = Subject::start(&bed, way, &[]);
    outgate.shell.begin(&format!("mkfifo release; {} <> release", load("hold", count)));
    assert_eq!(outgate.shell.0.read_line(), count.to_string());
    assert!(outgate.kibibytes() < 8192 + 8 * count);
    bed.script_outside("echo > release");
    assert_eq!(outgate.shell.result(), count.to_string());
    outgate.settle();
}

fn short_connections_and_a_storm_of_denials_cost_no_memory_and_each_is_recorded(way: Way) {
    const EACH: u64 = 3000;
    let bed = bed();
    let (mut outgate, mut sizes) = (Subject::start(&bed, way, &[]), Vec::new());
    for round in 0..3 {
        assert_eq!(outgate.shell.run(&load("churn", EACH)), EACH.to_string());
        assert_eq!(outgate.shell.run(&format!("python3 load.py storm r{round}.example.com 7 {EACH}")), "0");
        sizes.push(outgate.kibibytes());
    }
    outgate.settle();
    assert!(sizes[2] < sizes[1] + 1024, "{sizes:?}");
    let end = outgate.finish();
    end.stderr_has(&format!("{0} allowed, {0} denied", 3 * EACH));
    // `serve` shows a hundred more each minute.
    assert!(end.stderr.lines().count() < 1000);
    assert_eq!(bed.read(bed.log()).lines().count() as u64, 6 * EACH);
}

#[test]
fn out_of_descriptors_it_refuses_quietly_and_recovers() {
    let bed = bed();
    let mut limited = bed.command("prlimit");
    let mut agent = Agent(limited.args(["--nofile=256", "outgate", "run", "--policy", POLICY, "sh"]).start());
    agent.run("true");
    let mut outgate = Subject::of(agent, None);
    outgate.shell.begin(&format!("mkfifo release; {} <> release", load("hold", 1000)));
    let held: u32 = outgate.shell.0.read_line().parse().unwrap();
    assert!((50..128).contains(&held), "{held}");
    bed.script_outside("echo > release");
    assert_eq!(outgate.shell.result(), held.to_string());

    outgate.settle();
    assert_eq!(outgate.shell.run(&load("churn", 200)), "200");
    assert_eq!(outgate.shell.run(&format!("python3 load.py churn {HOST} 8 1")), "0");
    let end = outgate.finish();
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
    let mut outgate = Subject::start(&bed, Way::Run, &[]);
    assert_eq!(outgate.shell.run(&load("burst", 20).replace("python3", "./large")), "20");
    assert!(outgate.kibibytes() < 16 * 1024);
}
