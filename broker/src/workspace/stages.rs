//! Tells the lines that a command wrote from those that its git checked out, where a file had both.

use vouchsafe_sandbox::write_gate::ledger::Change;

use super::changes::{Changed, Images, Version};
use super::contents::Contents;

/// Whether git had a hand in it, and another of the command's programs left text there.
pub(super) fn has_own_stage(change: &Change) -> bool {
    let earlier = change.stages.iter().map(|it| (it.file, it.by_git));
    let mut all = earlier.chain([(change.after, change.by_git)]);
    !change.stages.is_empty()
        && all.any(|(file, by_git)| !by_git && file.is_some_and(|it| !it.is_dir()))
}

/// The change from `before` to `after` step by step, or nothing if it needs no such telling.
pub(super) fn stages(
    change: &Change,
    mut before: Option<Version>,
    after: Option<Version>,
    contents: &mut Contents,
    images: &mut Images,
) -> Vec<Changed> {
    if !has_own_stage(change) {
        return Vec::new();
    }
    let earlier = change.stages.iter().map(|stage| {
        (stage.file.map(|file| contents.version(&change.path, &file, true, images)), stage.by_git)
    });
    let step = |(after, by_git): (_, bool)| {
        let before = std::mem::replace(&mut before, after);
        let from = change.from.as_ref().filter(|_| before.is_none() && !by_git);
        let from = from.map(|it| it.to_string_lossy().into_owned());
        Changed { by_git, from, ..Changed::new(&change.path, before, after) }
    };
    earlier.chain([(after, change.by_git)]).map(step).collect()
}
