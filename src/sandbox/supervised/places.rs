//! What a command may do at each path: the answer that mounts give in the `full` tier.
//!
//! Paths can be judged by name because no directory above a listed one can be renamed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

/// From least allowed to most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Masked,
    /// Not part of the view.
    Absent,
    /// Readable, but for root only if everyone can read it.
    Public,
    ReadOnly,
    Device,
    /// The top level of a git directory, and the private copy of it.
    Git {
        real: PathBuf,
        copy: PathBuf,
    },
    Writable,
}

#[derive(Default)]
pub struct Places {
    exact: HashMap<PathBuf, Place>,
    /// The same by folded name, since a file system may take `.GIT` for `.git`.
    folded: HashMap<PathBuf, Place>,
    /// Each listed path and the directories above it, by folded name.
    pinned: HashSet<PathBuf>,
}

impl Places {
    /// Of two at one path, the later holds.
    pub fn set(&mut self, path: &Path, place: Place) {
        self.pin(path);
        let replaces = self.exact.insert(path.into(), place.clone()).is_some();
        let folded = self.folded.entry(fold(path)).or_insert(Place::Writable);
        if replaces || place < *folded {
            *folded = place;
        }
    }

    pub fn pin(&mut self, path: &Path) {
        self.pinned.extend(fold(path).ancestors().map(PathBuf::from));
    }

    pub fn is_pinned(&self, path: &Path) -> bool {
        self.pinned.contains(&fold(path))
    }

    pub fn at(&self, path: &Path) -> &Place {
        fn innermost<'a>(table: &'a HashMap<PathBuf, Place>, path: &Path) -> &'a Place {
            path.ancestors().find_map(|dir| table.get(dir)).unwrap_or(&Place::Absent)
        }
        innermost(&self.exact, path).min(innermost(&self.folded, &fold(path)))
    }
}

fn fold(path: &Path) -> PathBuf {
    path.to_string_lossy().to_lowercase().to_uppercase().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_spelling_of_a_path_gains_nothing() {
        let mut places = Places::default();
        places.set("/work".as_ref(), Place::Writable);
        places.set("/work/.git/hooks".as_ref(), Place::ReadOnly);
        for (path, expected) in [
            ("/work/.git/hooks-old", Place::Writable),
            ("/work/.git/hooks/x", Place::ReadOnly),
            ("/work/.GIT/Hoo\u{212a}\u{17f}/x", Place::ReadOnly),
            ("/WORK/x", Place::Absent),
            ("/workshop", Place::Absent),
        ] {
            assert_eq!(*places.at(path.as_ref()), expected, "{path}");
        }
        assert!(places.is_pinned("/work/.Git".as_ref()) && !places.is_pinned("/work/a".as_ref()));
    }
}
