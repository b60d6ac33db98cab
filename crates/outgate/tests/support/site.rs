//! HTTPS servers written in Python, and the libraries that `scripts/test` installs for test programs.

use std::path::PathBuf;
use std::process::Command;

use outgate_lab::{Run, Running, Side};

use super::{Bed, PYTHON};

/// Where `scripts/test` puts what comes from npm, pip and conda.
pub fn dev_tools() -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    cache.unwrap_or_else(|| std::env::home_dir().expect("there is a home").join(".cache")).join("outgate-dev")
}

impl Bed {
    /// The command for a server of `tests/programs` that answers for `name`. Start it with [`listening`].
    pub fn python_site(&self, program: &str, name: &str, ip: &str, port: u16) -> Command {
        self.program("lab_site.py");
        self.program("ws_frames.py");
        self.add_address(ip);
        self.dns().set(name, &[ip]);
        let identity = self.ca().issue(name);
        let certificate =
            self.write(format!("../{name}.pem"), identity.certificate_pem() + &identity.key_pem());
        let mut server = self.command_in(Side::World, PYTHON);
        server.args([self.program(program), ip, &port.to_string()]).arg(certificate);
        server
    }

    /// Brings the Python libraries into the lab, and returns the directory for `PYTHONPATH`.
    pub fn python_libraries(&self) -> String {
        let mut python = Command::new(dev_tools().join("python/bin/python"));
        let site = python.args(["-c", "import site; print(site.getsitepackages()[0])"]).run();
        self.expose(site.success().stdout.trim(), "site-packages").display().to_string()
    }

    /// Makes the npm packages the project's own, and returns the directory to grant.
    pub fn node_libraries(&self) -> String {
        let modules = self.expose(dev_tools().join("node_modules"), "node_modules");
        std::os::unix::fs::symlink(&modules, self.project().join("node_modules")).expect("the link is new");
        modules.display().to_string()
    }
}

#[track_caller]
pub fn listening(server: &mut Command) -> Running {
    let mut server = server.start();
    assert_eq!(server.read_line(), "ready");
    server
}

/// Ends a server, and returns the lines that it printed once it was listening.
#[track_caller]
pub fn printed(server: Running) -> Vec<String> {
    server.signal(rustix::process::Signal::KILL);
    server.wait().stdout.lines().skip(1).map(String::from).collect()
}
