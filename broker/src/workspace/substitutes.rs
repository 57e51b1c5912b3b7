//! The versions that commands read in place of tracked secret files, so that git finds no change.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::Source;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::write_gate::Substitute;

use super::State;
use super::secret_values::MAX_READ;

impl State {
    /// The id of the version that the index has for a secret file, or of the committed one if that is
    /// secret too. Commands can read it from git's objects anyway.
    pub(super) fn version_in_git(&mut self, path: &Path) -> Option<String> {
        self.facts.secrets.get(path).filter(|_| !self.facts.hidden.contains(path))?;
        self.tracked.blob(path)?;
        let (checkout, inner) = Checkout::of_file(path)?;
        // A command can have the index or a commit name any object, a withheld one too.
        if self.histories.withheld.contains(&checkout.common.join("objects")) {
            return None;
        }
        let staged = self.tracked.public_blob(path);
        staged.or_else(|| checkout.committed_id(inner).filter(|it| self.tracked.is_readable(it)))
    }

    /// Call this after [`Self::find_needless_masks`]. Gives each running command's gate the versions that
    /// are new to it.
    pub(super) fn renew_substitutes(&mut self) {
        let all: Vec<_> = self.posts.values().map(|post| Arc::clone(&post.masks)).collect();
        for mut masks in all.iter().map(|it| lock(it)) {
            for path in masks.lasting() {
                let Some(blob) = self.version_in_git(&path) else { continue };
                masks.offer(&path, &blob, |is_edited| {
                    let bytes =
                        content_of(&path, &blob).filter(|it| it.len() as u64 <= MAX_READ)?;
                    Some(Substitute { blob: blob.clone(), bytes, mode: mode_for(&path), is_edited })
                });
            }
        }
    }
}

/// The content of a version of the file at `path`.
pub(super) fn content_of(path: &Path, blob: &str) -> Option<Vec<u8>> {
    let common = Checkout::around(path.parent()?)?.common;
    Objects::read_with(&common, |objects| objects.blob(blob)).ok()?
}

fn mode_for(path: &Path) -> u32 {
    let is_executable = disk::stat(path).is_some_and(|it| it.mode & 0o100 != 0);
    if is_executable { 0o755 } else { 0o644 }
}

/// The file is named for what it holds, so it never changes under a command that is running.
pub(super) fn store(dir: &Path, stands_for: &Path, bytes: &[u8]) -> io::Result<Source> {
    let mode = mode_for(stands_for);
    let path = dir.join(format!("{:.32}-{mode:o}", Hash::of(bytes)));
    if !disk::read(&path, u64::MAX).is_ok_and(|known| known == bytes) {
        disk::make_private(dir)?;
        let mut staged = tempfile::NamedTempFile::new_in(dir)?;
        staged.write_all(bytes)?;
        staged.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
        staged.persist(&path)?;
    }
    Ok(Source { path, identity: None })
}
