//! Comparing policies, their risks and their schema, through the public API.

mod diff;
mod properties;
mod risks;
mod schema;
#[allow(dead_code, reason = "it is shared with the other tests")]
#[path = "../policy/support.rs"]
mod support;

use outgate_policy::{Baseline, Diff, Policy};

fn compare(old: &Policy, new: &Policy) -> Diff {
    let baseline = Baseline {
        is_checkout: &|_| false,
        readable: vec!["/usr".into()],
        own: vec!["/tmp".into(), "/home/[ada]".into()],
        workdir: "/srv/project".into(),
        locate: &|path| Some(path.to_owned()).filter(|path| path != "/tmp"),
    };
    Diff::new(old, new, &baseline)
}
