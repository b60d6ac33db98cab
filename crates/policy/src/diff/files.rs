//! Compares what the policies grant beside the network: paths, Landlock and ids.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Change, Kind, NEW, OLD};
use crate::policy::Policy;

/// What every sandbox has, whatever its policy.
pub struct Baseline<'a> {
    /// The directories that are always readable.
    pub readable: Vec<PathBuf>,
    /// The directories that the sandbox has its own version of. A grant above one does not reach into it.
    pub own: Vec<PathBuf>,
    pub workdir: PathBuf,
    /// What a grant of this path leads to. `None` if it can have no effect.
    pub locate: &'a dyn Fn(&Path) -> Option<PathBuf>,
    /// A repository's hooks are read-only if its checkout is granted by its own name.
    pub is_checkout: &'a dyn Fn(&Path) -> bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Hidden,
    Readable,
    Writable,
}

pub(super) fn compare(policies: [&Policy; 2], baseline: &Baseline) -> Vec<Change> {
    let mounts = policies.map(|policy| mounts(policy, baseline));
    let access = |path: &Path| {
        let deepest =
            |mounts: &BTreeMap<PathBuf, Access>| path.ancestors().find_map(|it| mounts.get(it).copied());
        mounts.each_ref().map(|mounts| deepest(mounts).unwrap_or(Access::Hidden))
    };
    let paths: std::collections::BTreeSet<&PathBuf> = mounts.iter().flat_map(BTreeMap::keys).collect();
    let mut changes = Vec::new();
    for path in paths {
        let [old, new] = access(path);
        let is_unlisted = old == Access::Writable && new == old && !mounts[NEW].contains_key(path);
        if is_unlisted && !baseline.workdir.starts_with(path) && (baseline.is_checkout)(path) {
            let what = "writing git's hooks and settings";
            changes.push(Change { path: Some(path.clone()), ..Change::new(Kind::Wider, what) });
        }
        if old == new || path.parent().is_some_and(|parent| access(parent) == [old, new]) {
            continue;
        }
        let what = match (old.min(new), old.max(new)) {
            (Access::Hidden, Access::Readable) => "reading",
            (Access::Hidden, _) => "reading and writing",
            _ => "writing",
        };
        let kind = if new > old { Kind::Wider } else { Kind::Narrower };
        changes.push(Change { path: Some(path.clone()), ..Change::new(kind, what) });
    }

    // The next run may start in another directory, so this counts even where the present one is granted anyway.
    let workdirs = policies.map(|policy| policy.filesystem().include_workdir);
    let landlock = policies.map(|policy| !policy.requires_landlock());
    let switches = [
        (workdirs, "writing the working directory (`include_workdir`)"),
        (landlock, "running on kernels whose Landlock does less (`best_effort`)"),
    ];
    if workdirs[OLD] != workdirs[NEW] {
        changes.retain(|change| change.path.as_ref() != Some(&baseline.workdir));
    }
    for ([_, new], what) in switches.into_iter().filter(|([old, new], _)| old != new) {
        changes.push(Change::new(if new { Kind::Wider } else { Kind::Narrower }, what));
    }
    let [old, new] = policies.map(Policy::process);
    for (key, old, new) in [("run_as_user", old.uid, new.uid), ("run_as_group", old.gid, new.gid)] {
        let [old, new] = [old, new].map(|id| id.map_or("sandbox".into(), |id| id.to_string()));
        if old != new {
            changes.push(Change::new(Kind::Other, &format!("`{key}` is {new}, and was {old}")));
        }
    }
    changes
}

/// The access from each path down. Of two grants of one path, the later holds.
fn mounts(policy: &Policy, baseline: &Baseline) -> BTreeMap<PathBuf, Access> {
    let files = policy.filesystem();
    let fixed = [(&baseline.readable, Access::Readable), (&baseline.own, Access::Hidden)];
    let fixed =
        fixed.into_iter().flat_map(|(paths, access)| paths.iter().map(move |it| (it.clone(), access)));
    let listed = [(&files.read_only, Access::Readable), (&files.read_write, Access::Writable)];
    let listed = listed.into_iter().flat_map(|(paths, access)| {
        paths.iter().filter_map(move |path| Some(((baseline.locate)(path)?, access)))
    });
    // A sandbox withholds a working directory that is as broad as a home directory.
    let is_granted =
        files.include_workdir && !baseline.own.iter().any(|own| own.starts_with(&baseline.workdir));
    fixed.chain(listed).chain(is_granted.then(|| (baseline.workdir.clone(), Access::Writable))).collect()
}
