//! Git's ignore rules, as they were when last loaded. They apply outside a repository too.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::disk;
use super::git::Checkout;

const MAX_IGNORE_FILE: u64 = 1 << 20;

#[derive(Default)]
pub struct Ignores(HashMap<PathBuf, Gitignore>);

/// For each directory asked about, the ignored directory that is or holds it.
pub type Verdicts<'a> = HashMap<&'a Path, Option<&'a Path>>;

/// The rules in these files, of which later ones win, for what is beneath `dir`.
pub fn parse_ignores(dir: &Path, files: impl IntoIterator<Item = Vec<u8>>) -> Option<Gitignore> {
    let mut builder = None;
    for bytes in files {
        let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(dir));
        for line in bytes.to_str_lossy().trim_start_matches('\u{feff}').lines() {
            // Git passes over a pattern that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
    }
    builder?.build().ok().filter(|rules| !rules.is_empty())
}

/// The directory whose rules this file holds, if it holds any.
pub fn governed_by(file: &Path) -> Option<&Path> {
    match () {
        () if file.ends_with(".gitignore") => file.parent(),
        () if file.ends_with(".git/info/exclude") => file.ancestors().nth(3),
        () => None,
    }
}

impl Ignores {
    /// Reads the rules of one directory. `global` gives the user's own, for the top of a checkout.
    pub fn load(&mut self, dir: &Path, checkout: Option<&Checkout>, global: impl Fn() -> Vec<u8>) {
        let read = |file: PathBuf| disk::read(&file, MAX_IGNORE_FILE).ok();
        let excludes = checkout.map(|it| [Some(global()), read(it.common.join("info/exclude"))]);
        let files = excludes.into_iter().flatten().chain([read(dir.join(".gitignore"))]);
        match parse_ignores(dir, files.flatten()) {
            Some(rules) => self.0.insert(dir.to_owned(), rules),
            None => self.0.remove(dir),
        };
    }

    pub fn forget(&mut self, dir: &Path) {
        self.0.remove(dir);
    }

    /// If `path` is ignored, the directory to count it under. Nothing at or above `root` is.
    pub fn group<'a>(
        &self,
        root: &Path,
        path: &'a Path,
        is_dir: bool,
        known: &mut Verdicts<'a>,
    ) -> Option<&'a Path> {
        let parent = path.parent().filter(|_| !self.0.is_empty() && path != root)?;
        let above = known.get(parent).copied().unwrap_or_else(|| {
            let mut dirs: Vec<_> = parent.ancestors().take_while(|dir| *dir != root).collect();
            dirs.reverse();
            let outermost = dirs.into_iter().find(|dir| self.matches(dir, true));
            *known.entry(parent).or_insert(outermost)
        });
        above.or_else(|| self.matches(path, is_dir).then_some(if is_dir { path } else { parent }))
    }

    fn matches(&self, path: &Path, is_dir: bool) -> bool {
        let rules = path.ancestors().skip(1).filter_map(|dir| self.0.get(dir));
        let mut verdicts = rules.map(|rules| rules.matched(path, is_dir));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }
}
