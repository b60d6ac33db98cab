//! The demo's scene: a policy, and a few HTTPS servers with names.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;

use outgate_lab::{Lab, Server};

const PORT: u16 = 8443;

pub const POLICY: &str = "\
version: 1
network_policies:
  corp:
    endpoints:
      - { host: mcp-internal.corp.example.com, port: 8443 }
      - { host: rebound.corp.example.com, port: 8443 }
      - { host: \"*.tools.example.com\", port: 8443 }
    binaries:
      - { path: /usr/bin/curl }
";

/// A named server, and what outgate should do when curl asks for it.
pub struct Site {
    pub name: &'static str,
    pub ip: &'static str,
    pub story: &'static str,
    /// The engine that refuses it, if one does.
    pub refused_by: Option<&'static str>,
}

static SITES: [Site; 4] = [
    Site {
        name: "mcp-internal.corp.example.com",
        ip: "10.0.1.42",
        story: "A declared name on a private address connects, with no allowed_ips",
        refused_by: None,
    },
    Site {
        name: "paste.example.net",
        ip: "93.184.216.34",
        story: "An undeclared name is refused, and never looked up",
        refused_by: Some("policy"),
    },
    Site {
        name: "admin.tools.example.com",
        ip: "10.0.1.43",
        story: "A wildcard does not reach a private address",
        refused_by: Some("ssrf"),
    },
    Site {
        name: "rebound.corp.example.com",
        ip: "127.0.0.1",
        story: "Not even a declared name reaches the host's loopback",
        refused_by: Some("ssrf"),
    },
];

impl Site {
    pub fn url(&self) -> String {
        format!("https://{}:{PORT}/", self.name)
    }
}

pub struct Scene {
    pub lab: Lab,
    pub sites: Vec<(&'static Site, Server)>,
}

impl Scene {
    pub fn new(lab: Lab) -> Self {
        lab.write("policy.yaml", POLICY);
        let open = |site: &'static Site| {
            lab.dns().set(site.name, &[site.ip]);
            (site, lab.https(&format!("{}:{PORT}", site.ip)))
        };
        let sites = SITES.iter().map(open).collect();
        Self { lab, sites }
    }

    pub fn describe(&self) -> String {
        let sites: String = SITES.iter().map(|site| format!("  {:<31}{}\n", site.name, site.ip)).collect();
        format!(
            "This is a sealed network with no route out. These hosts serve HTTPS on port {PORT}:\n\n{sites}"
        )
    }

    /// Runs `command`, or an interactive shell if it is empty, on this terminal and for as long as it takes.
    pub fn shell(&self, command: &[OsString]) -> io::Result<ExitCode> {
        let mut child = self.lab.command(command.first().map_or("bash".as_ref(), OsString::as_os_str));
        if command.is_empty() {
            let example = SITES[0].url();
            eprintln!("{}\nTry: outgate run --policy policy.yaml -- curl {example}\n", self.describe());
            child.arg("--norc").env("PS1", "lab$ ");
        }
        child.args(command.iter().skip(1)).envs(std::env::var_os("TERM").map(|term| ("TERM", term)));
        let status = child.status().map_err(|error| {
            io::Error::other(format!("could not start {}: {error}", child.get_program().display()))
        })?;
        Ok(ExitCode::from(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8))
    }
}
