//! What the gate does about secrets: the credentials in git's settings, which a command never
//! sees, and files that come to be secret while it runs.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{MemfdFlags, Mode, OFlags};
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk;
use vouchsafe_common::paths::fold;
use vouchsafe_common::sync::lock;

use super::content::Content;
use super::entry::reopen;
use super::{Actor, Found, Gate, Sharing};
use crate::gitfiles::credentials::{with_credentials, without_credentials};
use crate::gitfiles::refs::MAX_LISTED;

/// Masks the file at a path from a command that is running. Says whether it could be read until now.
pub type Masking = Box<dyn Fn(&Path) -> io::Result<bool> + Send + Sync>;

/// What has become of a file that the broker wants kept from a command that is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hidden {
    /// It is the command's own, or gone, or was out of its sight all along.
    Needless,
    /// From now on.
    Masked,
    /// Its credentials cannot be taken out for a command that has already started.
    TooLate,
    Failed(String),
}

impl Gate {
    /// Whether the supervisor must make every open itself.
    pub fn hides_credentials(&self) -> bool {
        !self.terms.credentialed.is_empty()
    }

    /// Whether the command must not read this file as it is, under this name or any other.
    pub fn holds_credentials(&self, path: &Path, file: &Found) -> bool {
        self.hides_credentials()
            && file.stat.kind == disk::Kind::File
            && self.is_credentialed(path)
            && !self.is_own(&file.stat)
    }

    /// Git writes the next version of its settings into their lock.
    pub fn is_credentialed(&self, path: &Path) -> bool {
        let path = fold(path);
        let path = path.trim_end_matches(" (deleted)").trim_end_matches(".lock");
        self.terms.credentialed.iter().any(|known| fold(known) == path)
    }

    /// Whether a command that opens this path for writing gets a draft.
    pub fn is_judged(&self, path: &Path) -> bool {
        self.site(path, false).guard.is_some()
    }

    /// Opens a copy of such a file, in memory, that has none of them.
    pub fn open_without_credentials(&self, file: &Found, flags: OFlags) -> io::Result<OwnedFd> {
        // A log can be much longer than any file that is judged.
        let mut real = Vec::new();
        File::from(reopen(&file.handle, OFlags::RDONLY, Mode::empty())?)
            .take(MAX_LISTED)
            .read_to_end(&mut real)?;
        if real.len() as u64 == MAX_LISTED {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        let mut copy = File::from(rustix::fs::memfd_create("settings", MemfdFlags::CLOEXEC)?);
        copy.write_all(without_credentials(&real).as_deref().unwrap_or(&real))?;
        // Git gives the next version the mode of the one that it read.
        rustix::fs::fchmod(&copy, Mode::from_raw_mode(file.stat.mode))?;
        reopen(&copy, flags - OFlags::CREATE - OFlags::DIRECT, Mode::empty())
    }

    /// What the command is shown of the `real` content at `path`.
    pub(super) fn shown(&self, path: &Path, real: Content) -> Content {
        match real.bytes().filter(|_| self.is_credentialed(path)).and_then(without_credentials) {
            Some(shown) => real.with_bytes(shown),
            None => real,
        }
    }

    /// What the command has written for `path`, with the credentials of the `file` that is there.
    pub(super) fn completed(&self, path: &Path, file: Option<&Found>, written: Content) -> Content {
        let real = file.filter(|_| self.is_credentialed(path)).map(Content::of);
        match real.as_ref().and_then(Content::bytes).zip(written.bytes()) {
            Some((real, edited)) => written.with_bytes(with_credentials(real, edited)),
            None => written,
        }
    }

    /// With `can_mask` false, this only says whether the command has to be stopped.
    pub(super) fn hide(&self, path: &Path, can_mask: bool) -> Hidden {
        // Alone, so that no call of the command's is halfway through making the file or moving it.
        let hidden = self.in_turn(&Actor::GATE, Sharing::Alone, |_| {
            let is_anothers =
                disk::stat(path).is_some_and(|it| !lock(&self.tracker).made(path, &it));
            let has_fetched = lock(&self.tracker).has_fetched;
            let is_anothers =
                is_anothers && !lock(&self.repositories).may_have_logged(path, has_fetched);
            Ok(match () {
                () if !is_anothers => Hidden::Needless,
                () if !can_mask => Hidden::TooLate,
                () if (self.masking)(path)? => Hidden::Masked,
                () => Hidden::Needless,
            })
        });
        hidden.unwrap_or_else(|error| match disk::is_gone(&error) {
            true => Hidden::Needless,
            false => Hidden::Failed(error.to_string()),
        })
    }
}
