//! A session's private directory, and the recovery of those that dead sessions left.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::disk;
use super::git::Shadow;
use super::keeper::Keeper;

pub struct Scratch {
    all: PathBuf,
    prefix: String,
    /// Made on first use. The lock tells other sessions that this one is alive.
    own: Option<(PathBuf, File)>,
    slots: usize,
}

/// Locks a directory of vouchsafe's own until the result is dropped.
pub fn lock(dir: &Path) -> io::Result<File> {
    let file = File::open(dir)?;
    file.lock()?;
    Ok(file)
}

impl Scratch {
    pub fn new(state_dir: &Path, session: &str) -> Self {
        let prefix = session.chars().filter(char::is_ascii_alphanumeric).take(40).collect();
        Self { all: state_dir.join("scratch"), prefix, own: None, slots: 0 }
    }

    /// A new, empty directory.
    pub fn slot(&mut self) -> io::Result<PathBuf> {
        let own = match &self.own {
            Some((own, _)) => own,
            None => {
                disk::make_private(&self.all)?;
                // Recovery must not find the directory before it is locked.
                let _all = lock(&self.all)?;
                let own =
                    tempfile::Builder::new().prefix(&self.prefix).tempdir_in(&self.all)?.keep();
                let held = lock(&own)?;
                &self.own.insert((own, held)).0
            }
        };
        self.slots += 1;
        let slot = own.join(self.slots.to_string());
        disk::make_private(&slot)?;
        Ok(slot)
    }

    /// Finishes the copying back that killed sessions did not get to.
    pub fn recover(&self, keeper: &mut Keeper) {
        let Ok(_all) = lock(&self.all) else { return };
        for session in children(&self.all) {
            let Ok(held) = File::open(&session) else { continue };
            if held.try_lock().is_ok() {
                finish(&session, keeper);
            }
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // A shadow that could not be copied back waits for the next session to try.
        if let Some((own, _held)) = self.own.take()
            && !children(&own).any(|slot| Shadow::is_owed(&slot))
        {
            let _ = disk::remove(&own);
        }
    }
}

fn finish(session: &Path, keeper: &mut Keeper) {
    for slot in children(session) {
        if let Some(mut shadow) = Shadow::abandoned(&slot) {
            shadow.copy_back(keeper);
        }
    }
    if !children(session).any(|slot| Shadow::is_owed(&slot))
        && let Err(error) = disk::remove(session)
    {
        keeper.problem("remove", session, &error);
    }
}

fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
