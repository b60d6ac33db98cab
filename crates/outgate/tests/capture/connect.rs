//! `connect` tells the truth, and behaves as it does outside.

use rustix::process::{PidfdFlags, getpid, pidfd_open};

use crate::support::*;
use crate::{HOST, bed, client};

#[test]
fn connect_succeeds_only_if_the_server_accepts() {
    let bed = bed();
    let server = bed.echo("10.0.1.42:7000");
    for (kernel, case) in KERNELS.iter().flat_map(|kernel| [(kernel, "blocking"), (kernel, "non_blocking")]) {
        assert_eq!(client(&bed, kernel, &[case]).allowed(), "ok\n");
    }
    server.stop();
    for kernel in KERNELS {
        assert_eq!(
            client(&bed, kernel, &["blocking"]).stderr_has("could not connect to 10.0.1.42:7000").stdout,
            "ECONNREFUSED\n"
        );
        bed.record().has(&[("action", "Allowed"), ("status", "Failure"), ("dst_endpoint.ip", "10.0.1.42")]);
        assert_eq!(client(&bed, kernel, &["non_blocking"]).stdout, "ECONNRESET\n");
    }
}

#[test]
fn a_silent_server_leaves_the_caller_waiting_but_not_stuck() {
    let bed = bed();
    bed.make_black_hole("10.0.1.42");
    for kernel in &KERNELS[..2] {
        assert_eq!(client(&bed, kernel, &["non_blocking"]).stdout, "EINPROGRESS\n");
        assert_eq!(client(&bed, kernel, &["send_timeout"]).stdout, "EINPROGRESS\n");
        client(&bed, kernel, &["interrupted"]).exits(1).stderr_has("interrupted");
        bed.record().has(&[("status", "Failure"), ("dst_endpoint.domain", HOST)]);
    }
}

#[test]
fn a_policy_denial_fails_at_once_with_eacces() {
    let bed = bed();
    for case in ["blocking", "non_blocking"] {
        assert_eq!(bed.python(KERNELS[0], &[], "sockets.py", &[case, HOST, "7000"]).stdout, "EACCES\n");
    }
}

#[test]
fn a_name_that_does_not_resolve_says_so() {
    let bed = Bed::new();
    let outcome = client(&bed, KERNELS[0], &["blocking"]);
    assert_eq!(outcome.stderr_has("could not resolve app.example.com").stdout, "EHOSTUNREACH\n");
}

#[test]
fn signals_threads_and_ipv6_sockets_make_no_difference() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    for kernel in &KERNELS[..2] {
        assert_eq!(client(&bed, kernel, &["under_signals"]).allowed(), "ok\n");
        assert_eq!(client(&bed, kernel, &["from_threads"]).allowed(), "100\n");
        assert_eq!(bed.records().len(), 100);
        assert_eq!(client(&bed, kernel, &["mapped"]).allowed(), "x\n");
    }
}

#[test]
fn a_thread_that_outlives_the_main_one_connects_where_threads_have_pidfds() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    let has_pidfds = pidfd_open(getpid(), PidfdFlags::from_bits_retain(libc::PIDFD_THREAD)).is_ok();
    let expected = if has_pidfds { "ok\n" } else { "ESRCH\n" };
    assert_eq!(client(&bed, KERNELS[0], &["after_main_thread"]).allowed(), expected);
}

#[test]
fn a_race_on_the_blocking_mode_does_not_stall_outgate() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    assert_eq!(client(&bed, KERNELS[0], &["flipping"]).allowed(), "ok\n");
}

#[test]
fn a_restarted_call_hears_of_its_success_where_outgate_connects_for_it() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    assert_eq!(client(&bed, KERNELS[1], &["restarted"]).allowed(), "ok ok ok EISCONN EISCONN\n".repeat(3));
    assert_eq!(client(&bed, KERNELS[1], &["overtaken"]).allowed(), "ok\n");
}

#[test]
fn malformed_dns_queries_are_logged_and_do_no_harm() {
    let bed = bed();
    bed.echo("10.0.1.42:7000");
    let outcome = client(&bed, KERNELS[0], &["bad_queries"]);
    assert_eq!(outcome.stderr_has("malformed DNS query").stderr_has("not a host name").stdout, "ok\n");
    assert!(!outcome.stderr.contains('\x1b'));
    assert_eq!(bed.records().iter().filter(|record| record.get("action") == "Denied").count(), 5);
    assert!(bed.dns().queries().iter().all(|query| query.name == HOST));
}
