//! The text that a command has put into git's objects, from where git may print it.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_sandbox::gitfiles::history::{Description, Objects};
use vouchsafe_sandbox::gitfiles::roles::is_object_id;
use vouchsafe_sandbox::write_gate::ledger::{Note, Reader};

/// How much of a command's trees is read, and how many files of them are given.
const MAX_READ: usize = 16 << 20;
const MAX_VERSIONS: usize = 2_000;
/// How many earlier commits are searched for a name.
const MAX_EARLIER: usize = 2_000;
/// These headers hold only an id or a kind.
const WORDLESS: [&[u8]; 4] = [b"tree", b"parent", b"object", b"type"];
const OF_A_PERSON: [&[u8]; 4] = [b"author", b"committer", b"tagger", b"Signed-off-by:"];

/// The objects that a command added to one repository, whether or not a ref leads to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredObjects {
    pub repository: PathBuf,
    pub ids: Vec<String>,
    /// The person's names and addresses, which their own commits have too.
    pub identity: HashSet<BString>,
}

/// What the commits and tags among them bring that is new to the repository.
#[derive(Default)]
pub(super) struct StoredText {
    /// Of their messages, notes and headers. Git prints a name and an address apart, so each is one.
    pub lines: Vec<BString>,
    /// Their files, each with the id of its blob.
    pub versions: Vec<(PathBuf, String)>,
}

impl StoredObjects {
    /// Those of a command whose session was killed, from its ledger.
    pub(super) fn in_ledger(dir: &Path) -> io::Result<Vec<Self>> {
        let mut reader = Reader::default();
        reader.read(dir, u64::MAX)?;
        for note in reader.notes {
            if let Note::Objects { repository, reachable, .. } = note {
                reader.stored.entry(repository).or_default().extend(reachable);
            }
        }
        let all = reader.stored.into_iter();
        Ok(all
            .map(|(repository, ids)| Self { repository, ids, identity: HashSet::new() })
            .collect())
    }

    pub(super) fn text(&self) -> StoredText {
        // A command can have put any bytes into the store.
        let read = || Objects::open(&self.repository).map(|it| self.read(&it));
        std::panic::catch_unwind(read).ok().and_then(Result::ok).unwrap_or_default()
    }

    fn read(&self, objects: &Objects) -> StoredText {
        let mut text = StoredText::default();
        let mut names = HashSet::new();
        let mut commits = Vec::new();
        let mut budget = MAX_READ;
        let mut seen = HashSet::new();
        let ids = self.ids.iter().filter(|id| seen.insert(*id));
        for (id, description) in ids.filter_map(|id| Some((id, objects.describe(id)?))) {
            for line in lines_of(&description) {
                match names_in(line) {
                    Some(found) => names.extend(found.map(BString::from)),
                    None => text.lines.push(line.into()),
                }
            }
            if description.committed.is_some() {
                commits.push(id.as_str());
                text.versions.extend(objects.new_versions(id, &mut budget));
            }
        }
        for (_, note) in
            text.versions.extract_if(.., |(path, _)| is_a_note(path)).take(MAX_VERSIONS)
        {
            let note = objects.blob(&note).filter(|it| it.len() <= budget).unwrap_or_default();
            budget -= note.len();
            text.lines.extend(note.lines().map(BString::from));
        }
        text.versions.truncate(MAX_VERSIONS);
        names.retain(|it| !self.identity.contains(it));
        forget_known(&mut names, objects, &commits);
        let mut names = Vec::from_iter(names);
        names.sort();
        text.lines.extend(names);
        text
    }
}

/// Takes out the names that earlier commits have, such as a teammate's whose work was rebased.
fn forget_known(names: &mut HashSet<BString>, objects: &Objects, commits: &[&str]) {
    if names.is_empty() {
        return;
    }
    for earlier in objects.ancestors(commits, |_| false, MAX_EARLIER) {
        let description = objects.describe(&earlier);
        for name in description.iter().flat_map(lines_of).filter_map(names_in).flatten() {
            names.remove(name.as_bstr());
        }
    }
}

fn lines_of(description: &Description) -> impl Iterator<Item = &[u8]> {
    let headers = description.headers.lines().filter(|it| !WORDLESS.contains(&first_word(it).0));
    headers.chain(description.message.lines())
}

/// The name and the address, if the line gives a person.
fn names_in(line: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (key, rest) = first_word(line);
    let (name, rest) = rest.split_once_str("<").filter(|_| OF_A_PERSON.contains(&key))?;
    let (address, tail) = rest.split_once_str(">")?;
    let is_a_time = tail.iter().all(|it| it.is_ascii_digit() || b" +-".contains(it));
    Some([name.trim(), address].into_iter().chain((!is_a_time).then_some(tail)))
}

fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_once_str(" ").unwrap_or((line, &[]))
}

/// A note's path is the id of its commit, perhaps cut into directories.
fn is_a_note(path: &Path) -> bool {
    is_object_id(&path.as_os_str().as_encoded_bytes().replace("/", ""))
}
