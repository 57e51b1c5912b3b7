//! Finds marked text in what git has printed. Git's objects are not watched, so it goes by the text.
//!
//! Of a version, only the lines that it adds count, and only together with its file's name, since
//! much code has a line in common.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::list::{Entry, Kind, List};
use super::versions::{file_at, lines_of, text_of};
use super::{Marked, Marks};
use crate::workspace::{MAX_KEPT, Opened};

/// A shorter line says too little to steer a model, and turns up by chance.
const MIN_LINE: usize = 12;
/// Git cuts an id to no fewer digits, unless it is told to.
const SHORT_ID: usize = 7;
/// The size of the table of what a command printed.
const SLOTS_A_BYTE: usize = 16;
const MAX_SLOTS: usize = 64 << 20;
/// With a colour, `--word-diff` or `cat -A` too.
const ENDS_OF_A_LINE: [&[u8]; 6] = [b"\n", b"\r", b"\x1b", b"+}", b"-]", b"$\n"];

pub(super) fn is_telling(line: &[u8]) -> bool {
    line.len() >= MIN_LINE
}

/// Whether a text `has` a telling one of the `added` lines, or enough short ones and all of those.
pub(super) fn has_much_of<'a>(
    mut added: impl Iterator<Item = &'a [u8]> + Clone,
    has: impl Fn(&[u8]) -> bool,
) -> bool {
    let is_long = || added.clone().map(|it| it.len() + 1).sum::<usize>() > MIN_LINE;
    added.clone().any(|it| is_telling(it) && has(it)) || is_long() && added.all(has)
}

/// Whether the repository has a blob. If that cannot be told, it may.
pub(super) fn may_have(repository: &Path, id: &str) -> bool {
    Objects::read_with(repository, |objects| objects.has(id))
        .unwrap_or_else(|_| disk::exists(repository))
}

/// A command that has run git.
pub(crate) struct Printed<'a> {
    line: &'a str,
    output: &'a [u8],
    opened: Option<&'a Opened>,
    /// Whether the output has a run of [`SHORT_ID`] bytes with each hash, so that few lines of a
    /// long list are searched for.
    pieces: OnceCell<Vec<bool>>,
}

impl<'a> Printed<'a> {
    pub fn new(line: &'a str, output: &'a [u8], opened: Option<&'a Opened>) -> Self {
        Self { line, output, opened, pieces: OnceCell::new() }
    }

    fn has_pieces_of(&self, text: &[u8]) -> bool {
        let slots = (self.output.len() * SLOTS_A_BYTE).clamp(1, MAX_SLOTS);
        let slot = |piece: &[u8]| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(piece) as usize % slots
        };
        let pieces = self.pieces.get_or_init(|| {
            let mut pieces = vec![false; slots];
            self.output.windows(SHORT_ID).for_each(|it| pieces[slot(it)] = true);
            pieces
        });
        text.chunks_exact(SHORT_ID).all(|it| pieces[slot(it)])
    }

    fn has(&self, text: &[u8]) -> bool {
        self.has_pieces_of(text) && self.output.contains_str(text)
    }

    /// Git puts a sign, a name or a colour around a file's line.
    fn has_line(&self, line: &[u8]) -> bool {
        let ends_a_line = |start: usize| {
            let rest =
                self.output[start + line.len()..].trim_start_with(|it| it == ' ' || it == '\t');
            rest.is_empty() || ENDS_OF_A_LINE.iter().any(|it| rest.starts_with(it))
        };
        self.has_pieces_of(line) && self.output.find_iter(line).any(ends_a_line)
    }

    fn mentions(&self, word: &[u8]) -> bool {
        self.line.as_bytes().contains_str(word) || self.has(word)
    }

    fn names(&self, Entry { id, path, .. }: &Entry) -> bool {
        let is_named =
            |name: &[u8]| self.mentions(name) || !name.is_ascii() && self.has(&as_git_quotes(name));
        self.line.contains(short(id))
            || path.file_name().is_some_and(|it| is_named(it.as_encoded_bytes()))
    }

    /// Whether it has these of a version's lines.
    fn has_much_of<'l>(
        &self,
        entry: &Entry,
        mut lines: impl Iterator<Item = &'l [u8]> + Clone,
    ) -> bool {
        let id = short(&entry.id);
        // A diff names its versions, and then no line is too short.
        match [format!("{id}.."), format!("..{id}")].iter().any(|it| self.has(it.as_bytes())) {
            true => lines.any(|it| self.has_line(it)),
            false => has_much_of(lines, |it| self.has_line(it)),
        }
    }

    /// For a version whose lines are not known.
    fn may_have_printed(&self, Entry { id, path, .. }: &Entry) -> bool {
        let path = path.to_string_lossy();
        let headings = [format!("+++ b/{path}\n"), format!(":{path}:")];
        let is_asked_for = self.line.contains(&format!(":{path}"))
            || headings.iter().any(|it| self.has(it.as_bytes()));
        self.line.contains(short(id)) || !path.is_empty() && is_asked_for
    }
}

fn short(id: &str) -> &str {
    id.get(..SHORT_ID).unwrap_or(id)
}

fn as_git_quotes(name: &[u8]) -> Vec<u8> {
    let spell =
        |byte: &u8| if byte.is_ascii() { vec![*byte] } else { format!("\\{byte:o}").into() };
    name.iter().flat_map(spell).collect()
}

impl Marks {
    /// The marked lists of which this file has a line, as git's logs and drafts do.
    pub(crate) fn messages_in(&self, file: &Path) -> Vec<AbsPath> {
        let mut marked = self.marked_lists();
        let text = (!marked.is_empty()).then(|| disk::read(file, MAX_KEPT).ok()).flatten();
        if let Some(printed) = text.as_ref().map(|text| Printed::new("", text, None)) {
            marked.retain(|it| self.is_printed(it, &printed));
        }
        marked.into_iter().map(|it| it.path).collect()
    }

    /// Whether it has printed something that this list stands for, or all of this marked file.
    pub(crate) fn is_printed(&self, file: &Marked, printed: &Printed) -> bool {
        if self.is_a_list(&file.path) {
            return file.list().is_some_and(|list| self.prints_from(&list, printed));
        }
        let text =
            (file.stat.size <= printed.output.len() as u64).then(|| file.content()).flatten();
        text.is_some_and(|text| {
            text.lines().any(|it| is_telling(it.trim_ascii()))
                && printed.output.contains_str(text.trim_ascii())
        })
    }

    /// The repositories that the command may have used.
    fn repositories(&self, list: &List, printed: &Printed) -> HashSet<PathBuf> {
        let used = printed.opened.iter().flat_map(|it| it.git_directories()).map(Path::to_owned);
        let may_be_used =
            printed.opened.is_none_or(|it| it.includes(&list.repository.join("config")));
        let listed = may_be_used.then(|| list.repository.clone());
        let all = used.chain(listed).chain(self.own_checkout().map(|it| it.common));
        all.filter(|it| disk::exists(&it.join("objects"))).collect()
    }

    pub(super) fn prints_from(&self, list: &List, printed: &Printed) -> bool {
        let repositories = OnceCell::new();
        let repositories = || repositories.get_or_init(|| self.repositories(list, printed)).iter();
        let holders =
            |entry: &Entry| Vec::from_iter(repositories().filter(|it| may_have(it, &entry.id)));
        let is_printed = |entry: &Entry| match entry.kind {
            Kind::Messages => entry.lines().any(|it| is_telling(it) && printed.has(it)),
            Kind::Unshown => printed.may_have_printed(entry) && !holders(entry).is_empty(),
            Kind::Edit | Kind::NewFile | Kind::Stray => {
                let is_untrusted_in = |repository: &PathBuf| {
                    let trusted = self.trusted_text(repository, &entry.path);
                    let trusted = lines_of(&trusted);
                    printed.has_much_of(entry, entry.lines().filter(|it| !trusted.contains(it)))
                };
                printed.names(entry)
                    && printed.has_much_of(entry, entry.lines())
                    && holders(entry).into_iter().any(is_untrusted_in)
            }
        };
        match list.is_partial() {
            true => !printed.output.is_empty() && repositories().any(|it| list.is_of(it)),
            false => list.entries.iter().any(is_printed),
        }
    }

    /// What the file at this path holds in the repository's nearest checkout, unless it is marked.
    fn trusted_text(&self, repository: &Path, path: &Path) -> Vec<u8> {
        let is_unmarked =
            |file: &AbsPath| self.own_among([file].into_iter()).is_ok_and(|it| it.is_empty());
        let checkout = self.checkouts_of(repository).into_iter().next();
        let file = checkout.and_then(|it| file_at(&it.top, path)).filter(is_unmarked);
        file.and_then(|it| text_of(&it)).unwrap_or_default()
    }
}
