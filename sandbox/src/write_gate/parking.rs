//! Lets go of git's lock on its settings while a person is asked about a change to them.
//!
//! They may take hours, and their own `git push -u` or `git switch --track` would fail half done.

use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::RenameFlags;
use vouchsafe_common::sync::lock;

use super::content::Content;
use super::ledger::{Note, Refusal};
use super::site::Guard;
use super::{Entry, Gate, Proposal};
use crate::gitfiles::roles::Format;

/// How long another git may hold the lock when it is wanted back.
const ATTEMPTS: usize = 100;
const PAUSE: Duration = Duration::from_millis(10);

impl Gate {
    /// Gives the answer, unless it is a yes to replacing settings that have changed since.
    pub(super) fn with_lock_parked(
        &self,
        proposal: &Proposal,
        ask: impl FnOnce() -> bool,
    ) -> io::Result<bool> {
        let held = proposal.path.with_added_extension("lock");
        // It is still named as a lock, so that it goes when the command ends, come what may.
        let parked =
            proposal.path.with_added_extension(format!("{:x}.lock", getrandom::u32().unwrap_or(0)));
        let is_parked = self.terms.attended
            && proposal.guard == Guard::Git(Format::Config)
            && self.move_lock(&held, &parked).is_ok();
        let is_approved = ask();
        if !is_parked {
            return Ok(is_approved);
        }
        let is_back = (0..ATTEMPTS).any(|_| {
            self.move_lock(&parked, &held).inspect_err(|_| std::thread::sleep(PAUSE)).is_ok()
        });
        let now = Entry::at(&proposal.path)?.found.map(|file| Content::of(&file).digest());
        if is_approved && !(is_back && now == proposal.old.as_ref().map(Content::digest)) {
            self.note(Note::Refused { path: proposal.path.clone(), why: Refusal::Overtaken });
            return Err(Refusal::Overtaken.errno().into());
        }
        Ok(is_approved)
    }

    /// Fails unless the command holds the lock `from`, and nobody holds `to`.
    fn move_lock(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut tracker = lock(&self.tracker);
        let entry = Entry::at(from)?;
        let file = entry.stat().map(|stat| stat.identity());
        let file =
            file.filter(|it| tracker.locks.get(from) == Some(it)).ok_or(io::ErrorKind::NotFound)?;
        entry.rename(&Entry::at(to)?, RenameFlags::NOREPLACE)?;
        tracker.locks.remove(from);
        tracker.locks.insert(to.to_owned(), file);
        Ok(())
    }
}
