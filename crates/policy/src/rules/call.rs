//! The things that rules are about.

use serde_json::Value;

use super::TOOL_CALL;
use crate::request::Target;

/// The request line. For a WebSocket message, it is that of the upgrade.
#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub method: Box<str>,
    pub target: Target,
}

/// One thing that a request or a message asks for.
#[derive(Clone, Debug)]
pub(crate) enum Call {
    /// The request line itself.
    Http,
    /// A client's text message on a WebSocket, whatever it says.
    Text,
    Operation(Operation),
    Rpc(Rpc),
    /// Something that keeps the protocol going, and needs no rule.
    Transport,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Operation {
    /// `query`, `mutation` or `subscription`
    pub kind: &'static str,
    /// Empty if it has none.
    pub name: String,
    /// The root fields. Empty if they are unknown, as for a persisted query that is registered without them.
    pub fields: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rpc {
    pub method: String,
    pub standing: Standing,
    pub tool: Option<Tool>,
}

/// What it takes to allow a method.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Standing {
    NeedsRule,
    Free,
    /// Its own rule, or that of this other method.
    GoesWith(&'static str),
}

#[derive(Clone, Debug)]
pub(crate) struct Tool {
    pub name: String,
    /// `None` stands for whichever arguments the rules would allow.
    pub arguments: Option<Value>,
}

impl Rpc {
    pub fn plain(method: &str) -> Self {
        Self { method: method.into(), standing: Standing::NeedsRule, tool: None }
    }

    pub fn tool(name: &str, arguments: Option<Value>) -> Self {
        Self { tool: Some(Tool { name: name.into(), arguments }), ..Self::plain(TOOL_CALL) }
    }
}

impl Call {
    /// A few words for the log, without arguments or values. `None` if the request line says it all.
    pub fn describe(&self) -> Option<String> {
        Some(match self {
            Self::Http | Self::Transport => return None,
            Self::Text => "a text message".into(),
            Self::Rpc(Rpc { method, tool: Some(tool), .. }) => format!("{method} {}", tool.name),
            Self::Rpc(rpc) => rpc.method.clone(),
            Self::Operation(Operation { kind, name, fields }) => {
                let fields =
                    if fields.is_empty() { String::new() } else { format!("{{{}}}", fields.join(", ")) };
                let words: Vec<&str> =
                    [*kind, name, &fields].into_iter().filter(|word| !word.is_empty()).collect();
                words.join(" ")
            }
        })
    }
}
