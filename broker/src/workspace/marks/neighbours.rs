//! The other workspaces that can write where this one reads, as one in a parent or child directory
//! can. Each keeps its own marks, and takes over those of its neighbours.
//!
//! A workspace lists itself `at` each place that it can write, and `beneath` each directory above
//! that. So finding them takes a few lookups, however many workspaces the machine has had.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::AbsPath;

use super::{Marked, Marks};
use crate::dirs::workspace_id;

/// In the state directory.
const REGISTER: &str = "writers";
/// In that. It grows by a byte with each new listing.
const VERSION: &str = "version";

#[derive(Default)]
pub(super) struct Neighbours {
    /// Where this workspace reads. None is within an earlier one.
    places: Vec<AbsPath>,
    /// Where it is known to be listed.
    listed: Vec<AbsPath>,
    /// The version of the register, and the number of places, that `found` is for.
    looked: Option<(u64, usize)>,
    found: BTreeMap<String, Neighbour>,
}

struct Neighbour {
    marks: Marks,
    /// The version of its table whose marks have been taken over.
    adopted: Option<Stat>,
}

fn add(places: &mut Vec<AbsPath>, place: &AbsPath) {
    if !places.iter().any(|it| it.contains(place)) {
        places.push(place.clone());
    }
}

fn above(place: &AbsPath) -> impl Iterator<Item = AbsPath> {
    place.ancestors().filter_map(|dir| AbsPath::new(dir).ok())
}

impl Marks {
    fn entry(&self, relation: &str, place: &AbsPath) -> PathBuf {
        self.state.join(REGISTER).join(format!("{}.{relation}", workspace_id(place)))
    }

    /// Call this with the session's reach.
    pub(crate) fn read_in<'a>(&self, places: impl Iterator<Item = &'a AbsPath>) {
        let mut neighbours = lock(&self.neighbours);
        places.for_each(|place| add(&mut neighbours.places, place));
    }

    /// Call this before anything in these places can come to be marked.
    pub(super) fn list_as_writer<'a>(
        &self,
        places: impl Iterator<Item = &'a AbsPath>,
    ) -> io::Result<()> {
        let mut neighbours = lock(&self.neighbours);
        for place in places {
            add(&mut neighbours.places, place);
            if neighbours.listed.iter().any(|it| it.contains(place)) {
                continue;
            }
            let at = self.entry("at", place);
            if !at.join(&self.id).exists() {
                // That one goes last, since it stands for all of them.
                for dir in above(place).skip(1).map(|it| self.entry("beneath", &it)).chain([at]) {
                    disk::make_private(&dir)?;
                    File::create(dir.join(&self.id))?;
                }
                let version = self.state.join(REGISTER).join(VERSION);
                File::options().create(true).append(true).open(version)?.write_all(b".")?;
            }
            neighbours.listed.push(place.clone());
        }
        Ok(())
    }

    fn find_neighbours(&self, neighbours: &mut Neighbours) -> io::Result<()> {
        let version =
            fs::metadata(self.state.join(REGISTER).join(VERSION)).map_or(0, |it| it.len());
        let now = Some((version, neighbours.places.len()));
        if neighbours.looked == now {
            return Ok(());
        }
        let mut entries = BTreeSet::new();
        for place in &neighbours.places {
            entries.extend(above(place).map(|it| self.entry("at", &it)));
            entries.insert(self.entry("beneath", place));
        }
        for entry in entries {
            let listing = match fs::read_dir(entry) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                listing => listing?,
            };
            for writer in listing {
                let id = writer?.file_name().to_string_lossy().into_owned();
                let marks = Self::of(&self.state, &id);
                // There may be a new place, for which its marks have not been taken over.
                neighbours.found.insert(id, Neighbour { marks, adopted: None });
            }
        }
        neighbours.found.remove(&self.id);
        neighbours.looked = now;
        Ok(())
    }

    /// Takes over the marks that neighbours have listed where this workspace reads, and those that
    /// they would find on these `paths`.
    pub(super) fn adopt(&self, paths: &[&AbsPath]) -> io::Result<()> {
        let mut neighbours = lock(&self.neighbours);
        paths.iter().for_each(|path| add(&mut neighbours.places, path));
        self.find_neighbours(&mut neighbours)?;
        let Neighbours { places, found, .. } = &mut *neighbours;
        for Neighbour { marks, adopted } in found.values_mut() {
            let version = disk::stat(&marks.table_file());
            let known = marks.known()?;
            // Its own messages, and not those that it has from its other neighbours.
            let is_wanted = |path: &&AbsPath| {
                path.starts_with(&marks.dir) || places.iter().any(|it| it.contains(path))
            };
            let listed = known.table.files.keys().filter(|_| version != *adopted).filter(is_wanted);
            let theirs = marks.own_among(listed.chain(paths.iter().copied()))?;
            self.take_over(marks, &theirs)?;
            *adopted = version;
        }
        Ok(())
    }

    fn take_over(&self, neighbour: &Self, theirs: &[Marked]) -> io::Result<()> {
        let own = self.known()?;
        let is_new = |Marked { path, stat, .. }: &&Marked| {
            own.mark_of(path, stat).is_none() && own.table.cleared.get(path) != Some(&stat.changed)
        };
        let known = neighbour.known()?;
        let new: Vec<_> = theirs.iter().filter(is_new).collect();
        if new.is_empty() {
            return Ok(());
        }
        self.update(|_, table| {
            for Marked { path, cause, stat, .. } in new {
                match known.mark_of(path, stat) {
                    Some(mark) => table.put(path.clone(), mark.clone()),
                    // One of its commands is writing the file again.
                    None => table.add(path.clone(), stat, *cause),
                }
            }
        })
    }

    pub(super) fn for_each_neighbour(
        &self,
        mut work: impl FnMut(&Self) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut neighbours = lock(&self.neighbours);
        self.find_neighbours(&mut neighbours)?;
        neighbours.found.values().try_for_each(|it| work(&it.marks))
    }

    /// A person has seen these files, which holds wherever they launch.
    pub(super) fn tell_neighbours_of_trust(&self, files: &[(AbsPath, Stat)]) -> io::Result<()> {
        self.for_each_neighbour(|marks| {
            let known = marks.known()?;
            let mut theirs = files.to_vec();
            theirs.retain(|(path, _)| known.table.files.contains_key(path));
            if theirs.is_empty() { Ok(()) } else { marks.update(|_, table| table.trust(&theirs)) }
        })
    }
}
