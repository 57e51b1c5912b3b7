//! What the supervisor knows of the file system that a command sees.

use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustix::fs::OFlags;
use vouchsafe_common::disk::{self, FileId, Stat};
use vouchsafe_common::sync::lock;

use super::late_masks::LateMasks;
use super::places::{Place, Places};
use crate::plan::{Access, Mount, MountKind};

#[derive(Default)]
pub struct Layout {
    pub places: Places,
    /// What is seen at the masked paths. It stays masked under any name that it is given.
    masked: HashSet<Born>,
    pub late_masks: Arc<LateMasks>,
    pub substitutes: Arc<Substitutes>,
    /// The standard streams, wherever they are, and whether each was opened for writing.
    pub streams: HashMap<FileId, bool>,
    /// Absolute paths that stand for others.
    pub redirects: Vec<(PathBuf, PathBuf)>,
    /// Some of those are the plan's recorded places.
    pub redirects_places: bool,
}

/// What is read in place of some masked files, by their paths, where no mount does that.
#[derive(Default)]
pub struct Substitutes(Mutex<HashMap<PathBuf, Arc<OwnedFd>>>);

impl Substitutes {
    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    pub fn get(&self, path: &Path) -> Option<Arc<OwnedFd>> {
        lock(&self.0).get(path).cloned()
    }

    pub fn insert(&self, path: &Path, file: OwnedFd) {
        lock(&self.0).insert(path.to_owned(), Arc::new(file));
    }
}

/// A file with its time of birth, since the inode of one that the person replaces is soon another's.
#[derive(PartialEq, Eq, Hash)]
pub struct Born(FileId, i64);

impl Born {
    pub fn of(file: &Stat) -> Self {
        Self(file.id, file.identity().born)
    }
}

impl Layout {
    /// The layout of the `full` tier, where each mount is at its own path.
    pub fn of_view(mounts: &[Mount]) -> Self {
        let mut layout = Self::default();
        layout.places.set("/dev/pts".as_ref(), Place::Device);
        layout.places.set("/tmp".as_ref(), Place::Private);
        layout.places.set("/dev/shm".as_ref(), Place::Private);
        mounts.iter().for_each(|mount| layout.add(&mount.at, &mount.kind));
        layout
    }

    /// Add parents first.
    pub fn add(&mut self, at: &Path, kind: &MountKind) {
        let places = &mut self.places;
        match kind {
            MountKind::Host { access: Access::ReadWrite, .. } => places.set(at, Place::Gated),
            MountKind::Private { access: Access::ReadWrite, .. } => places.set(at, Place::Private),
            MountKind::Host { .. } | MountKind::Private { .. } => places.set(at, Place::ReadOnly),
            MountKind::Mask | MountKind::Substitute(_) => places.set_unpinned(at, Place::Masked),
            MountKind::FixedMask => places.set(at, Place::Masked),
            MountKind::Freeze if places.at(at) > Place::Device => places.set(at, Place::ReadOnly),
            MountKind::Freeze => places.pin(at),
            MountKind::Link { .. } => {}
        }
    }

    /// Call this once the process sees what the command will.
    pub fn note_files(&mut self, streams: &[OwnedFd]) {
        for path in self.places.all(Place::Masked) {
            let Some(stat) = disk::stat(&path) else { continue };
            self.masked.insert(Born::of(&stat));
            // What lies in a masked directory is known only by its path.
            if stat.is_dir() {
                self.places.pin(&path);
            }
        }
        for stream in streams {
            if let (Ok(stat), Ok(flags)) = (Stat::of(stream), rustix::fs::fcntl_getfl(stream)) {
                let writes = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
                *self.streams.entry(stat.id).or_default() |= writes;
            }
        }
    }

    /// The place of a file that exists.
    pub fn place(&self, path: &Path, stat: &Stat) -> Place {
        let unlinked = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
        if self.is_masked(path, stat)
            || unlinked.is_some_and(|path| self.place_of_name(path.as_ref()) == Place::Masked)
        {
            return Place::Masked;
        }
        self.place_of_name(path)
    }

    /// The same for a file that may not exist.
    pub fn place_of_name(&self, path: &Path) -> Place {
        match self.places.at(path) {
            Place::Masked if self.late_masks.has_lifted_name(path) => {
                self.places.at(path.parent().unwrap_or(path))
            }
            place => place,
        }
    }

    pub fn is_masked(&self, path: &Path, stat: &Stat) -> bool {
        self.masked.contains(&Born::of(stat)) && !self.late_masks.has_lifted_file(stat)
            || self.late_masks.cover(path, stat)
    }
}

/// Pipes and files in memory have no place, and can be reached only by a descriptor.
pub fn is_placeless(path: &Path, stat: &Stat) -> bool {
    path.is_relative()
        || stat.links == 0 && path.as_os_str().as_encoded_bytes().starts_with(b"/memfd:")
}
