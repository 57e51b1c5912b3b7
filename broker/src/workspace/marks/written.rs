//! What a confined command has written, as its gate's ledger says.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{Stat, file_clock};
use vouchsafe_common::frames::words;
use vouchsafe_sandbox::write_gate::ledger::Reader;

use crate::workspace::stored_text::StoredObjects;

/// A ledger this old may have been removed with the files that were kept beside it.
const RELIABLE_FOR: i64 = 13 * 24 * 60 * 60 * 1_000_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    #[serde(with = "words::path")]
    pub dir: PathBuf,
    /// A ledger is not flushed to the disk, so it cannot be relied on after a power cut.
    boot: String,
}

impl Ledger {
    pub fn at(dir: PathBuf) -> Self {
        Self { dir, boot: this_boot() }
    }

    pub fn is_reliable(&self, since: i64) -> bool {
        !self.boot.is_empty() && self.boot == this_boot() && file_clock() - since < RELIABLE_FOR
    }
}

fn this_boot() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Each path that the command changed, with what it left there.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    paths: Arc<HashMap<PathBuf, Left>>,
    /// The first name of each file that it has renamed.
    renamed: Arc<HashMap<PathBuf, PathBuf>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Left {
    /// It may still be at it.
    Anything,
    File(Stat),
    Nothing,
}

impl Written {
    /// Whether what is at `path` is the command's doing.
    pub fn includes(&self, path: &Path, now: &Stat) -> bool {
        match self.paths.get(path) {
            Some(Left::Anything) => true,
            Some(Left::File(left)) => left.is_unchanged(now),
            Some(Left::Nothing) | None => false,
        }
    }

    pub fn first_name(&self, path: &Path) -> Option<&PathBuf> {
        self.renamed.get(path)
    }

    pub fn has_touched(&self, path: &Path) -> bool {
        self.paths.contains_key(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.paths.keys()
    }
}

/// Follows one ledger as it grows.
#[derive(Default)]
pub struct Follower {
    reader: Reader,
    written: Written,
    /// How many of the objects' files have been given out.
    stored: usize,
}

impl Follower {
    /// All that the command has added to git's objects, if it has added to that since this was
    /// last asked.
    pub fn stored_if_more(&mut self) -> Vec<StoredObjects> {
        let count = self.reader.stored.values().map(Vec::len).sum();
        let mut all = Vec::new();
        if std::mem::replace(&mut self.stored, count) < count {
            StoredObjects::complete(&mut all, &self.reader);
        }
        all
    }

    /// `None` if the ledger cannot be read.
    pub fn catch_up(&mut self, ledger: &Ledger) -> Option<Written> {
        let known = self.reader.length;
        self.reader.read(&ledger.dir, u64::MAX).ok()?;
        if self.reader.length > known {
            let paths = Arc::make_mut(&mut self.written.paths);
            for change in self.reader.changes.drain(..) {
                let left = match change.after {
                    // A later change that its supervisor never saw end has a size that no file has.
                    Some(after) if after.size == u64::MAX => Left::Anything,
                    Some(after) => Left::File(after),
                    None => Left::Nothing,
                };
                paths.insert(change.path, left);
            }
            paths.extend(self.reader.open.keys().map(|path| (path.clone(), Left::Anything)));
            Arc::make_mut(&mut self.written.renamed).extend(self.reader.renamed.drain());
            self.reader.notes.clear();
        }
        Some(self.written.clone())
    }
}
