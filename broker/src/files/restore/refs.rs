//! Writes a ref that a command removed, and the entries that it took from a ref's log.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use cap_std::fs::OpenOptions;
use vouchsafe_common::disk;
use vouchsafe_common::target::Target;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::history::Objects;
use vouchsafe_sandbox::gitfiles::reflogs;
use vouchsafe_sandbox::gitfiles::refs::{MAX_LISTED, STASHED};

use crate::workspace::GitRef;

pub const STASH: &str = "refs/stash";

pub struct Revival {
    pub removed: GitRef,
    /// The ref's own file.
    pub file: AbsPath,
}

pub struct LogRevival {
    pub log: AbsPath,
    /// The kept file that holds it as it was.
    pub copy: PathBuf,
}

/// Git's lock on one of its files. It is released when this is dropped.
struct Lock {
    dir: cap_std::fs::Dir,
    name: PathBuf,
    /// `None` once it has become the file that it guards.
    file: Option<cap_std::fs::File>,
}

impl Lock {
    fn take(path: &Path) -> io::Result<Self> {
        let target = Target::locate(&AbsPath::new(path).map_err(io::Error::other)?)?;
        let dir = target.make_parent()?;
        let name = Path::new(&target.name).with_added_extension("lock");
        let file = dir.open_with(&name, OpenOptions::new().write(true).create_new(true))?;
        Ok(Self { dir, name, file: Some(file) })
    }

    fn commit(mut self, lines: &[&[u8]]) -> io::Result<()> {
        let text = [bstr::join("\n", lines), b"\n".to_vec()].concat();
        self.file.iter_mut().try_for_each(|file| file.write_all(&text))?;
        self.dir.rename(&self.name, &self.dir, self.name.with_extension(""))?;
        self.file = None;
        Ok(())
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = self.dir.remove_file(&self.name);
        }
    }
}

impl Revival {
    pub(super) fn carry_out(&self) -> io::Result<()> {
        let lock = Lock::take(&self.file)?;
        let id = match self.removed.name.starts_with(STASHED) {
            true => self.add_to_stashes()?,
            false if disk::exists(&self.file) => {
                return Err(io::Error::other("it was made again just now"));
            }
            false => self.removed.id.clone(),
        };
        lock.commit(&[id.as_bytes()])
    }

    /// The list of stashes is the log of their ref. It takes its place there by its age, since
    /// `git stash pop` would otherwise apply another than before. Returns the id of the newest.
    fn add_to_stashes(&self) -> io::Result<String> {
        let GitRef { repository, id, peers, .. } = &self.removed;
        let stash = Objects::read_with(repository, |it| it.describe(id))?;
        let stash = stash.ok_or_else(|| io::Error::other("its commit cannot be read"))?;
        let time = stash.committed.unwrap_or_default();
        let subject = stash.message.lines().next().unwrap_or_default().as_bstr();
        let entry =
            format!("{} {id} vouchsafe <vouchsafe> {time} +0000\t{subject}", "0".repeat(id.len()));

        let log = repository.join("logs").join(STASH);
        let text = read_log(&log)?;
        let mut entries: Vec<_> = text.lines().collect();
        let newer_peers = || peers.iter().skip_while(|it| *it != id).map(String::as_bytes);
        let is_newer = |entry: &&[u8]| {
            reflogs::time_of(entry).is_some_and(|it| it > time)
                || newer_peers().any(|peer| reflogs::id_of(entry) == Some(peer))
        };
        let place = entries.iter().position(is_newer);
        entries.insert(place.unwrap_or(entries.len()), entry.as_bytes());
        Lock::take(&log)?.commit(&entries)?;
        let newest = entries.last().and_then(|it| reflogs::id_of(it));
        Ok(newest.map_or_else(|| id.clone(), |it| it.to_str_lossy().into_owned()))
    }
}

impl LogRevival {
    /// What has been logged since stays, after the earlier entries.
    pub(super) fn carry_out(&self) -> io::Result<()> {
        let (git, name) = reflogs::ref_of(&self.log).ok_or(io::ErrorKind::NotFound)?;
        // Git adds to a log under the lock of its ref.
        let _ref = Lock::take(&git.dir.join(name))?;
        // Commands that are running would not have a password hidden from them.
        let before = reflogs::shown(disk::read(&self.copy, MAX_LISTED)?).unwrap_or_default();
        let now = read_log(&self.log)?;
        let entries = before.lines().chain(reflogs::entries_beyond(&now, &before));
        Lock::take(&self.log)?.commit(&Vec::from_iter(entries))
    }
}

fn read_log(log: &Path) -> io::Result<Vec<u8>> {
    match disk::read(log, MAX_LISTED) {
        Err(error) if disk::is_gone(&error) => Ok(Vec::new()),
        text => text,
    }
}
