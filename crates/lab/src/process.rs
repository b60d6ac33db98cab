//! Running commands within a time limit.

use std::fmt;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, PidfdFlags, Signal};

use crate::{Step, lock};

/// How long any one wait may last before it panics.
pub const TIME_LIMIT: Duration = Duration::from_secs(60);

/// How long output is awaited after a command's end, in case a process it left behind holds the pipes.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Ways to start a [`Command`] that can't hang a test.
pub trait Run {
    /// Runs to the end with no input, capturing the output. Panics after [`TIME_LIMIT`].
    #[track_caller]
    fn run(&mut self) -> Outcome;

    /// Starts in the background, with pipes for input and output.
    #[track_caller]
    fn start(&mut self) -> Running;

    /// Starts in the background, with whatever input and output the command was given, such as a terminal.
    #[track_caller]
    fn start_as_is(&mut self) -> Running;
}

impl Run for Command {
    fn run(&mut self) -> Outcome {
        self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).start_as_is().wait()
    }

    fn start(&mut self) -> Running {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).start_as_is()
    }

    fn start_as_is(&mut self) -> Running {
        let words = std::iter::once(self.get_program()).chain(self.get_args());
        let command = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let started = Instant::now();
        let mut child = self.spawn().or_panic(format_args!("start `{command}`"));
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        Running { command, started, child, stdout, stderr, lines_read: 0 }
    }
}

/// Calls `probe` until it returns something, and panics after [`TIME_LIMIT`].
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll_for(TIME_LIMIT, probe).ok_or("time is up").or_panic(format_args!("wait for {what}"))
}

fn poll_for<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || started.elapsed() > limit {
            return found;
        }
        thread::sleep((started.elapsed() / 4).clamp(Duration::from_micros(200), Duration::from_millis(20)));
    }
}

/// A command in the background. Dropping it kills the process.
pub struct Running {
    command: String,
    started: Instant,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    lines_read: usize,
}

impl Running {
    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends the process a signal.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).or_panic("send a signal");
    }

    /// Writes a line to its input.
    #[track_caller]
    pub fn send_line(&mut self, line: &str) {
        let input = self.child.stdin.as_mut().expect("the input is an open pipe");
        let sent = input.write_all(format!("{line}\n").as_bytes());
        sent.or_panic(format_args!("write to {self}"));
    }

    /// Waits for the next line of its output, and returns it without the newline.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let line = self.wait_for(&self.stdout, "a line", |text| {
            text.split_inclusive('\n').nth(self.lines_read)?.strip_suffix('\n').map(String::from)
        });
        self.lines_read += 1;
        line
    }

    /// Waits until its error output holds `wanted`.
    #[track_caller]
    pub fn wait_for_stderr(&self, wanted: &str) {
        self.wait_for(&self.stderr, wanted, |text| text.contains(wanted).then_some(()));
    }

    /// Its error output so far.
    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Closes its input, then waits for the end.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for the end with its input left open. Panics after [`TIME_LIMIT`].
    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let process = rustix::process::pidfd_open(Pid::from_child(&self.child), PidfdFlags::empty())
            .or_panic("watch a process");
        let limit = Timespec::try_from(TIME_LIMIT).expect("the limit is small");
        let ended = rustix::io::retry_on_intr(|| {
            rustix::event::poll(&mut [PollFd::new(&process, PollFlags::IN)], Some(&limit))
        });
        assert!(ended == Ok(1), "still running after {TIME_LIMIT:?}: {self}");
        let elapsed = self.started.elapsed();
        let status = self.child.wait().or_panic("reap a process");
        poll_for(LAST_OUTPUT, || (self.stdout.has_ended() && self.stderr.has_ended()).then_some(()));
        Outcome {
            command: self.command.clone(),
            status,
            stdout: self.stdout.text(),
            stderr: self.stderr(),
            elapsed,
        }
    }

    #[track_caller]
    fn wait_for<T>(&self, stream: &Capture, what: &str, find: impl Fn(&str) -> Option<T>) -> T {
        let found = poll_for(TIME_LIMIT, || {
            let has_ended = stream.has_ended();
            let found = find(&stream.text());
            (found.is_some() || has_ended).then_some(found)
        });
        found.flatten().ok_or(self).or_panic(format_args!("read {what}"))
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`\n--- stdout\n{}--- stderr\n{}", self.command, self.stdout.text(), self.stderr())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// How a command ended. Its `Display` form shows everything, for use in a failed assertion.
pub struct Outcome {
    pub command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
}

impl Outcome {
    /// The exit status as a shell reports it: 128 plus the signal, if one ended the command.
    pub fn code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| 128 + self.status.signal().unwrap_or(0))
    }

    /// Asserts that the command exited with 0.
    #[track_caller]
    pub fn success(&self) -> &Self {
        self.exits(0)
    }

    /// Asserts that the command exited with `code`.
    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert!(self.code() == code, "expected exit status {code}: {self}");
        self
    }

    /// Asserts that the command did not exit with 0.
    #[track_caller]
    pub fn failure(&self) -> &Self {
        assert!(!self.status.success(), "expected a failure: {self}");
        self
    }

    /// Asserts that the output holds `text`.
    #[track_caller]
    pub fn stdout_has(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout: {self}");
        self
    }

    /// Asserts that the error output holds `text`.
    #[track_caller]
    pub fn stderr_has(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr: {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { command, status, stdout, stderr, elapsed } = self;
        write!(f, "`{command}` ({status}, {elapsed:.2?})\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}

/// Everything that has come out of a pipe.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(pipe: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = bytes.clone();
        let reader = pipe.map(|mut pipe| {
            thread::spawn(move || {
                let mut chunk = [0; 16 * 1024];
                while let Ok(count @ 1..) = pipe.read(&mut chunk) {
                    lock(&sink).extend(&chunk[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&lock(&self.bytes)).into_owned()
    }

    fn has_ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }
}
