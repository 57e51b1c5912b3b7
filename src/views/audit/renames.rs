//! The names that files had before.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::workspace::{Aftermath, Changed};

use super::Found;
use crate::history::part;
use crate::views::Stored;

pub struct Rename {
    pub from: PathBuf,
    pub to: PathBuf,
    /// It had been made by then.
    pub time: Timestamp,
}

/// Those of the files at or beneath a path, each with when it was last theirs. The latest of the
/// `renames` comes first.
pub fn earlier_names(path: &Path, renames: &[Rename]) -> BTreeMap<PathBuf, Timestamp> {
    let mut names = BTreeMap::new();
    for Rename { from, to, time } in renames {
        if (to.starts_with(path) || names.contains_key(to)) && !from.starts_with(path) {
            names.entry(from.clone()).or_insert(*time);
        }
    }
    names
}

/// The renames that sessions made.
#[derive(Default)]
pub struct Renames {
    all: Vec<Rename>,
    /// What [`earlier_names`] gave for each path.
    names: HashMap<PathBuf, BTreeMap<PathBuf, Timestamp>>,
}

impl Renames {
    pub fn of(sessions: &[Found]) -> Result<Self, JournalError> {
        let mut all = Vec::new();
        for Found { store, id, .. } in sessions {
            for (entry, line) in Stored::read_parts(store, id, |_, it| it == part::CHANGES)?.lines()
            {
                let Some(account) = line.json(part::CHANGES) else { continue };
                let rename = |(from, to): (&Path, &Path)| Rename {
                    from: from.into(),
                    to: to.into(),
                    time: entry.time,
                };
                all.extend(renames_in(&account).into_iter().map(rename));
            }
        }
        all.sort_by_key(|it| std::cmp::Reverse(it.time));
        Ok(Self { all, names: HashMap::new() })
    }

    /// Those that the files at or beneath a path have had since a time.
    pub fn earlier_names(
        &mut self,
        path: &Path,
        since: Timestamp,
    ) -> impl Iterator<Item = &PathBuf> {
        let names =
            self.names.entry(path.to_owned()).or_insert_with(|| earlier_names(path, &self.all));
        names.iter().filter(move |(_, until)| since <= **until).map(|(name, _)| name)
    }
}

/// A file that is removed and written elsewhere as it was has been renamed too, as in an undo.
fn renames_in(account: &Aftermath) -> Vec<(&Path, &Path)> {
    let removed = account.all_changes().filter(|it| it.after.is_none());
    let removed: HashMap<_, _> =
        removed.filter_map(|it| Some((it.before?.digest()?, &*it.path))).collect();
    let source = |changed: &Changed| removed.get(&changed.after?.digest()?).copied();
    let renames = account.all_changes().filter_map(|it| {
        Some((it.from.as_deref().map(Path::new).or_else(|| source(it))?, &*it.path))
    });
    renames.collect()
}
