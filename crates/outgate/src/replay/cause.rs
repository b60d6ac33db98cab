//! Whether a denial's cause is in its record. Only the reason tells, so these words are part of the log's format:
//! a reason that is reworded needs its new words here, beside the old.

/// In the reason for a connection that no rule refused.
const BEYOND_RULES: [&str; 7] = [
    "TLS hello",
    "TLS handshake",
    "malformed HTTP",
    "does not speak HTTP",
    "has changed since",
    "stand-in address",
    "could reach anything",
];
/// After what a request asked for, if that breaks a rule.
const VIOLATIONS: [&str; 2] = [" not permitted by policy", " blocked by deny rule"];
/// In the other reasons that depend on nothing but the method and path.
const BY_REQUEST_LINE: [&str; 2] = ["has an encoded slash", "and the endpoint allows nothing else"];

#[derive(Clone, Copy, PartialEq)]
pub enum Cause<'r> {
    Recorded,
    /// This request line or call breaks a rule.
    Violation(&'r str),
    /// Another policy may refuse it too, and there is no telling.
    Unrecorded,
}

impl<'r> Cause<'r> {
    pub fn of(engine: &str, is_request: bool, reason: &'r str) -> Self {
        let holds = |parts: &[&str]| parts.iter().any(|part| reason.contains(part));
        match VIOLATIONS.iter().find_map(|end| reason.strip_suffix(end)) {
            _ if engine == "rego" => Cause::Recorded,
            Some(subject) if is_request => Cause::Violation(subject),
            _ if is_request && !holds(&BY_REQUEST_LINE) => Cause::Unrecorded,
            _ if !is_request && holds(&BEYOND_RULES) => Cause::Unrecorded,
            _ if !is_request && engine == "l7" && !reason.contains("cannot enforce") => Cause::Unrecorded,
            _ => Cause::Recorded,
        }
    }

    /// The call in the body of a request with this method, if that is what was refused.
    pub fn call(self, method: &str) -> Option<&'r str> {
        let Cause::Violation(subject) = self else { return None };
        let is_line = subject.strip_prefix(method).is_some_and(|rest| rest.starts_with(" /"));
        (!is_line).then(|| subject.trim_end_matches(" with these arguments"))
    }
}
