//! The other names that files have had.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::workspace::{Aftermath, Changed, Opened, birth_of};
use vouchsafe_common::disk::Stat;

use super::Found;
use crate::history::{Record, part};
use crate::views::Stored;

/// For each name, those at the other end of its renames, each with a time by which that was made.
type Edges = BTreeMap<PathBuf, Vec<(PathBuf, Timestamp)>>;

#[derive(Default)]
pub struct Renames {
    backwards: Edges,
    forwards: Edges,
}

/// A file that a record has under some name.
struct Sighting {
    path: PathBuf,
    time: Timestamp,
    /// It has been there since then at least, in nanoseconds. Inodes are used again.
    since: i64,
    /// The call removed or replaced it.
    is_last: bool,
}

impl Renames {
    /// Those that sessions made, and those that show as one inode under two names. `present` has
    /// files as they are now on the sessions' machine.
    pub fn of(sessions: &[Found], present: &[(PathBuf, Stat)]) -> Result<Self, JournalError> {
        let mut renames = Self::default();
        let mut sightings = HashMap::<_, Vec<_>>::new();
        for Found { store, id, machine, .. } in sessions {
            let stored = Stored::read_parts(store, id, |entry, it| {
                it == part::CHANGES
                    || it == part::OPENED && entry.content.contains_key(part::CHANGES)
            })?;
            for (entry, line) in stored.lines() {
                let mut see = |inode: u64, path: &Path, since, is_last| {
                    let sighting =
                        Sighting { path: path.to_owned(), time: entry.time, since, is_last };
                    sightings.entry((machine.as_deref(), inode)).or_default().push(sighting);
                };
                if let Record::Outcome(outcome) = &line.record
                    && let Some((file, id)) = outcome
                        .facts
                        .file
                        .as_ref()
                        .zip(outcome.facts.file_id.as_deref().and_then(birth_of))
                {
                    see(id.inode, file.as_ref(), id.born, false);
                }
                let Some(account) = line.json::<Aftermath>(part::CHANGES) else { continue };
                for Changed { path, before, after, .. } in account.all_changes() {
                    if let Some(stamp) = before.and_then(|it| it.stamp()) {
                        see(stamp.inode, path, stamp.modified, true);
                    }
                    if let Some(stamp) = after.and_then(|it| it.stamp()) {
                        see(stamp.inode, path, i64::MAX, false);
                    }
                }
                let opened = line.json::<Opened>(part::OPENED).unwrap_or_default();
                renames_in(&account)
                    .into_iter()
                    .chain(copies_in(&account, &opened, present))
                    .for_each(|(from, to)| renames.add(from, to, entry.time));
            }
        }
        for (path, stat) in present {
            let now = Sighting {
                path: path.clone(),
                time: Timestamp::MAX,
                since: stat.identity().born,
                is_last: false,
            };
            sightings.entry((None, stat.id.inode)).and_modify(|all| all.push(now));
        }
        for mut all in sightings.into_values() {
            all.sort_by_key(|it| (it.time, !it.is_last));
            for (earlier, later) in all.iter().zip(&all[1..]) {
                if !earlier.is_last
                    && earlier.path != later.path
                    && i128::from(later.since) <= earlier.time.as_nanosecond()
                {
                    renames.add(&earlier.path, &later.path, later.time);
                }
            }
        }
        Ok(renames)
    }

    /// It had been made by `time`.
    pub fn add(&mut self, from: &Path, to: &Path, time: Timestamp) {
        self.backwards.entry(to.to_owned()).or_default().push((from.to_owned(), time));
        self.forwards.entry(from.to_owned()).or_default().push((to.to_owned(), time));
    }

    /// Those that the files at or beneath `paths` have had since a time, and all that they got later.
    pub fn other_names<'a>(
        &self,
        paths: impl Iterator<Item = &'a PathBuf> + Clone,
        since: Timestamp,
    ) -> BTreeSet<PathBuf> {
        let mut names = follow(&self.backwards, paths.clone(), since);
        names.extend(follow(&self.forwards, paths, Timestamp::MIN));
        names
    }
}

fn follow<'a>(
    edges: &Edges,
    paths: impl Iterator<Item = &'a PathBuf>,
    since: Timestamp,
) -> BTreeSet<PathBuf> {
    let beneath = |top: &'a PathBuf| {
        edges.range(top.clone()..).take_while(move |(it, _)| it.starts_with(top))
    };
    let mut pending: Vec<_> = paths.flat_map(beneath).flat_map(|(_, ends)| ends).collect();
    let mut names = BTreeSet::new();
    while let Some((name, time)) = pending.pop() {
        if since <= *time && names.insert(name.clone()) {
            pending.extend(edges.get(name).into_iter().flatten());
        }
    }
    names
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

/// A command that opened one of the `present` files, and left another of just its size, may have copied it.
fn copies_in<'a>(
    account: &'a Aftermath,
    opened: &Opened,
    present: &'a [(PathBuf, Stat)],
) -> Vec<(&'a Path, &'a Path)> {
    let read = present
        .iter()
        .filter(|(path, it)| it.size > 0 && opened.files.contains(&*path.to_string_lossy()));
    let by_size: HashMap<_, _> = read.map(|(path, it)| (it.size, &**path)).collect();
    let copies = account
        .all_changes()
        .filter_map(|it| Some((*by_size.get(&it.after?.stamp()?.size)?, &*it.path)));
    copies.filter(|(from, to)| from != to).collect()
}
