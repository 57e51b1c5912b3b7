//! Marks the files into which a command's git has brought [listed](super::list) lines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::list::{Entry, Kind, List};
use super::printed::{has_much_of, is_telling, may_have};
use super::versions::{file_at, lines_of, text_of};
use super::{Marks, Printed};
use crate::workspace::{Aftermath, Opened};

/// What a patch and a log that git has written start a line with.
const OF_GITS_OUTPUT: [&str; 2] = ["diff --git ", "Date:   "];

/// A file that a command has changed.
#[derive(Clone, Copy, Default)]
struct Written<'a> {
    /// What it held, if that is known.
    before: &'a [u8],
    /// Git may have written it in a checkout, and so from a file of another name.
    by_git: bool,
}

/// The versions in one list, as they bear on one checkout.
struct Search<'a> {
    list: &'a List,
    checkout: Option<&'a Checkout>,
    by_name: HashMap<&'a std::ffi::OsStr, Vec<&'a Entry>>,
    /// Those whose paths are gone, by each telling line or else by their first. A merge follows a
    /// file that has been renamed since.
    displaced: HashMap<&'a [u8], Vec<&'a Entry>>,
}

impl Marks {
    /// `unlisted` are the files that it changed and that are not in its `account`.
    pub(super) fn mark_checked_out(
        &self,
        account: Option<&Aftermath>,
        unlisted: &[&Path],
    ) -> io::Result<()> {
        let mut written = account.map(written_with_git).unwrap_or_default();
        for file in unlisted {
            written.entry(file).or_insert(Written { before: &[], by_git: true });
        }
        let lists = if written.is_empty() { Vec::new() } else { self.marked_lists() };
        let lists: Vec<_> = lists.iter().filter_map(|it| Some((it.list()?, it.cause))).collect();
        if lists.is_empty() {
            return Ok(());
        }
        let known = self.known()?;
        let mut found = Vec::new();
        for (checkout, files) in by_checkout(written.keys().copied()).into_values() {
            let searches: Vec<_> = lists
                .iter()
                .map(|(list, cause)| (Search::new(list, checkout.as_ref()), *cause))
                .collect();
            for file in files.into_iter().filter(|it| !known.table.files.contains_key(it)) {
                let written = written[&*file];
                let text = text_of(&file);
                let is_output = |text: &&Vec<u8>| {
                    !written.by_git
                        && text
                            .lines()
                            .any(|line| OF_GITS_OUTPUT.iter().any(|it| line.starts_with_str(it)))
                };
                let output = text.as_ref().filter(is_output).map(|it| Printed::new("", it, None));
                let holder = searches.iter().find(|(search, _)| {
                    search.finds(&file, written, text.as_deref())
                        || output.as_ref().is_some_and(|it| self.prints_from(search.list, it))
                });
                found.extend(
                    holder.zip(disk::stat(&file)).map(|((_, cause), stat)| (file, stat, *cause)),
                );
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        self.update(|_, table| {
            found.into_iter().for_each(|(file, stat, cause)| table.add(file, &stat, cause))
        })
    }
}

/// Git also writes files with no lock by which the gate would know it, and prints into them.
fn written_with_git(account: &Aftermath) -> BTreeMap<&Path, Written<'_>> {
    let ran_git = account.opened.as_ref().is_none_or(Opened::may_include_gits);
    let by_git = account.changed.iter().chain(&account.stages).filter(|it| it.by_git);
    let by_git: HashSet<_> = by_git.map(|it| &it.path).collect();
    let mut written = BTreeMap::new();
    for changed in account.changed.iter().filter(|it| ran_git || by_git.contains(&it.path)) {
        let before =
            changed.before.and_then(|it| account.images.get(&it.digest()?)).unwrap_or_default();
        written
            .entry(&*changed.path)
            .or_insert(Written { before, by_git: by_git.contains(&changed.path) });
    }
    written
}

type Group = (Option<Checkout>, Vec<AbsPath>);

/// Those that exist, under the top of each checkout.
fn by_checkout<'a>(files: impl Iterator<Item = &'a Path>) -> BTreeMap<Option<PathBuf>, Group> {
    let mut by_directory = HashMap::<_, Vec<_>>::new();
    for file in files.filter(|it| disk::stat(it).is_some_and(|it| !it.is_dir())) {
        by_directory.entry(file.parent()).or_default().extend(AbsPath::new(file).ok());
    }
    let mut groups = BTreeMap::new();
    for (dir, files) in by_directory {
        let checkout = dir.and_then(Checkout::claimed_around);
        let top = checkout.as_ref().map(|it| it.top.clone());
        groups.entry(top).or_insert((checkout, Vec::new())).1.extend(files);
    }
    groups
}

impl<'a> Search<'a> {
    fn new(list: &'a List, checkout: Option<&'a Checkout>) -> Self {
        let mut search =
            Self { list, checkout, by_name: HashMap::new(), displaced: HashMap::new() };
        let mut gone = HashMap::new();
        for entry in &list.entries {
            let Some(name) = entry.path.file_name() else { continue };
            search.by_name.entry(name).or_default().push(entry);
            if entry.kind == Kind::Edit
                && *gone.entry(&entry.path).or_insert_with(|| search.is_gone(entry))
            {
                let keys =
                    entry.lines().enumerate().filter(|(number, it)| *number == 0 || is_telling(it));
                keys.for_each(|(_, line)| search.displaced.entry(line).or_default().push(entry));
            }
        }
        search
    }

    fn is_gone(&self, entry: &Entry) -> bool {
        self.checkout
            .and_then(|it| file_at(&it.top, &entry.path))
            .is_some_and(|it| !disk::exists(&it))
    }

    /// Whether `file` has gained what a version adds, or may have. `text` is `None` if it is too large.
    fn finds(&self, file: &Path, written: Written, text: Option<&[u8]>) -> bool {
        let repository = self.checkout.map_or(&self.list.repository, |it| &it.common);
        if self.list.is_partial {
            return written.by_git && self.list.is_of(repository);
        }
        let alike = file.file_name().and_then(|it| self.by_name.get(it)).into_iter().flatten();
        let mut suspects: Vec<_> =
            alike.filter(|it| file.ends_with(&it.path) || self.is_gone(it)).collect();
        let may_be_renamed = written.by_git && !self.displaced.is_empty();
        if suspects.is_empty() && !may_be_renamed {
            return false;
        }
        let Some(text) = text else { return written.by_git };
        let before = lines_of(written.before);
        let gained = &lines_of(text) - &before;
        let displaced =
            gained.iter().filter(|_| may_be_renamed).filter_map(|it| self.displaced.get(it));
        suspects.extend(displaced.flatten());
        let is_the_version = |entry: &Entry| {
            let is_same = |objects: &Objects| {
                objects.blob(&entry.id).is_some_and(|it| it.lines().eq(text.lines()))
            };
            Objects::read_with(repository, is_same).unwrap_or(false)
        };
        suspects.into_iter().any(|entry| {
            let added = entry.lines().filter(|it| !before.contains(it));
            match entry.kind {
                Kind::Unshown => {
                    (written.by_git && may_have(repository, &entry.id)) || is_the_version(entry)
                }
                _ if has_much_of(added.clone(), |it| gained.contains(it)) => {
                    may_have(repository, &entry.id)
                }
                _ => added.clone().any(|it| gained.contains(it)) && is_the_version(entry),
            }
        })
    }
}
