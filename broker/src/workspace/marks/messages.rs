//! The text of the commits and tags that an untrusted command added. Git's objects cannot be
//! marked, so a copy of it is, in the workspace's state directory. It is listed, shown and
//! trusted like any marked file.

use std::collections::HashSet;
use std::io;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Cause};
use vouchsafe_sandbox::gitfiles::Checkout;

use super::{Marked, Marks};
use crate::workspace::MAX_KEPT;
use crate::workspace::git::Tracked;
use crate::workspace::stored_text::StoredText;

const DIRECTORY: &str = "commit-messages";
/// A shorter line says too little to steer a model, and turns up by chance.
const MIN_LINE: usize = 12;
/// Begins a line that stands for a committed file. Its text would match much other code.
const VERSION: &str = "The version ";
/// Git cuts an id to no fewer digits, unless it is told to.
const SHORT_ID: usize = 7;

fn telling_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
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

    pub(super) fn mark_stored(&self, stored: StoredText, cause: Cause) -> io::Result<()> {
        let top = self.top();
        let is_persons = |(path, id): &(PathBuf, String)| {
            self.unmarked_file(top.as_deref(), path).is_some_and(|file| holds(&file, id))
        };
        let versions = stored.versions.iter().filter(|it| !is_persons(it));
        let versions =
            versions.map(|(path, id)| format!("{VERSION}{id} of {}", path.display()).into());
        let lines: Vec<BString> = stored.lines.into_iter().chain(versions).collect();
        let messages = &bstr::join("\n", lines);
        if telling_lines(messages).next().is_none() {
            return Ok(());
        }
        let messages = &messages[..messages.len().min(MAX_KEPT as usize)];
        disk::make_private(&self.messages_dir())?;
        let path = self.messages_dir().join(format!("{:.12}", Hash::of(messages)));
        std::fs::write(&path, messages)?;
        let stat = disk::try_stat(&path)?;
        let path = AbsPath::new(path).map_err(io::Error::other)?;
        self.update(|_, table| table.add(path, &stat, cause))
    }

    /// The marked messages of which this file has a line, as git's logs and drafts do.
    pub(crate) fn messages_in(&self, file: &Path) -> Vec<AbsPath> {
        let known = self.known().unwrap_or_default();
        let listed = known.table.files.keys().filter(|it| self.are_messages(it));
        let mut marked = self.own_among(listed).unwrap_or_default();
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
                    || self.prints_a_version(file, &text, command, output)
            }
            false => lines.next().is_some() && output.contains_str(text.trim_ascii()),
        }
    }

    /// A diff names both of its versions by their ids. Other ways to print one name its path.
    fn prints_a_version(
        &self,
        messages: &Marked,
        text: &[u8],
        command: &str,
        output: &[u8],
    ) -> bool {
        let headings = output.lines().filter_map(|it| it.strip_prefix(b"index "));
        let ids = headings.flat_map(|it| it.split(|byte| !byte.is_ascii_hexdigit()));
        let compared: HashSet<_> = ids.filter_map(|it| it.get(..SHORT_ID)).collect();
        let is_printed = |(id, path): &(&str, &str)| {
            let short = id.get(..SHORT_ID).unwrap_or(id);
            compared.contains(short.as_bytes()) && output.contains_str(path)
                || command.contains(short)
                || command.contains(&format!(":{path}"))
                || command.contains("grep") && output.contains_str(format!(":{path}:"))
        };
        // The person may have taken it into their files, and may have gone on from there.
        let is_adopted = |(id, path): &(&str, &str)| {
            self.unmarked_file(self.top().as_deref(), path.as_ref()).is_some_and(|file| {
                let is_newer =
                    disk::stat(&file).is_some_and(|it| it.changed > messages.stat.changed);
                let is_staged =
                    || Tracked::default().blob(&file).is_some_and(|it| hex::encode(it) == *id);
                holds(&file, id) || is_newer && is_staged()
            })
        };
        let versions = text
            .lines()
            .filter_map(|it| it.to_str().ok()?.strip_prefix(VERSION)?.split_once(" of "));
        versions.filter(is_printed).any(|it| !is_adopted(&it))
    }

    fn top(&self) -> Option<PathBuf> {
        Some(Checkout::around(self.workspace.as_ref()?)?.top)
    }

    /// The workspace's file at a path that a commit gives, unless it is marked.
    fn unmarked_file(&self, top: Option<&Path>, path: &Path) -> Option<AbsPath> {
        let is_within = path.components().all(|it| matches!(it, Component::Normal(_)));
        let file = AbsPath::new(top.filter(|_| is_within)?.join(path)).ok()?;
        self.among([&file].into_iter()).ok()?.is_empty().then_some(file)
    }
}

fn holds(file: &Path, id: &str) -> bool {
    hex::decode(id).is_ok_and(|blob| Tracked::holds(file, &blob))
}
