//! Finds what a command changed in git's index alone, as by `git rm --cached` or `git apply --cached`.
//! The person's next commit has that, and no file shows who made it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind};
use vouchsafe_sandbox::gitfiles::history::{Listings, Objects};
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of};
use vouchsafe_sandbox::write_gate::{StagedEntry, StagedFile, Staging};

use super::changes::{Changed, Images, Unread};
use super::git::blobs_of;
use super::listing::MAX_CHANGED;
use super::stored_text::stays_within;
use super::unseen::{MODE, may_be_from, version_of};
use super::{Aftermath, Shared};

const EXECUTABLE: u32 = 0o755;

/// All that a command did to one entry, with the commit that the checkout was at in the end.
type Outcome = (StagedFile, Option<String>);

/// `locked` are git's files that the command has changed, and `account` must have its changes.
pub(super) fn only_staged(
    stagings: Vec<Staging>,
    locked: &[PathBuf],
    account: &Aftermath,
    shared: &Shared,
    images: &mut Images,
) -> Vec<Changed> {
    let changes = account.changed.iter().chain(&account.stages).chain(&account.committed_unseen);
    let written: HashSet<_> = changes.map(|it| &it.path).collect();
    let mut found = Vec::new();
    for ((git_dir, common), outcomes) in by_checkout(stagings) {
        let checkouts = Checkout::all_of(&common, Checkout::claimed_around(&shared.root));
        let Some(checkout) = checkouts.iter().find(|it| it.git_dir == git_dir) else { continue };
        let heads = ["HEAD", "reftable/tables.list"].map(|it| git_dir.join(it));
        let own_head = checkout.commit().filter(|_| heads.iter().any(|it| locked.contains(it)));
        let hash = hash_of(&common);
        let search = |objects: &Objects| {
            let mut listings = Listings::of(objects);
            for (staged, head) in outcomes.into_values() {
                let StagedFile { inner, before, after, read_at } = &staged;
                let file = checkout.top.join(inner);
                if before == after || !stays_within(inner) || written.contains(&file) {
                    continue;
                }
                // A reset takes its versions from a commit, and a commit has its own record.
                let id = after.as_ref().map(|it| &it.id);
                let mut commits = head.iter().chain(&own_head);
                let is_as_committed = commits.any(|it| listings.id_at(it, inner) == id);
                let is_as_on_disk = || match after {
                    Some(entry) if entry.is_submodule => {
                        Checkout::at(&file).and_then(|it| it.commit()).as_ref() == id
                    }
                    Some(entry) => blobs_of(&file, hash).contains(&entry.id),
                    None => !disk::exists(&file),
                };
                // Somebody else has changed the file since git read it.
                let is_overtaken = || {
                    let now = disk::stat(&file).map(|it| it.modified as u64);
                    read_at.is_some_and(|then| Some(then) != now) && !account.takes_back(&file)
                };
                let read = |entry: &Option<StagedEntry>| objects.blob(&entry.as_ref()?.id);
                let is_from_the_file = || {
                    let base = read(before).unwrap_or_default();
                    read(after).is_some_and(|it| may_be_from(&file, &it, &base))
                };
                let is_seen =
                    is_as_committed || is_as_on_disk() || is_overtaken() || is_from_the_file();
                if is_seen && !has_a_mode_of_its_own(&staged, &file) || found.len() == MAX_CHANGED {
                    continue;
                }
                let mut version = |entry: &StagedEntry| {
                    let mode = if entry.is_executable { EXECUTABLE } else { MODE };
                    let bytes = match entry.is_submodule {
                        true => Some(entry.id.clone().into_bytes()),
                        false => objects.blob(&entry.id),
                    };
                    bytes.map_or(Unread::TooLarge.into(), |it| {
                        version_of(&file, it, mode, shared, images)
                    })
                };
                let before = before.as_ref().map(&mut version);
                found.push(Changed::new(&file, before, after.as_ref().map(version)));
            }
        };
        // What cannot be read is nothing that git could commit either.
        let _ = Objects::read_with(&common, search);
    }
    found
}

/// By the git directory and the common one, and then by path.
fn by_checkout(stagings: Vec<Staging>) -> BTreeMap<(PathBuf, PathBuf), BTreeMap<PathBuf, Outcome>> {
    let mut all = BTreeMap::<_, BTreeMap<_, Outcome>>::new();
    for Staging { git_dir, common, head, files } in stagings {
        let outcomes = all.entry((git_dir, common)).or_default();
        for mut file in files.into_iter().flatten() {
            if let Some((first, _)) = outcomes.remove(&file.inner) {
                file.before = first.before;
            }
            outcomes.insert(file.inner.clone(), (file, head.clone()));
        }
    }
    all
}

/// As after `git update-index --chmod`.
fn has_a_mode_of_its_own(StagedFile { before, after, .. }: &StagedFile, file: &Path) -> bool {
    let is_executable = after.as_ref().is_some_and(|it| it.is_executable);
    let was_executable = before.as_ref().is_some_and(|it| it.is_executable);
    let on_disk = disk::stat(file).filter(|it| it.kind == Kind::File);
    after.is_some()
        && is_executable != was_executable
        && on_disk.is_some_and(|it| (it.mode & 0o100 != 0) != is_executable)
}
