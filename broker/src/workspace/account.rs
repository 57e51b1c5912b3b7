//! Turns a command's ledger into the account that goes in the journal.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Identity, Stat};
use vouchsafe_common::paths::shown;
use vouchsafe_common::text::{count, some_of};
use vouchsafe_sandbox::write_gate::BYTECODE;
use vouchsafe_sandbox::write_gate::ledger::{self, Change, Note, Reader, Refusal, Withdrawal};
use vouchsafe_sandbox::write_gate::{Staging, StateDirs, recover};

use super::api::{GitRef, LedgerPosition, MovedPackages, Reach};
use super::authored::may_be_masked;
use super::changes::{Changed, Images, Version};
use super::commits::committed_checkouts;
use super::contents::Contents;
use super::copies::Spent;
use super::listing::{Listing, MAX_CHANGED, classify, is_void};
use super::only_staged::only_staged;
use super::stages::{has_own_stage, stages};
use super::stored_text::StoredObjects;
use super::unseen::unseen_versions;
use super::{Aftermath, Opened, Shared, ShortenedLog, Withheld, withdrawals};

const MAX_IGNORED_DIRS: usize = 100;
const MAX_WITHHELD: usize = 1000;
const MAX_REMARKS: usize = 50;
/// Somebody who deletes this much may have done it for the space.
const MUCH_KEPT: u64 = 256 << 20;
/// Git reads the clock before it writes a commit, and may run hooks in between.
const SLACK_SECONDS: i64 = 600;
const NANOSECONDS: i64 = 1_000_000_000;

/// A command's ledger, and how much of it has been accounted for.
pub struct Books {
    pub dir: PathBuf,
    name: String,
    /// When the command began, in nanoseconds since the Unix epoch. After a crash that is unknown.
    started: Option<i64>,
    reader: Reader,
    /// The kept files that an earlier account names, and those that one has had removed.
    spoken_for: HashSet<u64>,
    /// The command has had no secret in view, so what it writes holds none of the person's.
    pub knows_no_secret: bool,
    /// It can move these with their directories, which does not make them its own.
    pub masked: HashSet<Identity>,
    has_listened: bool,
}

impl Books {
    pub fn new(dirs: &StateDirs) -> Self {
        Self { started: Some(disk::file_clock()), ..Self::at(&dirs.session, &dirs.command) }
    }

    pub fn at(session: &Path, name: &str) -> Self {
        let dir = session.join(name);
        Self {
            dir,
            name: name.to_owned(),
            started: None,
            reader: Reader::default(),
            spoken_for: HashSet::new(),
            knows_no_secret: false,
            masked: HashSet::new(),
            has_listened: false,
        }
    }

    /// Passes over what earlier accounts hold, which name these kept files.
    pub fn resume(&mut self, length: u64, kept: impl Iterator<Item = u64>) -> io::Result<()> {
        self.reader.read(&self.dir, length)?;
        self.reader.changes.clear();
        self.reader.notes.clear();
        self.spoken_for.extend(kept);
        Ok(())
    }

    /// Lists each file that was opened after a rename under its first name too.
    pub fn add_first_names(&self, opened: &mut Opened) {
        let read = self
            .reader
            .renamed
            .iter()
            .filter(|(name, _)| opened.files.contains(&*name.to_string_lossy()));
        opened.add_all(&Vec::from_iter(read.map(|(_, first)| first)));
    }

    pub fn has_news(&self) -> bool {
        let length = disk::stat(&self.dir.join(ledger::FILE)).map_or(0, |it| it.size);
        length > self.reader.length || !self.reader.open.is_empty()
    }

    /// The last account. If the supervisor was killed, this does its work.
    pub fn close(&mut self, shared: &Shared, reach: &Reach, room: u64) -> Aftermath {
        if !disk::exists(&self.dir) {
            return Aftermath::default();
        }
        let recovered =
            self.reader.read(&self.dir, u64::MAX).and_then(|()| match self.reader.is_closed {
                true => Ok(()),
                false => recover(&self.dir),
            });
        let mut aftermath = self.account(shared, reach, room);
        aftermath.aliased = std::mem::take(&mut self.reader.aliased);
        StoredObjects::complete(&mut aftermath.stored, &self.reader);
        if let Err(error) = recovered {
            aftermath.problems.push(format!("Some of what it changed may not be listed: {error}."));
        }
        aftermath
    }

    /// The journal has `room` for so many bytes of the files' contents.
    pub fn account(&mut self, shared: &Shared, reach: &Reach, room: u64) -> Aftermath {
        let mut aftermath = Aftermath::default();
        let mut images = Images::with_room(room);
        if let Err(error) = self.reader.read(&self.dir, u64::MAX) {
            aftermath.problems.push(format!("What it changed cannot be listed: {error}."));
            return aftermath;
        }
        let mut changes = std::mem::take(&mut self.reader.changes);
        let notes = std::mem::take(&mut self.reader.notes);
        let found = |it: &Change| Some((it.path.clone(), it.before.filter(|it| !it.is_dir())?));
        let found: Vec<_> = changes.iter().filter_map(found).collect();
        // What a command writes and takes back again may have been run or committed meanwhile.
        let mut taken_back = Vec::new();
        changes.retain(|it| {
            let is_kept = !is_void(it) || has_own_stage(it);
            // A database is opened for writing by a program that only reads it.
            let is_untouched =
                it.before.zip(it.after).is_some_and(|(old, new)| old.changed == new.changed);
            taken_back
                .extend((!is_kept && !is_untouched && it.kind.is_plain()).then(|| it.path.clone()));
            is_kept
        });
        let written = changes.iter().filter_map(|change| {
            let root = reach.root_of(&change.path).map_or(&shared.root, |it| &it.path);
            change.after.filter(|file| may_be_masked(&change.path, file, root))
        });
        // A link holds no secret, whatever the command has seen.
        let own = written.filter(|it| self.knows_no_secret || it.kind == disk::Kind::Link);
        let files: Vec<_> =
            own.filter(|it| !it.is_dir() && !self.masked.contains(&it.identity())).collect();
        // If this fails, they are masked.
        let _ = shared.lock().authored.add(&files);
        let mut contents = Contents::new(&self.dir, &self.reader, &changes);
        let listings =
            classify(&mut shared.lock(), shared, reach, &changes, &contents, &mut aftermath);
        let mut counts = BTreeMap::<PathBuf, usize>::new();
        let mut needed = HashSet::new();
        let mut counted = HashSet::new();
        // Undo needs only the earlier sides, so those get the room first.
        let is_shown = |listing: &Listing| matches!(listing, Listing::Shown);
        let mut read = |side: fn(&Change) -> Option<Stat>| -> Vec<_> {
            let sides = changes.iter().zip(&listings);
            let version = |(change, listing): (&Change, &Listing)| {
                Some(contents.version(&change.path, &side(change)?, is_shown(listing), &mut images))
            };
            sides.map(version).collect()
        };
        let sides =
            read(|it| it.before).into_iter().zip(read(|it| it.after.filter(|_| !it.is_shared)));
        for ((change, listing), (mut before, after)) in changes.iter().zip(listings).zip(sides) {
            let after = after.or(change.is_shared.then_some(super::Unread::Shared.into()));
            if is_shown(&listing) && aftermath.stages.len() < MAX_CHANGED {
                aftermath.stages.extend(stages(change, before, after, &mut contents, &mut images));
            }
            if Version::same(before, after) && !Version::differ_as_directories(before, after) {
                aftermath.instructions_changed.retain(|it| *it != change.path);
                taken_back.push(change.path.clone());
                continue;
            }
            if matches!(listing, Listing::Concealed)
                && change.before.is_some_and(|it| contents.is_lost(&it))
            {
                before = Some(super::Unread::Secret.into());
            }
            let mut changed = Changed {
                kind: change.kind,
                by_git: change.by_git,
                from: change.from.as_ref().map(|it| it.to_string_lossy().into_owned()),
                ..Changed::new(&change.path, before, after)
            };
            let files = usize::from(changed.effect().is_some());
            let mut ignored_in = None;
            let list = match listing {
                Listing::Shown | Listing::Concealed => {
                    aftermath.changed_total +=
                        usize::from(files > 0 && counted.insert(&change.path));
                    &mut aftermath.changed
                }
                Listing::Ignored { dir, is_a_document } => {
                    changed.is_ignored_document = is_a_document;
                    ignored_in = Some(dir.clone());
                    *counts.entry(dir).or_default() += files;
                    &mut aftermath.changed_unshown
                }
                Listing::Gits => &mut aftermath.changed_unshown,
                Listing::Disposable(dir) => {
                    aftermath.cached.get_or_insert_default().add(&dir, &change.path);
                    *counts.entry(dir).or_default() += files;
                    continue;
                }
                Listing::Omitted => continue,
            };
            if list.len() < MAX_CHANGED {
                let copy = change.copy.filter(|_| !before.is_some_and(|it| images.holds(&it)));
                changed.kept = copy.map(|copy| format!("{}/{copy}", self.name));
                needed.extend(copy);
                list.push(changed);
            } else if let Some(dir) = ignored_in {
                aftermath.cached.get_or_insert_default().add(&dir, &change.path);
            }
        }
        aftermath.taken_back = (!taken_back.is_empty()).then(|| Opened::of(&taken_back));
        aftermath.git_files = self.git_files();
        let mut stagings = Vec::new();
        self.has_listened |= notes.contains(&Note::Listens);
        aftermath.served = self.has_listened && aftermath.all_changes().next().is_some();
        let mut notes = with_settings_merged(notes);
        // What became of a log's ref is noted after it.
        notes.sort_by_key(|it| matches!(it, Note::LogReplaced { .. }));
        for note in notes {
            self.add_note(note, shared, &mut aftermath, &mut counts, &mut needed, &mut stagings);
        }
        aftermath.committed_unseen = unseen_versions(&aftermath, shared, &mut images);
        aftermath.committed_checkouts = committed_checkouts(&aftermath);
        aftermath.staged_unknown = stagings.iter().any(|it| it.files.is_none());
        let locked: Vec<_> = self.reader.locked().collect();
        let staged = only_staged(stagings, &locked, &aftermath, shared, &mut images);
        aftermath.committed_unseen.extend(staged);
        // Python has one of its own in each directory, and those must not crowd out the others.
        let (bytecode, others): (Vec<_>, Vec<_>) = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .partition(|it| it.0.ends_with(BYTECODE));
        for (dir, count) in others.into_iter().chain(bytecode) {
            let dir = match () {
                () if aftermath.ignored.len() < MAX_IGNORED_DIRS => dir,
                () if dir.ends_with(BYTECODE) => shared.root.join(BYTECODE),
                () => shared.root.clone(),
            };
            *aftermath.ignored.entry(dir.to_string_lossy().into_owned()).or_default() += count;
        }
        let kept = changes.iter().filter(|it| it.copy.is_some_and(|copy| needed.contains(&copy)));
        let kept: u64 = kept.filter_map(|it| Some(it.before?.size)).sum();
        aftermath.remarks.extend((kept >= MUCH_KEPT).then(|| {
            format!(
                "{} MiB that it removed or changed stay on the disk for undo. Deleting {} frees them.",
                kept >> 20,
                self.dir.display()
            )
        }));
        aftermath.remarks.truncate(MAX_REMARKS);
        aftermath.problems.truncate(MAX_REMARKS);
        if aftermath != Aftermath::default() {
            aftermath.ledger =
                Some(LedgerPosition { name: self.name.clone(), length: self.reader.length });
        }
        aftermath.found = found;
        aftermath.images = images;
        aftermath.spent = Some(self.spent(needed));
        aftermath
    }

    /// They are given once, in the last account. `git status` writes the index, and changes nothing by that.
    fn git_files(&self) -> Option<Opened> {
        let locked = self.reader.locked().filter(|it| !it.ends_with("index"));
        let stores = self.reader.stored.keys().map(|it| it.join("objects"));
        let files: Vec<_> = locked.chain(stores).collect();
        (self.reader.is_closed && !files.is_empty()).then(|| Opened::of(&files))
    }

    fn spent(&mut self, needed: HashSet<u64>) -> Spent {
        self.spoken_for.extend(needed);
        let is_over = self.reader.is_closed;
        // A change that has yet to end may need any of them, so they wait for the last account.
        let is_idle = is_over || self.reader.open.is_empty();
        let unneeded = self.reader.copies().filter(|copy| is_idle && self.spoken_for.insert(*copy));
        Spent { dir: self.dir.clone(), copies: unneeded.collect(), is_over }
    }

    fn add_note(
        &self,
        note: Note,
        shared: &Shared,
        aftermath: &mut Aftermath,
        counts: &mut BTreeMap<PathBuf, usize>,
        needed: &mut HashSet<u64>,
        stagings: &mut Vec<Staging>,
    ) {
        let name = |path: &Path| shown(&shared.root, path);
        let mut withhold = |path: PathBuf, what: String, was_decided: bool| {
            let withheld = Withheld { path, what, kept_at: None, was_decided };
            if aftermath.withheld.len() < MAX_WITHHELD && !aftermath.withheld.contains(&withheld) {
                aftermath.withheld.push(withheld);
            }
        };
        let remark = match note {
            Note::Refused { path, why } => {
                let was_decided = matches!(why, Refusal::Unapproved | Refusal::UnapprovedRemoval);
                return withhold(path, why.to_string(), was_decided);
            }
            Note::NotWritten { path, cause } => {
                let what = format!("it could not be written and is as it was: {cause}");
                return withhold(path, what, false);
            }
            Note::Listens => return,
            Note::Belated => return aftermath.has_belated_refusal = true,
            Note::Counted { dir, count, names } => {
                aftermath.cached.get_or_insert_default().merge(&dir, &names);
                return *counts.entry(dir).or_default() += count;
            }
            Note::Staged(staging) => return stagings.push(staging),
            Note::RefRemoved { repository, name, id, peers } => {
                return aftermath.refs_removed.push(GitRef { repository, name, id, peers });
            }
            Note::LogReplaced { path, copy } => {
                let file = self.dir.join(copy.to_string());
                let kept = format!("{}/{copy}", self.name);
                let log = ShortenedLog::of(path, &file, kept, &aftermath.refs_removed);
                needed.extend(log.is_some().then_some(copy));
                return aftermath.logs_shortened.extend(log);
            }
            Note::RepositoryMade(dir) => {
                let has_room = aftermath.repositories_made.len() < MAX_CHANGED;
                return aftermath.repositories_made.extend(has_room.then_some(dir));
            }
            Note::RefAdded { repository, name, id } => {
                return aftermath.refs_added.push(GitRef { repository, name, id, peers: Vec::new() });
            }
            Note::PackagesMoved { from, to, directory } => {
                return aftermath.packages_moved.push(MovedPackages { from, to, directory });
            }
            Note::Objects { repository, reachable, began, is_agents } => {
                let began = self.started.unwrap_or(began - SLACK_SECONDS * NANOSECONDS) / NANOSECONDS;
                aftermath.commits.extend(super::commits::describe(&repository, reachable, began));
                return aftermath.stored.push(StoredObjects {
                    files: self.reader.stored.get(&repository).cloned().unwrap_or_default(),
                    // A command chooses the name in a repository of its own.
                    identity: shared.lock().global.identity((!is_agents).then_some(&repository)),
                    repository,
                });
            }
            Note::NotPutBack { path, copy, cause } => {
                needed.insert(copy);
                let kept = self.dir.join(copy.to_string());
                return aftermath.problems.push(format!(
                    "{} could not be put back: {cause}. What it held is at {}.",
                    name(&path),
                    kept.display()
                ));
            }
            Note::ObjectsLeft { repository, count: removals } => format!(
                "{} in {} seemed to be removed and stayed, since history is never deleted from inside.",
                count(removals, "object file"),
                name(&repository)
            ),
            Note::NestedSandbox => "A program cannot start a sandbox of its own inside this one. Turn that off: for \
                Codex CLI with --sandbox danger-full-access, and for Claude Code with sandbox.enabled = false.".to_owned(),
            Note::HookKilled => "A git hook was killed as it ran. If it had put unstaged edits aside, as pre-commit \
                and lint-staged do, undo brings them back.".to_owned(),
            Note::OutOfWatches => "Its files could not all be watched, so what you wrote to one while it had that open \
                may be taken for its own. Raise fs.inotify.max_user_watches, max_user_instances and max_queued_events."
                .to_owned(),
            Note::Unshared(path) => {
                format!(
                    "{} had hard links elsewhere. It is now a file of its own, and they are unchanged.",
                    name(&path)
                )
            }
            Note::Settings { path, keys } => match some_of(keys.into_iter()) {
                Some(keys) => format!("Git's settings changed in {}: {keys}.", name(&path)),
                None => return,
            },
            Note::PasswordRemoved(log) => format!(
                "A password that a pull had logged in {} was taken out, so that the command could add to it.",
                name(&log)
            ),
            // Git removes a new worktree that it could not check out.
            Note::Withdrawal(Withdrawal::LeftOut, top) if !disk::exists(&top) => return,
            Note::Withdrawal(withdrawal, path) => withdrawals::remark(withdrawal, &name(&path)),
        };
        if aftermath.remarks.len() < MAX_REMARKS && !aftermath.remarks.contains(&remark) {
            aftermath.remarks.push(remark);
        }
    }
}

/// Git writes its settings anew for each key. This leaves one note for each file.
fn with_settings_merged(notes: Vec<Note>) -> Vec<Note> {
    let mut settings = BTreeMap::<PathBuf, BTreeSet<String>>::new();
    let mut others = Vec::new();
    for note in notes {
        match note {
            Note::Settings { path, keys } => settings.entry(path).or_default().extend(keys),
            other => others.push(other),
        }
    }
    let note = |(path, keys)| Note::Settings { path, keys: Vec::from_iter::<BTreeSet<_>>(keys) };
    // First, since another note may say that the change was taken back.
    settings.into_iter().map(note).chain(others).collect()
}
