//! Lists what an untrusted command has added to git's objects. The [list](super::list) is shown and
//! trusted like any marked file.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::list::{DIRECTORY, List};
use super::printed::is_telling;
use super::versions::{MAX_READ, file_at};
use super::written::Follower;
use super::{Marked, Marks, Span};
use crate::workspace::MAX_KEPT;
use crate::workspace::stored_text::{StoredObjects, StoredText};

impl Marks {
    /// It may be a neighbour's.
    pub(super) fn is_a_list(&self, file: &Path) -> bool {
        file.starts_with(&self.state) && super::list::is_named_like_one(file)
    }

    pub(super) fn marked_lists(&self) -> Vec<Marked> {
        let known = self.known().unwrap_or_default();
        self.own_among(known.table.files.keys().filter(|it| self.is_a_list(it))).unwrap_or_default()
    }

    /// The workspace's checkout of a repository, or else its main one.
    pub(super) fn checkout_of(&self, repository: &Path) -> Option<Checkout> {
        let own = self.workspace.as_ref().and_then(|it| Checkout::claimed_around(it));
        own.filter(|it| it.common == repository).or_else(|| Checkout::main_of(repository))
    }

    /// With `is_over` false, a blob that is no file's is left for later, since it may yet be one.
    pub(super) fn mark_stored(
        &self,
        stored: &StoredObjects,
        span: &Span,
        is_over: bool,
    ) -> io::Result<()> {
        let repository = &stored.repository;
        let Some((cause, _)) = span.suspicion.filter(|_| disk::exists(repository)) else {
            return Ok(());
        };
        let earlier = self.marked_lists().into_iter().filter_map(|it| it.list());
        let earlier: Vec<_> = earlier.filter(|it| it.is_of(repository)).collect();
        let list = |objects: &Objects| {
            let checkout = self.checkout_of(repository);
            let text = stored.text(objects, span.since, checkout.as_ref())?;
            let top = checkout.map(|it| it.top);
            let mut lists = self.sort_out(repository, top.as_deref(), objects, text, &earlier);
            lists.iter_mut().filter(|_| !is_over).for_each(|it| it.strays.clear());
            lists.iter().all(|it| it.to_bytes().len() <= MAX_KEPT as usize).then(|| lists.into())
        };
        let lists: Option<Vec<_>> = Objects::read_with(repository, list).ok().flatten();
        for mut list in lists.unwrap_or_else(|| vec![List::partial(repository)]) {
            earlier.iter().for_each(|it| list.subtract(it));
            if !list.is_empty() {
                self.mark_list(&list.to_bytes(), cause)?;
            }
        }
        Ok(())
    }

    /// Leaves out the person's own work. The second list has what cannot be shown to them, so that
    /// they can trust the first.
    fn sort_out(
        &self,
        repository: &Path,
        top: Option<&Path>,
        objects: &Objects,
        mut text: StoredText,
        earlier: &[List],
    ) -> [List; 2] {
        let known = self.known().unwrap_or_default();
        let mut lists = [List::of(repository), List::of(repository)];
        let mut size = 0;
        // What cannot be read counts as the command's, and cannot be shown.
        let mut read = |id: &str| {
            let bytes = (size <= MAX_READ).then(|| objects.blob(id)).flatten();
            size += bytes.as_ref().map_or(0, Vec::len);
            bytes
        };
        let list_for =
            |bytes: &Option<Vec<u8>>| usize::from(bytes.as_ref().is_none_or(|it| it.contains(&0)));
        let before = known.table.files.values().filter_map(|it| Some(it.before.as_ref()?.0));
        let before: HashSet<_> = before.collect();
        for id in text.strays() {
            let bytes = read(id);
            if bytes
                .as_ref()
                .is_none_or(|it| is_telling(it.trim_ascii()) && !before.contains(&Hash::of(it)))
            {
                let size = objects.header(id).map_or(0, |(_, size)| size);
                lists[list_for(&bytes)].strays.push((id.to_owned(), size));
            }
        }
        // An earlier command may have stored what this one commits.
        for list in earlier {
            text.blobs.extend(list.versions.iter().map(|it| it.id.clone()));
            text.blobs.extend(list.strays.iter().map(|(id, _)| id.clone()));
        }
        let mut seen = HashSet::new();
        for version in text.versions.iter().filter(|it| seen.insert(*it) && objects.has(&it.id)) {
            let file = file_at(top, &version.path);
            let mark = file.as_ref().and_then(|it| known.table.files.get(it));
            let is_new = text.blobs.contains(&version.id);
            let bytes = read(&version.id);
            let is_commands = match (&bytes, mark) {
                // A stash has what the file held before.
                (Some(bytes), Some(mark)) => {
                    mark.before.as_ref().is_none_or(|(it, _)| *it != Hash::of(bytes))
                }
                // A rebase reuses the blobs that it finds.
                (Some(bytes), None) => {
                    (is_new || known.remembers(Hash::of(bytes)))
                        && !self.trusted_text(file.as_ref()).lines().eq(bytes.lines())
                }
                (None, _) => is_new || mark.is_some(),
            };
            lists[list_for(&bytes)].versions.extend(is_commands.then(|| version.clone()));
        }
        let mut seen = HashSet::new();
        text.lines.retain(|it| is_telling(it.trim_ascii()) && seen.insert(it.clone()));
        lists[0].lines = text.lines;
        lists.iter_mut().for_each(|it| it.strays.sort());
        lists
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
            stored.iter().flatten().try_for_each(|it| self.mark_stored(it, &span, false))?;
        }
        Ok(())
    }
}

impl Marked {
    pub(super) fn list(&self) -> Option<List> {
        Some(List::parse(&self.content()?))
    }
}
