//! Reads one settings file, within fixed limits.

use std::collections::BTreeMap;
use std::io::ErrorKind::NotFound;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use outgate_audit::inert;
use outgate_policy::{OddSpace, odd_space};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::MACHINE;
use crate::output::err;
use crate::policies::read_file;

const MAX_BYTES: usize = 1 << 20;

/// Flags by name, without the dashes.
pub type Section = Option<Map<String, Value>>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct File {
    pub defaults: Section,
    pub profiles: Option<BTreeMap<String, Section>>,
    /// By directory.
    pub projects: Option<BTreeMap<String, Section>>,
}

/// `None` if there is no such file.
pub fn read(path: &Path) -> Result<Option<File>> {
    let bytes = match read_file(path) {
        // Under `su`, $HOME may still be another user's.
        Err(error)
            if error.kind() == NotFound || !path.starts_with(MACHINE) && path.symlink_metadata().is_err() =>
        {
            return Ok(None);
        }
        bytes => bytes.with_context(|| format!("could not read {}", path.display()))?,
    };
    ensure!(bytes.len() <= MAX_BYTES, "{} is larger than 1 MiB", path.display());
    let text = String::from_utf8(bytes)
        .with_context(|| format!("{} is not UTF-8 text. Save it as UTF-8", path.display()))?;
    if let Some(OddSpace { line, name, .. }) = odd_space(&text) {
        bail!(
            "{}:{line} has {name}, which YAML takes for text. Retype it as an ordinary space",
            path.display()
        );
    }
    let budget =
        serde_saphyr::budget! { max_depth: 64, max_events: 50_000, max_total_scalar_bytes: MAX_BYTES };
    let options = serde_saphyr::options! { budget: budget };
    let file =
        serde_saphyr::from_str_with_options::<Option<File>>(text.trim_start_matches('\u{feff}'), options)
            .map_err(|error| {
                error.to_string().lines().for_each(|line| err(format_args!("{}\n", inert(line))));
                anyhow!(
                    "{} does not load. Its sections are `defaults`, `profiles` and `projects`",
                    path.display()
                )
            })?;
    Ok(Some(file.unwrap_or_default()))
}
