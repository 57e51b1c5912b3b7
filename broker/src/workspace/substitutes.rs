//! The versions that commands read in place of tracked secret files, so that git finds no change.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use vouchsafe_common::disk::{self, Identity, Stamp};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::Source;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::write_gate::Substitute;

use super::State;
use super::secret_values::MAX_READ;

/// The version that a command's gate was last given for a file, and the file as it was then.
#[derive(PartialEq)]
pub(super) struct Offer {
    blob: String,
    file: Option<(Identity, Stamp)>,
}

impl Offer {
    pub fn new(path: &Path, blob: &str) -> Self {
        Self { blob: blob.to_owned(), file: disk::stat(path).map(|it| (it.identity(), it.stamp())) }
    }
}

impl State {
    /// The id of the version that the index has for a secret file, or of the committed one if that is
    /// secret too. Commands can read it from git's objects anyway.
    pub(super) fn version_in_git(&mut self, path: &Path) -> Option<String> {
        self.facts.secrets.get(path).filter(|_| !self.facts.hidden.contains(path))?;
        self.tracked.blob(path)?;
        let checkout = Checkout::around(path.parent()?)?;
        // A command can have the index or a commit name any object, a withheld one too.
        if self.histories.withheld.contains(&checkout.common.join("objects")) {
            return None;
        }
        if let Some(staged) = self.tracked.public_blob(path) {
            return Some(staged);
        }
        let inner = path.strip_prefix(&checkout.top).ok()?;
        let at_head = |objects: &Objects| objects.id_at(&checkout.commit()?, inner);
        let committed = Objects::read_with(&checkout.common, at_head).ok()??;
        self.tracked.is_readable(&committed).then_some(committed)
    }

    /// Call this after [`Self::find_needless_masks`]. Gives each running command's gate the versions that
    /// are new to it.
    pub(super) fn renew_substitutes(&mut self) {
        let mut posts = std::mem::take(&mut self.posts);
        for post in posts.values_mut() {
            let latecomers = post.latecomers.iter().map(|it| &it.path);
            let masked = post.masked.iter().map(|(path, _)| path).chain(latecomers);
            for path in masked.filter(|it| !post.needless.contains_key(*it)) {
                let Some(blob) = self.version_in_git(path) else { continue };
                let offer = Offer::new(path, &blob);
                let earlier = post.offers.get(path);
                if earlier == Some(&offer) {
                    continue;
                }
                let is_edited = earlier.is_none_or(|it| it.file != offer.file);
                post.offers.insert(path.clone(), offer);
                let bytes = content_of(path, &blob).filter(|it| it.len() as u64 <= MAX_READ);
                post.substitutes.extend(bytes.map(|bytes| Substitute {
                    path: path.clone(),
                    blob,
                    bytes,
                    mode: mode_for(path),
                    is_edited,
                }));
            }
        }
        self.posts = posts;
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
