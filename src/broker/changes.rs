//! Puts what a call changed into its record, and into a line for the model.

use std::path::Path;

use super::Broker;
use super::label::Evidence;
use crate::history::part;
use crate::text::{clip, count};
use crate::workspace::{Aftermath, ChangeKind, Changed, Images, Unread, Version};

/// The most of files' contents that one session's journal keeps.
const MAX_SESSION_IMAGES: u64 = 1 << 30;
const MAX_NAMED: usize = 5;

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

    /// Such as "Files: created a, b; deleted c; 12 ignored files in target."
    pub(super) fn sum_up(&self, aftermath: &Aftermath) -> Option<String> {
        let shown = |path: &Path| clip(&self.shown(path), 100);
        let kinds = [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Deleted];
        let listed = kinds.into_iter().filter_map(|kind| {
            let paths = aftermath.changed.iter().filter(|it| it.kind() == Some(kind));
            Some(format!("{} {}", kind.verb(), some_of(paths.map(|it| shown(&it.path)))?))
        });
        let ignored =
            some_of(aftermath.ignored.keys().map(|dir| shown(dir.as_ref()))).map(|dirs| {
                let dirs = if dirs == "." { "the workspace".to_owned() } else { dirs };
                format!("{} in {dirs}", count(aftermath.ignored.values().sum(), "ignored file"))
            });
        let unlisted = Some(aftermath.unlisted()).filter(|it| *it > 0);
        let unlisted = unlisted.map(|it| format!("{it} more that are not listed"));
        let parts: Vec<_> = listed.chain(unlisted).chain(ignored).collect();
        let whose = match (aftermath.unattributed, aftermath.background) {
            (true, true) => " (unattributed: all that changed while it ran)",
            (true, false) => " (unattributed, as a job was running)",
            (false, _) => "",
        };
        (!parts.is_empty()).then(|| format!("Files{whose}: {}.", parts.join("; ")))
    }
}

/// The first few, and how many more there are.
pub(crate) fn some_of(mut names: impl Iterator<Item = String>) -> Option<String> {
    let first = names.by_ref().take(MAX_NAMED).collect::<Vec<_>>().join(", ");
    match names.count() {
        _ if first.is_empty() => None,
        0 => Some(first),
        more => Some(format!("{first} and {more} more")),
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
