//! Bare repositories that a project has among its files, as for its tests. A checkout changes them
//! like any other files.

use std::io;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_journal::Hash;

use super::content::Content;
use super::site::{Guard, Site};
use super::{Entry, Found, Turn};
use crate::gitfiles::roles::{GitPath, Role, in_dot_git};

/// The files that would be judged in a repository, with what they hold.
pub(super) struct Judged(Vec<(PathBuf, Content)>);

impl Judged {
    /// `head` is that repository's `HEAD`, which need not exist. Its directory must.
    pub fn beside(head: &Path) -> io::Result<Self> {
        let exists = |path: &Path| path == head || disk::exists(path);
        let is_judged = |path: &Path| {
            GitPath::of(path, &exists).is_some_and(|git| matches!(git.role, Role::Judged(_)))
        };
        let dir = head.parent().filter(|it| disk::exists(it)).ok_or(io::ErrorKind::NotFound)?;
        let mut files = Vec::new();
        for (path, stat) in disk::beneath(dir, |_, _| true)? {
            if !stat.is_dir() && is_judged(&path) {
                let content = Entry::at(&path)?.found.as_ref().map(Content::of);
                files.extend(content.map(|it| (path, it)));
            }
        }
        files.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self(files))
    }

    pub fn digest(&self) -> Hash {
        let line =
            |(path, it): &(PathBuf, Content)| format!("{path:?} {} {:?}\n", it.digest(), it.mode());
        Hash::of(self.0.iter().map(line).collect::<String>().as_bytes())
    }

    /// Makes each a new file. While there was no repository, a command could open the old one.
    pub fn renew(&self) -> io::Result<()> {
        self.0.iter().try_for_each(|(path, content)| content.write(&Entry::at(path)?, false))
    }
}

impl Turn<'_> {
    /// Whether git is removing a part of one, which the person has committed as it is.
    pub(super) fn is_a_fixture(&self, site: &Site, file: &Found) -> bool {
        let is_committed = || {
            let content = Content::of(file);
            content.as_blob().is_some_and(|it| self.gate.persons_commits_have(site.path, Some(it)))
        };
        site.git.is_some()
            && !in_dot_git(site.path)
            && matches!(site.guard, None | Some(Guard::Git(_)))
            && self.is_in_checkout(site.path)
            && is_committed()
    }
}
