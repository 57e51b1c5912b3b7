//! The text that a command has put into git's objects, from where git may print it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_sandbox::gitfiles::history::{Description, NewVersion, Objects};
use vouchsafe_sandbox::gitfiles::refs;
use vouchsafe_sandbox::gitfiles::roles::is_object_id;
use vouchsafe_sandbox::write_gate::ledger::{Note, Reader};

/// How much of a command's trees is read, and how many files of them are given.
const MAX_READ: usize = 16 << 20;
const MAX_VERSIONS: usize = 2_000;
/// How many earlier commits are searched for a name, and for a message.
const MAX_EARLIER: usize = 2_000;
const MAX_REBASED: usize = 200;
const REMOTES: [&[u8]; 2] = [b"refs/remotes/origin/", b"refs/remotes/upstream/"];
/// These headers hold only an id or a kind.
const WORDLESS: [&[u8]; 4] = [b"tree", b"parent", b"object", b"type"];
const OF_A_PERSON: [&[u8]; 4] = [b"author", b"committer", b"tagger", b"Signed-off-by:"];

/// The objects that a command added to one repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredObjects {
    pub repository: PathBuf,
    /// The commits and tags that a ref leads to, which may be in packs.
    pub reachable: Vec<String>,
    /// Of any kind, whether or not one does.
    pub loose: Vec<String>,
    /// When the command began, in seconds since the Unix epoch.
    pub began: i64,
    /// The person's names and addresses, which their own commits have too.
    pub identity: HashSet<BString>,
}

/// What the commits and tags among them bring that is new to the repository.
#[derive(Default)]
pub(super) struct StoredText {
    /// Of their messages, notes and headers. Git prints a name and an address apart, so each is one.
    pub lines: Vec<BString>,
    pub versions: Vec<NewVersion>,
}

impl StoredObjects {
    /// Those of a command whose session was killed, from its ledger.
    pub(super) fn in_ledger(dir: &Path, began: i64) -> io::Result<Vec<Self>> {
        let mut reader = Reader::default();
        reader.read(dir, u64::MAX)?;
        let mut all = BTreeMap::<_, Self>::new();
        for (repository, loose) in reader.stored {
            all.entry(repository).or_default().loose = loose;
        }
        for note in reader.notes {
            if let Note::Objects { repository, reachable, .. } = note {
                all.entry(repository).or_default().reachable = reachable;
            }
        }
        Ok(all.into_iter().map(|(repository, it)| Self { repository, began, ..it }).collect())
    }

    pub(super) fn text(&self, objects: &Objects) -> StoredText {
        let mut text = StoredText::default();
        let mut names = BTreeSet::new();
        let mut commits = Vec::new();
        let mut budget = MAX_READ;
        let upstream = LazyCell::new(|| self.in_remotes(objects));
        let mut own = HashSet::new();
        for id in self.reachable.iter().chain(&self.loose).filter(|id| own.insert(id.as_str())) {
            let Some(description) = objects.describe(id) else { continue };
            for line in lines_of(&description) {
                match names_in(line) {
                    Some(found) => names.extend(found.map(BString::from)),
                    None => text.lines.push(line.into()),
                }
            }
            let Some(committed) = description.committed else { continue };
            commits.push(id.as_str());
            // The person's own fetch would have brought the same files.
            if committed >= self.began || !upstream.contains(id) {
                text.versions.extend(objects.new_versions(id, &mut budget));
            }
        }
        let notes = text.versions.extract_if(.., |it| is_a_note(&it.path));
        for note in notes.take(MAX_VERSIONS) {
            let note = objects.blob(&note.id).filter(|it| it.len() <= budget).unwrap_or_default();
            budget -= note.len();
            text.lines.extend(note.lines().map(BString::from));
        }
        text.versions.truncate(MAX_VERSIONS);
        // What an earlier commit says is trusted, or is marked already.
        let earlier = |ids: Vec<String>| {
            ids.into_iter()
                .filter(|id| !own.contains(id.as_str()))
                .filter_map(|id| objects.describe(&id))
        };
        let rebased: Vec<_> = earlier(self.before_a_rebase(objects)).collect();
        let known: HashSet<_> = rebased.iter().flat_map(lines_of).collect();
        text.lines.retain(|it| !known.contains(it.as_slice()));
        names.retain(|it| !self.identity.contains(it));
        if !names.is_empty() {
            let ancestors = earlier(objects.ancestors(&commits, |_| false, MAX_EARLIER));
            for description in rebased.into_iter().chain(ancestors) {
                for name in lines_of(&description).filter_map(names_in).flatten() {
                    names.remove(name.as_bstr());
                }
            }
        }
        text.lines.extend(names);
        text
    }

    /// The latest commits of the usual remotes, whose addresses no command can change unasked.
    fn in_remotes(&self, objects: &Objects) -> HashSet<String> {
        let all = refs::all(&self.repository).unwrap_or_default().into_iter();
        let tips = all.filter(|(name, _)| REMOTES.iter().any(|it| name.starts_with(it)));
        with_ancestors(objects, tips.map(|(_, id)| id).collect(), MAX_EARLIER).into_iter().collect()
    }

    fn before_a_rebase(&self, objects: &Objects) -> Vec<String> {
        with_ancestors(objects, Vec::from_iter(refs::former_head(&self.repository)), MAX_REBASED)
    }
}

fn with_ancestors(objects: &Objects, mut tips: Vec<String>, most: usize) -> Vec<String> {
    let ids: Vec<_> = tips.iter().map(String::as_str).collect();
    tips.extend(objects.ancestors(&ids, |_| false, most));
    tips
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
