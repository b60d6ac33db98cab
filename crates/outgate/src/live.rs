//! The policy of a running sandbox: its files as last accepted, plus approvals. It changes whole or not at all.

use std::fmt::Write as _;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use outgate_advisor::Proposal;
use outgate_audit::inert;
use outgate_proxy::Gate;
use similar::TextDiff;

use crate::policies::{Sources, read_file};
use crate::runs::Reply;

/// How often the files are looked at. A change counts once it has lasted from one look to the next, so
/// that half of a file is not taken for the whole.
const POLL: Duration = Duration::from_millis(200);

pub struct LivePolicy {
    gate: Arc<Gate>,
    sources: Mutex<Sources>,
    /// The latest reload failed.
    is_stale: AtomicBool,
    /// It failed to read a file, which may pass without the file changing.
    is_unread: AtomicBool,
    /// The files that can be read again, by their place in `sources`. A pipe cannot.
    files: Vec<(usize, PathBuf)>,
    /// The trees that the sandbox can write, and the files that were reached through one at the start.
    writable: Vec<PathBuf>,
}

impl LivePolicy {
    /// A file in one of the `writable` trees is read again only when the user asks.
    pub fn new(gate: Arc<Gate>, sources: Sources, writable: Vec<PathBuf>) -> LivePolicy {
        let files =
            sources.files.iter().map(|(path, _)| path.clone()).enumerate().filter(|(_, path)| path.is_file());
        let mut live = LivePolicy {
            gate,
            files: files.collect(),
            sources: Mutex::new(sources),
            is_stale: false.into(),
            is_unread: false.into(),
            writable,
        };
        let exposed: Vec<_> =
            live.files.iter().map(|(_, path)| path.clone()).filter(|path| live.is_exposed(path)).collect();
        live.writable.extend(exposed);
        live
    }

    pub fn set_approvals(&self, approvals: Vec<Proposal>) {
        let mut sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        sources.approvals = approvals;
        let policy = sources.compile().policy.or_else(|| {
            self.gate
                .audit
                .say("outgate: the stored approvals do not load with this policy, so none is in force\n");
            sources.approvals.clear();
            sources.compile().policy
        });
        policy.into_iter().for_each(|policy| self.gate.set_policy(policy));
    }

    pub fn reload(&self, dry_run: bool) -> Reply {
        self.reload_some(None, dry_run)
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale.load(Relaxed)
    }

    /// `settled` is for a reload that nobody asked for. It does nothing if the files are no longer those versions.
    fn reload_some(&self, settled: Option<&[Option<Version>]>, dry_run: bool) -> Reply {
        let reply = self.try_reload(settled, dry_run);
        self.is_stale.store(!reply.is_ok, Relaxed);
        reply
    }

    fn try_reload(&self, settled: Option<&[Option<Version>]>, dry_run: bool) -> Reply {
        let mut current = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut next, mut text) = (current.clone(), String::new());
        let kept = |text: String| Reply {
            is_ok: false,
            text: text + "outgate: the policy was not reloaded; the last good one stays in force\n",
        };
        self.is_unread.store(false, Relaxed);
        for (place, path) in self.files.iter().filter(|(_, path)| settled.is_none() || !self.is_exposed(path))
        {
            let Some(bytes) = read_again(path) else {
                self.is_unread.store(true, Relaxed);
                return kept(format!(
                    "error: could not read the policy {}\n",
                    inert(&path.to_string_lossy())
                ));
            };
            text += &difference(path, &next.files[*place].1, &bytes);
            next.files[*place].1 = bytes;
        }
        if next.files == current.files || settled.is_some_and(|settled| settled != self.look()) {
            return Reply { is_ok: true, text: "outgate: the policy is unchanged\n".into() };
        }
        let loaded = next.compile();
        loaded.diagnostics.iter().for_each(|diagnostic| _ = writeln!(text, "{diagnostic}\n"));
        let Some(policy) = loaded.policy else { return kept(text) };
        let before = self.gate.policy();
        if (policy.filesystem(), policy.process()) != (before.filesystem(), before.process()) {
            text += "outgate: changes to files and ids apply at the next start\n";
        }
        if dry_run {
            return Reply {
                is_ok: true,
                text: text + "outgate: the policy would load; nothing was applied\n",
            };
        }
        self.gate.set_policy(policy);
        *current = next;
        Reply { is_ok: true, text: text + "outgate: the policy was reloaded and is in force\n" }
    }

    /// Reloads the files that only the user can have changed.
    pub async fn watch(self: Arc<Self>) {
        // The first pass also catches a change between the start and now.
        let (mut settled, mut previous) = (Vec::new(), self.look());
        while !self.files.is_empty() {
            tokio::time::sleep(POLL).await;
            let now = self.look();
            let is_retry = now == settled;
            if now == previous && (!is_retry || self.is_unread.load(Relaxed)) {
                settled = now.clone();
                let live = self.clone();
                let _ = tokio::task::spawn_blocking(move || live.reload_unasked(&previous, is_retry)).await;
            }
            previous = now;
        }
    }

    fn look(&self) -> Vec<Option<Version>> {
        self.files.iter().map(|(_, path)| version(path)).collect()
    }

    fn reload_unasked(&self, settled: &[Option<Version>], is_retry: bool) {
        let reply = self.reload_some(Some(settled), false);
        match reply.text.lines().last() {
            _ if is_retry && self.is_unread.load(Relaxed) => {}
            _ if !reply.is_ok => self.gate.audit.say(&reply.text),
            Some(outcome) if reply.text.lines().count() > 1 => self.gate.audit.say(&format!("{outcome}\n")),
            _ => {}
        }
    }

    /// Whether the way to a file leads through a tree that the sandbox can write.
    fn is_exposed(&self, path: &Path) -> bool {
        let steps = outgate_sandbox::steps_to(path);
        self.writable.iter().any(|tree| path == tree || steps.iter().any(|step| step.starts_with(tree)))
    }

    /// The files that are no longer what is in force.
    pub fn unapplied(&self) -> Vec<&Path> {
        let sources = self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        let differs =
            |(place, path): &&(usize, PathBuf)| read_again(path).as_ref() != Some(&sources.files[*place].1);
        self.files.iter().filter(differs).map(|(_, path)| path.as_path()).collect()
    }
}

/// Opening a FIFO that has taken a file's place would block.
fn read_again(path: &Path) -> Option<Vec<u8>> {
    path.is_file().then(|| read_file(path).ok())?
}

pub type Version = (u64, u64, i64, i64);

/// Changes when the file does. Finding it takes no descriptor.
pub fn version(path: &Path) -> Option<Version> {
    fs::metadata(path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

fn difference(path: &Path, old: &[u8], new: &[u8]) -> String {
    let (old, new, name) =
        (String::from_utf8_lossy(old), String::from_utf8_lossy(new), path.to_string_lossy());
    let difference = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&*old, &*new);
    let text = difference.unified_diff().header(&format!("{name} (in force)"), &name).to_string();
    text.lines().map(|line| inert(line) + "\n").collect()
}
