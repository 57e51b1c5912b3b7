//! Words about what the broker has decided or done. Nothing here decides, records or has an effect.

#![forbid(clippy::disallowed_methods, clippy::disallowed_types)]

pub mod changes;
pub mod decision;
pub mod failure;
mod symptoms;
pub mod undo;
pub mod window;

use std::path::Path;

/// A path as the model and the person know it: from the workspace, if it lies within.
pub fn shown(workspace: &Path, path: &Path) -> String {
    match path.strip_prefix(workspace) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        within => within.unwrap_or(path).to_string_lossy().into_owned(),
    }
}
