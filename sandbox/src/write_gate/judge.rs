//! Judges a change by its content: it passes unasked, or the broker decides.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use rustix::fs::{Mode, OFlags};
use vouchsafe_common::paths::{follow, is_within};
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::unified_diff;
use vouchsafe_journal::Hash;
use vouchsafe_policy::Protected;

use super::content::{Content, Transition, describe};
use super::ledger::{Note, Refusal};
use super::site::{Guard, Loss, Site};
use super::store::set_modified;
use super::{Actor, Entry, Gate, Outcome, Stop, Turn, Write};
use crate::gitfiles::config::{Config, Key};
use crate::gitfiles::credentials::credentials_in;
use crate::gitfiles::named_in;
use crate::gitfiles::roles::{Format, GitPath, in_dot_git};
use crate::gitfiles::settings::{Edit, is_plainly_written};

/// After a no, the thread that got it is asked about nothing more until it has paused this long.
/// An installer would otherwise go on to ask about each of its other files.
const NO_STANDS: Duration = Duration::from_secs(2);

/// A change to one path whose content is judged.
pub struct Proposal {
    pub(super) path: PathBuf,
    pub(super) guard: Guard,
    pub(super) git: Option<GitPath>,
    pub(super) old: Option<Content>,
    /// `None` is the file's removal.
    pub(super) new: Option<Content>,
    /// It is part of a directory that is only now becoming a repository.
    pub(super) in_new_repository: bool,
    /// Git is making it, in bringing a working tree to another commit.
    pub(super) by_checkout: bool,
    /// It is only leaving the file out of the working tree, and no commit will lack it for that.
    pub(super) is_sparse: bool,
    /// Somebody else has saved the file since the command opened it.
    pub(super) overwrites_an_edit: bool,
}

#[derive(Default)]
pub(super) struct Verdicts {
    allowed: HashSet<Transition>,
    /// Bytes that may be made executable with no further question.
    approved: HashSet<(PathBuf, Hash)>,
    /// What each file that is judged by its settings held when the command first changed it.
    pub first_versions: HashMap<PathBuf, Vec<u8>>,
    /// The latest path that each thread was refused, and when.
    refused: HashMap<i32, (PathBuf, Instant)>,
}

impl Verdicts {
    /// The path that this thread was refused a moment ago.
    pub fn just_refused(&self, thread: i32) -> Option<&Path> {
        let (path, when) = self.refused.get(&thread)?;
        (when.elapsed() < NO_STANDS).then_some(path)
    }
}

impl Proposal {
    fn transition(&self) -> Transition {
        Transition::of(&self.path, self.old.as_ref(), self.new.as_ref())
    }

    fn new_bytes(&self) -> Option<(PathBuf, Hash)> {
        Some((self.path.clone(), Hash::of(self.new.as_ref()?.bytes()?)))
    }

    /// Both sides as text. `None` unless each is a plain file or absent.
    fn texts(&self) -> Option<[&[u8]; 2]> {
        let old = self.old.as_ref().map_or(Some(&[][..]), Content::bytes)?;
        Some([old, self.new.as_ref().map_or(Some(&[][..]), Content::bytes)?])
    }

    /// Both sides as git's settings. `None` unless they surely mean the same to git.
    fn settings(&self) -> Option<[Config; 2]> {
        let [old, new] = self.texts().filter(|_| self.guard == Guard::Git(Format::Config))?;
        let parsed = [Config::parse(old).ok()?, Config::parse(new).ok()?];
        is_plainly_written(old, new).then_some(parsed)
    }

    fn for_broker(&self) -> Write {
        let (mut diff, mut notes) = describe(self.old.as_ref(), self.new.as_ref());
        if self.overwrites_an_edit {
            notes.push("The file has been saved since the command opened it.".to_owned());
        }
        // The lines around a setting can hold a password, and would not name its section.
        if let Some([old, new]) = self.settings() {
            let edit = Edit { old: &old, new: &new };
            let keys = edit.changed_keys();
            let lines = |config: &Config| -> String {
                let changed = config.settings.iter().filter(|(key, _)| keys.contains(key));
                changed.map(|(key, value)| format!("{key} = {value}\n")).collect()
            };
            diff = unified_diff(&lines(&old), &lines(&new));
        }
        let protected = match self.guard {
            Guard::Rule => None,
            Guard::File(why) => Some(why),
            Guard::Git(_) | Guard::Pointer => Some(Protected::Git),
            Guard::Waypoint => Some(Protected::RunsCode),
        };
        Write { path: self.path.clone(), protected, diff, notes }
    }
}

impl Turn<'_> {
    /// `entry` is to hold `new`. It is compared with what a removal that is still unjudged took.
    pub(super) fn propose(
        &self,
        site: &Site,
        guard: Guard,
        entry: Option<&Entry>,
        new: Option<Content>,
    ) -> Proposal {
        let removed = || Some(lock(&self.gate.tracker).removals.get(site.path)?.content.clone());
        Proposal {
            path: site.path.to_owned(),
            guard,
            git: site.git.clone(),
            old: entry.and_then(|it| it.found.as_ref()).map(Content::of).or_else(removed),
            new,
            in_new_repository: false,
            by_checkout: self.is_in_checkout(site.path),
            is_sparse: self.is_in_operation("sparse-checkout"),
            overwrites_an_edit: false,
        }
    }

    /// Gives the proposals back if each passes or has been allowed. Otherwise the turn ends, so
    /// that the rest can be judged.
    pub(super) fn require(&self, proposals: Vec<Proposal>) -> Outcome<Vec<Proposal>> {
        let mut unjudged = Vec::new();
        let mut passed = Vec::new();
        for proposal in proposals {
            let why = match (&proposal.new, proposal.guard) {
                (Some(Content::Unread(_)), _) => Some(Refusal::TooLarge),
                (Some(Content::Link(_)), Guard::Git(format)) if format != Format::Unknown => {
                    Some(Refusal::NotAFile)
                }
                (Some(new), Guard::Git(Format::WorktreeDir)) => new
                    .bytes()
                    .is_some_and(|it| self.names_a_private_home(&proposal.path, it))
                    .then_some(Refusal::PrivateWorktree),
                _ => None,
            };
            if let Some(why) = why {
                self.gate.spoil_checkout(&proposal.path, self.actor.thread);
                return Err(self.refuse(&proposal.path, why));
            }
            if self.passes(&proposal)? { passed.push(proposal) } else { unjudged.push(proposal) }
        }
        if unjudged.is_empty() { Ok(passed) } else { Err(Stop::Unjudged(unjudged)) }
    }

    fn passes(&self, proposal: &Proposal) -> Outcome<bool> {
        let Proposal { path, old, new, .. } = proposal;
        let verdicts = lock(&self.gate.verdicts);
        if verdicts.allowed.contains(&proposal.transition())
            || proposal.new_bytes().is_some_and(|it| {
                verdicts.approved.contains(&it)
                    && old.as_ref().and_then(Content::bytes)
                        == new.as_ref().and_then(Content::bytes)
            })
        {
            return Ok(true);
        }
        drop(verdicts);
        let is_same = new.as_ref().zip(old.as_ref()).is_some_and(|(new, old)| new.acts_like(old));
        if is_same && !self.gate.denies(path) {
            return Ok(true);
        }
        let Some([old, new]) = proposal.texts().filter(|_| !proposal.overwrites_an_edit) else {
            return Ok(false);
        };
        let (format, git) = match (proposal.guard, &proposal.git) {
            (Guard::Git(format), Some(git)) => (format, git),
            (Guard::File(_), _) => return Ok(self.gate.has_only_inert_changes(path, old, new)),
            (Guard::Pointer, _) => return Ok(self.admit_pointer(path, new)),
            _ => return Ok(false),
        };
        Ok(match format {
            Format::Config => match proposal.settings() {
                Some([old, new]) => {
                    let repository = self.surroundings(git, proposal.in_new_repository)?;
                    Edit { old: &old, new: &new }.objections(&repository).is_empty()
                }
                None => false,
            },
            Format::CommonDir => new.trim_end() == b"../.." && git.common() != git.dir,
            // `git worktree remove` empties the directory that this names.
            Format::WorktreeDir => named_in(new, path, "").is_some_and(|named| {
                let named = follow(Path::new("/"), &named, &mut |_, _| {}).path;
                self.gate.covers(&named) || self.gate.private.iter().any(|it| is_within(&named, it))
            }),
            // Commands are shown a store that the workspace borrows from, wherever it lies.
            Format::Alternates => {
                let is_known = |line: &[u8]| {
                    let named = vouchsafe_common::paths::without_dots(&line.to_path_lossy());
                    named.is_relative() || self.gate.covers(&named)
                };
                new.lines().all(is_known) && (proposal.in_new_repository || self.is_agents(git)?)
            }
            _ => format.is_harmless(old, new),
        })
    }

    /// A `.git` file may lead only to where repositories are gated, by a way that then stays so.
    fn admit_pointer(&self, path: &Path, text: &[u8]) -> bool {
        let Some(named) = named_in(text, path, "gitdir: ") else { return text.is_empty() };
        let mut steps = Vec::new();
        let route = follow(Path::new("/"), &named, &mut |step, _| steps.push(step.to_owned()));
        let is_git_dirs_place =
            |git: GitPath| git.inner.starts_with("modules/") || git.inner.starts_with("worktrees/");
        let is_sound = !route.loops
            && self.gate.covers(&route.path)
            && route.links.iter().all(|(link, _)| self.gate.covers(link))
            && GitPath::of(&route.path, &|it| self.gate.exists(it)).is_none_or(is_git_dirs_place);
        if is_sound {
            self.gate.protect(|it| steps.iter().for_each(|step| it.add_waypoint(step)));
        }
        is_sound
    }

    /// Judges `content`, and only then lets the host see it at `entry`. Installers write a hook
    /// before they make it executable, so the loss of only that is judged when the command ends.
    pub(super) fn publish(&self, entry: &Entry, site: &Site, content: Content) -> Outcome<()> {
        let Proposal { old, by_checkout, .. } = self.propose(site, Guard::Rule, Some(entry), None);
        let old = old.filter(|old| {
            !by_checkout
                && old.is_executable()
                && !content.is_executable()
                && old.bytes() == content.bytes()
        });
        let Some((kept, owed)) = old.and_then(|old| old.mode().zip(content.mode())) else {
            lock(&self.gate.tracker).modes_owed.remove(site.path);
            return self.publish_exactly(entry, site, content);
        };
        self.publish_exactly(entry, site, content.with_mode(kept))?;
        lock(&self.gate.tracker).modes_owed.insert(site.path.to_owned(), owed);
        Ok(())
    }

    pub(super) fn publish_exactly(
        &self,
        entry: &Entry,
        site: &Site,
        content: Content,
    ) -> Outcome<()> {
        self.require_alone()?;
        let guard = site.guard.unwrap_or(Guard::Rule);
        let content = self.gate.completed(site.path, entry.found.as_ref(), content);
        let proposal = self.propose(site, guard, Some(entry), Some(content.clone()));
        let proposals = self.require(vec![proposal])?;
        let is_there = entry.found.is_some()
            && proposals.iter().all(|it| match (&it.old, &content) {
                (Some(Content::File { mode: old, .. }), Content::File { mode, .. })
                    if old != mode =>
                {
                    false
                }
                (old, _) => old.as_ref().map(Content::digest) == Some(content.digest()),
            });
        if is_there {
            return self.refresh_time(entry, &content);
        }
        proposals.iter().try_for_each(|it| self.before_publishing(it))?;
        // Undo takes back a setting that needed a yes, with the hooks that it names.
        let was_asked =
            |it: &Proposal| lock(&self.gate.verdicts).allowed.contains(&it.transition());
        // So it does the one that tells a submodule where its files have moved to.
        if guard == Guard::Git(Format::Config)
            && (proposals.iter().any(was_asked) || self.is_in_operation("mv"))
        {
            self.prepare(&Site { git: None, ..site.clone() }, entry.found.as_ref(), Loss::Name)?;
        }
        self.prepare(site, entry.found.as_ref(), Loss::Name)?;
        // Git rewrites a rebase's steps for each commit, and does not wait for the disk itself.
        let durably = !site.is_gits() || guard == Guard::Git(Format::Config);
        content.write(entry, durably).inspect_err(|error| {
            self.gate.spoil_checkout(site.path, self.actor.thread);
            let cause = error.to_string();
            self.gate.note(Note::NotWritten { path: site.path.to_owned(), cause });
        })?;
        self.leave(site.path, entry.stat_again());
        let mut tracker = lock(&self.gate.tracker);
        tracker.settle_removal(site.path);
        Ok(self.gate.flush(&mut tracker)?)
    }

    /// For bytes that are there already. Builds and watchers go by the time at which they were written.
    fn refresh_time(&self, entry: &Entry, content: &Content) -> Outcome<()> {
        if let (Some(file), Content::File { modified, .. }) = (&entry.found, content)
            && file.stat.modified != *modified
            && file.stat.links == 1
        {
            // Undo moves a file back only if it is as it was.
            if lock(&self.gate.tracker).still_has(&entry.path, Some(&file.stat)) {
                self.keep(&entry.path, file, Loss::AllContent)?;
            }
            set_modified(
                &file.open(OFlags::RDONLY, Mode::empty(), Mode::empty())?.into(),
                *modified,
            )?;
            self.leave(&entry.path, entry.stat_again());
        }
        Ok(())
    }

    /// Takes note of what a change that has passed means beyond its own file.
    pub(super) fn before_publishing(&self, proposal: &Proposal) -> Outcome<()> {
        let was_asked = lock(&self.gate.verdicts).allowed.contains(&proposal.transition());
        let is_settings =
            matches!(proposal.guard, Guard::Git(Format::Config) | Guard::File(Protected::Git));
        if matches!(proposal.new, Some(Content::Link(_))) || was_asked && is_settings {
            self.outdates_protection.set(true);
        }
        if let Some([old, new]) = proposal.texts().filter(|_| is_settings) {
            let known = credentials_in(old);
            for chosen in credentials_in(new).iter().filter(|it| !known.contains(it)) {
                lock(&self.gate.repositories).note_credential(chosen)?;
                lock(&self.gate.own_credentials).insert(chosen.clone());
            }
        }
        let (Some([old, new]), Some(git)) = (proposal.settings(), &proposal.git) else {
            return Ok(());
        };
        let edit = Edit { old: &old, new: &new };
        if proposal.in_new_repository || self.is_agents(git)? {
            return Ok(());
        }
        if !was_asked {
            self.note_remotes(git, edit.new_addresses())?;
        }
        let keys = edit.changed_keys().into_iter().map(Key::to_string).collect();
        self.gate.note(Note::Settings { path: proposal.path.clone(), keys });
        Ok(())
    }
}

impl Gate {
    /// Has each change allowed, or fails. This can take as long as a person does.
    pub(super) fn judge(&self, actor: &Actor, proposals: &[Proposal]) -> io::Result<()> {
        (actor.before_waiting)();
        for proposal in proposals {
            let transition = proposal.transition();
            if !proposal.overwrites_an_edit && self.is_persons_version(proposal) {
                // What was there may be work that `git stash` has only put aside.
                lock(&self.verdicts).allowed.extend([transition, transition.reversed()]);
                self.note_reversible(&proposal.path, transition.reversed());
                continue;
            }
            let blends = || {
                let texts = proposal.texts().filter(|_| matches!(proposal.guard, Guard::File(_)));
                texts.is_some_and(|[old, new]| {
                    self.has_only_the_persons_settings(&proposal.path, old, new)
                })
            };
            if !proposal.overwrites_an_edit
                && (self.is_reversible(&proposal.path, transition) || blends())
            {
                lock(&self.verdicts).allowed.insert(transition);
                continue;
            }
            let is_pointless =
                self.terms.attended && lock(&self.verdicts).just_refused(actor.thread).is_some();
            if is_pointless
                || !self.with_lock_parked(proposal, || self.ask(proposal.for_broker()))?
            {
                return Err(self.refuse_unapproved(actor, proposal));
            }
            let mut verdicts = lock(&self.verdicts);
            verdicts.allowed.insert(transition);
            verdicts.approved.extend(proposal.new_bytes());
        }
        Ok(())
    }

    fn refuse_unapproved(&self, actor: &Actor, proposal: &Proposal) -> io::Error {
        let path = proposal.path.clone();
        let is_back = proposal.new.is_none() && lock(&self.tracker).removals.contains_key(&path);
        let why = if is_back { Refusal::UnapprovedRemoval } else { Refusal::Unapproved };
        let mut verdicts = lock(&self.verdicts);
        verdicts.refused.retain(|_, (_, when)| when.elapsed() < NO_STANDS);
        verdicts.refused.insert(actor.thread, (path.clone(), Instant::now()));
        drop(verdicts);
        self.spoil_checkout(&path, actor.thread);
        self.note(Note::Refused { path, why });
        why.errno().into()
    }

    /// Whether this is what switching to, merging or rebasing onto the person's own commits brings.
    fn is_persons_version(&self, proposal: &Proposal) -> bool {
        let Proposal { path, old, new, .. } = proposal;
        if !matches!(proposal.guard, Guard::File(_)) || !self.terms.trusts(path) || in_dot_git(path)
        {
            return false;
        }
        let has = |content: &Content| {
            content.as_blob().is_some_and(|blob| self.persons_commits_have(path, Some(blob)))
        };
        match (old, new) {
            (_, Some(new)) => has(new),
            // Every commit lacks a file that was never committed, so that says nothing.
            (Some(old), None) => {
                proposal.by_checkout
                    && has(old)
                    && (proposal.is_sparse || self.persons_commits_have(path, None))
            }
            (None, None) => false,
        }
    }
}

/// Whether a link would lead somewhere else from another directory.
pub(super) fn leads_upwards(target: &[u8]) -> bool {
    let target = Path::new(OsStr::from_bytes(target));
    target.is_relative() && target.iter().any(|name| name == "..")
}
