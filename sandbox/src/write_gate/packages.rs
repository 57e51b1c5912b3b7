//! Installed packages and caches that a command moves. Their files stay out of the ledger, so undo
//! needs to know where each directory went.

use std::collections::HashSet;
use std::path::Path;

use vouchsafe_common::disk::Stat;
use vouchsafe_common::paths::moved;
use vouchsafe_common::sync::lock;

use super::arrivals::Move;
use super::ledger::Note;
use super::rename::Moved;
use super::{BYTECODE, Turn, is_package_dir};

impl Turn<'_> {
    /// Call this before the directory `top` is renamed. `contents` has parents first.
    pub(super) fn note_moving_packages(&self, moving: &Move, top: &Stat, contents: &[Moved]) {
        let terms = &self.gate.terms;
        let is_packages = |dir: &Path| {
            dir.file_name().is_some_and(|name| is_package_dir(name) || name == BYTECODE)
                || terms.disposable_around(dir).is_some()
        };
        // A package manager renames much in there.
        if moving.from.ancestors().skip(1).take_while(|it| self.gate.covers(it)).any(is_packages) {
            return;
        }
        let mut tracker = lock(&self.gate.tracker);
        let mut outermost = HashSet::new();
        let beneath = contents.iter().map(|it| (it.path.as_path(), &it.stat));
        for (from, stat) in [(moving.from, top)].into_iter().chain(beneath) {
            let directory = stat.identity();
            if stat.is_dir()
                && (is_packages(from) || tracker.moved_packages.contains(&directory))
                && !from.ancestors().any(|it| outermost.contains(it))
                && let Some(to) = moved(from, moving.from, moving.to)
            {
                outermost.insert(from);
                tracker.moved_packages.insert(directory);
                tracker.note(Note::PackagesMoved { from: from.to_owned(), to, directory });
            }
        }
    }
}
