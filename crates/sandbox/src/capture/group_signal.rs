//! `kill(0, …)`, on a kernel where it would also reach the host's processes in the user's job.

use std::fs;

use super::call::Call;
use crate::sys::process::group_of;
use crate::sys::signal;

/// Signals those members of the caller's process group that are inside the sandbox.
pub fn deliver(call: Call, init: i32) {
    let (caller, job) = (call.thread().as_raw_pid(), group_of(0));
    // A process that has left the job cannot name it to return.
    if group_of(caller) != job {
        return call.proceed();
    }
    let namespace = |pid: i32| fs::read_link(format!("/proc/{pid}/ns/pid")).ok();
    let (Some(inside), Ok(processes)) = (namespace(caller), fs::read_dir("/proc")) else { return };
    let pids = processes.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_member =
        |&pid: &i32| pid != init && group_of(pid) == job && namespace(pid).as_ref() == Some(&inside);
    let members: Vec<i32> = pids.filter(is_member).collect();
    if !call.is_waiting() {
        return;
    }
    // A caller that survives must have its answer first, or the signal would restart its call.
    let signal = call.argument(1) as i32;
    let mut call = Some(call);
    call.take_if(|_| signal != libc::SIGKILL).into_iter().for_each(|call| call.answer(Ok(())));
    for pid in members {
        let _ = signal::kill(pid, signal);
    }
}
