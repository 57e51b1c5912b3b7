//! Reading and replacing the small files that vouchsafe keeps for itself.

use crate::disk::make_private;
use crate::text::has_cr_lines;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const MAX_FILE: u64 = 1 << 20;

/// Bad usage or configuration, with what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

impl UsageError {
    pub fn from_cause(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

/// A small text file without its byte-order mark, or `None` if there is none. It never waits on a FIFO.
pub fn read_text(path: &Path) -> Result<Option<String>, UsageError> {
    let read = || {
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_FILE {
            return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE).read_to_end(&mut bytes)?;
        let text = crate::text::utf8(&bytes).map_err(io::Error::other)?;
        Ok(if has_cr_lines(&bytes) { text.replace('\r', "\n") } else { text.to_owned() })
    };
    match read() {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(UsageError(format!("cannot read {}: {error}", path.display()))),
    }
}

/// Replaces a file in one step, readable by its owner alone. A link to it stays a link.
pub fn write_text(path: &Path, text: &str) -> Result<(), UsageError> {
    let real = crate::paths::resolve(path).map_err(UsageError::from_cause)?;
    let written = stage(&real, text).and_then(|it| Ok(it.persist(&real)?));
    written
        .map(drop)
        .map_err(|error| UsageError(format!("cannot write {}: {error}", path.display())))
}

/// The default if there is no such file.
pub fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, UsageError> {
    let Some(text) = read_text(path)? else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| {
        UsageError(format!("{}: {error}; mend it, or delete it to start afresh", path.display()))
    })
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<(), UsageError> {
    write_text(path, &(serde_json::to_string_pretty(value).map_err(UsageError::from_cause)? + "\n"))
}

/// Makes a private directory, and has it to itself for as long as the handle lasts.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    make_private(directory)?;
    let handle = File::open(directory)?;
    handle.lock().map(|()| handle)
}

fn stage(path: &Path, text: &str) -> io::Result<tempfile::NamedTempFile> {
    let directory = path.parent().unwrap_or(path);
    make_private(directory)?;
    let mut staged = tempfile::NamedTempFile::new_in(directory)?;
    staged.write_all(text.as_bytes())?;
    staged.as_file().sync_data().map(|()| staged)
}

/// The key in this file, which is made if it is missing. One that cannot be kept lasts for this run.
pub fn random_key(path: &Path) -> String {
    let kept = || read_text(path).ok().flatten().filter(|it| !it.is_empty());
    kept().unwrap_or_else(|| {
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("a session's id came from the same source");
        let fresh = hex::encode(random);
        // Of two sessions that get here at once, the first wins.
        let _ = stage(path, &fresh).map(|it| it.persist_noclobber(path));
        kept().unwrap_or(fresh)
    })
}
