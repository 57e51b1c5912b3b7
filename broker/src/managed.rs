//! The administrator's files. Nothing moves their directory, and a doubt about one is an error.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use vouchsafe_common::own_files::{UsageError, read_text};

pub const DIRECTORY: &str = "/etc/vouchsafe";

pub const POLICY: &str = "/etc/vouchsafe/policy.toml";

pub const SETTINGS: &str = "/etc/vouchsafe/config.toml";

/// The text of one of them, or `None` if root has put none there.
pub fn read(file: &str) -> Result<Option<String>, UsageError> {
    // Whoever else could write the directory could have removed the file.
    if roots_own(Path::new(DIRECTORY))?.is_none() {
        return Ok(None);
    }
    let Some(real) = roots_own(Path::new(file))? else { return Ok(None) };
    real.parent().map(roots_own).transpose()?;
    read_text(&real)
}

/// Where it leads, if it is there.
fn roots_own(path: &Path) -> Result<Option<PathBuf>, UsageError> {
    if fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let shown = path.display();
    let unreadable = |error| UsageError(format!("cannot read {shown}: {error}"));
    let real = fs::canonicalize(path).map_err(unreadable)?;
    let found = fs::metadata(&real).map_err(unreadable)?;
    if found.uid() != 0 || found.mode() & 0o022 != 0 {
        return Err(UsageError(format!("{shown} must belong to root and be writable by no other")));
    }
    Ok(Some(real))
}
