//! The files that are secret because git ignores them and they are named like credentials.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use vouchsafe_policy::{Likeness, is_directory_of_credentials, likeness_of_file};

use super::State;
use super::facts::is_cache;
use super::ignores::{Ignores, read_ignore_file};
use super::secret_values::{MAX_READ, holds_a_credential};
use crate::disk::{self, Kind};
use crate::gitfiles::roles::in_dot_git;

/// Builds fill these with copies of the sources, translations called `auth.json` among them.
#[rustfmt::skip]
const OUTPUT_DIRS: [&str; 13] = [
    "build", "dist", "out", "target", "bin", "obj", "lib", "public", "coverage", "vendor", ".next",
    ".nuxt", ".gradle",
];

pub fn likeness(dir: &Path, name: &OsStr) -> Option<Likeness> {
    match dir.file_name().is_some_and(is_directory_of_credentials) {
        true => Some(Likeness::Credentials),
        false => likeness_of_file(name),
    }
}

pub fn is_suspect(path: &Path) -> bool {
    path.parent().zip(path.file_name()).is_some_and(|(dir, name)| likeness(dir, name).is_some())
}

impl State {
    pub(super) fn ignored_credentials(&mut self, home: &Path) -> Vec<PathBuf> {
        let Self { index, global, ignores, tracked, authored, .. } = self;
        let global = |top: &Path| global.excludes(top);
        let mut ignores = Ignores::new(ignores, &read_ignore_file, &global);
        let files = index.notable.iter().filter(|(_, kind)| **kind == Kind::File);
        let suspects: Vec<_> =
            files.map(|(path, _)| path).filter(|it| is_suspect(it) && !in_dot_git(it)).collect();
        if !suspects.is_empty() {
            index.roots().for_each(|root| ignores.look_above(root, home));
            tracked.expire();
        }
        let mut is_credential = |path: &&PathBuf| {
            let dir = path.parent()?;
            let root = index.roots().find(|root| dir.starts_with(root))?;
            // Deeper in an ignored directory lies what was built or installed, and not written by hand.
            ignores.group(root, path, false).filter(|ignored| ignored == dir)?;
            let is_output =
                dir != root && (is_cache(dir) || OUTPUT_DIRS.iter().any(|it| dir.ends_with(it)));
            let stat = disk::stat(path).filter(|it| !authored.has(it) && !is_output)?;
            let is_it = match likeness(dir, path.file_name()?)? {
                // A program that is called `keys` is no key.
                Likeness::Credentials => {
                    stat.size <= MAX_READ && (stat.mode & 0o111 == 0 || is_text(path))
                }
                Likeness::Settings => {
                    disk::read(path, MAX_READ).is_ok_and(|it| holds_a_credential(&it))
                }
            };
            (is_it && tracked.blob(path).is_none()).then_some(())
        };
        suspects.into_iter().filter(|path| is_credential(path).is_some()).cloned().collect()
    }
}

fn is_text(path: &Path) -> bool {
    disk::read(path, MAX_READ).is_ok_and(|bytes| !bytes.contains(&0))
}
