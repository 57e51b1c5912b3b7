//! Finds what a command committed without writing it to a file that the gate follows. Without this,
//! its record would have the commit and none of the lines.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_policy::is_secret;
use vouchsafe_sandbox::gitfiles::history::{NewVersion, Objects};
use vouchsafe_sandbox::gitfiles::{Checkout, pointer};

use super::changes::{Changed, Images, Unread, Version};
use super::listing::MAX_CHANGED;
use super::stored_text::{StoredObjects, stays_within};
use super::{AddedCommit, Aftermath, MAX_KEPT, Shared};

/// How much of its commits' trees is read.
const MAX_READ: usize = 64 << 20;
const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// Git's own modes say only whether a file can be run.
pub(super) const MODE: u32 = 0o644;

/// `account` must have its changes, its commits and its stored objects.
pub(super) fn unseen_versions(
    account: &Aftermath,
    shared: &Shared,
    images: &mut Images,
) -> Vec<Changed> {
    let sides = account.changed.iter().chain(&account.stages).flat_map(|it| [it.before, it.after]);
    let seen: HashSet<_> = sides.filter_map(|it| it?.digest()).collect();
    let written: HashSet<_> =
        account.changed.iter().chain(&account.stages).map(|it| &it.path).collect();
    let mut unseen = Vec::new();
    for stored in &account.stored {
        let checkouts =
            Checkout::all_of(&stored.repository, Checkout::claimed_around(&shared.root));
        let Some(top) = checkouts.first().map(|it| &it.top) else { continue };
        let search = |objects: &Objects| {
            for NewVersion { path, id, base } in own_versions(account, stored, objects) {
                let files = || checkouts.iter().map(|it| it.top.join(&path));
                // It may have committed the file several times on the way to what it left.
                if unseen.len() == MAX_CHANGED || files().any(|it| written.contains(&it)) {
                    continue;
                }
                let Some(bytes) = objects.blob(&id).filter(|it| !seen.contains(&Hash::of(it)))
                else {
                    continue;
                };
                let base = base.and_then(|it| objects.blob(&it));
                if files().any(|it| may_be_from(&it, &bytes, base.as_deref().unwrap_or_default())) {
                    continue;
                }
                let file = top.join(&path);
                let mut version = |bytes| version_of(&file, bytes, MODE, shared, images);
                let before = base.map(&mut version);
                unseen.push(Changed::new(&file, before, Some(version(bytes))));
            }
        };
        // What cannot be read is no text that git would give back either.
        let _ = Objects::read_with(&stored.repository, search);
    }
    unseen
}

/// What the account says of a version of `file` that only git has.
pub(super) fn version_of(
    file: &Path,
    bytes: Vec<u8>,
    mode: u32,
    shared: &Shared,
    images: &mut Images,
) -> Version {
    match () {
        () if is_secret(file) || shared.lock().facts.conceals_path(file) => Unread::Secret.into(),
        () if bytes.len() as u64 > MAX_KEPT => Unread::TooLarge.into(),
        () => {
            let version = Version::File { mode, digest: Hash::of(&bytes), stamp: None };
            images.add(&version, || Some(bytes));
            version
        }
    }
}

/// Those of the commits that it wrote anew. A merge or a rebase makes its versions from other commits'.
fn own_versions(account: &Aftermath, stored: &StoredObjects, objects: &Objects) -> Vec<NewVersion> {
    let is_own = |it: &&AddedCommit| it.repository == stored.repository && it.is_new_work();
    let is_no_merge = |id: &&str| objects.parents(id).len() <= 1;
    let commits = account.commits.iter().filter(is_own).map(|it| &*it.id).filter(is_no_merge);
    let mut budget = MAX_READ;
    let mut versions: Vec<_> =
        commits.flat_map(|id| objects.new_versions(id, &mut budget)).collect();
    // The person may have staged a part of a file. An earlier command may have staged it elsewhere.
    let blobs: HashSet<_> = stored.files.iter().collect();
    let used_a_private_worktree = account
        .git_files
        .iter()
        .flat_map(|it| &it.files)
        .any(|it| is_of_a_private_worktree(it.as_ref()));
    versions
        .retain(|it| (used_a_private_worktree || blobs.contains(&it.id)) && stays_within(&it.path));
    versions
}

/// Whether one of git's files belongs to a worktree that the host does not have.
fn is_of_a_private_worktree(file: &Path) -> bool {
    pointer(&file.with_file_name("gitdir"), "").is_some_and(|it| !disk::exists(&it))
}

/// Whether git may have made a version from this file: whole, in part, or through a filter. One that
/// is too large is taken to be its source.
pub(super) fn may_be_from(file: &Path, version: &[u8], base: &[u8]) -> bool {
    if let Ok(target) = std::fs::read_link(file) {
        return target.as_os_str().as_encoded_bytes() == version;
    }
    let Ok(text) = disk::read(file, MAX_KEPT) else { return disk::exists(file) };
    if text == version || version.starts_with(LFS_POINTER) {
        return true;
    }
    // How often each line is in the base, the version and the file. If some of the file's changes were
    // taken, the second lies between the others.
    let mut counts = HashMap::<_, [usize; 3]>::new();
    for (side, bytes) in [base, version, &text].into_iter().enumerate() {
        bytes.lines().for_each(|line| counts.entry(line).or_default()[side] += 1);
    }
    let is_between =
        |&[old, taken, new]: &[usize; 3]| (old.min(new)..=old.max(new)).contains(&taken);
    !text.lines().eq(base.lines()) && counts.values().all(is_between)
}
