//! Kernel features that programs take for granted, under a policy that lists no terminal or shared memory.

use rustix::pty::OpenptFlags;

use crate::NODE;
use crate::support::{Bed, Denials, POLICY, PYTHON};

fn bed() -> Bed {
    let bed = Bed::new();
    let policy = "version: 1
filesystem_policy:
  include_workdir: true
  read_only: [/usr, /lib, /proc, /dev/urandom, /etc, /var/log]
  read_write: [/tmp, /dev/null]
";
    bed.write(POLICY, policy);
    bed
}

#[test]
fn node_lists_only_the_sandboxs_own_interface() {
    let list = "Object.keys(os.networkInterfaces()).join()";
    assert_eq!(bed().inside(&[NODE, "--print", list]).allowed(), "lo\n");
}

#[test]
fn go_lists_only_the_sandboxs_own_interface() {
    let bed = bed();
    let list = bed.inside(&["/usr/bin/go", "run", bed.program("interfaces.go")]);
    // Some kernels put tunnel devices of their own into every new network namespace.
    let names: Vec<_> = list.allowed().lines().collect();
    assert!(names.contains(&"lo") && !names.contains(&"lab0"), "{list}");
}

#[test]
fn tmux_gets_a_terminal_and_the_hosts_stay_hidden() {
    let _host_terminal =
        rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    let script = "ls /dev/pts
        tmux new-session -d 'tty > terminal; tmux wait-for -S written; sleep 60'
        tmux wait-for written; cat terminal
        tmux list-windows | wc -l; tmux kill-server";
    assert_eq!(bed().script_inside(&[], script).allowed(), "ptmx\n/dev/pts/0\n1\n");
}

#[test]
fn a_python_process_pool_works() {
    let bed = bed();
    assert_eq!(bed.inside(&[PYTHON, bed.program("pool.py")]).allowed(), "285\n");
}
