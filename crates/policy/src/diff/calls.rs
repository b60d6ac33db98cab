//! Goes through the GraphQL operations and the JSON-RPC and MCP calls that rules can tell apart.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::live::Live;
use super::requests::encode;
use super::search::Search;
use super::split::Part;
use crate::classes::Language;
use crate::request::{MCP_OLDEST, MCP_STATELESS, Sample, Sent};
use crate::rules::{Argument, Effect, MCP_METHODS, MCP_REVISIONS, Matcher, OPERATIONS, Protocol, TOOL_CALL};

fn arguments(matcher: &Matcher) -> &[Argument] {
    if let Matcher::Rpc { arguments, .. } = matcher { arguments } else { &[] }
}

impl Search<'_> {
    pub fn compare_calls(&mut self, live: &Live, path: &str) {
        if live.shapes().any(|rules| rules.protocol == Protocol::Graphql || rules.speaks_graphql()) {
            self.compare_graphql(&live.keeping(|matcher| !matches!(matcher, Matcher::Rpc { .. })), path);
        }
        if live.has(Protocol::JsonRpc) || live.has(Protocol::Mcp) {
            self.compare_rpc(&live.keeping(|matcher| !matcher.is_graphql()), path);
        }
    }

    fn compare_graphql(&mut self, live: &Live, path: &str) {
        if !self.is_open(live) {
            return;
        }
        let names = Part::new(Language::OptionalName, |matcher: &Matcher| match matcher {
            Matcher::Graphql { name, .. } => name.as_slice(),
            _ => &[],
        });
        let fields = Part::new(Language::Name, |matcher: &Matcher| match matcher {
            Matcher::Graphql { fields, .. } => &fields[..],
            _ => &[],
        });
        for &kind in OPERATIONS {
            let live =
                live.keeping(|it| !matches!(it, Matcher::Graphql { kind: Some(only), .. } if *only != kind));
            for (name, live) in self.one_value(&live, &names) {
                for (fields, live) in self.value_sets(&live, &fields) {
                    let fields = self.texts(&live, fields).unwrap_or_default().join(" ");
                    self.try_graphql(&live, path, &[("query", &format!("{kind} {name} {{ {fields} }}"))]);
                }
            }
        }

        let registered = || live.shapes().flat_map(|rules| &rules.persisted);
        let ids: BTreeSet<&str> = registered().map(|(id, _)| &**id).collect();
        let unknown = "x".repeat(ids.iter().map(|id| id.len() + 1).max().unwrap_or(1));
        for id in ids.into_iter().chain([&*unknown]) {
            self.try_graphql(live, path, &[("id", id)]);
            let known = live.shapes().filter_map(|rules| rules.persisted.get(id));
            let names: BTreeSet<String> = known.map(|operation| operation.name.clone()).collect();
            let other = names.iter().fold("x".to_owned(), |other, name| other + name);
            for name in names.iter().chain([&other]).filter(|_| names.len() > 1) {
                self.try_graphql(live, path, &[("id", id), ("operationName", name)]);
            }
        }
        if live.has(Protocol::Websocket) {
            self.try_all(
                &live.keeping(|matcher| !matcher.is_graphql()),
                [message(path, &json!({"type": "ping"}))],
            );
        }
    }

    fn try_graphql(&mut self, live: &Live, path: &str, parameters: &[(&str, &str)]) {
        let object: Map<_, _> =
            parameters.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        let pairs: Vec<_> =
            parameters.iter().map(|(key, value)| format!("{key}={}", encode(value.as_bytes()))).collect();
        let mut samples = self.posts(live, path, &object.clone().into());
        samples.push(Sample::new("GET", &format!("{path}?{}", pairs.join("&"))));
        if live.has(Protocol::Websocket) {
            samples.push(message(path, &json!({"type": "subscribe", "id": "1", "payload": object})));
        }
        self.try_all(live, samples);
    }

    fn compare_rpc(&mut self, live: &Live, path: &str) {
        if !self.is_open(live) {
            return;
        }
        let methods = Part::new(Language::Method, |matcher: &Matcher| match matcher {
            Matcher::Rpc { method, .. } => method.as_slice(),
            _ => &[],
        });
        let reserved = if live.has(Protocol::Mcp) { &MCP_METHODS[..] } else { &[] };
        let toolless = live.keeping(|matcher| !matcher.names_tools());
        for (method, live) in self.one_value(&toolless, &Part { reserved, ..methods }) {
            self.try_rpc(&live, path, json!({"method": method}));
        }
        let callless = live.keeping(|matcher| matches!(matcher, Matcher::Http { .. }));
        self.try_rpc(&callless, path, json!({"result": {}}));
        if reserved.is_empty() {
            return;
        }

        let naming = |live: &Live<'_>, methods: &[&str]| -> Vec<bool> {
            let names = |matcher: &Matcher| match matcher {
                Matcher::Rpc { method: Some(glob), .. } => methods.iter().any(|method| glob.matches(method)),
                _ => true,
            };
            live.0.iter().map(|entry| entry.matcher.is_none_or(names)).collect()
        };
        for method in MCP_METHODS {
            let (goes_with, params) = match method {
                "notifications/initialized" | "server/discover" => ("initialize", None),
                "subscriptions/listen" => {
                    ("resources/subscribe", Some(json!({"notifications": {"resourceSubscriptions": ["x"]}})))
                }
                _ => (method, None),
            };
            let all = if method == TOOL_CALL { live } else { &toolless };
            let kept = all.0.iter().zip(naming(all, &[method, goes_with])).filter(|(_, is_kept)| *is_kept);
            let live = Live(kept.map(|(entry, _)| *entry).collect());
            if method == TOOL_CALL {
                self.compare_tools(&live, path);
                continue;
            }
            self.try_rpc(&live, path, json!({"method": method}));
            params
                .into_iter()
                .for_each(|params| self.try_rpc(&live, path, json!({"method": method, "params": params})));
        }
        let stream = Sample::new("GET", path).with_header("accept", "text/event-stream");
        let ending = Sample::new("DELETE", path).with_header("mcp-session-id", "1");
        self.try_all(
            &callless,
            [stream, ending].into_iter().flat_map(|sample| in_revisions(&callless, sample)),
        );
    }

    fn compare_tools(&mut self, live: &Live, path: &str) {
        let tools = Part::new(Language::Tool, |matcher: &Matcher| match matcher {
            Matcher::Rpc { tools, .. } => &tools[..],
            _ => &[],
        });
        for (tool, live) in self.one_value(live, &tools) {
            let denies_arguments = |entry: &&super::live::Entry| {
                entry.effect() == Some(Effect::Deny)
                    && entry.matcher.is_some_and(|it| !arguments(it).is_empty())
            };
            if live.0.iter().any(denies_arguments) {
                self.doubt(&live, "a deny rule about a tool's arguments matches many spellings of them");
            }
            self.with_arguments(&live, path, &tool, None, json!({}));
        }
    }

    /// Tries the call with each choice of the arguments whose names sort after `last`.
    fn with_arguments(&mut self, live: &Live, path: &str, tool: &str, last: Option<&str>, given: Value) {
        let names = live.matchers().flat_map(arguments).map(|argument| &*argument.name);
        let Some(name) = names.filter(|name| Some(*name) > last).min() else {
            let params = json!({"name": tool, "arguments": given});
            return self.try_rpc(live, path, json!({"method": TOOL_CALL, "params": params}));
        };
        let part = Part::new(Language::Bytes, |matcher: &Matcher| {
            arguments(matcher).iter().find(|argument| *argument.name == *name).map_or(&[][..], |it| &it.globs)
        });
        let part = Part { denies_any_case: true, ..part };
        // A deny rule matches an argument that is missing.
        let is_kept = |entry: &&super::live::Entry| {
            entry.effect() != Some(Effect::Allow)
                || entry.matcher.is_none_or(|it| (part.globs)(it).is_empty())
        };
        let missing = Live(live.0.iter().copied().filter(is_kept).collect());
        for (values, live) in self.value_sets(live, &part) {
            let Some(mut values) = self.texts(&live, values) else { continue };
            if values.iter().any(|value| crate::rules::may_climb(value)) {
                self.doubt(&live, "a glob for a tool's arguments holds `..`");
            }
            let value = if values.len() == 1 { values.remove(0).into() } else { values.into() };
            let mut given = given.clone();
            let slot = name.split('.').try_fold(&mut given, |object, key| {
                Some(object.as_object_mut()?.entry(key).or_insert_with(|| json!({})))
            });
            if let Some(slot) = slot {
                *slot = value;
                self.with_arguments(&live, path, tool, Some(name), given);
            }
        }
        self.with_arguments(&missing, path, tool, Some(name), given);
    }

    /// `frame` lacks `jsonrpc` and `id`.
    fn try_rpc(&mut self, live: &Live, path: &str, frame: Value) {
        if !self.is_open(live) {
            return;
        }
        // Without an id it is a notification, which needs no further headers in any revision.
        let mut whole = json!({"jsonrpc": "2.0"});
        whole
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.extend(frame.as_object().cloned().unwrap_or_default()));
        let is_either = live.has(Protocol::JsonRpc) && live.has(Protocol::Mcp);
        for body in [whole].iter().chain(is_either.then_some(&frame)) {
            let posts = self.posts(live, path, body).into_iter().flat_map(|post| in_revisions(live, post));
            self.try_all(live, posts.chain(live.has(Protocol::Websocket).then(|| message(path, body))));
        }
    }

    /// The body as it is, and just over each limit but the largest.
    fn posts(&mut self, live: &Live, path: &str, body: &Value) -> Vec<Sample> {
        let reading = live.shapes().filter(|rules| rules.protocol.has_calls());
        let mut limits: BTreeSet<usize> = reading.map(|rules| rules.body_limit).collect();
        let body = body.to_string();
        if limits.first().is_some_and(|limit| *limit < body.len()) {
            self.doubt(live, "the limit on a body is smaller than the sample");
        }
        limits.pop_last();
        let sizes = [None].into_iter().chain(limits.into_iter().map(|limit| Some(limit + 1)));
        sizes
            .map(|padded_to| Sample { body: Some(body.clone()), padded_to, ..Sample::new("POST", path) })
            .collect()
    }
}

fn message(path: &str, text: &Value) -> Sample {
    Sample { websocket: true, message: Some(Sent::Text(text.to_string())), ..Sample::new("GET", path) }
}

/// The sample, and the same in each MCP revision if an endpoint minds them.
fn in_revisions(live: &Live, sample: Sample) -> Vec<Sample> {
    let minds = live.shapes().any(|rules| !rules.mcp.revisions.is_empty());
    let all = MCP_REVISIONS[1..].iter().copied().chain([MCP_OLDEST]);
    let revisions = all.filter(|revision| minds || (*revision == MCP_STATELESS && sample.body.is_none()));
    let named: Vec<_> = revisions.map(|it| sample.clone().with_header("mcp-protocol-version", it)).collect();
    [sample].into_iter().chain(named).collect()
}
