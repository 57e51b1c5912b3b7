//! Whether git's objects hold a path that a rule keeps from commands.
//!
//! `git show HEAD:path` reads no file of that name, and packed objects cannot be masked one by
//! one. So where any commit has such a path, all of that repository's objects are withheld.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::{Objects, PathSearch};

use crate::workspace::PathRules;

/// A history that takes longer to search is taken to hold one.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Histories {
    /// By the digest of the checkout and the rules.
    searches: HashMap<Hash, Search>,
    /// The directories that were withheld from the latest command.
    pub withheld: Vec<PathBuf>,
}

#[derive(Default)]
struct Search {
    progress: PathSearch,
    /// When each directory of loose objects had last changed, as of its latest listing.
    listed: HashMap<PathBuf, i64>,
    has_found: bool,
}

impl Histories {
    pub fn holds_a_hidden_path(
        &mut self,
        checkout: &Checkout,
        rules: &PathRules,
        state_dir: &Path,
    ) -> bool {
        let texts: Vec<_> = rules.hidden.iter().map(ToString::to_string).collect();
        let subject =
            Hash::of(format!("{:?} {:?} {texts:?}", checkout.top, checkout.common).as_bytes());
        let search = self.searches.entry(subject).or_default();
        if !search.has_found {
            let verdicts = state_dir.join("histories").join(format!("{subject:.32}"));
            // The reader of packs is not written for hostile ones.
            let look = std::panic::AssertUnwindSafe(|| search.look(checkout, rules, &verdicts));
            search.has_found = std::panic::catch_unwind(look).ok().flatten().unwrap_or(true);
        }
        search.has_found
    }
}

impl Search {
    /// `None` if that is unknown. What the packs hold is remembered in the file `verdicts`.
    fn look(&mut self, checkout: &Checkout, rules: &PathRules, verdicts: &Path) -> Option<bool> {
        let dir = checkout.common.join("objects");
        let packs = disk::list(&dir.join("pack")).unwrap_or_default();
        let mut packs: Vec<_> = packs.into_iter().map(|(name, stat)| (name, stat.size)).collect();
        packs.sort();
        let packs = Hash::of(format!("{packs:?}").as_bytes());
        let known = fs::read_to_string(verdicts).unwrap_or_default();
        let known = known.strip_prefix(&format!("{packs} ")).and_then(|it| it.parse::<bool>().ok());
        let loose = self.new_loose_objects(&dir)?;
        if known == Some(true) || known == Some(false) && loose.is_empty() {
            return known;
        }
        let objects = Objects::open(&checkout.common).ok()?;
        let deadline = Instant::now() + PATIENCE;
        let is_hidden = |path: &Path| rules.hides(&checkout.top.join(path));
        let may_hide = |dir: &Path| rules.may_hide_beneath(&checkout.top.join(dir));
        let among = known.map(|_| &loose[..]);
        let found = objects.find_path(among, &mut self.progress, [&is_hidden, &may_hide], deadline);
        // A loose commit may be pruned while the packs stay, so only a full search that found none counts.
        if known.is_none() && found != Some(true) && disk::make_private(verdicts.parent()?).is_ok()
        {
            let _ = fs::write(verdicts, format!("{packs} {}", found.is_none()));
        }
        found
    }

    fn new_loose_objects(&mut self, objects: &Path) -> Option<Vec<String>> {
        let mut ids = Vec::new();
        for (fan, stat) in disk::list(objects).ok()? {
            let dir = objects.join(&fan);
            if fan.len() == 2 && self.listed.insert(dir.clone(), stat.changed) != Some(stat.changed)
            {
                let id = |name: &std::ffi::OsStr| format!("{}{}", fan.display(), name.display());
                disk::names(&disk::open_dir(&dir).ok()?, |name, _, _| ids.push(id(name))).ok()?;
            }
        }
        Some(ids)
    }
}
