//! Gives a directory of installed packages, or a cache, the name that it had.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use rustix::fs::RenameFlags;
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::paths::moved;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::write_gate::{Entry, Protection};

use super::Step;
use crate::workspace::MovedPackages;

pub struct Return {
    pub from: AbsPath,
    pub to: AbsPath,
    pub undoes: MovedPackages,
    /// The steps that the rename itself makes, under either name.
    pub carried: BTreeMap<AbsPath, Step>,
}

impl Return {
    /// Call this when the protected files in it have been removed. They come back from their copies.
    pub(super) fn carry_out(&self, protection: &Protection) -> io::Result<MovedPackages> {
        let Self { from, to, undoes, .. } = self;
        if !undoes.is_at(from) {
            return Err(io::Error::other("it changed just now"));
        }
        self.require_harmless(from, protection)?;
        rename(from, to)?;
        // A job could write there freely until now.
        if let Err(error) = self.require_harmless(to, protection) {
            return rename(to, from).and(Err(error));
        }
        Ok(MovedPackages { from: from.to_path_buf(), to: to.to_path_buf(), ..*undoes })
    }

    /// Nothing has judged what a command wrote in it. It is now at `place`.
    fn require_harmless(&self, place: &Path, protection: &Protection) -> io::Result<()> {
        let exists = |it: &Path| disk::exists(moved(it, &self.to, place).as_deref().unwrap_or(it));
        for (path, stat) in disk::beneath(place, |_, _| true)? {
            let path = moved(&path, place, &self.to).unwrap_or(path);
            if !stat.is_dir() && protection.is_acted_on(&path, stat.kind == Kind::Link, &exists) {
                let why = "git or another tool would act on a file in it under its earlier name";
                return Err(io::Error::other(why));
            }
        }
        Ok(())
    }
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    Entry::at(from)?.rename(&Entry::at(to)?, RenameFlags::NOREPLACE)
}
