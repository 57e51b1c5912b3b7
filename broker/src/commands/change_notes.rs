//! What a call changed, in a few lines for the model.

use std::collections::HashSet;
use std::path::Path;

use vouchsafe_common::text::{clip, count, some_of};
use vouchsafe_sandbox::gitfiles::refs::STASHED;

use crate::workspace::{Aftermath, ChangeKind, Withheld};

/// Refusals for further reasons are only counted.
const MAX_REASONS: usize = 10;

/// The summary, then what was refused, which instructions changed and what else happened.
pub fn notes(aftermath: &Aftermath, name: impl Fn(&Path) -> String) -> Vec<String> {
    let withheld = refusals(&aftermath.withheld, &name);
    let refs = some_of(aftermath.refs_removed.iter().map(|it| clip(&it.name, 100)));
    let refs = refs.map(|names| {
        format!("It removed {names}, which an undo brings back while the name is free.")
    });
    let logs = aftermath.logs_shortened.iter().filter(|it| !it.with_ref);
    let logs = some_of(logs.map(|it| name(&it.path))).map(|names| {
        format!("It took entries from git's reflog in {names}, which an undo brings back.")
    });
    let has_stashed = aftermath.refs_added.iter().any(|it| it.name.starts_with(STASHED));
    let stash = has_stashed
        .then(|| "Uncommitted changes are in a stash that it made and did not pop.".to_owned());
    let instructions = aftermath.instructions_changed.iter().map(|path| {
        format!("The command changed {}, which agents read as instructions.", name(path))
    });
    let problems = aftermath.remarks.iter().chain(&aftermath.problems).cloned();
    sum_up(aftermath, &name)
        .into_iter()
        .chain(withheld)
        .chain(instructions)
        .chain(refs)
        .chain(logs)
        .chain(stash)
        .chain(problems)
        .collect()
}

/// One line for each reason, in the order that they came up.
pub fn refusals(withheld: &[Withheld], name: impl Fn(&Path) -> String) -> Vec<String> {
    let mut reasons = Vec::new();
    for refusal in withheld {
        if !reasons.contains(&&refusal.what) {
            reasons.push(&refusal.what);
        }
    }
    let line = |why: &&String| {
        let paths = withheld.iter().filter(|it| it.what == **why);
        let names = some_of(paths.map(|it| name(&it.path))).unwrap_or_default();
        format!("Refused a change to {names}: {}.", clip(why, 500))
    };
    let (said, unsaid) = reasons.split_at(reasons.len().min(MAX_REASONS));
    let more = withheld.iter().filter(|it| unsaid.contains(&&it.what)).count();
    let more = (more > 0).then(|| format!("Refused {}.", count(more, "more change")));
    said.iter().map(line).chain(more).collect()
}

/// Such as "Files: created a, b; deleted c; 12 ignored files in target."
pub fn sum_up(aftermath: &Aftermath, name: impl Fn(&Path) -> String) -> Option<String> {
    let shown = |path: &Path| clip(&name(path), 100);
    let kinds = [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Deleted];
    let listed = kinds.into_iter().filter_map(|kind| {
        let paths = aftermath.changed.iter().filter(|it| it.effect() == Some(kind));
        // A file has two entries if somebody else changed it between the command's changes.
        let mut seen = HashSet::new();
        let paths = paths.filter(|it| seen.insert(&it.path));
        Some(format!("{} {}", kind.verb(), some_of(paths.map(|it| shown(&it.path)))?))
    });
    let ignored = some_of(aftermath.ignored.keys().map(|dir| shown(dir.as_ref()))).map(|dirs| {
        let dirs = if dirs == "." { "the workspace".to_owned() } else { dirs };
        format!("{} in {dirs}", count(aftermath.ignored.values().sum(), "ignored file"))
    });
    let unlisted = Some(aftermath.unlisted()).filter(|it| *it > 0);
    let unlisted = unlisted.map(|it| format!("{it} more that are not listed"));
    let parts: Vec<_> = listed.chain(unlisted).chain(ignored).collect();
    (!parts.is_empty()).then(|| format!("Files: {}.", parts.join("; ")))
}
