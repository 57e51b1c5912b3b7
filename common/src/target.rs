//! A resolved path, held by a handle on its directory so that it cannot be swapped once judged.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::disk::FileId;
use cap_std::fs::{Dir, File, Metadata, MetadataExt};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use vouchsafe_policy::AbsPath;

#[derive(Debug)]
pub struct Target {
    /// The deepest directory above it that exists.
    pub parent: Dir,
    /// The directories that are missing between `parent` and `name`.
    pub missing: PathBuf,
    pub name: OsString,
    /// `None` if it does not exist.
    pub metadata: Option<Metadata>,
}

impl Target {
    pub fn locate(path: &AbsPath) -> io::Result<Self> {
        let (directory, name) = match (path.parent(), path.file_name()) {
            (Some(directory), Some(name)) => (directory, name.to_owned()),
            _ => (Path::new("/"), ".".into()),
        };
        for existing in directory.ancestors() {
            let parent = match open_directory(CWD, existing, OFlags::PATH) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                opened => opened?,
            };
            let missing = directory.strip_prefix(existing).map_err(io::Error::other)?.to_owned();
            let metadata = match parent.symlink_metadata(&name) {
                _ if existing != directory => None,
                Err(error) if error.kind() == io::ErrorKind::NotFound => None,
                found => Some(found?),
            };
            return Ok(Self { parent, missing, name, metadata });
        }
        Err(io::ErrorKind::NotFound.into())
    }

    /// What has its name in `parent` now.
    pub fn afresh(&self, parent: Dir) -> Self {
        let metadata = parent.symlink_metadata(&self.name).ok();
        Self { parent, missing: PathBuf::new(), name: self.name.clone(), metadata }
    }

    pub fn identity(&self) -> Option<FileId> {
        self.metadata.as_ref().map(identity)
    }

    /// The directory that holds it, made if it is missing.
    pub fn make_parent(&self) -> io::Result<Dir> {
        let mut directory = self.parent.try_clone()?;
        for name in &self.missing {
            match directory.create_dir(name) {
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => directory = open_directory(&directory, Path::new(name), OFlags::PATH)?,
            }
        }
        Ok(directory)
    }

    /// Opens the very file that was located.
    pub fn open_file(&self) -> io::Result<File> {
        let metadata = self.metadata.as_ref().ok_or_else(not_found)?;
        if metadata.is_dir() {
            return Err(io::Error::other("it is a directory; use list_dir"));
        }
        // Opening a device or a FIFO can itself have an effect.
        if !metadata.is_file() {
            return Err(not_regular());
        }
        let (file, opened) = open_regular(&self.parent, Path::new(&self.name))?;
        if identity(&opened) != identity(metadata) {
            return Err(io::Error::other("it was replaced while the call waited; try again"));
        }
        Ok(file)
    }

    pub fn open_directory(&self) -> io::Result<Dir> {
        self.metadata.as_ref().ok_or_else(not_found)?;
        open_directory(&self.parent, Path::new(&self.name), OFlags::RDONLY)
    }
}

pub fn identity(metadata: &Metadata) -> FileId {
    FileId { device: metadata.dev(), inode: metadata.ino() }
}

/// Fails if any part of `path` is a link, which can only mean that it changed since it was judged.
pub fn open_directory(
    from: impl std::os::fd::AsFd,
    path: &Path,
    access: OFlags,
) -> io::Result<Dir> {
    let flags = access | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let opened = rustix::fs::openat2(from, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    Ok(Dir::from_std_file(opened.into()))
}

/// Opens a regular file beneath `directory`, without following a link or waiting on a FIFO.
pub fn open_regular(directory: &Dir, name: &Path) -> io::Result<(File, Metadata)> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    let opened = rustix::fs::openat2(directory, name, flags, Mode::empty(), resolve)?;
    let file = File::from_std(opened.into());
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(not_regular()) }
}

pub fn read_path(path: &AbsPath, limit: u64) -> io::Result<Vec<u8>> {
    read_at_most(Target::locate(path)?.open_file()?, limit)
}

/// All of a file, unless it has more than `limit` bytes.
pub fn read_at_most(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let too_large = |size: u64| {
        let size = size.div_ceil(1 << 20);
        let limit = limit >> 20;
        io::Error::other(format!("it has {size} MiB, and the limit is {limit}; use grep or bash"))
    };
    let size = file.metadata()?.len();
    if size > limit {
        return Err(too_large(size));
    }
    let mut bytes = Vec::with_capacity(size as usize);
    let size = file.take(limit + 1).read_to_end(&mut bytes)? as u64;
    if size > limit { Err(too_large(size)) } else { Ok(bytes) }
}

fn not_found() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "there is no such file or directory")
}

fn not_regular() -> io::Error {
    io::Error::other("it is not a regular file")
}
