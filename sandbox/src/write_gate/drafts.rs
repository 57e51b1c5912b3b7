//! The private files that a command writes in place of those that are judged by content.
//!
//! A draft is a file in memory. What it holds is judged when the command closes it, and is then
//! copied to a new file at the real path. A close is not always seen, so the gate also looks before
//! the command's next call, at intervals, and when the command ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::fs::{MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::{FileId, Kind, Stat};
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;

use super::content::Content;
use super::entry::reopen;
use super::ledger::{Note, Refusal};
use super::site::{Guard, Site};
use super::store::set_modified;
use super::{
    Actor, Entry, Found, Gate, Outcome, Proposal, Sharing, Stop, Turn, is_judged_by_its_settings,
};
use crate::gitfiles::roles::{Format, in_dot_git};

const MAX_DRAFTS: usize = 256;

#[derive(Default)]
pub(super) struct Drafts {
    all: Mutex<Vec<Arc<Draft>>>,
    /// So that a command with none pays nothing for them.
    any: AtomicBool,
}

pub struct Draft {
    path: PathBuf,
    /// Open for reading only, so that it does not count as a writer.
    file: File,
    pub id: FileId,
    /// The thread that opened it.
    pub opener: i32,
    /// The digest of what the real file held when the draft was last the same, if there was one.
    base: Mutex<Option<Hash>>,
    /// What it held when it was last judged, and whether that stood. Locked while it is judged.
    judged: Mutex<Option<(Hash, bool)>>,
}

impl Draft {
    pub fn is_empty(&self) -> bool {
        Stat::of(&self.file).is_ok_and(|stat| stat.size == 0)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn handle(&self) -> io::Result<Found> {
        Found::of(self.file.try_clone()?.into())
    }
}

impl Drafts {
    pub fn any(&self) -> bool {
        self.any.load(Ordering::Relaxed)
    }

    pub fn list(&self) -> Vec<Arc<Draft>> {
        if self.any() { lock(&self.all).clone() } else { Vec::new() }
    }

    pub fn at(&self, path: &Path) -> Option<Arc<Draft>> {
        self.list().into_iter().find(|draft| draft.path == path)
    }

    pub fn remove(&self, draft: &Arc<Draft>) {
        let mut all = lock(&self.all);
        all.retain(|it| !Arc::ptr_eq(it, draft));
        self.any.store(!all.is_empty(), Ordering::Relaxed);
    }
}

impl Turn<'_> {
    pub(super) fn open_draft(
        &self,
        entry: &Entry,
        site: &Site,
        flags: OFlags,
        mode: Mode,
    ) -> Outcome<OwnedFd> {
        let flags = flags - OFlags::DIRECT;
        if let Some(draft) = self.gate.drafts.at(site.path) {
            if self.gate.sweeper.is_closed(&draft.file) {
                return Err(Stop::Unpublished(draft));
            }
            return Ok(reopen(&draft.file, flags, Mode::empty())?);
        }
        self.refuse_if_foregone(entry, site)?;
        if entry.found.is_none() {
            self.admit_name(site, Kind::File)?;
        }
        let mut file = File::from(rustix::fs::memfd_create(
            "draft",
            MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
        )?);
        let old = entry.found.as_ref().map(|file| self.gate.shown(site.path, Content::of(file)));
        let base = Mutex::new(old.as_ref().map(Content::digest));
        let mode = match old {
            None => mode - self.umask()?,
            Some(Content::File { bytes, mode, modified }) => {
                file.write_all(&bytes)?;
                set_modified(&file, modified)?;
                Mode::from_raw_mode(mode)
            }
            Some(_) => return Err(self.refuse(site.path, Refusal::TooLarge)),
        };
        // Before its mode is set, which need not let anybody open it.
        let theirs = reopen(&file, flags - OFlags::EXCL, Mode::empty())?;
        let ours = File::from(reopen(&file, OFlags::RDONLY, Mode::empty())?);
        rustix::fs::fchmod(&file, mode)?;
        let draft = Draft {
            path: site.path.to_owned(),
            id: Stat::of(&ours)?.id,
            file: ours,
            opener: self.actor.thread,
            base,
            judged: Mutex::default(),
        };
        let mut all = lock(&self.gate.drafts.all);
        if all.len() == MAX_DRAFTS {
            return Err(Errno::NFILE.into());
        }
        all.push(Arc::new(draft));
        self.gate.drafts.any.store(true, Ordering::Relaxed);
        drop(all);
        self.gate.wake_sweeper();
        Ok(theirs)
    }

    /// Publishes a draft that started from `base`. The person may have saved the file since.
    fn publish_over(&self, entry: &Entry, base: Option<Hash>, content: Content) -> Outcome<()> {
        let site = self.gate.site(&entry.path, false);
        let now =
            entry.found.as_ref().map(|file| self.gate.shown(site.path, Content::of(file)).digest());
        if now == base {
            return self.publish(entry, &site, content);
        }
        if base == Some(content.digest()) {
            // The command has changed nothing, so their version stays.
            return Ok(());
        }
        let guard = site.guard.unwrap_or(Guard::Rule);
        let whole = self.gate.completed(site.path, entry.found.as_ref(), content.clone());
        let proposal = self.propose(&site, guard, Some(entry), Some(whole));
        self.require(vec![Proposal { overwrites_an_edit: true, ..proposal }])?;
        self.publish(entry, &site, content)
    }

    /// Few programs look at what a close returns, so where no content could pass, the open fails.
    fn refuse_if_foregone(&self, entry: &Entry, site: &Site) -> Outcome<()> {
        let terms = &self.gate.terms;
        if lock(&self.gate.verdicts).just_refused(self.actor.thread) == Some(site.path) {
            return Err(Errno::ACCESS.into());
        }
        // A file that is granted alone cannot be replaced, since its directory is out of reach.
        if terms.roots.iter().any(|root| root == site.path) {
            return Err(Errno::ROFS.into());
        }
        let is_new =
            entry.found.is_none() && !lock(&self.gate.tracker).removals.contains_key(site.path);
        let could_pass_unasked = match site.guard {
            Some(Guard::File(_)) if is_judged_by_its_settings(site.path) => true,
            Some(Guard::File(_)) => terms.trusts(site.path) && !in_dot_git(site.path),
            Some(Guard::Git(Format::Unknown) | Guard::Rule | Guard::Waypoint) | None => false,
            Some(Guard::Git(_) | Guard::Pointer) => true,
        };
        if !self.gate.denies(site.path) && (terms.attended || !is_new || could_pass_unasked) {
            return Ok(());
        }
        // The broker records the refusal, with the rule that makes it one.
        let empty = Content::File { bytes: [].into(), mode: 0o644, modified: 0 };
        let proposal = self.propose(site, site.guard.unwrap_or(Guard::Rule), None, Some(empty));
        self.require(vec![proposal]).map(drop)
    }

    /// Call this before a call names a path where a draft may be waiting.
    pub fn publish_draft_at(&self, path: &Path) -> Outcome<()> {
        self.gate.drafts.at(path).map_or(Ok(()), |draft| Err(Stop::Unpublished(draft)))
    }
}

impl Gate {
    pub fn has_drafts(&self) -> bool {
        self.drafts.any()
    }

    pub fn drafts(&self) -> Vec<Arc<Draft>> {
        self.drafts.list()
    }

    pub fn has_draft_at(&self, path: &Path) -> bool {
        self.drafts.at(path).is_some()
    }

    /// The draft that a descriptor of the command's is on.
    pub fn draft(&self, file: FileId) -> Option<Arc<Draft>> {
        self.drafts.list().into_iter().find(|draft| draft.id == file)
    }

    /// Judges what a draft holds now and, if it passes, writes that to its path.
    pub fn publish_draft(&self, actor: &Actor, draft: &Draft) -> io::Result<()> {
        let mut judged = draft.judged.try_lock().unwrap_or_else(|_| {
            (actor.before_waiting)();
            lock(&draft.judged)
        });
        let content = Content::of_draft(&draft.file)?;
        let digest = content.digest();
        let published = match *judged {
            Some((known, true)) if known == digest => Ok(()),
            Some((known, false)) if known == digest => Err(Errno::ACCESS.into()),
            _ => self.in_turn(actor, Sharing::Alone, |turn| {
                let entry = Entry::at(&draft.path).inspect_err(|error| {
                    let cause = error.to_string();
                    self.note(Note::NotWritten { path: draft.path.clone(), cause });
                })?;
                turn.publish_over(&entry, *lock(&draft.base), content.clone())
            }),
        };
        *judged = Some((digest, published.is_ok()));
        match published {
            Ok(()) => *lock(&draft.base) = Some(digest),
            Err(_) => self.note(Note::Belated),
        }
        published
    }

    /// The same, for a draft that seems finished. It stays one in case it is not, unless it is refused.
    pub fn publish_or_drop_draft(&self, actor: &Actor, draft: &Arc<Draft>) -> io::Result<()> {
        self.publish_draft(actor, draft).inspect_err(|_| self.drafts.remove(draft))
    }

    /// The same, for the last time. What is written to the draft afterwards goes nowhere.
    pub(super) fn finish_draft(&self, actor: &Actor, draft: &Arc<Draft>) -> io::Result<()> {
        let published = self.publish_draft(actor, draft);
        self.drafts.remove(draft);
        published
    }

    /// For a draft whose name is about to be taken from it. If the command goes on writing, that
    /// would go nowhere, so it fails instead.
    pub(super) fn flush_draft(&self, actor: &Actor, draft: &Arc<Draft>) -> io::Result<()> {
        if let Ok(file) = reopen(&draft.file, OFlags::RDWR, Mode::empty()) {
            let _ = rustix::fs::fcntl_add_seals(file, SealFlags::FUTURE_WRITE | SealFlags::GROW);
        }
        self.finish_draft(actor, draft)
    }

    /// For a command that was killed, perhaps in the middle of the file.
    pub(super) fn discard_draft(&self, draft: &Arc<Draft>) {
        let judged = *lock(&draft.judged);
        let digest = Content::of_draft(&draft.file).ok().map(|it| it.digest());
        if judged.map(|(digest, _)| digest) != digest {
            self.note(Note::Refused { path: draft.path.clone(), why: Refusal::Unfinished });
        }
        self.drafts.remove(draft);
    }

    /// Finishes the drafts that have been closed, of those whose opener `concerns` the caller.
    pub fn finish_closed_drafts(&self, actor: &Actor, concerns: impl Fn(i32) -> bool) {
        for draft in self.drafts.list() {
            if self.sweeper.is_closed(&draft.file) && concerns(draft.opener) {
                let as_opener = Actor { thread: draft.opener, ..*actor };
                // A refusal is in the command's account, and there is no call left to fail.
                let _ = self.finish_draft(&as_opener, &draft);
            }
        }
    }
}
