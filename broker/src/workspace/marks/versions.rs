//! Tells which of the versions that a command has stored are its own work, and what each adds.

use std::collections::HashSet;
use std::path::Path;

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, is_secret};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::{NewVersion, Objects};

use super::list::{Entry, Kind, List, PART};
use super::printed::is_telling;
use super::span::Span;
use super::table::Known;
use crate::workspace::stored_text::{StoredText, stays_within};

/// How many bytes of one command's versions are read, and how many are listed.
const MAX_READ: usize = 1 << 30;
const MAX_LISTED: usize = 64 << 20;
/// As much as is read of one of git's objects.
const MAX_FILE: u64 = 64 << 20;

/// What git would store of it. `None` if it is too large.
pub(super) fn text_of(file: &Path) -> Option<Vec<u8>> {
    match disk::is(file, disk::Kind::Link) {
        true => Some(disk::read_link(file).ok()?.into_os_string().into_encoded_bytes()),
        false => disk::read(file, MAX_FILE).ok(),
    }
}

pub(super) fn lines_of(text: &[u8]) -> HashSet<&[u8]> {
    text.lines().map(<[u8]>::trim_ascii).collect()
}

/// A checkout's file at a path that a commit gives.
pub(super) fn file_at(top: &Path, path: &Path) -> Option<AbsPath> {
    AbsPath::new(top.join(path)).ok().filter(|_| stays_within(path) && path.file_name().is_some())
}

pub(super) struct Versions<'a> {
    pub objects: &'a Objects,
    pub checkouts: &'a [Checkout],
    pub span: &'a Span,
    pub known: &'a Known,
    /// What the trusted files that the command changed held before.
    pub former: &'a HashSet<Hash>,
    /// What is listed for the repository already.
    pub earlier: &'a [List],
}

impl Versions<'_> {
    /// `None` if they are too much to list.
    pub fn entries(&self, mut text: StoredText) -> Option<Vec<Entry>> {
        let listed = || self.earlier.iter().flat_map(|it| &it.entries);
        let mut seen: HashSet<_> = self.earlier.iter().flat_map(List::messages).collect();
        let lines = text.lines.iter().map(|it| it.trim_ascii());
        let lines: Vec<_> = lines.filter(|it| is_telling(it) && seen.insert(it)).collect();
        if lines.iter().any(|it| it.len() > PART / 4) {
            return None;
        }
        let messages =
            (!lines.is_empty()).then(|| Entry::new(Kind::Messages, "", "".as_ref(), lines));
        let mut entries = Vec::from_iter(messages);

        let mut strays = Vec::from_iter(text.strays());
        strays.sort_unstable();
        let nameless = |id: &str| NewVersion { path: "".into(), id: id.to_owned(), base: None };
        let strays: Vec<_> = strays.into_iter().map(nameless).collect();
        // An earlier command may have stored what this one commits.
        text.blobs.extend(listed().map(|it| it.id.clone()));
        let mut seen: HashSet<_> = listed().map(|it| (&it.id, &it.path)).collect();
        let mut read = 0;
        let mut size = 0;
        for version in text.versions.iter().chain(&strays) {
            // A rebase reuses the blobs that it finds.
            if !text.blobs.contains(&version.id) || !seen.insert((&version.id, &version.path)) {
                continue;
            }
            let bytes = self.objects.blob(&version.id);
            read += bytes.as_ref().map_or(0, Vec::len);
            if bytes.as_ref().is_none_or(|it| self.is_commands(version, it)) {
                entries
                    .extend(self.entry(version, bytes.as_deref()).inspect(|it| size += it.size()));
            }
            if read > MAX_READ || size > MAX_LISTED {
                return None;
            }
        }
        Some(entries)
    }

    fn is_commands(&self, version: &NewVersion, bytes: &[u8]) -> bool {
        let digest = Hash::of(bytes);
        let is_persons = |file: AbsPath| match self.known.table.files.get(&file) {
            // A stash has what the file held before.
            Some(mark) => mark.before.as_ref().is_some_and(|(before, _)| *before == digest),
            // The files of a command that goes on are not in the table yet.
            None if self.span.has_written(&file) => false,
            None => text_of(&file).is_some_and(|it| it.lines().eq(bytes.lines())),
        };
        let files = self.checkouts.iter().filter_map(|it| file_at(&it.top, &version.path));
        // Only in a trusted place does the lack of a mark say anything.
        let is_in_a_file = files.filter(|it| self.span.trusts(it)).any(is_persons);
        !is_in_a_file && (!self.former.contains(&digest) || self.known.remembers(digest))
    }

    /// `None` if it adds no line.
    fn entry(
        &self,
        NewVersion { path, id, base }: &NewVersion,
        bytes: Option<&[u8]>,
    ) -> Option<Entry> {
        let is_plain =
            |text: &&[u8]| !text.contains(&0) && text.lines().all(|it| it.len() <= PART / 4);
        let Some(text) = bytes.filter(is_plain).filter(|_| !is_secret(path)) else {
            return Some(Entry::new(Kind::Unshown, id, path, []));
        };
        let old = base.as_ref().and_then(|it| self.objects.blob(it)).unwrap_or_default();
        let mut seen = lines_of(&old);
        let lines =
            text.lines().map(<[u8]>::trim_ascii).filter(|it| !it.is_empty() && seen.insert(it));
        let kind = match base {
            _ if path.as_os_str().is_empty() => Kind::Stray,
            Some(_) => Kind::Edit,
            None => Kind::NewFile,
        };
        Some(Entry::new(kind, id, path, lines)).filter(|it| it.lines().next().is_some())
    }
}
