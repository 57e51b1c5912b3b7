//! Git's ignore rules. They apply outside a repository too.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use vouchsafe_common::disk;
use vouchsafe_common::text::without_bom;
use vouchsafe_sandbox::gitfiles::Checkout;

const MAX_IGNORE_FILE: u64 = 1 << 20;

type Rules = Option<Arc<Gitignore>>;

/// The rules in these files, of which later ones win, for what is beneath `dir`.
pub fn parse_ignores(dir: &Path, files: impl IntoIterator<Item = Vec<u8>>) -> Option<Gitignore> {
    let mut builder = None;
    for bytes in files {
        let builder = builder.get_or_insert_with(|| GitignoreBuilder::new(dir));
        for line in without_bom(&bytes.to_str_lossy()).lines() {
            // Git passes over a pattern that it cannot read, too.
            let _ = builder.add_line(None, line);
        }
    }
    builder?.build().ok().filter(|rules| !rules.is_empty())
}

pub fn read_ignore_file(path: &Path) -> Option<Vec<u8>> {
    disk::read(path, MAX_IGNORE_FILE).ok()
}

/// Each directory's rules, with the text that they were made from. Making them is slow.
#[derive(Default)]
pub struct Compiled(HashMap<PathBuf, (Vec<Vec<u8>>, Rules)>);

/// The rules at one moment. Each file of them is read once, when it is first needed.
pub struct Ignores<'a> {
    compiled: &'a mut Compiled,
    read: &'a dyn Fn(&Path) -> Option<Vec<u8>>,
    /// The user's own patterns, for the checkout with this top.
    global: &'a dyn Fn(&Path) -> Vec<u8>,
    rules: HashMap<PathBuf, Rules>,
    /// For each directory asked about, the ignored directory that is or holds it.
    verdicts: HashMap<PathBuf, Option<PathBuf>>,
    /// For each root, the outermost directory whose rules apply in it.
    tops: HashMap<PathBuf, PathBuf>,
}

impl<'a> Ignores<'a> {
    pub fn new(
        compiled: &'a mut Compiled,
        read: &'a dyn Fn(&Path) -> Option<Vec<u8>>,
        global: &'a dyn Fn(&Path) -> Vec<u8>,
    ) -> Self {
        Self {
            compiled,
            read,
            global,
            rules: HashMap::new(),
            verdicts: HashMap::new(),
            tops: HashMap::new(),
        }
    }

    /// Has the rules of the checkout around `root` apply in it, unless that holds all of `home`.
    pub fn look_above(&mut self, root: &Path, home: &Path) {
        if let Some(checkout) = Checkout::around(root).filter(|it| !home.starts_with(&it.top)) {
            self.tops.insert(root.to_owned(), checkout.top);
        }
    }

    /// If `path` is ignored, the directory to count it under. Nothing at or above `root` is.
    pub fn group(&mut self, root: &Path, path: &Path, is_dir: bool) -> Option<PathBuf> {
        let parent = path.parent().filter(|_| path != root)?;
        if !self.verdicts.contains_key(parent) {
            let unknown =
                parent.ancestors().take_while(|it| *it != root && !self.verdicts.contains_key(*it));
            for dir in unknown.collect::<Vec<_>>().into_iter().rev() {
                let above = dir.parent().and_then(|it| self.verdicts.get(it)).cloned().flatten();
                let verdict =
                    above.or_else(|| self.matches(root, dir, true).then(|| dir.to_owned()));
                self.verdicts.insert(dir.to_owned(), verdict);
            }
        }
        let above = self.verdicts.get(parent).cloned().flatten();
        above.or_else(|| {
            self.matches(root, path, is_dir).then(|| if is_dir { path } else { parent }.to_owned())
        })
    }

    fn matches(&mut self, root: &Path, path: &Path, is_dir: bool) -> bool {
        let top = self.tops.get(root).map_or(root, PathBuf::as_path).as_os_str().len();
        for dir in path.ancestors().skip(1).take_while(|dir| dir.as_os_str().len() >= top) {
            let rules = self.rules_of(dir);
            let verdict = rules.as_ref().map(|rules| rules.matched(path, is_dir));
            if let Some(verdict) = verdict.filter(|it| !it.is_none()) {
                return verdict.is_ignore();
            }
        }
        false
    }

    fn rules_of(&mut self, dir: &Path) -> Rules {
        if let Some(rules) = self.rules.get(dir) {
            return rules.clone();
        }
        let of_checkout = Checkout::at(dir)
            .map(|it| [Some((self.global)(dir)), (self.read)(&it.common.join("info/exclude"))]);
        let files = of_checkout.into_iter().flatten().chain([(self.read)(&dir.join(".gitignore"))]);
        let files: Vec<_> = files.flatten().collect();
        let rules = match self.compiled.0.get(dir) {
            _ if files.is_empty() => None,
            Some((known, rules)) if *known == files => rules.clone(),
            _ => {
                let rules = parse_ignores(dir, files.clone()).map(Arc::new);
                self.compiled.0.insert(dir.to_owned(), (files, rules.clone()));
                rules
            }
        };
        self.rules.insert(dir.to_owned(), rules.clone());
        rules
    }
}
