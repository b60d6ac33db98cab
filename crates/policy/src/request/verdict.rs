//! Weighs the calls in a request against the rules of the endpoints that cover it.

use super::cause::Cause;
use super::reading::{Content, Listing, Reading};
use super::scope::{Covering, Scope};
use super::{Refusal, remedy};
use crate::grant::Grant;
use crate::rules::{Call, Effect, Line, Rpc};
use crate::text::{inert, list};

#[derive(Debug)]
pub(super) struct Passed {
    pub grant: Grant,
    pub operation: Option<String>,
    pub calls: Vec<Call>,
    pub audited: Option<Refusal>,
    pub listing: Option<Listing>,
}

impl Passed {
    pub fn by(grant: &Grant) -> Self {
        Self { grant: grant.clone(), operation: None, calls: Vec::new(), audited: None, listing: None }
    }
}

impl Scope {
    pub fn judge(&self, content: Content) -> Result<Passed, Refusal> {
        let all: Vec<&Covering> = self.endpoints.iter().collect();
        let mut reading = Reading::default();
        let (grant, audited) = match self.weigh(self.lead_of_all(), &all, content, &mut reading) {
            Ok(grant) => (grant, None),
            Err(refusal) if refusal.cause().is_violation() => {
                (self.excuse(&refusal, content)?, Some(refusal))
            }
            Err(refusal) => return Err(refusal),
        };
        Ok(Passed {
            grant: grant.clone(),
            operation: describe(&reading.calls),
            calls: reading.calls,
            audited,
            listing: reading.listing,
        })
    }

    /// The grant that lets a violation pass. Endpoints that audit soften only their own rules: those that enforce
    /// must allow the request by themselves.
    fn excuse(&self, violation: &Refusal, content: Content) -> Result<&Grant, Refusal> {
        let enforcing: Vec<&Covering> = self.endpoints.iter().filter(|it| !it.rules().audits).collect();
        let Some(lead) = self.lead(enforcing.iter().copied()) else {
            let may_excuse =
                |it: &&Covering| it.may_allow && (it.grant.is_declared() || !self.is_enforced_by_user);
            return self
                .endpoints
                .iter()
                .find(may_excuse)
                .map(|it| &it.grant)
                .ok_or_else(|| violation.clone());
        };
        if enforcing.len() == self.endpoints.len() {
            return Err(violation.clone());
        }
        self.weigh(lead, &enforcing, content, &mut Reading::default()).map_err(|refusal| {
            match refusal.cause() {
                Cause::DenyRule(_) => refusal,
                _ => violation.clone(),
            }
        })
    }

    /// The grant that allows the first call, if `among` allow them all and deny none.
    fn weigh<'s>(
        &'s self,
        lead: &'s Covering,
        among: &[&'s Covering],
        content: Content,
        reading: &mut Reading,
    ) -> Result<&'s Grant, Refusal> {
        let line = &self.line;
        let outcome = reading.read(self, lead, among, content);
        let refuse = |cause, by: &Covering| Refusal::new(cause, &by.grant, line).expecting(&reading.expects);
        outcome.map_err(|cause| refuse(cause, lead))?;

        for call in reading.calls.iter().chain(&reading.aspects) {
            if let Some(endpoint) = among.iter().find(|it| it.rules().denies(line, call)) {
                return Err(refuse(Cause::DenyRule(subject(line, call)), endpoint));
            }
        }
        if let Some(cause) = &reading.objection {
            let remedy = remedy::new_endpoint(line, false).filter(|_| matches!(cause, Cause::NotAnUpgrade));
            return Err(refuse(cause.clone(), lead).with_remedy(remedy));
        }

        let peers = || among.iter().filter(|it| it.may_allow && it.protocol() == lead.protocol());
        let mut first = None;
        let mut missing = Vec::new();
        for call in &reading.calls {
            match peers().find(|it| it.rules().allows(line, call)) {
                Some(endpoint) => first = first.or(Some(&endpoint.grant)),
                None => missing.push(call),
            }
        }
        if let (Some(grant), []) = (first, &missing[..]) {
            return Ok(grant);
        }
        let call = missing.first().copied().unwrap_or(&Call::Http);
        let mut what = subject(line, call);
        if let Call::Rpc(Rpc { tool: Some(tool), .. }) = call
            && peers().any(|it| it.rules().allows(line, &Call::Rpc(Rpc::tool(&tool.name, None))))
        {
            what += " with these arguments";
        } else if peers()
            .flat_map(|it| &it.rules().allow)
            .any(|rule| rule.matches_path(Effect::Allow, line, call))
        {
            what += " with this query";
        }
        Err(refuse(Cause::NoRule(what), lead).with_remedy(remedy::beside(lead, line, &missing)))
    }
}

/// What a reason calls it.
fn subject(line: &Line, call: &Call) -> String {
    inert(&call.describe().unwrap_or_else(|| format!("{} {}", line.method, line.target.path())), 180)
}

fn describe(calls: &[Call]) -> Option<String> {
    let mut described = calls.iter().filter_map(Call::describe).peekable();
    described.peek()?;
    Some(inert(&list(described, 3), 200))
}
