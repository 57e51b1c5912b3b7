//! Passes a change to a tool's settings that makes it run nothing which the person does not have it run.

use std::path::Path;

use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;

use super::Gate;
use super::content::MAX_JUDGED;
use super::tool_settings::runs_nothing_new;

impl Gate {
    pub(super) fn has_only_inert_changes(&self, path: &Path, old: &[u8], new: &[u8]) -> bool {
        self.protection().is_protected_only_for_its_settings(path)
            && runs_nothing_new(path, &self.versions_at_hand(path, old), new)
    }

    /// The same, with the versions in the person's commits, which a merge blends. This takes longer.
    pub(super) fn has_only_the_persons_settings(
        &self,
        path: &Path,
        old: &[u8],
        new: &[u8],
    ) -> bool {
        if !self.protection().is_protected_only_for_its_settings(path) || !self.terms.trusts(path) {
            return false;
        }
        let known = [self.versions_at_hand(path, old), self.persons_versions(path)].concat();
        runs_nothing_new(path, &known, new)
    }

    fn versions_at_hand(&self, path: &Path, old: &[u8]) -> Vec<Vec<u8>> {
        // An autostash takes the person's own settings away for a moment.
        let first = lock(&self.verdicts)
            .first_versions
            .entry(path.to_owned())
            .or_insert_with(|| old.to_vec())
            .clone();
        // A build copies the project's, which names the variable that holds its token.
        let above =
            path.ancestors().skip(2).filter(|it| path.ends_with(".npmrc") && self.covers(it));
        let above = above.filter_map(|dir| disk::read(&dir.join(".npmrc"), MAX_JUDGED).ok());
        [first, old.to_vec()].into_iter().chain(above).collect()
    }
}
