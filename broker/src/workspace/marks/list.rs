//! The file that stands for what an untrusted command added to a repository's objects. Those cannot
//! be marked, so this is. A person reads it in `/trust changes`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice, ByteVec};
use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::history::NewVersion;

/// Beneath a workspace's marks.
pub(super) const DIRECTORY: &str = "commit-messages";
const NO_BASE: &str = "nothing";
const UNLISTED: &str = "More than can be listed.";

#[derive(Debug, Default, PartialEq)]
pub(super) struct List {
    pub repository: PathBuf,
    /// By this the repository is known once it has been renamed.
    identity: String,
    /// Anything in the repository may be the command's.
    pub is_partial: bool,
    pub versions: Vec<NewVersion>,
    /// The blobs that are no file's, by their ids and sizes.
    pub strays: Vec<(String, u64)>,
    /// Of messages, notes and headers.
    pub lines: Vec<BString>,
}

pub(super) fn is_named_like_one(file: &Path) -> bool {
    file.parent().is_some_and(|dir| dir.ends_with(DIRECTORY))
}

fn identity_of(repository: &Path) -> String {
    let identity = disk::stat(repository).map(|it| it.identity());
    identity.map(|it| format!("{:x}-{:x}", it.inode, it.born)).unwrap_or_default()
}

fn escaped(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().escape_bytes().to_string()
}

fn unescaped(path: &str) -> PathBuf {
    Vec::unescape_bytes(path).into_path_buf_lossy()
}

impl List {
    pub fn of(repository: &Path) -> Self {
        Self {
            repository: repository.to_owned(),
            identity: identity_of(repository),
            ..Self::default()
        }
    }

    pub fn partial(repository: &Path) -> Self {
        Self { is_partial: true, ..Self::of(repository) }
    }

    pub fn is_of(&self, repository: &Path) -> bool {
        self.repository == repository || self.identity == identity_of(repository)
    }

    pub fn is_empty(&self) -> bool {
        !self.is_partial
            && self.versions.is_empty()
            && self.strays.is_empty()
            && self.lines.is_empty()
    }

    /// Leaves out what `other` has.
    pub fn subtract(&mut self, other: &Self) {
        fn remove<T: std::hash::Hash + Eq>(own: &mut Vec<T>, known: &[T]) {
            let known: HashSet<_> = known.iter().collect();
            own.retain(|it| !known.contains(it));
        }
        self.is_partial &= !other.is_partial;
        remove(&mut self.versions, &other.versions);
        remove(&mut self.strays, &other.strays);
        remove(&mut self.lines, &other.lines);
    }

    /// The lines that a command chose come last, after a blank one, and so pass for nothing else.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut head =
            vec![format!("Objects of {} in {}", self.identity, escaped(&self.repository))];
        head.extend(self.is_partial.then(|| UNLISTED.to_owned()));
        head.extend(self.versions.iter().map(|NewVersion { path, id, base }| {
            format!(
                "The version {id}, after {}, of {}",
                base.as_deref().unwrap_or(NO_BASE),
                escaped(path)
            )
        }));
        head.extend(self.strays.iter().map(|(id, size)| format!("The text {id}, of size {size}")));
        [head.join("\n").into_bytes(), bstr::join("\n", &self.lines)].join(&b"\n\n"[..])
    }

    pub fn parse(bytes: &[u8]) -> Self {
        let (head, lines) = bytes.split_once_str("\n\n").unwrap_or((&[], bytes));
        let mut list =
            Self { lines: lines.lines().map(BString::from).collect(), ..Self::default() };
        for line in head.lines() {
            if line.to_str().ok().and_then(|it| list.add(it)).is_none() {
                list.lines.push(line.into());
            }
        }
        list
    }

    fn add(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("The version ") {
            let (id, rest) = rest.split_once(", after ")?;
            let (base, path) = rest.split_once(", of ")?;
            let base = (base != NO_BASE).then(|| base.to_owned());
            self.versions.push(NewVersion { path: unescaped(path), id: id.to_owned(), base });
        } else if let Some(rest) = line.strip_prefix("The text ") {
            let (id, size) = rest.split_once(", of size ")?;
            self.strays.push((id.to_owned(), size.parse().ok()?));
        } else if line == UNLISTED {
            self.is_partial = true;
        } else {
            let (identity, path) = line.strip_prefix("Objects of ")?.split_once(" in ")?;
            self.identity = identity.to_owned();
            self.repository = unescaped(path);
        }
        Some(())
    }
}

#[test]
fn no_name_or_message_passes_for_another_part_of_a_list() {
    let version = NewVersion { path: "a\n\nb\\n, of ü".into(), id: "1".into(), base: None };
    let list = List {
        versions: vec![version],
        strays: vec![("2".into(), 3)],
        lines: vec![UNLISTED.into(), "The text 4, of size 5".into()],
        ..List::of("/a in\nb".as_ref())
    };
    assert_eq!(List::parse(&list.to_bytes()), list);
}
