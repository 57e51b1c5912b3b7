//! Lists what an untrusted command has added to git's objects. The [list](super::list) is shown and
//! trusted like any marked file.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::list::{DIRECTORY, Kind, List, is_named_like_one};
use super::versions::Versions;
use super::written::Follower;
use super::{Marked, Marks, Span};
use crate::workspace::MAX_KEPT;
use crate::workspace::stored_text::{Setting, StoredObjects};

impl Marks {
    /// It may be a neighbour's.
    pub(super) fn is_a_list(&self, file: &Path) -> bool {
        file.starts_with(&self.state) && is_named_like_one(file)
    }

    /// Those that other commands have made since this one began, too.
    pub(crate) fn lists_by_now(&self) -> io::Result<Vec<Marked>> {
        self.mark_running_commits()?;
        self.adopt(&[])?;
        Ok(self.marked_lists())
    }

    pub(super) fn marked_lists(&self) -> Vec<Marked> {
        let known = self.known().unwrap_or_default();
        self.own_among(known.table.files.keys().filter(|it| self.is_a_list(it))).unwrap_or_default()
    }

    pub(super) fn own_checkout(&self) -> Option<Checkout> {
        Checkout::claimed_around(self.workspace.as_ref()?)
    }

    pub(super) fn checkouts_of(&self, repository: &Path) -> Vec<Checkout> {
        Checkout::all_of(repository, self.own_checkout())
    }

    /// `former` is what the files that the command changed held before, or `None` while it goes on.
    pub(super) fn mark_stored(
        &self,
        stored: &StoredObjects,
        span: &Span,
        former: Option<&HashSet<Hash>>,
    ) -> io::Result<()> {
        let repository = &stored.repository;
        let Some((cause, _)) = span.suspicion.filter(|_| disk::exists(repository)) else {
            return Ok(());
        };
        let earlier = self.marked_lists().into_iter().filter_map(|it| it.list());
        let earlier: Vec<_> = earlier.filter(|it| it.is_of(repository)).collect();
        let known = self.known()?;
        let setting = Setting {
            since: span.since,
            source: self.own_checkout().map(|it| it.common),
            checkouts: self.checkouts_of(repository),
        };
        let list = |objects: &Objects| {
            let text = stored.text(objects, &setting)?;
            let none = HashSet::new();
            let former = former.unwrap_or(&none);
            Versions {
                objects,
                checkouts: &setting.checkouts,
                span,
                known: &known,
                former,
                earlier: &earlier,
            }
            .entries(text)
        };
        let lists = match Objects::read_with(repository, list).ok().flatten() {
            Some(mut entries) => {
                // It may yet be committed.
                entries.retain(|it| {
                    former.is_some() || it.path.file_name().is_some() || it.kind == Kind::Messages
                });
                // Apart, so that a person can read and trust the rest.
                let (unshown, shown) = entries.into_iter().partition(|it| it.kind == Kind::Unshown);
                vec![List::of(repository, shown), List::of(repository, unshown)]
            }
            None => vec![List::partial(repository, span.since)],
        };
        lists.iter().flat_map(List::to_files).try_for_each(|it| self.mark_list(&it, cause))
    }

    fn mark_list(&self, list: &[u8], cause: Cause) -> io::Result<()> {
        let dir = self.dir.join(DIRECTORY);
        disk::make_private(&dir)?;
        let path = dir.join(format!("{:.12}", Hash::of(list)));
        // Written again, it would no longer be the file that a running command is checked against.
        if !disk::read(&path, MAX_KEPT).is_ok_and(|there| there == list) {
            std::fs::write(&path, list)?;
        }
        let stat = disk::try_stat(&path)?;
        let path = AbsPath::new(path).map_err(io::Error::other)?;
        self.update(|_, table| table.add(path, &stat, cause))
    }

    /// Marks what the untrusted commands that are still running have committed so far.
    pub(crate) fn mark_running_commits(&self) -> io::Result<()> {
        self.mark_own_running_commits()?;
        self.for_each_neighbour(Self::mark_own_running_commits)
    }

    fn mark_own_running_commits(&self) -> io::Result<()> {
        for span in self.spans()? {
            let Some(ledger) = span.ledger.as_ref().filter(|_| span.suspicion.is_some()) else {
                continue;
            };
            let stored = lock(&self.followers).get_mut(&ledger.dir).map(Follower::stored_if_more);
            stored.iter().flatten().try_for_each(|it| self.mark_stored(it, &span, None))?;
        }
        Ok(())
    }
}

impl Marked {
    /// What a person is asked to trust. `None` too for a list that stands for more than it shows.
    pub fn content_to_review(&self) -> Option<Vec<u8>> {
        self.content().filter(|it| !is_named_like_one(&self.path) || List::parse(it).shows_all())
    }

    pub(super) fn list(&self) -> Option<List> {
        Some(List::parse(&self.content()?))
    }
}
