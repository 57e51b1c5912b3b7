//! The files that are secret because git ignores them and they are named like credentials.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Kind, Stat};
use vouchsafe_policy::{Likeness, is_directory_of_credentials, likeness_of_file};
use vouchsafe_sandbox::gitfiles::credentials::without_credentials;
use vouchsafe_sandbox::gitfiles::roles::in_dot_git;

use super::State;
use super::facts::is_cache;
use super::ignores::{Ignores, read_ignore_file};
use super::secret_values::{MAX_READ, holds_a_credential, holds_a_secret_value};

/// Builds fill these with copies of the sources, translations called `auth.json` among them.
#[rustfmt::skip]
const OUTPUT_DIRS: [&str; 13] = [
    "build", "dist", "out", "target", "bin", "obj", "lib", "public", "coverage", "vendor", ".next",
    ".nuxt", ".gradle",
];

/// Deeper than this in an ignored directory lies what was built or installed, and not written by hand.
const MAX_DEPTH: usize = 2;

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

pub fn is_suspect(path: &Path) -> bool {
    likeness(path).is_some()
}

impl State {
    pub(super) fn ignored_credentials(&mut self, home: &Path) -> Vec<PathBuf> {
        let Self { index, global, ignores, tracked, authored, .. } = self;
        let global = |top: &Path| global.excludes(top);
        let mut ignores = Ignores::new(ignores, &read_ignore_file, &global);
        let files = index.notable.iter().filter(|(_, kind)| **kind == Kind::File);
        let (in_git, mut suspects): (Vec<_>, _) =
            files.map(|(path, _)| path).partition(|it| in_dot_git(it));
        suspects.retain(|path| is_suspect(path));
        if !suspects.is_empty() {
            index.roots().for_each(|root| ignores.look_above(root, home));
            tracked.expire();
        }
        suspects.retain(|path| {
            let root = index.roots().find(|root| path.starts_with(root));
            root.is_some_and(|root| is_ignored_and_handwritten(&mut ignores, root, path))
                && disk::stat(path)
                    .is_some_and(|it| !authored.has(&it) && file_lives_up_to_its_name(path, &it))
                && !tracked.is_committed(path)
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

pub fn is_ignored_and_handwritten(ignores: &mut Ignores, root: &Path, file: &Path) -> bool {
    let Some(dir) = file.parent() else { return false };
    let Some(top) = ignores.group(root, dir, true) else {
        return ignores.group(root, file, false).is_some();
    };
    let ignored: Vec<_> = dir.ancestors().take_while(|it| it.starts_with(&top)).collect();
    let is_output = |dir: &&Path| is_cache(dir) || OUTPUT_DIRS.iter().any(|it| dir.ends_with(it));
    ignored.len() <= MAX_DEPTH && !ignored.iter().any(is_output)
}

fn file_lives_up_to_its_name(path: &Path, stat: &Stat) -> bool {
    let is_executable = stat.mode & 0o111 != 0;
    disk::read(path, MAX_READ).is_ok_and(|it| lives_up_to_its_name(path, &it, is_executable))
}

/// Whether a suspect with this content is a secret file.
pub fn lives_up_to_its_name(path: &Path, bytes: &[u8], is_executable: bool) -> bool {
    let is_binary = bytes.contains(&0);
    // A program that is called `credential-store` is no credential.
    let is_program = is_executable && (is_binary || bytes.starts_with(b"#!"));
    match likeness(path) {
        Some(Likeness::Credentials) if !is_program => true,
        Some(Likeness::Ambiguous) if !is_program => is_binary || holds_a_secret_value(bytes),
        _ => holds_a_credential(bytes),
    }
}
