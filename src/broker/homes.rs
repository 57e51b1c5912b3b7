//! The `HOME` and `/tmp` of each command. Nothing that is written under less trust may run under more.
//!
//! Tools load code from both: Python's `usercustomize`, a shell's start-up files, compilers' caches.
//! So commands share them only if they are trusted alike.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use vouchsafe_common::disk;
use vouchsafe_policy::Trust;
use vouchsafe_sandbox::{Access, Lending, Mount, MountKind, Source, remove_private_dir};

use super::control::Control;
use super::plan::View;
use super::{Broker, lock};

/// Beside a home, this says that something untrusted has had it. It is then replaced.
const SPOILT: &str = "spoilt";
const CHANGE_OF_HOME: &str = "It ran under other trust than the last command, so it had another HOME, \
    and perhaps another /tmp. Keep what both need in the workspace.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Clearance {
    is_trusted: bool,
    /// In `plan` mode commands run unasked, on the promise that they change nothing.
    is_planning: bool,
}

#[derive(Default)]
pub(super) struct Homes(Mutex<Usage>);

#[derive(Default)]
struct Usage {
    /// The caches lent to each home, by whether the workspace was trusted then.
    lent: HashMap<(Clearance, Lending), Vec<Mount>>,
    /// Whose each of the session's temporary directories is, by its number.
    temporary: Vec<Option<Clearance>>,
    latest: Option<Clearance>,
}

impl Clearance {
    fn directory(self) -> &'static str {
        match (self.is_trusted, self.is_planning) {
            (true, false) => "home-trusted",
            (true, true) => "home-trusted-plan",
            (false, false) => "home",
            (false, true) => "home-plan",
        }
    }
}

impl Usage {
    /// A conversation that becomes tainted keeps its files, and trusted commands start afresh.
    fn temporary_for(&mut self, clearance: Clearance) -> usize {
        let owned_by = |owner| self.temporary.iter().position(|it| *it == Some(owner));
        let found = owned_by(clearance).or(owned_by(Clearance { is_trusted: true, ..clearance }));
        let number = found.unwrap_or_else(|| {
            self.temporary.push(None);
            self.temporary.len() - 1
        });
        self.temporary[number] = Some(clearance);
        number
    }
}

impl Broker {
    /// Gives a command its `HOME` and `/tmp`, and a note if the last one had others.
    pub(super) fn house(
        &self,
        view: &mut View,
        control: &Control,
        access: Access,
    ) -> io::Result<Option<String>> {
        let (trust, is_tainted) = {
            let log = self.log();
            let authority = &log.state().authority;
            (authority.trust_of_path(&self.ground.workspace), authority.tainted())
        };
        // Nothing untrusted has chosen a vouched command, but it runs the workspace's code.
        let is_unsteered = !is_tainted && lock(&control.sources).is_empty();
        let is_trusted = trust == Trust::Trusted && (control.vouched.load(Relaxed) || is_unsteered);
        let clearance = Clearance { is_trusted, is_planning: view.is_planning };
        let lending = if trust == Trust::Trusted { Lending::All } else { Lending::Public };

        let usage = &mut *lock(&self.homes.0);
        let home = self.home_for(clearance);
        if replace_if_spoilt(&home)? {
            usage.lent.retain(|(known, _), _| *known != clearance);
        }
        disk::make_private(&home)?;
        let lent = usage.lent.entry((clearance, lending)).or_insert_with(|| {
            let own: Vec<_> =
                self.ground.own_directories.iter().map(|it| it.to_path_buf()).collect();
            let places = [&self.ground.home, home.as_path(), &self.ground.workspace];
            vouchsafe_sandbox::lend_caches(&self.env.0, places, &own, lending)
        });
        view.plan.mounts.extend(lent.iter().cloned());
        self.set_home(view, home, access);
        view.plan.temporary = usage.temporary_for(clearance);
        *lock(&control.clearance) = Some(clearance);
        let is_other = access == Access::ReadWrite
            && usage.latest.replace(clearance).is_some_and(|it| it != clearance);
        Ok(is_other.then(|| CHANGE_OF_HOME.to_owned()))
    }

    pub(super) fn set_home(&self, view: &mut View, path: PathBuf, access: Access) {
        let kind = MountKind::Private { source: Source { path, identity: None }, access };
        view.plan.mounts.insert(0, Mount { at: self.ground.home.to_path_buf(), kind });
    }

    /// Call this when a command that is running is found to be steered by something untrusted.
    pub(super) fn spoil_home(&self, control: &Control) -> io::Result<()> {
        let Some(clearance) = lock(&control.clearance).filter(|it| it.is_trusted) else {
            return Ok(());
        };
        let usage = &mut *lock(&self.homes.0);
        let untrusted = Clearance { is_trusted: false, ..clearance };
        let heir = Some(untrusted).filter(|it| !usage.temporary.contains(&Some(*it)));
        let own = usage.temporary.iter_mut().filter(|owner| **owner == Some(clearance));
        own.for_each(|owner| *owner = heir);
        fs::write(self.home_for(clearance).with_added_extension(SPOILT), "")
    }

    fn home_for(&self, clearance: Clearance) -> PathBuf {
        self.dirs.workspace_state(&self.ground.workspace).join(clearance.directory())
    }
}

/// Says whether it was.
fn replace_if_spoilt(home: &Path) -> io::Result<bool> {
    let flag = home.with_added_extension(SPOILT);
    if !disk::exists(&flag) {
        return Ok(false);
    }
    // Moved first, since a command that has it may still be writing there.
    let discarded = home.with_file_name("discarded");
    disk::make_private(&discarded)?;
    if disk::exists(home) {
        fs::rename(home, tempfile::tempdir_in(&discarded)?.keep())?;
    }
    fs::remove_file(flag)?;
    // What is left when vouchsafe ends goes with the next.
    std::thread::Builder::new().spawn(move || remove_private_dir(&discarded))?;
    Ok(true)
}
