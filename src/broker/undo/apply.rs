//! Carries out an undo's plan. What it takes away is kept, so that it can be redone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::write_gate::{Entry, StateDirs, Store};

use super::plan::{Plan, Step};
use super::restore;
use crate::broker::{Broker, Permit};
use crate::workspace::{Aftermath, Changed, FileStamp, RemovedRef, Version};

pub struct Applied {
    pub account: Aftermath,
    pub refs: Vec<RemovedRef>,
    /// The paths that could not be changed, and why.
    pub failed: BTreeMap<PathBuf, String>,
}

struct Work<'a> {
    plan: &'a Plan,
    store: io::Result<(StateDirs, Store)>,
    /// The contents that are to be put back and that the journal does not hold.
    wanted_as_files: HashSet<FileStamp>,
    /// Where each content is that the journal does not hold.
    sources: HashMap<FileStamp, Source>,
    /// The number of the file that holds what each path did.
    kept: HashMap<&'a AbsPath, u64>,
    /// What each path that has been changed now holds.
    done: BTreeMap<&'a AbsPath, Option<Version>>,
    failed: BTreeMap<PathBuf, String>,
}

enum Source {
    Kept(PathBuf),
    /// It has been put back here, and is wanted under another name too.
    Restored(PathBuf),
}

impl Permit<Plan> {
    pub(super) fn apply(self, broker: &Broker, operation: &str) -> Applied {
        let plan = self.redeem();
        let copies = broker.workspace.copies();
        let open = |dirs: StateDirs| Store::at(&dirs.of_command()).map(|store| (dirs, store));
        let wanted = plan.steps.values().filter_map(|step| step.wanted);
        let unrecorded = wanted.filter(|version| !plan.has_image(version));
        let mut work = Work {
            plan: &plan,
            wanted_as_files: unrecorded.filter_map(|version| version.stamp()).collect(),
            store: copies.dirs_for(operation).and_then(open),
            sources: plan
                .kept
                .iter()
                .map(|(stamp, it)| (*stamp, Source::Kept(it.clone())))
                .collect(),
            kept: HashMap::new(),
            done: BTreeMap::new(),
            failed: BTreeMap::new(),
        };
        let foreseen = Aftermath { changed: plan.as_changes(), ..Aftermath::default() };
        let contents = plan.contents.iter().map(|(digest, bytes)| (*digest, &bytes[..])).collect();
        // If this fails, a redo names the file that it cannot make whole.
        let _ = broker.keep_originals(&foreseen, &contents);
        // All is kept before anything is put back, since a file may be wanted under another name.
        for (path, step) in plan.steps.iter().rev() {
            let cleared = work.clear(path, step);
            work.note(path, cleared);
        }
        for (path, step) in &plan.steps {
            if let Some(wanted) = step.wanted.filter(|_| !work.failed.contains_key(&**path)) {
                let put = work.put(path, step, wanted);
                work.note(path, put);
            }
        }
        let mut refs = Vec::new();
        for revival in &plan.refs {
            let revived = revival.carry_out();
            refs.extend(revived.is_ok().then(|| revival.removed.clone()));
            work.note(&revival.file, revived);
        }
        let account = work.account();
        work.store.iter().for_each(|(dirs, _)| copies.shelve(&dirs.of_command()));
        Applied { account, refs, failed: work.failed }
    }
}

impl<'a> Work<'a> {
    fn note(&mut self, path: &AbsPath, outcome: io::Result<()>) {
        self.failed.extend(outcome.err().map(|error| (path.to_path_buf(), error.to_string())));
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
        match restore::remove(path, now) {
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
            (None, Some(_)) if is_only_a_mode(step) => restore::set_mode(path, there, wanted)?,
            (None, Some(stamp)) => {
                match self.sources.get(&stamp).ok_or(ErrorKind::NotFound)? {
                    Source::Kept(file) => restore::move_back(path, there, wanted, file)?,
                    Source::Restored(file) => restore::copy_back(path, there, wanted, file)?,
                }
                self.sources.insert(stamp, Source::Restored(path.to_path_buf()));
            }
            (image, _) => restore::put(path, there, wanted, image.map_or(&[], |it| it))?,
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
        for (path, after) in &self.done {
            let step = &self.plan.steps[*path];
            let mut changed = Changed::new(path, step.now, *after);
            changed.kind = step.span.kind;
            let number = self.kept.get(path).zip(self.store.as_ref().ok());
            changed.kept = number.map(|(number, (dirs, _))| format!("{}/{number}", dirs.command));
            if step.span.is_shown {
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
