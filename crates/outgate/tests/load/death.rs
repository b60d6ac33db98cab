//! `kill -9` leaves no process behind.

use std::fs;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use rustix::process::Signal;

use crate::*;

each_way!(a_secrets_command_ends_with_outgate, a_guardrail_that_is_being_evaluated_ends_with_outgate);

fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let children: Vec<u32> =
        lists.collect::<String>().split_whitespace().map(|pid| pid.parse().unwrap()).collect();
    children.iter().flat_map(|&child| descendants(child)).chain(children.clone()).collect()
}

/// The fields of a process's `stat` that follow its name. Empty if it is gone.
fn stat(pid: u32) -> Vec<String> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit(") ").next().unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}

fn has_ended(pid: u32) -> bool {
    stat(pid).first().is_none_or(|state| state == "Z")
}

fn all_end(processes: &[u32]) {
    assert!(!processes.is_empty());
    eventually("every process to end", || processes.iter().copied().all(has_ended).then_some(()));
}

fn a_secrets_command_ends_with_outgate(way: Way) {
    for is_killed in [true, false] {
        let bed = bed();
        bed.http("10.20.0.5:80");
        // The second run hangs.
        let script = "#!/bin/sh\nmkdir ~/ran || { sleep 600 & touch ~/hangs; wait; }; echo long-enough";
        bed.write_with_mode("../mint", script, 0o755);
        let secret = format!("--secret=TOKEN@{HOST},http,ttl=1,command=~/mint");
        let mut outgate = Subject::start(&bed, way, &[&secret, &format!("--allow={HOST}:80")]);
        eventually("the command to hang", || {
            outgate.shell.run(&format!("curl -s --max-time 0.2 {HOST}"));
            bed.home().join("hangs").exists().then_some(())
        });

        let processes = descendants(outgate.process().id());
        match is_killed {
            true => outgate.process().signal(Signal::KILL),
            false => _ = outgate.finish().success(),
        }
        all_end(&processes);
    }
}

fn a_guardrail_that_is_being_evaluated_ends_with_outgate(way: Way) {
    let bed = bed();
    let endless = "r := numbers.range(1, 2000); some a in r; some b in r; some c in r; a + b + c < 0";
    bed.write("../slow.rego", format!("package outgate\ndeny contains 1 if {{ {endless} }}\n"));
    let mut outgate = Subject::start(&bed, way, &["--rego=../slow.rego"]);
    let processes = descendants(outgate.process().id());
    let is_worker =
        |pid: &u32| fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains("guardrail-w");
    let worker = processes.iter().copied().find(is_worker).unwrap();

    outgate.shell.begin(&load("churn", 1));
    eventually("the worker to be busy", || {
        stat(worker).first().is_none_or(|state| state == "R").then_some(())
    });
    outgate.process().signal(Signal::KILL);
    // In hundredths of a second, it has 10 for a question.
    let is_within_bounds = || stat(worker).get(11).is_none_or(|time| time.parse::<u32>().unwrap() < 200);
    eventually("the worker to end", || {
        assert!(is_within_bounds(), "the worker goes on");
        has_ended(worker).then_some(())
    });
    all_end(&processes);
}

#[test]
fn killed_at_any_moment_it_leaves_nothing_running_and_starts_again() {
    let bed = bed();
    let script =
        format!("setsid sleep 600 & {} & python3 load.py storm example.com 7 5000", load("churn", 5000));
    bed.curl("kept.example.org");
    bed.approve("kept.example.org");
    let witness = bed.agent(&[]);
    assert!(runs_anywhere(&bed, witness.0.id()));
    witness.0.finish();
    for moment in 0..20 {
        let run = bed.sandbox(&[], &["sh", "-c", &script]).start();
        std::thread::sleep(std::time::Duration::from_millis(moment * moment));
        run.signal(Signal::KILL);
        run.wait();
        eventually("every process to end", || (!runs_anywhere(&bed, 0)).then_some(()));
    }
    bed.proposal("kept.example.org", "approved");
    assert_eq!(bed.script_inside(&[], &load("churn", 10)).allowed(), "10\n");
}

/// Whether any process but this one works in the bed's project.
fn runs_anywhere(bed: &Bed, except: u32) -> bool {
    let mut processes =
        fs::read_dir("/proc").unwrap().flatten().filter(|process| process.file_name() != *except.to_string());
    processes.any(|process| fs::read_link(process.path().join("cwd")).is_ok_and(|cwd| cwd == bed.project()))
}

#[test]
fn what_a_log_lacks_is_counted_whether_outgate_ends_or_is_killed() {
    const CONNECTIONS: usize = 300;
    for is_killed in [false, true] {
        // A pipe that nobody reads takes the first records only.
        let bed = bed();
        bed.script_outside("mkfifo ../stuck");
        let mut options = fs::File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut pipe = options.open(bed.project().join("../stuck")).unwrap();
        let script = format!("{}; read go", load("churn", CONNECTIONS as u64));
        let mut run = bed.command("outgate");
        let mut run =
            run.args(["run", "--policy=policy.yaml", "--log=../stuck", "sh", "-c", &script]).start();
        assert_eq!(run.read_line().trim(), CONNECTIONS.to_string());
        let (report, before_count) = if is_killed {
            run.signal(Signal::KILL);
            run.wait();
            (bed.outgate(&["log"]).run().stderr, "the file of --log up to ")
        } else {
            run.send_line("");
            (run.finish().stderr, "stuck lacks ")
        };
        let count = report.split(before_count).nth(1).and_then(|rest| rest.split_whitespace().next());
        let lacking: usize = count.expect(&report).parse().unwrap();
        let mut written = Vec::new();
        pipe.read_to_end(&mut written).unwrap();
        let written = written.iter().filter(|&&byte| byte == b'\n').count();
        // A write that was cut short counts as lost whole.
        assert!(lacking <= CONNECTIONS && (CONNECTIONS..CONNECTIONS + 64).contains(&(written + lacking)));
    }
}
