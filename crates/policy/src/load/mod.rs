//! From policy files and `--allow` flags to a [`Policy`].

mod binaries;
mod endpoint;
mod export;
mod fit;
mod globs;
mod matcher;
mod matcher_fit;
mod middleware;
mod network;
mod protocol;
mod restrictions;
mod risk;
mod sandbox;
mod shadow;

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};

pub use binaries::literal_program;
pub use endpoint::parse_allowed_ip;

use crate::AsWritten;
use crate::diagnostic::{Diagnostic, Report};
use crate::grant::{Endpoint, Grant, Origin, Rule};
use crate::host::{Destination, split_port};
use crate::host_pattern::HostPattern;
use crate::index::Index;
use crate::inspection::Middleware;
use crate::policy::Policy;
use crate::program::Machine;
use crate::text::quoted;
use crate::yaml::{self, Fields, schema};
use binaries::Programs;
use risk::PublicSuffix;
use sandbox::Sandbox;

const ALLOW_FLAG: &str = "--allow";

/// Adds up policy files and `--allow` flags, and collects what is wrong with them.
pub struct Loader<'m> {
    machine: &'m dyn Machine,
    programs: Programs<'m>,
    sandbox: Sandbox,
    grants: Vec<Grant>,
    any_public: Option<Grant>,
    withheld: HashSet<Destination>,
    rule_count: usize,
    middlewares: Vec<Arc<Middleware>>,
    diagnostics: Vec<Diagnostic>,
    /// `Some` if risks are to be warned of.
    public_suffix: Option<PublicSuffix>,
}

#[derive(Debug)]
pub struct Loaded {
    /// `None` if any diagnostic is an error.
    pub policy: Option<Policy>,
    pub diagnostics: Vec<Diagnostic>,
}

impl<'m> Loader<'m> {
    pub fn new(machine: &'m dyn Machine) -> Self {
        Self {
            machine,
            programs: Programs::new(machine),
            sandbox: Sandbox::default(),
            grants: Vec::new(),
            any_public: None,
            withheld: HashSet::new(),
            rule_count: 0,
            middlewares: Vec::new(),
            diagnostics: Vec::new(),
            public_suffix: None,
        }
    }

    /// Has every rule that is added from now on apply to every program, whatever its `binaries` say.
    pub fn ignore_binaries(&mut self) {
        self.programs.are_ignored = true;
    }

    /// Has each file that is added from now on also warn of what is risky in it.
    pub fn warn_of_risks(&mut self, public_suffix: PublicSuffix) {
        self.public_suffix = Some(public_suffix);
    }

    /// Adds a policy file. `name` is only for messages and [`Grant::source`].
    pub fn add_file(&mut self, name: &str, bytes: &[u8]) {
        let diagnostics = yaml::read_file(name, bytes, |source, report| self.read(source, report));
        self.diagnostics.extend(diagnostics);
    }

    /// Adds a built-in policy, which no hint may ask the user to edit.
    pub fn add_preset(&mut self, name: &'static str, yaml: &str) {
        self.programs.preset = Some(name);
        self.add_file(&format!("preset {name}"), yaml.as_bytes());
        self.programs.preset = None;
    }

    /// Adds rules that the advisor wrote. The sandbox chose their `binaries`, so each is taken as written:
    /// the machine is not asked about it, and no symlink is followed.
    pub fn add_approved(&mut self, name: &str, yaml: &str) {
        let usual = std::mem::replace(&mut self.programs, Programs::new(&AsWritten));
        self.add_file(name, yaml.as_bytes());
        self.programs = usual;
    }

    /// Lets every program reach public addresses, as a proposed grant with the key `rule`. It applies only
    /// where no other grant matches, and never where the requests of any program are inspected.
    pub fn add_any_public(&mut self, rule: &str) {
        self.any_public = Some(for_every_program(rule, Origin::Proposed, HostPattern::Any, Vec::new()));
    }

    /// Keeps the grant of [`Loader::add_any_public`] from this destination.
    pub fn withhold(&mut self, to: &Destination) {
        self.withheld.insert(to.clone());
    }

    /// Declares `HOST[:PORT]` for every program. The port defaults to 443.
    pub fn add_allow(&mut self, spec: &str) {
        let flag = format!("{ALLOW_FLAG} {}", quoted(spec));
        let parsed = split_port(spec)
            .and_then(|(text, port)| Ok((text, HostPattern::for_grant(text)?, port.unwrap_or(443))));
        let (text, host, port) = match parsed {
            Ok(parsed) => parsed,
            Err(error) => {
                let fix = "write HOST or HOST:PORT, as in `api.example.com`, `*.example.com:8443` or `[fd00::5]:22`";
                return self.diagnostics.push(Diagnostic::new(true, &format!("{flag}: {error}"), fix));
            }
        };
        if let Some((message, fix)) = endpoint::host_warning(text, &host, port) {
            self.diagnostics.push(Diagnostic::new(false, &format!("{flag}: {message}"), &fix));
        }
        self.rule_count += 1;
        self.grants.push(for_every_program(ALLOW_FLAG, Origin::Declared, host, vec![port]));
    }

    pub fn finish(self) -> Loaded {
        let policy = (!self.diagnostics.iter().any(Diagnostic::is_error)).then(|| Policy {
            process: self.sandbox.process,
            requires_landlock: self.sandbox.requires_landlock,
            filesystem: self.sandbox.into_filesystem(),
            rule_count: self.rule_count,
            index: Index::new(&self.grants),
            grants: self.grants,
            any_public: self.any_public,
            withheld: self.withheld,
            middlewares: self.middlewares,
            guard: None,
        });
        Loaded { policy, diagnostics: self.diagnostics }
    }

    fn read(&mut self, source: &str, report: &mut Report) {
        let exported = export::without_header(source, report);
        let origin = if exported.is_some() { Origin::Proposed } else { Origin::Declared };
        let Some(root) = yaml::parse(exported.as_deref().unwrap_or(source), report) else { return };
        let Some(top) = root.fields(&schema::TOP, report) else { return };

        check_version(&top, report);
        self.sandbox.read(&top, self.machine.home(), report);
        let rules = top.entries("network_policies", report);
        let endpoints = network::read(rules, origin, &mut self.programs, report);
        self.middlewares.extend(middleware::read(
            top.entries("network_middlewares", report),
            &endpoints,
            report,
        ));
        if let Some(public_suffix) = self.public_suffix.filter(|_| !report.has_errors()) {
            risk::warn(&endpoints, public_suffix, report);
        }
        self.rule_count += rules.len();
        self.grants.extend(endpoints.into_iter().map(|written| written.grant));
    }
}

/// Whether an endpoint with these keys, beside a host and a port, loads.
pub(crate) fn loads(mut endpoint: Map<String, Value>) -> bool {
    endpoint.extend([("host".into(), "host.invalid".into()), ("port".into(), 443.into())]);
    let file = json!({"version": 1, "network_policies": {"rule": {"endpoints": [endpoint]}}});
    let mut loader = Loader::new(&AsWritten);
    loader.add_file("", file.to_string().as_bytes());
    loader.finish().policy.is_some()
}

/// The plain grant that a flag stands for.
fn for_every_program(flag: &str, origin: Origin, host: HostPattern, ports: Vec<u16>) -> Grant {
    Grant(Arc::new(Endpoint {
        rule: Arc::new(Rule::for_every_program(flag)),
        source: flag.into(),
        origin,
        host,
        ports,
        allowed_ips: None,
        skips_tls: false,
        inspection: None,
    }))
}

/// A preset has a header in place of a version.
fn check_version(top: &Fields, report: &mut Report) {
    if let Some(preset) = top.fields("preset", &schema::PRESET, report) {
        preset.text("name", report);
        preset.text("description", report);
    }
    let version =
        if top.get("preset").is_some() { top.get("version") } else { top.require("version", "1", report) };
    if let Some(node) = version
        && let Some(text) = node.text(report).filter(|text| *text != "1")
    {
        report.error(node.span, format!("unknown policy version {}", quoted(text)), "write `version: 1`");
    }
}
