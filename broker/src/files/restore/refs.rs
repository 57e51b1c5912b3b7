//! Writes a ref that a command removed.

use std::io::{self, Write};
use std::path::Path;

use cap_std::fs::OpenOptions;
use vouchsafe_common::target::Target;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::refs::STASHED;

use crate::workspace::RemovedRef;

pub const STASH: &str = "refs/stash";

pub struct Revival {
    pub removed: RemovedRef,
    /// The ref's own file.
    pub file: AbsPath,
}

impl Revival {
    /// It goes by git's own protocol: the lock becomes the ref.
    pub(super) fn carry_out(&self) -> io::Result<()> {
        let target = Target::locate(&self.file)?;
        let dir = target.make_parent()?;
        let lock = Path::new(&target.name).with_added_extension("lock");
        let mut staged = dir.open_with(&lock, OpenOptions::new().write(true).create_new(true))?;
        let mut finish = || {
            if self.removed.name.starts_with(STASHED) {
                self.add_to_stashes()?;
            } else if dir.exists(&target.name) {
                return Err(io::Error::other("it was made again just now"));
            }
            writeln!(staged, "{}", self.removed.id)?;
            dir.rename(&lock, &dir, &target.name)
        };
        finish().inspect_err(|_| drop(dir.remove_file(&lock)))
    }

    /// The list of stashes is the log of their ref.
    fn add_to_stashes(&self) -> io::Result<()> {
        let RemovedRef { repository, id, .. } = &self.removed;
        let log = AbsPath::new(repository.join("logs").join(STASH)).map_err(io::Error::other)?;
        let target = Target::locate(&log)?;
        let none = "0".repeat(id.len());
        let time = jiff::Timestamp::now().as_second();
        let mut log = target
            .make_parent()?
            .open_with(&target.name, OpenOptions::new().append(true).create(true))?;
        log.write_all(
            format!("{none} {id} vouchsafe <vouchsafe> {time} +0000\tbrought back by undo\n")
                .as_bytes(),
        )
    }
}
