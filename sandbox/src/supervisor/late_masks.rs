//! Masks the files that come to be secret while the command runs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use rustix::fs::CWD;
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::paths::is_within;

use super::layout::{Born, Layout};
use super::places::Place;
use crate::write_gate::Masking;
use crate::{Tier, mount, stage};

#[derive(Default)]
pub struct LateMasks {
    /// So that a command with none pays nothing for them.
    any: AtomicBool,
    masked: RwLock<Masked>,
}

#[derive(Default)]
struct Masked {
    files: HashSet<Born>,
    directories: Vec<PathBuf>,
}

impl LateMasks {
    pub fn cover(&self, path: &Path, stat: &Stat) -> bool {
        self.any.load(Ordering::SeqCst) && {
            let masked = self.masked.read().unwrap_or_else(PoisonError::into_inner);
            masked.files.contains(&Born::of(stat))
                || masked.directories.iter().any(|it| is_within(path, it))
        }
    }

    fn add(&self, path: &Path) -> io::Result<()> {
        let stat = disk::try_stat(path)?;
        let mut masked = self.masked.write().unwrap_or_else(PoisonError::into_inner);
        masked.files.insert(Born::of(&stat));
        masked.directories.extend(stat.is_dir().then(|| path.to_owned()));
        self.any.store(true, Ordering::SeqCst);
        Ok(())
    }
}

/// The gate calls the result, on a thread of its own.
pub fn masking(layout: &Layout, tier: Tier) -> Masking {
    let late = Arc::clone(&layout.late_masks);
    // With no mounts, a mask is on a name, and stays when the file is replaced.
    let by_name =
        if tier == Tier::Landlock { layout.places.all(Place::Masked) } else { Vec::new() };
    Box::new(move |path| {
        let stat = disk::try_stat(path)?;
        if stat.is_mount || late.cover(path, &stat) {
            return Ok(false);
        }
        late.add(path)?;
        if tier == Tier::Full {
            with_the_right_to_mount(|| {
                let target = mount::locate(CWD, path)?;
                mount::attach(stage::mask_for(&target)?, target)
            })?;
        }
        Ok(!by_name.iter().any(|it| it == path))
    })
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
