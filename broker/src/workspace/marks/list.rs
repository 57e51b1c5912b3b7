//! The file that stands for what an untrusted command added to a repository's objects. Those cannot
//! be marked, so this is. It has the text itself, which a person reads in `/trust changes`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice, ByteVec};
use vouchsafe_common::disk;

/// Beneath a workspace's marks.
pub(super) const DIRECTORY: &str = "commit-messages";
/// A list goes on in another file once it has this many bytes. No line may have more than a quarter.
pub(super) const PART: usize = 4 << 20;
/// What a command chose stands behind this, and so passes for no other part of a list.
const INDENT: &[u8] = b"  ";
const UNLISTED: &str = "More than can be listed, since ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The lines of commits' messages, notes and headers.
    Messages,
    /// The lines that a version adds to a file.
    Edit,
    NewFile,
    /// A version whose lines are not listed, since it is binary, secret or very large.
    Unshown,
    /// A blob that is no file's.
    Stray,
}

const HEADINGS: [(Kind, &str); 5] = [
    (Kind::Messages, "Messages and names"),
    (Kind::Edit, "The version"),
    (Kind::NewFile, "The new file"),
    (Kind::Unshown, "Not shown: the version"),
    (Kind::Stray, "The text"),
];

#[derive(Debug, PartialEq)]
pub(super) struct Entry {
    pub kind: Kind,
    /// Of its blob. This and the path are empty where it has none.
    pub id: String,
    pub path: PathBuf,
    text: BString,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct List {
    pub repository: PathBuf,
    /// By this the repository is known once it has been renamed.
    identity: String,
    /// Anything in the repository may be the work of the command that began at this time.
    unlisted_since: Option<i64>,
    pub entries: Vec<Entry>,
}

pub(super) fn is_named_like_one(file: &Path) -> bool {
    file.parent().is_some_and(|dir| dir.ends_with(DIRECTORY))
}

fn identity_of(repository: &Path) -> Option<String> {
    let identity = disk::stat(repository)?.identity();
    Some(format!("{:x}-{:x}", identity.inode, identity.born))
}

fn escaped(path: &Path) -> String {
    path.as_os_str().as_encoded_bytes().escape_bytes().to_string()
}

fn unescaped(path: &str) -> PathBuf {
    Vec::unescape_bytes(path).into_path_buf_lossy()
}

impl Entry {
    pub fn new<'a>(
        kind: Kind,
        id: &str,
        path: &Path,
        lines: impl IntoIterator<Item = &'a [u8]>,
    ) -> Self {
        let mut entry =
            Self { kind, id: id.to_owned(), path: path.to_owned(), text: BString::default() };
        lines.into_iter().for_each(|line| entry.push(line));
        entry
    }

    fn push(&mut self, line: &[u8]) {
        self.text.push_str(line);
        self.text.push(b'\n');
    }

    /// None has white space at either end.
    pub fn lines(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.text.lines()
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.heading().len()
    }

    fn heading(&self) -> String {
        let words = HEADINGS.iter().find(|(kind, _)| *kind == self.kind).map_or("", |it| it.1);
        match self.kind {
            Kind::Messages => format!("{words}\n"),
            Kind::Stray => format!("{words} {}\n", self.id),
            _ => format!("{words} {} at {}\n", self.id, escaped(&self.path)),
        }
    }

    fn from_heading(line: &str) -> Option<Self> {
        let (kind, rest) =
            HEADINGS.iter().find_map(|(kind, words)| Some((kind, line.strip_prefix(words)?)))?;
        let (id, path) = rest.split_once(" at ").unwrap_or((rest, ""));
        Some(Self::new(*kind, id.trim(), &unescaped(path), []))
    }
}

impl List {
    pub fn of(repository: &Path, entries: Vec<Entry>) -> Self {
        let identity = identity_of(repository).unwrap_or_default();
        Self { repository: repository.to_owned(), identity, unlisted_since: None, entries }
    }

    /// The time tells it from an earlier one, which a person may have trusted.
    pub fn partial(repository: &Path, since: i64) -> Self {
        Self { unlisted_since: Some(since), ..Self::of(repository, Vec::new()) }
    }

    pub fn is_partial(&self) -> bool {
        self.unlisted_since.is_some()
    }

    pub fn is_of(&self, repository: &Path) -> bool {
        self.repository == repository
            || identity_of(repository).is_some_and(|it| it == self.identity)
    }

    /// Whether a person who has read it has seen all that it stands for.
    pub fn shows_all(&self) -> bool {
        !self.is_partial() && self.entries.iter().all(|it| it.kind != Kind::Unshown)
    }

    pub fn messages(&self) -> HashSet<&[u8]> {
        self.entries.iter().filter(|it| it.kind == Kind::Messages).flat_map(Entry::lines).collect()
    }

    /// Each is a list by itself. There is none if it stands for nothing.
    pub fn to_files(&self) -> Vec<Vec<u8>> {
        let title = format!("Objects of {} in {}\n", self.identity, escaped(&self.repository));
        if let Some(since) = self.unlisted_since {
            return vec![format!("{title}{UNLISTED}{since}\n").into()];
        }
        let mut files = Vec::new();
        let mut file = Vec::from(&*title);
        for entry in &self.entries {
            if file.len() > PART {
                files.push(std::mem::replace(&mut file, Vec::from(&*title)));
            }
            file.push_str(entry.heading());
            for line in entry.lines() {
                if file.len() > PART {
                    let next = title.clone() + &entry.heading();
                    files.push(std::mem::replace(&mut file, next.into()));
                }
                file.extend([INDENT, line, b"\n"].concat());
            }
        }
        files.extend((!self.entries.is_empty()).then_some(file));
        files
    }

    pub fn parse(file: &[u8]) -> Self {
        let mut list = Self::default();
        for line in file.lines() {
            if let Some((line, entry)) = line.strip_prefix(INDENT).zip(list.entries.last_mut()) {
                entry.push(line);
            } else if line.to_str().ok().and_then(|it| list.add_heading(it)).is_none() {
                // What cannot be understood still counts when it is printed.
                list.entries.push(Entry::new(Kind::Messages, "", "".as_ref(), [line.trim_ascii()]));
            }
        }
        list
    }

    fn add_heading(&mut self, line: &str) -> Option<()> {
        if let Some(rest) = line.strip_prefix("Objects of ") {
            let (identity, path) = rest.split_once(" in ")?;
            self.identity = identity.to_owned();
            self.repository = unescaped(path);
        } else if let Some(since) = line.strip_prefix(UNLISTED) {
            self.unlisted_since = Some(since.parse().ok()?);
        } else {
            self.entries.push(Entry::from_heading(line)?);
        }
        Some(())
    }
}

#[test]
fn no_name_or_line_passes_for_another_part_of_a_list() {
    let lines = [&b"More than can be listed, since 1"[..], b"The text 4"];
    let entries = vec![
        Entry::new(Kind::Messages, "", "".as_ref(), lines),
        Entry::new(Kind::Edit, "1", " a\n  b\\n at ü ".as_ref(), lines),
        Entry::new(Kind::Stray, "2", "".as_ref(), lines),
    ];
    let list = List::of("/a in\nb".as_ref(), entries);
    assert_eq!(List::parse(&list.to_files().concat()), list);
}

#[test]
fn a_long_list_goes_on_in_other_files_and_loses_no_line() {
    let line = vec![b'a'; PART / 4];
    let list =
        List::of("/a".as_ref(), vec![Entry::new(Kind::Edit, "1", "b".as_ref(), [&*line; 9])]);
    let parts: Vec<_> = list.to_files().iter().map(|it| List::parse(it)).collect();
    let counts: Vec<_> = parts.iter().map(|it| it.entries[0].lines().count()).collect();
    assert_eq!(counts, [4, 4, 1]);
    assert!(parts.iter().all(|it| it.entries[0].path == Path::new("b")));
}
