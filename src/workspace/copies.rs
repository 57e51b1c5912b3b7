//! Copies of files as they were, in a file with no name that ends with the session.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use vouchsafe_journal::Hash;

use super::changes::{MAX_KEPT, Unread, Version};
use super::disk::{self, Kind, Stat};

/// The copies take this much at most, and no more than a quarter of the free space.
const MAX_COPIES: u64 = 512 << 20;
/// How much is read ahead of a command for digests alone. A file costs a block besides its size.
const MAX_DIGESTED: u64 = 4 << 20;
const BLOCK: u64 = 4 << 10;

/// What a session needs of each file from before a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    Contents,
    /// It runs one program, and cannot undo.
    Digests,
}

/// A version, and where its content is.
#[derive(Clone, Copy)]
pub struct Entry {
    pub version: Version,
    extent: Option<(u64, usize)>,
}

impl From<Version> for Entry {
    fn from(version: Version) -> Self {
        Self { version, extent: None }
    }
}

impl From<Unread> for Entry {
    fn from(why: Unread) -> Self {
        Version::Unread { why }.into()
    }
}

pub struct Copies {
    keep: Keep,
    dir: PathBuf,
    /// Made on first use.
    pack: Option<File>,
    used: u64,
    limit: u64,
}

impl Copies {
    pub fn new(state_dir: &Path, keep: Keep) -> Self {
        let limit = if keep == Keep::Contents { MAX_COPIES } else { MAX_DIGESTED };
        Self { keep, dir: state_dir.to_owned(), pack: None, used: 0, limit }
    }

    pub fn has_room_for(&self, stat: &Stat) -> bool {
        self.used + stat.size <= self.limit
    }

    /// Reads the very file that `stat` describes.
    pub fn take(&mut self, path: &Path, stat: &Stat) -> Entry {
        let read = match stat.kind {
            _ if path.to_str().is_none() => return Unread::Name.into(),
            Kind::Directory => return Version::Directory { mode: stat.mode }.into(),
            Kind::File if stat.size > MAX_KEPT => return Unread::TooLarge.into(),
            Kind::File => read(path, stat).map(|bytes| (Version::file(&bytes, stat.mode), bytes)),
            Kind::Link => disk::read_link(path).map(|target| {
                let bytes = target.into_os_string().into_encoded_bytes();
                (Version::Link { digest: Hash::of(&bytes) }, bytes)
            }),
            _ => return Unread::Special.into(),
        };
        match read {
            Ok((version, bytes)) => Entry { version, extent: self.append(&bytes) },
            Err(_) => Unread::Unreadable.into(),
        }
    }

    pub fn content(&self, entry: &Entry) -> Option<Vec<u8>> {
        let (at, length) = entry.extent?;
        let mut bytes = vec![0; length];
        self.pack.as_ref()?.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
    }

    fn append(&mut self, bytes: &[u8]) -> Option<(u64, usize)> {
        let (at, end) = (self.used, self.used + bytes.len() as u64);
        if self.keep == Keep::Digests {
            self.used = end + BLOCK;
            return None;
        }
        if self.pack.is_none() {
            let space = rustix::fs::statvfs(&self.dir).ok()?;
            self.limit = MAX_COPIES.min(space.f_bavail.saturating_mul(space.f_frsize) / 4);
            self.pack = tempfile::tempfile_in(&self.dir).ok();
        }
        self.pack.as_ref().filter(|_| end <= self.limit)?.write_all_at(bytes, at).ok()?;
        self.used = end;
        Some((at, bytes.len()))
    }
}

fn read(path: &Path, expected: &Stat) -> io::Result<Vec<u8>> {
    let (file, stat) = disk::open_file(path, MAX_KEPT)?;
    // Only that file is known not to be secret.
    if stat.identity() != expected.identity() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let mut bytes = Vec::with_capacity(stat.size as usize);
    file.take(stat.size).read_to_end(&mut bytes).map(|_| bytes)
}
