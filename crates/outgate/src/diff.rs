//! `outgate diff`: what a change of policy makes reachable, and what it no longer does.

use std::fmt::Write;
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::Result;
use outgate_audit::inert;
use outgate_policy::{Baseline, Change, Diff, Example, Kind, Outcome, Policy, Sample, Sent};
use outgate_sandbox::{SCRATCH, SYSTEM, is_private};
use serde_json::{Value, json};

use crate::output::{count, err, out, out_json};
use crate::policies::Sources;

/// How many programs or address ranges a line names.
const NAMED: usize = 4;

#[derive(clap::Args)]
pub struct Flags {
    /// Exit with 1 unless the new policy is proved to be no wider
    #[arg(long)]
    fail_on_widen: bool,
    /// A further policy file that both are used with
    #[arg(long = "policy", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A built-in policy that both are used with
    #[arg(long = "preset", value_name = "NAME")]
    presets: Vec<String>,
    /// A host that is declared beside both
    #[arg(long, value_name = "HOST[:PORT]")]
    allow: Vec<String>,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
    /// The policy as it was
    old: PathBuf,
    /// The policy as it would be
    new: PathBuf,
}

pub fn diff(flags: &Flags) -> Result<u8> {
    let sources = |file: &PathBuf| {
        let files: Vec<_> = [file].into_iter().chain(&flags.files).cloned().collect();
        Sources::read(&files, &flags.allow)?.with_presets(&flags.presets)
    };
    let (old, new) = (sources(&flags.old)?, sources(&flags.new)?);
    let (old, new) = std::thread::scope(|scope| {
        let old = scope.spawn(|| without_warnings(&old));
        let new = new.load();
        (old.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)), new)
    });
    // The process ends next, and freeing large policies piece by piece takes long.
    let (old, new) = (ManuallyDrop::new(old?), ManuallyDrop::new(new?));
    let diff = ManuallyDrop::new(compare(&old, &new)?);
    if flags.json {
        let changes: Vec<_> = diff.changes.iter().map(to_json).collect();
        out_json(&json!({"verdict": verdict(&diff), "changes": changes}));
    } else {
        out(report(&diff));
    }
    Ok(u8::from(flags.fail_on_widen && !diff.is_no_wider()))
}

/// What was amiss in the old policy is no news.
fn without_warnings(sources: &Sources) -> Result<Policy> {
    let loaded = sources.compile();
    loaded.diagnostics.iter().filter(|it| it.is_error()).for_each(|error| err(format_args!("{error}\n\n")));
    loaded.policy.ok_or_else(|| anyhow::anyhow!("the old policy has errors"))
}

fn compare(old: &Policy, new: &Policy) -> Result<Diff> {
    // A path that is missing here may exist where the policy is used.
    let real = |path: &Path| {
        let found = path.ancestors().find_map(|above| Some((above.canonicalize().ok()?, above)));
        let joined = found.and_then(|(real, above)| Some(real.join(path.strip_prefix(above).ok()?)));
        joined.as_deref().unwrap_or(path).components().collect::<PathBuf>()
    };
    let own = SCRATCH.iter().chain(&["/dev"]).map(PathBuf::from).chain(std::env::home_dir());
    let baseline = Baseline {
        readable: SYSTEM.iter().map(|path| real(Path::new(path))).collect(),
        own: own.map(|path| real(&path)).collect(),
        workdir: std::env::current_dir()?,
        locate: &|path| Some(real(path)).filter(|real| !is_private(path) && !is_private(real)),
        is_checkout: &|path| path.join(".git").exists() || path.join("HEAD").exists(),
    };
    Ok(Diff::new(old, new, &baseline))
}

fn verdict(diff: &Diff) -> &'static str {
    match diff.changes.iter().map(|change| change.kind).min() {
        Some(Kind::Wider) => "wider",
        Some(Kind::MayBeWider) => "may be wider",
        None if diff.is_complete => "no change",
        _ => "no wider",
    }
}

fn report(diff: &Diff) -> String {
    let mut text = String::new();
    for section in diff.changes.chunk_by(|a, b| heading(a) == heading(b)) {
        let (title, mark) = heading(&section[0]);
        let _ = writeln!(text, "{title}:");
        for change in section {
            let _ = writeln!(text, "  {mark} {}", inert(&headline(change)));
            for (label, detail) in change.example.iter().flat_map(details) {
                let _ = writeln!(text, "      {label:<9}{}", inert(&detail));
            }
        }
        text.push('\n');
    }
    let number = |test: &dyn Fn(&Change) -> bool| diff.changes.iter().filter(|change| test(change)).count();
    let counts = [
        (number(&|change| change.kind == Kind::Wider), "widening"),
        (number(&|change| change.kind == Kind::MayBeWider), "doubt"),
        (number(&|change| change.kind == Kind::Narrower), "narrowing"),
    ];
    let mut counts: Vec<_> =
        counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    if let private @ 1.. = number(&Change::is_new_private_reach) {
        counts[0] += &format!(" ({private} with private reach)");
    }
    text + verdict(diff) + if counts.is_empty() { "" } else { ": " } + &counts.join(", ") + "\n"
}

fn heading(change: &Change) -> (&'static str, char) {
    match change.kind {
        Kind::Wider if change.is_private => ("Newly reachable at private addresses", '+'),
        Kind::Wider => ("Newly reachable", '+'),
        Kind::MayBeWider => ("May be wider", '?'),
        Kind::Narrower => ("No longer reachable", '-'),
        Kind::Other => ("Also changed", '~'),
    }
}

fn headline(change: &Change) -> String {
    let mut text = match (&change.path, change.host.as_ref().zip(change.port)) {
        (Some(path), _) => path.display().to_string(),
        (None, Some((host, port))) if host.contains(':') => format!("[{host}]:{port}"),
        (None, Some((host, port))) => format!("{host}:{port}"),
        (None, None) => return change.what.clone(),
    };
    if !change.addresses.is_empty() {
        text += &format!(" ({}) for {}", some(change.addresses.iter()), some(change.programs.iter()));
    }
    format!("{text}: {}", change.what)
}

fn some<'a>(items: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = items.len().saturating_sub(NAMED);
    let named = items.take(NAMED).map(String::as_str).collect::<Vec<_>>().join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}

fn details(example: &Example) -> Vec<(&'static str, String)> {
    let programs: Vec<_> = example.lineage.iter().map(|path| path.display().to_string()).collect();
    let program = if programs.is_empty() { "an unlisted program".into() } else { programs.join(" under ") };
    let request = example.request.as_ref().map(|request| format!(", {request}")).unwrap_or_default();
    let unconfirmed = if example.is_confirmed() { "" } else { " (not confirmed)" };
    let mut details =
        vec![("example:", format!("{program} -> {} at {}{request}{unconfirmed}", example.to, example.ip))];
    for (label, Outcome { grant, detail }) in
        ["before:", "after:"].into_iter().zip(example.outcomes.iter().flatten())
    {
        let rule = grant.as_ref().map(|grant| format!(" [rule {}, {}]", grant.rule(), grant.source()));
        details.push((label, format!("{detail}{}", rule.unwrap_or_default())));
    }
    details
}

fn to_json(change: &Change) -> Value {
    let outcome = |Outcome { grant, detail }: &Outcome| {
        let (rule, source) = grant.as_ref().map(|grant| (grant.rule(), grant.source())).unzip();
        json!({"allowed": grant.is_some(), "detail": detail, "rule": rule, "source": source})
    };
    let example = change.example.as_ref().map(|example| {
        json!({
            "host": example.to.host.to_string(),
            "port": example.to.port,
            "binaries": example.lineage.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
            "resolves_to": example.ip,
            "request": example.request.as_ref().map(request),
            "confirmed": example.is_confirmed(),
            "before": example.outcomes.as_ref().map(|[old, _]| outcome(old)),
            "after": example.outcomes.as_ref().map(|[_, new]| outcome(new)),
        })
    });
    json!({
        "kind": match change.kind {
            Kind::Wider => "wider",
            Kind::MayBeWider => "may be wider",
            Kind::Narrower => "narrower",
            Kind::Other => "other",
        },
        "what": change.what,
        "host": change.host,
        "port": change.port,
        "programs": change.programs,
        "addresses": change.addresses,
        "private": change.is_private,
        "path": change.path.as_ref().map(|path| path.to_string_lossy()),
        "example": example,
    })
}

fn request(sample: &Sample) -> Value {
    let headers = sample.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().ok().into()));
    json!({
        "method": sample.method,
        "target": sample.target,
        "headers": headers.collect::<serde_json::Map<_, _>>(),
        "body": sample.body,
        "padded_to": sample.padded_to,
        "websocket": sample.websocket,
        "message": sample.message.as_ref().map(|message| match message {
            Sent::Text(text) => json!({"type": "text", "text": text}),
            Sent::Oversize => json!({"type": "oversize"}),
            Sent::Binary => json!({"type": "binary"}),
        }),
    })
}
