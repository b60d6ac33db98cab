//! Why a connection is refused, and what the user can do about it.
//!
//! The sandboxed program chooses the host in a denial, so no hint holds anything that declares it when pasted.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;

use crate::address::Class;
use crate::grant::Grant;
use crate::host::{Destination, Host};
use crate::inspection::Unenforceable;
use crate::text::{inert, quoted};

pub(crate) const MAX_REASON_BYTES: usize = 255;

/// How many ports or programs a reason names. A denial keeps one more, to tell that there are others.
pub(crate) const SHOWN: usize = 6;

#[derive(Clone, Debug)]
pub struct Denial(Box<Facts>);

#[derive(Clone, Debug)]
struct Facts {
    to: Destination,
    kind: DenialKind,
    grant: Option<Grant>,
    address: Option<(IpAddr, Class)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DenialKind {
    /// No endpoint names the host.
    UnknownHost,
    /// Endpoints name the host on other ports. These are the first few.
    WrongPort {
        allowed: Vec<u16>,
    },
    /// The rules for the destination list other programs. These are the first few.
    WrongProgram {
        program: Option<PathBuf>,
        listed: Vec<String>,
    },
    /// A rule lists this path, but the file is not the one that was there at the start.
    ChangedExecutable {
        path: PathBuf,
    },
    /// The rule for the destination lists no program that can match.
    NoBinaries,
    WildcardToPrivate,
    ProposedToPrivate,
    /// The address is private, and `allowed_ips` holds only `public`.
    PublicOnly,
    OutsideAllowedIps,
    /// The address is private, and the range that holds it has public addresses too.
    RangeNotPrivate {
        range: IpNet,
    },
    Forbidden,
    /// There was no answer to judge.
    NoAddress,
    CannotEnforce(Unenforceable),
    /// A TLS hello names a host that the program may not reach at the dialled address.
    Fronting,
    /// The policy allows it, and the guard objects with this message.
    Guardrail(String),
}

/// The step that refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    Ssrf,
    Policy,
    L7,
    Rego,
}

impl Engine {
    pub(crate) const ALL: [Engine; 4] = [Engine::Policy, Engine::Ssrf, Engine::L7, Engine::Rego];

    pub fn as_str(self) -> &'static str {
        match self {
            Engine::Ssrf => "ssrf",
            Engine::Policy => "policy",
            Engine::L7 => "l7",
            Engine::Rego => "rego",
        }
    }
}

impl Denial {
    pub(crate) fn new(to: &Destination, kind: DenialKind) -> Self {
        Self(Box::new(Facts { to: to.clone(), kind, grant: None, address: None }))
    }

    pub(crate) fn by(mut self, grant: &Grant) -> Self {
        self.0.grant = Some(grant.clone());
        self
    }

    pub(crate) fn at(mut self, ip: IpAddr, class: Class) -> Self {
        self.0.address = Some((ip, class));
        self
    }

    pub fn kind(&self) -> &DenialKind {
        &self.0.kind
    }

    /// The grant that came closest, if any matched host and port.
    pub fn grant(&self) -> Option<&Grant> {
        self.0.grant.as_ref()
    }

    /// The address that was refused, if it came to that.
    pub fn address(&self) -> Option<(IpAddr, Class)> {
        self.0.address
    }

    pub fn engine(&self) -> Engine {
        use DenialKind::*;
        match self.kind() {
            UnknownHost
            | WrongPort { .. }
            | WrongProgram { .. }
            | ChangedExecutable { .. }
            | NoBinaries
            | Fronting => Engine::Policy,
            WildcardToPrivate
            | ProposedToPrivate
            | PublicOnly
            | OutsideAllowedIps
            | RangeNotPrivate { .. }
            | Forbidden
            | NoAddress => Engine::Ssrf,
            CannotEnforce(_) => Engine::L7,
            Guardrail(_) => Engine::Rego,
        }
    }

    /// What was tried and why it failed, in one printable line of under 256 bytes.
    pub fn reason(&self) -> String {
        use DenialKind::*;
        let host = self.host();
        let port = self.0.to.port;
        let shown = |path: &PathBuf| inert(&path.to_string_lossy(), 80);
        let reason = match self.kind() {
            UnknownHost => format!("no rule allows {host}"),
            WrongPort { allowed } => {
                let plural = if allowed.len() == 1 { "" } else { "s" };
                format!("port {port} of {host} is not allowed, only port{plural} {}", first_few(allowed))
            }
            WrongProgram { program, listed } => {
                let program = program.as_ref().map_or("an unidentified program".into(), shown);
                format!("{program} may not reach {host}, which is allowed only for {}", first_few(listed))
            }
            ChangedExecutable { path } => {
                format!(
                    "{} is listed for {host}, but the file has changed since the sandbox started",
                    shown(path)
                )
            }
            NoBinaries => format!("the rule for {host} has no binaries that can match, so it grants nothing"),
            WildcardToPrivate | ProposedToPrivate => format!("{}, connection rejected", self.finding()),
            PublicOnly => format!("{}, but its allowed_ips admit public addresses only", self.finding()),
            OutsideAllowedIps => {
                let allowed = self.grant().and_then(|grant| grant.0.allowed_ips.as_ref());
                let allowed = allowed.map(ToString::to_string).unwrap_or_default();
                format!("{}, which is outside its allowed_ips: {allowed}", self.finding())
            }
            RangeNotPrivate { range } => {
                format!("{}, but {range} in its allowed_ips is not wholly private", self.finding())
            }
            Forbidden => format!("{}; no rule can allow it", self.finding()),
            Guardrail(message) => message.clone(),
            NoAddress => format!("{host} resolves to no address"),
            CannotEnforce(what) => {
                format!("the policy for {host} asks for {what}, which outgate cannot enforce")
            }
            Fronting => {
                let ip = self.address().map(|(ip, _)| ip.to_string()).unwrap_or_default();
                format!(
                    "the TLS hello names {host}, which this program may not reach at {ip} port {port} (domain fronting)"
                )
            }
        };
        inert(&reason, MAX_REASON_BYTES)
    }

    /// The next step, in a sentence or two.
    pub fn hint(&self) -> String {
        hint_about(self.grant(), |rule| self.advice(rule))
    }

    fn advice(&self, rule: &str) -> String {
        use DenialKind::*;
        let loopback = matches!(self.address(), Some((_, Class::Forbidden("loopback"))));
        match self.kind() {
            UnknownHost | Forbidden if loopback || self.0.to.host.is_local() => {
                "No policy opens this machine's loopback. To share a local service that you trust, start outgate with --host-port and connect to localhost.".into()
            }
            UnknownHost => "If you trust this host, add it to a rule in your policy or name it with the --allow flag.".into(),
            WrongPort { .. } => "Use an allowed port or, if you trust this one too, add it where the host is listed.".into(),
            WrongProgram { program: None, .. } => format!("Where programs cannot be told apart, as in `serve`, {rule} needs `/**` in its `binaries`, or --ignore-binaries."),
            WrongProgram { .. } => format!("Use a listed program or, if you trust this one, add it to the `binaries` of {rule}."),
            ChangedExecutable { .. } => "If you expected the change, check the file and start outgate again.".into(),
            NoBinaries => format!("List the programs that may connect under `binaries` in {rule}; for a script, list its interpreter."),
            WildcardToPrivate => format!(
                "The wildcard in {rule} reaches public addresses only. If you trust this host, declare its exact name, or list its network in an endpoint's `allowed_ips`."
            ),
            ProposedToPrivate => format!(
                "The endpoint in {rule} is proposed, so it reaches public addresses only. If you trust the host at this address, pin the address with `allowed_ips` or declare the endpoint yourself."
            ),
            PublicOnly => format!("Find out why the address is private. If that is expected, add its network to the `allowed_ips` in {rule}."),
            OutsideAllowedIps => format!(
                "If the address is right, add it to the `allowed_ips` in {rule}. A declared exact name without `allowed_ips` follows its address when it moves."
            ),
            RangeNotPrivate { .. } => format!(
                "A range with public addresses in it admits only those. If you trust this address, add a wholly private range to the `allowed_ips` in {rule}."
            ),
            Forbidden => "No policy opens this kind of address. Check the host and what it resolves to.".into(),
            Guardrail(_) => "A guardrail forbids this, and no policy or approval overrides it. Ask whoever maintains the guardrails.".into(),
            NoAddress => "Check that the name resolves outside the sandbox.".into(),
            CannotEnforce(Unenforceable::Middleware(key)) => {
                format!("To let this traffic pass unread, take the host out of the `endpoints` of middleware {}.", quoted(key))
            }
            CannotEnforce(Unenforceable::SqlRules) => format!(
                "Limit the database account instead, and remove the SQL rules from the endpoint in {rule}. A plain rule beside it does not override it."
            ),
            CannotEnforce(Unenforceable::Provider) => format!(
                "outgate has no providers. Remove `credential_binding` from the endpoint in {rule}, and bind the secret with --secret."
            ),
            CannotEnforce(Unenforceable::SkippedTls) => {
                format!("Remove `tls: skip` from the endpoint in {rule}, or remove what asks for its requests to be read.")
            }
            Fronting => "Have the program connect to the name that it sends in its TLS hello; that name needs a rule of its own.".into(),
        }
    }

    /// The host, short enough to leave room for the rest of a reason. The end of a name says whose it is.
    fn host(&self) -> String {
        let host = self.0.to.host.to_string();
        if host.len() <= 100 { host } else { format!("...{}", &host[host.len() - 97..]) }
    }

    /// The host and the address that it stands for.
    fn finding(&self) -> String {
        let Some((ip, class)) = self.address() else { return self.host() };
        let adjective = match class {
            Class::Public => "public",
            Class::Private => "internal",
            Class::Forbidden(what) => what,
        };
        match (&self.0.to.host, self.kind()) {
            (Host::Name(_), _) | (_, DenialKind::ProposedToPrivate) => {
                format!("{} resolves to {adjective} address {ip}", self.host())
            }
            (Host::Ip(_), _) => format!("the destination is {adjective} address {ip}"),
        }
    }
}

/// `advice` is given the words for the place where the grant can be changed.
pub(crate) fn hint_about(grant: Option<&Grant>, advice: impl Fn(&str) -> String) -> String {
    let Some(grant) = grant else { return advice("its rule") };
    match grant.0.rule.preset {
        Some(name) => {
            let copy = format!("your own copy of preset {name}");
            match advice(&copy) {
                hint if hint.contains(&copy) => {
                    format!(
                        "{hint} `outgate preset {name}` prints one, to give to --policy in place of the preset."
                    )
                }
                hint => hint,
            }
        }
        None if grant.source() == grant.rule() => advice(&format!("the {} flag", grant.rule())),
        None => advice(&format!("rule {} ({})", quoted(grant.rule()), grant.source())),
    }
}

fn first_few(items: &[impl ToString]) -> String {
    let shown: Vec<String> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    shown.join(", ") + if items.len() > SHOWN { " and others" } else { "" }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason())
    }
}

impl std::error::Error for Denial {}
