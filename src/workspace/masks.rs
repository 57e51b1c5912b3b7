//! Which files a command may not read, and the memory that keeps them so.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::api::Reach;
use super::disk::{self, Identity, Kind, Stat};
use super::facts::Facts;
use super::git::Tracked;
use super::index::Index;
use super::{Exposure, WorkspaceError, scratch};

/// Past this many records, the oldest of those that name no present secret are dropped.
const MAX_RECORDS: usize = 20_000;

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Record {
    path: OsString,
    file: Identity,
}

pub struct Masks {
    store: PathBuf,
    loaded: Option<Stat>,
    records: HashSet<Record>,
    files: HashSet<Identity>,
    paths: HashSet<OsString>,
    tracked: Tracked,
    /// Sockets and FIFOs that commands of this session made.
    own_channels: HashSet<Identity>,
}

impl Masks {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            store: state_dir.join("masked.json"),
            loaded: None,
            records: HashSet::new(),
            files: HashSet::new(),
            paths: HashSet::new(),
            tracked: Tracked::default(),
            own_channels: HashSet::new(),
        }
    }

    pub fn remembered(&self) -> impl Iterator<Item = Identity> {
        self.files.iter().copied()
    }

    pub fn remembers(&self, file: &Stat) -> bool {
        self.files.contains(&file.identity())
    }

    /// Takes in what any session has recorded. Says whether there was anything new.
    pub fn reload(&mut self) -> Result<bool, WorkspaceError> {
        let now = disk::stat(&self.store);
        if now == self.loaded {
            return Ok(false);
        }
        let records = self.read().map_err(WorkspaceError::on("read", &self.store))?;
        self.files = records.iter().map(|record| record.file).collect();
        self.paths = records.iter().map(|record| record.path.clone()).collect();
        self.records = records.into_iter().collect();
        self.loaded = now;
        Ok(true)
    }

    /// The paths to mask for one command. None lies beneath another.
    pub fn choose(
        &mut self,
        index: &Index,
        facts: &Facts,
        exposure: &Exposure,
        reach: &Reach,
    ) -> Result<Vec<PathBuf>, WorkspaceError> {
        let secrets = self.untracked(index, facts, reach)?;
        let granted: HashSet<_> =
            exposure.unmasked.iter().filter_map(|path| Some(index.get(path)?.id)).collect();
        let secrets = secrets.into_iter().filter(|path| {
            !exposure.unmask_all && !index.get(path).is_some_and(|stat| granted.contains(&stat.id))
        });
        let channels = facts.channels.iter().filter(|path| {
            !index.get(path).is_some_and(|stat| self.own_channels.contains(&stat.identity()))
        });
        // A command could unlock a directory that the scan could not list.
        let all: BTreeSet<_> =
            secrets.chain(channels).chain(&facts.hidden).chain(&index.blind).collect();
        let mut chosen: Vec<PathBuf> = Vec::new();
        for path in all.into_iter().filter(|path| reach.sees(path)) {
            if !chosen.last().is_some_and(|dir| path.starts_with(dir)) {
                chosen.push(path.clone());
            }
        }
        Ok(chosen)
    }

    /// Leaves unmasked a channel that appeared during a command, unless it is a host's socket.
    pub fn adopt_channel(&mut self, path: &Path, stat: &Stat) {
        if stat.kind == Kind::Fifo || !may_be_bound_here(path) {
            self.own_channels.insert(stat.identity());
        }
    }

    /// A command can write git's index, so for a file that was once masked an entry there is not
    /// enough: it must name the file's very content, which the command cannot know.
    fn untracked<'a>(
        &mut self,
        index: &Index,
        facts: &'a Facts,
        reach: &Reach,
    ) -> Result<Vec<&'a PathBuf>, WorkspaceError> {
        let (mut untracked, mut added, mut lifted) = (Vec::new(), Vec::new(), Vec::new());
        let mut public = HashSet::new();
        self.tracked.expire();
        for path in facts.secrets.iter().filter(|path| reach.sees(path)) {
            let Some(stat) = index.get(path).filter(|stat| stat.kind == Kind::File) else {
                continue;
            };
            let record = Record { path: path.into(), file: stat.identity() };
            let known = self.remembers(stat) || self.paths.contains(&record.path);
            // An entry under an innocent name of the same file vouches for nothing.
            let suspect = known || stat.links > 1;
            match self.tracked.blob(index, path) {
                Some(_) if !suspect => {}
                Some(blob) if Tracked::holds(path, &blob) => {
                    public.insert(stat.id);
                    lifted.extend(known.then_some(record));
                }
                _ => untracked.push((path, stat.id, record)),
            }
        }
        untracked.retain(|(_, id, _)| !public.contains(id));
        added.extend(untracked.iter().map(|(.., record)| record));
        added.retain(|record| !self.records.contains(record));
        if !added.is_empty() || !lifted.is_empty() {
            self.save(&added, &lifted, facts).map_err(WorkspaceError::on("write", &self.store))?;
        }
        Ok(untracked.into_iter().map(|(path, ..)| path).collect())
    }

    fn read(&self) -> io::Result<Vec<Record>> {
        match disk::read(&self.store, 256 << 20) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    fn save(&self, added: &[&Record], lifted: &[Record], facts: &Facts) -> io::Result<()> {
        let _lock = scratch::lock(self.store.parent().unwrap_or(&self.store))?;
        let mut records = self.read()?;
        records
            .retain(|old| !lifted.iter().any(|new| new.path == old.path || new.file == old.file));
        records.extend(added.iter().copied().cloned());
        let mut excess = records.len().saturating_sub(MAX_RECORDS);
        records.retain(|record| {
            let dropped = excess > 0 && !facts.secrets.contains(Path::new(&record.path));
            excess -= usize::from(dropped);
            !dropped
        });
        let draft = self.store.with_extension("new");
        disk::write_over(&draft, &serde_json::to_vec(&records)?, 0o600)?;
        disk::rename(&draft, &self.store)
    }
}

fn may_be_bound_here(socket: &Path) -> bool {
    // The table lists this network namespace, and names that may be relative.
    let (Ok(table), Some(name)) = (std::fs::read("/proc/net/unix"), socket.file_name()) else {
        return true;
    };
    table.lines().any(|line| line.ends_with(name.as_encoded_bytes()))
}
