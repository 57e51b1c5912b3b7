//! Marks the files into which a command's git has brought a [listed](super::list) version.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::NewVersion;

use super::Marks;
use super::list::List;
use super::printed::{has_much_of, is_telling};
use super::versions::{file_at, read_edits};
use crate::workspace::MAX_KEPT;

impl Marks {
    /// `written` are the files that git may have written.
    pub(super) fn mark_checked_out(&self, written: &[&Path]) -> io::Result<()> {
        let lists = if written.is_empty() { Vec::new() } else { self.marked_lists() };
        if lists.is_empty() {
            return Ok(());
        }
        let checkouts = by_checkout(written);
        let mut found = Vec::new();
        for (list, cause) in lists.iter().filter_map(|it| Some((it.list()?, it.cause))) {
            for (checkout, files) in checkouts.values().filter(|it| list.is_of(&it.0.common)) {
                found.extend(holders_of(&list, checkout, files).into_iter().map(|it| (it, cause)));
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        self.update(|_, table| {
            for (file, cause) in found {
                if let Some(stat) = disk::stat(&file).filter(|_| !table.files.contains_key(&file)) {
                    table.add(file, &stat, cause);
                }
            }
        })
    }
}

/// Those that exist, under the top of each checkout.
fn by_checkout(files: &[&Path]) -> BTreeMap<PathBuf, (Checkout, HashSet<AbsPath>)> {
    let mut by_directory = HashMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|it| disk::stat(it).is_some_and(|it| !it.is_dir())) {
        by_directory.entry(file.parent()).or_default().extend(AbsPath::new(file).ok());
    }
    let mut checkouts = BTreeMap::new();
    for (dir, files) in by_directory {
        if let Some(checkout) = dir.and_then(Checkout::claimed_around) {
            let group = checkouts.entry(checkout.top.clone()).or_insert((checkout, HashSet::new()));
            group.1.extend(files);
        }
    }
    checkouts
}

/// `None` for a file that is too large.
fn text_of(file: &Path) -> Option<Vec<u8>> {
    match disk::is(file, Kind::Link) {
        true => Some(disk::read_link(file).ok()?.into_os_string().into_encoded_bytes()),
        false => disk::read(file, MAX_KEPT).ok(),
    }
}

fn lines_of(text: &[u8]) -> HashSet<&[u8]> {
    text.lines().map(<[u8]>::trim_ascii).collect()
}

/// Those of the `written` files that have what a listed version adds, or may have.
fn holders_of(list: &List, checkout: &Checkout, written: &HashSet<AbsPath>) -> Vec<AbsPath> {
    let mut in_place = Vec::new();
    let mut displaced = Vec::new();
    for version in &list.versions {
        match file_at(Some(&checkout.top), &version.path) {
            Some(file) if written.contains(&file) => in_place.push(version),
            // A merge follows a file that has been renamed since.
            Some(file) if version.base.is_some() && !disk::exists(&file) => displaced.push(version),
            _ => {}
        }
    }
    let displaced = (!list.is_partial).then(|| Additions::of(&checkout.common, displaced));
    let Some(displaced) = displaced.flatten() else { return written.iter().cloned().collect() };
    let mut holders = holders_in_place(checkout, &in_place);
    holders.extend(written.iter().filter(|it| displaced.may_be_in(it)).cloned());
    holders
}

fn holders_in_place(checkout: &Checkout, versions: &[&NewVersion]) -> Vec<AbsPath> {
    let file_of = |version: &NewVersion| file_at(Some(&checkout.top), &version.path);
    let mut holders = HashSet::new();
    let is_read = read_edits(&checkout.common, versions.iter().copied(), |edit| {
        let added = edit.added(&[]);
        let has_it = |text: Vec<u8>| {
            let lines = lines_of(&text);
            text == edit.new || has_much_of(&added, |it| lines.contains(it))
        };
        let file = file_of(edit.version).filter(|it| !added.is_empty() && !holders.contains(it));
        holders.extend(file.filter(|it| text_of(it).is_none_or(has_it)));
    });
    match is_read {
        true => holders.into_iter().collect(),
        false => versions.iter().filter_map(|it| file_of(it)).collect(),
    }
}

/// The lines that some versions add, in a form that is quick to look for in many files.
#[derive(Default)]
struct Additions {
    telling: HashSet<Vec<u8>>,
    /// For each version that adds no telling line, those that it adds.
    short: Vec<Vec<u8>>,
}

impl Additions {
    /// `None` if they cannot all be read.
    fn of(repository: &Path, versions: Vec<&NewVersion>) -> Option<Self> {
        let mut all = Self::default();
        let is_read = read_edits(repository, versions, |edit| {
            let added = edit.added(&[]);
            let mut telling = added.iter().filter(|it| is_telling(it)).peekable();
            match telling.peek() {
                Some(_) => all.telling.extend(telling.map(|it| it.to_vec())),
                None => all.short.push(bstr::join("\n", &added)),
            }
        });
        is_read.then_some(all)
    }

    fn may_be_in(&self, file: &Path) -> bool {
        let is_in = |text: Vec<u8>| {
            let lines = lines_of(&text);
            let has_all = |added: &Vec<u8>| {
                has_much_of(&Vec::from_iter(added.lines()), |it| lines.contains(it))
            };
            lines.iter().any(|it| self.telling.contains(*it)) || self.short.iter().any(has_all)
        };
        self.telling.len() + self.short.len() > 0 && text_of(file).is_none_or(is_in)
    }
}
