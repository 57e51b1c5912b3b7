//! The copies of secret files that Git LFS keeps. For a file that it handles, git's own object holds
//! only a pointer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::committed::is_persons;
use super::stashes::read_small;
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::MAX_READ;

const STORE: &str = "lfs/objects";

#[derive(Default)]
pub struct Lfs {
    /// Where the copy of each secret file would be, as the file was then.
    copies: HashMap<PathBuf, (Stat, PathBuf)>,
}

impl Lfs {
    pub fn uncommitted_copy(&mut self, path: &Path, stat: &Stat) -> Option<PathBuf> {
        let checkout = Checkout::around(path.parent()?)?;
        let store = Some(checkout.common.join(STORE)).filter(|it| disk::exists(it))?;
        if self.copies.get(path).is_none_or(|(then, _)| then != stat) {
            let id = Hash::of(&disk::read(path, MAX_READ).ok()?).to_string();
            let copy = store.join(&id[..2]).join(&id[2..4]).join(&id);
            self.copies.insert(path.to_owned(), (*stat, copy));
        }
        let copy = Some(&self.copies[path].1).filter(|it| disk::exists(it))?;
        (!is_at_head(copy, path, &checkout)).then(|| copy.clone())
    }

    /// The masked copies that the person has since committed.
    pub fn committed(&self, facts: &Facts, repositories: &Path) -> Vec<PathBuf> {
        let masked = self.copies.iter().filter(|(_, (_, copy))| facts.secrets.contains_key(copy));
        let committed = masked.filter_map(|(path, (_, copy))| {
            let checkout = Checkout::around(path.parent()?)?;
            let is_persons = is_persons(repositories, &checkout.common)(&checkout.commit()?)?;
            (is_persons && is_at_head(copy, path, &checkout)).then(|| copy.clone())
        });
        committed.collect()
    }
}

/// Whether the checkout's commit has, at the file's path, a pointer to this copy.
fn is_at_head(copy: &Path, file: &Path, checkout: &Checkout) -> bool {
    let inner = file.strip_prefix(&checkout.top).unwrap_or(file);
    let read = |objects: &Objects| read_small(objects, &objects.id_at(&checkout.commit()?, inner)?);
    let pointer = Objects::read_with(&checkout.common, read).ok().flatten();
    pointer.zip(copy.file_name()).is_some_and(|(it, id)| it.contains_str(id.as_encoded_bytes()))
}
