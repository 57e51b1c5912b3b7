//! Puts what a call changed into its record.

use std::path::Path;

use super::Broker;
use super::label::Evidence;
use crate::history::part;
use crate::workspace::{Aftermath, Changed, Images, Unread, Version};

/// The most of files' contents that one session's journal keeps.
const MAX_SESSION_IMAGES: u64 = 1 << 30;

impl Broker {
    pub(super) fn record_changes(&self, mut aftermath: Aftermath, evidence: &mut Evidence) {
        let images = std::mem::take(&mut aftermath.images).into_packed();
        aftermath.touched.clear();
        if aftermath == Aftermath::default() {
            return;
        }
        evidence.content.push((part::CHANGES, serde_json::to_vec(&aftermath).unwrap_or_default()));
        if !images.is_empty()
            && self.log().image_bytes() + images.len() as u64 <= MAX_SESSION_IMAGES
        {
            evidence.content.push((part::IMAGES, images));
        }
    }
}

/// The account of a file tool's write, which made the last `new_dirs` directories of its path.
pub(super) fn of_write(
    path: &Path,
    contents: [Option<&[u8]>; 2],
    mode: u32,
    new_dirs: usize,
    secret: bool,
) -> Aftermath {
    let mut images = Images::default();
    let [before, after] = contents.map(|bytes| {
        let unread = Version::Unread { why: Unread::Secret };
        let version = if secret { bytes.and(Some(unread))? } else { Version::file(bytes?, mode) };
        images.add(&version, || bytes.map(<[u8]>::to_vec));
        Some(version)
    });
    let made = path.ancestors().skip(1).take(new_dirs).map(|dir| {
        use std::os::unix::fs::MetadataExt;
        let mode = dir.symlink_metadata().map_or(0o755, |it| it.mode() & 0o777);
        Changed { path: dir.to_owned(), before: None, after: Some(Version::Directory { mode }) }
    });
    let changed = made.chain([Changed { path: path.to_owned(), before, after }]).collect();
    Aftermath { changed, changed_total: 1, images, ..Aftermath::default() }
}
