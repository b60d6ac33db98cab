//! Request rules. Every endpoint is for `api.example:443`.

mod arguments;
mod combining;
mod globs;
mod graphql;
mod mcp;
mod mutations;
mod redaction;
mod refusals;
mod rest;
mod rpc;
mod targets;
mod websocket;

use http::{HeaderMap, HeaderName};
use outgate_policy::*;
use serde_json::{Value, json};

use self::Outcome::*;
use crate::support::*;

const HOST: &str = "api.example";
const PROPOSED: &str = "advisor_proposed: true";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Pass,
    Audited,
    /// Refused with status 403.
    Denied,
    /// Refused with status 400.
    Invalid,
}

#[derive(Clone, Debug)]
struct Ask {
    method: String,
    target: String,
    headers: HeaderMap,
    body: Vec<u8>,
    websocket: bool,
    dialled: &'static str,
}

/// One file for each endpoint, with the rule keys `r0`, `r1` and so on.
fn files(endpoints: &[&str]) -> Vec<String> {
    let file = |(n, keys)| rule(&format!("r{n}"), &format!("host: {HOST}, port: 443, {keys}"), CURL);
    endpoints.iter().enumerate().map(file).collect()
}

#[track_caller]
fn with(endpoints: &[&str]) -> Policy {
    loads(load_all(&files(endpoints), &[]))
}

/// `line` is a method and a target.
fn ask(line: &str) -> Ask {
    let (method, target) = line.split_once(' ').unwrap();
    let (method, target) = (method.into(), target.into());
    Ask { method, target, headers: HeaderMap::new(), body: Vec::new(), websocket: false, dialled: "8.8.8.8" }
}

fn post(target: &str, body: impl ToString) -> Ask {
    ask(&format!("POST {target}")).header("content-type", "application/json").body(body.to_string())
}

fn upgrade(target: &str) -> Ask {
    Ask { websocket: true, ..ask(&format!("GET {target}")).header("upgrade", "websocket") }
}

fn call(method: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method})
}

fn tool(name: &str, arguments: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}})
}

fn document(text: &str) -> Ask {
    post("/graphql", json!({"query": text}))
}

fn outcome(judged: Result<Option<&Refusal>, &Refusal>) -> Outcome {
    match judged.map_err(Refusal::status) {
        Ok(None) => Pass,
        Ok(Some(_)) => Audited,
        Err(403) => Denied,
        Err(400) => Invalid,
        Err(other) => panic!("status {other}"),
    }
}

#[track_caller]
fn check(policy: &Policy, cases: impl IntoIterator<Item = (Ask, Outcome)>) {
    for (ask, expected) in cases {
        let judged = ask.judge(policy);
        let (body, reason) = (String::from_utf8_lossy(&ask.body), judged.as_ref().err().map(Refusal::reason));
        let found = outcome(judged.as_ref().map(Allowed::audited));
        assert_eq!(
            found, expected,
            "{} {} {:?} {body:.300}: {reason:?}",
            ask.method, ask.target, ask.headers
        );
    }
}

impl Ask {
    fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    fn at(self, dialled: &'static str) -> Self {
        Self { dialled, ..self }
    }

    fn head(&self, policy: &Policy) -> Result<Request, Refusal> {
        let Self { method, target, headers, body, websocket, dialled } = self;
        let head = Head { method, target, headers, has_body: !body.is_empty(), websocket: *websocket };
        policy.permit(&to(HOST), Some(&lineage(&[CURL]))).unwrap().request(ip(dialled), &[], &head)
    }

    /// As the proxy does it.
    fn judge(&self, policy: &Policy) -> Result<Allowed, Refusal> {
        let request = self.head(policy)?;
        match request.body_limit() {
            Some(limit) if self.body.len() > limit => Err(request.too_large()),
            Some(_) => request.judge(&self.body),
            None => request.judge(&[]),
        }
    }
}

#[test]
fn outcomes_can_move_between_tasks() {
    fn is_portable<T: Send + Sync + 'static>(value: T) -> T {
        value
    }
    let policy = with(&["access: read-only"]);
    let allowed = is_portable(is_portable(ask("GET /").head(&policy)).unwrap().judge(&[]));
    assert!(is_portable(allowed.unwrap().tool_filter()).is_none());
}
