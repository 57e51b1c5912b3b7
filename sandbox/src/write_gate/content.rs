//! What a judged path holds, or is to hold.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags};
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Kind, Stamp};
use vouchsafe_common::text::unified_diff;
use vouchsafe_journal::Hash;

use super::entry::reopen;
use super::store::set_modified;
use super::{Entry, Found};
use crate::gitfiles::history::Blob;

/// The most that is judged, and shown to a person.
pub(super) const MAX_JUDGED: u64 = 4 << 20;

/// The bytes are the gate's own copy, so nothing can change them once they are judged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Content {
    File {
        bytes: Arc<[u8]>,
        mode: u32,
        modified: i64,
    },
    Link(Arc<[u8]>),
    /// It is too large, unreadable, or no plain file.
    Unread(Stamp),
}

/// One path's going from one content to another. `None` is nothing there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Transition {
    path: Hash,
    from: Option<Hash>,
    to: Option<Hash>,
}

impl Transition {
    pub(super) fn of(path: &Path, from: Option<&Content>, to: Option<&Content>) -> Self {
        let path = Hash::of(path.as_os_str().as_encoded_bytes());
        Self { path, from: from.map(Content::digest), to: to.map(Content::digest) }
    }

    pub(super) fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }
}

impl Content {
    pub fn of(file: &Found) -> Self {
        let stat = &file.stat;
        let read = || match stat.kind {
            Kind::Link => {
                Ok(Self::Link(rustix::fs::readlinkat(&file.handle, "", [])?.as_bytes().into()))
            }
            Kind::File if stat.size <= MAX_JUDGED => {
                let opened = File::from(reopen(&file.handle, OFlags::RDONLY, Mode::empty())?);
                let mut bytes = Vec::new();
                opened.take(stat.size).read_to_end(&mut bytes)?;
                Ok(Self::File { bytes: bytes.into(), mode: stat.mode, modified: stat.modified })
            }
            _ => Err(io::Error::from(io::ErrorKind::InvalidData)),
        };
        read().unwrap_or(Self::Unread(stat.stamp()))
    }

    /// What a draft holds. It is read through the descriptor, whatever its mode has become.
    pub fn of_draft(file: &File) -> io::Result<Self> {
        let stat = disk::Stat::of(file)?;
        if stat.size > MAX_JUDGED {
            return Ok(Self::Unread(stat.stamp()));
        }
        let mut bytes = vec![0; stat.size as usize];
        let length = file.read_at(&mut bytes, 0)?;
        Ok(Self::File { bytes: bytes[..length].into(), mode: stat.mode, modified: stat.modified })
    }

    /// Those of a plain file.
    pub fn bytes(&self) -> Option<&[u8]> {
        if let Self::File { bytes, .. } = self { Some(bytes) } else { None }
    }

    pub fn is_executable(&self) -> bool {
        matches!(self, Self::File { mode, .. } if mode & 0o111 != 0)
    }

    pub fn with_bytes(&self, bytes: Vec<u8>) -> Self {
        match *self {
            Self::File { mode, modified, .. } => Self::File { bytes: bytes.into(), mode, modified },
            _ => self.clone(),
        }
    }

    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } = self { Some(*mode) } else { None }
    }

    pub fn with_mode(&self, mode: u32) -> Self {
        match self {
            Self::File { bytes, modified, .. } => {
                Self::File { bytes: Arc::clone(bytes), mode, modified: *modified }
            }
            other => other.clone(),
        }
    }

    /// Whether it can do nothing that `old` could not, and all that it could. A hook runs only if
    /// it is executable.
    pub fn acts_like(&self, old: &Self) -> bool {
        match (self, old) {
            (Self::File { bytes, .. }, Self::File { bytes: known, .. }) => {
                let owner_can_run = |it: &Self| it.mode().is_some_and(|mode| mode & 0o500 == 0o500);
                bytes == known
                    && old.is_executable() == self.is_executable()
                    && (owner_can_run(self) || !owner_can_run(old))
            }
            (Self::Link(target), Self::Link(known)) => target == known,
            _ => false,
        }
    }

    pub fn as_blob(&self) -> Option<Blob<'_>> {
        match self {
            Self::File { bytes, .. } => {
                Some(Blob::File { bytes, executable: self.is_executable() })
            }
            Self::Link(target) => Some(Blob::Link(target)),
            Self::Unread(_) => None,
        }
    }

    pub fn digest(&self) -> Hash {
        match self {
            Self::File { bytes, .. } => {
                Hash::of(&[&[b'f', u8::from(self.is_executable())], &bytes[..]].concat())
            }
            Self::Link(target) => Hash::of(&[b"l", &target[..]].concat()),
            Self::Unread(stamp) => Hash::of(format!("u{stamp:?}").as_bytes()),
        }
    }

    /// Puts it at `entry` as a new file, to which the command holds no descriptor.
    pub fn write(&self, entry: &Entry, durably: bool) -> io::Result<()> {
        match self {
            Self::File { bytes, mode, modified } => entry.replace(|mut file| {
                let old = entry.found.as_ref().filter(|it| it.stat.kind == Kind::File);
                if let Some(Ok(old)) =
                    old.map(|it| reopen(&it.handle, OFlags::RDONLY, Mode::empty()))
                {
                    disk::copy_metadata(old, file)?;
                }
                file.write_all(bytes)?;
                rustix::fs::fchmod(file, Mode::from_raw_mode(*mode))?;
                set_modified(file, *modified)?;
                if durably { file.sync_data() } else { Ok(()) }
            }),
            Self::Link(target) => entry.replace_with_link(target),
            Self::Unread(_) => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// The change as a person is shown it: hunks, and whatever those cannot show.
pub(super) fn describe(old: Option<&Content>, new: Option<&Content>) -> (String, Vec<String>) {
    let text = |side: Option<&Content>| match side {
        None => String::new(),
        Some(Content::File { bytes, .. }) => bytes.to_str_lossy().into_owned(),
        Some(Content::Link(target)) => format!("a link to {}\n", target.as_bstr()),
        Some(Content::Unread(Stamp { size, .. })) => format!("{size} bytes that were not read\n"),
    };
    let is_executable = |side: Option<&Content>| side.is_some_and(Content::is_executable);
    let notes = [
        (new.is_none(), "The file would be removed."),
        (old.is_none() && new.and_then(Content::bytes) == Some(b""), "The file would be empty."),
        (is_executable(new) && !is_executable(old), "The file would be executable."),
        (
            is_executable(old) && new.is_some() && !is_executable(new),
            "The file would no longer be executable, so a hook would not run.",
        ),
        (matches!(new, Some(Content::Link(_))), "It would be a symbolic link."),
    ];
    let notes = notes.into_iter().filter(|it| it.0).map(|it| it.1.to_owned());
    (unified_diff(&text(old), &text(new)), notes.collect())
}
