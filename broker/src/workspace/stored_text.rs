//! The text that a command has put into git's objects, from where git may print it.

use std::collections::HashSet;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};
use vouchsafe_sandbox::gitfiles::history::{Description, Objects};

/// How much of a command's trees and files is read, and how much of what they add is given.
const MAX_READ: usize = 16 << 20;
const MAX_ADDED: usize = 256 << 10;
/// A shorter line of code is in many other files too.
const MIN_CODE: usize = 24;
/// These headers hold only an id or a kind.
const WORDLESS: [&[u8]; 4] = [b"tree", b"parent", b"object", b"type"];
const OF_A_PERSON: [&[u8]; 4] = [b"author", b"committer", b"tagger", b"Signed-off-by:"];

/// The objects that a command added to one repository, whether or not a ref leads to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredObjects {
    pub repository: PathBuf,
    pub ids: Vec<String>,
    /// When the command began, in seconds since the Unix epoch.
    pub began: i64,
    /// The person's names and addresses, which their own commits have too.
    pub identity: HashSet<BString>,
}

impl StoredObjects {
    /// Of each commit and tag: its message, whom it names, and the lines that it adds.
    pub(super) fn text(&self) -> Vec<u8> {
        // A command can have put any bytes into the store.
        let lines = std::panic::catch_unwind(|| self.lines()).unwrap_or_default();
        let mut seen = HashSet::new();
        let distinct = lines.iter().filter(|it| seen.insert(*it));
        distinct.flat_map(|line| line.iter().chain(b"\n")).copied().collect()
    }

    fn lines(&self) -> Vec<Vec<u8>> {
        let Ok(objects) = Objects::open(&self.repository) else { return Vec::new() };
        let mut lines = Vec::new();
        let mut added = Vec::new();
        let mut budget = MAX_READ;
        for id in &self.ids {
            let Some(Description { headers, message, committed, .. }) = objects.describe(id) else {
                continue;
            };
            let headers = headers.lines().filter(|it| !WORDLESS.contains(&first_word(it).0));
            lines.extend(headers.chain(message.lines()).flat_map(|it| self.without_the_person(it)));
            // What is older was fetched, and is other people's work.
            if committed.is_some_and(|time| time >= self.began) {
                let least = if message.starts_with(b"Notes added by") { 0 } else { MIN_CODE };
                let new = objects.added_lines(id, &mut budget).into_iter();
                added.extend(new.filter(|it| it.trim_ascii().len() >= least));
            }
        }
        let mut size = 0;
        lines.extend(added.into_iter().filter(|line| {
            let fits = size + line.len() <= MAX_ADDED;
            size += if fits { line.len() } else { 0 };
            fits
        }));
        lines
    }

    /// Git prints a name and an address apart, so each is a line by itself.
    fn without_the_person(&self, line: &[u8]) -> Vec<Vec<u8>> {
        let (key, rest) = first_word(line);
        let named = rest.split_once_str("<").filter(|_| OF_A_PERSON.contains(&key));
        let Some((name, (address, tail))) =
            named.and_then(|(name, rest)| Some((name, rest.split_once_str(">")?)))
        else {
            return vec![line.to_vec()];
        };
        let is_a_time = tail.iter().all(|it| it.is_ascii_digit() || b" +-".contains(it));
        let parts = [name.trim(), address].into_iter().chain((!is_a_time).then_some(tail));
        parts.filter(|it| !self.identity.contains(it.as_bstr())).map(<[u8]>::to_vec).collect()
    }
}

fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    line.split_once_str(" ").unwrap_or((line, &[]))
}
