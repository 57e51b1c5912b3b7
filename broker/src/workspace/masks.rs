//! Which files a command may not read, and the memory that keeps them so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity, Kind, Stat, file_clock};
use vouchsafe_common::paths::{is_within, moved};
use vouchsafe_policy::is_secret;
use vouchsafe_sandbox::gitfiles::masked::holds_objects;

use super::api::Reach;
use super::authored::Authored;
use super::facts::Facts;
use super::git::{Tracked, loose_files_for};
use super::harmless::is_harmless;
use super::index::Index;
use super::{Exposure, WorkspaceError};

/// Past this many records, the oldest of those that name no present secret are dropped.
const MAX_RECORDS: usize = 20_000;
const KEY_ENDINGS: [&str; 6] = ["key", "pem", "p12", "pfx", "jks", "keystore"];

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
    /// When each of the session's commands that could write ran, by its guard's number.
    runs: BTreeMap<u64, RangeInclusive<i64>>,
    /// The channels that have been masked, which no later command can have made.
    hosts_channels: HashSet<Identity>,
    /// The secret files whose content is in git or is the agent's own, as last chosen.
    public: HashSet<Identity>,
}

impl Masks {
    pub fn new(state_dir: &Path) -> Self {
        Self {
            store: state_dir.join("masked.json"),
            loaded: None,
            records: HashSet::new(),
            files: HashSet::new(),
            paths: HashSet::new(),
            runs: BTreeMap::new(),
            hosts_channels: HashSet::new(),
            public: HashSet::new(),
        }
    }

    pub fn inodes(&self) -> impl Iterator<Item = u64> {
        self.files.iter().map(|file| file.inode)
    }

    /// Where files have been masked.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(Path::new)
    }

    /// As the masks were last chosen.
    pub fn is_public(&self, file: &Stat) -> bool {
        self.public.contains(&file.identity())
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
        tracked: &mut Tracked,
        authored: &Authored,
        exposure: &Exposure,
        reach: &Reach,
    ) -> Result<Vec<PathBuf>, WorkspaceError> {
        let mut secrets = self.private(facts, tracked, authored, reach)?;
        // Whoever may read a file may read the object that has the same content.
        let has_objects = secrets.iter().any(|it| holds_objects(it));
        let objects =
            exposure.unmasked.iter().filter(|_| has_objects).flat_map(|it| loose_files_for(it));
        let granted = exposure.unmasked.iter().cloned().chain(objects);
        let granted: HashSet<_> = granted.filter_map(|path| Some(disk::stat(&path)?.id)).collect();
        secrets.retain(|path| !exposure.unmask_all && !granted.contains(&facts.secrets[*path].id));
        let channels: Vec<_> =
            facts.channels.iter().filter(|it| self.is_hosts_channel(it)).collect();
        // A command could unlock a directory that the walk could not list. One that a command
        // locked holds nothing but what was seen there.
        let may_hide_a_secret = |dir: &&PathBuf| {
            !disk::stat(dir).is_some_and(|it| self.was_running_at(it.changed))
                || self.paths().any(|path| is_within(path, dir))
        };
        let blind = index.blind.iter().filter(may_hide_a_secret);
        let all: BTreeSet<_> =
            secrets.into_iter().chain(channels).chain(&facts.hidden).chain(blind).collect();
        let mut chosen: Vec<PathBuf> = Vec::new();
        for path in all.into_iter().filter(|path| reach.sees(path)) {
            if !chosen.last().is_some_and(|dir| path.starts_with(dir)) {
                chosen.push(path.clone());
            }
        }
        Ok(chosen)
    }

    /// The secret files that are neither masked nor in git, and so are open only by a grant.
    pub fn granted(&self, facts: &Facts, masked: &[PathBuf]) -> Vec<Identity> {
        let open = facts.secrets.iter().filter(|(path, _)| masked.binary_search(path).is_err());
        open.map(|(_, stat)| stat.identity()).filter(|file| !self.public.contains(file)).collect()
    }

    /// Keeps these files secret whatever becomes of the ignore rules that made them so.
    pub fn remember(&mut self, paths: &[PathBuf], facts: &Facts) -> Result<(), WorkspaceError> {
        let record = |path: &PathBuf| {
            Some(Record { path: path.into(), file: facts.secrets.get(path)?.identity() })
        };
        let added: Vec<_> =
            paths.iter().filter_map(record).filter(|it| !self.records.contains(it)).collect();
        if added.is_empty() {
            return Ok(());
        }
        self.save(&Vec::from_iter(&added), &[], facts)
            .map_err(WorkspaceError::on("write", &self.store))
    }

    /// Makes the files in `added` secret, and ends that for those in `lifted`.
    pub fn change(
        &mut self,
        added: &[PathBuf],
        lifted: &[PathBuf],
        facts: &Facts,
    ) -> Result<(), WorkspaceError> {
        let records = |paths: &[PathBuf]| -> Vec<_> {
            let record = |path: &PathBuf| {
                Some(Record { path: path.into(), file: disk::stat(path)?.identity() })
            };
            paths.iter().filter_map(record).collect()
        };
        self.save(&Vec::from_iter(&records(added)), &records(lifted), facts)
            .map_err(WorkspaceError::on("write", &self.store))
    }

    /// Remembers where files are about to be, once `from` has been renamed to `to`.
    pub fn follow_move(
        &mut self,
        from: &Path,
        to: &Path,
        arriving: Vec<(PathBuf, Identity)>,
        facts: &Facts,
    ) -> Result<(), WorkspaceError> {
        let records = self.read().map_err(WorkspaceError::on("read", &self.store))?;
        let recorded =
            records.iter().filter_map(|it| Some((moved(it.path.as_ref(), from, to)?, it.file)));
        let all = recorded.chain(arriving).map(|(path, file)| Record { path: path.into(), file });
        let added: HashSet<_> = all.filter(|record| !records.contains(record)).collect();
        self.save(&Vec::from_iter(&added), &[], facts)
            .map_err(WorkspaceError::on("write", &self.store))
    }

    pub fn note_start(&mut self, guard: u64) {
        self.runs.insert(guard, file_clock()..=i64::MAX);
    }

    pub fn note_end(&mut self, guard: u64) {
        let now = vouchsafe_common::disk::fine_clock();
        self.runs.entry(guard).and_modify(|run| *run = *run.start()..=now);
    }

    /// Whether a command that could write then has yet to end.
    pub fn has_been_running_since(&self, time: i64) -> bool {
        self.runs.values().any(|run| *run.start() <= time && *run.end() == i64::MAX)
    }

    fn was_running_at(&self, time: i64) -> bool {
        self.runs.values().any(|run| run.contains(&time))
    }

    /// A channel that appeared while a command ran is left unmasked, unless it is a host's socket.
    fn is_hosts_channel(&mut self, path: &Path) -> bool {
        let Some(stat) = disk::stat(path) else { return false };
        let made = Some(stat.identity().born).filter(|born| *born != 0).unwrap_or(stat.changed);
        let is_hosts = self.hosts_channels.contains(&stat.identity())
            || !self.was_running_at(made)
            || stat.kind == Kind::Socket && may_be_bound_here(path);
        self.hosts_channels.extend(is_hosts.then(|| stat.identity()));
        is_hosts
    }

    /// The secret files whose content a command cannot know already. Being in git's index is not
    /// enough: the entry must name the file's very content.
    fn private<'a>(
        &mut self,
        facts: &'a Facts,
        tracked: &mut Tracked,
        authored: &Authored,
        reach: &Reach,
    ) -> Result<Vec<&'a PathBuf>, WorkspaceError> {
        let mut private = Vec::new();
        let mut lifted = Vec::new();
        self.public.clear();
        tracked.expire();
        for (path, stat) in facts.secrets.iter().filter(|(path, _)| reach.sees(path)) {
            let record = Record { path: path.into(), file: stat.identity() };
            let known = self.remembers(stat) || self.paths.contains(&record.path);
            let blob = tracked.blob(path);
            // Whoever names a file `.env` means it to be secret, the agent too. Tests make keys
            // and use them, but one that is left afterwards may have been put to real use.
            let is_a_key = || {
                path.extension().is_some_and(|it| KEY_ENDINGS.iter().any(|ending| it == *ending))
                    || path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"id_"))
            };
            let is_own = authored.has(stat)
                && (blob.is_some()
                    || !is_secret(path)
                    || is_a_key() && authored.has_from_this_launch(stat));
            if is_own || is_harmless(path, tracked) {
                self.public.insert(record.file);
                lifted.extend(known.then_some(record));
            } else {
                private.push((path, record));
            }
        }
        private.retain(|(_, record)| !self.public.contains(&record.file));
        let mut added: Vec<_> = private.iter().map(|(_, record)| record).collect();
        added.retain(|record| !self.records.contains(record));
        if !added.is_empty() || !lifted.is_empty() {
            self.save(&added, &lifted, facts).map_err(WorkspaceError::on("write", &self.store))?;
        }
        Ok(private.into_iter().map(|(path, ..)| path).collect())
    }

    fn read(&self) -> io::Result<Vec<Record>> {
        match disk::read(&self.store, 256 << 20) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            bytes => Ok(serde_json::from_slice(&bytes?)?),
        }
    }

    fn save(&self, added: &[&Record], lifted: &[Record], facts: &Facts) -> io::Result<()> {
        let dir = self.store.parent().unwrap_or(&self.store);
        let _lock = disk::lock(dir)?;
        let mut records = self.read()?;
        records
            .retain(|old| !lifted.iter().any(|new| new.path == old.path || new.file == old.file));
        records.retain(|old| !added.contains(&old));
        records.extend(added.iter().copied().cloned());
        let mut excess = records.len().saturating_sub(MAX_RECORDS);
        records.retain(|record| {
            let dropped = excess > 0 && !facts.secrets.contains_key(Path::new(&record.path));
            excess -= usize::from(dropped);
            !dropped
        });
        let mut draft = tempfile::NamedTempFile::new_in(dir)?;
        draft.write_all(&serde_json::to_vec(&records)?)?;
        Ok(draft.persist(&self.store).map(drop)?)
    }
}

fn may_be_bound_here(socket: &Path) -> bool {
    // The table lists this network namespace, and names that may be relative.
    let (Ok(table), Some(name)) = (std::fs::read("/proc/net/unix"), socket.file_name()) else {
        return true;
    };
    table.lines().any(|line| line.ends_with(name.as_encoded_bytes()))
}
