//! Stops a command before it fills a disk that the person's own programs need too.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use vouchsafe_common::disk::{self, Space};
use vouchsafe_sandbox::{Access, Tier};

use crate::running::limit::Limit;
use crate::state::Broker;
use crate::workspace::Exposure;

/// Bytes a second. No disk fills faster, so this says how long the next look can wait.
const FASTEST: f64 = 4e9;
const SOONEST: Duration = Duration::from_millis(2);
const LATEST: Duration = Duration::from_secs(10);

pub(crate) struct Disks {
    all: Vec<Disk>,
    next_look: Instant,
}

struct Disk {
    path: PathBuf,
    handle: OwnedFd,
    /// The highest that the floor has been since the command started.
    floor: u64,
}

impl Broker {
    /// Where a command's writes take room: its reach, its home and the files kept for undo, and
    /// with no namespaces its temporary files.
    pub(crate) fn places_to_fill<'a>(
        &'a self,
        exposure: &'a Exposure,
        tier: Tier,
    ) -> impl Iterator<Item = &'a Path> {
        let writable = exposure.roots.iter().filter(|root| root.access == Access::ReadWrite);
        let temporary = (tier == Tier::Landlock).then_some(Path::new("/tmp"));
        writable.map(|root| root.path.as_path()).chain([&*self.dirs.state]).chain(temporary)
    }
}

impl Disks {
    pub fn beneath<'a>(places: impl Iterator<Item = &'a Path>) -> Self {
        let open = |path: &Path| {
            Some(Disk {
                path: path.to_owned(),
                handle: disk::open(path, OFlags::PATH).ok()?,
                floor: 0,
            })
        };
        let mut disks = Self { all: places.filter_map(open).collect(), next_look: Instant::now() };
        disks.look_if_due();
        disks
    }

    pub fn until_next_look(&self) -> Duration {
        self.next_look.saturating_duration_since(Instant::now())
    }

    /// Says why the command must stop, if it must.
    pub fn look_if_due(&mut self) -> Option<Limit> {
        if !self.until_next_look().is_zero() {
            return None;
        }
        let mut pause = LATEST;
        for disk in &mut self.all {
            let Ok(space) = Space::of(&disk.handle) else { continue };
            disk.floor = disk.floor.max(space.floor());
            let Some(room) = space.free.checked_sub(disk.floor) else {
                return Some(Limit::Disk { place: disk.path.clone(), free: space.free });
            };
            pause = pause.min(Duration::from_secs_f64(room as f64 / FASTEST));
        }
        self.next_look = Instant::now() + pause.max(SOONEST);
        None
    }
}
