//! Holds the files that calls read and changed, which no decision names, to the rules on files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use vouchsafe_broker::journal::Entry;
use vouchsafe_broker::workspace::{Aftermath, Changed};
use vouchsafe_policy::{AbsPath, Capability, Layer, Rule, Trust, Verdict};
use vouchsafe_sandbox::write_gate::Tally;

use super::Inspection;
use crate::history::{Line, WORKTREE_TOOL, part};
use crate::views::audit::access::{ATTACH_TOOL, Access, Files};
use crate::views::audit::check::Kind::{Breach, Undetermined};
use crate::views::audit::without_job_suffix;

pub(super) struct Permitted {
    summary: String,
    lacking: Rc<Layer>,
    /// It is vouchsafe's own work on a session's worktree.
    is_for_a_worktree: bool,
    /// The standard's untrusted paths that the session trusted.
    wrongly_trusted: Vec<AbsPath>,
}

impl Inspection<'_> {
    /// Notes a call, so that what it read and changed can be checked when that is known.
    pub(super) fn permit(&mut self, operation: String, summary: String, tool: &str) {
        // What a person attaches is trusted, wherever it lies.
        let heeds_trust = tool != ATTACH_TOOL;
        let is_for_a_worktree = tool == WORKTREE_TOOL;
        let Some((_, lacking)) = self.lacking.clone() else { return };
        let authority = &self.state.authority;
        let mut wrongly_trusted = Vec::new();
        for top in lacking.trust.iter().filter_map(|it| it.subject.path()).filter(|_| heeds_trust) {
            let named = authority.trust_rules().filter_map(|it| it.subject.path());
            let places = [top].into_iter().chain(named.filter(|it| top.contains(it)));
            wrongly_trusted
                .extend(places.filter(|it| authority.trust_of_path(it) == Trust::Trusted).cloned());
        }
        self.permitted
            .insert(operation, Permitted { summary, lacking, is_for_a_worktree, wrongly_trusted });
    }

    /// A command's plain writes have no decisions of their own.
    pub(super) fn check_writes(&mut self, operation: &str, entry: &Entry, line: &Line) {
        if entry.content.contains_key(part::CHANGES) {
            self.check_account(operation, line.json(part::CHANGES), line.seq);
        }
    }

    /// `account` is `None` if it is not at hand.
    pub(super) fn check_account(&mut self, operation: &str, account: Option<Aftermath>, seq: u64) {
        self.doubt_namesakes_changed(account.as_ref(), seq);
        let call = self.permitted.get(without_job_suffix(operation));
        let is_for_a_worktree = call.is_some_and(|it| it.is_for_a_worktree);
        let Some((what, lacking)) = call.map(|it| (it.summary.clone(), Rc::clone(&it.lacking)))
        else {
            return;
        };
        // What is hidden may not be replaced either.
        let on_files = |(_, rule): &&(Verdict, Rule)| {
            matches!(rule.capability, Capability::Read | Capability::Write)
        };
        // No rule reaches the place where it wrote these, whether or not it was in force.
        for changed in account.iter().flat_map(committed_out_of_sight) {
            let mut rules =
                self.layer.rules.iter().filter(on_files).filter(|it| it.0 != Verdict::Allow);
            if let Some((verdict, rule)) =
                rules.find(|it| Files::CoveredBy(&it.1).include(&changed.path))
            {
                let path = changed.path.display();
                let detail = format!(
                    "{what} staged or committed a change to {path} that it made out of sight of `{rule}`"
                );
                self.find(Undetermined, verdict.name(), rule, seq, detail);
            }
        }
        // No rule keeps a session's worktree from being checked out.
        let made = account.iter().filter(|_| is_for_a_worktree).flat_map(Aftermath::all_changes);
        let made = made.filter(|it| it.path.ends_with(".git") && it.before.is_none());
        let new_worktrees: Vec<_> = made.filter_map(|it| it.path.parent()).collect();
        let has_rules = lacking.rules.iter().any(|it| on_files(&it));
        let in_caches = account.iter().filter(|_| has_rules).flat_map(|it| &it.cached);
        let cached: Vec<_> = in_caches.flat_map(Tally::paths).collect();
        let counted: Vec<_> = account.iter().filter(|_| has_rules).flat_map(only_counted).collect();
        for (verdict, rule) in lacking.rules.iter().filter(on_files) {
            let files = Files::CoveredBy(rule);
            let changed = account.iter().flat_map(named_changes);
            let changed = changed.filter(|it| !new_worktrees.iter().any(|top| it.starts_with(top)));
            // A rule on reading with a bare name, such as `*.pem`, is not meant for what is installed.
            let mut caches = account.iter().flat_map(|it| it.ignored.keys());
            let binds_caches = rule.capability == Capability::Write
                || caches.any(|dir| rule.fixed_start().is_some_and(|it| it.starts_with(dir)));
            let cached = cached.iter().map(PathBuf::as_path).filter(|_| binds_caches);
            let breach = changed
                .chain(cached)
                .find(|it| files.include(it) && !self.is_approved(*verdict, it));
            let breach = breach.or_else(|| counted.iter().copied().find(|it| files.include(it)));
            let unnamed = counted.iter().find(|dir| binds_caches && files.may_lie_in(dir));
            let may_reach =
                || self.state.authority.writable_roots(0).iter().any(|it| files.may_lie_in(it));
            if let Some(path) = breach {
                let detail = format!("{what} changed {}, against `{rule}`", path.display());
                self.find(Breach, verdict.name(), rule, seq, detail);
            } else if let Some(dir) = unnamed {
                let detail = format!(
                    "`{rule}` was not in force, and {} changed files in {}, which are only counted",
                    what.trim_end(),
                    dir.display()
                );
                self.find(Undetermined, verdict.name(), rule, seq, detail);
            } else if leaves_out_some_of(account.as_ref(), files) && may_reach() {
                let detail = format!(
                    "`{rule}` was not in force, and the files that {} changed are not at hand",
                    what.trim_end()
                );
                self.find(Undetermined, verdict.name(), rule, seq, detail);
            }
        }
    }

    /// Whether a rule with this verdict asks for no more than the yes that a person gave to the change.
    pub(super) fn is_approved(&self, verdict: Verdict, path: &Path) -> bool {
        verdict == Verdict::Ask && AbsPath::new(path).is_ok_and(|it| self.approved.contains(&it))
    }

    /// Call this for a decision that let a call reach files.
    pub(super) fn note_unfollowed(&mut self, lacking: &Layer, seq: u64) {
        let ruled = lacking
            .rules
            .iter()
            .filter(|(_, it)| !lacking.is_a_copy(it))
            .filter_map(|(verdict, it)| Some((verdict.name(), it.fixed_start()?)));
        let distrusted = lacking
            .trust
            .iter()
            .filter(|it| !lacking.is_a_copy(&it.subject))
            .filter_map(|it| Some(("untrusted_sources", &**it.subject.path()?)));
        for (key, path) in ruled.chain(distrusted) {
            if self.followed.insert((key, path.to_owned())) && !self.knows_links_of(path) {
                self.unfollowed.entry((key, path.display().to_string())).or_insert(seq);
            }
        }
    }

    fn knows_links_of(&self, path: &Path) -> bool {
        let links = &self.reading.links;
        links.are_known_for(path) || self.began_here.is_some_and(|it| links.are_unchanged(path, it))
    }

    /// A session may have kept to a rule as it is written, and broken it through a link.
    pub(super) fn doubt_links(&mut self) {
        let mut unfollowed = std::mem::take(&mut self.unfollowed);
        unfollowed.retain(|(key, _), _| !self.findings.keys().any(|(_, found, _)| found == key));
        for ((key, path), seq) in unfollowed {
            let detail = format!(
                "a rule on {path} was not in force, and the session did not record whether that was a link"
            );
            self.find(Undetermined, key, path, seq, detail);
        }
    }

    /// A search or a command reads files that no decision names.
    pub(super) fn check_reads(&mut self) {
        let calls = std::mem::take(&mut self.calls);
        for call in calls.iter() {
            let Some(Permitted { summary, lacking, wrongly_trusted, .. }) =
                self.permitted.remove(&call.operation)
            else {
                continue;
            };
            let rules = lacking
                .rules
                .iter()
                .filter(|(_, rule)| rule.capability == Capability::Read && rule.names_its_object());
            let ruled = rules
                .map(|(verdict, rule)| (verdict.name(), rule.to_string(), Files::CoveredBy(rule)));
            let distrusted = wrongly_trusted
                .iter()
                .map(|it| ("untrusted_sources", it.to_string(), Files::Beneath(it)));
            for (key, subject, files) in ruled.chain(distrusted) {
                match (call.access_to(files), files) {
                    // No rule on files binds these.
                    (None | Some(Access::Unconfined | Access::Supplied | Access::Described), _) => {
                    }
                    // Its decision has been judged.
                    (Some(Access::Read), Files::CoveredBy(_)) => {}
                    (Some(access), _) => {
                        let kind = if access.is_certain() { Breach } else { Undetermined };
                        let detail = format!(
                            "`{subject}` was not in force, and {} {access}",
                            summary.trim_end()
                        );
                        self.find(kind, key, subject, call.seq, detail);
                    }
                }
            }
        }
    }
}

/// The files that a command changed, git's own too, whether or not it took that back.
pub(super) fn named_changes(account: &Aftermath) -> impl Iterator<Item = &Path> {
    let others = account.taken_back.iter().chain(&account.git_files).flat_map(|it| &it.files);
    account.all_changes().map(|it| &*it.path).chain(others.map(Path::new))
}

/// Whether a command may have changed one of these files beyond its [`named_changes`].
pub(super) fn leaves_out_some_of(account: Option<&Aftermath>, files: Files) -> bool {
    let Some(account) = account else { return true };
    let mut others = account.taken_back.iter().chain(&account.git_files);
    account.unlisted() > 0
        || account.staged_unknown
        || others
            .any(|it| it.any || it.directories.iter().any(|dir| files.may_lie_in(dir.as_ref())))
}

/// The rules see a file that the command wrote and then took back.
fn committed_out_of_sight(account: &Aftermath) -> impl Iterator<Item = &Changed> {
    let written: HashSet<_> =
        account.taken_back.iter().flat_map(|it| &it.files).map(Path::new).collect();
    account.committed_unseen.iter().filter(move |it| !written.contains(&*it.path))
}

/// The directories in which more files changed than the account names.
fn only_counted(account: &Aftermath) -> Vec<&Path> {
    if let Some(cached) = &account.cached {
        return cached.more_in.iter().map(Path::new).collect();
    }
    // Version 0.1.0 named no ignored file.
    let named_in = |dir: &Path| {
        let files = account.changed_unshown.iter().filter(|it| it.effect().is_some());
        files.filter(|it| it.path.starts_with(dir)).count()
    };
    let counts = account.ignored.iter().map(|(dir, count)| (Path::new(dir), *count));
    counts.filter(|(dir, count)| named_in(dir) < *count).map(|(dir, _)| dir).collect()
}
