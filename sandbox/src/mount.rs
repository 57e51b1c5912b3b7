//! Mounting by descriptor. Earlier and concurrent commands control much of the tree, so no path
//! is followed through a symbolic link, or looked up twice.

use std::ffi::OsStr;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags};
use vouchsafe_common::disk::FileId;

use super::sys::{self, Depth};

pub const WRITABLE: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_NODEV;
pub const READ_ONLY: u64 = WRITABLE | libc::MOUNT_ATTR_RDONLY;
/// Devices can be used on a read-only mount, but root cannot change the host's nodes through it.
pub const DEVICES: u64 = libc::MOUNT_ATTR_NOSUID | libc::MOUNT_ATTR_RDONLY;

/// A handle on `path`. If that is a symbolic link, the handle is on the link.
pub fn locate(dir: impl AsFd, path: impl AsRef<Path>) -> io::Result<OwnedFd> {
    locate_with(dir, path.as_ref(), ResolveFlags::empty())
}

pub fn locate_with(dir: impl AsFd, path: &Path, resolve: ResolveFlags) -> io::Result<OwnedFd> {
    if path.as_os_str().is_empty() {
        return dir.as_fd().try_clone_to_owned();
    }
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat2(dir, path, flags, Mode::empty(), resolve | ResolveFlags::NO_SYMLINKS)?)
}

pub fn file_type(file: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(rustix::fs::fstat(file)?.st_mode))
}

pub fn identity(stat: &Stat) -> FileId {
    FileId { device: stat.st_dev, inode: stat.st_ino }
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

/// A new file system, not yet attached.
pub fn create(kind: &str, options: &[(&str, &str)]) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        rustix::mount::fsconfig_set_string(&context, *key, *value)?;
    }
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::MOUNT_ATTR_NOSUID,
    )?)
}

/// A copy of `source` and the mounts beneath it, not yet attached.
pub fn copy(source: impl AsFd, attributes: u64) -> io::Result<OwnedFd> {
    use OpenTreeFlags as F;
    let flags = F::OPEN_TREE_CLONE | F::OPEN_TREE_CLOEXEC | F::AT_EMPTY_PATH | F::AT_RECURSIVE;
    let tree = rustix::mount::open_tree(source, "", flags)?;
    sys::restrict_mount(&tree, attributes, Depth::Tree)?;
    Ok(tree)
}

pub fn attach(tree: impl AsFd, target: impl AsFd) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(rustix::mount::move_mount(tree, "", target, "", flags)?)
}

/// What [`make`] should leave at a path.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Directory,
    File,
    Link(&'a Path),
}

impl Node<'_> {
    /// The mount point that `tree` needs.
    pub fn under(tree: impl AsFd) -> io::Result<Node<'static>> {
        Ok(if file_type(tree)?.is_dir() { Node::Directory } else { Node::File })
    }

    pub fn matches(self, file: &OwnedFd) -> io::Result<bool> {
        let kind = file_type(file)?;
        Ok(match self {
            Node::Directory => kind.is_dir(),
            Node::File => kind.is_file(),
            Node::Link(target) => {
                kind.is_symlink()
                    && rustix::fs::readlinkat(file, "", [])?.as_bytes()
                        == target.as_os_str().as_bytes()
            }
        })
    }
}

/// Creates `path` and its parents, replacing anything of another kind. Never for a user's tree.
pub fn make(dir: impl AsFd, path: impl AsRef<Path>, node: Node) -> io::Result<OwnedFd> {
    let mut names = path.as_ref().iter().peekable();
    let mut current = dir.as_fd().try_clone_to_owned()?;
    while let Some(name) = names.next() {
        current = make_entry(
            &current,
            name,
            if names.peek().is_some() { Node::Directory } else { node },
        )?;
    }
    Ok(current)
}

/// The temporary directory of this number among `all`, which no command sees.
pub fn make_temporary(all: &Path, number: usize) -> io::Result<OwnedFd> {
    let dir = all.join(number.to_string());
    match rustix::fs::mkdir(&dir, Mode::RWXU) {
        Err(Errno::EXIST) => {}
        made => made.and_then(|()| rustix::fs::chmod(&dir, Mode::from_raw_mode(0o1777)))?,
    }
    locate(rustix::fs::CWD, dir)
}

fn make_entry(dir: &OwnedFd, name: &OsStr, node: Node) -> io::Result<OwnedFd> {
    // Commands that start together make the same entries, so losing a race is not an error.
    for _ in 0..8 {
        let progress = match locate(dir, name) {
            Ok(found) if node.matches(&found)? => return Ok(found),
            Ok(found) if file_type(&found)?.is_dir() => {
                cap_std::fs::Dir::from(dir.try_clone()?)
                    .remove_dir_all(name)
                    .or_else(|error| if is_absent(&error) { Ok(()) } else { Err(error) })?;
                Ok(())
            }
            Ok(_) => rustix::fs::unlinkat(dir, name, AtFlags::empty()),
            Err(error) if is_absent(&error) => match node {
                Node::Directory => rustix::fs::mkdirat(dir, name, Mode::from_raw_mode(0o755)),
                Node::File => rustix::fs::mknodat(
                    dir,
                    name,
                    FileType::RegularFile,
                    Mode::from_raw_mode(0o644),
                    0,
                ),
                Node::Link(target) => rustix::fs::symlinkat(target, dir, name),
            },
            Err(error) => return Err(error),
        };
        match progress {
            Ok(()) | Err(Errno::EXIST | Errno::NOENT | Errno::ISDIR) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Err(io::Error::other("another command keeps changing the mount point"))
}
