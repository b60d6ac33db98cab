//! Reads one file or folder of Rego.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Error;

/// Of all the files of one source. The parser has its own limits for each.
pub const MAX_MIB: u64 = 16;

#[derive(Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    /// Each file's name and text.
    pub files: Vec<(String, String)>,
}

impl Source {
    pub fn read(path: &Path) -> Result<Source, Error> {
        let (mut files, mut room) = (Vec::new(), MAX_MIB << 20);
        for file in files_in(path)? {
            let mut text = String::new();
            let read = File::open(&file).and_then(|opened| opened.take(room + 1).read_to_string(&mut text));
            let length = read.map_err(unreadable(&file))? as u64;
            room = room.checked_sub(length).ok_or_else(|| Error::TooLarge(path.into()))?;
            files.push((file.display().to_string(), text.trim_start_matches('\u{feff}').into()));
        }
        if files.is_empty() {
            return Err(Error::NoFiles(path.into()));
        }
        Ok(Source { path: path.display().to_string(), files })
    }
}

/// The file itself, or the `.rego` files in and below a folder, without tests and hidden names.
pub fn files_in(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if !fs::metadata(path).map_err(unreadable(path))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path).map_err(unreadable(path))? {
        let entry = entry.map_err(unreadable(path))?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.') {
            let is_wanted = name.ends_with(".rego") && !name.ends_with("_test.rego");
            files.extend(
                files_in(&entry.path())?.into_iter().filter(|file| is_wanted || *file != entry.path()),
            );
        }
    }
    files.sort();
    Ok(files)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    |error| Error::Read { path: path.into(), error }
}
