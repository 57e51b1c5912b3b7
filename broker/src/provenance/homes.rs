//! Sets a trusted home aside once something untrusted has had it.

use std::path::PathBuf;
use std::{fs, io};

use vouchsafe_common::sync::lock;

use crate::running::control::Control;
use crate::running::homes::Clearance;
use crate::state::Broker;

/// Beside a home, this says that something untrusted has had it. It is then replaced.
pub(crate) const SPOILT: &str = "spoilt";

impl Broker {
    /// Call this when a command that is running is found to be steered by something untrusted.
    pub(crate) fn spoil_home(&self, control: &Control) -> io::Result<()> {
        let Some(clearance) = lock(&control.clearance).filter(|it| it.is_trusted) else {
            return Ok(());
        };
        let usage = &mut *lock(&self.commands.homes.0);
        let untrusted = Clearance { is_trusted: false, ..clearance };
        let heir = Some(untrusted).filter(|it| !usage.temporary.contains(&Some(*it)));
        let own = usage.temporary.iter_mut().filter(|owner| **owner == Some(clearance));
        own.for_each(|owner| *owner = heir);
        fs::write(self.home_for(clearance).with_added_extension(SPOILT), "")
    }

    pub(crate) fn home_for(&self, clearance: Clearance) -> PathBuf {
        self.dirs.workspace_state(&self.ground.workspace).join(clearance.directory())
    }
}
