//! How a change to a file is written down.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::write_gate::ledger::PathKind;

/// A larger file is not read, so it is known by its stamp.
pub const MAX_KEPT: u64 = 8 << 20;
/// The most content that is kept for one call.
const MAX_IMAGES: usize = 256 << 20;

/// A side is `None` when nothing was there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    #[serde(serialize_with = "super::api::lossy")]
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// The kept file that holds `before`, if the journal does not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<String>,
    #[serde(default, skip_serializing_if = "PathKind::is_plain")]
    pub kind: PathKind,
    /// Git wrote it in a checkout, merge or the like, so the text is from the repository.
    #[serde(default, rename = "byGit", skip_serializing_if = "std::ops::Not::not")]
    pub by_git: bool,
    /// The path from which the file was renamed. It may have been edited too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// Of the ignored files, only such a one is marked.
    #[serde(skip)]
    pub is_ignored_document: bool,
}

/// Stands for what a file holds, without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    /// It tells where a file went that was only renamed.
    pub inode: u64,
    pub size: u64,
    /// Nanoseconds since the Unix epoch.
    pub modified: i64,
}

impl From<&Stat> for FileStamp {
    fn from(stat: &Stat) -> Self {
        Self { inode: stat.id.inode, size: stat.size, modified: stat.modified }
    }
}

impl FileStamp {
    /// A copy that keeps the time counts as the same.
    pub fn matches(&self, other: &Self) -> bool {
        (self.size, self.modified) == (other.size, other.modified)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Version {
    File {
        mode: u32,
        digest: Hash,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stamp: Option<FileStamp>,
    },
    /// A file that is ignored, secret or large, and so was not read.
    Stamped {
        mode: u32,
        stamp: FileStamp,
    },
    /// The digest is of its target's name.
    Link {
        digest: Hash,
    },
    Directory {
        mode: u32,
    },
    Unread {
        why: Unread,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum Unread {
    /// Even its digest would let a short secret be guessed.
    #[error("it is secret, so no copy is kept")]
    Secret,
    #[error("it has more than {} MiB", MAX_KEPT >> 20)]
    TooLarge,
    #[error("there was no room for a copy")]
    NoRoom,
    #[error("it could not be read")]
    Unreadable,
    #[error("it is not a regular file")]
    Special,
    #[error("its name is not UTF-8")]
    Name,
    #[error("it was moved there from a file of which no copy is kept")]
    Moved,
    #[error("it held a secret that is masked in the copy, and is no longer known")]
    Masked,
    #[error("links were too tangled to tell whether it is secret, so it was not read")]
    Tangled,
    #[error("someone else wrote to it while the command had it open")]
    Shared,
}

impl From<Unread> for Version {
    fn from(why: Unread) -> Self {
        Self::Unread { why }
    }
}

impl Version {
    /// `stat` is of the file that holds these bytes.
    pub fn file(bytes: &[u8], stat: &Stat) -> Self {
        match bytes.len() as u64 {
            ..=MAX_KEPT => {
                Self::File { mode: stat.mode, digest: Hash::of(bytes), stamp: Some(stat.into()) }
            }
            _ => Self::stamped(stat),
        }
    }

    pub fn stamped(stat: &Stat) -> Self {
        Self::Stamped { mode: stat.mode, stamp: stat.into() }
    }

    pub fn digest(&self) -> Option<Hash> {
        match self {
            Self::File { digest, .. } | Self::Link { digest } => Some(*digest),
            Self::Stamped { .. } | Self::Directory { .. } | Self::Unread { .. } => None,
        }
    }

    pub fn stamp(&self) -> Option<FileStamp> {
        match self {
            Self::File { stamp, .. } => *stamp,
            Self::Stamped { stamp, .. } => Some(*stamp),
            Self::Link { .. } | Self::Directory { .. } | Self::Unread { .. } => None,
        }
    }

    /// That of a plain file.
    pub fn mode(&self) -> Option<u32> {
        if let Self::File { mode, .. } | Self::Stamped { mode, .. } = self {
            Some(*mode)
        } else {
            None
        }
    }

    /// Whether both are known to be the same. One directory is as good as another, whatever
    /// their modes.
    pub fn same(one: Option<Self>, other: Option<Self>) -> bool {
        let (Some(one), Some(other)) = (one, other) else {
            return one.is_none() && other.is_none();
        };
        match (one.digest().zip(other.digest()), one.stamp().zip(other.stamp())) {
            _ if one.mode() != other.mode() => false,
            (Some((digest, other)), _) => digest == other,
            (None, Some((stamp, other))) => stamp.matches(&other),
            (None, None) => one.is_directory() && other.is_directory(),
        }
    }

    /// Whether both are directories, with different modes.
    pub fn differ_as_directories(one: Option<Self>, other: Option<Self>) -> bool {
        one != other && [one, other].iter().all(|side| side.is_some_and(|it| it.is_directory()))
    }

    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }
}

impl Changed {
    pub fn new(path: &Path, before: Option<Version>, after: Option<Version>) -> Self {
        Self {
            path: path.to_owned(),
            before,
            after,
            kept: None,
            kind: PathKind::Plain,
            by_git: false,
            from: None,
            is_ignored_document: false,
        }
    }

    /// Whether this is the file that it left.
    pub(super) fn has_left(&self, file: &Stat) -> bool {
        self.after.is_some_and(|it| it.stamp().is_none_or(|it| it.matches(&file.into())))
    }

    /// Whether somebody has since changed or removed the file that it left, or wrote to that too.
    pub(super) fn is_overtaken(&self) -> bool {
        self.after == Some(Unread::Shared.into())
            || self.after.is_some_and(|it| !it.is_directory())
                && !disk::stat(&self.path).is_some_and(|it| self.has_left(&it))
    }

    /// What became of the file. `None` if only a directory came or went.
    pub fn effect(&self) -> Option<ChangeKind> {
        let is_file = |side: Option<Version>| side.is_some_and(|it| !it.is_directory());
        match (is_file(self.before), is_file(self.after)) {
            (false, true) => Some(ChangeKind::Created),
            (true, true) => Some(ChangeKind::Modified),
            (true, false) => Some(ChangeKind::Deleted),
            (false, false) => None,
        }
    }
}

impl ChangeKind {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Created => "created",
            Self::Modified => "changed",
            Self::Deleted => "deleted",
        }
    }
}

/// The contents of changed files, each after its length in four bytes, little end first. If the
/// length has its top bit set, the content is masked and starts with the digest of the original.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Images {
    packed: Vec<u8>,
    /// Where each content is.
    digests: HashMap<Hash, Range<usize>>,
    /// How much it may hold.
    room: usize,
}

impl Images {
    const MASKED: u32 = 1 << 31;

    /// `room` is what the session's journal can still take.
    pub fn with_room(room: u64) -> Self {
        Self { room: MAX_IMAGES.min(room as usize), ..Self::default() }
    }

    /// Adds the content of a version, if it has one and there is room.
    pub fn add(&mut self, version: &Version, content: impl FnOnce() -> Option<Vec<u8>>) {
        if let Some(digest) = version.digest().filter(|it| !self.digests.contains_key(it))
            && let Some(bytes) = content().filter(|it| self.packed.len() + it.len() < self.room)
        {
            self.packed.extend((bytes.len() as u32).to_le_bytes());
            self.digests.insert(digest, self.packed.len()..self.packed.len() + bytes.len());
            self.packed.extend(bytes);
        }
    }

    pub fn get(&self, digest: &Hash) -> Option<&[u8]> {
        self.packed.get(self.digests.get(digest)?.clone())
    }

    pub fn holds(&self, version: &Version) -> bool {
        version.digest().is_some_and(|digest| self.digests.contains_key(&digest))
    }

    pub fn into_packed(self) -> Vec<u8> {
        self.packed
    }

    pub fn mask<'a>(packed: &'a [u8], mask: impl Fn(&[u8]) -> Cow<[u8]>) -> Cow<'a, [u8]> {
        let images: Vec<_> = Self::split(packed).map(|(_, real)| (real, mask(real))).collect();
        if images.iter().all(|(_, masked)| matches!(masked, Cow::Borrowed(_))) {
            return packed.into();
        }
        let mut repacked = Vec::with_capacity(packed.len());
        for (real, masked) in images {
            let (flag, bytes) = match masked {
                Cow::Borrowed(_) => (0, masked),
                Cow::Owned(masked) => {
                    (Self::MASKED, [&Hash::of(real).0[..], &masked].concat().into())
                }
            };
            repacked.extend((bytes.len() as u32 | flag).to_le_bytes());
            repacked.extend_from_slice(&bytes);
        }
        repacked.into()
    }

    /// Each content, which may be masked, with the digest of the original.
    pub fn unpack(packed: &[u8]) -> impl Iterator<Item = (Hash, &[u8])> {
        Self::split(packed).map(|(masked, bytes)| match bytes.split_first_chunk() {
            Some((digest, rest)) if masked => (Hash(*digest), rest),
            _ => (Hash::of(bytes), bytes),
        })
    }

    fn split(mut packed: &[u8]) -> impl Iterator<Item = (bool, &[u8])> {
        std::iter::from_fn(move || {
            let (length, rest) = packed.split_first_chunk()?;
            let length = u32::from_le_bytes(*length);
            let (bytes, rest) = rest.split_at_checked((length & !Self::MASKED) as usize)?;
            packed = rest;
            Some((length & Self::MASKED != 0, bytes))
        })
    }
}
