//! The endpoints that cover a request, and the checks that need only its head.

use std::sync::Arc;

use http::HeaderMap;

use super::cause::Cause;
use super::headers::{self, METHOD_OVERRIDES, PATH_OVERRIDES};
use super::{Head, Refusal, Target, remedy};
use crate::grant::Grant;
use crate::rules::{Line, Protocol, Rules, Selects};

#[derive(Clone, Debug)]
pub(super) struct Scope {
    pub line: Line,
    pub websocket: bool,
    pub has_body: bool,
    /// Empty unless an endpoint's protocol reads them.
    pub headers: HeaderMap,
    /// Never empty. In the order of their rule keys.
    pub endpoints: Vec<Covering>,
    /// The user wrote an enforcing endpoint for this connection, for whichever path.
    pub is_enforced_by_user: bool,
}

/// An endpoint with request rules whose `path` covers the request.
#[derive(Clone, Debug)]
pub(super) struct Covering {
    pub grant: Grant,
    /// Its `path` matches as written, and not just loosely.
    pub is_exact: bool,
    /// It is exact, and admits the dialled address. Any other endpoint only restricts.
    pub may_allow: bool,
}

impl Covering {
    pub fn rules(&self) -> &Rules {
        self.grant.rules().expect("only endpoints with rules cover a request")
    }

    pub fn protocol(&self) -> Protocol {
        self.rules().protocol
    }
}

pub(super) fn specificity(rules: &Rules) -> usize {
    rules.selector.as_ref().map_or(0, |selector| selector.specificity)
}

impl Scope {
    /// `None` if no grant has request rules.
    pub fn new(
        grants: &[Grant],
        admits: impl Fn(&Grant) -> bool,
        head: &Head,
    ) -> Result<Option<Self>, Refusal> {
        let ruled = || grants.iter().filter_map(|grant| Some((grant, grant.rules()?)));
        let Some((first, _)) = ruled().next() else { return Ok(None) };
        let target = Target::parse(head.target)
            .map_err(|flaw| Refusal::of_received(Cause::Target(flaw), first, head.method, head.target))?;
        let line = Line { method: head.method.into(), target };

        let covering = ruled().filter_map(|(grant, rules)| {
            let selects =
                rules.selector.as_ref().map_or(Selects::Yes, |selector| selector.selects(&line.target));
            let is_exact = selects == Selects::Yes;
            (selects != Selects::No).then(|| Covering {
                grant: grant.clone(),
                is_exact,
                may_allow: is_exact && admits(grant),
            })
        });
        let endpoints: Vec<_> = covering.collect();
        if endpoints.is_empty() {
            let refusal = Refusal::new(Cause::NoEndpoint, first, &line);
            return Err(refusal.with_remedy(remedy::new_endpoint(&line, head.websocket)));
        }
        let reads_headers = endpoints.iter().any(|endpoint| endpoint.protocol().has_calls());
        let scope = Self {
            line,
            websocket: head.websocket,
            has_body: head.has_body && !head.websocket,
            headers: if reads_headers { head.headers.clone() } else { HeaderMap::new() },
            endpoints,
            is_enforced_by_user: ruled().any(|(grant, rules)| grant.is_declared() && !rules.audits),
        };
        scope.check_head(head.headers).map_err(|cause| scope.refuse(cause))?;
        Ok(Some(scope))
    }

    /// Of `among`, the endpoint that says how the request is read. Only those with its protocol can allow it.
    ///
    /// A protocol that looks deeper comes before `rest`, then a declared endpoint before a proposed one, then the
    /// more specific `path`.
    pub fn lead<'s>(&self, among: impl DoubleEndedIterator<Item = &'s Covering>) -> Option<&'s Covering> {
        among.rev().max_by_key(|endpoint| {
            let protocol = endpoint.protocol();
            let is_websocket = protocol == Protocol::Websocket;
            let depth = match protocol {
                Protocol::Websocket if !self.websocket => 0,
                Protocol::Rest => 1,
                _ => 2,
            };
            (depth, endpoint.grant.is_declared(), is_websocket, specificity(endpoint.rules()), protocol)
        })
    }

    pub fn lead_of_all(&self) -> &Covering {
        self.lead(self.endpoints.iter()).unwrap_or(&self.endpoints[0])
    }

    pub fn may_allow(&self, grant: &Grant) -> bool {
        self.endpoints.iter().any(|endpoint| endpoint.may_allow && Arc::ptr_eq(&endpoint.grant.0, &grant.0))
    }

    /// `None` if no rule reads the body.
    pub fn body_limit(&self) -> Option<usize> {
        let lead = self.has_body.then(|| self.lead_of_all().rules())?;
        lead.protocol.has_calls().then_some(lead.body_limit)
    }

    pub fn refuse(&self, cause: Cause) -> Refusal {
        Refusal::new(cause, &self.lead_of_all().grant, &self.line)
    }

    /// Refuses what a server could take for another request than the one that is judged.
    fn check_head(&self, headers: &HeaderMap) -> Result<(), Cause> {
        let all_rules = || self.endpoints.iter().map(Covering::rules);
        if self.line.target.has_encoded_slash() {
            let rank = |endpoint: &Covering| {
                (
                    endpoint.grant.is_declared(),
                    specificity(endpoint.rules()),
                    endpoint.rules().allows_encoded_slash,
                )
            };
            if !matches!(self.endpoints.iter().map(rank).max(), Some((.., true))) {
                return Err(Cause::EncodedSlash);
            }
        }
        let method_override = headers::any_of(headers, METHOD_OVERRIDES)
            .or_else(|| self.line.target.query().may_have("_method").then_some("_method"))
            .filter(|_| all_rules().any(Rules::minds_method));
        match method_override.or_else(|| headers::any_of(headers, PATH_OVERRIDES)) {
            Some(name) => Err(Cause::Override(name)),
            None => Ok(()),
        }
    }
}
