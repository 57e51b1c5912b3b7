//! Finds marked text in what git has printed. Git's objects are not watched, so it goes by the text.
//!
//! Of a version, only the lines that it adds count, and only together with its file's name, since
//! much code has a line in common.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::NewVersion;

use super::list::List;
use super::versions::{file_at, nameless, read_edits};
use super::{Marked, Marks};
use crate::workspace::{MAX_KEPT, Opened};

/// A shorter line says too little to steer a model, and turns up by chance.
const MIN_LINE: usize = 12;
/// Git cuts an id to no fewer digits, unless it is told to.
const SHORT_ID: usize = 7;

pub(super) fn is_telling(line: &[u8]) -> bool {
    line.len() >= MIN_LINE
}

/// Whether a text `has` a telling one of the `added` lines, or enough short ones and all of those.
pub(super) fn has_much_of(added: &[&[u8]], has: impl Fn(&[u8]) -> bool) -> bool {
    let is_long = added.iter().map(|it| it.len() + 1).sum::<usize>() > MIN_LINE;
    added.iter().any(|it| is_telling(it) && has(it)) || is_long && added.iter().all(|it| has(it))
}

/// A command that has run git.
pub(crate) struct Printed<'a> {
    line: &'a str,
    output: &'a [u8],
    opened: Option<&'a Opened>,
    /// Each run of [`SHORT_ID`] bytes in the output, so that few of a long list are searched for.
    pieces: OnceCell<HashSet<&'a [u8]>>,
}

impl<'a> Printed<'a> {
    pub fn new(line: &'a str, output: &'a [u8], opened: Option<&'a Opened>) -> Self {
        Self { line, output, opened, pieces: OnceCell::new() }
    }

    fn may_have(&self, text: &[u8]) -> bool {
        let pieces = self.pieces.get_or_init(|| self.output.windows(SHORT_ID).collect());
        text.chunks_exact(SHORT_ID).all(|it| pieces.contains(it))
    }

    fn has(&self, text: &[u8]) -> bool {
        self.may_have(text) && self.output.contains_str(text)
    }

    /// Git puts a sign, a name or a colour around a file's line.
    fn has_line(&self, line: &[u8]) -> bool {
        let ends_a_line = |start: usize| {
            let rest =
                self.output[start + line.len()..].trim_start_with(|it| it == ' ' || it == '\t');
            rest.first().is_none_or(|it| b"\r\n\x1b".contains(it))
        };
        self.may_have(line) && self.output.find_iter(line).any(ends_a_line)
    }

    fn mentions(&self, word: &[u8]) -> bool {
        self.line.as_bytes().contains_str(word) || self.has(word)
    }

    fn names(&self, version: &NewVersion) -> bool {
        let name = version.path.file_name().unwrap_or_default().as_encoded_bytes();
        self.mentions(name)
            || self.line.contains(short(&version.id))
            || !name.is_ascii() && self.has(&as_git_quotes(name))
    }

    /// Where the listed repository is now, if the command may have used it.
    fn repository_of(&self, list: &List, workspace: Option<&AbsPath>) -> Option<PathBuf> {
        let own = workspace.and_then(|it| Checkout::claimed_around(it)).map(|it| it.common);
        // Git always opens both, and a worktree has only the first for itself.
        let is_gits = |file: &&Path| file.ends_with("HEAD") || file.ends_with("config");
        let files = self.opened.iter().flat_map(|it| &it.files).map(Path::new);
        let used = files.filter(is_gits).filter_map(Path::parent).map(Path::to_owned);
        let may_be_used = self.opened.is_none_or(|it| it.includes(&list.repository.join("config")));
        let found = own.into_iter().chain(used).find(|it| list.is_of(it));
        found.or_else(|| may_be_used.then(|| list.repository.clone())).filter(|it| disk::exists(it))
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

    fn prints_from(&self, list: &List, printed: &Printed) -> bool {
        if list.lines.iter().map(|it| it.trim_ascii()).any(|it| is_telling(it) && printed.has(it)) {
            return true;
        }
        let Some(repository) = printed.repository_of(list, self.workspace.as_ref()) else {
            return false;
        };
        let top = self.checkout_of(&repository).map(|it| it.top);
        let mut is_printed = list.is_partial && !printed.output.is_empty();
        let named = list.versions.iter().filter(|it| printed.names(it));
        let has_read_versions = read_edits(&repository, named, |edit| {
            let file = file_at(top.as_deref(), &edit.version.path);
            let added = edit.added(&self.trusted_text(file.as_ref()));
            let id = short(&edit.version.id);
            // A diff names its versions, and then no line is too short.
            let is_a_diff =
                [format!("{id}.."), format!("..{id}")].iter().any(|it| printed.has(it.as_bytes()));
            is_printed |= match is_a_diff {
                true => added.iter().any(|it| printed.has_line(it)),
                false => has_much_of(&added, |it| printed.has_line(it)),
            };
        });
        let is_named = |id: &str| printed.mentions(short(id).as_bytes());
        let fitting = list
            .strays
            .iter()
            .filter(|(id, size)| *size <= printed.output.len() as u64 || is_named(id));
        let strays: Vec<_> = fitting.map(|(id, _)| nameless(id)).collect();
        let has_read_strays = read_edits(&repository, &strays, |edit| {
            is_printed |= match is_named(&edit.version.id) {
                true => has_much_of(&edit.added(&[]), |it| printed.has_line(it)),
                false => printed.has(edit.new.trim_ascii()),
            };
        });
        is_printed || !has_read_versions || !has_read_strays
    }
}
