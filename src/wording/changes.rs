//! What a call changed, in a few lines for the model.

use std::path::Path;

use crate::text::{clip, count, some_of};
use crate::workspace::{Aftermath, ChangeKind};

/// The summary, then what was withheld, which instructions changed and what went wrong.
pub fn notes(aftermath: &Aftermath, name: impl Fn(&Path) -> String) -> Vec<String> {
    let withheld = aftermath.withheld.iter().map(|it| {
        let kept =
            it.kept_at.as_ref().map(|at| format!(" The command's version is at {}.", at.display()));
        let (path, what, kept) = (name(&it.path), clip(&it.what, 300), kept.unwrap_or_default());
        format!("Rule `protected-path` withheld a change to {path}: {what}.{kept}")
    });
    let instructions = aftermath.instructions_changed.iter().map(|path| {
        format!("The command changed {}, which agents read as instructions.", name(path))
    });
    let problems = aftermath.problems.iter().cloned();
    sum_up(aftermath, &name)
        .into_iter()
        .chain(withheld)
        .chain(instructions)
        .chain(problems)
        .collect()
}

/// Such as "Files: created a, b; deleted c; 12 ignored files in target."
pub fn sum_up(aftermath: &Aftermath, name: impl Fn(&Path) -> String) -> Option<String> {
    let shown = |path: &Path| clip(&name(path), 100);
    let kinds = [ChangeKind::Created, ChangeKind::Modified, ChangeKind::Deleted];
    let listed = kinds.into_iter().filter_map(|kind| {
        let paths = aftermath.changed.iter().filter(|it| it.kind() == Some(kind));
        Some(format!("{} {}", kind.verb(), some_of(paths.map(|it| shown(&it.path)))?))
    });
    let ignored = some_of(aftermath.ignored.keys().map(|dir| shown(dir.as_ref()))).map(|dirs| {
        let dirs = if dirs == "." { "the workspace".to_owned() } else { dirs };
        format!("{} in {dirs}", count(aftermath.ignored.values().sum(), "ignored file"))
    });
    let unlisted = Some(aftermath.unlisted()).filter(|it| *it > 0);
    let unlisted = unlisted.map(|it| format!("{it} more that are not listed"));
    let parts: Vec<_> = listed.chain(unlisted).chain(ignored).collect();
    let whose = match (aftermath.unattributed, aftermath.background) {
        (true, true) => " (unattributed: all that changed while it ran)",
        (true, false) => " (unattributed, as a job was running)",
        (false, _) => "",
    };
    (!parts.is_empty()).then(|| format!("Files{whose}: {}.", parts.join("; ")))
}
