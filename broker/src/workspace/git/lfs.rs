//! The copies of secret files that Git LFS keeps. For a file that it handles, git's own object holds
//! only a pointer.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::Checkout;

use super::committed::{committed_content, is_persons};
use crate::workspace::facts::Facts;
use crate::workspace::secret_values::MAX_READ;

/// `None` if the repository has none.
pub fn store_of(common: &Path) -> Option<PathBuf> {
    Some(common.join("lfs/objects")).filter(|it| disk::exists(it))
}

#[derive(Default)]
pub struct Lfs {
    /// Where the copy of each secret file would be, as the file was then.
    copies: HashMap<PathBuf, (Stat, PathBuf)>,
}

impl Lfs {
    pub fn uncommitted_copy(&mut self, path: &Path, stat: &Stat) -> Option<PathBuf> {
        let (checkout, inner) = Checkout::of_file(path)?;
        let store = store_of(&checkout.common)?;
        if self.copies.get(path).is_none_or(|(then, _)| then != stat) {
            let id = Hash::of(&disk::read(path, MAX_READ).ok()?).to_string();
            let copy = store.join(&id[..2]).join(&id[2..4]).join(&id);
            self.copies.insert(path.to_owned(), (*stat, copy));
        }
        let copy = Some(&self.copies[path].1).filter(|it| disk::exists(it))?;
        (!is_at_head(copy, inner, &checkout)).then(|| copy.clone())
    }

    /// The masked copies that the person has since committed.
    pub fn committed(&self, facts: &Facts, repositories: &Path) -> Vec<PathBuf> {
        let masked = self.copies.iter().filter(|(_, (_, copy))| facts.secrets.contains_key(copy));
        let committed = masked.filter_map(|(path, (_, copy))| {
            let (checkout, inner) = Checkout::of_file(path)?;
            let is_persons = is_persons(repositories, &checkout.common)(&checkout.commit()?)?;
            (is_persons && is_at_head(copy, inner, &checkout)).then(|| copy.clone())
        });
        committed.collect()
    }
}

/// Whether the checkout's commit has, at the file's path, a pointer to this copy.
fn is_at_head(copy: &Path, inner: &Path, checkout: &Checkout) -> bool {
    let pointer = committed_content(checkout, inner);
    pointer.zip(copy.file_name()).is_some_and(|(it, id)| it.contains_str(id.as_encoded_bytes()))
}
