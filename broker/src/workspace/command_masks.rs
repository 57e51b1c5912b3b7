//! The masks of one running command: those that are in place, and the changes to them that its gate
//! has yet to be told of.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Identity, Stamp, Stat};
use vouchsafe_common::paths::moved;
use vouchsafe_sandbox::write_gate::{Substitute, Substituted, Wanted};

/// A path has one for each file that has been masked there, and a file one for each path that it has had.
struct Mask {
    path: PathBuf,
    file: Option<Identity>,
    is_from_the_start: bool,
    /// The command reads the version that git has.
    is_substituted: bool,
}

/// The version that the gate was last given for a file, and the file as it was then.
#[derive(PartialEq)]
struct Offer {
    blob: String,
    file: Option<(Identity, Stamp)>,
}

impl Offer {
    fn new(path: &Path, blob: &str) -> Self {
        Self { blob: blob.to_owned(), file: disk::stat(path).map(|it| (it.identity(), it.stamp())) }
    }
}

pub(super) struct CommandMasks {
    in_place: Vec<Mask>,
    /// The versions of files that have been found secret since it started. One that is renamed before
    /// its gate gets to it must be found again.
    judged: HashSet<(PathBuf, Identity, Stamp)>,
    offers: HashMap<PathBuf, Offer>,
    /// The latest wish for a path takes the place of any before it.
    untold: BTreeMap<PathBuf, Wanted>,
}

impl CommandMasks {
    pub fn new(masked: &[PathBuf], substituted: &[Substituted]) -> Self {
        let offer = |it: &Substituted| (it.path.clone(), Offer::new(&it.path, &it.blob));
        let offers: HashMap<_, _> = substituted.iter().map(offer).collect();
        let mask = |path: &PathBuf| Mask {
            path: path.clone(),
            file: identity_at(path),
            is_from_the_start: true,
            is_substituted: offers.contains_key(path),
        };
        let in_place = masked.iter().map(mask).collect();
        Self { in_place, judged: HashSet::new(), offers, untold: BTreeMap::new() }
    }

    pub fn paths(&self) -> BTreeSet<PathBuf> {
        self.in_place.iter().map(|it| it.path.clone()).collect()
    }

    pub fn substituted(&self) -> BTreeSet<PathBuf> {
        self.in_place.iter().filter(|it| it.is_substituted).map(|it| it.path.clone()).collect()
    }

    pub fn files(&self) -> HashSet<Identity> {
        self.in_place.iter().filter_map(|it| it.file).collect()
    }

    /// After its directory has been renamed, a masked file has another path.
    pub fn cover_file(&self, file: &Stat) -> bool {
        self.in_place.iter().any(|it| it.file == Some(file.identity()))
    }

    pub fn cover_path(&self, path: &Path) -> bool {
        self.in_place.iter().any(|it| it.path == path)
    }

    pub fn have_always_covered(&self, path: &Path) -> bool {
        self.in_place.iter().any(|it| it.is_from_the_start && path.starts_with(&it.path))
    }

    /// Says whether this is the first time that the question comes up for a version of a file.
    pub fn meet(&mut self, path: &Path, file: &Stat) -> bool {
        self.judged.insert((path.to_owned(), file.identity(), file.stamp()))
    }

    pub fn want(&mut self, path: PathBuf, wanted: Wanted) {
        self.offers.remove(&path);
        self.untold.insert(path, wanted);
    }

    /// The paths that are masked or about to be, and are to stay so.
    pub fn lasting(&self) -> BTreeSet<PathBuf> {
        let mut paths = self.paths();
        for (path, wanted) in &self.untold {
            match wanted {
                Wanted::Masked(_) | Wanted::Substituted(_) => paths.insert(path.clone()),
                Wanted::Open(_) | Wanted::WithoutCredentials => paths.remove(path),
            };
        }
        paths
    }

    /// Has the command read this blob at one of the [lasting](Self::lasting) paths, unless its gate has
    /// it already. `make` is told whether the file itself has changed since the last offer.
    pub fn offer(
        &mut self,
        path: &Path,
        blob: &str,
        make: impl FnOnce(bool) -> Option<Substitute>,
    ) {
        let offer = Offer::new(path, blob);
        let earlier = self.offers.get(path);
        if earlier == Some(&offer) {
            return;
        }
        let untold = self.untold.get(path);
        let is_edited = earlier.is_none_or(|it| it.file != offer.file)
            || matches!(untold, Some(Wanted::Masked(Some(it)) | Wanted::Substituted(it)) if it.is_edited);
        let wanted = match untold {
            Some(Wanted::Masked(_)) => Some(Wanted::Masked(make(is_edited))),
            _ => make(is_edited).map(Wanted::Substituted),
        };
        self.offers.insert(path.to_owned(), offer);
        self.untold.extend(wanted.map(|it| (path.to_owned(), it)));
    }

    pub fn take_untold(&mut self) -> BTreeMap<PathBuf, Wanted> {
        std::mem::take(&mut self.untold)
    }

    pub fn note_masked(&mut self, path: &Path, is_substituted: bool) {
        self.in_place.push(Mask {
            path: path.to_owned(),
            file: identity_at(path),
            is_from_the_start: false,
            is_substituted,
        });
    }

    pub fn note_substituted(&mut self, path: &Path) {
        let masks = self.in_place.iter_mut().filter(|it| it.path == path);
        masks.for_each(|it| it.is_substituted = true);
    }

    pub fn note_opened(&mut self, path: &Path) {
        let file = identity_at(path);
        self.in_place.retain(|it| it.path != path && it.file != file);
        self.judged.retain(|(judged, ..)| judged != path);
        self.offers.remove(path);
    }

    /// Call this before a directory is renamed. Gives the new path of each masked file in it.
    pub fn follow_move(&mut self, from: &Path, to: &Path) -> Vec<(PathBuf, Identity)> {
        let arriving = self.in_place.iter().filter_map(|mask| {
            // What was at the new path before was not masked.
            Some(Mask { path: moved(&mask.path, from, to)?, is_from_the_start: false, ..*mask })
        });
        let arriving: Vec<_> = arriving.collect();
        let files = arriving.iter().filter_map(|it| Some((it.path.clone(), it.file?))).collect();
        self.in_place.extend(arriving);
        files
    }
}

fn identity_at(path: &Path) -> Option<Identity> {
    disk::stat(path).map(|it| it.identity())
}
