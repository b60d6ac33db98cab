//! The company's proxy: a mock, or Squid.

use super::*;

pub const PASSWORD: &str = "hunter2@/x";
/// As it is in the proxy's URL, and the start of what Basic authentication makes of it.
const SPELLINGS: [&str; 2] = ["hunter2", "YWxpY2U6aHVudGVy"];
/// Only the proxy knows this name, which is at [`PUBLIC`].
pub const OUTSIDE: &str = "outside.example.com";

#[derive(Clone, Copy)]
pub enum Kind {
    Mock,
    #[cfg(feature = "full")]
    Squid,
}

/// Makes a test of each function for each [`Kind`].
macro_rules! with_each_proxy {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn mock() {
                super::$test(super::Kind::Mock);
            }

            #[test]
            #[cfg(feature = "full")]
            fn squid() {
                super::$test(super::Kind::Squid);
            }
        }
    )*};
}
pub(crate) use with_each_proxy;

pub struct Proxy<'a> {
    pub bed: &'a Bed,
    pub url: String,
    process: Option<Running>,
}

impl<'a> Proxy<'a> {
    /// It listens on port 3128 of the lab's host. The options are `tls`, `only-443` and `only-names`.
    pub fn start(bed: &'a Bed, kind: Kind, options: &[&str]) -> Proxy<'a> {
        bed.write("../proxy/proxy.hosts", format!("{PUBLIC} {OUTSIDE}\n"));
        bed.write("../proxy/proxy.log", "");
        let identity = bed.ca().issue("localhost");
        bed.write("../proxy/proxy.pem", identity.certificate_pem() + &identity.key_pem());
        let mut command = match kind {
            Kind::Mock => {
                let mut mock = bed.command(PYTHON);
                mock.arg(bed.write("../proxy/mock.py", include_str!("upstream_proxy.py")));
                mock.arg(format!("alice:{PASSWORD}")).args(options);
                mock
            }
            #[cfg(feature = "full")]
            Kind::Squid => crate::squid::command(bed, options),
        };
        let process = command.current_dir(bed.home().join("proxy")).start();
        eventually("the proxy to listen", || {
            assert!(!process.stderr().contains("FATAL"), "{}", process.stderr());
            bed.connect(Side::Host, "127.0.0.1:3128").ok()
        });
        let scheme = if options.contains(&"tls") { "https" } else { "http" };
        Proxy { bed, url: format!("{scheme}://alice:hunter2%40%2Fx@localhost:3128"), process: Some(process) }
    }

    pub fn stop(&mut self) {
        let process = self.process.take().unwrap();
        process.signal(rustix::process::Signal::KILL);
        eventually("the proxy to end", || self.bed.connect(Side::Host, "127.0.0.1:3128").err());
    }

    pub fn set<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.env("HTTPS_PROXY", &self.url).env("http_proxy", &self.url)
    }

    /// Runs a script in a sandbox behind the proxy, and asserts that the password shows nowhere.
    #[track_caller]
    pub fn run(&self, flags: &[&str], script: &str) -> Outcome {
        self.run_with(&[], flags, script)
    }

    #[track_caller]
    pub fn run_with(&self, variables: &[(&str, &str)], flags: &[&str], script: &str) -> Outcome {
        let outcome = self
            .set(&mut self.bed.sandbox(flags, &["sh", "-ec", script]))
            .envs(variables.iter().copied())
            .run();
        let kept =
            self.bed.script_outside("find $XDG_STATE_HOME -type f -exec cat {} + | tr -cd '[:print:]'");
        for text in [&outcome.stdout, &outcome.stderr, &kept] {
            assert!(!SPELLINGS.iter().any(|password| text.contains(password)), "{text}");
        }
        outcome
    }

    pub fn log(&self) -> String {
        self.bed.read("../proxy/proxy.log")
    }

    /// Waits until the log has this text. Its lines are `METHOD TARGET STATUS`.
    #[track_caller]
    pub fn logged(&self, text: &str) {
        eventually(&format!("{text:?} in the proxy's log"), || self.log().contains(text).then_some(()));
    }
}
