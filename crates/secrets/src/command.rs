//! Runs the command that prints a value. It blocks, and starts no thread.

use std::ffi::{CStr, CString, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{env, io};

use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn};
use nix::sys::signal::{SigSet, Signal::SIGPIPE};
use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, Signal, WaitOptions, kill_process_group, pidfd_open, waitpid};

use crate::Problem;
use crate::value::Value;

const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Runs the command in `/`, beside a watcher that ends the whole group when its input ends. Only outgate holds the
/// other end of that, so this happens however outgate dies.
const WRAPPER: &CStr = c"
cd / && exec 3<&0 </dev/null || exit
{ read -r _ <&3; kill -KILL 0; } >/dev/null &
/bin/sh -c \"$1\" 3<&-
status=$?
kill -KILL $!
wait
exit $status";

enum End {
    Exited(Vec<u8>),
    Flooded,
    Late,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Command {
    pub line: String,
    pub environment: Vec<(OsString, OsString)>,
}

impl Command {
    pub fn new(line: &str) -> Self {
        Self { line: line.into(), environment: env::vars_os().collect() }
    }

    pub fn run(&self) -> Result<Value, Problem> {
        run_within(self, TIME_LIMIT)
    }
}

fn run_within(command: &Command, limit: Duration) -> Result<Value, Problem> {
    let failed = |error: io::Error| Problem::Spawn(error.into());
    let (output, writer) = io::pipe().map_err(failed)?;
    let (lifeline, _held) = io::pipe().map_err(failed)?;
    let child = spawn(command, lifeline, writer).map_err(failed)?;
    let end = watch(child, &output, Instant::now() + limit);
    if !matches!(end, Ok(End::Exited(_))) {
        let _ = kill_process_group(child, Signal::KILL);
    }
    let status = reap(child).map_err(failed)?;
    match end.map_err(failed)? {
        End::Exited(bytes) if status.success() => Value::from_line(bytes),
        End::Exited(_) => Err(Problem::Failed(status)),
        End::Flooded => Err(Problem::Long),
        End::Late => Err(Problem::TimedOut(limit.as_secs())),
    }
}

/// `std::process::Command` would pass on the caller's blocked signals. In a session of its own, the
/// command can be ended as a whole, and cannot prompt on the terminal that the sandbox reads.
fn spawn(command: &Command, stdin: io::PipeReader, stdout: io::PipeWriter) -> io::Result<Pid> {
    let null = File::options().write(true).open("/dev/null")?;
    let mut files = PosixSpawnFileActions::init()?;
    files.add_dup2(stdout.as_raw_fd(), 1)?;
    files.add_dup2(stdin.as_raw_fd(), 0)?;
    files.add_dup2(null.as_raw_fd(), 2)?;

    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&SIGPIPE.into())?;
    attributes.set_flags(
        PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF
            | PosixSpawnFlags::from_bits_retain(nix::libc::POSIX_SPAWN_SETSID.into()),
    )?;

    let variables = command
        .environment
        .iter()
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<Vec<_>, _>>()?;
    let arguments = [c"sh", c"-c", WRAPPER, c"sh", &CString::new(command.line.as_str())?];
    let child = posix_spawn("/bin/sh", &files, &attributes, &arguments, &variables)?;
    Pid::from_raw(child.as_raw()).ok_or_else(|| Errno::SRCH.into())
}

/// Waits for the exit rather than the end of the output, which a daemon such as gpg-agent may keep open.
fn watch(child: Pid, output: &io::PipeReader, deadline: Instant) -> io::Result<End> {
    let process = pidfd_open(child, PidfdFlags::empty())?;
    let mut bytes = Vec::with_capacity(Value::READ_LIMIT);
    let mut watched = vec![PollFd::new(&process, PollFlags::IN), PollFd::new(output, PollFlags::IN)];
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let left = Timespec::try_from(left).map_err(io::Error::other)?;
        match poll(&mut watched, Some(&left)) {
            Ok(0) => return Ok(End::Late),
            Err(Errno::INTR) => continue,
            ready => ready?,
        };
        if watched.get(1).is_none_or(|output| output.revents().is_empty()) {
            return Ok(End::Exited(bytes));
        }
        if rustix::io::read(output, spare_capacity(&mut bytes))? == 0 {
            watched.pop();
        } else if bytes.len() >= Value::READ_LIMIT {
            return Ok(End::Flooded);
        }
    }
}

fn reap(child: Pid) -> io::Result<ExitStatus> {
    let (_, status) = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty()))?.ok_or(Errno::CHILD)?;
    Ok(ExitStatus::from_raw(status.as_raw()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_command_is_ended_with_its_children() {
        let directory = tempfile::tempdir().unwrap();
        let mark = directory.path().join("mark");
        let line = format!("echo long-enough; (sleep 0.5; touch {}) & wait", mark.display());
        assert!(matches!(
            run_within(&Command::new(&line), Duration::from_millis(100)),
            Err(Problem::TimedOut(_))
        ));
        std::thread::sleep(Duration::from_millis(700));
        assert!(!mark.exists());
    }

    #[test]
    fn a_child_that_keeps_the_output_open_is_not_waited_for() {
        let value = run_within(&Command::new("sleep 2 & echo long-enough"), Duration::from_secs(1)).unwrap();
        assert_eq!(value.text(), "long-enough");
    }

    #[test]
    fn a_daemon_that_the_command_starts_outlives_it() {
        let directory = tempfile::tempdir().unwrap();
        let fifo = directory.path().join("fifo");
        let line = format!("mkfifo {0}; (sleep 0.2; echo alive > {0}) & echo long-enough", fifo.display());
        Command::new(&line).run().unwrap();
        let read = Command::new(&format!("echo still-$(cat {})", fifo.display())).run();
        assert_eq!(read.unwrap().text(), "still-alive");
    }

    #[test]
    fn it_runs_in_the_root_with_no_input_and_no_blocked_signal() {
        SigSet::from(nix::sys::signal::SIGTERM).thread_block().unwrap();
        let output = |line| Command::new(line).run().unwrap().text().to_owned();
        assert_eq!(output("echo $(pwd) $(readlink /proc/self/fd/0)"), "/ /dev/null");
        assert_eq!(output("exec sed -n 's/^SigBlk:.//p' /proc/self/status"), "0000000000000000");
    }
}
