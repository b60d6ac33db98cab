//! Walks a parsed Rego module.

use regorus::unstable::{Expr, Literal, Module, Query, Ref, Rule, RuleHead};

/// The parts of a reference such as `input.address["ip"]`, up to the first that is computed.
pub fn path(expr: &Expr) -> Vec<&str> {
    parts(expr).into_iter().map_while(|part| part).collect()
}

fn parts(expr: &Expr) -> Vec<Option<&str>> {
    let (base, last) = match expr {
        Expr::Var { span, .. } => return vec![Some(span.text())],
        Expr::RefDot { refr, field, .. } => (refr, Some(field.0.text())),
        Expr::RefBrack { refr, index, .. } => (refr, text(index)),
        _ => return vec![None],
    };
    [parts(base), vec![last]].concat()
}

/// The value of a string literal.
pub fn text(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::String { value, .. } | Expr::RawString { value, .. } => Some(value.as_string().ok()?),
        _ => None,
    }
}

pub fn name(rule: &Rule) -> Vec<&str> {
    let (Rule::Default { refr, .. }
    | Rule::Spec {
        head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. } | RuleHead::Func { refr, .. },
        ..
    }) = rule;
    path(refr)
}

/// Every expression in a module's imports and rules, and every one inside those.
pub fn expressions(module: &Module) -> Vec<&Expr> {
    let mut pending: Vec<_> = module.imports.iter().map(|import| &import.refr).collect();
    for rule in &module.policy {
        let Rule::Spec { head, bodies, .. } = &**rule else { continue };
        pending.extend(match head {
            RuleHead::Set { key, .. } => key.as_ref(),
            RuleHead::Compr { assign, .. } | RuleHead::Func { assign, .. } => {
                assign.as_ref().map(|assign| &assign.value)
            }
        });
        for body in bodies {
            pending.extend(body.assign.iter().map(|assign| &assign.value).chain(in_query(&body.query)));
        }
    }
    with_children(pending)
}

/// The variables in a set rule's member that the rule mentions nowhere else.
pub fn lone_variables(rule: &Rule) -> Vec<&Expr> {
    let Rule::Spec { head: RuleHead::Set { key: Some(member), .. }, bodies, .. } = rule else {
        return Vec::new();
    };
    let mut lone = with_children(vec![member]);
    let own_queries = lone.iter().filter_map(|expr| match expr {
        Expr::ArrayCompr { query, .. } | Expr::SetCompr { query, .. } | Expr::ObjectCompr { query, .. } => {
            Some(query)
        }
        _ => None,
    });
    let queries = bodies.iter().map(|body| &body.query).chain(own_queries);
    let others = with_children(queries.flat_map(|query| in_query(query)).collect());
    lone.retain(|expr| {
        matches!(expr, Expr::Var { .. }) && !others.iter().any(|other| path(other) == path(expr))
    });
    lone
}

fn with_children(mut pending: Vec<&Ref<Expr>>) -> Vec<&Expr> {
    let mut all = Vec::new();
    while let Some(expr) = pending.pop() {
        pending.extend(children(expr));
        all.push(&**expr);
    }
    all
}

fn in_query(query: &Query) -> Vec<&Ref<Expr>> {
    let mut found = Vec::new();
    for statement in &query.stmts {
        found.extend(statement.with_mods.iter().map(|with| &with.r#as));
        match &statement.literal {
            Literal::SomeVars { .. } => {}
            Literal::SomeIn { key, value, collection, .. } => {
                found.extend(key.iter().chain([value, collection]))
            }
            Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => found.push(expr),
            Literal::Every { domain, query, .. } => found.extend(in_query(query).into_iter().chain([domain])),
        }
    }
    found
}

/// A call's children are its arguments.
fn children(expr: &Expr) -> Vec<&Ref<Expr>> {
    match expr {
        Expr::String { .. }
        | Expr::RawString { .. }
        | Expr::Number { .. }
        | Expr::Bool { .. }
        | Expr::Null { .. }
        | Expr::Var { .. } => Vec::new(),
        Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
            items.iter().collect()
        }
        Expr::Object { fields, .. } => fields.iter().flat_map(|(_, key, value)| [key, value]).collect(),
        Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
            [in_query(query), vec![term]].concat()
        }
        Expr::ObjectCompr { key, value, query, .. } => [in_query(query), vec![key, value]].concat(),
        Expr::UnaryExpr { expr, .. } | Expr::RefDot { refr: expr, .. } => vec![expr],
        Expr::RefBrack { refr: lhs, index: rhs, .. }
        | Expr::BinExpr { lhs, rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => vec![lhs, rhs],
        Expr::Membership { key, value, collection, .. } => key.iter().chain([value, collection]).collect(),
    }
}
