//! Who made a repository, and who made its commits.
//!
//! Commands can write any object and any ref, so git's own files cannot say. Instead each
//! repository has a log in vouchsafe's state. A command notes there what the refs hold before it
//! first changes one, and again when it ends.

use std::collections::hash_map::Entry as Slot;
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use vouchsafe_common::disk::{self, Identity};
use vouchsafe_common::paths::{follow, is_within, moved};
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;

use super::authorship::Authorship;
use super::content::Transition;
use super::ledger::{Note, Record};
use super::open::is_locked;
use super::site::Site;
use super::visit::{Moment, Visit};
use super::{Gate, Outcome, Terms, Turn, store};
use crate::gitfiles::history::{Blob, Objects};
use crate::gitfiles::loose_id;
use crate::gitfiles::roles::{GitPath, Role};
use crate::gitfiles::{Checkout, hash_of, index, refs, settings};

/// How many commits beneath its new tips are put down to one command.
const MAX_ANCESTORS: usize = 1000;
/// A fetch can add thousands. Undo brings back one that went unnoted and was removed again.
const MAX_ADDED_REFS: usize = 100;

#[derive(Serialize, Deserialize)]
enum Line {
    /// A command made the repository.
    Made,
    /// A command may be changing its refs from here on.
    Opened,
    /// No command is.
    Closed,
    /// A ref held this object while no command was changing refs.
    Persons(String),
    /// A command may have made this object.
    Commands(String),
    /// A command added a remote with this name and address, of which this is the digest.
    Remote(Hash),
    /// It had a branch of this name while no command was changing refs.
    Branch(String),
    /// A command moved it while it was the person's, which it stays among installed packages too.
    Moved,
    /// This would only take back what git did to a protected file, as `git stash pop` does.
    Reversible(Transition),
}

#[derive(Default)]
struct Provenance {
    is_made: bool,
    /// How many commands have opened it since it was last closed. One that died counts too.
    openers: usize,
    persons: Vec<String>,
    /// Each with how many of `persons` were known by then. Those cannot lead to what it made.
    commands: HashMap<String, usize>,
    remotes: HashSet<Hash>,
    branches: HashSet<String>,
    is_moved: bool,
    reversible: HashSet<Transition>,
}

struct Repository {
    common: PathBuf,
    log_name: String,
    provenance: Provenance,
    visit: Option<Visit>,
    /// This command made it, and so has opened it twice.
    is_new: bool,
}

pub(super) struct Repositories {
    dir: Option<OwnedFd>,
    by_identity: HashMap<Identity, Repository>,
    by_path: HashMap<PathBuf, Identity>,
}

impl Repositories {
    pub fn open(terms: &Terms, host: &Path) -> io::Result<Self> {
        let dir = terms.state.as_ref().map(|it| store::on_host(host, &it.repositories));
        Ok(Self { dir: dir.transpose()?, by_identity: HashMap::new(), by_path: HashMap::new() })
    }

    pub fn dir(&self) -> Option<&OwnedFd> {
        self.dir.as_ref()
    }

    pub fn is_used(&self) -> bool {
        !self.by_identity.is_empty()
    }

    fn get(&mut self, common: &Path) -> io::Result<(&mut Repository, &OwnedFd)> {
        let dir = self.dir.as_ref().ok_or(Errno::ROFS)?;
        let identity = match self.by_path.get(common) {
            Some(identity) => *identity,
            None => disk::try_stat(common)?.identity(),
        };
        let repository = match self.by_identity.entry(identity) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => slot.insert(Repository::load(dir, common, identity)?),
        };
        self.by_path.entry(common.to_owned()).or_insert(identity);
        Ok((repository, dir))
    }

    /// Whether this is the file of a loose object that the command has written.
    pub fn has_stored(&self, file: &Path) -> bool {
        let mut visits = self.by_identity.values().filter_map(|it| it.visit.as_ref());
        loose_id(file).is_some_and(|id| visits.any(|it| it.objects.contains(&id)))
    }

    /// As [`Self::get`], with its refs noted.
    fn visit(&mut self, common: &Path) -> io::Result<&mut Repository> {
        let (repository, dir) = self.get(common)?;
        if repository.visit.is_none() {
            repository.begin(dir)?;
        }
        Ok(repository)
    }

    /// Call this when a directory has been renamed, or with `None` removed.
    pub fn follow_move(&mut self, from: &Path, to: Option<&Path>) {
        self.by_path.retain(|path, _| !is_within(path, from));
        for repository in self.by_identity.values_mut() {
            if let Some(common) = to.and_then(|to| moved(&repository.common, from, to)) {
                repository.common = common;
            }
        }
    }

    /// Notes what the command did to each repository's refs, and gives that for its account.
    pub fn close(&mut self) -> Vec<Note> {
        let mut notes = Vec::new();
        for (identity, mut repository) in self.by_identity.drain() {
            if disk::stat(&repository.common).is_some_and(|it| it.identity() == identity) {
                // If this fails the log stays open, and the next command trusts no new commit.
                notes.extend(repository.end().into_iter().flatten());
            } else if let Some(dir) = self.dir.as_ref().filter(|_| repository.is_agents()) {
                let _ = rustix::fs::unlinkat(dir, &repository.log_name, AtFlags::empty());
            }
        }
        notes
    }

    /// Call this before settings in which a command chose this credential are published.
    pub fn note_credential(&self, credential: &[u8]) -> io::Result<()> {
        let dir = self.dir.as_ref().ok_or(Errno::ROFS)?;
        let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::CLOEXEC;
        Ok(rustix::fs::openat(dir, record_of(credential), flags, Mode::RUSR).map(drop)?)
    }
}

fn record_of(credential: &[u8]) -> String {
    format!("credential-{}", Hash::of(credential))
}

/// Whether a command put this into git's settings. `repositories` is that of [`super::StateDirs`].
pub fn is_commands_credential(repositories: &Path, credential: &[u8]) -> bool {
    disk::exists(&repositories.join(record_of(credential)))
}

/// What the log of the repository in `common` says. `repositories` is that of [`super::StateDirs`].
pub fn authorship_in(repositories: &Path, common: &Path) -> io::Result<Authorship> {
    let identity = disk::try_stat(common)?.identity();
    Ok(Repository::load(&disk::open_dir(repositories)?, common, identity)?.provenance.authorship())
}

impl Provenance {
    fn read(mut log: &File) -> io::Result<Self> {
        let mut text = Vec::new();
        log.rewind()?;
        log.read_to_end(&mut text)?;
        let mut provenance = Self::default();
        for line in text.lines().filter_map(|line| serde_json::from_slice(line).ok()) {
            provenance.apply(line);
        }
        Ok(provenance)
    }

    fn apply(&mut self, line: Line) {
        match line {
            Line::Made => self.is_made = true,
            Line::Opened => self.openers += 1,
            Line::Closed => self.openers = 0,
            Line::Persons(id) => self.persons.push(id),
            Line::Commands(id) => drop(self.commands.entry(id).or_insert(self.persons.len())),
            Line::Branch(name) => drop(self.branches.insert(name)),
            Line::Reversible(transition) => drop(self.reversible.insert(transition)),
            Line::Moved => self.is_moved = true,
            Line::Remote(digest) => drop(self.remotes.insert(digest)),
        }
    }

    fn append(&mut self, mut log: &File, lines: Vec<Line>) -> io::Result<()> {
        // The first line break ends whatever a full disk left of an earlier line.
        let mut text = vec![b'\n'];
        for line in &lines {
            serde_json::to_writer(&mut text, line)?;
            text.push(b'\n');
        }
        log.write_all(&text)?;
        lines.into_iter().for_each(|line| self.apply(line));
        Ok(())
    }

    fn authorship(&self) -> Authorship {
        Authorship {
            persons: self.persons.clone(),
            commands: self.commands.clone(),
            is_settled: self.openers == 0,
        }
    }

    fn known(&self) -> HashSet<&str> {
        self.persons.iter().chain(self.commands.keys()).map(String::as_str).collect()
    }
}

impl Repository {
    fn load(dir: &OwnedFd, common: &Path, identity: Identity) -> io::Result<Self> {
        let log_name = match identity {
            // With no birth time, another repository could come to have the same inode.
            Identity { inode, born: 0 } => {
                format!("{inode:x}-{:.16}", Hash::of(common.as_os_str().as_encoded_bytes()))
            }
            Identity { inode, born } => format!("{inode:x}-{born:x}"),
        };
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let provenance = match rustix::fs::openat(dir, &log_name, flags, Mode::empty()) {
            Err(Errno::NOENT) => Provenance::default(),
            log => Provenance::read(&log?.into())?,
        };
        Ok(Self { common: common.to_owned(), log_name, provenance, visit: None, is_new: false })
    }

    fn is_agents(&self) -> bool {
        self.provenance.is_made && self.provenance.persons.is_empty()
    }

    fn begin(&mut self, dir: &OwnedFd) -> io::Result<()> {
        let flags = OFlags::RDWR | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
        let log =
            File::from(rustix::fs::openat(dir, &self.log_name, flags, Mode::RUSR | Mode::WUSR)?);
        rustix::fs::fchmod(&log, Mode::RUSR | Mode::WUSR)?;
        log.lock_shared()?;
        // In this order: any other command that changed a ref before they are read is in the log.
        self.provenance.append(&log, vec![Line::Opened])?;
        let refs_before = refs::all(&self.common);
        self.provenance = Provenance::read(&log)?;
        // Git cannot use refs that cannot be read either, and may be about to write them anew.
        let refs_before = refs_before.unwrap_or_default();
        if self.provenance.openers == 1 {
            let mut known = self.provenance.known();
            // Branches go last, since the latest are searched first.
            let (tags, others): (Vec<_>, Vec<_>) =
                refs_before.iter().partition(|(name, _)| name.starts_with(b"refs/tags/"));
            let fresh = tags.into_iter().chain(others).filter(|(_, id)| known.insert(id));
            let mut lines: Vec<_> = fresh.map(|(_, id)| Line::Persons(id.clone())).collect();
            let branches =
                branches_of(&refs_before).filter(|it| !self.provenance.branches.contains(it));
            lines.extend(branches.map(Line::Branch));
            self.provenance.append(&log, lines)?;
        }
        self.visit = Some(Visit::new(log, refs_before, &self.common));
        Ok(())
    }

    fn end(&mut self) -> io::Result<Vec<Note>> {
        let Some(visit) = self.visit.take() else { return Ok(Vec::new()) };
        let refs_after = refs::all(&self.common)?;
        self.provenance = Provenance::read(&visit.log)?;
        let was_alone = self.provenance.openers == 1;
        let known = self.provenance.known();
        let suspect =
            refs_after.iter().filter(|(name, _)| !was_alone || visit.wrote(name.as_bstr()));
        let mut tips: Vec<_> = suspect.map(|(_, id)| id.as_str()).collect();
        tips.retain(|id| !known.contains(id));
        tips.sort_unstable();
        tips.dedup();
        let mut made: Vec<_> = tips.iter().map(|id| (*id).to_owned()).collect();
        // The person may amend the last of several commits, which must not vouch for the others.
        let is_a_clone = self.is_agents() && visit.added_many;
        if !tips.is_empty() && !is_a_clone {
            let objects = Objects::open(&self.common)?;
            made.extend(objects.ancestors(&tips, |id| known.contains(id), MAX_ANCESTORS));
        }
        // The person may have committed on the same branch meanwhile.
        if self.provenance.openers == 1 + usize::from(self.is_new) {
            made.retain(|id| !visit.is_anothers_object(&self.common, id));
        }
        let added = made.iter().filter(|id| visit.may_have_added(id)).take(MAX_ANCESTORS);
        let reachable: Vec<_> = added.cloned().collect();
        let objects = (!visit.objects.is_empty() || visit.added_many).then(|| Note::Objects {
            repository: self.common.clone(),
            reachable,
            began: visit.began,
            is_agents: self.is_agents(),
        });
        self.provenance.append(&visit.log, made.into_iter().map(Line::Commands).collect())?;
        if visit.log.try_lock().is_ok() {
            // One that came and went since the refs were read has noted its own.
            self.provenance.append(&visit.log, vec![Line::Closed])?;
        }
        let is_removed = |name: &BString, id: &String| match refs_after.get(name) {
            Some(now) => now != id && visit.replaced(name.as_bstr()),
            None => visit.removed(name.as_bstr()),
        };
        let mut removed: Vec<_> =
            visit.refs_before.iter().filter(|(name, id)| is_removed(name, id)).collect();
        removed.sort_by_key(|(_, id)| visit.stash_log.find(id));
        let added = refs_after.iter().filter(|(name, id)| visit.added(name.as_bstr(), id));
        let added = added.take(MAX_ADDED_REFS).map(|(name, id)| Note::RefAdded {
            repository: self.common.clone(),
            name: name.to_string(),
            id: id.clone(),
        });
        let notes = removed.into_iter().map(|(name, id)| Note::RefRemoved {
            repository: self.common.clone(),
            name: name.to_string(),
            id: id.clone(),
            peers: match name.starts_with(refs::STASHED.as_bytes()) {
                true => crate::gitfiles::reflogs::peers_of(&visit.stash_log, id),
                false => Vec::new(),
            },
        });
        Ok(notes.chain(added).chain(objects).collect())
    }
}

fn branches_of(refs: &refs::Refs) -> impl Iterator<Item = String> {
    refs.keys().filter_map(|name| Some(name.strip_prefix(b"refs/heads/")?.as_bstr().to_string()))
}

fn remote_digest(remote: &BStr, url: &BStr) -> Hash {
    Hash::of(&[&**remote, b"\n", url].concat())
}

impl Turn<'_> {
    /// Call this before any change in a git directory.
    pub(super) fn enter_repository(&self, site: &Site, git: &GitPath) -> io::Result<()> {
        let top = git.inner.split('/').next().unwrap_or_default();
        if git.is_operation() || top.starts_with("rebase-") {
            lock(&self.gate.tracker).rebases.insert(git.dir.join(top));
            self.note_if_beginning(git);
        }
        if git.inner == "fetch_head" {
            self.gate.note_transfer(self.actor.thread);
        }
        if !git.bears_on_refs() && git.role != Role::Object {
            return Ok(());
        }
        self.note_stored(git);
        let is_locked = git.role == Role::History && is_locked(site, git);
        self.on_visit(git, |visit| visit.note_write(git, is_locked, || self.actor.is_git()))
    }

    /// Call this before a file comes to this place.
    pub(super) fn note_stored(&self, git: &GitPath) {
        if let Some(name) = git.stored_name() {
            let repository = git.common().to_owned();
            lock(&self.gate.tracker).ledger.push(&Record::Stored { repository, name });
        }
    }

    /// Call this before a directory is renamed to a place in a git directory.
    pub(super) fn enter_whole(&self, git: &GitPath) -> io::Result<()> {
        if !git.bears_on_refs() && !git.inner.starts_with("objects") {
            return Ok(());
        }
        self.on_visit(git, |visit| visit.note_directory(git))
    }

    /// Call this when the command has taken one of git's locks, and before it releases one.
    pub(super) fn look_at_locked_refs(&self, site: &Site, moment: Moment) -> io::Result<()> {
        let Some(git) = site.git.as_ref().filter(|git| git.bears_on_refs()) else { return Ok(()) };
        let Ok(lock) = site.path.strip_prefix(git.common()) else { return Ok(()) };
        let name = lock.with_extension("").into_os_string().into_encoded_bytes();
        self.on_visit(git, |visit| visit.look_at_refs(git.common(), name.as_bstr(), moment))
    }

    fn on_visit(&self, git: &GitPath, work: impl FnOnce(&mut Visit)) -> io::Result<()> {
        let mut repositories = lock(&self.gate.repositories);
        repositories.visit(git.common())?.visit.as_mut().map(work);
        Ok(())
    }

    /// Call this before a directory that is or holds this repository is renamed.
    pub(super) fn note_moving_repository(&self, common: &Path) -> io::Result<()> {
        if self.is_agents_dir(common)? {
            return Ok(());
        }
        let mut repositories = lock(&self.gate.repositories);
        let Repository { provenance, visit, .. } = repositories.visit(common)?;
        visit.iter().try_for_each(|visit| provenance.append(&visit.log, vec![Line::Moved]))
    }

    /// Whether commands made this repository and nobody else has committed in it, or it came with
    /// installed packages. Such a one is the agent's to delete.
    pub(super) fn is_agents(&self, git: &GitPath) -> io::Result<bool> {
        self.is_agents_dir(git.common())
    }

    pub(super) fn is_agents_dir(&self, common: &Path) -> io::Result<bool> {
        let mut repositories = lock(&self.gate.repositories);
        if self.gate.terms.disposable_around(common).is_some() {
            // Its directory may be gone already, or not yet be there.
            return Ok(!repositories.get(common).is_ok_and(|(it, _)| it.provenance.is_moved));
        }
        // The person may have committed since a command last looked.
        Ok(repositories.get(common)?.0.is_agents() && repositories.visit(common)?.is_agents())
    }

    /// Call this when `dir` is becoming a repository by the command's act.
    pub(super) fn note_new_repository(&self, dir: &Path) -> io::Result<()> {
        // It may be a clone.
        self.gate.note_transfer(self.actor.thread);
        let mut repositories = lock(&self.gate.repositories);
        repositories.follow_move(dir, None);
        let (repository, logs) = repositories.get(dir)?;
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::CLOEXEC;
        let log = rustix::fs::openat(logs, &repository.log_name, flags, Mode::RUSR | Mode::WUSR)?;
        rustix::fs::fchmod(&log, Mode::RUSR | Mode::WUSR)?;
        // It counts as open already, so that no ref that it arrives with is taken for a person's.
        repository.provenance.append(&log.into(), vec![Line::Made, Line::Opened])?;
        repository.is_new = true;
        repositories.visit(dir).map(drop)
    }

    pub(super) fn note_remotes<'a>(
        &self,
        git: &GitPath,
        remotes: impl Iterator<Item = (&'a BString, &'a BString)>,
    ) -> io::Result<()> {
        let digests = remotes.map(|(name, url)| remote_digest(name.as_bstr(), url.as_bstr()));
        let lines: Vec<_> = digests.map(Line::Remote).collect();
        let mut repositories = lock(&self.gate.repositories);
        let Repository { provenance, visit, .. } = repositories.visit(git.common())?;
        visit
            .iter()
            .zip([lines])
            .try_for_each(|(visit, lines)| provenance.append(&visit.log, lines))
    }

    pub(super) fn surroundings<'a>(
        &'a self,
        git: &'a GitPath,
        is_new: bool,
    ) -> Outcome<Surroundings<'a>> {
        let mut found = Surroundings {
            gate: self.gate,
            git,
            is_agents: is_new || self.is_agents(git)?,
            branches: HashSet::new(),
            remotes: HashSet::new(),
        };
        if !found.is_agents {
            let mut repositories = lock(&self.gate.repositories);
            let Repository { provenance, visit, .. } = repositories.visit(git.common())?;
            found.remotes.clone_from(&provenance.remotes);
            found.branches.clone_from(&provenance.branches);
            found.branches.extend(visit.iter().flat_map(|visit| branches_of(&visit.refs_before)));
        }
        Ok(found)
    }
}

impl Gate {
    /// If this fails, taking the change back in a later command asks.
    pub(super) fn note_reversible(&self, path: &Path, transition: Transition) {
        let Some(checkout) = path.parent().and_then(Checkout::around) else { return };
        if let Ok(Repository { provenance, visit: Some(visit), .. }) =
            lock(&self.repositories).visit(&checkout.common)
            && !provenance.reversible.contains(&transition)
        {
            let _ = provenance.append(&visit.log, vec![Line::Reversible(transition)]);
        }
    }

    pub(super) fn is_reversible(&self, path: &Path, transition: Transition) -> bool {
        let checkout = path.parent().and_then(Checkout::around);
        checkout.filter(|_| self.terms.trusts(path)).is_some_and(|checkout| {
            let mut repositories = lock(&self.repositories);
            let known = repositories.get(&checkout.common);
            known.is_ok_and(|(it, _)| it.provenance.reversible.contains(&transition))
        })
    }

    /// Whether a commit that the person's refs held, and that no command made, has this at `path`.
    pub(super) fn persons_commits_have(&self, path: &Path, wanted: Option<Blob>) -> bool {
        let Some(checkout) = path.parent().and_then(Checkout::around) else { return false };
        let authorship = self.authorship_in(&checkout);
        authorship.is_ok_and(|it| it.has_version(&checkout, path, wanted))
            || self.pinned_commit_has(&checkout, path, wanted).unwrap_or(false)
    }

    fn authorship_in(&self, checkout: &Checkout) -> io::Result<Authorship> {
        lock(&self.repositories).visit(&checkout.common).map(|it| it.provenance.authorship())
    }

    /// What the latest commits that the person's refs held, and no command made, have at `path`.
    pub(super) fn persons_versions(&self, path: &Path) -> Vec<Vec<u8>> {
        let Some(checkout) = path.parent().and_then(Checkout::around) else { return Vec::new() };
        let authorship = self.authorship_in(&checkout);
        authorship.map(|it| it.latest_versions(&checkout, path)).unwrap_or_default()
    }

    /// As [`Self::persons_commits_have`] for a submodule, whoever cloned it. The person's commit names one of its commits,
    /// and by that id all that is in it.
    fn pinned_commit_has(
        &self,
        submodule: &Checkout,
        path: &Path,
        wanted: Option<Blob>,
    ) -> Option<bool> {
        let (outer, place) = Checkout::of_file(&submodule.top)?;
        let index = index::load(&outer.git_dir.join("index"), hash_of(&outer.common))?;
        let pinned =
            index::checked_out(&index, place).filter(|it| it.mode.is_submodule())?.id.to_string();
        let inner = path.strip_prefix(&submodule.top).ok()?;
        let search = |it: &Objects| it.has_version(&[&pinned], |_, _| false, inner, wanted);
        Some(
            Objects::read_with(&submodule.common, search).ok()?
                && self.persons_commits_have(&submodule.top, Some(Blob::Submodule(&pinned))),
        )
    }
}

/// What the judging of a repository's settings goes by.
pub(super) struct Surroundings<'a> {
    gate: &'a Gate,
    git: &'a GitPath,
    is_agents: bool,
    branches: HashSet<String>,
    remotes: HashSet<Hash>,
}

impl settings::Repository for Surroundings<'_> {
    fn is_agents(&self) -> bool {
        self.is_agents
    }

    fn is_submodule(&self) -> bool {
        let outer = GitPath::of(&self.git.dir, &|path| self.gate.exists(path));
        outer.is_some_and(|outer| outer.inner.starts_with("modules/"))
    }

    fn had_branch(&self, name: &BStr) -> bool {
        self.branches.contains(&name.to_string())
    }

    fn was_added(&self, remote: &BStr, url: &BStr) -> bool {
        self.remotes.contains(&remote_digest(remote, url))
    }

    fn is_gated(&self, path: &Path) -> bool {
        self.gate.covers(&follow(&self.git.dir, path, &mut |_, _| {}).path)
    }

    fn is_exposed(&self, path: &Path) -> bool {
        let top = self.git.common().parent().unwrap_or(&self.git.dir);
        let end = follow(top, path, &mut |_, _| {}).path;
        self.gate.terms.own_directories.iter().any(|own| is_within(&end, own))
    }
}
