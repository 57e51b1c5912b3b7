//! A command's ledger: each path that it changes, written down before the change is made.
//!
//! It is a file of JSON lines in the command's directory, beside the files that were kept. The
//! supervisor holds a lock on it for as long as it may add to it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{Identity, Stamp, Stat};
use vouchsafe_common::frames::words;

use super::progress::{Event, Progress};
use super::withdrawal::Locks;
use super::{Staging, Store, Tally};

pub const FILE: &str = "ledger";

#[derive(Serialize, Deserialize)]
pub(super) enum Record {
    /// The command is about to change this path.
    Began {
        #[serde(with = "words::path")]
        path: PathBuf,
        before: Option<Stat>,
        kind: PathKind,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_git: bool,
    },
    /// This content is in the file of this number.
    Kept {
        file: Identity,
        stamp: Stamp,
        copy: u64,
    },
    /// Git has taken over from the command's other programs at this path, or they from git.
    Handover {
        #[serde(with = "words::path")]
        path: PathBuf,
        stage: Stage,
    },
    /// This file, which is not the command's own, was renamed or linked to another name.
    Aliased(#[serde(with = "words::path")] PathBuf),
    /// A file has been given another name.
    Renamed {
        #[serde(with = "words::path")]
        from: PathBuf,
        #[serde(with = "words::path")]
        to: PathBuf,
    },
    /// What the command left there. Somebody else may have changed that since.
    Ended {
        #[serde(with = "words::path")]
        path: PathBuf,
        after: Option<Stat>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_shared: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_git: bool,
    },
    /// A protected file is about to be removed, which has yet to be judged.
    Removed {
        #[serde(with = "words::path")]
        path: PathBuf,
        copy: u64,
    },
    /// That removal needs no more attention.
    Settled(#[serde(with = "words::path")] PathBuf),
    /// The command has taken one of git's locks.
    Locked {
        #[serde(with = "words::path")]
        path: PathBuf,
        file: Identity,
    },
    /// It is about to add a loose object or a pack. This is on disk before any ref leads to that.
    Stored {
        #[serde(with = "words::path")]
        repository: PathBuf,
        name: String,
    },
    /// It is about to rename a directory that is or holds this repository.
    RepositoryMoves {
        #[serde(with = "words::path")]
        from: PathBuf,
        #[serde(with = "words::path")]
        to: PathBuf,
    },
    /// One of git's operations has got further.
    Operation {
        number: u64,
        event: Event,
    },
    Note(Note),
    /// The supervisor finished its work.
    Closed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PathKind {
    #[default]
    Plain,
    /// It was protected at the time, so no command chose what it held.
    Guarded,
    /// It is part of a linked worktree, or of a repository that the agent made, and is being removed.
    Git,
    /// It is part of a repository, and is moving with the whole of that.
    Moved,
}

impl PathKind {
    pub fn is_plain(&self) -> bool {
        *self == Self::Plain
    }
}

/// Something for the command's account, besides the paths that changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    Refused {
        #[serde(with = "words::path")]
        path: PathBuf,
        why: Refusal,
    },
    /// A change was refused, or failed, after the call that made it had succeeded.
    Belated,
    /// The command ran a program that makes a sandbox, which cannot work in this one.
    NestedSandbox,
    /// It listens on a socket, which the person can reach where commands share their loopback.
    Listens,
    /// A git hook was killed with the command.
    HookKilled,
    /// A write by somebody else to a file that the command had open may have gone unnoticed.
    OutOfWatches,
    /// This many removals of objects were reported as made, and were not.
    ObjectsLeft {
        #[serde(with = "words::path")]
        repository: PathBuf,
        count: usize,
    },
    /// This many files changed among installed packages or in a cache.
    Counted {
        #[serde(with = "words::path")]
        dir: PathBuf,
        count: usize,
        names: Tally,
    },
    Staged(Staging),
    /// A directory of installed packages or a cache was renamed, alone or with one above it.
    PackagesMoved {
        #[serde(with = "words::path")]
        from: PathBuf,
        #[serde(with = "words::path")]
        to: PathBuf,
        directory: Identity,
    },
    /// The file was given an inode of its own, so its hard links did not change with it.
    Unshared(#[serde(with = "words::path")] PathBuf),
    /// This log of a ref was written again without the password that it held.
    PasswordRemoved(#[serde(with = "words::path")] PathBuf),
    /// This log of a ref was replaced or removed. What it held is in the file of this number.
    LogReplaced {
        #[serde(with = "words::path")]
        path: PathBuf,
        copy: u64,
    },
    Settings {
        #[serde(with = "words::path")]
        path: PathBuf,
        keys: Vec<String>,
    },
    RefRemoved {
        #[serde(with = "words::path")]
        repository: PathBuf,
        name: String,
        id: String,
        /// For a stash, [those of the same second](crate::gitfiles::reflogs::peers_of).
        #[serde(default)]
        peers: Vec<String>,
    },
    /// It made this git directory, of a repository or a worktree.
    RepositoryMade(#[serde(with = "words::path")] PathBuf),
    RefAdded {
        #[serde(with = "words::path")]
        repository: PathBuf,
        name: String,
        id: String,
    },
    /// What it added to a repository's objects.
    Objects {
        #[serde(with = "words::path")]
        repository: PathBuf,
        /// The commits and tags that a ref leads to.
        reachable: Vec<String>,
        /// When it first wrote there, in nanoseconds since the Unix epoch.
        began: i64,
        is_agents: bool,
    },
    /// What became of a git command that was killed or refused a change.
    Withdrawal(Withdrawal, #[serde(with = "words::path")] PathBuf),
    /// The file could not be given back what it held. A copy is in the file of this number.
    NotPutBack {
        #[serde(with = "words::path")]
        path: PathBuf,
        copy: u64,
        cause: String,
    },
    /// What the command wrote was allowed, and could not be stored.
    NotWritten {
        #[serde(with = "words::path")]
        path: PathBuf,
        cause: String,
    },
}

/// Each is about a repository, unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Withdrawal {
    /// All that git did has been taken back.
    Whole,
    /// Its latest change to the files has been.
    Checkout,
    /// So has its change to this file of settings.
    Settings,
    /// But for this file, which has been changed since.
    FileStays,
    /// It was the first in this working tree, whose index now leaves out the files that are missing.
    LeftOut,
    /// Somebody has built on its work, or removed what taking that back would need.
    Incomplete,
    /// The same, and it has a stash.
    EditsPutAside,
}

/// Why the gate refused a change. Each reads as the end of "refused a change to PATH: ".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("it was not approved")]
    Unapproved,
    #[error("its removal was not approved")]
    UnapprovedRemoval,
    #[error("the command was stopped before it had finished writing it")]
    Unfinished,
    #[error("only git may change a repository's refs, index and settings, and nothing its objects")]
    History,
    #[error("a migration of refs that is cut short loses them; run it outside the sandbox")]
    Migration,
    #[error("undo cannot give a reftable its reflog back; shorten that outside the sandbox")]
    LogInTables,
    #[error("it belongs to a worktree that is out of the command's reach, and still exists")]
    DistantWorktree,
    #[error("it changed while the question was open; run the command again")]
    Overtaken,
    #[error("only a plain file may be there")]
    NotAFile,
    #[error("it has more than {} MiB, which is too much to show", super::content::MAX_JUDGED >> 20)]
    TooLarge,
    #[error("a hard link or a swap would let it change unjudged; copy it instead")]
    Aliased,
    #[error("it holds a directory that cannot be listed, so what it would bring is unknown")]
    Unlistable,
    #[error("it has hard links elsewhere, and cannot be given a file of its own here")]
    Shared,
    #[error("the disk has no room for a copy of what it holds, so the change could not be undone")]
    NoRoom,
    #[error(
        "it is masked, so git's whole change is taken back; leave the file out, or run that git command yourself"
    )]
    Masked,
    #[error(
        "git would stage the version that the command sees over the person's; stage other files by name, or start again once they have committed theirs"
    )]
    Outdated,
    #[error(
        "the worktree would lie in the sandbox's own home, out of your sight; make it in the workspace or in an added directory"
    )]
    PrivateWorktree,
}

impl Refusal {
    pub(super) fn errno(self) -> Errno {
        match self {
            Self::NoRoom => Errno::NOSPC,
            Self::TooLarge => Errno::FBIG,
            // Programs take this as their cue to copy.
            Self::Aliased => Errno::XDEV,
            _ => Errno::ACCESS,
        }
    }
}

#[derive(Default)]
pub(super) struct Writer {
    /// Made at the first change, so a command that changes nothing leaves nothing.
    file: Option<File>,
    length: u64,
    unwritten: Vec<u8>,
}

impl Writer {
    /// Goes on with a ledger whose supervisor is gone, after its last whole line.
    pub fn resume(file: File, length: u64) -> Self {
        Self { file: Some(file), length, unwritten: Vec::new() }
    }

    pub fn is_used(&self) -> bool {
        self.file.is_some() || !self.unwritten.is_empty()
    }

    pub fn push(&mut self, record: &Record) {
        // No record has anything that JSON cannot hold.
        let _ = serde_json::to_writer(&mut self.unwritten, record);
        self.unwritten.push(b'\n');
    }

    /// After a failure the same bytes are written again in the same place, so no line stays torn.
    pub fn flush(&mut self, store: &Store) -> io::Result<()> {
        if self.unwritten.is_empty() {
            return Ok(());
        }
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(store.create_ledger()?),
        };
        file.write_all_at(&self.unwritten, self.length)?;
        self.length += self.unwritten.len() as u64;
        self.unwritten.clear();
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.as_ref().map_or(Ok(()), File::sync_data)
    }
}

/// What a command did to one path, with nobody else's change in between.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub kind: PathKind,
    pub before: Option<Stat>,
    /// The number of the file that holds what was there, if that had to be kept.
    pub copy: Option<u64>,
    pub after: Option<Stat>,
    /// Somebody else wrote to that file while the command had it open, so it is the work of both.
    pub is_shared: bool,
    /// Git made the change in a checkout, or the part of it that follows `stages`.
    pub by_git: bool,
    pub stages: Vec<Stage>,
    /// The name that the file had before the command, if that was another.
    pub from: Option<PathBuf>,
}

/// What a path held when git took over from the command's other programs, or they from git.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stage {
    pub file: Option<Stat>,
    pub by_git: bool,
}

/// Follows a ledger as it grows.
#[derive(Default)]
pub struct Reader {
    /// How much has been read.
    pub length: u64,
    pub is_closed: bool,
    /// The changes that have ended, and the notes, since they were last taken.
    pub changes: Vec<Change>,
    pub notes: Vec<Note>,
    /// The paths that the command may still be changing.
    pub open: BTreeMap<PathBuf, (Option<Stat>, PathKind)>,
    /// Those of them that git was the last to change, in a checkout.
    pub(super) checked_out: HashSet<PathBuf>,
    /// The files that it may have read under other names.
    pub aliased: Vec<PathBuf>,
    /// Each name to which it has renamed a file, with the name that this had at first.
    pub renamed: HashMap<PathBuf, PathBuf>,
    /// The loose objects and the packs that it has added, by repository.
    pub stored: BTreeMap<PathBuf, Vec<String>>,
    stages: HashMap<PathBuf, Vec<Stage>>,
    /// By their names now, the first names of the files that it has renamed.
    first_names: HashMap<PathBuf, PathBuf>,
    kept: HashMap<(Identity, Stamp), u64>,
    all_kept: Vec<u64>,
    pub(super) removals: BTreeMap<PathBuf, u64>,
    pub(super) locks: Locks,
    pub(super) operations: BTreeMap<u64, Progress>,
}

impl Reader {
    /// Reads what has been added to the ledger in `dir`, up to `end`. There may be none.
    pub fn read(&mut self, dir: &Path, end: u64) -> io::Result<()> {
        let mut file = match File::open(dir.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => BufReader::with_capacity(1 << 16, file?),
        };
        file.seek(SeekFrom::Start(self.length))?;
        let mut line = Vec::new();
        while self.length < end && file.read_until(b'\n', &mut line)? > 0 {
            // A line that is torn stands for a change that was never made.
            let record = line.strip_suffix(b"\n").and_then(|it| serde_json::from_slice(it).ok());
            let Some(record) = record else { break };
            self.apply(record);
            self.length += line.len() as u64;
            line.clear();
        }
        Ok(())
    }

    /// Git's files whose locks the command has taken, in order to change them.
    pub fn locked(&self) -> impl Iterator<Item = PathBuf> {
        self.locks.keys().map(|lock| lock.with_extension(""))
    }

    /// The number of every file that has been kept.
    pub fn copies(&self) -> impl Iterator<Item = u64> {
        self.all_kept.iter().copied()
    }

    pub fn copy_of(&self, file: &Stat) -> Option<u64> {
        self.kept.get(&(file.identity(), file.stamp())).copied()
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Began { path, before, kind, by_git } => {
                self.checked_out.extend(by_git.then(|| path.clone()));
                self.open.insert(path, (before, kind));
            }
            Record::Kept { file, stamp, copy } => {
                self.kept.insert((file, stamp), copy);
                self.all_kept.push(copy);
            }
            Record::Handover { path, stage } => {
                match stage.by_git {
                    true => self.checked_out.remove(&path),
                    false => self.checked_out.insert(path.clone()),
                };
                self.stages.entry(path).or_default().push(stage);
            }
            Record::Aliased(path) => self.aliased.push(path),
            Record::Renamed { from, to } => {
                let was_there = self.open.get(&from).is_some_and(|(before, _)| before.is_some());
                // A new file that takes a name, as in `sed -i`, stands for the one that had it.
                let first = self.first_names.remove(&from).or(was_there.then_some(from));
                self.renamed.extend(first.clone().map(|first| (to.clone(), first)));
                self.first_names.extend(first.map(|first| (to, first)));
            }
            Record::Ended { path, after, is_shared, by_git } => {
                let from =
                    self.first_names.remove(&path).filter(|it| *it != path && after.is_some());
                self.checked_out.remove(&path);
                if let Some((before, kind)) = self.open.remove(&path) {
                    let copy = before.and_then(|it| self.copy_of(&it));
                    self.changes.push(Change {
                        stages: self.stages.remove(&path).unwrap_or_default(),
                        from,
                        path,
                        kind,
                        before,
                        copy,
                        after,
                        is_shared,
                        by_git,
                    });
                }
            }
            Record::Removed { path, copy } => drop(self.removals.insert(path, copy)),
            Record::Settled(path) => drop(self.removals.remove(&path)),
            Record::Stored { repository, name } => {
                self.stored.entry(repository).or_default().push(name)
            }
            // They stay under the old name too, since the rename may fail.
            Record::RepositoryMoves { from, to } => {
                if let Some(names) = self.stored.get(&from).cloned() {
                    self.stored.insert(to, names);
                }
            }
            Record::Locked { path, file } => drop(self.locks.insert(path, file)),
            Record::Operation { number, event: Event::Finished } => {
                self.operations.remove(&number);
            }
            Record::Operation { number, event } => {
                self.operations.entry(number).or_default().apply(event);
            }
            Record::Note(note) => self.notes.push(note),
            Record::Closed => self.is_closed = true,
        }
    }
}
