//! Reads `filesystem_policy`, `landlock` and `process`.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use crate::diagnostic::{Report, Span};
use crate::policy::{Filesystem, Process};
use crate::text::quoted;
use crate::yaml::{Fields, Node, schema};

const MAX_PATHS: usize = 256;
const MAX_PATH_BYTES: usize = 4096;

/// The sum over the files read so far.
#[derive(Default)]
pub(super) struct Sandbox {
    /// `None` until a file has the section.
    filesystem: Option<Filesystem>,
    pub process: Process,
    pub requires_landlock: bool,
}

impl Sandbox {
    pub fn read(&mut self, top: &Fields, home: Option<&Path>, report: &mut Report) {
        if let Some(section) = top.fields("filesystem_policy", &schema::FILESYSTEM, report) {
            read_filesystem(self.filesystem.get_or_insert_default(), &section, home, report);
        }
        if let Some(section) = top.fields("landlock", &schema::LANDLOCK, report) {
            let mode = section.choice("compatibility", schema::COMPATIBILITIES, report);
            self.requires_landlock |= mode == Some("hard_requirement");
        }
        if let Some(section) = top.fields("process", &schema::PROCESS, report) {
            read_id(&mut self.process.uid, &section, "run_as_user", report);
            read_id(&mut self.process.gid, &section, "run_as_group", report);
        }
    }

    pub fn into_filesystem(self) -> Filesystem {
        let mut filesystem =
            self.filesystem.unwrap_or(Filesystem { include_workdir: true, ..Filesystem::default() });
        for paths in [&mut filesystem.read_only, &mut filesystem.read_write] {
            let mut seen = HashSet::new();
            paths.retain(|path| seen.insert(path.clone()));
        }
        filesystem
    }
}

/// The text of a path, unless no file could have it.
pub(super) fn path_text<'n>(text: &'n str, span: Span, report: &mut Report) -> Option<&'n str> {
    if text.len() > MAX_PATH_BYTES || text.contains('\0') {
        report.error(
            span,
            format!("a path has at most {MAX_PATH_BYTES} bytes, and no NUL"),
            "correct the path",
        );
        return None;
    }
    Some(text)
}

/// Expands a leading `~` and drops `.` and spare slashes. The error says why the path is not absolute.
pub(super) fn absolute(text: &str, home: Option<&Path>) -> Result<PathBuf, &'static str> {
    let mut components = Path::new(text).components();
    let start = match components.next() {
        Some(Component::RootDir) => Path::new("/"),
        Some(first) if first.as_os_str() == "~" => home
            .filter(|home| home.is_absolute())
            .ok_or("starts with `~`, and the home directory is not known")?,
        _ => return Err("is not an absolute path"),
    };
    Ok(start.components().chain(components).collect())
}

fn read_filesystem(sum: &mut Filesystem, section: &Fields, home: Option<&Path>, report: &mut Report) {
    sum.include_workdir |= section.flag("include_workdir", report) == Some(true);
    let (read_only, read_write) = (section.items("read_only", report), section.items("read_write", report));
    if let Some(excess) = read_only.iter().chain(read_write).nth(MAX_PATHS) {
        return report.error(
            excess.span,
            format!("a file may list at most {MAX_PATHS} paths"),
            "list their parent directories instead",
        );
    }
    sum.read_only.extend(read_only.iter().filter_map(|node| read_path(node, home, report)));
    for node in read_write {
        match read_path(node, home, report) {
            Some(path) if path.parent().is_none() => report.error(
                node.span,
                "`/` cannot be writable",
                "list the directories that the command writes to",
            ),
            path => sum.read_write.extend(path),
        }
    }
}

fn read_path(node: &Node, home: Option<&Path>, report: &mut Report) -> Option<PathBuf> {
    let text = path_text(node.text(report)?, node.span, report)?;
    if text.split('/').any(|component| component == "..") {
        report.error(node.span, format!("{} holds `..`", quoted(text)), "write the path that it leads to");
        return None;
    }
    let fix = "start it with `/` or `~/`; `include_workdir: true` grants the working directory";
    let path = absolute(text, home)
        .map_err(|fault| report.error(node.span, format!("{} {fault}", quoted(text)), fix))
        .ok()?;
    if text.contains(['*', '$']) {
        let fix = "paths take no globs or variables; a directory covers everything below it";
        report.warn(node.span, format!("{} is taken literally", quoted(text)), fix);
    }
    Some(path)
}

fn read_id(sum: &mut Option<u32>, section: &Fields, key: &str, report: &mut Report) {
    let Some(node) = section.get(key) else { return };
    let Some(text) = node.text(report).filter(|text| !text.eq_ignore_ascii_case("sandbox")) else { return };
    match (text.parse().ok().filter(|id| (1..u32::MAX).contains(id)), *sum) {
        (None, _) => {
            let fix = format!("write `sandbox`, or a number from 1 to {}", u32::MAX - 1);
            report.error(node.span, format!("`{key}` cannot be {}", quoted(text)), fix);
        }
        (Some(id), Some(earlier)) if id != earlier => {
            report.error(
                node.span,
                format!("an earlier policy file sets `{key}` to {earlier}"),
                "make the files agree, or set it in one only",
            );
        }
        (id, _) => *sum = id,
    }
}
