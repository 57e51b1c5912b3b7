//! What one confined command may see and do.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::FileId;
use vouchsafe_common::frames::words;

use super::{Diversion, Tier};
use crate::write_gate::Terms;

/// Everything the broker decided about one command. System directories, `/dev` and `/proc`
/// are the same for every command and are not listed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The program and its arguments. The program is looked up in the plan's `PATH`.
    pub argv: Vec<OsString>,
    #[serde(with = "words::path")]
    pub cwd: PathBuf,
    /// The whole environment.
    #[serde(with = "words::variables")]
    pub env: Vec<(OsString, OsString)>,
    /// Applied parents first, whatever their order here. Of two at one path, the later is on top.
    pub mounts: Vec<Mount>,
    /// The TCP ports on loopback that vouchsafe offers this command: the proxy's, and granted ones.
    /// The `full` tier ignores them, since its loopback holds nothing of the host's.
    pub ports: Vec<u16>,
    /// Present if the command has a proxy.
    pub diversion: Option<Diversion>,
    /// Directories in the private home that programs record the paths of. The `landlock` tier's
    /// home has another path, so there it leads these into it.
    pub recorded_places: Vec<String>,
    /// A standard stream is a terminal made for this command, and becomes its controlling one.
    pub terminal: bool,
    /// Commands of a session share `/tmp` and `/dev/shm` if this number is the same.
    pub temporary: usize,
    /// For its writes to the host's files. The roots in it are taken from `mounts`.
    pub gate: Terms,
}

/// How many of a command's calls its supervisor hears of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scrutiny {
    Usual,
    /// In the `full` tier, every open too. In the `landlock` tier, every question about a file.
    Close,
}

impl Plan {
    pub(super) fn scrutiny(&self, tier: Tier) -> Scrutiny {
        let is_needed = match tier {
            // Git takes a file for changed if its size is not that of what it reads.
            Tier::Landlock => {
                self.mounts.iter().any(|it| matches!(it.kind, MountKind::Substitute(_)))
                    || !self.recorded_places.is_empty()
            }
            // Git replaces its settings by renaming, which takes a mount off them.
            _ => !self.gate.credentialed.is_empty(),
        };
        if is_needed { Scrutiny::Close } else { Scrutiny::Usual }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    /// Where it appears to the command: absolute, with no symbolic link in it.
    #[serde(with = "words::path")]
    pub at: PathBuf,
    pub kind: MountKind,
}

impl Mount {
    /// Shows one of the user's files or directories at its own path.
    pub fn in_place(path: PathBuf, identity: Option<FileId>, access: Access) -> Mount {
        let source = Source { path: path.clone(), identity };
        Mount { at: path, kind: MountKind::Host { source, access } }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum MountKind {
    /// A file or directory of the user's. No mount point is ever created beneath it.
    Host { source: Source, access: Access },
    /// A directory of vouchsafe's own, such as the private home. Mount points beneath it are
    /// created as needed, replacing whatever an earlier command left in their way.
    Private { source: Source, access: Access },
    /// Covers an existing file or directory with one that cannot be opened. On a file, it goes
    /// along when a directory above it is renamed.
    Mask,
    /// A mask above which no directory can be renamed.
    FixedMask,
    /// A mask that can be read, and gives what this file of vouchsafe's own holds.
    Substitute(Source),
    /// Makes what is already there read-only, and keeps it at its path.
    Freeze,
    /// A symbolic link, for toolchains that `PATH` reaches through one.
    Link {
        #[serde(with = "words::path")]
        target: PathBuf,
    },
}

/// A host path with no symbolic link in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    /// When given, the command does not start unless the path still names this file.
    pub identity: Option<FileId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    ReadWrite,
}
