//! The `HOME` and `/tmp` of each command. Nothing that is written under less trust may run under more.
//!
//! Tools load code from both: Python's `usercustomize`, a shell's start-up files, compilers' caches.
//! So commands share them only if they are trusted alike.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Trust;
use vouchsafe_sandbox::{Access, Lending, Mount, MountKind, Source, remove_private_dir};

use super::view::View;
use crate::provenance::homes::SPOILT;
use crate::running::control::Control;
use crate::running::homes::Clearance;
use crate::setup::Setup;
use crate::state::Broker;

const CHANGE_OF_HOME: &str = "It ran under other trust than the last command, so it had another HOME, \
    and perhaps another /tmp. Keep what both need in the workspace.";

impl Broker {
    /// Gives a command its `HOME` and `/tmp`, and a note if the last one had others.
    pub(crate) fn house(
        &self,
        view: &mut View,
        control: &Control,
        setup: &Arc<Setup>,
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

        let usage = &mut *lock(&self.commands.homes.0);
        let home = self.home_for(clearance);
        if replace_if_spoilt(&home)? {
            usage.lent.retain(|(known, _), _| *known != clearance);
            usage.copied.remove(&clearance);
        }
        disk::make_private(&home)?;
        if !usage.copied.get(&clearance).is_some_and(|it| Arc::ptr_eq(it, setup)) {
            setup.copy_into(&home)?;
            usage.copied.insert(clearance, Arc::clone(setup));
        }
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

    pub(crate) fn set_home(&self, view: &mut View, path: PathBuf, access: Access) {
        let kind = MountKind::Private { source: Source { path, identity: None }, access };
        view.plan.mounts.insert(0, Mount { at: self.ground.home.to_path_buf(), kind });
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
