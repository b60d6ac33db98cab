//! `outgate test`: holds a policy to a list of expected decisions.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use outgate_audit::inert;
use outgate_policy::{Case, Executable, Expect, Sample, read_cases};
use serde_json::json;

use crate::output::{count, err, out, out_json};
use crate::policies::{self, read_file};
use crate::trial::{self, Answer, Decision, Judge, Question, Step};

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    policy: policies::Flags,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// YAML lists of cases, such as `- {url: https://example.com/, binary: curl, expect: deny}`
    #[arg(required = true, value_name = "CASES")]
    cases: Vec<PathBuf>,
}

/// The executable for each `binary`, as written.
type Programs = HashMap<String, Executable>;

struct Outcome {
    /// `None` if the case does not say enough to be decided.
    answer: Option<Answer>,
    failure: Option<String>,
}

pub fn test(flags: &Flags) -> Result<u8> {
    let judge = Judge::offline(&flags.policy, &flags.policy.read("explain")?)?;
    let cases = read(&flags.cases)?;
    let mut programs = Programs::new();
    let outcomes: Vec<_> = cases.iter().map(|case| (case, run(&judge, case, &mut programs))).collect();
    let failed = outcomes.iter().filter(|(_, outcome)| outcome.failure.is_some()).count();
    if flags.json {
        let cases: Vec<_> = outcomes.iter().map(|(case, outcome)| to_json(case, outcome)).collect();
        out_json(&json!({"passed": cases.len() - failed, "failed": failed, "cases": cases}));
    } else {
        outcomes.iter().for_each(|(case, outcome)| print(case, outcome));
        out(format_args!(
            "{}: {} passed, {failed} failed\n",
            count(cases.len(), "case"),
            cases.len() - failed
        ));
    }
    Ok(u8::from(failed > 0))
}

fn read(files: &[PathBuf]) -> Result<Vec<Case>> {
    let (mut cases, mut errors) = (Vec::new(), Vec::new());
    for file in files {
        let bytes =
            read_file(file).with_context(|| format!("could not read the cases in {}", file.display()))?;
        let read_url = |url: &str| trial::url_destination(url).map_err(|error| error.to_string());
        match read_cases(&file.to_string_lossy(), &bytes, read_url) {
            Ok(more) => cases.extend(more),
            Err(more) => errors.extend(more),
        }
    }
    errors.iter().for_each(|error| err(format_args!("{error}\n\n")));
    if !errors.is_empty() {
        bail!("the cases have errors, so none was run");
    }
    Ok(cases)
}

fn run(judge: &Judge, case: &Case, programs: &mut Programs) -> Outcome {
    let undecided = |why: String| Outcome { answer: None, failure: Some(why) };
    let mut program =
        |name: &String| programs.entry(name.clone()).or_insert_with(|| executable(name)).clone();
    let lineage: Vec<_> = case.binaries.iter().map(&mut program).collect();
    if let Some(lost) = lineage.iter().find(|program| program.path.is_relative()) {
        return undecided(format!("there is no program {} on PATH. Give its full path", lost.path.display()));
    }
    let question =
        Question { to: &case.to, lineage: Some(&lineage[..]).filter(|it| !it.is_empty()), own: &[] };
    let answers = match judge.ask(&question) {
        Step::Decided(answer) => Some(vec![*answer]),
        Step::Open(open) => open.possible_answers(sample(case).as_ref(), &case.resolves_to),
    };
    let Some(mut answers) = answers else {
        return undecided("guardrails may judge the address. Give the case `resolves_to`".into());
    };
    let failures: Vec<_> = answers.iter().map(|answer| mismatch(case, answer)).collect();
    let [passing, failing] = [false, true].map(|fails| failures.iter().position(|it| it.is_some() == fails));
    if let (Some(passing), Some(failing)) = (passing, failing) {
        let [passing, failing] = [passing, failing].map(|number| {
            let answer = &answers[number];
            let at = answer.addresses.first().map(|(ip, class, _)| format!("{ip} ({})", class.as_str()));
            format!("{} at {}", answer.decision().as_str(), at.unwrap_or_default())
        });
        return undecided(format!(
            "the address decides: it is {passing}, but {failing}. Give the case `resolves_to`"
        ));
    }
    // Public addresses come last, and say the most about a case that names none.
    Outcome { answer: answers.pop(), failure: failures.into_iter().next_back().flatten() }
}

fn executable(name: &str) -> Executable {
    match name.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((below, home)) => trial::executable(&home.join(below)),
        None => trial::executable(Path::new(name)),
    }
}

fn sample(case: &Case) -> Option<Sample> {
    let is_request =
        case.url.is_some() || case.method.is_some() || case.body.is_some() || !case.headers.is_empty();
    let sample = || trial::sample(case.url.as_deref(), case.method.as_deref(), case.body.as_deref());
    is_request.then(|| Sample { headers: case.headers.clone(), ..sample() })
}

fn expected(case: &Case) -> Decision {
    match case.expect {
        Expect::Allow => Decision::Allowed,
        Expect::Audit => Decision::Audited,
        Expect::Deny => Decision::Denied,
    }
}

fn mismatch(case: &Case, answer: &Answer) -> Option<String> {
    let engine = answer.refusal.as_ref().map(|refusal| refusal.engine);
    let rule = answer.rule.as_ref().map(|rule| rule.name());
    let wanted = match case {
        _ if expected(case) != answer.decision() => expected(case).as_str().into(),
        Case { engine: Some(wanted), .. } if Some(*wanted) != engine => format!("engine {}", wanted.as_str()),
        Case { rule: Some(wanted), .. } if Some(&**wanted) != rule => {
            return Some(format!("expected rule {wanted}, but it is {}", rule.unwrap_or("none")));
        }
        _ => return None,
    };
    Some(format!("expected {wanted}, but it is {} by {}", answer.decision().as_str(), answer.ground()))
}

fn title(case: &Case) -> String {
    let target = case.url.clone().unwrap_or_else(|| case.to.to_string());
    let words = [case.binaries.first().map(|it| format!("{it} ->")), case.method.clone(), Some(target)];
    case.name.clone().unwrap_or_else(|| words.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

fn print(case: &Case, outcome: &Outcome) {
    let Some(failure) = &outcome.failure else { return };
    out(format_args!("FAILED {}: {}\n  {}\n", case.source, inert(&title(case)), inert(failure)));
    let refusal = outcome.answer.as_ref().and_then(|answer| answer.refusal.as_ref());
    if let Some(refusal) = refusal.filter(|_| case.expect != Expect::Deny) {
        out(format_args!("  hint: {}\n", inert(&refusal.hint)));
    }
}

fn to_json(case: &Case, Outcome { answer, failure }: &Outcome) -> serde_json::Value {
    let refusal = answer.as_ref().and_then(|answer| answer.refusal.as_ref());
    json!({
        "name": title(case),
        "source": case.source,
        "passed": failure.is_none(),
        "failure": failure,
        "expected": expected(case).as_str(),
        "decision": answer.as_ref().map(|answer| answer.decision().as_str()),
        "rule": answer.as_ref().and_then(|answer| Some(answer.rule.as_ref()?.name())),
        "engine": refusal.map(|refusal| refusal.engine.as_str()),
        "reason": refusal.map(|refusal| &refusal.reason),
    })
}
