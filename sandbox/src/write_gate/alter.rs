//! Changes to a file's mode, owner, times, length and extended attributes.

use std::io;
use std::os::unix::fs::MetadataExt;

use vouchsafe_common::disk::{Kind, Stat};
use vouchsafe_common::paths::through;
use vouchsafe_common::sync::lock;

use super::content::{Content, MAX_JUDGED};
use super::ledger::Refusal;
use super::site::{Guard, Loss, Site};
use super::tracker::Tracker;
use super::{Attribute, Entry, Found, Gate, Outcome, Turn};
use crate::gitfiles::roles::{Role, is_dot_git};

impl Gate {
    /// Whether the command made this file, or has written to it.
    pub fn is_own(&self, file: &Stat) -> bool {
        lock(&self.tracker).is_own(file)
    }

    /// Alters a file whose content is the command's own, which needs no name and no turn. `None`
    /// for any other file. Unpacking an archive makes three such calls for each file in it.
    pub fn alter_own(&self, file: &Found, attribute: &Attribute) -> Option<io::Result<()>> {
        let mut tracker = lock(&self.tracker);
        if !tracker.is_own(&file.stat) {
            return None;
        }
        // With the lock held, so that the sweeper does not take note of the file just before this.
        Some(alter_and_track(&mut tracker, file, attribute))
    }
}

impl Turn<'_> {
    pub fn alter(&self, entry: &Entry, attribute: &Attribute) -> Outcome<()> {
        let _name = self.lock_name(entry)?;
        if let Some(draft) = self.gate.drafts.at(&entry.path) {
            return Ok(draft.handle()?.alter(attribute)?);
        }
        let file = entry.found.as_ref().ok_or(rustix::io::Errno::NOENT)?;
        let site = self.gate.site(&entry.path, file.stat.kind == Kind::Link);
        self.refuse_if_denied(&site)?;
        self.spare_repository(entry, &site, file, attribute)?;
        if matches!(attribute, Attribute::Mode(_)) {
            lock(&self.gate.tracker).modes_owed.remove(site.path);
        }
        if changes_nothing(file, attribute) {
            return Ok(file.alter(attribute)?);
        }
        if file.stat.is_dir() {
            return self.alter_directory(&site, file, attribute);
        }
        if site.guard.is_some_and(|guard| is_judged(guard, &site, file, attribute)) {
            let content = altered(Content::of(file), attribute);
            return self.publish_exactly(entry, &site, content);
        }
        // Git refreshes an object's time to keep it from being pruned, in every clone that has it.
        if site.role() == Some(Role::Object) && matches!(attribute, Attribute::Times(_)) {
            return Ok(file.alter(attribute)?);
        }
        let loss = match attribute {
            Attribute::Length(0) => Loss::AllContent,
            // A file's time stands for its content, so what it held is kept for a new time too.
            Attribute::Length(_) | Attribute::Times(_) => Loss::SomeContent,
            _ => Loss::Nothing,
        };
        let target = self.prepare_in_place(entry, &site, file, loss)?;
        alter_and_track(&mut lock(&self.gate.tracker), target.file(file), attribute)?;
        let stat = Stat::of(&target.file(file).handle).ok();
        if site.guard.is_some()
            && let Some(stat) = &stat
        {
            // A copy is the command's own, and nothing protected may be.
            lock(&self.gate.tracker).forget(stat);
        }
        target.other_names().iter().for_each(|name| self.leave(name, stat));
        self.leave(site.path, stat);
        Ok(())
    }

    /// Only its mode is written down, so that undo can give that back.
    fn alter_directory(&self, site: &Site, dir: &Found, attribute: &Attribute) -> Outcome<()> {
        if site.git.is_some() || !matches!(attribute, Attribute::Mode(_)) {
            return Ok(dir.alter(attribute)?);
        }
        self.prepare(site, Some(dir), Loss::Nothing)?;
        dir.alter(attribute)?;
        self.leave(site.path, Stat::of(&dir.handle).ok());
        Ok(())
    }

    /// Refuses what would leave a part of the person's history unreadable or cut short.
    fn spare_repository(
        &self,
        entry: &Entry,
        site: &Site,
        file: &Found,
        attribute: &Attribute,
    ) -> Outcome<()> {
        let needed = if file.stat.is_dir() { 0o700 } else { 0o400 };
        let locks_out =
            matches!(attribute, Attribute::Mode(mode) if mode.as_raw_mode() & needed != needed);
        let is_persons = match &site.git {
            Some(git) if matches!(attribute, Attribute::Length(_)) => {
                return self.spare_history(site, git);
            }
            _ if !locks_out => false,
            Some(git) => !self.is_agents(git)?,
            None if file.stat.is_dir() && is_dot_git(entry.bare_name()) => {
                !self.is_agents_dir(site.path)?
            }
            None => false,
        };
        if is_persons { Err(self.refuse(site.path, Refusal::History)) } else { Ok(()) }
    }
}

fn alter_and_track(tracker: &mut Tracker, file: &Found, attribute: &Attribute) -> io::Result<()> {
    let identity = file.stat.identity();
    if matches!(attribute, Attribute::Length(_)) {
        // The gate opens the file to do that.
        tracker.other_writers.note_reopen(identity);
    }
    let was_own = tracker.is_own(&file.stat);
    file.alter(attribute)?;
    if was_own {
        tracker.note_altered(identity, || Stat::of(&file.handle).ok());
    }
    Ok(())
}

/// Installers set modes and owners that files have already, which must not unshare them.
fn changes_nothing(file: &Found, attribute: &Attribute) -> bool {
    let Ok(now) = through(&file.handle).metadata() else { return false };
    match attribute {
        Attribute::Mode(mode) => mode.as_raw_mode() == now.mode() & 0o7777,
        Attribute::Owner(user, group) => {
            user.is_none_or(|it| it.as_raw() == now.uid())
                && group.is_none_or(|it| it.as_raw() == now.gid())
        }
        _ => false,
    }
}

/// Whether it changes what a protected file does. Git's own files are read whatever their mode.
fn is_judged(guard: Guard, site: &Site, file: &Found, attribute: &Attribute) -> bool {
    match attribute {
        _ if file.stat.kind != Kind::File => false,
        Attribute::Length(_) => true,
        Attribute::Mode(_) => guard != Guard::Pointer && !site.is_gits(),
        _ => false,
    }
}

fn altered(content: Content, attribute: &Attribute) -> Content {
    match (content, attribute) {
        (content, Attribute::Mode(mode)) => content.with_mode(mode.as_raw_mode() & 0o777),
        (Content::File { bytes, mode, modified }, Attribute::Length(length)) => {
            if *length > MAX_JUDGED {
                return Content::Unread(vouchsafe_common::disk::Stamp { size: *length, modified });
            }
            let mut bytes = bytes.to_vec();
            bytes.resize(*length as usize, 0);
            let modified = vouchsafe_common::disk::fine_clock();
            Content::File { bytes: bytes.into(), mode, modified }
        }
        (content, _) => content,
    }
}
