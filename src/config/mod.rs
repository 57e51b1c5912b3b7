//! What a person keeps on disk for vouchsafe: its directories, settings and policy files.

#![expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "owns vouchsafe's own files"
)]

pub mod address;
mod dirs;
mod managed;
pub mod models;
mod notes;
mod origin;
mod outbound;
mod pins;
pub mod plugins;
mod policy;
mod settings;
mod sources;
mod swept;

use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

pub use dirs::{Dirs, Nowhere, Progressed, SessionKind, workspace_id};
pub use managed::{Ceiling, MANAGED_SETTINGS};
pub use notes::{Note, Notebook};
pub use origin::Origin;
pub use outbound::{Program, Syslog, Telemetry};
pub use pins::{Pin, PinFile};
pub use policy::{CheckedLayer, LoadedPolicy, check_policy, load_policy, user_policy_path};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use settings::{DEFAULT_MAX_TURNS, Setting, Settings, store_profile};
pub use sources::{Source, Sources};
pub use swept::Swept;
use vouchsafe_common::text::has_cr_lines;

pub use vouchsafe_common::env::Env;

pub(crate) const MAX_FILE: u64 = 1 << 20;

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
pub(crate) fn read_text(path: &Path) -> Result<Option<String>, UsageError> {
    let read = || {
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() > MAX_FILE {
            return Err(io::Error::other("it must be a regular file of at most 1 MiB"));
        }
        let mut bytes = Vec::new();
        file.take(MAX_FILE).read_to_end(&mut bytes)?;
        let text = vouchsafe_common::text::utf8(&bytes).map_err(io::Error::other)?;
        Ok(if has_cr_lines(&bytes) { text.replace('\r', "\n") } else { text.to_owned() })
    };
    match read() {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(UsageError(format!("cannot read {}: {error}", path.display()))),
    }
}

/// Replaces a file in one step, readable by its owner alone. A link to it stays a link.
pub(crate) fn write_text(path: &Path, text: &str) -> Result<(), UsageError> {
    let real = vouchsafe_common::paths::resolve(path).map_err(UsageError::from_cause)?;
    let written = stage(&real, text).and_then(|it| Ok(it.persist(&real)?));
    written
        .map(drop)
        .map_err(|error| UsageError(format!("cannot write {}: {error}", path.display())))
}

/// The default if there is no such file.
pub(crate) fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T, UsageError> {
    let Some(text) = read_text(path)? else { return Ok(T::default()) };
    serde_json::from_str(&text).map_err(|error| {
        UsageError(format!("{}: {error}; mend it, or delete it to start afresh", path.display()))
    })
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), UsageError> {
    write_text(path, &(serde_json::to_string_pretty(value).map_err(UsageError::from_cause)? + "\n"))
}

/// Makes a directory, and those above it, for its owner alone.
pub(crate) fn make_private(directory: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

/// Makes a private directory, and has it to itself for as long as the handle lasts.
fn lock_directory(directory: &Path) -> io::Result<File> {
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
pub(crate) fn random_key(path: &Path) -> String {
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
