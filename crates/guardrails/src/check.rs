//! Finds at load what would otherwise fail on each connection, or be undefined and so never deny.

use anyhow::{Result, bail, ensure};
use regorus::unstable::{BUILTINS, Expr, Module, Ref, Rule, RuleHead};

use crate::syntax::{expressions, lone_variables, name, path, text};
use crate::{DENY, DENY_FLAGS, glob, input};

pub const PACKAGE: [&str; 2] = ["data", "outgate"];

/// Returns which of the two rules the modules define.
pub fn modules(modules: &[Ref<Module>]) -> Result<Vec<&'static str>> {
    let rules: Vec<_> = modules
        .iter()
        .flat_map(|module| module.policy.iter().map(|rule| [package(module), name(rule)].concat()))
        .collect();
    let mut used = Vec::new();
    for module in modules {
        for expr in expressions(module) {
            let checked = match expr {
                Expr::Call { fcn, params, .. } => call(module, &rules, &path(fcn), params),
                _ => reference(&rules, &path(expr)),
            };
            checked.map_err(|error| expr.span().error(&error.to_string()))?;
            used.push(path(expr));
        }
        // regorus finds an unbound variable at load only in a rule's body.
        for variable in module.policy.iter().flat_map(|rule| lone_variables(rule)) {
            let is_global = |path: &Vec<_>| {
                path.first() == Some(&"input")
                    || rules.iter().any(|rule| rule.starts_with(path) || path.starts_with(rule))
            };
            ensure!(
                meanings(module, &path(variable)).iter().any(is_global),
                variable.span().error("this variable is never given a value")
            );
        }
    }
    let mut defined = Vec::new();
    for (module, rule) in
        modules.iter().flat_map(|module| module.policy.iter().map(move |rule| (module, rule)))
    {
        let Some(asked) = [DENY, DENY_FLAGS].into_iter().find(|asked| name(rule).first() == Some(asked))
        else {
            continue;
        };
        let package = package(module);
        if package == PACKAGE {
            let is_set =
                matches!(**rule, Rule::Spec { head: RuleHead::Set { .. }, .. }) && name(rule).len() == 1;
            ensure!(
                is_set,
                rule.span()
                    .error(&format!("`{asked}` must be a set of messages: write `{asked} contains msg if`"))
            );
            defined.push(asked);
        } else if !used.iter().any(|path| path.starts_with(&package)) {
            bail!(
                module
                    .package
                    .span
                    .error(&format!("nothing asks this `{asked}`: only the one in `package outgate` counts"))
            );
        }
    }
    Ok(defined)
}

fn package(module: &Module) -> Vec<&str> {
    [vec!["data"], path(&module.package.refr)].concat()
}

fn reference(rules: &[Vec<&str>], path: &[&str]) -> Result<()> {
    match path {
        ["input", fields @ ..] => input::check_fields(fields),
        ["data", ..] if !rules.iter().any(|rule| rule.starts_with(path) || path.starts_with(rule)) => {
            bail!(
                "no rule defines `{}`. Data files are not loaded, and each --rego stands alone",
                path.join(".")
            )
        }
        _ => Ok(()),
    }
}

/// The full paths that a reference in this module may stand for.
fn meanings<'a>(module: &'a Module, written: &[&'a str]) -> Vec<Vec<&'a str>> {
    let imported = module.imports.iter().filter_map(|import| {
        let path = path(&import.refr);
        let alias = import.r#as.as_ref().map(|alias| alias.text()).or(path.last().copied())?;
        Some([&path[..], written.strip_prefix(&[alias])?].concat())
    });
    imported.chain([written.to_vec(), [&package(module), written].concat()]).collect()
}

fn call(module: &Module, rules: &[Vec<&str>], function: &[&str], arguments: &[Ref<Expr>]) -> Result<()> {
    let name = function.join(".");
    if name == "print" || meanings(module, function).iter().any(|meaning| rules.contains(meaning)) {
        return Ok(());
    }
    let wanted = match BUILTINS.get(&*name) {
        _ if name == glob::NAME => usize::from(glob::ARGUMENTS),
        Some(&(_, count)) => count.into(),
        None => bail!("`{name}` is neither defined here nor one of the built-in functions that outgate has"),
    };
    // One more argument takes the result.
    ensure!((wanted..=wanted + 1).contains(&arguments.len()), "`{name}` takes {wanted} arguments");
    match (&*name, arguments.first().and_then(|first| text(first))) {
        ("regex.match", Some(pattern)) => ensure!(
            regex::Regex::new(pattern).is_ok(),
            "`{pattern}` is not a regular expression that outgate can use"
        ),
        ("net.cidr_contains", Some(range)) => {
            ensure!(range.parse::<ipnet::IpNet>().is_ok(), "`{range}` is not a CIDR range")
        }
        ("sprintf", Some(format)) => ensure!(
            format.replace("%%", "").split('%').skip(1).all(is_supported_verb),
            "outgate's `sprintf` takes a width or a precision, not both, and no flag but 0"
        ),
        (glob::NAME, Some(pattern)) => drop(glob::compile(pattern, "")?),
        _ => {}
    }
    Ok(())
}

/// `text` is what follows a `%`.
fn is_supported_verb(text: &str) -> bool {
    let verb = text.trim_start_matches(|next: char| next.is_ascii_digit() || "-+# .".contains(next));
    let options = &text[..text.len() - verb.len()];
    let has_both = options.find('.').is_some_and(|dot| dot > 0);
    verb.starts_with('q') || !has_both && !options.contains(['-', '+', '#', ' '])
}
