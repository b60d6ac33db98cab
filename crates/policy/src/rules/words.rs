//! Matchers and endpoints in a few words. The text is the policy's own, and not yet inert.

use std::fmt;

use super::{Matcher, Rules, TEXT_MESSAGE};
use crate::glob::Glob;
use crate::text::list;

fn choice(globs: &[Glob]) -> String {
    match globs {
        [only] => only.pattern().into(),
        _ => format!("{{{}}}", list(globs.iter().map(Glob::pattern), 8)),
    }
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Http { method, path, query } => {
                let method = match method.as_deref() {
                    Some(TEXT_MESSAGE) => "text messages on",
                    Some(method) => method,
                    None => "any method on",
                };
                write!(f, "{method} {}", path.as_ref().map_or("/**", Glob::pattern))?;
                let parameters = query.iter().map(|(name, globs)| format!("{name}={}", choice(globs)));
                if query.is_empty() { Ok(()) } else { write!(f, " with {}", list(parameters, 8)) }
            }
            Self::Graphql { kind, name, fields } => {
                write!(f, "GraphQL {}", kind.unwrap_or("operation"))?;
                name.iter().try_for_each(|name| write!(f, " {}", name.pattern()))?;
                if fields.is_empty() { Ok(()) } else { write!(f, " of {}", choice(fields)) }
            }
            Self::Rpc { method, tools, arguments } => {
                let unnamed = if self.names_tools() { super::TOOL_CALL } else { "any call" };
                f.write_str(method.as_ref().map_or(unnamed, Glob::pattern))?;
                if !tools.is_empty() {
                    write!(f, " {}", choice(tools))?;
                }
                let named = arguments.iter().map(|it| format!("{}={}", it.name, choice(&it.globs)));
                if arguments.is_empty() { Ok(()) } else { write!(f, " with {}", list(named, 8)) }
            }
        }
    }
}

/// What the rules allow.
impl fmt::Display for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.protocol.as_str())?;
        self.selector.iter().try_for_each(|selector| write!(f, " at {}", selector.exact[0].pattern()))?;
        if self.audits {
            return f.write_str(" in audit, so any request");
        }
        let known = self.mcp.all_known_methods.then(|| "the standard's methods".to_owned());
        write!(f, ": {}", list(known.into_iter().chain(self.allow.iter().map(ToString::to_string)), 6))?;
        if self.deny.is_empty() { Ok(()) } else { write!(f, ", except {}", list(&self.deny, 3)) }
    }
}
