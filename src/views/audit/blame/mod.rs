//! `audit blame`: which session wrote each line of a file.
//!
//! `writes` takes from the journals each change that bears on the file, with its text before and
//! after. `lineage` then follows the lines from change to change, and on to the file as it is.

mod edits;
mod lineage;
mod project;
mod text;
mod writes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_common::text::{Inert, clip, count, some_of};

pub use self::edits::ChangedFile;
use self::lineage::{Lineage, Origin};
pub use self::project::Project;
pub use self::text::Text;
pub use self::writes::{Author, Gap};
use self::writes::{Doubt, FileChange, Manner, Sought, Touch, Write};
use super::{Found, for_each};
use crate::views::row;

/// All that the journals say of some of a project's files.
pub struct History<'a> {
    writes: Vec<Write>,
    touches: Vec<Touch>,
    lineage: Lineage<'a>,
    /// When the commit that has the files says that it was made, to the second.
    committed: Option<Timestamp>,
    pub gaps: Vec<Gap>,
    /// By its id, the session that made each commit, and whether that only rewrote an earlier one.
    pub commits: BTreeMap<String, (String, bool)>,
}

/// What is known of one line.
#[derive(Clone, Copy)]
pub enum Attribution<'a> {
    Written(&'a Author),
    /// A session's git put it there from the repository, so who wrote it is unknown.
    CheckedOut(&'a Author),
    /// A session wrote or committed one like it, and it may have come here otherwise.
    Perhaps(&'a Author),
    None,
}

impl<'a> History<'a> {
    /// `files` are by their paths from the project's top. They may be as they were when `committed`.
    /// `others` are no text, or are gone.
    pub fn of(
        sessions: &[Found],
        project: &Project<'a>,
        files: &[(&Path, &Text)],
        others: &[&Path],
        committed: Option<Timestamp>,
    ) -> Result<Self, JournalError> {
        let sought = Sought::new(project, files, others);
        let mut history = Self {
            writes: Vec::new(),
            touches: Vec::new(),
            lineage: Lineage::new(project.read),
            committed,
            gaps: Vec::new(),
            commits: BTreeMap::new(),
        };
        let harvests = for_each(sessions, |found| sought.gather(found))?;
        for (found, harvest) in sessions.iter().zip(harvests) {
            history.writes.extend(harvest.writes);
            history.touches.extend(harvest.touches);
            history.gaps.extend(harvest.gaps);
            history.commits.extend(
                harvest
                    .commits
                    .into_iter()
                    .map(|(id, rewritten)| (id, (found.id.clone(), rewritten))),
            );
        }
        history.writes.sort_by_key(|it| it.order);
        committed.into_iter().for_each(|time| history.drop_writes_since(time, files));
        history
            .writes
            .iter()
            .enumerate()
            .for_each(|(number, it)| history.lineage.apply(number, it));
        Ok(history)
    }

    /// A commit's time can be set to anything. So a later write is passed over only once one has
    /// found the file as the commit has it, or if the last before that time left it so.
    fn drop_writes_since(&mut self, committed: Timestamp, files: &[(&Path, &Text)]) {
        let digests: HashMap<_, _> =
            files.iter().map(|(path, text)| (*path, text.digest)).collect();
        let is_as_committed = |path: &Path, text: &Text| digests.get(path) == Some(&text.digest);
        // Each with when the write began that found it so.
        let mut found = HashMap::new();
        let mut left = HashSet::new();
        for write in &mut self.writes {
            let is_later = write.began.as_second() > committed.as_second();
            write.files.retain(|FileChange { path, before, after, .. }| {
                let is_edited = before.digest != after.digest;
                if write.began >= committed && is_as_committed(path, before) && is_edited {
                    found.entry(path.clone()).or_insert(write.began);
                }
                match (is_later, is_as_committed(path, after)) {
                    (true, _) if left.contains(path) => return false,
                    (true, _) => {}
                    (false, true) => _ = left.insert(path.clone()),
                    (false, false) => _ = left.remove(path),
                }
                !found.contains_key(path)
            });
        }
        self.touches.retain(|it| found.get(&it.path).is_none_or(|since| it.began < *since));
    }

    /// Call this if a commit has the file as it is. A later write then only wrote the same on another
    /// branch, unless some write since found the file as the commit has it.
    fn note_commit(&mut self, time: Timestamp, path: &Path, text: &Text) {
        let mut later = self.writes.iter().filter(|it| it.began >= time).flat_map(|it| &it.files);
        let is_built_on = later.any(|it| {
            it.path == path
                && it.before.digest == text.digest
                && !matches!(it.manner, Manner::CheckedOut)
        });
        if !is_built_on {
            self.committed = Some(time);
        }
    }

    fn is_after_the_commit(&self, time: Timestamp) -> bool {
        self.committed.is_some_and(|it| time.as_second() > it.as_second())
    }

    /// For each line of `text`, which is one of the files that were asked about.
    pub fn attribute(&mut self, path: &Path, text: &Text) -> Vec<Attribution<'_>> {
        let origins = self.lineage.origins_of(path, text);
        let is_later = |number: usize| self.is_after_the_commit(self.writes[number].began);
        let attribution = |origin| match origin {
            // Unless the commit was backdated, that session only wrote the same again.
            Origin::Written(number) if is_later(number) => {
                Attribution::Perhaps(&self.writes[number].author)
            }
            Origin::Written(number) => Attribution::Written(&self.writes[number].author),
            Origin::CheckedOut(number) => Attribution::CheckedOut(&self.writes[number].author),
            Origin::Perhaps(number) => Attribution::Perhaps(&self.writes[number].author),
            // Which of two like files is the copy, only their times tell.
            Origin::Copied(number) if !is_later(number) => {
                Attribution::Perhaps(&self.writes[number].author)
            }
            Origin::Outside | Origin::Copied(_) => Attribution::None,
        };
        origins.into_iter().map(attribution).collect()
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Blame {
    file: PathBuf,
    lines: Vec<BlamedLine>,
    /// Any of these may have written a line that has no session.
    gaps: Vec<Gap>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct BlamedLine {
    line: usize,
    text: String,
    session_id: Option<String>,
    #[serde(flatten)]
    author: Option<Author>,
    #[serde(skip_serializing_if = "Option::is_none")]
    checked_out_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may_be_from: Option<String>,
}

impl Blame {
    /// `shown` is the file's text with its secrets masked, as the journals have theirs.
    pub fn of(
        sessions: &[Found],
        project: &Project,
        path: &Path,
        text: &Text,
        shown: &[u8],
    ) -> Result<Self, JournalError> {
        let mut history = History::of(sessions, project, &[(path, text)], &[], None)?;
        if let Some(time) = (project.last_committed)(path) {
            history.note_commit(time, path, text);
        }
        let gaps = std::mem::take(&mut history.gaps);
        let lines = (1..).zip(shown.lines()).zip(history.attribute(path, text));
        let lines = lines.map(|((line, text), attribution)| {
            let text = text.to_str_lossy().into_owned();
            let mut blamed = BlamedLine { line, text, ..BlamedLine::default() };
            match attribution {
                Attribution::Written(author) => {
                    blamed.session_id = Some(author.session.clone());
                    blamed.author = Some(author.clone());
                }
                Attribution::CheckedOut(by) => blamed.checked_out_by = Some(by.session.clone()),
                Attribution::Perhaps(author) => blamed.may_be_from = Some(author.session.clone()),
                Attribution::None => {}
            }
            blamed
        });
        Ok(Self { file: project.top.join(path), lines: lines.collect(), gaps })
    }

    /// These sessions' journals are not at hand or have been cut, and could have been of any project.
    pub fn add_lost(&mut self, sessions: impl Iterator<Item = String>) {
        self.gaps.extend(sessions.map(|session_id| Gap { session_id, why: Doubt::Damaged }));
    }
}

impl fmt::Display for Blame {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut numbers = BTreeMap::new();
        let mut authors = Vec::new();
        let width = self.lines.len().to_string().len();
        let unknown = if self.gaps.is_empty() { "" } else { "?" };
        for BlamedLine { line, text, author, checked_out_by, may_be_from, .. } in &self.lines {
            let mark = match author {
                Some(author) => {
                    let number =
                        numbers.entry((&author.session, author.sequence)).or_insert_with(|| {
                            authors.push(author);
                            authors.len()
                        });
                    format!("[{number}]")
                }
                None if checked_out_by.is_some() => "git".to_owned(),
                None if may_be_from.is_some() => "~".to_owned(),
                None => unknown.to_owned(),
            };
            writeln!(to, "{mark:>5} {line:>width$}  {}", Inert::line(text))?;
        }
        for (number, author) in (1..).zip(authors) {
            writeln!(
                to,
                "\n[{number}] {:.0}, {}",
                author.time,
                Inert::line(&format!("{} on {}", author.user, author.machine))
            )?;
            row(to, "Session", [format!("{}, record {}", author.session, author.sequence)])?;
            row(to, "Model", &author.model)?;
            row(to, "Prompt", author.prompt.iter().map(|it| clip(it, 200)))?;
            row(to, "Call", [clip(&author.call, 200)])?;
            row(to, "Approved", [&author.approval])?;
        }
        let written = self.lines.iter().filter(|it| it.author.is_some()).count();
        writeln!(
            to,
            "\nRecorded sessions wrote {written} of {}.",
            count(self.lines.len(), "line")
        )?;
        if self.lines.iter().any(|it| it.checked_out_by.is_some()) {
            writeln!(
                to,
                "A line marked git was checked out or merged in a session, and written elsewhere."
            )?;
        }
        let earlier: BTreeSet<_> =
            self.lines.iter().filter_map(|it| it.may_be_from.clone()).collect();
        if let Some(sessions) = some_of(earlier.into_iter()) {
            writeln!(
                to,
                "A line marked ~ is like one that {} wrote or committed, and may have come here otherwise.",
                Inert::line(&sessions)
            )?;
        }
        if self.gaps.is_empty() || written == self.lines.len() {
            return Ok(());
        }
        writeln!(to, "A line marked ? may be from a session whose changes are unknown:")?;
        let mut by_cause = BTreeMap::<_, Vec<_>>::new();
        for gap in &self.gaps {
            by_cause.entry(gap.why).or_default().push(gap.session_id.clone());
        }
        by_cause.into_iter().try_for_each(|(why, ids)| {
            writeln!(to, "  {}: {why}", Inert::line(&some_of(ids.into_iter()).unwrap_or_default()))
        })
    }
}
