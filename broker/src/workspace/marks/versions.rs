//! The versions of files that an untrusted command committed, which may be in no working tree.
//!
//! They are listed by their ids beside its [messages](super::messages), and read from git's objects
//! when they are needed. Only the lines that a version adds count, and only together with its file's
//! name, since much code has a line in common.

use std::collections::HashSet;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk;
use vouchsafe_common::text::unified_diff;
use vouchsafe_journal::Hash;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::{NewVersion, Objects};

use super::messages::{MIN_LINE, telling_lines};
use super::{Marked, Marks};
use crate::workspace::stored_text::StoredObjects;
use crate::workspace::{Aftermath, MAX_KEPT};

const HEADING: &str = "Commits in ";
const VERSION: &str = "The version ";
const NO_BASE: &str = "nothing";
/// Git cuts an id to no fewer digits, unless it is told to.
const SHORT_ID: usize = 7;
/// How many of the files that git has written are searched for a version whose path is gone.
const MAX_RENAMED: usize = 200;
/// How many bytes of versions are read at one time. Output that may show more of them taints.
const MAX_READ: usize = 128 << 20;

/// The first line of a list.
pub(super) fn heading(repository: &Path) -> BString {
    [HEADING.as_bytes(), repository.as_os_str().as_encoded_bytes()].concat().into()
}

/// A command can have put any bytes into the store, and their reader is not written for that.
pub(super) fn with_objects<T>(repository: &Path, work: impl FnOnce(&Objects) -> T) -> Option<T> {
    let objects = Objects::open(repository).ok()?;
    std::panic::catch_unwind(AssertUnwindSafe(|| work(&objects))).ok()
}

fn line_for(NewVersion { path, id, base }: &NewVersion) -> BString {
    format!("{VERSION}{id}, after {}, of {}", base.as_deref().unwrap_or(NO_BASE), path.display())
        .into()
}

fn parse(line: &[u8]) -> Option<NewVersion> {
    let (id, rest) = line.to_str().ok()?.strip_prefix(VERSION)?.split_once(", after ")?;
    let (base, path) = rest.split_once(", of ")?;
    let base = (base != NO_BASE).then(|| base.to_owned());
    Some(NewVersion { path: path.into(), id: id.to_owned(), base })
}

/// A listed version, with its text.
struct Edit {
    version: NewVersion,
    old: Vec<u8>,
    new: Vec<u8>,
}

impl Edit {
    fn read(objects: &Objects, version: NewVersion) -> Option<Self> {
        let old = version.base.as_ref().and_then(|it| objects.blob(it)).unwrap_or_default();
        Some(Self { new: objects.blob(&version.id)?, old, version })
    }

    /// The lines that it adds, and that `trusted` lacks too.
    fn added(&self, trusted: &[u8]) -> Vec<u8> {
        let known: HashSet<_> =
            self.old.lines().chain(trusted.lines()).map(<[u8]>::trim_ascii).collect();
        let lines = self.new.lines().map(<[u8]>::trim_ascii);
        bstr::join("\n", lines.filter(|it| !it.is_empty() && !known.contains(it)))
    }
}

/// Gives `look` each of the versions in a list that is wanted, and that git still has. It gives
/// `false` if they were too large to read them all.
fn read_listed(
    list: &[u8],
    is_wanted: impl Fn(&NewVersion) -> bool,
    mut look: impl FnMut(Edit),
) -> bool {
    let repository = list.lines().next().and_then(|it| it.strip_prefix(HEADING.as_bytes()));
    let wanted: Vec<_> = list.lines().filter_map(parse).filter(is_wanted).collect();
    let mut size = 0;
    if let Some(repository) = repository.filter(|_| !wanted.is_empty()) {
        with_objects(&repository.to_path_lossy(), |objects| {
            for edit in wanted.into_iter().filter_map(|it| Edit::read(objects, it)) {
                size += edit.old.len() + edit.new.len();
                if size > MAX_READ {
                    break;
                }
                look(edit);
            }
        });
    }
    size <= MAX_READ
}

/// Whether a line of `text` ends with one of these. Git puts a sign, a name or a colour around it.
fn has_any<'a>(text: &[u8], lines: impl Iterator<Item = &'a [u8]>) -> bool {
    let ends_a_line = |end: usize| {
        let rest = text[end..].trim_start_with(|it| it == ' ' || it == '\t');
        rest.first().is_none_or(|it| b"\r\n\x1b".contains(it))
    };
    aho_corasick::AhoCorasick::new(lines)
        .is_ok_and(|it| it.find_overlapping_iter(text).any(|found| ends_a_line(found.end())))
}

/// Whether `text` has a telling one of the `added` lines, or enough short ones and all of those.
fn has_much_of(text: &[u8], added: &[u8]) -> bool {
    let is_long = added.len() >= MIN_LINE;
    has_any(text, telling_lines(added))
        || is_long && added.lines().all(|it| has_any(text, [it].into_iter()))
}

impl Marked {
    /// What a person is asked to trust: its content, and the changes that a list stands for.
    pub fn content_to_review(&self) -> Option<Vec<u8>> {
        let list = self.content()?;
        let mut whole = list.clone();
        let is_a_list =
            self.path.parent().is_some_and(|it| it.ends_with(super::messages::DIRECTORY));
        let add_diff = |Edit { version, old, new }| {
            if whole.len() < MAX_KEPT as usize && !new.contains(&0) {
                let hunks = unified_diff(&old.to_str_lossy(), &new.to_str_lossy());
                whole.extend(format!("\n\n{}\n{hunks}", version.path.display()).as_bytes());
            }
        };
        read_listed(&list, |_| is_a_list, add_diff).then_some(whole)
    }
}

impl Marks {
    /// The lines for those of a command's versions that are not the person's own work.
    pub(super) fn list_versions(
        &self,
        stored: &StoredObjects,
        objects: &Objects,
        versions: Vec<NewVersion>,
    ) -> Vec<BString> {
        let known = self.known().unwrap_or_default();
        let top = self.top();
        let written: HashSet<_> = stored.loose.iter().collect();
        let mut size = 0;
        let is_commands = |version: &&NewVersion| {
            if size > MAX_READ {
                return true;
            }
            let file = file_at(top.as_deref(), &version.path);
            let mark = file.as_ref().and_then(|it| known.table.files.get(it));
            let Some(bytes) = objects.blob(&version.id) else { return false };
            size += bytes.len();
            let digest = Hash::of(&bytes);
            // A rebase reuses the blobs that it finds. An earlier command may have staged this one.
            if mark.is_none() && !written.contains(&version.id) && !known.remembers(digest) {
                return false;
            }
            match mark {
                // A stash has what the file held before.
                Some(mark) => mark.before.as_ref().is_none_or(|(before, _)| *before != digest),
                None => !self.trusted_text(file.as_ref()).lines().eq(bytes.lines()),
            }
        };
        versions.iter().filter(is_commands).map(line_for).collect()
    }

    /// Whether the `output` of this command line has a line that one of the versions in `list` adds.
    pub(super) fn prints_a_version(&self, list: &[u8], command: &str, output: &[u8]) -> bool {
        let short_id = |it: &NewVersion| it.id.get(..SHORT_ID).unwrap_or(&it.id).to_owned();
        let is_named = |version: &NewVersion| {
            let name = version.path.file_name().unwrap_or_default().to_string_lossy();
            command.contains(&*name)
                || command.contains(&short_id(version))
                || output.contains_str(&*name)
        };
        let mut is_printed = false;
        let is_whole = read_listed(list, is_named, |edit| {
            let file = file_at(self.top().as_deref(), &edit.version.path);
            let added = edit.added(&self.trusted_text(file.as_ref()));
            let id = short_id(&edit.version);
            // A diff names its versions, and then no line is too short.
            let is_a_diff =
                [format!("{id}.."), format!("..{id}")].iter().any(|it| output.contains_str(it));
            is_printed |= match is_a_diff {
                true => has_any(output, added.lines()),
                false => has_much_of(output, &added),
            };
        });
        is_printed || !is_whole
    }

    /// Marks the files into which a command's git has brought one of the listed versions.
    pub(super) fn mark_checked_out(&self, account: &Aftermath) -> io::Result<()> {
        let by_git = account.changed.iter().chain(&account.stages).filter(|it| it.by_git);
        let by_git: HashSet<_> = by_git.map(|it| &*it.path).collect();
        if by_git.is_empty() {
            return Ok(());
        }
        let top = self.top();
        let destinations = |version: &NewVersion| -> Vec<AbsPath> {
            let Some(file) = file_at(top.as_deref(), &version.path) else { return Vec::new() };
            if by_git.contains(&*file) && disk::exists(&file) {
                return vec![file];
            }
            // A merge follows a file that has been renamed since.
            let may_be_renamed = version.base.is_some() && !disk::exists(&file);
            let others = by_git.iter().filter(|_| may_be_renamed).take(MAX_RENAMED);
            others.filter_map(|it| AbsPath::new(it).ok()).collect()
        };
        let mut found = Vec::new();
        for list in self.marked_messages() {
            let look = |edit: Edit| {
                let added = edit.added(&[]);
                for file in destinations(&edit.version) {
                    let text = self.trusted_text(Some(&file));
                    if !added.is_empty() && text == edit.new || has_much_of(&text, &added) {
                        found.extend(disk::stat(&file).map(|stat| (stat, file, list.cause)));
                    }
                }
            };
            read_listed(
                &list.content().unwrap_or_default(),
                |it| !destinations(it).is_empty(),
                look,
            );
        }
        if found.is_empty() {
            return Ok(());
        }
        self.update(|_, table| {
            found.into_iter().for_each(|(stat, file, cause)| table.add(file, &stat, cause))
        })
    }

    fn top(&self) -> Option<PathBuf> {
        Some(Checkout::around(self.workspace.as_ref()?)?.top)
    }

    /// What a file holds, unless it is marked.
    fn trusted_text(&self, file: Option<&AbsPath>) -> Vec<u8> {
        let is_unmarked =
            |file: &&AbsPath| self.known().is_ok_and(|it| !it.table.files.contains_key(*file));
        file.filter(is_unmarked).and_then(|it| disk::read(it, MAX_KEPT).ok()).unwrap_or_default()
    }
}

/// The workspace's file at a path that a commit gives.
fn file_at(top: Option<&Path>, path: &Path) -> Option<AbsPath> {
    let is_within = path.components().all(|it| matches!(it, Component::Normal(_)));
    AbsPath::new(top.filter(|_| is_within)?.join(path)).ok()
}
