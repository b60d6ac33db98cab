//! One allow or deny rule.

use super::{Argument, Call, Line, Operation, Rpc};
use crate::glob::{Glob, Style};

pub(crate) const TEXT_MESSAGE: &str = "WEBSOCKET_TEXT";
pub(crate) const TOOL_CALL: &str = "tools/call";

/// Where there is doubt, an allow rule does not match and a deny rule does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    Allow,
    Deny,
}

/// A part that is `None` or empty matches anything.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Matcher {
    Http { method: Option<Box<str>>, path: Option<Glob>, query: Vec<(Box<str>, Vec<Glob>)> },
    Graphql { kind: Option<&'static str>, name: Option<Glob>, fields: Vec<Glob> },
    Rpc { method: Option<Glob>, tools: Vec<Glob>, arguments: Vec<Argument> },
}

impl Effect {
    /// A glob over dotted names.
    pub fn name_glob(self, pattern: &str) -> Glob {
        Glob::new(pattern, Style::NAME.crossing(self == Self::Deny).restricting(self == Self::Deny))
    }

    /// To allow there must be values and all must fit. To deny, one is enough.
    pub fn holds_for<T>(self, values: impl IntoIterator<Item = T>, fits: impl FnMut(T) -> bool) -> bool {
        let mut values = values.into_iter().peekable();
        match self {
            Self::Allow => values.peek().is_some() && values.all(fits),
            Self::Deny => values.any(fits),
        }
    }
}

impl Matcher {
    pub fn matches(&self, effect: Effect, line: &Line, call: &Call) -> bool {
        match (self, call) {
            (Self::Http { query, .. }, _) => {
                self.matches_path(effect, line, call)
                    && query.iter().all(|(name, globs)| has_parameter(effect, name, globs, line))
            }
            (Self::Graphql { kind, name, fields }, Call::Operation(operation)) => {
                kind.is_none_or(|kind| kind == operation.kind)
                    && name.as_ref().is_none_or(|name| name.matches(&operation.name))
                    && (fields.is_empty() || has_fields(effect, fields, operation))
            }
            (Self::Rpc { method, tools, arguments }, Call::Rpc(rpc)) => {
                method.as_ref().is_none_or(|method| method.matches(&rpc.method))
                    && (!self.names_tools() || calls_tool(effect, tools, arguments, rpc))
            }
            _ => false,
        }
    }

    /// Whether it matches the method and path, whatever the query.
    pub fn matches_path(&self, effect: Effect, line: &Line, call: &Call) -> bool {
        let (Self::Http { method, path, .. }, Call::Http | Call::Text) = (self, call) else { return false };
        let asked = if matches!(call, Call::Text) { TEXT_MESSAGE } else { &line.method };
        method.as_deref().is_none_or(|method| covers(method, asked))
            && path.as_ref().is_none_or(|path| match effect {
                Effect::Allow => path.matches(line.target.path()),
                Effect::Deny => line.target.readings().any(|reading| path.matches(reading)),
            })
    }

    pub fn is_graphql(&self) -> bool {
        matches!(self, Self::Graphql { .. })
    }

    /// Whether it is about some tool calls and not others.
    pub fn names_tools(&self) -> bool {
        matches!(self, Self::Rpc { tools, arguments, .. } if !tools.is_empty() || !arguments.is_empty())
    }

    pub fn minds_method(&self) -> bool {
        !matches!(self, Self::Http { method: None, .. })
    }
}

pub(crate) fn covers(method: &str, asked: &str) -> bool {
    method.eq_ignore_ascii_case(asked)
        || (method.eq_ignore_ascii_case("GET") && asked.eq_ignore_ascii_case("HEAD"))
}

pub(super) fn any(globs: &[Glob], value: impl AsRef<[u8]>) -> bool {
    globs.iter().any(|glob| glob.matches(&value))
}

fn has_parameter(effect: Effect, name: &str, globs: &[Glob], line: &Line) -> bool {
    let query = line.target.query();
    let fits = |value| any(globs, value);
    match effect {
        Effect::Allow => {
            effect.holds_for(query.values(name), fits) && query.values_after_semicolons(name).all(fits)
        }
        Effect::Deny => query.possible_values(name).any(fits),
    }
}

fn has_fields(effect: Effect, globs: &[Glob], operation: &Operation) -> bool {
    (operation.fields.is_empty() && effect == Effect::Deny)
        || effect.holds_for(&operation.fields, |field| any(globs, field))
}

fn calls_tool(effect: Effect, tools: &[Glob], arguments: &[Argument], rpc: &Rpc) -> bool {
    let Some(tool) = &rpc.tool else { return false };
    (tools.is_empty() || any(tools, &tool.name))
        && arguments.iter().all(|argument| match &tool.arguments {
            Some(given) => argument.matches(effect, given),
            None => effect == Effect::Allow,
        })
}
