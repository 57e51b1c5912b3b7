//! Writes a ref that a command removed.

use std::io::{self, Write};
use std::path::Path;

use bstr::ByteSlice;
use cap_std::fs::OpenOptions;
use vouchsafe_common::disk;
use vouchsafe_common::target::Target;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::refs::{MAX_LISTED, STASHED};

use crate::workspace::GitRef;

pub const STASH: &str = "refs/stash";

pub struct Revival {
    pub removed: GitRef,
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
            let id = match self.removed.name.starts_with(STASHED) {
                true => self.add_to_stashes()?,
                false if dir.exists(&target.name) => {
                    return Err(io::Error::other("it was made again just now"));
                }
                false => self.removed.id.clone(),
            };
            writeln!(staged, "{id}")?;
            dir.rename(&lock, &dir, &target.name)
        };
        finish().inspect_err(|_| drop(dir.remove_file(&lock)))
    }

    /// The list of stashes is the log of their ref. It takes its place there by its age, since
    /// `git stash pop` would otherwise apply another than before. Returns the id of the newest.
    fn add_to_stashes(&self) -> io::Result<String> {
        let GitRef { repository, id, .. } = &self.removed;
        let stash = Objects::read_with(repository, |it| it.describe(id))?;
        let stash = stash.ok_or_else(|| io::Error::other("its commit cannot be read"))?;
        let time = stash.committed.unwrap_or_default();
        let subject = stash.message.lines().next().unwrap_or_default().as_bstr();
        let entry =
            format!("{} {id} vouchsafe <vouchsafe> {time} +0000\t{subject}", "0".repeat(id.len()));

        let log = AbsPath::new(repository.join("logs").join(STASH)).map_err(io::Error::other)?;
        let target = Target::locate(&log)?;
        let dir = target.make_parent()?;
        let text = match disk::read(&log, MAX_LISTED) {
            Err(error) if disk::is_gone(&error) => Vec::new(),
            text => text?,
        };
        let mut entries: Vec<_> = text.lines().collect();
        let place = entries.iter().position(|it| time_of(it).is_some_and(|it| it > time));
        entries.insert(place.unwrap_or(entries.len()), entry.as_bytes());
        let staged = Path::new(&target.name).with_added_extension("lock");
        let mut file = dir.open_with(&staged, OpenOptions::new().write(true).create_new(true))?;
        let written = file.write_all(&[bstr::join("\n", &entries), b"\n".to_vec()].concat());
        let written = written.and_then(|()| dir.rename(&staged, &dir, &target.name));
        written.inspect_err(|_| drop(dir.remove_file(&staged)))?;
        let newest = entries.last().and_then(|it| it.fields().nth(1));
        Ok(newest.map_or_else(|| id.clone(), |it| it.to_str_lossy().into_owned()))
    }
}

/// An entry of a log ends in its time and zone, before a tab and its message.
fn time_of(entry: &[u8]) -> Option<i64> {
    entry.split_str("\t").next()?.rsplit_str(" ").nth(1)?.to_str().ok()?.parse().ok()
}
