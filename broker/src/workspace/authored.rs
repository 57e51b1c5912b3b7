//! Remembers which versions of files that look secret are the agent's own work.
//!
//! A tracked `.npmrc` that it has edited, or a `secrets.json` that a build has made, holds nothing
//! that it has not seen. Masking that would only break the next command.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Identity, Stamp, Stat};
use vouchsafe_policy::{Likeness, is_secret};

use super::notable::is_near_the_top;
use super::suspects::{file_spells_out_a_credential, is_suspect, likeness};

/// Past this many the oldest are forgotten, and so masked.
const MAX_VERSIONS: usize = 2_000;

pub struct Authored {
    store: PathBuf,
    loaded: Option<Stat>,
    versions: Vec<(Identity, Stamp)>,
    /// Those that this launch has added.
    own: HashSet<(Identity, Stamp)>,
}

/// Only such a file is worth remembering. `root` is the one that it lies in.
pub fn may_be_masked(path: &Path, file: &Stat, root: &Path) -> bool {
    let goes_by_content = match likeness(path) {
        Some(Likeness::Data) => path.parent().is_some_and(|dir| is_near_the_top(dir, root)),
        other => other == Some(Likeness::Code),
    };
    is_secret(path)
        || is_suspect(path)
        || goes_by_content && file_spells_out_a_credential(path, file)
}

impl Authored {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            store: state_dir.join("authored.json"),
            loaded: None,
            versions: Vec::new(),
            own: HashSet::new(),
        }
    }

    /// Takes in what any session has recorded. Says whether there was anything new.
    pub fn reload(&mut self) -> bool {
        let now = disk::stat(&self.store);
        if std::mem::replace(&mut self.loaded, now) == now {
            return false;
        }
        // What cannot be read counts as the person's.
        let bytes = disk::read(&self.store, 16 << 20).unwrap_or_default();
        self.versions = serde_json::from_slice(&bytes).unwrap_or_default();
        true
    }

    pub fn has(&self, file: &Stat) -> bool {
        self.versions.contains(&(file.identity(), file.stamp()))
    }

    pub fn has_from_this_launch(&self, file: &Stat) -> bool {
        self.own.contains(&(file.identity(), file.stamp()))
    }

    pub fn add(&mut self, files: &[Stat]) -> io::Result<()> {
        if files.is_empty() {
            return Ok(());
        }
        let dir = self.store.with_file_name("");
        let _lock = disk::lock(&dir)?;
        self.reload();
        let added = files.iter().map(|file| (file.identity(), file.stamp()));
        self.own.extend(added.clone());
        self.versions.extend(added);
        self.versions.drain(..self.versions.len().saturating_sub(MAX_VERSIONS));
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(&serde_json::to_vec(&self.versions)?)?;
        Ok(draft.persist(&self.store).map(drop)?)
    }
}
