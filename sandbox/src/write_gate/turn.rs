//! Keeps the tree still between the judging of a call and its making.
//!
//! A path is judged by its name, and a rename changes the names of all beneath it. So a rename has
//! the tree to itself, among all of the user's commands, while other calls go side by side. Nobody
//! waits for a person during a turn: the call ends its turn, asks, and starts again.

use std::cell::Cell;
use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use foldhash::fast::FixedState;
use rustix::fs::{MemfdFlags, Mode, OFlags};
use rustix::io::Errno;
use vouchsafe_common::disk;
use vouchsafe_common::paths::fold;
use vouchsafe_common::sync::lock;

use super::Gate;
use super::entry::reopen;
use super::judge::Proposal;
use super::ledger::{Note, Refusal};
use crate::gitfiles::roles::in_dot_git;

/// A call that has to start again this often is being raced.
const MAX_ATTEMPTS: usize = 64;
const NAME_LOCKS: usize = 64;

/// The thread whose call it is.
pub struct Actor<'a> {
    /// Zero when the gate acts by itself.
    pub thread: i32,
    pub umask: &'a dyn Fn() -> io::Result<Mode>,
    /// Call this before anything slow, so that another thread takes the next call meanwhile.
    pub before_waiting: &'a dyn Fn(),
}

impl Actor<'_> {
    pub const GATE: Actor<'static> =
        Actor { thread: 0, umask: &|| Ok(Mode::WGRP | Mode::WOTH), before_waiting: &|| {} };

    /// Any program can take this name. It tells git's own housekeeping from an accident such as
    /// `rm -rf .git`, and nothing that a hostile command could gain by it is lost for good.
    pub fn is_git(&self) -> bool {
        let name = std::fs::read(format!("/proc/{}/comm", self.thread)).unwrap_or_default();
        name == b"git\n" || name.starts_with(b"git-")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    Shared,
    Alone,
}

/// Why a call was not made in this turn.
pub enum Stop {
    /// The call fails with this.
    Failed(io::Error),
    /// It starts again.
    Raced,
    /// It starts again, with the tree to itself.
    NeedsToBeAlone,
    /// It starts again if these changes are allowed.
    Unjudged(Vec<Proposal>),
    /// It starts again once the broker has decided on writes beyond the fence, as at this path.
    Fenced(PathBuf),
    /// It starts again once this draft has been judged.
    Unpublished(std::sync::Arc<super::Draft>),
    /// It starts again once the broker knows that masks are to move with this directory.
    MovesMasks { from: PathBuf, to: PathBuf },
}

pub type Outcome<T> = Result<T, Stop>;

impl<E: Into<io::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

pub struct Turn<'a> {
    pub(super) gate: &'a Gate,
    pub(super) actor: &'a Actor<'a>,
    sharing: Sharing,
    /// The broker knows of the masks that this call moves.
    pub(super) masks_announced: bool,
    /// The call changed what git's settings or protected links lead to.
    pub(super) outdates_protection: Cell<bool>,
    /// It has noted a path for one of git's operations.
    pub(super) has_stepped: Cell<bool>,
}

pub(super) struct Turns {
    subject: OwnedFd,
    /// A lock belongs to an open file, so each thread that takes one needs its own.
    idle: Mutex<Vec<File>>,
    names: [Mutex<()>; NAME_LOCKS],
}

impl Turns {
    /// With no directory to lock, only this command's own calls take turns.
    pub fn on(dir: Option<&OwnedFd>) -> io::Result<Self> {
        let subject = match dir {
            Some(dir) => dir.try_clone()?,
            None => rustix::fs::memfd_create("turns", MemfdFlags::CLOEXEC)?,
        };
        Ok(Self { subject, idle: Mutex::default(), names: [const { Mutex::new(()) }; NAME_LOCKS] })
    }

    fn during<T>(&self, sharing: Sharing, work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let idle = lock(&self.idle).pop();
        let file = match idle {
            Some(file) => file,
            None => reopen(&self.subject, OFlags::RDONLY, Mode::empty())?.into(),
        };
        match sharing {
            Sharing::Shared => file.lock_shared()?,
            Sharing::Alone => file.lock()?,
        }
        let outcome = work();
        // If this fails, closing the file unlocks it.
        if file.unlock().is_ok() {
            lock(&self.idle).push(file);
        }
        outcome
    }
}

/// Keeps every command from renaming anything until the result is dropped. The broker holds this
/// while it lists what to mask and mounts the masks, so that none is moved out of its way.
pub fn take_shared_turn(repositories: &Path) -> io::Result<File> {
    let file = File::from(disk::open_dir(repositories)?);
    file.lock_shared()?;
    Ok(file)
}

impl Gate {
    /// Runs `call`, which must resolve its paths afresh each time, until it is made or fails.
    pub fn in_turn<T>(
        &self,
        actor: &Actor,
        mut sharing: Sharing,
        mut call: impl FnMut(&Turn) -> Outcome<T>,
    ) -> io::Result<T> {
        let mut masks_announced = false;
        for _ in 0..MAX_ATTEMPTS {
            let turn = Turn {
                gate: self,
                actor,
                sharing,
                masks_announced,
                outdates_protection: Cell::new(false),
                has_stepped: Cell::new(false),
            };
            let outcome = self.turns.during(sharing, || call(&turn));
            if turn.outdates_protection.get() {
                self.refresh_protection();
            }
            match outcome {
                Ok(done) => return Ok(done),
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Raced) => {}
                Err(Stop::NeedsToBeAlone) => sharing = Sharing::Alone,
                Err(Stop::Fenced(path)) => {
                    (actor.before_waiting)();
                    self.ask_about_fence(&path);
                }
                Err(Stop::Unjudged(proposals)) => self.judge(actor, &proposals)?,
                // The call then finds the file as it is, whatever the verdict.
                Err(Stop::Unpublished(draft)) => drop(self.flush_draft(actor, &draft)),
                Err(Stop::MovesMasks { from, to }) => {
                    self.announce_masks(from, to)?;
                    masks_announced = true;
                }
            }
        }
        Err(Errno::BUSY.into())
    }
}

impl<'a> Turn<'a> {
    pub fn umask(&self) -> io::Result<Mode> {
        (self.actor.umask)()
    }

    pub(super) fn require_alone(&self) -> Outcome<()> {
        if self.sharing == Sharing::Alone { Ok(()) } else { Err(Stop::NeedsToBeAlone) }
    }

    /// Has this command's calls on one name follow each other, so that its ledger has them in
    /// their order.
    pub(super) fn lock_name(&self, entry: &super::Entry) -> Outcome<Option<MutexGuard<'a, ()>>> {
        if self.sharing == Sharing::Alone {
            return Ok(None);
        }
        let hash = FixedState::default().hash_one(fold(&entry.path));
        let name = &self.gate.turns.names[hash as usize % NAME_LOCKS];
        if let Ok(held) = name.try_lock() {
            return Ok(Some(held));
        }
        // What was found at the name may be out of date by the time that it is free.
        drop(lock(name));
        Err(Stop::Raced)
    }

    /// Notes a refusal by a rule of the gate's own, and gives the error for it.
    pub(super) fn refuse(&self, path: &Path, why: Refusal) -> Stop {
        self.gate.note(Note::Refused { path: path.to_owned(), why });
        // Git would go on without the file, and record it as changed.
        if !in_dot_git(path) {
            self.gate.spoil_checkout(path, self.actor.thread);
        }
        Stop::Failed(why.errno().into())
    }
}
