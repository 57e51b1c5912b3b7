//! The files that are secret because git does not have them, and their names or their content show
//! credentials.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_policy::{
    Likeness, MAX_HANDWRITTEN, has_a_word_for_credentials, is_directory_of_credentials,
    is_named_like_data, likeness_of_file, literal_credentials, spells_out_a_credential,
};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::credentials::without_credentials;
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;

use super::State;
use super::git::committed_content;
use super::handwritten::{MAX_DEPTH, is_ignored_and_handwritten};
use super::ignores::{Ignores, read_ignore_file};
use super::secret_values::{Addition, MAX_READ, holds_a_credential, holds_a_secret_value};

/// Whether it is a directory such as `secrets`, or lies just beneath one.
pub fn is_for_credentials(dir: &Path) -> bool {
    dir.iter().rev().take(MAX_DEPTH).any(is_directory_of_credentials)
}

/// A store of credentials or a copy of the settings, left in a git directory.
pub fn is_stray_in_git(dir: &Path, name: &OsStr) -> bool {
    let name = name.to_str().unwrap_or_default();
    let is_gits_own = name.ends_with(".lock") || ["config", "config.worktree"].contains(&name);
    (name.ends_with("credentials") || name.starts_with("config") && !is_gits_own)
        && dir.ends_with(".git")
}

pub fn likeness(path: &Path) -> Option<Likeness> {
    likeness_of_file(path.file_name()?, is_for_credentials(path.parent()?))
}

/// Whether its name is enough to make it notable.
pub fn is_suspect(path: &Path) -> bool {
    likeness(path).is_some_and(Likeness::is_telling)
}

/// What the content of files has shown, with each file as it was then. To read one again could count
/// as a command's having opened it.
#[derive(Default)]
pub struct Verdicts {
    if_ignored: ByVersion,
    if_not: ByVersion,
}

#[derive(Default)]
struct ByVersion(HashMap<PathBuf, (Stat, bool)>);

impl ByVersion {
    fn of(&mut self, path: &Path, stat: Stat, judge: fn(&Path, &Stat) -> bool) -> bool {
        if self.0.get(path).is_none_or(|(then, _)| *then != stat) {
            self.0.insert(path.to_owned(), (stat, judge(path, &stat)));
        }
        self.0[path].1
    }
}

impl State {
    /// Says whether the files that the person keeps from git are others than the facts rest on.
    pub(super) fn find_held_back(&mut self) -> bool {
        let Self { facts, tracked, .. } = self;
        tracked.expire();
        let mut found = HashSet::new();
        facts.checkouts.iter().for_each(|top| found.extend(tracked.held_back(top).iter().cloned()));
        std::mem::replace(&mut self.held_back, found) != self.held_back
    }

    /// The secret files that are not on the list of names.
    pub(super) fn unlisted_secrets(&mut self, home: &Path) -> Vec<PathBuf> {
        let Self { index, global, ignores, tracked, authored, verdicts, held_back, .. } = self;
        let Verdicts { if_ignored, if_not } = verdicts;
        let global = |top: &Path| global.excludes(top);
        let mut ignores = Ignores::new(ignores, &read_ignore_file, &global);
        let files = index.notable.iter().filter(|(_, kind)| **kind == Kind::File);
        let (in_git, mut suspects): (Vec<_>, _) =
            files.map(|(path, _)| path).partition(|it| in_dot_git(it));
        suspects.retain(|path| likeness(path).is_some());
        suspects.extend(&index.unnamed);
        if !suspects.is_empty() {
            index.roots().for_each(|root| ignores.look_above(root, home));
            tracked.expire();
        }
        suspects.retain(|path| {
            let Some(root) = index.roots().find(|root| path.starts_with(root)) else {
                return false;
            };
            let persons_file = || disk::stat(path).filter(|it| !authored.has(it));
            if is_ignored_and_handwritten(&mut ignores, root, path)
                && persons_file()
                    .is_some_and(|it| if_ignored.of(path, it, file_lives_up_to_its_name))
                && !tracked.is_committed(path)
            {
                return true;
            }
            if held_back.contains(*path) {
                return persons_file().is_some() && has_uncommitted(path, adds_any_credential);
            }
            is_named_for_credentials(path)
                && ignores.group(root, path.parent().unwrap_or(root), true).is_none()
                && persons_file()
                    .is_some_and(|it| if_not.of(path, it, file_spells_out_a_credential))
                && has_uncommitted(path, |_, bytes, committed| adds_a_credential(bytes, committed))
        });
        let is_stray = |path: &&PathBuf| {
            path.parent()
                .zip(path.file_name())
                .is_some_and(|(dir, name)| is_stray_in_git(dir, name))
                && disk::read(path, MAX_READ).is_ok_and(|it| without_credentials(&it).is_some())
        };
        suspects.into_iter().chain(in_git.into_iter().filter(is_stray)).cloned().collect()
    }
}

/// Such a file can be secret although git does not ignore it.
pub fn is_named_for_credentials(path: &Path) -> bool {
    let name_and_dir = path.file_name().zip(path.parent());
    name_and_dir.is_some_and(|(name, dir)| is_a_name_for_credentials(name, is_for_credentials(dir)))
}

/// The same for a name in a directory that [`is_for_credentials`], or is not.
pub fn is_a_name_for_credentials(name: &OsStr, is_among_credentials: bool) -> bool {
    name == ".envrc"
        || (is_among_credentials || has_a_word_for_credentials(name)) && is_named_like_data(name)
}

/// Asks `adds` of the file's path, its content and its committed version.
fn has_uncommitted(path: &Path, adds: fn(&Path, &[u8], &[u8]) -> bool) -> bool {
    let committed = Checkout::of_file(path).and_then(|(it, inner)| committed_content(&it, inner));
    let bytes = disk::read(path, MAX_HANDWRITTEN).unwrap_or_default();
    adds(path, &bytes, &committed.unwrap_or_default())
}

/// In a file that is named for settings, a password counts whatever it looks like.
fn adds_any_credential(path: &Path, bytes: &[u8], committed: &[u8]) -> bool {
    adds_a_credential(bytes, committed)
        || is_suspect(path)
            && Addition::of(path, Some(bytes), &[committed.to_vec()]) == Addition::Credential
}

/// Whether a version spells out one that the committed version does not.
pub fn adds_a_credential(bytes: &[u8], committed: &[u8]) -> bool {
    spells_out_a_credential(bytes) && !spells_out_a_credential(committed)
        || literal_credentials(&bytes.to_str_lossy()).any(|it| !committed.contains_str(it))
}

fn file_lives_up_to_its_name(path: &Path, stat: &Stat) -> bool {
    let is_executable = stat.mode & 0o111 != 0;
    let limit = if is_suspect(path) { MAX_READ } else { MAX_HANDWRITTEN };
    disk::read(path, limit).is_ok_and(|it| lives_up_to_its_name(path, &it, is_executable))
}

pub fn file_spells_out_a_credential(path: &Path, file: &Stat) -> bool {
    file.size <= MAX_HANDWRITTEN
        && disk::read(path, MAX_HANDWRITTEN).is_ok_and(|it| spells_out_a_credential(&it))
}

/// Whether an ignored file with this content is a secret one.
pub fn lives_up_to_its_name(path: &Path, bytes: &[u8], is_executable: bool) -> bool {
    let is_binary = bytes.contains(&0);
    // A program that is called `credential-store` is no credential.
    let is_program = is_executable && (is_binary || bytes.starts_with(b"#!"));
    match likeness(path) {
        Some(Likeness::Credentials) if !is_program => true,
        Some(Likeness::Ambiguous) if !is_program => is_binary || holds_a_secret_value(bytes),
        Some(Likeness::Data | Likeness::Code) | None => spells_out_a_credential(bytes),
        _ => holds_a_credential(bytes),
    }
}
