//! The versions of secret files that are staged, and that no commit has.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use gix_index::entry::Mode;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_policy::{is_secret, may_be_secret, spells_out_a_credential};
use vouchsafe_sandbox::gitfiles::history::{Listings, Objects};
use vouchsafe_sandbox::gitfiles::masked::holds_objects;
use vouchsafe_sandbox::gitfiles::{Checkout, loose_file, refs};

use super::committed;
use super::stashes::{is_of_a_stash, read_small};
use super::tracked::Tracked;
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::Addition;
use crate::workspace::suspects::{is_a_name_for_credentials, is_for_credentials};

/// It tells something that could be a secret, and that the version at `HEAD` does not.
#[derive(Clone)]
pub struct StagedVersion {
    pub checkout: Checkout,
    /// From the top of the checkout.
    pub inner: PathBuf,
    pub id: String,
    pub addition: Addition,
}

impl StagedVersion {
    pub fn path(&self) -> PathBuf {
        self.checkout.top.join(&self.inner)
    }
}

/// The answer for one checkout, with what it rests on.
struct Known {
    index: Option<Stat>,
    /// The files in it that are secret without being named so.
    unnamed: BTreeSet<PathBuf>,
    head: Option<String>,
    versions: Vec<StagedVersion>,
}

#[derive(Default)]
pub struct Staged {
    /// By the checkout's top.
    known: HashMap<PathBuf, Known>,
}

impl Staged {
    pub fn find(&mut self, facts: &Facts, tracked: &mut Tracked) -> Vec<StagedVersion> {
        let mut earlier = std::mem::take(&mut self.known);
        let unnamed = facts.secrets.keys().filter(|it| !is_secret(it) && !holds_objects(it));
        let unnamed: Vec<_> = unnamed.collect();
        for checkout in facts.sharing_objects().into_iter().filter_map(Checkout::at) {
            let index = disk::stat(&checkout.git_dir.join("index"));
            let unnamed = unnamed.iter().filter_map(|it| it.strip_prefix(&checkout.top).ok());
            let unnamed: BTreeSet<_> = unnamed.map(Path::to_owned).collect();
            // `HEAD` is read only if it matters, since the record of a command that is running would
            // then say that it may have run git.
            let holds = |it: &Known| {
                it.index == index
                    && it.unnamed == unnamed
                    && (it.versions.is_empty() || it.head == checkout.commit())
            };
            let known = earlier.remove(&checkout.top).filter(holds).unwrap_or_else(|| {
                // An index that is loaded after this is at least as new as its status.
                tracked.expire();
                let entries = secret_entries(&checkout.top, &unnamed, tracked);
                tracked.examined.insert(checkout.top.clone(), entries.iter().cloned().collect());
                let head = entries.first().and_then(|_| checkout.commit());
                let versions = uncommitted(entries, &unnamed, &checkout, head.as_deref());
                Known { index, unnamed, head, versions }
            });
            self.known.insert(checkout.top, known);
        }
        self.known.values().flat_map(|it| &it.versions).cloned().collect()
    }
}

/// The path and the id of each file in an index that is secret, or is named for credentials. The file
/// itself may be gone.
fn secret_entries(
    top: &Path,
    unnamed: &BTreeSet<PathBuf>,
    tracked: &mut Tracked,
) -> Vec<(PathBuf, String)> {
    let Some(index) = tracked.index(top) else { return Vec::new() };
    let mut found = Vec::new();
    // This is asked of every tracked file, so each directory is judged once.
    let mut latest: Option<(&[u8], bool, bool)> = None;
    for entry in
        index.entries().iter().filter(|it| !matches!(it.mode, Mode::SYMLINK | Mode::COMMIT))
    {
        let path: &[u8] = entry.path(index);
        let (dir, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
        let known = latest.filter(|(known, ..)| *known == dir).unwrap_or_else(|| {
            let names = Path::new(OsStr::from_bytes(dir));
            (dir, names.iter().any(may_be_secret), is_for_credentials(names))
        });
        let (_, may_be_in_a_secret, is_among_credentials) = *latest.insert(known);
        let name = OsStr::from_bytes(name);
        let inner = Path::new(OsStr::from_bytes(path));
        if (may_be_in_a_secret || may_be_secret(name)) && is_secret(&top.join(inner))
            || unnamed.contains(inner)
            || is_a_name_for_credentials(name, is_among_credentials)
        {
            found.push((inner.to_owned(), entry.id.to_string()));
        }
    }
    found
}

fn uncommitted(
    entries: Vec<(PathBuf, String)>,
    unnamed: &BTreeSet<PathBuf>,
    checkout: &Checkout,
    head: Option<&str>,
) -> Vec<StagedVersion> {
    if entries.is_empty() {
        return Vec::new();
    }
    let compare = |objects: &Objects| {
        // A directory of tests can have hundreds of keys.
        let mut listings = Listings::of(objects);
        let tips = LazyCell::new(|| tips_of(checkout, objects));
        let mut versions = Vec::new();
        for (inner, id) in entries {
            if head.and_then(|it| listings.id_at(it, &inner)) == Some(&id) || !objects.has(&id) {
                continue;
            }
            let spells_one_out =
                || read_small(objects, &id).is_some_and(|it| spells_out_a_credential(&it));
            if !is_secret(&checkout.top.join(&inner))
                && !unnamed.contains(&inner)
                && !spells_one_out()
            {
                continue;
            }
            let addition = addition_to(&tips, &inner, &id, objects);
            if addition != Addition::Nothing {
                versions.push(StagedVersion { checkout: checkout.clone(), inner, id, addition });
            }
        }
        drop_the_committed(&mut versions, &checkout.common);
        versions
    };
    Objects::read_with(&checkout.common, compare).unwrap_or_default()
}

/// What a blob tells that the versions of these commits do not. A switch or `git reset --soft` leaves
/// another commit's version in the index, and a merge a blend of two.
pub(super) fn addition_to(
    tips: &BTreeSet<String>,
    inner: &Path,
    id: &str,
    objects: &Objects,
) -> Addition {
    let known: BTreeSet<_> = tips.iter().filter_map(|tip| objects.id_at(tip, inner)).collect();
    if known.contains(id) {
        return Addition::Nothing;
    }
    let committed: Vec<_> = known.iter().filter_map(|it| read_small(objects, it)).collect();
    Addition::of(inner, read_small(objects, id).as_deref(), &committed)
}

/// The commits that refs hold, stashes aside, and those that an operation has in hand.
pub(super) fn tips_of(checkout: &Checkout, objects: &Objects) -> BTreeSet<String> {
    let mut tips = committed::tips_of(&checkout.common);
    tips.extend(refs::in_passing(&checkout.git_dir, &checkout.common));
    tips.extend(checkout.commit());
    tips.retain(|it| !is_of_a_stash(objects, it));
    tips
}

/// For one that is packed the search is long, so [that](super::packed_stashes) is made only for a credential.
fn drop_the_committed(versions: &mut Vec<StagedVersion>, common: &Path) {
    let loose = versions.iter().filter(|it| disk::exists(&loose_file(common, &it.id)));
    let ids: BTreeSet<_> = loose.map(|it| it.id.clone()).collect();
    if !ids.is_empty() {
        let found = committed::at_any_time(common, &ids);
        versions.retain(|it| !found.blobs.contains(&it.id));
    }
}
