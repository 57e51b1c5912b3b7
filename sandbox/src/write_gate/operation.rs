//! Follows one git command, with the gits that it starts, from its first lock on an index to its end.
//!
//! Git changes the files, the index and the refs one after another, and in each submodule too. If it
//! is killed in between, the next `git commit -a` records a change that nobody made. So each step is
//! written down, and an operation that does not reach its end is [taken back](super::withdrawal).

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::sync::lock;

use super::first_checkout::FirstCheckout;
use super::invocation::Invocation;
use super::ledger::{Note, Record};
use super::progress::{Event, Place, Progress, Step};
use super::restoration::make_parents;
use super::withdrawal::{self, Tree};
use super::{Gate, Store, relocation};
use crate::gitfiles::refs;

/// Git runs these when it has finished, or has finished a part.
const LAST_HOOKS: [&[u8]; 4] =
    [b"/post-checkout", b"/post-merge", b"/post-commit", b"/post-rewrite"];

pub(super) struct Operation {
    pub number: u64,
    /// The thread that began it.
    pub leader: i32,
    helpers: HashSet<i32>,
    /// The threads that it has started git in. Their command lines have yet to be looked at.
    children: HashSet<i32>,
    /// The locks on indexes that it holds.
    pub holders: HashMap<PathBuf, Holder>,
    /// The paths that each of its threads is in the middle of changing.
    pub unfinished: HashMap<i32, Vec<PathBuf>>,
    /// The files that it has changed since its latest checkout began.
    pub files: HashSet<PathBuf>,
    /// Those of git's own files that it can put back, and the logs that it has added to.
    pub state: HashSet<PathBuf>,
    pub logs: HashSet<PathBuf>,
    /// A change in its latest checkout was refused or has failed.
    pub is_spoilt: bool,
    /// So was one in an earlier checkout, which has been taken back. Git may have gone on regardless.
    pub has_failed: bool,
    /// It has applied a patch, and changed no file since it turned to its output.
    pub is_reporting: bool,
    pub applies_a_stash: bool,
    pub progress: Progress,
}

pub(super) struct Holder {
    pub thread: i32,
    pub checks_out: bool,
}

#[derive(Default)]
pub(super) struct Operations {
    begun: u64,
    pub open: BTreeMap<u64, Operation>,
    /// The threads that have started git, which has yet to change a file of a working tree.
    pub new_gits: HashSet<i32>,
    /// By the lock that it holds, who is making a first checkout. That belongs to no operation.
    pub first_checkouts: HashMap<PathBuf, FirstCheckout>,
}

impl Operation {
    pub fn includes(&mut self, thread: i32) -> bool {
        if self.children.remove(&thread) && Invocation::of(thread).is_a_helper() {
            self.helpers.insert(thread);
        }
        self.leader == thread || self.helpers.contains(&thread)
    }

    /// Whether all is done once it runs this one of the [`LAST_HOOKS`].
    fn is_over_at(&self, hook: &[u8]) -> bool {
        let Place { git_dir, common } = &self.progress.place;
        let is_last_part = match self.progress.verb.as_str() {
            "rebase" => hook.ends_with(b"/post-rewrite") && refs::branch(git_dir, common).is_some(),
            _ => !disk::exists(&git_dir.join("sequencer")),
        };
        is_last_part && !refs::has_an_autostash(git_dir, common)
    }

    /// Whether it is over once this thread has exited.
    fn ends_with(&self, thread: i32) -> bool {
        let is_gone = |it: i32| it == thread || !disk::exists(format!("/proc/{it}").as_ref());
        // Another program's thread may have handed its lock on.
        let is_idle = |holder: &Holder| self.progress.lasts() && is_gone(holder.thread);
        is_gone(self.leader) && self.holders.values().all(is_idle)
    }

    pub fn is_checking_out(&self) -> bool {
        !self.holders.is_empty() || self.progress.checkout.is_some_and(|it| !it.has_lock)
    }
}

impl Operations {
    pub fn of(&mut self, thread: i32) -> Option<&mut Operation> {
        self.open.values_mut().find_map(|it| it.includes(thread).then_some(it))
    }

    /// The command line of a git that is making its first change, and is part of no operation.
    pub fn take_new_git(&mut self, thread: i32) -> Option<Invocation> {
        let is_new = self.new_gits.remove(&thread) && self.of(thread).is_none();
        is_new.then(|| Invocation::of(thread))
    }
}

impl Gate {
    pub(super) fn begin_operation(
        &self,
        operations: &mut Operations,
        thread: i32,
        place: Place,
        in_stages: Option<&Invocation>,
    ) {
        // A git may start another before it has changed anything itself.
        let parent = in_stages.and_then(|_| Invocation::of_parent(thread));
        let parent = parent.filter(|(parent, _)| operations.of(*parent).is_none());
        let leader = parent.as_ref().map_or(thread, |(parent, _)| *parent);
        let in_stages = parent.as_ref().map(|(_, it)| it).or(in_stages);
        operations.begun += 1;
        let verb = in_stages.map_or("", Invocation::verb).to_owned();
        let head = in_stages.and_then(|_| refs::head(&place.git_dir, &place.common));
        let stashes = if verb == "stash" { refs::stashes(&place.common) } else { Vec::new() };
        let mut operation = Operation {
            number: operations.begun,
            leader,
            helpers: HashSet::from_iter(parent.is_some().then_some(thread)),
            children: HashSet::new(),
            holders: HashMap::new(),
            unfinished: HashMap::new(),
            files: HashSet::new(),
            state: HashSet::new(),
            logs: HashSet::new(),
            is_spoilt: false,
            has_failed: false,
            is_reporting: false,
            applies_a_stash: in_stages.is_some_and(Invocation::applies_a_stash),
            progress: Progress::default(),
        };
        self.advance(&mut operation, Event::Began { place, verb, head, stashes });
        operations.open.insert(operation.number, operation);
    }

    /// The event is on disk by the time of the command's next change.
    pub(super) fn advance(&self, operation: &mut Operation, event: Event) {
        operation.progress.apply(event.clone());
        lock(&self.tracker).ledger.push(&Record::Operation { number: operation.number, event });
    }

    pub(super) fn finish_numbered(&self, operations: &mut Operations, number: u64) {
        if let Some(operation) = operations.open.remove(&number) {
            self.finish_operation(operation);
        }
    }

    /// What it has done stands.
    fn finish_operation(&self, mut operation: Operation) {
        self.advance(&mut operation, Event::Finished);
        // Without the line, a recovery would need the copies.
        if lock(&self.tracker).ledger.flush(&self.store).is_ok() {
            operation.progress.spare_copies().for_each(|copy| self.store.discard(copy));
        }
    }

    /// Whether some of the command's changes may yet be taken back.
    pub(super) fn has_unfinished_operation(&self) -> bool {
        !lock(&self.operations).open.is_empty()
    }

    /// Whether a git is in the middle of a switch, a rebase or the like.
    pub fn is_amid_stages(&self) -> bool {
        lock(&self.operations).open.values().any(|it| it.progress.lasts())
    }

    /// Call this when the command starts a program.
    pub fn note_program(&self, thread: i32, path: &[u8], parent: impl FnOnce() -> Option<i32>) {
        // Some of its strategies are scripts.
        let is_git = path.ends_with(b"/git") || path.contains_str("/git-merge-");
        if !is_git && !LAST_HOOKS.iter().any(|hook| path.ends_with(hook)) {
            return;
        }
        let mut operations = lock(&self.operations);
        operations.new_gits.extend(is_git.then_some(thread));
        let parent = operations.open.values().any(|it| it.progress.lasts()).then(parent).flatten();
        let Some(operation) =
            parent.and_then(|it| operations.of(it)).filter(|it| it.progress.lasts())
        else {
            return;
        };
        if is_git {
            operation.children.insert(thread);
        } else if operation.is_over_at(path) {
            let number = operation.number;
            self.finish_numbered(&mut operations, number);
        }
    }

    /// Call this when a thread asks about its standard output, as a program does before it first
    /// prints and git does again when it has finished. `git apply` takes no lock, so nothing else
    /// shows that its patch is whole when a closed pipe then ends it.
    pub fn note_output(&self, thread: i32) {
        for operation in lock(&self.operations).open.values_mut() {
            operation.is_reporting |=
                operation.leader == thread && operation.progress.verb == "apply";
        }
    }

    /// Call this when a thread exits or starts a program. If that is git's, its operation stands. So
    /// does that of a git which the command has outlived, as it would outside.
    pub(super) fn finish_operations_of(&self, thread: i32) {
        let mut operations = lock(&self.operations);
        operations.new_gits.remove(&thread);
        operations.first_checkouts.retain(|_, it| it.thread != thread);
        for operation in operations.open.values_mut() {
            operation.children.remove(&thread);
            if operation.helpers.remove(&thread) {
                self.note_pause(operation, thread);
            }
        }
        let over: Vec<_> = operations.open.extract_if(.., |_, it| it.ends_with(thread)).collect();
        drop(operations);
        for (_, operation) in over {
            let was_cut_short = operation.leader != thread && !operation.is_reporting;
            self.withdraw_if_failed(&operation, was_cut_short);
            self.finish_operation(operation);
        }
    }

    /// Takes back what each git had done that was ended with the command, and removes git's locks.
    pub(super) fn end_operations(&self) {
        let mut open = std::mem::take(&mut lock(&self.operations).open);
        let locks = std::mem::take(&mut lock(&self.tracker).locks);
        let progress: Vec<_> = open.values().map(|it| &it.progress).collect();
        withdrawal::settle(&mut &*self, &progress, &locks);
        open.values_mut().for_each(|it| self.advance(it, Event::Finished));
    }

    /// Moves a kept file back to where it was removed from.
    pub(super) fn put_back(&self, path: &Path, copy: u64) -> io::Result<()> {
        make_parents(path)?;
        self.store.bring_back(copy, path)?;
        lock(&self.tracker).restored(path, Some(copy));
        Ok(())
    }
}

impl Tree for &Gate {
    fn store(&self) -> &Store {
        &self.store
    }

    fn is_gits(&self, path: &Path, now: Option<&Stat>, _: i64) -> bool {
        lock(&self.tracker).still_has(path, now)
    }

    fn note_restored(&mut self, step: &Step) {
        lock(&self.tracker).restored(&step.path, step.copy);
    }

    fn note_moved_back(&mut self, from: &Path, to: &Path) {
        self.follow_move(from, to);
        let mut tracker = lock(&self.tracker);
        for (path, stat) in relocation::contents(&self.store, to).unwrap_or_default() {
            tracker.leave(&from.join(&path), None);
            tracker.leave(&to.join(&path), Some(stat));
        }
        tracker.restored(from, None);
        tracker.restored(to, None);
    }

    fn note(&mut self, note: Note) {
        Gate::note(self, note);
    }
}
