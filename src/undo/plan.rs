//! What an undo would do, worked out before anything is touched.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use vouchsafe_broker::Broker;
use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::restore::{self, Restoration, Sight, Step};
use vouchsafe_broker::workspace::{FileStamp, MAX_KEPT, Unread, Version};
use vouchsafe_common::disk;
use vouchsafe_common::target::read_path;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::roles::{is_repository, shapes_a_repository};
use vouchsafe_sandbox::write_gate::Protection;
use vouchsafe_sandbox::write_gate::ledger::PathKind;

use super::{OnEdit, refs};
use crate::history::{Changes, Span, Timeline};

/// Why a file stays as it is.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Left {
    #[error("it was changed by someone else")]
    Edited,
    #[error(
        "a server changed it, which may be your use of that; to take it too, redo and then undo with `all`"
    )]
    Served,
    #[error("the agent overwrote someone else's edit; the diff of that call in /activity has it")]
    Overwritten,
    #[error("a command chose what it held, and git or another tool would now act on that")]
    Unjudged,
    #[error("its repository has changed since, or would be left incomplete")]
    Repository,
    #[error("it is back as you last had it, with the agent's earlier change in it")]
    Returned,
    #[error("the agent overwrote someone else's edit, which is kept at {}", .0.display())]
    OverwrittenUnshown(PathBuf),
    #[error("it was moved there, and something else now has its earlier name")]
    NameTaken,
    #[error("no copy of it is kept")]
    Gone,
    #[error(transparent)]
    Unread(#[from] Unread),
    /// It is a ref, and this says what to do instead.
    #[error("{0}")]
    Ref(String),
}

#[derive(Default)]
pub struct Plan {
    pub work: Restoration,
    pub edited: Vec<PathBuf>,
    /// The files that a server changed. Nothing says whether the person had it do that.
    pub served: Vec<PathBuf>,
    /// What cannot be undone, and why.
    pub(super) left: BTreeMap<PathBuf, Left>,
}

fn is_gits_own(step: &Step) -> bool {
    matches!(step.kind, PathKind::Git | PathKind::Moved)
}

impl Plan {
    pub fn of(broker: &Broker, timeline: &Timeline, changes: &Changes, on_edit: OnEdit) -> Self {
        let sides = changes.paths.values().flat_map(|spans| {
            [spans[0].before, spans[spans.len() - 1].before, spans[spans.len() - 1].after]
        });
        let mut plan = Self {
            work: Restoration {
                contents: timeline.contents(sides.filter_map(|it| it?.digest())),
                ..Restoration::default()
            },
            ..Self::default()
        };
        let masked = plan.unmask(broker, changes);
        let names = timeline.kept_files();
        let find_kept = |stamp: FileStamp| {
            let copies = broker.workspace().copies();
            let mut files = names.get(&stamp)?.iter().filter_map(|it| copies.find(it));
            // Somebody who had it open may have written to it since.
            Some(files.find(|(_, file)| stamp.matches(&(&file.stat).into()))?.0)
        };
        for (path, spans) in &changes.paths {
            if on_edit != OnEdit::TakeServed && spans.iter().any(|it| it.is_served) {
                plan.leave_served(path, spans);
            } else {
                plan.add(path, spans, &find_kept);
            }
        }
        plan.return_packages(&changes.packages_moved);
        let wanted = plan.work.steps.values().filter_map(|it| it.wanted);
        let stamps = wanted.filter(|it| !plan.work.has_image(it)).filter_map(|it| it.stamp());
        plan.work.kept = stamps.filter_map(|stamp| Some((stamp, find_kept(stamp)?))).collect();
        plan.leave_sourceless(&masked);
        plan.leave_unjudged(&broker.workspace().protection());
        plan.leave_blocked();
        plan.leave_broken_repositories(changes);
        plan.leave_only_copies(broker, changes);
        let is_whole = plan.edited.is_empty() && plan.left.is_empty();
        plan.work.refs = refs::plan(&refs::worth_reviving(changes, is_whole), &mut plan.left);
        let copies = broker.workspace().copies();
        plan.work.logs = refs::plan_logs(changes, &plan.work.refs, copies, &mut plan.left);
        plan
    }

    /// Whether it leaves a file for any reason but an edit that `on_edit` lets it pass over.
    pub fn falls_short(&self, on_edit: OnEdit) -> bool {
        let is_an_edit = |why: &Left| {
            matches!(
                why,
                Left::Edited | Left::Served | Left::Returned | Left::OverwrittenUnshown(_)
            )
        };
        self.left.values().any(|why| on_edit != OnEdit::Skip || !is_an_edit(why))
    }

    /// Every path that it leaves alone, and why.
    pub fn take_left(&mut self) -> BTreeMap<PathBuf, String> {
        let edited = self.edited.drain(..).map(|path| (path, Left::Edited));
        let left = edited.chain(std::mem::take(&mut self.left));
        left.map(|(path, why)| (path, why.to_string())).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "compares files with their kept versions")]
    fn add(
        &mut self,
        path: &Path,
        spans: &[Span],
        find_kept: &dyn Fn(FileStamp) -> Option<PathBuf>,
    ) {
        let span = spans[0];
        let after = spans[spans.len() - 1].after;
        let moved_in = after.is_some() && spans.iter().any(|it| it.moved_in);
        if spans.iter().any(|it| it.unread() == Some(Unread::Shared)) {
            return self.note_edit(path, spans.iter().any(|it| it.is_shown));
        }
        let unkept = spans.iter().find_map(Span::unread).or(moved_in.then_some(Unread::Moved));
        let (None, Ok(path)) = (unkept, AbsPath::new(path)) else {
            self.left.insert(path.into(), unkept.unwrap_or(Unread::Name).into());
            return;
        };
        let now = match restore::look(
            &path,
            [span.before, after].iter().flatten().any(|it| it.digest().is_some()),
        ) {
            Sight::Is(now) => now,
            Sight::Behind(blocker) if self.replaces(&blocker) => None,
            Sight::Behind(_) => Some(Unread::Special.into()),
        };
        let is_for_a_mode = now == after && Version::differ_as_directories(now, span.before);
        let is_as_at_first = Version::same(now, span.before) && !is_for_a_mode;
        let is_as_left = Version::same(now, after);
        let is_shown = spans.iter().any(|it| it.is_shown);
        let step_to = |span: Span| Step {
            now: after,
            wanted: span.before,
            kind: span.kind,
            is_shown: span.is_shown,
            by_command: span.by_command,
        };
        if is_as_left && spans.len() == 1 && !is_as_at_first {
            self.work.steps.insert(path, step_to(span));
            return;
        }
        // What the agent found there last is somebody else's work.
        let last = spans[spans.len() - 1];
        let has_lost_an_edit =
            is_as_left && last.before.is_some() && !Version::same(now, last.before);
        match (has_lost_an_edit, now, is_as_at_first) {
            // A file that it removed can return, since nothing else is undone by that.
            (true, None, _) => {
                if !is_as_at_first {
                    self.note_edit(&path, is_shown);
                    self.left.insert(path.to_path_buf(), Left::Returned);
                }
                self.work.steps.insert(path, step_to(last));
            }
            (true, Some(_), true) => {
                let copy = || find_kept(last.before?.stamp()?).map(Left::OverwrittenUnshown);
                let why =
                    if last.is_shown { Left::Overwritten } else { copy().unwrap_or(Left::Gone) };
                self.left.insert(path.to_path_buf(), why);
            }
            (true, Some(_), false)
                if let Some(copy) =
                    last.before.and_then(|it| find_kept(it.stamp()?)).filter(|_| !is_shown) =>
            {
                self.left.insert(path.to_path_buf(), Left::OverwrittenUnshown(copy));
            }
            (false, _, true) => {}
            (_, _, false) => self.note_edit(&path, is_shown),
        }
    }

    /// A server rewrites its ignored files all the time, so those hold up no undo.
    fn leave_served(&mut self, path: &Path, spans: &[Span]) {
        let mut sides = spans.iter().flat_map(|it| [it.before, it.after]).flatten();
        if sides.any(|it| !it.is_directory()) {
            self.served.extend(spans.iter().any(|it| it.is_shown).then(|| path.to_owned()));
            self.left.insert(path.to_owned(), Left::Served);
        }
    }

    /// The person's own tools rewrite ignored files all the time, which must not hold up an undo.
    fn note_edit(&mut self, path: &Path, is_shown: bool) {
        if is_shown {
            self.edited.push(path.to_owned());
        } else {
            self.left.insert(path.to_owned(), Left::Edited);
        }
    }

    fn leave(&mut self, why: impl Fn(&Self, &AbsPath, &Step) -> Option<Left>) {
        let left = self
            .work
            .steps
            .iter()
            .filter_map(|(path, step)| Some((path.clone(), why(self, path, step)?)));
        for (path, why) in left.collect::<Vec<_>>() {
            self.work.steps.remove(&path);
            self.left.insert(path.to_path_buf(), why);
        }
    }

    /// A file that was only renamed is its own copy.
    fn leave_sourceless(&mut self, masked: &HashSet<Hash>) {
        let present: HashSet<_> =
            self.work.steps.values().filter_map(|it| it.now?.stamp()).collect();
        self.leave(|plan, _, step| {
            let wanted = step.wanted.filter(|it| !plan.work.has_image(it))?;
            let has_file = wanted
                .stamp()
                .is_some_and(|it| plan.work.kept.contains_key(&it) || present.contains(&it));
            let is_masked = wanted.digest().is_some_and(|it| masked.contains(&it));
            (!has_file).then_some(if is_masked { Unread::Masked.into() } else { Left::Gone })
        });
    }

    /// Old files among new ones can add up to what no command was let leave, such as a repository
    /// with settings of its choosing.
    fn leave_unjudged(&mut self, protection: &Protection) {
        self.leave(|plan, path, step| {
            let wanted = step.wanted.filter(|_| step.by_command && step.kind.is_plain())?;
            let will_exist =
                |at: &Path| match AbsPath::new(at).ok().and_then(|at| plan.work.steps.get(&at)) {
                    Some(step) if step.wanted.is_some() => true,
                    // A directory that holds somebody else's files stays.
                    Some(step) => {
                        step.now.is_some_and(|it| it.is_directory())
                            && !AbsPath::new(at).is_ok_and(|dir| plan.empties(&dir))
                    }
                    None => disk::exists(at),
                };
            let is_link = matches!(wanted, Version::Link { .. });
            let is_acted_on = protection.is_acted_on(path, is_link, &will_exist);
            let dir = path.parent().filter(|_| path.file_name().is_some_and(shapes_a_repository));
            let makes_a_repository = dir.is_some_and(|dir| {
                is_repository(dir, &will_exist)
                    && !is_repository(dir, &disk::exists)
                    && ["config", "hooks", "commondir"].iter().any(|it| disk::exists(&dir.join(it)))
            });
            (is_acted_on && !wanted.is_directory() || makes_a_repository).then_some(Left::Unjudged)
        });
    }

    /// A directory has to be empty before a file can have its name back.
    fn leave_blocked(&mut self) {
        let is_blocked = |(dir, step): &(&AbsPath, &Step)| {
            step.now.is_some_and(|it| it.is_directory())
                && step.wanted.is_some_and(|it| !it.is_directory())
                && !self.empties(dir)
        };
        let blocked = self
            .work
            .steps
            .iter()
            .filter(is_blocked)
            .map(|(dir, step)| (dir.clone(), step.is_shown));
        for (dir, is_shown) in blocked.collect::<Vec<_>>() {
            self.work.steps.remove(&dir);
            self.note_edit(&dir, is_shown);
        }
    }

    /// A repository's own files go back all together or not at all, and are never just removed.
    fn leave_broken_repositories(&mut self, changes: &Changes) {
        let is_gits = |path: &Path| {
            let spans = changes.paths.get(path).into_iter().flatten();
            spans.into_iter().any(|it| matches!(it.kind, PathKind::Git | PathKind::Moved))
        };
        let gains_files = |(dir, step): (&AbsPath, &Step)| {
            is_gits_own(step)
                && step.now.is_some_and(|it| it.is_directory())
                && !self.removes_children(dir)
        };
        let is_broken =
            self.left.keys().any(|it| is_gits(it)) || self.work.steps.iter().any(gains_files);
        self.leave(|_, _, step| (is_gits_own(step) && is_broken).then_some(Left::Repository));
    }

    /// A file stays where it was moved to if it cannot go back.
    fn leave_only_copies(&mut self, broker: &Broker, changes: &Changes) {
        let stays = self.left.keys().chain(&self.edited).filter_map(|it| changes.paths.get(&**it));
        let lost: Vec<_> = stays
            .filter_map(|spans| spans[0].before)
            .filter(|it| !self.work.has_image(it))
            .collect();
        let stamps: HashSet<_> = lost.iter().filter_map(Version::stamp).collect();
        let digests: HashSet<_> = lost.iter().filter_map(Version::digest).collect();
        // Nothing says where a secret went, so any secret file may be the one.
        let has_lost_a_secret = lost.contains(&Unread::Secret.into());
        self.leave(|_, path, step| {
            let now = step.now?;
            let is_it = has_lost_a_secret && broker.workspace().classify(path, None).secret
                || now.stamp().is_some_and(|it| stamps.contains(&it))
                || now.digest().is_some_and(|it| digests.contains(&it));
            is_it.then_some(Unread::Moved.into())
        });
    }

    /// Puts the real values back in masked contents. Those that cannot be made whole are dropped,
    /// and their digests given.
    #[expect(clippy::disallowed_methods, reason = "compares files with their kept versions")]
    fn unmask(&mut self, broker: &Broker, changes: &Changes) -> HashSet<Hash> {
        let masked: Vec<_> =
            self.work.contents.extract_if(|digest, it| Hash::of(it) != *digest).collect();
        // After a resume, the values are known only from the files that still hold them.
        let shown =
            changes.paths.iter().filter(|(_, spans)| spans[0].is_shown && !masked.is_empty());
        for (path, _) in shown {
            let now = AbsPath::new(path).ok().and_then(|it| read_path(&it, MAX_KEPT).ok());
            broker.masker().mask(&now.unwrap_or_default(), Audience::Record);
        }
        let mut lost = HashSet::new();
        for (digest, bytes) in masked {
            let original = || broker.workspace().copies().original(digest);
            match broker.masker().recover(&bytes, digest).or_else(original) {
                Some(real) => drop(self.work.contents.insert(digest, real)),
                None => drop(lost.insert(digest)),
            }
        }
        lost
    }

    pub(super) fn replaces(&self, path: &Path) -> bool {
        AbsPath::new(path).is_ok_and(|path| self.work.steps.contains_key(&path))
            || self.work.packages.iter().any(|it| *it.from == *path)
    }

    #[expect(clippy::disallowed_methods, reason = "compares files with their kept versions")]
    fn removes_children(&self, dir: &AbsPath) -> bool {
        restore::children(dir).is_ok_and(|all| all.iter().all(|it| self.replaces(it)))
    }

    fn empties(&self, top: &AbsPath) -> bool {
        let beneath = self.work.steps.range(top.clone()..).filter(|(path, _)| top.contains(path));
        let mut dirs = beneath.filter(|(_, step)| step.now.is_some_and(|it| it.is_directory()));
        dirs.all(|(dir, _)| self.removes_children(dir))
    }
}
