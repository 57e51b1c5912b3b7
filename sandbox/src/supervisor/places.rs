//! What a command may do at each path.
//!
//! Paths can be judged by name because no directory above a pinned one can be renamed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use vouchsafe_common::paths::{fold, upwards};

/// From least allowed to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Masked,
    /// Not part of the view.
    Absent,
    /// Readable, but for root only if everyone can read it.
    Public,
    ReadOnly,
    Device,
    /// The person's, and writable through the gate.
    Gated,
    /// The session's own.
    Private,
}

type Table = HashMap<Vec<u8>, Place>;

#[derive(Default)]
pub struct Places {
    exact: Table,
    /// The same by folded name, since a file system may take `.ENV` for `.env`.
    folded: Table,
    /// Each pinned path and the directories above it, by folded name.
    pinned: HashSet<Vec<u8>>,
}

impl Places {
    /// Of two at one path, the later holds.
    pub fn set(&mut self, path: &Path, place: Place) {
        self.pin(path);
        self.set_unpinned(path, place);
    }

    pub fn set_unpinned(&mut self, path: &Path, place: Place) {
        let replaces = self.exact.insert(path.as_os_str().as_bytes().into(), place).is_some();
        let folded = self.folded.entry(fold(path).into()).or_insert(place);
        if replaces || place < *folded {
            *folded = place;
        }
    }

    pub fn pin(&mut self, path: &Path) {
        self.pinned.extend(upwards(fold(path).as_bytes()).map(Vec::from));
    }

    pub fn is_pinned(&self, path: &Path) -> bool {
        path.as_os_str() == "/" || self.pinned.contains(fold(path).as_bytes())
    }

    /// `path` must have no link, no `.` and no needless slash.
    pub fn at(&self, path: &Path) -> Place {
        let innermost = |table: &Table, path: &[u8]| {
            upwards(path).find_map(|dir| table.get(dir).copied()).unwrap_or(Place::Absent)
        };
        let exact = innermost(&self.exact, path.as_os_str().as_bytes());
        exact.min(innermost(&self.folded, fold(path).as_bytes()))
    }

    /// The top of the place that holds `path`. In the `full` tier each is a mount.
    pub fn top_of<'a>(&self, path: &'a Path) -> Option<&'a [u8]> {
        upwards(path.as_os_str().as_bytes()).find(|dir| self.exact.contains_key(*dir))
    }

    pub fn all(&self, wanted: Place) -> Vec<PathBuf> {
        let found = self.exact.iter().filter(|(_, place)| **place == wanted);
        found.map(|(path, _)| OsStr::from_bytes(path).into()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_spelling_of_a_path_gains_nothing() {
        let mut places = Places::default();
        places.set("/work".as_ref(), Place::Gated);
        places.set("/work/.git/hooks".as_ref(), Place::ReadOnly);
        for (path, expected) in [
            ("/work/.git/hooks-old", Place::Gated),
            ("/work/.git/hooks/x", Place::ReadOnly),
            ("/work/.GIT/Hoo\u{212a}\u{17f}/x", Place::ReadOnly),
            ("/WORK/x", Place::Absent),
            ("/workshop", Place::Absent),
        ] {
            assert_eq!(places.at(path.as_ref()), expected, "{path}");
        }
        assert!(places.is_pinned("/work/.Git".as_ref()) && !places.is_pinned("/work/a".as_ref()));
    }
}
