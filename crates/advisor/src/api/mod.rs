//! The agent's API, with OpenShell's routes and shapes. It can read and propose, and has no way to approve.

mod describe;
mod submission;

use std::path::Path;
use std::time::Duration;

use outgate_audit::{Actor, Audit};
use outgate_policy::{Policy, literal_program};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::describe::describe;
use crate::proposal::digest;
use crate::store::Report;
use crate::{Proposal, Session, Sighting, Status, Wish, yaml};

pub const MAX_BODY_BYTES: usize = 64 << 10;
/// How often a wait looks whether a reload has answered it.
const POLICY_POLL: Duration = Duration::from_millis(200);

/// A status and a JSON body.
type Reply = (u16, Value);

/// The API as one caller sees it.
pub struct Api<'a> {
    pub session: &'a Session,
    pub audit: &'a Audit,
    pub caller: &'a Actor,
    pub command: &'a str,
}

impl Api<'_> {
    pub const HOST: &'static str = "policy.local";

    pub async fn handle(&self, method: &str, path: &str, query: &str, body: &[u8]) -> Reply {
        let number = |name: &str, default: u64, most: u64| {
            let value = query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse::<i64>().ok());
            value.map_or(default, |value| value.clamp(1, most as i64) as u64)
        };
        match (method, path.split('/').collect::<Vec<_>>().as_slice()) {
            ("GET", ["", "v1", "policy", "current"]) => {
                (200, json!({"format": "yaml", "policy_yaml": describe(&self.session.hooks.policy())}))
            }
            ("GET", ["", "v1", "denials"]) => (
                200,
                json!({"denials": self.audit.recent_denials(number("last", 10, 100) as usize), "log_available": true}),
            ),
            ("POST", ["", "v1", "proposals"]) => self.propose(body).await,
            ("GET", ["", "v1", "proposals", id]) => self.state(id, None).await,
            ("GET", ["", "v1", "proposals", id, "wait"]) => {
                self.state(id, Some(Duration::from_secs(number("timeout", 60, 300)))).await
            }
            _ => Api::error(
                404,
                "not_found",
                "the routes are GET /v1/policy/current, GET /v1/denials, POST /v1/proposals, GET /v1/proposals/ID and \
                 GET /v1/proposals/ID/wait. Only a person outside the sandbox can approve",
            ),
        }
    }

    pub fn error(status: u16, code: &str, detail: &str) -> Reply {
        (status, json!({"error": code, "detail": detail}))
    }

    async fn propose(&self, body: &[u8]) -> Reply {
        let caller =
            self.caller.lineage.first().and_then(|program| program.path.to_str()).map(literal_program);
        let read = serde_json::from_slice(body)
            .map_err(|error| format!("the body is not JSON: {error}"))
            .and_then(|body: Value| {
                let operations = submission::read(&body, caller.as_deref(), &self.session.hooks.policy())?;
                Ok((operations, format!("{:.500}", body["intent_summary"].as_str().unwrap_or_default())))
            });
        let (operations, intent) = match read {
            Ok(read) => read,
            Err(detail) => return Api::error(400, "invalid_proposal", &detail),
        };
        let (mut accepted, mut reasons) = (Vec::new(), Vec::new());
        for operation in operations {
            let report = |mut wish: Wish| {
                wish.binary = real_program(&wish.binary).unwrap_or(wish.binary);
                let sighting = Sighting { wish, private: None, approved_for: None };
                Report {
                    rule_name: operation.rule_name.clone(),
                    intent: intent.clone(),
                    ..Report::new(sighting, self.command.into())
                }
            };
            match self.session.submit(operation.wishes.into_iter().map(report).collect()).await {
                Err(detail) => return Api::error(502, "proposal_submit_failed", &detail),
                // A person decides on each host, port and program by itself, so a chunk is a list of proposals.
                Ok(recorded) => {
                    if recorded.iter().any(|recorded| recorded.ids.is_empty()) {
                        reasons.push(format!(
                            "{}: too many proposals are waiting, so not all of it was taken",
                            operation.rule_name
                        ));
                    }
                    let ids: Vec<_> =
                        recorded.iter().flat_map(|recorded| &recorded.ids).map(i64::to_string).collect();
                    accepted.extend((!ids.is_empty()).then(|| ids.join("-")));
                }
            }
        }
        let body = json!({
            "status": "submitted",
            "accepted_chunks": accepted.len(),
            "rejected_chunks": reasons.len(),
            "rejection_reasons": reasons,
            "accepted_chunk_ids": accepted,
        });
        (202, body)
    }

    async fn state(&self, id: &str, wait: Option<Duration>) -> Reply {
        self.session.sync().await;
        let status = |chunk: &[&Proposal]| status(chunk, &self.session.hooks.policy());
        let is_decided = |proposals: &[Proposal]| {
            chunk(id, proposals).is_none_or(|chunk| status(&chunk) != Status::Pending)
        };
        let decided = async { while timeout(POLICY_POLL, self.session.until(is_decided)).await.is_err() {} };
        let timed_out = match wait {
            Some(limit) => timeout(limit, decided).await.is_err(),
            None => false,
        };
        let proposals = self.session.proposals();
        let Some(chunk) = chunk(id, &proposals) else {
            return Api::error(404, "chunk_not_found", "this sandbox has no proposal with that id");
        };
        let (first, status) = (chunk[0], status(&chunk));
        let current = describe(&self.session.hooks.policy());
        let rules = yaml::policy(&chunk.iter().map(|proposal| proposal.rule()).collect::<Vec<_>>());
        let second_step = "it resolves to a private address, which needs a second approval".to_owned();
        let needs_address =
            chunk.iter().any(|proposal| proposal.status == Status::NeedsAddress).then_some(&second_step);
        let findings: Vec<_> = needs_address
            .into_iter()
            .chain(chunk.iter().flat_map(|proposal| &proposal.risks))
            .cloned()
            .collect();
        let mut state = json!({
            "chunk_id": id,
            "status": status.as_str(),
            "rule_name": Some(first.rule_name.clone()).filter(|name| !name.is_empty()).unwrap_or_else(|| first.rule().0),
            "binary": first.wish.binary,
            "rejection_reason": chunk.iter().map(|proposal| &*proposal.reason).find(|reason| !reason.is_empty()).unwrap_or_default(),
            "validation_result": findings.join("; "),
            "application_error": "",
            "review_token": digest(&rules),
            "current_effective_policy_hash": digest(&current),
            "candidate_effective_policy_hash": digest(&if status == Status::Approved { current } else { current + &rules }),
        });
        if timed_out {
            state["timed_out"] = true.into();
        }
        if status == Status::Approved {
            state["policy_reloaded"] = wait.is_some().into();
        }
        (200, state)
    }
}

/// The path that the kernel reports for a program such as `/bin/curl`. Only the system's directories are
/// looked at, since the answer would tell the agent of files that it cannot see.
fn real_program(path: &str) -> Option<String> {
    let is_system = |path: &Path| {
        ["/usr/bin", "/usr/sbin", "/usr/local/bin", "/bin", "/sbin"]
            .iter()
            .any(|system| path.parent() == Some(Path::new(system)))
    };
    let real = Some(Path::new(path)).filter(|path| is_system(path))?.canonicalize().ok()?;
    real.to_str().filter(|_| real.starts_with("/usr") || is_system(&real)).map(literal_program)
}

fn chunk<'a>(id: &str, proposals: &'a [Proposal]) -> Option<Vec<&'a Proposal>> {
    let find = |id: &str| proposals.iter().find(|proposal| id.parse() == Ok(proposal.id));
    id.splitn(submission::MAX_WISHES, '-').map(find).collect()
}

/// To the agent, a proposal that waits for its second approval is pending, and one that the policy allows is approved.
fn status(chunk: &[&Proposal], policy: &Policy) -> Status {
    if chunk.iter().any(|proposal| proposal.status == Status::Rejected) {
        Status::Rejected
    } else if chunk.iter().any(|proposal| proposal.status.is_open() && !proposal.is_moot(policy)) {
        Status::Pending
    } else {
        Status::Approved
    }
}
