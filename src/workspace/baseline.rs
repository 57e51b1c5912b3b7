//! What each file that is not ignored holds now, so that a command's changes have a "before".
//! A root is read once. From then on only what the index saw change is read.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::changes::{Unread, Version};
use super::copies::{Copies, Entry};
use super::disk::{Kind, Stat};
use super::facts::{self, Facts};
use super::git::{self, Checkout, Global, Tracked};
use super::ignores::{Ignores, Verdicts, governed_by};
use super::index::Index;

/// What is known of the tree now.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub index: &'a Index,
    pub facts: &'a Arc<Facts>,
    pub global: &'a Global,
}

#[derive(Default)]
pub struct Delta {
    /// Each path before and after.
    pub listed: BTreeMap<PathBuf, [Option<Entry>; 2]>,
    /// How many ignored files changed, by directory.
    pub ignored: BTreeMap<PathBuf, usize>,
}

impl Delta {
    /// Adds what happened next, as far as it is `wanted`.
    pub fn extend(&mut self, next: &Self, wanted: impl Fn(&Path) -> bool) {
        for (path, sides) in next.listed.iter().filter(|(path, _)| wanted(path)) {
            self.listed.entry(path.clone()).or_insert(*sides)[1] = sides[1];
        }
        for (dir, count) in next.ignored.iter().filter(|(dir, _)| wanted(dir)) {
            *self.ignored.entry(dir.clone()).or_default() += count;
        }
    }
}

pub struct Baseline {
    pub copies: Copies,
    /// A file stays here even if it comes to be ignored.
    files: HashMap<PathBuf, Entry>,
    /// Those that changed while links were tangled, to be read once they are not.
    put_off: BTreeSet<PathBuf>,
    roots: Vec<PathBuf>,
    // Changes are judged by these, which date from before them, so a change cannot hide another.
    ignores: Ignores,
    facts: Arc<Facts>,
}

impl Baseline {
    pub fn new(copies: Copies) -> Self {
        let (files, put_off, roots, ignores, facts) = Default::default();
        Self { copies, files, put_off, roots, ignores, facts }
    }

    pub fn cover(&mut self, root: &Path, home: &Path, scene: Scene) {
        self.facts = Arc::clone(scene.facts);
        for path in mem::take(&mut self.put_off) {
            let still = |it: &Entry| it.version == Version::Unread { why: Unread::Tangled };
            if let Some(stat) = scene.index.get(&path)
                && self.files.get(&path).is_some_and(still)
            {
                self.take(&path, stat, scene);
            }
        }
        if self.root_of(root).is_some() || self.is_gits(root) {
            return;
        }
        self.roots.retain(|known| !known.starts_with(root));
        self.roots.push(root.to_owned());
        let outer =
            Checkout::around(root).filter(|it| it.top != root && !home.starts_with(&it.top));
        if let Some(checkout) = &outer {
            for dir in root.ancestors().skip(1).take_while(|dir| dir.starts_with(&checkout.top)) {
                let at_top = Some(checkout).filter(|it| it.top == dir);
                self.ignores.load(dir, at_top, || scene.global.excludes(dir));
            }
        }
        self.sweep(root, outer, scene);
    }

    /// Takes in the paths that changed, each given with what was there.
    pub fn advance(&mut self, changed: &BTreeMap<PathBuf, Option<Stat>>, scene: Scene) -> Delta {
        let (mut delta, mut verdicts) = (Delta::default(), Verdicts::new());
        let (mut listed, mut uncopied) = (Vec::new(), HashSet::new());
        for (path, old) in changed {
            let (now, known) = (scene.index.get(path), self.files.remove(path));
            let Some(root) = self.root_of(path).filter(|_| known.is_some() || !self.is_gits(path))
            else {
                continue;
            };
            let is_dir = now.or(old.as_ref()).is_some_and(|it| it.kind == Kind::Directory);
            let group = (self.ignores.group(root, path, is_dir, &mut verdicts))
                .filter(|_| known.is_none() && !is_sensitive(path, scene));
            let before = old.map(|old| match old.kind {
                Kind::Directory => self.copies.take(path, &old),
                _ => known.unwrap_or(Unread::NoRoom.into()),
            });
            if before.is_some_and(|it| matches!(it.version, Version::Unread { .. })) {
                uncopied.extend(old.map(|old| old.identity()));
            }
            match group {
                Some(_) if is_dir => {}
                Some(dir) => *delta.ignored.entry(dir.to_owned()).or_default() += 1,
                None => listed.push((path, before, now)),
            }
        }
        for (path, before, now) in listed {
            let mut after = now.map(|now| self.take(path, now, scene));
            // Removing it in an undo would destroy the only copy.
            let moved = now.is_some_and(|now| {
                let was_here = changed[path].is_some_and(|old| old.identity() == now.identity());
                !was_here && uncopied.contains(&now.identity())
            });
            if moved && after.is_some_and(|it| it.version.digest().is_some()) {
                after = Some(Unread::Moved.into());
                self.files.insert(path.clone(), Unread::Moved.into());
            }
            delta.listed.insert(path.clone(), [before, after]);
        }
        self.facts = Arc::clone(scene.facts);
        let governed: BTreeSet<_> = changed.keys().filter_map(|it| governed_by(it)).collect();
        governed.into_iter().for_each(|dir| self.sweep(dir, None, scene));
        delta
    }

    fn root_of(&self, path: &Path) -> Option<&Path> {
        self.roots.iter().map(PathBuf::as_path).find(|root| path.starts_with(root))
    }

    fn is_gits(&self, path: &Path) -> bool {
        git::in_dot_git(path) || self.facts.git_dir_of(path).is_some()
    }

    fn take(&mut self, path: &Path, stat: &Stat, scene: Scene) -> Entry {
        if stat.kind == Kind::Directory {
            return self.copies.take(path, stat);
        }
        let entry = if scene.facts.routes.tangled.is_some() {
            self.put_off.insert(path.to_owned());
            Unread::Tangled.into()
        } else if scene.facts.conceals(path, Some(stat.id)) {
            Unread::Secret.into()
        } else {
            self.copies.take(path, stat)
        };
        self.files.insert(path.to_owned(), entry);
        entry
    }

    /// Loads the ignore rules at and beneath `top`, and reads the files there that are not known.
    fn sweep(&mut self, top: &Path, outer: Option<Checkout>, scene: Scene) {
        let Some(root) = self.root_of(top).map(Path::to_owned) else { return };
        let Scene { index, global, .. } = scene;
        let (mut wanted, mut verdicts) = (Vec::new(), Verdicts::new());
        let (mut checkouts, mut any_ignored) = (Vec::from_iter(outer), false);
        self.ignores.forget(top);
        for (path, stat) in index.within(top) {
            let is_dir = stat.kind == Kind::Directory;
            if self.is_gits(path) || self.files.contains_key(path) {
                continue;
            }
            if self.ignores.group(&root, path, is_dir, &mut verdicts).is_some() {
                any_ignored = true;
                wanted.extend((!is_dir && is_sensitive(path, scene)).then_some((path, stat)));
            } else if !is_dir {
                wanted.push((path, stat));
            } else if [".git", ".gitignore"].iter().any(|it| index.get(&path.join(it)).is_some()) {
                let checkout = Checkout::at(path);
                self.ignores.load(path, checkout.as_ref(), || global.excludes(path));
                checkouts.extend(checkout);
            }
        }
        // No pattern ignores a file that git tracks.
        let tracked: Vec<_> =
            checkouts.iter().filter(|_| any_ignored).flat_map(Tracked::all).collect();
        let tracked = tracked.iter().filter(|path| path.starts_with(top));
        wanted.extend(tracked.filter_map(|path| Some((path.as_path(), index.get(path)?))));
        // When room runs out, it has gone to many sources and not to a few data files.
        wanted.sort_by_key(|(_, stat)| stat.size.max(1).ilog2());
        for (path, stat) in wanted {
            if self.files.contains_key(path) {
                continue;
            }
            if self.copies.has_room_for(stat) || stat.size > super::MAX_KEPT {
                self.take(path, stat, scene);
            } else {
                self.files.insert(path.to_owned(), Unread::NoRoom.into());
            }
        }
    }
}

/// Whether it is listed even when it is ignored.
fn is_sensitive(path: &Path, Scene { index, facts, .. }: Scene) -> bool {
    let named = |stat: &Stat| facts::by_name(index, path, stat.kind).is_some();
    index.notable.contains(path)
        && (facts.conceals(path, None) || index.get(path).is_some_and(named))
        || facts.protected.contains_key(path)
}

impl super::State {
    /// Brings the baseline up to the index, and tells each running command what changed.
    pub(super) fn track(&mut self, home: &Path) -> Delta {
        let changed = mem::take(self.index.untracked.get_or_insert_default());
        if changed.is_empty() {
            return Delta::default();
        }
        self.spares.iter_mut().for_each(|spares| spares.hear_of(changed.keys()));
        // A failure is met again, and reported, by the next command.
        let _ = self.learn(home);
        let scene = Scene { index: &self.index, facts: &self.facts, global: &self.global };
        let delta = self.baseline.advance(&changed, scene);
        for post in self.posts.values_mut() {
            post.delta.extend(&delta, |path| post.sentry.reach.writes(path));
        }
        delta
    }

    /// Makes sure that there is a "before" for everything beneath these roots.
    pub(super) fn cover<'a>(&mut self, roots: impl Iterator<Item = &'a PathBuf>, home: &Path) {
        self.track(home);
        let scene = Scene { index: &self.index, facts: &self.facts, global: &self.global };
        roots.for_each(|root| self.baseline.cover(root, home, scene));
    }
}
