//! What was asked for, and where it stands.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ipnet::IpNet;
use outgate_policy::{
    Destination, Executable, Grant, Integrity, Loader, Machine, Origin, Policy, ProgramFile,
};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::yaml;

const KEY_PREFIX: &str = "advisor_";

/// The words of a policy's text that may name an exported rule.
pub fn exported_keys(text: &str) -> Vec<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words
        .filter(|word| word.starts_with(KEY_PREFIX) && *word != "advisor_proposed")
        .map(String::from)
        .collect()
}

/// Some keys of a policy's mapping.
pub type Keys = Map<String, Value>;

/// What approvals belong to: one project directory with one set of policy files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub project: PathBuf,
    /// Real paths, sorted.
    pub policies: Vec<PathBuf>,
}

impl Scope {
    pub fn new(project: &Path, policies: &[PathBuf]) -> Scope {
        let real = |path: &PathBuf| project.join(path).canonicalize().unwrap_or_else(|_| project.join(path));
        let mut policies: Vec<_> = policies.iter().map(real).collect();
        policies.sort();
        policies.dedup();
        Scope { project: project.to_owned(), policies }
    }
}

/// A rule that someone inside would like. It never changes, so an id always means what was shown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Wish {
    pub to: Destination,
    /// An entry of `binaries`.
    pub binary: String,
    /// The request rules and options of each endpoint. Empty for a plain connection.
    pub restrictions: Vec<Keys>,
}

/// Which addresses an approval admits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The first approval.
    Public,
    /// The second: only these ranges.
    Pinned(Vec<IpNet>),
    /// The second: the user has adopted the endpoint.
    Declared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Pending,
    Approved,
    /// It has its first approval, and the name resolved to a private address.
    NeedsAddress,
    Rejected,
}

impl Status {
    pub(crate) const ALL: [Status; 4] =
        [Status::Pending, Status::Approved, Status::NeedsAddress, Status::Rejected];

    pub fn as_str(self) -> &'static str {
        match self {
            Status::Pending => "pending",
            Status::Approved => "approved",
            Status::NeedsAddress => "needs-address",
            Status::Rejected => "rejected",
        }
    }

    /// Whether it waits for a person.
    pub fn is_open(self) -> bool {
        matches!(self, Status::Pending | Status::NeedsAddress)
    }
}

#[derive(Clone, Debug)]
pub struct Proposal {
    pub id: i64,
    pub scope: Scope,
    pub wish: Wish,
    pub status: Status,
    /// What it grants now. A proposed endpoint in a policy file needs an address and grants nothing here.
    pub reach: Option<Reach>,
    /// The private addresses at which it was refused.
    pub addresses: Vec<IpAddr>,
    pub count: u64,
    pub first_seen: SystemTime,
    pub last_seen: SystemTime,
    pub risks: Vec<String>,
    /// Why it was rejected.
    pub reason: String,
    /// These three come from the sandbox.
    pub command: String,
    pub rule_name: String,
    pub intent: String,
}

impl Proposal {
    /// Whether [`Proposal::load`] has an effect.
    pub fn is_decided(&self) -> bool {
        self.reach.is_some() || self.status == Status::Rejected
    }

    /// The rule that is in force, or that the first approval would add.
    pub fn rule(&self) -> (String, Value) {
        self.wish.rule(self.reach.as_ref().unwrap_or(&Reach::Public))
    }

    /// Adds what this proposal grants, through the very YAML that was shown. What was rejected is not learned.
    pub fn load(&self, loader: &mut Loader) {
        if self.reach.is_some() {
            loader.add_approved(&format!("proposal {}", self.id), &yaml::policy(&[self.rule()]));
        } else if self.status == Status::Rejected {
            loader.withhold(&self.wish.to);
        }
    }
}

impl Wish {
    /// The key and body of the rule. The key depends on the body alone, so it can be looked for in a file.
    pub fn rule(&self, reach: &Reach) -> (String, Value) {
        let (stem, body) = (self.key_stem(), self.body(reach));
        match reach {
            Reach::Public => (stem, body),
            Reach::Pinned(_) => (format!("{stem}_pinned_{:.6}", digest(&body.to_string())), body),
            Reach::Declared => (format!("{stem}_declared"), body),
        }
    }

    /// What the name of each rule that it is exported as begins with.
    pub fn key_stem(&self) -> String {
        let host = self.to.host.to_string().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        format!(
            "{KEY_PREFIX}{host:.60}_{}_{:.8}",
            self.to.port,
            digest(&self.body(&Reach::Public).to_string())
        )
    }

    /// Whether it is for a plain connection to an endpoint that the user has had inspected since.
    pub fn is_outdated(&self, policy: &Policy) -> bool {
        let inspects = |grant: &Grant| grant.is_inspected() && grant.origin() == Origin::Declared;
        self.restrictions.is_empty() && policy.grants_for(&self.to).iter().any(inspects)
    }

    /// The program, whose ancestors are not known.
    pub(crate) fn lineage(&self) -> [Executable; 1] {
        [Executable { path: self.binary.clone().into(), integrity: Integrity::Fixed }]
    }

    fn body(&self, reach: &Reach) -> Value {
        let endpoint = |restrictions: &Keys| {
            let mut endpoint = Keys::new();
            endpoint.insert("host".into(), self.to.host.to_string().into());
            endpoint.insert("port".into(), self.to.port.into());
            if *reach != Reach::Declared {
                endpoint.insert("advisor_proposed".into(), true.into());
            }
            if let Reach::Pinned(ranges) = reach {
                endpoint.insert("allowed_ips".into(), ranges.iter().map(ToString::to_string).collect());
            }
            // Restrictions cannot say where the endpoint leads, or who trusts it.
            let is_restriction =
                |key: &str| !["host", "port", "ports", "advisor_proposed", "allowed_ips"].contains(&key);
            endpoint.extend(restrictions.clone().into_iter().filter(|(key, _)| is_restriction(key)));
            Value::Object(endpoint)
        };
        let endpoints: Vec<_> = match &self.restrictions[..] {
            [] => vec![endpoint(&Keys::new())],
            restrictions => restrictions.iter().map(endpoint).collect(),
        };
        json!({"endpoints": endpoints, "binaries": [{"path": self.binary}]})
    }

    /// Why the rule would not load or could never match, if so.
    pub(crate) fn fault(&self, reach: &Reach) -> Option<String> {
        let mut loader = Loader::new(&NoMachine);
        loader.add_approved("proposal", &yaml::policy(&[self.rule(reach)]));
        let loaded = loader.finish();
        let error = loaded.diagnostics.iter().find(|diagnostic| diagnostic.is_error());
        match loaded.policy.map(|policy| policy.permit(&self.to, None)) {
            Some(permit) => permit.err().map(|denial| denial.reason()),
            None => error.map(|error| format!("{}; {}", error.message(), error.fix())),
        }
    }

    /// What it allows beyond the connection, in a few words.
    pub fn requests(&self) -> String {
        let describe = |keys: &Keys| {
            let words = |allow: &Value| {
                let values = allow.as_object().into_iter().flat_map(Keys::values);
                values
                    .map(|value| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
                    .collect::<Vec<_>>()
                    .join(" ")
            };
            keys.get("access")
                .and_then(Value::as_str)
                .map(str::to_owned)
                .into_iter()
                .chain(allow_rules(keys).map(words))
                .collect::<Vec<_>>()
        };
        self.restrictions.iter().flat_map(describe).collect::<Vec<_>>().join(", ")
    }
}

pub(crate) fn allow_rules(keys: &Keys) -> impl Iterator<Item = &Value> {
    keys.get("rules").and_then(Value::as_array).into_iter().flatten().map(|rule| &rule["allow"])
}

pub(crate) fn digest(text: &str) -> String {
    format!("{:x}", Sha256::digest(text))
}

/// For loading rules only to see whether they are valid.
pub(crate) struct NoMachine;

impl Machine for NoMachine {
    fn home(&self) -> Option<&Path> {
        Some(Path::new("/home"))
    }

    fn program(&self, _: &Path) -> ProgramFile {
        ProgramFile::Missing
    }

    fn real_directory(&self, _: &Path) -> Option<PathBuf> {
        None
    }
}
