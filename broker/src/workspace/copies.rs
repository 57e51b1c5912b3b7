//! Where the write gate keeps ledgers and files, and for how long.
//!
//! Each command that changes something has a directory beneath its session's. Once its account is
//! in the journal, only the files that the journal does not hold stay there.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::write_gate::{Entry, Found, StateDirs, ledger};

use super::MAX_KEPT;
use super::leftovers::OPEN_LEDGERS;

const KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 60 * 60);
/// All sessions' kept files take this much at most, and no more than a quarter of the free space.
/// The latest command's stay whatever their size.
const MAX_KEPT_BYTES: u64 = 8 << 30;
/// A command that keeps less than this is no reason to look at the others again.
const NOTICEABLE: u64 = 1 << 20;
/// This file in a command's directory holds how many bytes are kept there.
const SIZE: &str = "size";
/// This directory lies beside those of a session's commands, and ages as they do.
const ORIGINALS: &str = "originals";

/// One session's part of the gate's directory.
pub struct Copies {
    root: PathBuf,
    session: PathBuf,
    open_ledgers: PathBuf,
    has_pruned: AtomicBool,
}

/// What an account has made needless in a command's directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    pub(super) dir: PathBuf,
    pub(super) copies: Vec<u64>,
    /// The account was the command's last.
    pub(super) is_over: bool,
}

/// The directory of a session's commands, beneath vouchsafe's state.
pub(super) fn kept_files_of(state: &Path, session: &str) -> PathBuf {
    state.join("gate/sessions").join(session)
}

/// Whether commands of a session that is closed were running when it ended.
pub fn has_unfinished_commands(state: &Path, session: &str) -> bool {
    children(&kept_files_of(state, session)).any(|dir| dir.join(ledger::FILE).exists())
}

/// Destroys the files that were kept for a session's undo.
pub fn erase_kept_files(state: &Path, session: &str) -> io::Result<()> {
    match fs::remove_dir_all(kept_files_of(state, session)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

impl Copies {
    pub(super) fn repositories(&self) -> PathBuf {
        self.root.join("repositories")
    }

    pub(super) fn new(state: &Path, workspace_state: &Path, session: &str) -> Self {
        Self {
            root: state.join("gate"),
            session: kept_files_of(state, session),
            open_ledgers: workspace_state.join(OPEN_LEDGERS),
            has_pruned: false.into(),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.session
    }

    /// The name starts with the operation's, and is new even if a crash has had that used before.
    pub(crate) fn dirs_for(&self, operation: &str) -> io::Result<StateDirs> {
        let repositories = self.repositories();
        for dir in [&repositories, &self.root.join("sessions"), &self.open_ledgers] {
            disk::make_private(dir)?;
        }
        let unique = getrandom::u32().map_err(io::Error::other)?;
        let command = format!("{}@{unique:08x}", operation.replace('/', "+"));
        let open_ledgers = self.open_ledgers.clone();
        Ok(StateDirs { repositories, session: self.session.clone(), command, open_ledgers })
    }

    /// The operation and the name of each command whose ledger is still there, oldest first.
    pub(super) fn unfinished(&self) -> Vec<(String, String)> {
        let with_ledger = |dir: PathBuf| {
            let written = disk::stat(&dir.join(ledger::FILE))?.modified;
            let name = dir.file_name()?.to_str()?;
            Some((written, name.rsplit_once('@')?.0.replace('+', "/"), name.to_owned()))
        };
        let mut found: Vec<_> = children(&self.session).filter_map(with_ledger).collect();
        found.sort();
        found.into_iter().map(|(_, operation, name)| (operation, name)).collect()
    }

    /// A kept file, by the name that an account gives it.
    pub fn find(&self, name: &str) -> Option<(PathBuf, Found)> {
        let (command, number) = name.split_once('/')?;
        let path = self.session.join(command).join(number.parse::<u64>().ok()?.to_string());
        let found = Entry::at(&path).ok().filter(|_| !command.starts_with('.'))?.found?;
        Some((path, found))
    }

    /// How many of a file's names are those that undo keeps, in any session.
    pub(crate) fn links_to(&self, file: &disk::Stat) -> usize {
        let commands = children(&self.root.join("sessions")).flat_map(|it| children(&it));
        let kept = commands.flat_map(|dir| fs::read_dir(dir).into_iter().flatten().flatten());
        let is_it = |path: &Path| disk::stat(path).is_some_and(|it| it.id == file.id);
        kept.filter(|entry| entry.ino() == file.id.inode && is_it(&entry.path())).count()
    }

    /// Keeps a content of which the journal holds only a masked copy.
    pub(crate) fn keep_original(&self, digest: Hash, bytes: &[u8]) -> io::Result<()> {
        let dir = self.session.join(ORIGINALS);
        disk::make_private(&dir)?;
        let mut staged = tempfile::NamedTempFile::new_in(&dir)?;
        staged.write_all(bytes)?;
        staged.as_file().sync_data()?;
        Ok(staged.persist(dir.join(digest.to_string())).map(drop)?)
    }

    pub fn original(&self, digest: Hash) -> Option<Vec<u8>> {
        let bytes = disk::read(&self.session.join(ORIGINALS).join(digest.to_string()), MAX_KEPT);
        bytes.ok().filter(|bytes| Hash::of(bytes) == digest)
    }

    /// Call this once the account is durable.
    pub(crate) fn remove(&self, Spent { dir, copies, is_over }: &Spent) {
        copies.iter().for_each(|copy| drop(fs::remove_file(dir.join(copy.to_string()))));
        if *is_over {
            let _ = fs::remove_file(dir.join(ledger::FILE));
            // It is still listed if its supervisor was killed.
            let command = dir.file_name().unwrap_or_default();
            let is_its =
                |ledger: &PathBuf| StateDirs::owner_of(ledger).is_some_and(|(_, it)| command == it);
            children(&self.open_ledgers).filter(is_its).for_each(|it| drop(fs::remove_file(it)));
            self.finish_keeping(dir);
        }
    }

    /// Call this when no more will be kept in a command's directory.
    pub(crate) fn finish_keeping(&self, dir: &Path) {
        if fs::remove_dir(dir).is_ok() {
            return;
        }
        let Ok(files) = disk::list(dir) else { return };
        let size: u64 = files.iter().map(|(_, stat)| stat.size.next_multiple_of(4096)).sum();
        let _ = fs::write(dir.join(SIZE), size.to_string());
        if !self.has_pruned.swap(true, Ordering::Relaxed) || size >= NOTICEABLE {
            self.prune(dir);
        }
    }

    fn prune(&self, latest: &Path) {
        let sessions: Vec<_> = children(&self.root.join("sessions")).collect();
        let describe = |dir: PathBuf| {
            let size =
                fs::read_to_string(dir.join(SIZE)).ok().and_then(|it| it.parse::<u64>().ok());
            Some((dir.symlink_metadata().ok()?.modified().ok()?, size, dir))
        };
        let mut commands: Vec<_> =
            sessions.iter().flat_map(|it| children(it)).filter_map(describe).collect();
        commands.sort_by(|one, other| other.cmp(one));
        let kept: u64 = commands.iter().filter_map(|(_, size, _)| *size).sum();
        let free = File::open(&self.root).and_then(disk::Space::of).map_or(u64::MAX, |it| it.free);
        let mut room = MAX_KEPT_BYTES.min(free.saturating_add(kept) / 4);
        let mut emptied = HashSet::<OsString>::new();
        for (changed, size, dir) in commands {
            let is_old = SystemTime::now().duration_since(changed).is_ok_and(|age| age > KEPT_FOR);
            let is_over_budget = size.is_some_and(|size| size > room);
            if dir == latest || !(is_old || is_over_budget) || is_running(&dir) {
                room = room.saturating_sub(size.unwrap_or(0));
            } else if fs::remove_dir_all(&dir).is_ok() && is_old {
                emptied.extend(dir.parent().map(Into::into));
            }
        }
        emptied.iter().for_each(|session| drop(fs::remove_dir(session)));
    }
}

impl Drop for Copies {
    fn drop(&mut self) {
        // This fails unless the session has kept nothing.
        let _ = fs::remove_dir(&self.session);
    }
}

fn is_running(dir: &Path) -> bool {
    File::open(dir.join(ledger::FILE)).is_ok_and(|ledger| ledger.try_lock().is_err())
}

pub(super) fn children(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}
