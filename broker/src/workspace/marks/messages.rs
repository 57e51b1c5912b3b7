//! The text of the commits and tags that an untrusted command added. Git's objects cannot be
//! marked, so a copy of it is, in the workspace's state directory. It is listed, shown and
//! trusted like any marked file.

use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause};
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::versions::{self, with_objects};
use super::written::Follower;
use super::{Marked, Marks};
use crate::workspace::MAX_KEPT;
use crate::workspace::stored_text::{StoredObjects, StoredText};

pub(super) const DIRECTORY: &str = "commit-messages";
/// A shorter line says too little to steer a model, and turns up by chance.
pub(super) const MIN_LINE: usize = 12;

pub(super) fn telling_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.lines().map(<[u8]>::trim_ascii).filter(|line| line.len() >= MIN_LINE)
}

impl Marks {
    fn messages_dir(&self) -> PathBuf {
        self.dir.join(DIRECTORY)
    }

    /// They may be a neighbour's.
    pub(super) fn are_messages(&self, file: &Path) -> bool {
        file.starts_with(&self.state) && file.parent().is_some_and(|dir| dir.ends_with(DIRECTORY))
    }

    pub(super) fn mark_stored(&self, stored: &StoredObjects, cause: Cause) -> io::Result<()> {
        let list = |objects: &Objects| {
            let StoredText { mut lines, versions } = stored.text(objects);
            lines.extend(self.list_versions(stored, objects, versions));
            lines
        };
        let lines = with_objects(&stored.repository, list).unwrap_or_default();
        if !lines.iter().any(|it| telling_lines(it).next().is_some()) {
            return Ok(());
        }
        let heading = versions::heading(&stored.repository);
        let messages = &bstr::join("\n", [heading].into_iter().chain(lines));
        let messages = &messages[..messages.len().min(MAX_KEPT as usize)];
        disk::make_private(&self.messages_dir())?;
        let path = self.messages_dir().join(format!("{:.12}", Hash::of(messages)));
        // Written again, it would no longer be the file that a running command is checked against.
        if !disk::read(&path, MAX_KEPT).is_ok_and(|there| there == messages) {
            std::fs::write(&path, messages)?;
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
            let Some(((cause, _), ledger)) = span.suspicion.zip(span.ledger.as_ref()) else {
                continue;
            };
            let stored = lock(&self.followers).get_mut(&ledger.dir).map(Follower::take_stored);
            for (repository, loose) in stored.into_iter().flatten() {
                let stored =
                    StoredObjects { repository, loose, began: span.began(), ..Default::default() };
                self.mark_stored(&stored, cause)?;
            }
        }
        Ok(())
    }

    pub(super) fn marked_messages(&self) -> Vec<Marked> {
        let known = self.known().unwrap_or_default();
        self.own_among(known.table.files.keys().filter(|it| self.are_messages(it)))
            .unwrap_or_default()
    }

    /// The marked messages of which this file has a line, as git's logs and drafts do.
    pub(crate) fn messages_in(&self, file: &Path) -> Vec<AbsPath> {
        let mut marked = self.marked_messages();
        let text = (!marked.is_empty()).then(|| disk::read(file, MAX_KEPT).ok()).flatten();
        marked.retain(|it| text.as_ref().is_none_or(|text| self.is_printed(it, "", text)));
        marked.into_iter().map(|it| it.path).collect()
    }

    /// Whether the `output` of this command line holds a line or a version that these marked
    /// messages list, or all of this marked file.
    pub(crate) fn is_printed(&self, file: &Marked, command: &str, output: &[u8]) -> bool {
        let are_messages = self.are_messages(&file.path);
        if !are_messages && file.stat.size > output.len() as u64 {
            return false;
        }
        let Some(text) = file.content() else { return false };
        let mut lines = telling_lines(&text);
        match are_messages {
            true => {
                aho_corasick::AhoCorasick::new(lines).is_ok_and(|it| it.is_match(output))
                    || self.prints_a_version(&text, command, output)
            }
            false => lines.next().is_some() && output.contains_str(text.trim_ascii()),
        }
    }
}
