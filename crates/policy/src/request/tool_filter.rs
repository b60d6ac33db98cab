//! Leaves the tools that cannot be called out of the answer to `tools/list`.

use std::ops::Range;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::reading::{Content, Listing};
use super::scope::Scope;
use crate::rules::{Call, Protocol, Rpc, TOOL_CALL};

#[derive(Clone, Debug)]
pub struct ToolFilter {
    scope: Scope,
    listing: Listing,
}

#[derive(Deserialize)]
struct Answer<'j> {
    id: Value,
    #[serde(borrow)]
    result: Tools<'j>,
}

#[derive(Deserialize)]
struct Tools<'j> {
    #[serde(borrow)]
    tools: &'j RawValue,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

impl ToolFilter {
    /// `None` if the rules forbid no tool.
    pub(super) fn new(scope: &Scope, listing: &Listing) -> Option<Self> {
        let all = &scope.endpoints;
        let any_tool = Call::Rpc(Rpc::plain(TOOL_CALL));
        let allows_all = all.iter().all(|it| it.rules().deny.is_empty())
            && all.iter().any(|it| {
                it.may_allow && it.protocol() == Protocol::Mcp && it.rules().allows(&scope.line, &any_tool)
            });
        let only_audits = all.iter().all(|it| it.rules().audits && it.may_allow && it.grant.is_declared());
        if allows_all || only_audits {
            return None;
        }
        // A stream may be resumed with GET, but tools are called with POST.
        let mut scope = scope.clone();
        scope.line.method = "POST".into();
        Some(Self { scope, listing: listing.clone() })
    }

    /// Rewrites one JSON-RPC message or batch. `None` if it stays as it is. Every byte outside the lists of tools,
    /// and every tool that is kept, is copied.
    pub fn apply(&self, json: &[u8]) -> Option<Vec<u8>> {
        let text = str::from_utf8(json).ok()?;
        let messages: Vec<&RawValue> = match text.trim_start().starts_with('[') {
            true => serde_json::from_str(text).ok()?,
            false => vec![serde_json::from_str(text).ok()?],
        };
        let mut rewritten = String::new();
        let mut copied = 0;
        for (list, kept) in messages.into_iter().filter_map(|message| self.shorten(message)) {
            let place = place_in(text, list);
            rewritten.extend([&text[copied..place.start], "[", &kept.join(","), "]"]);
            copied = place.end;
        }
        (copied > 0).then(|| (rewritten + &text[copied..]).into_bytes())
    }

    /// The message's list of tools and those to keep, unless that is all of them.
    fn shorten<'j>(&self, message: &'j RawValue) -> Option<(&'j str, Vec<&'j str>)> {
        let Answer { id, result } = serde_json::from_str(message.get()).ok()?;
        if matches!(&self.listing, Listing::Ids(ids) if !ids.contains(&id)) {
            return None;
        }
        let tools: Vec<&RawValue> = serde_json::from_str(result.tools.get()).ok()?;
        let is_callable = |tool: &&str| {
            serde_json::from_str(tool)
                .is_ok_and(|Named { name }| self.scope.judge(Content::Tool(&name)).is_ok())
        };
        let kept: Vec<&str> = tools.iter().map(|tool| tool.get()).filter(is_callable).collect();
        (kept.len() < tools.len()).then_some((result.tools.get(), kept))
    }
}

/// `part` is a slice of `whole`.
fn place_in(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}
