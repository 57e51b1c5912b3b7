//! Adds the changes of several calls up.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use vouchsafe_broker::workspace::{GitRef, MovedPackages, ShortenedLog, Unread, Version};
use vouchsafe_sandbox::write_gate::ledger::PathKind;

use super::{Step, Timeline};

/// Changes to one path, with nobody else's in between.
#[derive(Clone, Copy)]
pub struct Span {
    pub before: Option<Version>,
    pub after: Option<Version>,
    /// On the way it received a file of which there is no other copy.
    pub moved_in: bool,
    /// A command began it, so nobody was shown `before`.
    pub by_command: bool,
    /// What the path was to the gate when it held `before`.
    pub kind: PathKind,
    /// Whether it belongs in `/diff`, which leaves out ignored files and git's own.
    pub is_shown: bool,
    /// A server that the person could reach had a part in it.
    pub is_served: bool,
    pub(super) is_ambient: bool,
}

#[derive(Default)]
pub struct Changes<'a> {
    pub paths: BTreeMap<&'a Path, Vec<Span>>,
    /// What an earlier turn's job has changed between turns since. An undo of this turn leaves those.
    pub left_to_jobs: BTreeSet<&'a Path>,
    pub refs_removed: Vec<RemovedRef<'a>>,
    pub logs_shortened: Vec<&'a ShortenedLog>,
    /// The ids of those that its commands made.
    pub commits: HashSet<&'a str>,
    /// In the order in which they moved.
    pub packages_moved: Vec<&'a MovedPackages>,
    pub ignored: usize,
    /// Those of the ignored that were only counted, as packages and caches are.
    pub uncovered: usize,
    pub unlisted: usize,
    pub unattributed: bool,
    pub may_have_moved_head: bool,
}

pub struct RemovedRef<'a> {
    pub gone: &'a GitRef,
    /// As it was when one of the same commands had made it.
    pub made: Option<&'a GitRef>,
}

impl Span {
    pub fn unread(&self) -> Option<Unread> {
        [self.before, self.after].into_iter().find_map(|side| match side {
            Some(Version::Unread { why }) => Some(why),
            _ => None,
        })
    }
}

impl Changes<'_> {
    /// A turn that only ran the tests has made ignored files, and is not the one that a person means.
    /// Nor is one during which a server added to its log.
    pub(super) fn are_worth_undoing(&self) -> bool {
        let matters = |span: &Span| {
            span.is_shown || !span.is_ambient && span.before.is_some_and(|it| !it.is_directory())
        };
        !self.refs_removed.is_empty()
            || !self.logs_shortened.is_empty()
            || !self.packages_moved.is_empty()
            || self.paths.values().flatten().any(matters)
    }
}

impl Timeline {
    pub(super) fn fold(&self, counts: impl Fn(&Step) -> bool) -> Changes<'_> {
        let mut all = Changes::default();
        let mut own_repositories = HashSet::<&Path>::new();
        let mut own_refs = Vec::<&GitRef>::new();
        for Step { account, by_command, is_ambient, .. } in
            self.steps.iter().filter(|step| counts(step))
        {
            let ignored: usize = account.ignored.values().sum();
            let covered = account
                .changed_unshown
                .iter()
                .filter(|it| it.kind.is_plain() && it.effect().is_some());
            all.ignored += ignored;
            all.uncovered += ignored.saturating_sub(covered.count());
            all.unlisted += account.unlisted();
            all.unattributed |= account.unattributed;
            for gone in &account.refs_removed {
                let is_it =
                    |it: &&&GitRef| it.name == gone.name && it.repository == gone.repository;
                all.refs_removed
                    .push(RemovedRef { gone, made: own_refs.iter().rfind(is_it).copied() });
            }
            all.logs_shortened.extend(&account.logs_shortened);
            own_refs.extend(&account.refs_added);
            all.commits.extend(account.commits.iter().map(|it| it.id.as_str()));
            all.may_have_moved_head |= account.may_have_moved_head();
            all.packages_moved.extend(&account.packages_moved);
            let shown = account.changed.iter().map(|it| (it, true));
            for (changed, is_shown) in
                shown.chain(account.changed_unshown.iter().map(|it| (it, false)))
            {
                // The gate records git's own files only when they go, as if they had been there before.
                let is_own = || changed.path.ancestors().any(|it| own_repositories.contains(it));
                if changed.kind == PathKind::Git
                    && is_own()
                    && !all.paths.contains_key(&*changed.path)
                {
                    continue;
                }
                let span = Span {
                    before: changed.before,
                    after: changed.after,
                    moved_in: changed.after == Some(Unread::Moved.into()),
                    by_command: *by_command,
                    kind: changed.kind,
                    is_shown,
                    is_served: account.served,
                    is_ambient: *is_ambient,
                };
                let spans = all.paths.entry(&changed.path).or_default();
                let follows = |last: &&mut Span| {
                    last.after == span.before || Version::same(last.after, span.before)
                };
                match spans.last_mut().filter(follows) {
                    Some(last) => {
                        last.after = span.after;
                        last.moved_in |= span.moved_in;
                        last.is_shown |= span.is_shown;
                        last.is_served |= span.is_served;
                        last.is_ambient &= span.is_ambient;
                    }
                    None => spans.push(span),
                }
                spans.pop_if(|last| {
                    Version::same(last.before, last.after)
                        && !Version::differ_as_directories(last.before, last.after)
                });
            }
            own_repositories.extend(account.repositories_made.iter().map(|it| &**it));
        }
        all.paths.retain(|_, spans| !spans.is_empty());
        all
    }
}
