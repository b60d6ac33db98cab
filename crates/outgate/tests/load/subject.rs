//! The outgate under test, as `run` or as `serve`, and a shell whose connections go through it.

use std::fs;

use rustix::process::Signal;

use crate::support::*;

const PROXY: &str = "127.0.0.1:3128";

#[derive(Clone, Copy)]
pub enum Way {
    Run,
    Serve,
}

/// Makes a test of each function for each [`Way`].
macro_rules! each_way {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn run() {
                super::$test(crate::Way::Run);
            }

            #[test]
            fn serve() {
                super::$test(crate::Way::Serve);
            }
        }
    )*};
}
pub(crate) use each_way;

pub struct Subject {
    pub shell: Agent,
    proxy: Option<Running>,
    idle_descriptors: usize,
}

impl Subject {
    /// Starts it with [`POLICY`], logging to [`Bed::log`].
    pub fn start(bed: &Bed, way: Way, flags: &[&str]) -> Subject {
        match way {
            Way::Run => Subject::of(bed.agent(flags), None),
            Way::Serve => {
                let mut serve = bed.outgate(&["serve", "--policy", POLICY, "--drain-timeout=0", "--log"]);
                let proxy = serve.arg(bed.log()).args(flags).start();
                proxy.wait_for_stderr("listening on");
                let variables = [("http_proxy", PROXY), ("https_proxy", PROXY)];
                Subject::of(Agent(bed.command("sh").envs(variables).start()), Some(proxy))
            }
        }
    }

    pub fn of(shell: Agent, proxy: Option<Running>) -> Subject {
        let mut subject = Subject { shell, proxy, idle_descriptors: 0 };
        subject.idle_descriptors = subject.descriptors();
        subject
    }

    pub fn process(&self) -> &Running {
        self.proxy.as_ref().unwrap_or(&self.shell.0)
    }

    /// Writes [`POLICY`] anew, and returns once that is in force.
    pub fn reload(&self, bed: &Bed, policy: &str) {
        let reloads = || self.process().stderr().matches("is in force").count();
        let before = reloads();
        bed.write(POLICY, policy);
        match self.proxy {
            None => _ = bed.outgate(&["reload"]).run().success(),
            Some(_) => eventually("the reload", || (reloads() > before).then_some(())),
        }
    }

    pub fn finish(self) -> Outcome {
        let Some(proxy) = self.proxy else { return self.shell.0.finish() };
        proxy.signal(Signal::TERM);
        proxy.wait()
    }

    /// Its own memory, without the pages of its executable.
    pub fn kibibytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process().id())).unwrap();
        let size = |line: &str| line.strip_prefix("RssAnon:")?.split_whitespace().next()?.parse().ok();
        status.lines().find_map(size).unwrap()
    }

    /// Waits until no more descriptors are open than at the start, and the spare sockets and pipes.
    pub fn settle(&self) {
        let most = self.idle_descriptors + 100;
        eventually("the descriptors to be closed", || (self.descriptors() < most).then_some(()));
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.process().id())).unwrap().count()
    }
}
