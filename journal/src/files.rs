//! Where things live, and the few careful file operations that the rest relies on.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use crate::error::{At, Result};

pub(crate) const JOURNAL: &str = "journal.jsonl";
pub(crate) const PACK: &str = "content.pack";

/// The files of one chain: a session's, or the ledger's.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub id: String,
    pub dir: PathBuf,
    pub head: PathBuf,
}

impl Place {
    pub fn journal(&self) -> PathBuf {
        self.dir.join(JOURNAL)
    }

    pub fn pack(&self) -> PathBuf {
        self.dir.join(PACK)
    }

    /// Where the directory is built, unseen, until its first commit.
    pub fn staging(&self) -> PathBuf {
        self.dir.with_file_name(format!(".new-{}", self.id))
    }
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes a private directory whose name the caller will make durable.
pub(crate) fn make_dir(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

/// Makes a private directory and any missing parents, durably. Free when it exists.
pub(crate) fn ensure_dir(path: &Path) -> Result<()> {
    if path.try_exists().at(path)? {
        return Ok(());
    }
    ensure_dir(parent(path))?;
    make_dir(path)?;
    sync_dir(parent(path))
}

pub(crate) fn sync_dir(path: &Path) -> Result<()> {
    File::open(path).and_then(|dir| dir.sync_all()).at(path)
}

/// Runs jobs that wait on the disk at the same time, and succeeds only if they all do.
pub(crate) fn side_by_side(jobs: &[&(dyn Fn() -> Result<()> + Sync)]) -> Result<()> {
    let Some((own, others)) = jobs.split_last() else { return Ok(()) };
    thread::scope(|scope| {
        let start = |job| (thread::Builder::new().spawn_scoped(scope, job), job);
        let started: Vec<_> = others.iter().map(start).collect();
        own()?;
        started.into_iter().try_for_each(|(thread, job)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            // With no thread to spare, it is only slower.
            Err(_) => job(),
        })
    })
}

/// Whether a regular file is there. Anything else is refused, since opening a FIFO would hang.
fn is_present(path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(found) if found.is_file() => Ok(true),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

pub(crate) fn open_if_present(path: &Path) -> io::Result<Option<File>> {
    is_present(path)?.then(|| File::open(path)).transpose()
}

/// Opens a file to read and write, creating it private if it is missing.
pub(crate) fn open_writable(path: &Path) -> Result<File> {
    is_present(path).at(path)?;
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(true).mode(0o600).open(path).at(path)
}

/// The start of a file that ought to be tiny.
pub(crate) fn read_small(path: &Path) -> Result<Option<Vec<u8>>> {
    const LIMIT: usize = 4096;
    let Some(file) = open_if_present(path).at(path)? else { return Ok(None) };
    let mut bytes = Vec::with_capacity(LIMIT);
    file.take(LIMIT as u64).read_to_end(&mut bytes).at(path)?;
    Ok(Some(bytes))
}

pub(crate) fn length(file: &File) -> io::Result<u64> {
    Ok(file.metadata()?.len())
}

pub(crate) fn is_same(a: &fs::Metadata, b: &fs::Metadata) -> bool {
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

/// An `flock`. It is released explicitly, because a forked child that has not yet called
/// `exec` would keep it past the close.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub fn try_take(file: &File) -> io::Result<Option<Self>> {
        Self::try_with(file, File::try_lock)
    }

    pub fn try_share(file: &File) -> io::Result<Option<Self>> {
        Self::try_with(file, File::try_lock_shared)
    }

    fn try_with(
        file: &File,
        take: fn(&File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        let file = file.try_clone()?;
        match take(&file) {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Gives way to another holder at once, but waits for one who only asks [`is_held`].
    pub fn take_unless_held(file: &File) -> io::Result<Option<Self>> {
        for _ in 0..1_000 {
            match Self::try_take(file)? {
                None if !is_held(file)? => thread::sleep(Duration::from_millis(1)),
                settled => return Ok(settled),
            }
        }
        Ok(None)
    }

    /// For locks that are held only briefly. It gives up, so a stopped holder cannot hang us.
    pub fn wait(file: &File) -> io::Result<Self> {
        let deadline = Instant::now() + Duration::from_secs(30);
        while Instant::now() < deadline {
            if let Some(lock) = Self::try_take(file)? {
                return Ok(lock);
            }
            thread::sleep(Duration::from_micros(500));
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "another process has kept it locked for 30 s"))
    }
}

/// Whether an exclusive lock is held on the file. Asking holds a shared one for a moment.
pub(crate) fn is_held(file: &File) -> io::Result<bool> {
    match file.try_lock_shared() {
        Ok(()) => file.unlock().map(|()| false),
        Err(TryLockError::WouldBlock) => Ok(true),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing the file releases it too, so a failure loses nothing.
        let _ = self.0.unlock();
    }
}

pub(crate) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .map_err(|error| io::Error::other(format!("no random bytes: {error}")))?;
    Ok(bytes)
}
