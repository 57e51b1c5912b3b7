//! Changes what a running command sees of a file, when that comes to be secret or ceases to be.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Stamp, Stat};
use vouchsafe_common::sync::lock;

use super::{Actor, Gate, Sharing, Substitute};
use crate::gitfiles::masked::holds_objects;

/// The supervisor's part in that.
pub trait Masking: Send + Sync {
    /// Says whether the file could be read until now.
    fn mask(&self, path: &Path) -> io::Result<bool>;

    fn unmask(&self, path: &Path) -> io::Result<()>;

    /// Whether the command is known not to have opened this file. Not all opens are supervised.
    fn is_unread(&self, file: &Stat) -> bool;

    fn is_masked(&self, path: &Path) -> bool;

    /// Says whether that was done. It is not where the file is unmasked, or git could tell the two apart.
    fn substitute(&self, path: &Path, substitute: &Substitute) -> io::Result<bool>;
}

/// What the broker wants the command to see of a file from now on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wanted {
    /// Nothing, or this version, unless the file is the command's own.
    Masked(Option<Substitute>),
    /// This version, if the file is masked already.
    Substituted(Substitute),
    /// No credential of another's. It is a file of git's, without which git does not work.
    WithoutCredentials,
    /// The file itself, as long as that has this stamp.
    Open(Stamp),
}

/// What has come of that.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Remasked {
    /// This version of the file is the command's own, and stays open to it.
    Own(Stamp),
    /// As when the file is gone, or has changed again.
    Unchanged,
    Masked {
        /// The command is known not to have opened it, whoever else has.
        was_unread: bool,
        is_substituted: bool,
    },
    Substituted,
    Opened,
    /// Its credentials cannot be taken out for a command that has already started.
    TooLate,
    Failed(String),
}

impl Gate {
    pub(super) fn remask(&self, path: &Path, wanted: &Wanted) -> Remasked {
        // Alone, so that no call of the command's is halfway through making the file, moving it or
        // putting an index in place.
        let done = self.in_turn(&Actor::GATE, Sharing::Alone, |_| {
            Ok(match wanted {
                Wanted::Masked(substitute) => self.mask(path, substitute.as_ref())?,
                Wanted::Substituted(substitute) if self.follow_index(path, substitute) => {
                    Remasked::Substituted
                }
                Wanted::WithoutCredentials
                    if self.anothers_file(path).is_some()
                        && !self.has_only_own_credentials(path)? =>
                {
                    Remasked::TooLate
                }
                // If this fails, the mask stays.
                Wanted::Open(stamp) if self.unmask(path, *stamp).unwrap_or(false) => {
                    Remasked::Opened
                }
                _ => Remasked::Unchanged,
            })
        });
        done.unwrap_or_else(|error| match disk::is_gone(&error) {
            true => Remasked::Unchanged,
            false => Remasked::Failed(error.to_string()),
        })
    }

    fn mask(&self, path: &Path, substitute: Option<&Substitute>) -> io::Result<Remasked> {
        // Before the judgement, so that a later version cannot pass for the one that was judged.
        let version = disk::stat(path).map(|it| it.stamp());
        let anothers = self.anothers_file(path);
        let newly_masked = match anothers {
            Some(file) if self.masking.mask(path)? => Some(file),
            _ => None,
        };
        let is_substituted = substitute.is_some_and(|it| self.follow_index(path, it));
        let Some(file) = newly_masked else {
            return Ok(match version {
                _ if is_substituted => Remasked::Substituted,
                Some(version) if anothers.is_none() => Remasked::Own(version),
                _ => Remasked::Unchanged,
            });
        };
        lock(&self.masked_objects).extend(holds_objects(path).then(|| path.to_owned()));
        Ok(Remasked::Masked { was_unread: self.masking.is_unread(&file), is_substituted })
    }

    /// Says whether the mask is off.
    fn unmask(&self, path: &Path, stamp: Stamp) -> io::Result<bool> {
        if self.store.host_stat(path)?.stamp() != stamp {
            return Ok(false);
        }
        self.masking.unmask(path)?;
        lock(&self.masked_objects).retain(|it| it != path);
        Ok(true)
    }

    /// The file at this path, unless the command made it.
    pub(super) fn anothers_file(&self, path: &Path) -> Option<Stat> {
        let file = disk::stat(path).filter(|it| !lock(&self.tracker).made(path, it))?;
        (!lock(&self.repositories).has_stored(path)).then_some(file)
    }
}
