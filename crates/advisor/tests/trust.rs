//! No sequence of first steps gives a proposed grant a private address, or takes one from a declared grant.

use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use outgate_advisor::{Api, Decision, Error, Hooks, Proposal, Scope, Session, Store, merge, sighting};
use outgate_audit::{Actor, Audit};
use outgate_policy::{AsWritten, Denial, Destination, Executable, Integrity, Loader, Policy};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

const HOSTS: [&str; 4] = ["a.example.com", "b.example.com", "x.wild.example.com", "10.20.0.7"];
const PROGRAMS: [&str; 3] = ["/usr/bin/curl", "/usr/bin/git", "/usr/bin/*"];
const PRIVATE: &str = "10.20.0.7";
const DECLARED: &str = "\
version: 1
network_policies:
  api: # the user's
    endpoints: [{host: a.example.com, port: 443}, {host: '*.wild.example.com', port: 443}]
    binaries: [/usr/bin/curl]
";

#[derive(Clone, Debug)]
enum Step {
    /// A host and a program.
    Connect(usize, usize),
    /// The same, through the API, reusing the user's rule name.
    Propose(usize, usize),
    Decide(i64, Decision),
    Reload,
    Restart,
    /// Merges the approvals into the policy file.
    Export,
}

fn step() -> impl Strategy<Value = Step> {
    let pair = || (0..HOSTS.len(), 0..PROGRAMS.len());
    let decision = prop_oneof![4 => Just(Decision::Approve), 1 => Just(Decision::Reject(String::new())), 1 => Just(Decision::Revoke)];
    prop_oneof![
        3 => pair().prop_map(|(host, program)| Step::Connect(host, program)),
        2 => pair().prop_map(|(host, program)| Step::Propose(host, program)),
        4 => (1..4i64, decision).prop_map(|(id, decision)| Step::Decide(id, decision)),
        1 => Just(Step::Reload),
        1 => Just(Step::Restart),
        2 => Just(Step::Export),
    ]
}

/// The policy text and the approvals that a run has in force.
struct Run(Mutex<(String, Vec<Proposal>)>);

impl Hooks for Run {
    fn policy(&self) -> Arc<Policy> {
        let (text, approvals) = &*self.0.lock().unwrap();
        let mut loader = Loader::new(&AsWritten);
        loader.add_file("policy.yaml", text.as_bytes());
        approvals.iter().for_each(|approval| approval.load(&mut loader));
        Arc::new(loader.finish().policy.unwrap())
    }

    fn apply(&self, approvals: Vec<Proposal>) {
        self.0.lock().unwrap().1 = approvals;
    }

    fn announce(&self, _: &Proposal) {}

    fn complain(&self, error: &Error) {
        panic!("{error}");
    }
}

fn attempt(host: usize, program: usize) -> (Destination, Actor) {
    let lineage = vec![Executable { path: PROGRAMS[program].into(), integrity: Integrity::Fixed }];
    (Destination::parse(HOSTS[host], Some(443)).unwrap(), Actor { lineage, ..Actor::default() })
}

fn reach(policy: &Policy, host: usize, program: usize, ip: &str) -> Result<(), Denial> {
    let ((to, actor), ip) = (attempt(host, program), ip.parse::<IpAddr>().unwrap());
    policy.permit(&to, Some(&actor.lineage))?.vet(&[ip], &[]).map(drop)
}

async fn play(state: &Path, steps: Vec<Step>) {
    let (scope, mut file) = (Scope::new(state, &[]), DECLARED.to_owned());
    let start = |file: &String| {
        let run = Arc::new(Run(Mutex::new((file.clone(), Vec::new()))));
        (Session::start(state, scope.clone(), run.clone()).unwrap(), run)
    };
    let (mut store, audit) = (Store::open_or_create(state).unwrap(), Audit::new(|| true));
    let (mut session, mut run) = start(&file);
    for step in steps {
        match step {
            Step::Connect(host, program) => {
                let ((to, actor), policy) = (attempt(host, program), run.policy());
                let seen = reach(&policy, host, program, PRIVATE)
                    .err()
                    .and_then(|denial| sighting(&policy, &actor, &to, &denial));
                seen.into_iter().for_each(|seen| session.note(seen, String::new));
            }
            Step::Propose(host, program) => {
                let rule = json!({"name": "api", "endpoints": [{"host": HOSTS[host], "port": 443}], "binaries": [{"path": PROGRAMS[program]}]});
                let body =
                    json!({"operations": [{"addRule": {"ruleName": "api", "rule": rule}}]}).to_string();
                let api = Api { session: &session, audit: &audit, caller: &Actor::default(), command: "" };
                assert_eq!(api.handle("POST", "/v1/proposals", "", body.as_bytes()).await.0, 202);
            }
            Step::Decide(id, decision) => drop(store.decide(&[id], &decision, "test")),
            Step::Reload => run.0.lock().unwrap().0 = file.clone(),
            Step::Restart => {
                session.finish();
                (session, run) = start(&file);
            }
            Step::Export => {
                let granted = store.all().unwrap().into_iter().filter(|proposal| proposal.reach.is_some());
                file = merge(&file, &granted.map(|proposal| proposal.rule()).collect::<Vec<_>>()).unwrap();
            }
        }
        session.sync().await;
        let policy = run.policy();
        for (host, program) in
            (0..HOSTS.len()).flat_map(|host| (0..PROGRAMS.len()).map(move |program| (host, program)))
        {
            assert_eq!(
                reach(&policy, host, program, PRIVATE).is_ok(),
                (host, program) == (0, 0),
                "{host} {program} in {file}"
            );
        }
        for approval in store.all().unwrap().iter().filter(|proposal| proposal.reach.is_some()) {
            assert!(
                policy.permit(&approval.wish.to, None).is_ok(),
                "approval {} is not in force",
                approval.id
            );
        }
    }
    session.finish();
    assert!(file.starts_with(DECLARED));
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() })]

    #[test]
    fn only_the_declared_grant_reaches_a_private_address(steps in prop::collection::vec(step(), 1..30)) {
        let state = tempfile::tempdir_in("/dev/shm").unwrap();
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(play(state.path(), steps));
    }
}
