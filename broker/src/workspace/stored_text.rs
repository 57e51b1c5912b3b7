//! The text that a command has put into git's objects, from where git may print it.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Component, Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_sandbox::gitfiles::history::{Description, Kind, NewVersion, Objects};
use vouchsafe_sandbox::gitfiles::packs::Additions;
use vouchsafe_sandbox::gitfiles::roles::is_object_id;
use vouchsafe_sandbox::gitfiles::{Checkout, hash_of, index, reflogs, refs};
use vouchsafe_sandbox::write_gate::ledger::Reader;

/// How many of a command's objects are looked at, and how much of their trees and notes is read.
const MAX_OBJECTS: usize = 50_000;
const MAX_READ: usize = 256 << 20;
/// How many earlier commits are searched for a name, and for a message.
const MAX_EARLIER: usize = 2_000;
const MAX_REBASED: usize = 200;
/// These headers hold only an id or a kind.
const WORDLESS: [&[u8]; 4] = [b"tree", b"parent", b"object", b"type"];
const OF_A_PERSON: [&[u8]; 4] = [b"author", b"committer", b"tagger", b"Signed-off-by:"];

/// The objects that a command added to one repository.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredObjects {
    pub repository: PathBuf,
    /// Its loose objects and its packs.
    pub files: Vec<String>,
    /// The person's names and addresses, which their own commits have too.
    pub identity: HashSet<BString>,
}

/// Where a command added them.
pub(super) struct Setting {
    /// When it began, in nanoseconds since the Unix epoch.
    pub since: i64,
    /// The workspace's repository, of which another may be a clone.
    pub source: Option<PathBuf>,
    pub checkouts: Vec<Checkout>,
}

/// What they bring that is new to the repository.
#[derive(Default)]
pub(super) struct StoredText {
    /// Of messages, notes and headers. Git prints a name and an address apart, so each is one.
    pub lines: Vec<BString>,
    /// Those that are committed or staged.
    pub versions: Vec<NewVersion>,
    /// The ids of all the blobs that are new, whether or not they are any file's.
    pub blobs: HashSet<String>,
}

impl StoredObjects {
    /// Those of a command whose session was killed, from its ledger.
    pub(super) fn in_ledger(dir: &Path) -> io::Result<Vec<Self>> {
        let mut reader = Reader::default();
        reader.read(dir, u64::MAX)?;
        let mut all = Vec::new();
        Self::complete(&mut all, &reader);
        Ok(all)
    }

    /// Adds the repositories that have no note, as when the supervisor was killed.
    pub(super) fn complete(all: &mut Vec<Self>, reader: &Reader) {
        for (repository, files) in &reader.stored {
            if !all.iter().any(|it| it.repository == *repository) {
                let repository = repository.clone();
                all.push(Self { repository, files: files.clone(), ..Self::default() });
            }
        }
    }

    /// `None` if they are too many, or git would print them otherwise than they are read here.
    pub(super) fn text(&self, objects: &Objects, setting: &Setting) -> Option<StoredText> {
        let Setting { since, source, checkouts } = setting;
        let additions = Additions { common: &self.repository, files: &self.files, since: *since };
        let own = additions.new_objects(source.as_deref(), MAX_OBJECTS)?;
        let own: BTreeSet<_> = own.iter().map(String::as_str).collect();
        let refs = refs::all(&self.repository).unwrap_or_default();
        if refs.iter().any(|(name, id)| own.contains(&**id) && hides_a_text(objects, name, id)) {
            return None;
        }
        let mut text = StoredText::default();
        let mut names = BTreeSet::new();
        let mut commits = Vec::new();
        let mut budget = MAX_READ;
        let mut has_rewritten = false;
        for id in own.iter().copied() {
            // An object is written down before it is stored.
            let description = match objects.header(id) {
                Some((Kind::Commit | Kind::Tag, _)) => objects.describe(id)?,
                Some((Kind::Blob, _)) => {
                    text.blobs.insert(id.to_owned());
                    continue;
                }
                Some((Kind::Tree, _)) | None => continue,
            };
            for line in lines_of(&description) {
                match names_in(line) {
                    Some(found) => names.extend(found.map(BString::from)),
                    None => text.lines.push(line.into()),
                }
            }
            if description.committed.is_some() {
                commits.push(id);
                has_rewritten |= description.is_rewritten;
                text.versions.extend(objects.new_versions(id, &mut budget));
            }
        }
        for note in text.versions.extract_if(.., |it| is_a_note(&it.path)) {
            text.blobs.remove(&note.id);
            let note = objects.blob(&note.id).unwrap_or_default();
            budget = budget.checked_sub(note.len())?;
            text.lines.extend(note.lines().map(BString::from));
        }
        if budget == 0 {
            return None;
        }
        checkouts.iter().for_each(|it| text.add_staged(objects, it));
        // What an earlier commit says is trusted, or is marked already.
        let earlier = |ids: Vec<String>| {
            ids.into_iter()
                .filter(|id| !own.contains(id.as_str()))
                .filter_map(|id| objects.describe(&id))
        };
        let mut originals = self.before_a_rebase(objects);
        // A commit's two times do not show one that was picked within the second of its writing.
        let logged = reflogs::rewritten_commits(&self.repository, *since);
        if has_rewritten || commits.iter().any(|it| logged.contains(it.as_bytes())) {
            originals.extend(self.to_amend_or_pick(objects, &refs, *since));
        }
        let rebased: Vec<_> = earlier(originals).collect();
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
        Some(text)
    }

    /// The latest commits of the refs, and of the checkouts.
    fn to_amend_or_pick(&self, objects: &Objects, refs: &refs::Refs, since: i64) -> Vec<String> {
        let mut heads = Vec::new();
        reflogs::for_each_head(&self.repository, since, |id, _| {
            heads.push(id.to_str_lossy().into_owned())
        });
        let mut commits = heads.split_off(heads.len().saturating_sub(MAX_REBASED));
        commits.extend(refs.values().take(MAX_EARLIER).cloned());
        let tips: Vec<_> = commits.iter().map(String::as_str).collect();
        commits.extend(objects.ancestors(&tips, |_| false, MAX_EARLIER));
        commits
    }

    fn before_a_rebase(&self, objects: &Objects) -> Vec<String> {
        let Some(tip) = refs::former_head(&self.repository) else { return Vec::new() };
        let mut commits = objects.ancestors(&[&tip], |_| false, MAX_REBASED);
        commits.push(tip);
        commits
    }
}

impl StoredText {
    /// The new blobs that are none of its versions.
    pub fn strays(&self) -> HashSet<&str> {
        let mut strays: HashSet<_> = self.blobs.iter().map(String::as_str).collect();
        self.versions.iter().for_each(|it| _ = strays.remove(&*it.id));
        strays
    }

    fn add_staged(&mut self, objects: &Objects, checkout: &Checkout) {
        let strays = self.strays();
        let load = || index::load(&checkout.git_dir.join("index"), hash_of(&checkout.common));
        let Some(index) = (!strays.is_empty()).then(load).flatten() else { return };
        let head = checkout.commit();
        let staged = index.entries().iter().filter_map(|entry| {
            let id = Some(entry.id.to_string()).filter(|it| strays.contains(&**it))?;
            let path = entry.path(&index).to_path_lossy().into_owned();
            let base = head.as_ref().and_then(|head| objects.id_at(head, &path));
            Some(NewVersion { path, id, base })
        });
        let staged: Vec<_> = staged.collect();
        self.versions.extend(staged);
    }
}

/// Whether git prints, under this ref's name or another object's, a text that no path leads to.
fn hides_a_text(objects: &Objects, name: &[u8], id: &str) -> bool {
    name.starts_with(b"refs/replace/") || !objects.leads_to_a_commit(id)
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

/// A command can put `..` or a root into the paths of a commit.
pub(super) fn stays_within(path: &Path) -> bool {
    path.components().all(|it| matches!(it, Component::Normal(_)))
}

/// A note's path is the id of its commit, perhaps cut into directories.
fn is_a_note(path: &Path) -> bool {
    is_object_id(&path.as_os_str().as_encoded_bytes().replace("/", ""))
}
