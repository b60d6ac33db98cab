//! The store under many users, sudden death and damage.

use rustix::process::Signal;

use crate::bed;
use crate::support::*;

#[test]
fn many_sandboxes_and_commands_share_the_store() {
    let bed = Bed::new();
    let runs: Vec<_> = (0..8)
        .map(|n| {
            bed.outgate(&["run", "--", CURL, "-s", "same.example.com", &format!("own{n}.example.com")])
                .start()
        })
        .collect();
    runs.into_iter().for_each(|run| assert!(!run.finish().stderr.contains("store")));
    let approvals: Vec<_> =
        (1..=9).map(|id| bed.outgate(&["advisor", "approve", &id.to_string()]).start()).collect();
    approvals.into_iter().for_each(|approval| _ = approval.finish().success());
    assert_eq!(bed.proposals().iter().filter(|proposal| proposal.get("status") == "approved").count(), 9);
    bed.proposal("same.example.com", "approved").has(&[("count", "8")]);
}

#[test]
fn killing_outgate_at_any_moment_loses_no_confirmed_approval() {
    let bed = Bed::new();
    bed.inside(&[CURL, "-s", "http://n[1-40].example/"]);
    let writer = bed.sandbox(&[], &[CURL, "-s", "http://n1.example/[1-20000]"]).start();
    let mut confirmed = Vec::new();
    for id in 1..=40 {
        let approval = bed.outgate(&["advisor", "approve", &id.to_string()]).start();
        if id < 40 {
            std::thread::sleep(std::time::Duration::from_micros(id * id * 20));
            approval.signal(Signal::KILL);
        }
        confirmed.extend(approval.wait().stdout.contains("is approved").then_some(id as usize));
    }
    writer.signal(Signal::KILL);
    writer.wait();
    let proposals = bed.proposals();
    assert!(
        !confirmed.is_empty() && confirmed.iter().all(|id| proposals[id - 1].get("status") == "approved")
    );
}

#[test]
fn a_damaged_newer_or_removed_store_opens_nothing() {
    let bed = bed();
    bed.curl("public.example.com");
    bed.approve("public.example.com");
    let path = bed.state().join("outgate/advisor.db");
    let mut bytes = std::fs::read(&path).unwrap();
    let mut agent = bed.agent(&[]);
    assert!(agent.reaches("public.example.com"));
    bed.script_outside("rm $XDG_STATE_HOME/outgate/advisor.db*");
    eventually("the approval to lapse", || (!agent.reaches("public.example.com")).then_some(()));
    agent.0.finish();

    let (cut, scrambled) =
        (bytes[..bytes.len() / 2].to_vec(), [&bytes[..4096], &vec![7; bytes.len() - 4096]].concat());
    // SQLite keeps the format's number in bytes 60 to 63.
    bytes[63] = 2;
    for (contents, message) in [
        (bytes, "Upgrade outgate"),
        (vec![b'x'; 8192], "not a database"),
        (Vec::new(), "not a store of outgate's"),
        (cut, "malformed"),
        (scrambled, "malformed"),
    ] {
        bed.write(&path, &contents);
        bed.curl("public.example.com").stderr_has(message).denied("public.example.com:80", "policy");
        bed.advisor("list").exits(1).stderr_has(message);
        assert_eq!(std::fs::read(&path).unwrap(), contents);
    }
}

/// A run that is killed leaves the log behind.
#[test]
fn a_damaged_write_ahead_log_undoes_no_revocation() {
    for damage in
        ["rm $log", "truncate --size 10000 $log", "printf garbage | dd of=$log conv=notrunc bs=1 seek=100"]
    {
        let bed = bed();
        bed.curl("public.example.com");
        let id = bed.approve("public.example.com");
        let mut agent = bed.agent(&[]);
        agent.reaches("before.example.com");
        bed.proposal("before.example.com", "pending");
        bed.advisor(&format!("revoke {id}")).success();
        agent.reaches("after.example.com");
        bed.proposal("after.example.com", "pending");
        agent.0.signal(Signal::KILL);
        agent.0.wait();

        bed.script_outside(&format!("log=$XDG_STATE_HOME/outgate/advisor.db-wal; [ -s $log ]; {damage}"));
        bed.curl("public.example.com").denied("public.example.com:80", "policy");
        bed.proposal("public.example.com", "rejected");
    }
}

#[test]
fn a_locked_store_holds_up_no_signal() {
    let bed = bed();
    bed.curl("public.example.com");
    let lock = "import os, sqlite3
store = sqlite3.connect(os.environ['XDG_STATE_HOME'] + '/outgate/advisor.db')
store.executescript('PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE')
input('locked\\n')";
    let mut holder = bed.command(PYTHON).args(["-c", lock]).start();
    holder.read_line();
    let mut run = bed.sandbox(&[], &["sh", "-c", "sleep 0.2; echo ready; sleep 600"]).start();
    run.read_line();
    run.signal(Signal::TERM);
    // Had outgate waited for the lock, it would have given up and said so.
    assert_eq!(run.wait().exits(143).stderr, "");
}

#[test]
fn a_store_that_was_removed_without_its_log_stays_removed() {
    let bed = bed();
    bed.curl("public.example.com");
    bed.approve("public.example.com");
    let mut agent = bed.agent(&[]);
    agent.reaches("other.example.com");
    bed.proposal("other.example.com", "pending");
    agent.0.signal(Signal::KILL);
    agent.0.wait();
    bed.script_outside("rm $XDG_STATE_HOME/outgate/advisor.db");
    bed.curl("new.example.com");
    bed.curl("public.example.com").denied("public.example.com:80", "policy");
}

/// The file was written by the first release, for the project `/`. It never changes.
#[test]
fn a_store_of_format_1_opens_whole() {
    let bed = Bed::new();
    bed.write(bed.state().join("outgate/advisor.db"), include_bytes!("format-1.db"));
    let statuses: Vec<_> = bed.proposals().iter().map(|proposal| proposal.get("status")).collect();
    assert_eq!(statuses.join(" "), "pending approved approved approved rejected rejected approved");
    bed.advisor("show 5").stdout_has("use the mirror");

    for (target, address, method, status) in [
        ("pending.example.com", "93.184.216.34", "GET", 1),
        ("paste.example.net", "93.184.216.34", "GET", 0),
        ("paste.example.net", "10.0.1.42", "GET", 1),
        ("mcp-internal.corp.example.com", "10.9.9.9", "GET", 0),
        ("admin.tools.example.com", "10.0.1.9", "GET", 0),
        ("admin.tools.example.com", "10.0.2.9", "GET", 1),
        ("revoked.example.com", "93.184.216.34", "GET", 1),
        ("docs.example.com", "93.184.216.34", "GET", 0),
        ("docs.example.com", "93.184.216.34", "POST", 1),
    ] {
        let mut explain = bed.outgate(&["explain", "--resolves-to", address, "--method", method]);
        explain.arg(format!("https://{target}:8443/")).current_dir("/").run().exits(status);
    }
}
