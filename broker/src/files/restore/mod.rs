//! Puts earlier versions of files back. What that takes away is kept, so that it can be redone.

mod packages;
mod refs;
mod version;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Action};
use vouchsafe_sandbox::write_gate::ledger::PathKind;
use vouchsafe_sandbox::write_gate::{Entry, Protection, StateDirs, Store};

use crate::gate::call::Call;
use crate::gate::permit::Permit;
use crate::labelled::Labelled;
use crate::person::grantor::Consent;
use crate::refusal::Refusal;
use crate::state::Broker;
use crate::workspace::{Aftermath, Changed, FileStamp, GitRef, MovedPackages, Version};
pub use packages::Return;
pub use refs::{LogRevival, Revival, STASH};
pub use version::{Sight, children, look};

/// From what is at a path now to what was there.
#[derive(Clone, Copy)]
pub struct Step {
    pub now: Option<Version>,
    pub wanted: Option<Version>,
    /// What the path was to the write gate when it held `wanted`.
    pub kind: PathKind,
    /// Whether it belongs in `/diff`, which leaves out ignored files and git's own.
    pub is_shown: bool,
    /// A command made the first change, so nobody was shown `wanted`.
    pub by_command: bool,
}

#[derive(Default)]
pub struct Restoration {
    /// Parents come first.
    pub steps: BTreeMap<AbsPath, Step>,
    /// What the journal holds of both sides.
    pub contents: HashMap<Hash, Vec<u8>>,
    /// The kept files that hold the rest.
    pub kept: HashMap<FileStamp, PathBuf>,
    pub refs: Vec<Revival>,
    /// The latest loss comes first.
    pub logs: Vec<LogRevival>,
    pub packages: Vec<Return>,
}

pub struct Restore<'a> {
    broker: &'a Broker,
    operation: String,
    plan: Restoration,
}

pub struct Restored {
    pub changed: Vec<Changed>,
    pub refs: Vec<GitRef>,
    pub logs: Vec<PathBuf>,
    pub packages: Vec<MovedPackages>,
    /// The paths that could not be changed, and why.
    pub failed: BTreeMap<PathBuf, String>,
}

/// What a restoration took back, by its record's sequence number.
#[derive(Clone, Copy)]
pub enum TakenBack {
    Turn(u64),
    TurnAndLater(u64),
    Undo(u64),
}

impl Restoration {
    /// Every path that it writes.
    pub fn paths(&self) -> impl Iterator<Item = &AbsPath> {
        let packages = self.packages.iter().flat_map(|it| [&it.from, &it.to]);
        let logs = self.logs.iter().map(|it| &it.log);
        self.steps.keys().chain(self.refs.iter().map(|it| &it.file)).chain(logs).chain(packages)
    }

    pub fn as_changes(&self) -> Vec<Changed> {
        self.steps.iter().map(|(path, step)| Changed::new(path, step.now, step.wanted)).collect()
    }

    /// Whether the journal holds this content, or it has none.
    pub fn has_image(&self, version: &Version) -> bool {
        version.is_directory() || version.digest().is_some_and(|it| self.contents.contains_key(&it))
    }
}

impl<'a> Call<'a> {
    /// Each path is decided as a write. If a rule denies one, none is permitted.
    pub fn restore(&self, plan: Restoration, by: &Consent) -> Result<Permit<Restore<'a>>, Refusal> {
        let broker = self.broker;
        let writes =
            plan.paths().map(|path| Action::Write(broker.facts(path.clone(), None))).collect();
        self.authorize_all(writes, by, Restore { broker, operation: self.operation.clone(), plan })
    }
}

impl Permit<Restore<'_>> {
    pub fn apply(self) -> Result<Labelled<Restored>, Refusal> {
        let restore = self.redeem();
        let broker = restore.broker;
        let span = broker.begin_span(None)?;
        let (account, restored) = restore.apply();
        // It brings back earlier instructions, whose content says whether they were marked.
        broker.end_span(Some(span), Some(&account));
        let mut restored = Labelled::own(restored);
        broker.record_changes(account, &mut restored.evidence);
        Ok(restored)
    }
}

impl Labelled<Restored> {
    /// Has the outcome say so, once nothing is left to try again.
    pub fn completing(mut self, taken_back: TakenBack) -> Self {
        let facts = &mut self.evidence.facts;
        match taken_back {
            TakenBack::Turn(seq) | TakenBack::TurnAndLater(seq) => {
                facts.undoes = seq.try_into().ok()
            }
            TakenBack::Undo(seq) => facts.redoes = seq.try_into().ok(),
        }
        facts.and_later = matches!(taken_back, TakenBack::TurnAndLater(_));
        self
    }
}

struct Work<'a> {
    plan: &'a Restoration,
    store: io::Result<(StateDirs, Store)>,
    /// The contents that are to be put back and that the journal does not hold.
    wanted_as_files: HashSet<FileStamp>,
    /// Where each content is that the journal does not hold.
    sources: HashMap<FileStamp, Source>,
    /// The number of the file that holds what each path did.
    kept: HashMap<&'a AbsPath, u64>,
    /// What each path that has been changed now holds.
    done: BTreeMap<&'a AbsPath, Option<Version>>,
    /// The directories of packages that have moved, each with the steps that this made.
    returned: Vec<(MovedPackages, &'a Return)>,
    failed: BTreeMap<PathBuf, String>,
}

enum Source {
    Kept(PathBuf),
    /// It has been put back here, and is wanted under another name too.
    Restored(PathBuf),
}

impl Restore<'_> {
    fn apply(self) -> (Aftermath, Restored) {
        let Self { broker, operation, plan } = self;
        let copies = broker.workspace.copies();
        let open = |dirs: StateDirs| Store::at(&dirs.of_command()).map(|store| (dirs, store));
        let wanted = plan.steps.values().filter_map(|step| step.wanted);
        let unrecorded = wanted.filter(|version| !plan.has_image(version));
        let mut work = Work {
            plan: &plan,
            wanted_as_files: unrecorded.filter_map(|version| version.stamp()).collect(),
            store: copies.dirs_for(&operation).and_then(open),
            sources: plan
                .kept
                .iter()
                .map(|(stamp, it)| (*stamp, Source::Kept(it.clone())))
                .collect(),
            kept: HashMap::new(),
            done: BTreeMap::new(),
            returned: Vec::new(),
            failed: BTreeMap::new(),
        };
        let foreseen = Aftermath { changed: plan.as_changes(), ..Aftermath::default() };
        let contents = plan.contents.iter().map(|(digest, bytes)| (*digest, &bytes[..])).collect();
        // If this fails, a redo names the file that it cannot make whole.
        let _ = broker.keep_originals(&foreseen, &contents);
        let (modes, others): (Vec<_>, Vec<_>) = plan
            .steps
            .iter()
            .partition(|(_, it)| Version::differ_as_directories(it.now, it.wanted));
        // A directory must be open to its owner while its files go back.
        let (opening, closing): (Vec<_>, Vec<_>) = modes.into_iter().partition(|(_, step)| {
            matches!(step.wanted, Some(Version::Directory { mode }) if mode & 0o700 == 0o700)
        });
        opening.into_iter().for_each(|(path, step)| work.set_directory_mode(path, step));
        // Packages move while the directories above both of their names are there.
        let split = |name: fn(&Return) -> &AbsPath| -> (Vec<_>, Vec<_>) {
            let above: HashSet<_> =
                plan.packages.iter().flat_map(|it| name(it).ancestors().skip(1)).collect();
            others.iter().partition(|(path, _)| above.contains(&***path))
        };
        let (cleared_last, cleared_first) = split(|it| &it.from);
        let (put_first, put_last) = split(|it| &it.to);
        // All is kept before any file is put back, since one may be wanted under another name.
        work.clear_all(&cleared_first);
        work.put_all(&put_first);
        work.return_packages(&broker.workspace.protection());
        work.clear_all(&cleared_last);
        work.put_all(&put_last);
        closing.into_iter().rev().for_each(|(path, step)| work.set_directory_mode(path, step));
        let mut refs = Vec::new();
        for revival in &plan.refs {
            let revived = revival.carry_out();
            refs.extend(revived.is_ok().then(|| revival.removed.clone()));
            work.note(&revival.file, revived);
        }
        let mut logs = Vec::new();
        for revival in &plan.logs {
            let revived = revival.carry_out();
            logs.extend(revived.is_ok().then(|| revival.log.to_path_buf()));
            work.note(&revival.log, revived);
        }
        let account = work.account();
        work.store.iter().for_each(|(dirs, _)| copies.finish_keeping(&dirs.of_command()));
        let is_its_own_step =
            |it: &&Changed| AbsPath::new(&it.path).is_ok_and(|path| plan.steps.contains_key(&path));
        let changed = account.all_changes().filter(is_its_own_step).cloned().collect();
        let packages = account.packages_moved.clone();
        (account, Restored { changed, refs, logs, packages, failed: work.failed })
    }
}

impl<'a> Work<'a> {
    fn note(&mut self, path: &AbsPath, outcome: io::Result<()>) {
        self.failed.extend(outcome.err().map(|error| (path.to_path_buf(), error.to_string())));
    }

    fn clear_all(&mut self, steps: &[(&'a AbsPath, &Step)]) {
        for &(path, step) in steps.iter().rev() {
            let cleared = self.clear(path, step);
            self.note(path, cleared);
        }
    }

    fn put_all(&mut self, steps: &[(&'a AbsPath, &Step)]) {
        for &(path, step) in steps {
            if let Some(wanted) = step.wanted.filter(|_| !self.failed.contains_key(&**path)) {
                let put = self.put(path, step, wanted);
                self.note(path, put);
            }
        }
    }

    fn return_packages(&mut self, protection: &Protection) {
        for packages in &self.plan.packages {
            let moved = packages.carry_out(protection);
            let outcome = moved.map(|moved| self.returned.push((moved, packages)));
            self.note(&packages.from, outcome);
        }
    }

    fn set_directory_mode(&mut self, path: &'a AbsPath, step: &Step) {
        let Some(wanted) = step.wanted else { return };
        let set = version::set_mode(path, step.now, wanted);
        self.done.extend(set.is_ok().then_some((path, Some(wanted))));
        self.note(path, set);
    }

    /// Keeps what is there, and removes it unless it is to be replaced in one step.
    fn clear(&mut self, path: &'a AbsPath, step: &Step) -> io::Result<()> {
        let Some(now) = step.now else { return Ok(()) };
        let is_needed =
            |stamp: &FileStamp| !self.plan.has_image(&now) || self.wanted_as_files.contains(stamp);
        if let Some(stamp) = now.stamp().filter(|it| !is_only_a_mode(step) && is_needed(it)) {
            let (dirs, store) =
                self.store.as_ref().map_err(|error| io::Error::other(error.to_string()))?;
            let file = Entry::at(path)?.found.ok_or(ErrorKind::NotFound)?;
            let number = store.keep_name(path, &file)?;
            self.kept.insert(path, number);
            self.sources
                .entry(stamp)
                .or_insert(Source::Kept(dirs.of_command().join(number.to_string())));
        }
        if step.wanted.is_some_and(|it| !it.is_directory() && !now.is_directory()) {
            return Ok(());
        }
        match version::remove(path, now) {
            // It holds packages, or the person's files.
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty && step.wanted.is_none() => {
                Ok(())
            }
            removed => removed.map(|()| _ = self.done.insert(path, None)),
        }
    }

    fn put(&mut self, path: &'a AbsPath, step: &Step, wanted: Version) -> io::Result<()> {
        let there = step.now.filter(|_| !self.done.contains_key(path));
        let image = wanted.digest().and_then(|it| self.plan.contents.get(&it));
        match (image, wanted.stamp()) {
            (None, Some(_)) if is_only_a_mode(step) => version::set_mode(path, there, wanted)?,
            (None, Some(stamp)) => {
                match self.sources.get(&stamp).ok_or(ErrorKind::NotFound)? {
                    Source::Kept(file) => version::move_back(path, there, wanted, file)?,
                    Source::Restored(file) => version::copy_back(path, there, wanted, file)?,
                }
                self.sources.insert(stamp, Source::Restored(path.to_path_buf()));
            }
            (image, _) => version::put(path, there, wanted, image.map_or(&[], |it| it))?,
        }
        let left = match wanted {
            Version::File { mode, digest, .. } => Version::File {
                mode,
                digest,
                stamp: vouchsafe_common::disk::stat(path).as_ref().map(Into::into),
            },
            other => other,
        };
        self.done.insert(path, Some(left));
        Ok(())
    }

    fn account(&self) -> Aftermath {
        let mut account = Aftermath::default();
        account.packages_moved.extend(self.returned.iter().map(|(moved, _)| moved.clone()));
        let done = self.done.iter().map(|(path, after)| (*path, &self.plan.steps[*path], *after));
        let carried = self.returned.iter().flat_map(|(_, it)| &it.carried);
        for (path, step, after) in done.chain(carried.map(|(path, it)| (path, it, it.wanted))) {
            let mut changed = Changed::new(path, step.now, after);
            changed.kind = step.kind;
            let number = self.kept.get(path).zip(self.store.as_ref().ok());
            changed.kept = number.map(|(number, (dirs, _))| format!("{}/{number}", dirs.command));
            if step.is_shown {
                account.changed_total += usize::from(changed.effect().is_some());
                account.changed.push(changed);
            } else {
                account.changed_unshown.push(changed);
            }
        }
        account
    }
}

fn is_only_a_mode(step: &Step) -> bool {
    let stamp = |side: Option<Version>| side.and_then(|it| it.stamp());
    stamp(step.now).is_some() && stamp(step.now) == stamp(step.wanted)
}
