//! Keeps the system's secrets from a command that runs as root.
//!
//! Root owns `/etc/shadow`, so it needs no capability to read it. A mask would fall off when the
//! host replaced the file. Instead `/etc` is mounted with no owner, so that only the permissions
//! for others apply. Where that cannot be done, as in a container, Landlock allows only the parts
//! that everyone can read, which costs some milliseconds.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use rustix::process::WaitOptions;

use super::mount::{self, locate};
use super::stage;
use super::sys::{self, SingleThreaded};

/// Root-only entries of `/proc` below its top level.
const DEEP_IN_PROC: [&str; 5] = [
    "tty/driver", "sys/kernel/usermodehelper", "sys/kernel/cad_pid", "sys/vm/mmap_rnd_bits",
    "sys/vm/mmap_rnd_compat_bits",
];

pub enum Etc {
    /// Mounted on the stage.
    Disowned,
    Surveyed(PublicParts),
}

pub struct RootOnly {
    pub etc: Etc,
    /// Entries to mask, relative to `/proc`.
    pub in_proc: Vec<PathBuf>,
}

impl RootOnly {
    /// Call this from the stage.
    pub fn new(disowned_etc: Option<OwnedFd>) -> io::Result<RootOnly> {
        let etc = match disowned_etc {
            Some(tree) => mount::attach(tree, locate(CWD, stage::ETC)?).map(|()| Etc::Disowned)?,
            None => Etc::Surveyed(PublicParts::survey(stage::on_host("/etc"))),
        };
        let entries = fs::read_dir(stage::on_host("/proc")).into_iter().flatten().flatten();
        let in_proc = entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()))
            .filter(|entry| !entry.metadata().is_ok_and(|metadata| is_public(metadata.mode())))
            .map(|entry| entry.file_name().into())
            .chain(DEEP_IN_PROC.map(PathBuf::from))
            .collect();
        Ok(RootOnly { etc, in_proc })
    }

    /// Says whether rules made from the earlier survey are out of date.
    pub fn refresh(&mut self) -> bool {
        match &mut self.etc {
            Etc::Disowned => false,
            Etc::Surveyed(public) => public.refresh(),
        }
    }
}

/// A detached copy of `path` in which root owns nothing.
pub fn disown(process: SingleThreaded, path: &Path) -> io::Result<OwnedFd> {
    let tree = mount::copy(locate(CWD, path)?, mount::READ_ONLY)?;
    // The child is there only to have a user namespace, which lasts until it is reaped.
    let Some(child) = process.fork(libc::CLONE_NEWUSER)? else { sys::exit(0) };
    let entry = |name| format!("/proc/{}/{name}", child.as_raw_pid());
    // A mapping may not be empty, so it has `nobody` alone.
    let mapped = ["uid_map", "gid_map"]
        .into_iter()
        .try_for_each(|map| fs::write(entry(map), "65534 65534 1"))
        .and_then(|()| sys::map_owners(&tree, File::open(entry("ns/user"))?));
    rustix::process::waitpid(Some(child), WaitOptions::empty())?;
    mapped.map(|()| tree)
}

/// The largest pieces of a tree in which everyone can read everything.
pub struct PublicParts {
    root: PathBuf,
    pub paths: Vec<PathBuf>,
    /// Each directory that was listed, and when it had last changed.
    listed: Vec<(PathBuf, (i64, i64))>,
}

impl PublicParts {
    fn survey(root: PathBuf) -> PublicParts {
        let mut parts = PublicParts { root: root.clone(), paths: Vec::new(), listed: Vec::new() };
        if let Ok(metadata) = fs::symlink_metadata(&root) {
            parts.visit(root, &metadata);
        }
        parts
    }

    /// Surveys again if an entry has been added, removed or replaced anywhere.
    fn refresh(&mut self) -> bool {
        let unchanged = |path: &Path, then| {
            fs::symlink_metadata(path).is_ok_and(|now| changed_at(&now) == then)
        };
        let stale = !self.listed.iter().all(|(path, then)| unchanged(path, *then));
        if stale {
            *self = PublicParts::survey(self.root.clone());
        }
        stale
    }

    /// Records the public parts of `path`, and says whether that is all of it.
    fn visit(&mut self, path: PathBuf, metadata: &Metadata) -> bool {
        if metadata.is_dir() {
            self.listed.push((path.clone(), changed_at(metadata)));
        }
        if !is_public(metadata.mode()) {
            return false;
        }
        if metadata.is_dir() {
            let Ok(entries) = fs::read_dir(&path) else { return false };
            let first_part = self.paths.len();
            let mut whole = true;
            for entry in entries {
                whole &= entry.is_ok_and(|entry| {
                    // Landlock judges a link by its target.
                    entry.file_type().is_ok_and(|kind| kind.is_symlink())
                        || entry
                            .metadata()
                            .is_ok_and(|metadata| self.visit(entry.path(), &metadata))
                });
            }
            // `/etc` itself is never allowed whole, since secrets come and go there.
            if !whole || path == self.root {
                return false;
            }
            self.paths.truncate(first_part);
        }
        self.paths.push(path);
        true
    }
}

pub fn is_public(mode: u32) -> bool {
    let needed = if mode & libc::S_IFMT == libc::S_IFDIR { libc::S_IXOTH } else { libc::S_IROTH };
    mode & needed != 0
}

fn changed_at(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

#[cfg(test)]
mod tests;
