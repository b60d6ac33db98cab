//! Unix sockets, and traffic that is not captured, with and without the kernel's help.

use std::os::unix::net::UnixDatagram;

use crate::support::*;

#[test]
fn host_sockets_are_out_of_reach_even_in_granted_directories() {
    let bed = Bed::new();
    bed.mkdir("../shared");
    let servers = ["here.sock", "../shared/there.sock"].map(|path| bed.unix(path, |_| Ok(())));
    let datagrams = UnixDatagram::bind(bed.project().join("log.sock")).unwrap();
    bed.give("log.sock");
    for kernel in KERNELS {
        let tries = ["unix:here.sock", "unix:../shared/there.sock", "datagram:log.sock"];
        let outcome = bed.python(kernel, &["--read", "../shared"], "guards.py", &tries);
        assert_eq!(outcome.success().stdout.matches("=E").count(), 3, "{outcome}");
        bed.python(kernel, &[], "swap_race.py", &["here.sock"]).stdout_has("finished");
    }
    assert_eq!(servers.map(|server| server.connections()), [0, 0]);
    datagrams.set_nonblocking(true).unwrap();
    assert!(datagrams.recv(&mut [0]).is_err());
}

#[test]
fn the_hosts_abstract_sockets_are_out_of_reach() {
    let bed = Bed::new();
    let hold = "import socket as s; held = s.create_server('\\0bus', family=s.AF_UNIX); print(); input()";
    let mut holder = bed.command(PYTHON).args(["-uc", hold]).start();
    holder.read_line();
    bed.command(PYTHON).args([bed.program("guards.py"), "to_abstract:bus"]).run().stdout_has("=ok");
    for kernel in KERNELS {
        bed.python(kernel, &[], "guards.py", &["to_abstract:bus"]).stdout_has("=ECONNREFUSED");
    }
}

#[test]
fn outgate_lends_no_privilege_when_it_connects_and_believes_only_the_kernel() {
    let bed = Bed::new();
    let server = bed.unix("here.sock", |_| Ok(()));
    assert_eq!(bed.python(KERNELS[1], &[], "forged_listing.py", &["here.sock"]).stdout, "1 refused\n");
    assert_eq!(server.connections(), 0);
    for kernel in KERNELS {
        let outcome = bed.python(kernel, &[], "guards.py", &["netlink:0", "netlink:77"]);
        assert_eq!(outcome.stdout, "netlink=ok\nnetlink=EPERM\n");
    }
}

#[test]
fn renames_do_not_disturb_the_search_for_a_socket() {
    assert_eq!(Bed::new().python(KERNELS[1], &[], "guards.py", &["renames:/tmp/s"]).stdout, "renames=ok\n");
}

#[test]
fn a_socket_is_granted_by_itself() {
    let bed = Bed::new();
    bed.mkdir("../run");
    let [granted, beside, local] =
        ["../run/a.sock", "../run/b.sock", "c.sock"].map(|path| bed.unix(path, |_| Ok(())));
    for kernel in KERNELS {
        let flags = ["--socket", "../run/a.sock", "--socket", "c.sock"];
        let outcome = bed.python(
            kernel,
            &flags,
            "guards.py",
            &["unix:../run/a.sock", "unix:../run/b.sock", "unix:c.sock"],
        );
        assert_eq!(outcome.success().stdout, "unix=ok\nunix=ENOENT\nunix=ok\n");
    }
    assert_eq!([granted.connections(), beside.connections(), local.connections()], [3, 0, 3]);
    bed.sandbox(&["--socket", "../run"], &["true"]).run().exits(125).stderr_has("not a Unix socket");
    bed.sandbox(&["--ssh-agent"], &["true"]).run().exits(125).stderr_has("SSH_AUTH_SOCK");
}

#[test]
fn sockets_made_inside_work() {
    let bed = Bed::new();
    for kernel in KERNELS {
        let outcome = bed.python(
            kernel,
            &[],
            "guards.py",
            &["own:/tmp/s", &format!("own:{kernel}.sock"), "abstract:name"],
        );
        assert_eq!(outcome.success().stdout, "own=ok\nown=ok\nabstract=ok\n");
        assert_eq!(
            bed.python(kernel, &[], "sockets.py", &["own_server", "localhost", "80"]).allowed(),
            "inside\n"
        );
        assert_eq!(
            bed.python(kernel, &[], "sockets.py", &["blocking", "localhost", "4"]).allowed(),
            "ECONNREFUSED\n"
        );
    }
}

#[test]
fn what_dodges_capture_finds_nowhere_to_go() {
    let bed = Bed::new();
    let (tcp, udp) = (bed.echo("10.0.1.42:80"), bed.udp("10.0.1.42:80"));
    let outcome = bed.python(
        KERNELS[0],
        &["--allow", "10.0.1.42:80"],
        "guards.py",
        &["udp:10.0.1.42", "fast_open:10.0.1.42"],
    );
    assert_eq!(outcome.success().stdout, "udp=ENETUNREACH\nfast_open=ENETUNREACH\n");
    udp.set_nonblocking(true).unwrap();
    assert!(tcp.connections() == 0 && udp.recv(&mut [0]).is_err());
}
