//! The session's directory on the host, which stands in for a private `/tmp` and `/dev/shm`.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use vouchsafe_common::paths::through;

use crate::mount;
use crate::sys::{self, SingleThreaded};

pub const MAX_DEPTH: usize = 256;

pub struct Scratch {
    pub root: PathBuf,
    /// Held by the holder and every supervisor. When the last has gone, the directory goes.
    _in_use: PipeWriter,
}

impl Scratch {
    pub const TMP: &str = "tmp";
    pub const SHM: &str = "shm";
    /// One empty file for each socket that a command of the session serves on.
    pub const MARKS: &str = "marks";
    /// Named by no Landlock rule.
    pub const UNRULED: &str = "unruled";

    pub fn create(process: SingleThreaded) -> io::Result<Scratch> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("vouchsafe-").permissions(Permissions::from_mode(0o700));
        let dir = builder.tempdir_in("/tmp").or_else(|_| builder.tempdir_in("/dev/shm"))?;
        for name in [Self::TMP, Self::SHM, Self::MARKS, Self::UNRULED] {
            fs::create_dir(dir.path().join(name))?;
        }
        let root = dir.path().canonicalize()?;
        let (mut users, in_use) = io::pipe()?;
        if process.fork(0)?.is_none() {
            drop(in_use);
            // Standard input is the agent's control socket, which must close with the holder.
            let _ = nix::unistd::dup2_stdin(&users);
            let _ = io::copy(&mut users, &mut io::sink());
            remove_private_dir(&root);
            sys::exit(0)
        }
        let _ = dir.keep();
        Ok(Scratch { root, _in_use: in_use })
    }
}

/// Removes as much as it can of a directory that commands have had.
pub fn remove_private_dir(dir: &Path) {
    unlock(CWD, dir, MAX_DEPTH);
    let _ = fs::remove_dir_all(dir);
}

/// Gives the owner every right to a directory, and to those up to `depth` levels beneath it. With
/// no capabilities, that is the only way to empty one that a command has locked.
pub fn unlock(dir: impl AsFd, path: &Path, depth: usize) {
    // By handle, since a command may be swapping links in meanwhile.
    let Ok(dir) = mount::locate(dir, path) else { return };
    let Ok(stat) = rustix::fs::fstat(&dir) else { return };
    if FileType::from_raw_mode(stat.st_mode).is_dir() {
        let _ = rustix::fs::chmod(through(&dir), Mode::from_raw_mode(stat.st_mode) | Mode::RWXU);
        let entries = (depth > 0).then(|| fs::read_dir(through(&dir)).ok()).flatten();
        for entry in entries.into_iter().flatten().flatten() {
            unlock(&dir, entry.file_name().as_ref(), depth - 1);
        }
    }
}
