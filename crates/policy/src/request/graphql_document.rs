//! Finds the operation that a GraphQL document runs, and its root fields.

use std::collections::{BTreeSet, HashMap, HashSet};

use apollo_parser::Parser;
use apollo_parser::cst::{Definition, Name, OperationDefinition, Selection, SelectionSet};

use super::json::Flaw;
use crate::rules::Operation;

const MAX_DEPTH: usize = 64;
const MAX_TOKENS: usize = 100_000;
const INVALID: Flaw = "the document is not valid GraphQL of at most 64 levels and 100,000 tokens";

/// `wanted` is the request's `operationName`.
pub(super) fn operation(document: &str, wanted: Option<&str>) -> Result<Operation, Flaw> {
    let tree = Parser::new(document).recursion_limit(MAX_DEPTH).token_limit(MAX_TOKENS).parse();
    if tree.errors().next().is_some() {
        return Err(INVALID);
    }
    let mut operations = HashMap::new();
    let mut fragments = HashMap::new();
    for definition in tree.document().definitions() {
        let is_repeat = match definition {
            Definition::OperationDefinition(operation) => {
                operations.insert(text(operation.name()).unwrap_or_default(), operation).is_some()
            }
            Definition::FragmentDefinition(fragment) => {
                let name = text(fragment.fragment_name().and_then(|name| name.name()))?;
                fragments.insert(name, fragment.selection_set().ok_or(INVALID)?).is_some()
            }
            _ => return Err("the document defines a schema"),
        };
        if is_repeat {
            return Err("the document defines a name twice");
        }
    }
    let chosen = match wanted {
        Some(name) => operations.get_key_value(name),
        None => operations.iter().next().filter(|_| operations.len() == 1),
    };
    let (name, operation) = chosen.ok_or("`operationName` must name one of the document's operations")?;
    let fields = root_fields(operation.selection_set().ok_or(INVALID)?, &fragments)?;
    Ok(Operation { kind: kind(operation), name: name.clone(), fields })
}

fn kind(operation: &OperationDefinition) -> &'static str {
    match operation.operation_type() {
        Some(kind) if kind.mutation_token().is_some() => "mutation",
        Some(kind) if kind.subscription_token().is_some() => "subscription",
        _ => "query",
    }
}

/// Each fragment is expanded once, so neither a cycle nor a fan of spreads costs more than the document's size.
fn root_fields(root: SelectionSet, fragments: &HashMap<String, SelectionSet>) -> Result<Vec<String>, Flaw> {
    let mut fields = BTreeSet::new();
    let mut expanded = HashSet::new();
    let mut pending = vec![root];
    while let Some(set) = pending.pop() {
        for selection in set.selections() {
            match selection {
                Selection::Field(field) => drop(fields.insert(text(field.name())?)),
                Selection::InlineFragment(inline) => pending.push(inline.selection_set().ok_or(INVALID)?),
                Selection::FragmentSpread(spread) => {
                    let name = text(spread.fragment_name().and_then(|name| name.name()))?;
                    let fragment =
                        fragments.get(&name).ok_or("the document spreads a fragment that it lacks")?;
                    pending.extend(expanded.insert(name).then(|| fragment.clone()));
                }
            }
        }
    }
    if fields.is_empty() { Err(INVALID) } else { Ok(fields.into_iter().collect()) }
}

fn text(name: Option<Name>) -> Result<String, Flaw> {
    Ok(name.and_then(|name| name.ident_token()).ok_or(INVALID)?.text().into())
}
