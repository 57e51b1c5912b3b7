//! Marks the files into which a command's git has brought [listed](super::list) lines.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::{HashKind, blob_id};
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of};

use super::list::{Entry, Kind, List};
use super::printed::{has_much_of, is_telling, may_have};
use super::span::is_judged;
use super::versions::{file_at, lines_of, text_of};
use super::{Marks, Printed};
use crate::workspace::{Aftermath, Opened};

/// What a patch and a log that git has written start a line with.
const OF_GITS_OUTPUT: [&str; 2] = ["diff --git ", "Date:   "];

/// A file that a command has changed.
#[derive(Clone, Copy)]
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
    hash: HashKind,
    by_id: HashMap<&'a str, &'a Entry>,
    by_path: HashMap<&'a Path, Vec<&'a Entry>>,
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
            for file in
                files.into_iter().filter(|it| !known.table.files.contains_key(it) && !is_judged(it))
            {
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
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for entry in list.entries.iter().filter(|it| it.path.file_name().is_some()) {
            by_path.entry(&*entry.path).or_default().push(entry);
        }
        let is_gone = |path: &Path| {
            checkout.and_then(|it| file_at(&it.top, path)).is_some_and(|it| !disk::exists(&it))
        };
        let mut displaced = HashMap::<_, Vec<_>>::new();
        for (_, entries) in by_path.iter().filter(|(path, _)| is_gone(path)) {
            for entry in entries.iter().copied().filter(|it| it.kind == Kind::Edit) {
                let keys =
                    entry.lines().enumerate().filter(|(number, it)| *number == 0 || is_telling(it));
                keys.for_each(|(_, line)| displaced.entry(line).or_default().push(entry));
            }
        }
        let by_id = list.entries.iter().map(|it| (&*it.id, it)).collect();
        Self { list, checkout, hash: hash_of(&list.repository), by_id, by_path, displaced }
    }

    /// Whether `file` has gained what a version adds, or may have. `text` is `None` if it is too large.
    fn finds(&self, file: &Path, written: Written, text: Option<&[u8]>) -> bool {
        let repository = self.checkout.map_or(&self.list.repository, |it| &it.common);
        if self.list.is_partial() {
            return written.by_git && self.list.is_of(repository);
        }
        let tails = file.ancestors().filter_map(|dir| file.strip_prefix(dir).ok());
        let mut suspects: Vec<_> = tails.filter_map(|it| self.by_path.get(it)).flatten().collect();
        let Some(text) = text else { return written.by_git && !suspects.is_empty() };
        // Git may have given its lines other endings on the way out.
        let ids = [text, &text.replace("\r\n", "\n")].map(|it| blob_id(self.hash, it));
        let version = ids.iter().flatten().find_map(|id| self.by_id.get(&**id));
        let may_be_renamed = written.by_git && !self.displaced.is_empty();
        if version.is_none() && suspects.is_empty() && !may_be_renamed {
            return false;
        }
        let before = lines_of(written.before);
        let gained = &lines_of(text) - &before;
        if let Some(entry) = version.filter(|it| is_telling(text) || suspects.contains(it)) {
            return entry.kind == Kind::Unshown || entry.lines().any(|it| gained.contains(it));
        }
        let displaced =
            gained.iter().filter(|_| may_be_renamed).filter_map(|it| self.displaced.get(it));
        suspects.extend(displaced.flatten());
        suspects.into_iter().any(|entry| {
            let added = entry.lines().filter(|it| !before.contains(it));
            has_much_of(added, |it| gained.contains(it)) && may_have(repository, &entry.id)
        })
    }
}
