//! Settles what a command left open. Nothing here needs the broker: without one, nothing is allowed.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::sync::lock;

use super::ledger::{self, Note, Reader, Record, Refusal, Writer};
use super::progress::Step;
use super::restoration::make_parents;
use super::withdrawal::{self, Tree};
use super::{Actor, Attribute, Entry, Gate, Sharing, Store, Turn};

/// Git can neither go on with a rebase that lacks one of these, nor abort it.
const NEEDED_BY_A_REBASE: [&str; 3] = ["head-name", "onto", "orig-head"];
/// With its supervisor gone, a file that changed this long after the ledger did may be the person's.
const LAST_WRITES: i64 = 2_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The program exited by itself.
    Exited,
    Killed,
}

impl Gate {
    /// Brings the ledger up to date while the command goes on.
    pub(super) fn checkpoint(&self) {
        let _ = self.in_turn(&Actor::GATE, Sharing::Alone, |_| {
            // Those changes may yet be taken back.
            if !self.has_unfinished_operation() {
                self.settle_closed_files();
                let mut tracker = lock(&self.tracker);
                tracker.end_settled();
                self.flush(&mut tracker)?;
            }
            Ok(())
        });
    }

    /// Call this once no process of the command is left, and no call of one is being made.
    pub fn end(&self, ending: Ending) {
        if !self.has_drafts() && !self.is_touched() {
            return;
        }
        // First what the person's own git would trip over, since a question may follow.
        let _ = self.in_turn(&Actor::GATE, Sharing::Alone, |_| {
            self.end_operations();
            if ending == Ending::Killed {
                let rebases = std::mem::take(&mut lock(&self.tracker).rebases);
                rebases.iter().for_each(|dir| remove_if_broken(dir));
            }
            Ok(())
        });
        for draft in self.drafts.list() {
            match ending {
                // A refusal is in the account.
                Ending::Exited => drop(self.finish_draft(&Actor::GATE, &draft)),
                Ending::Killed => self.discard_draft(&draft),
            }
        }
        self.end_removals(ending);
        if ending == Ending::Exited {
            self.end_modes();
        }
        self.note_remaining_writers();
        let of_refs = lock(&self.repositories).close();
        let mut tracker = lock(&self.tracker);
        of_refs.into_iter().for_each(|note| tracker.note(note));
        tracker.close();
        // While it is listed, the workspace's next command tells of it.
        let is_untold = tracker.needs_attention && self.channel.is_deserted();
        if self.flush(&mut tracker).is_ok() && !is_untold {
            self.store.unlist_ledger();
        }
    }

    fn is_touched(&self) -> bool {
        lock(&self.tracker).is_used() || lock(&self.repositories).is_used()
    }

    fn end_modes(&self) {
        let owed = std::mem::take(&mut lock(&self.tracker).modes_owed);
        for (path, mode) in owed.into_iter().filter(|(path, _)| disk::exists(path)) {
            let mode = Attribute::Mode(Mode::from_raw_mode(mode));
            let alter = |turn: &Turn| turn.alter(&Entry::at(&path)?, &mode);
            if self.in_turn(&Actor::GATE, Sharing::Alone, alter).is_err() {
                self.note(Note::Belated);
            }
        }
    }

    fn end_removals(&self, ending: Ending) {
        let removals = lock(&self.tracker).removals.clone();
        for (path, removal) in removals {
            let paths = [path.clone()];
            let is_missed = disk::exists(&removal.owner) && !disk::exists(&path);
            if ending == Ending::Killed && is_missed {
                self.note(Note::Refused { path: path.clone(), why: Refusal::UnapprovedRemoval });
            } else if self
                .in_turn(&Actor::GATE, Sharing::Alone, |it| it.settle_removals(&paths))
                .is_ok()
            {
                continue;
            }
            self.note(Note::Belated);
            let put_back = || Ok(self.put_back(&path, removal.copy)?);
            if let Err(error) = self.in_turn(&Actor::GATE, Sharing::Alone, |_| put_back()) {
                let cause = error.to_string();
                self.note(Note::NotPutBack { path: path.clone(), copy: removal.copy, cause });
                lock(&self.tracker).settle_removal(&path);
            }
        }
    }
}

/// Git was killed as it made or removed this directory, and so before or after the rebase itself.
fn remove_if_broken(dir: &Path) {
    let has = |name: &&str| disk::stat(&dir.join(name)).is_some_and(|it| it.size > 0);
    // An autostash is the only record of the person's uncommitted work.
    if !dir.ends_with("rebase-merge") || NEEDED_BY_A_REBASE.iter().all(has) || has(&"autostash") {
        return;
    }
    if let Ok(entry) = Entry::at(dir) {
        let _ = cap_std::fs::Dir::from_std_file(entry.dir.into()).remove_dir_all("rebase-merge");
    }
}

/// Closes the ledger in `dir` if its supervisor did not, and waits for one that is still at work.
pub fn recover(dir: &Path) -> io::Result<()> {
    let file = match File::options().write(true).open(dir.join(ledger::FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    file.lock()?;
    let mut reader = Reader::default();
    reader.read(dir, u64::MAX)?;
    if reader.is_closed {
        return Ok(());
    }
    let last_write = Stat::of(&file)?.modified;
    file.set_len(reader.length)?;
    let mut tree = Abandoned {
        store: Store::at(dir)?,
        writer: Writer::resume(file, reader.length),
        last_write,
        restored: HashSet::new(),
    };
    let operations: Vec<_> = reader.operations.values().collect();
    withdrawal::settle(&mut tree, &operations, &reader.locks);
    for (path, copy) in reader.removals.iter().filter(|(path, _)| !disk::exists(path)) {
        let note = match make_parents(path).and_then(|()| tree.store.bring_back(*copy, path)) {
            Ok(()) => Note::Refused { path: path.clone(), why: Refusal::UnapprovedRemoval },
            Err(error) => {
                Note::NotPutBack { path: path.clone(), copy: *copy, cause: error.to_string() }
            }
        };
        tree.restored.insert(path.clone());
        tree.note(note);
    }
    reader.removals.keys().for_each(|path| tree.writer.push(&Record::Settled(path.clone())));
    for path in reader.open.keys() {
        let after = disk::stat(path).map(|mut now| {
            // No file has this size, so what is there now is not taken for the command's.
            if !tree.restored.contains(path) && !tree.is_gits(path, Some(&now), 0) {
                now.size = u64::MAX;
            }
            now
        });
        let by_git = reader.checked_out.contains(path);
        tree.writer.push(&Record::Ended { path: path.clone(), after, is_shared: false, by_git });
    }
    tree.writer.push(&Record::Closed);
    tree.writer.flush(&tree.store)
}

/// The files of a command whose supervisor was killed.
struct Abandoned {
    store: Store,
    writer: Writer,
    /// When the ledger last changed.
    last_write: i64,
    restored: HashSet<PathBuf>,
}

impl Tree for Abandoned {
    fn store(&self) -> &Store {
        &self.store
    }

    fn is_gits(&self, _: &Path, now: Option<&Stat>, since: i64) -> bool {
        now.is_none_or(|it| {
            it.is_dir() || (since..=self.last_write + LAST_WRITES).contains(&it.changed)
        })
    }

    fn note_restored(&mut self, step: &Step) {
        self.restored.insert(step.path.clone());
    }

    /// The files in it are as they were when the ledger was last written.
    fn note_moved_back(&mut self, _: &Path, _: &Path) {}

    fn note(&mut self, note: Note) {
        self.writer.push(&Record::Note(note));
    }
}
