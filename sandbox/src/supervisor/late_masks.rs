//! Masks the files that come to be secret while the command runs, renews their substitutes, and
//! unmasks those that no longer are.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustix::fs::{CWD, MemfdFlags, Mode};
use rustix::mount::UnmountFlags;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::paths::{is_within, through};
use vouchsafe_common::sync::lock;

use super::layout::{Born, Layout, Substitutes};
use super::places::Place;
use crate::plan::Scrutiny;
use crate::write_gate::{Found, Masking, Substitute};
use crate::{Tier, mount, stage};

#[derive(Default)]
pub struct LateMasks {
    /// So that a command with none pays nothing for them.
    any: AtomicBool,
    masked: RwLock<Masked>,
    /// The files that the supervisor has opened for the command to read.
    opened: Mutex<HashSet<Born>>,
}

#[derive(Default)]
struct Masked {
    files: HashSet<Born>,
    directories: Vec<PathBuf>,
    /// The names and the files whose first masks have been taken off.
    lifted_names: HashSet<PathBuf>,
    lifted_files: HashSet<Born>,
}

impl LateMasks {
    pub fn cover(&self, path: &Path, stat: &Stat) -> bool {
        self.ask(|masked| {
            masked.files.contains(&Born::of(stat))
                || masked.directories.iter().any(|it| is_within(path, it))
        })
    }

    pub fn has_lifted_name(&self, path: &Path) -> bool {
        self.ask(|it| it.lifted_names.contains(path))
    }

    pub fn has_lifted_file(&self, file: &Stat) -> bool {
        self.ask(|it| it.lifted_files.contains(&Born::of(file)))
    }

    fn ask(&self, question: impl FnOnce(&Masked) -> bool) -> bool {
        self.any.load(Ordering::SeqCst)
            && question(&self.masked.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn change(&self, change: impl FnOnce(&mut Masked)) {
        change(&mut self.masked.write().unwrap_or_else(PoisonError::into_inner));
        self.any.store(true, Ordering::SeqCst);
    }

    fn lift(&self, path: &Path, stat: &Stat) {
        self.change(|masked| {
            masked.files.remove(&Born::of(stat));
            masked.lifted_names.insert(path.to_owned());
            masked.lifted_files.insert(Born::of(stat));
        });
    }

    /// Call this before asking whether the file is masked, so that no open falls between the two.
    pub fn note_open(&self, file: &Stat) {
        lock(&self.opened).insert(Born::of(file));
    }

    fn add(&self, path: &Path, stat: &Stat) {
        self.change(|masked| {
            masked.files.insert(Born::of(stat));
            masked.directories.extend(stat.is_dir().then(|| path.to_owned()));
        });
    }

    /// The gate goes by what it sees at a masked path when a directory above that is renamed.
    fn add_mount(&self, mount: &OwnedFd) -> io::Result<()> {
        let file = Born::of(&Stat::of(mount)?);
        self.change(|masked| _ = masked.files.insert(file));
        Ok(())
    }
}

/// The gate uses this on a thread of its own.
pub struct Masker {
    tier: Tier,
    late: Arc<LateMasks>,
    substitutes: Arc<Substitutes>,
    /// With no mounts, a mask is on a name, and stays when the file is replaced.
    by_name: Vec<PathBuf>,
    /// Otherwise git would note the real file's size and times beside the substitute's id, and the
    /// person's own git would then take their changed file for unchanged.
    can_describe: bool,
    makes_every_open: bool,
}

impl Masker {
    pub fn new(layout: &Layout, tier: Tier, scrutiny: Scrutiny) -> Self {
        let has_mounts = tier == Tier::Full;
        Self {
            tier,
            late: Arc::clone(&layout.late_masks),
            substitutes: Arc::clone(&layout.substitutes),
            by_name: if has_mounts { Vec::new() } else { layout.places.all(Place::Masked) },
            can_describe: has_mounts || scrutiny == Scrutiny::Close,
            makes_every_open: !has_mounts || scrutiny == Scrutiny::Close,
        }
    }

    fn covers(&self, path: &Path, file: &Stat) -> bool {
        match self.tier {
            Tier::Full => file.is_mount,
            _ => self.is_masked_by_name(path) || self.late.cover(path, file),
        }
    }

    fn is_masked_by_name(&self, path: &Path) -> bool {
        self.by_name.iter().any(|it| it == path) && !self.late.has_lifted_name(path)
    }
}

impl Masking for Masker {
    fn mask(&self, path: &Path) -> io::Result<bool> {
        let stat = disk::try_stat(path)?;
        if stat.is_mount || self.late.cover(path, &stat) {
            return Ok(false);
        }
        self.late.add(path, &stat);
        if self.tier == Tier::Full {
            with_the_right_to_mount(|| {
                let target = mount::locate(CWD, path)?;
                let mask = stage::mask_for(&target)?;
                self.late.add_mount(&mask)?;
                mount::attach(mask, target)
            })?;
        }
        Ok(!self.is_masked_by_name(path))
    }

    fn unmask(&self, path: &Path) -> io::Result<()> {
        // Each substitute lies on top of the one before.
        while self.tier == Tier::Full && disk::try_stat(path)?.is_mount {
            with_the_right_to_mount(|| {
                let mask = mount::locate(CWD, path)?;
                Ok(rustix::mount::unmount(through(&mask), UnmountFlags::DETACH)?)
            })?;
        }
        self.late.lift(path, &disk::try_stat(path)?);
        Ok(())
    }

    fn is_unread(&self, file: &Stat) -> bool {
        self.makes_every_open && !lock(&self.late.opened).contains(&Born::of(file))
    }

    fn is_masked(&self, path: &Path) -> bool {
        disk::stat(path).is_some_and(|stat| self.covers(path, &stat))
    }

    fn substitute(
        &self,
        path: &Path,
        Substitute { bytes, mode, .. }: &Substitute,
    ) -> io::Result<bool> {
        let target = Found::of(mount::locate(CWD, path)?)?;
        if !self.covers(path, &target.stat) || !self.can_describe {
            return Ok(false);
        }
        let fill = |file: OwnedFd| {
            let mut file = File::from(file);
            file.write_all(bytes)?;
            rustix::fs::fchmod(&file, Mode::from_raw_mode(*mode))?;
            io::Result::Ok(OwnedFd::from(file))
        };
        match self.tier {
            Tier::Full => with_the_right_to_mount(|| {
                let file = stage::file_to_mount(|it| fill(it).map(drop))?;
                self.late.add_mount(&file)?;
                mount::attach(file, &target.handle)
            })?,
            _ => {
                let file = fill(rustix::fs::memfd_create("substitute", MemfdFlags::CLOEXEC)?)?;
                self.substitutes.insert(path, file);
            }
        }
        Ok(true)
    }
}

/// Capabilities belong to a thread, so those that make the command's calls never have this one.
fn with_the_right_to_mount(work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let usual = capabilities(None)?;
    let effective = usual.effective | CapabilitySet::SYS_ADMIN;
    set_capabilities(None, CapabilitySets { effective, ..usual })?;
    let done = work();
    set_capabilities(None, usual)?;
    done
}
